package evidence

import (
	"slices"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
)

// Sample is one look at every rank of a job. Each rank's movement is that since the sample before.
type Sample struct {
	Time time.Time `json:"time,omitzero"`
	// Processes are by rising rank.
	Processes Processes `json:"processes"`
	// WorldSize is zero if it is not known.
	WorldSize int `json:"world_size,omitempty"`
	// Unnumbered is set where no launcher gave the processes ranks, so that they are numbered as they were found.
	Unnumbered bool `json:"unnumbered,omitempty"`

	// Unreachable holds the nodes that did not answer. Down are those of them that are dead.
	Unreachable map[string]Silence `json:"unreachable,omitempty"`
	Down        []string           `json:"down,omitempty"`
	// SchedulerError says why the scheduler could not list the job's nodes.
	SchedulerError string `json:"scheduler_error,omitempty"`

	// The ranks that were not found have ended (Gone), are on a node that is down (Stranded),
	// or may be anywhere and doing anything (Unseen).
	Gone     nodeset.Set `json:"gone,omitzero"`
	Stranded nodeset.Set `json:"stranded,omitzero"`
	Unseen   nodeset.Set `json:"unseen,omitzero"`
	// LastSeen holds those of them that an earlier sample found.
	LastSeen map[int]Process `json:"last_seen,omitempty"`

	// Notes say what limited the sampling, each with its fix.
	Notes []string `json:"notes,omitempty"`
}

// Dump is a sample with merged stacks, and with what the collectors saw at the time.
type Dump struct {
	Sample
	Groups []stack.Group `json:"groups"`
	// Watched is for how long after the stacks the ranks' movement was measured.
	// It is zero for stacks that someone else took.
	Watched time.Duration `json:"watched,omitempty"`
	// StillFor is for how long the watch had by then seen the whole job stand still.
	StillFor     time.Duration `json:"still_for,omitempty"`
	Observations []Observation `json:"observations,omitempty"`
}

// byActivity orders the movements from the least to the most.
var byActivity = []stack.Movement{stack.Still, stack.Unmeasured, stack.Polled, stack.Worked, stack.Advanced}

// NewDump merges the stacks of a sample. Each rank gets the most that it moved in the later
// samples, since what it did before its stack was taken may be long past.
func NewDump(stacks Sample, later ...Sample) *Dump {
	stacks.Processes.sharePositions()
	dump := &Dump{Sample: stacks, Groups: stack.Merge(stacks.Processes)}
	type measured struct {
		activity  int
		blindSpot *stack.BlindSpot
		mayGoOn   bool
		pause     time.Duration
	}
	moved := make(map[Process]measured, len(stacks.Processes))
	for _, sample := range later {
		dump.Watched = sample.Time.Sub(stacks.Time)
		for _, process := range sample.Processes {
			where := Process{Host: process.Host, PID: process.PID}
			before := moved[where]
			activity := max(before.activity, slices.Index(byActivity, process.Movement))
			moved[where] = measured{activity, process.BlindSpot, process.MayGoOn, max(before.pause, process.Pause)}
		}
	}
	dump.Processes = slices.Clone(stacks.Processes)
	for i := range dump.Processes {
		process := &dump.Processes[i]
		// Every thread of every rank would make the evidence too large, and the groups say what is needed.
		process.Stack, process.Movement = nil, stack.Unmeasured
		if most, ok := moved[Process{Host: process.Host, PID: process.PID}]; ok {
			process.Movement, process.BlindSpot, process.MayGoOn = byActivity[most.activity], most.blindSpot, most.mayGoOn
			process.Pause = max(process.Pause, most.pause)
		}
	}
	return dump
}
