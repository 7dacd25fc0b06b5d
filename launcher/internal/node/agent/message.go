// Package agent answers questions about one job on one node.
package agent

import (
	"syscall"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/settings"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
	"rankwatch.example/rankwatch/launcher/internal/model/timeline"
	"rankwatch.example/rankwatch/launcher/internal/node/collect"
	"rankwatch.example/rankwatch/launcher/internal/node/ranks"
	"rankwatch.example/rankwatch/launcher/internal/node/reach"
)

// Request is one question. The agent always finds the job's processes, which touches none of them.
// It then does each part that is set, in the order of the fields.
type Request struct {
	Target ranks.Target
	// Tools are folders in which to look for gdb and py-spy.
	Tools []string

	Signal *Signal `json:",omitempty"`
	// Reach asks what this node sees of nodes that do not answer.
	Reach  *reach.Question `json:",omitempty"`
	Sample *Sampling       `json:",omitempty"`
	// Collect asks the collectors of an occasion.
	Collect *collect.Question `json:",omitempty"`
	// Timeline asks when the ranks wait, and takes as long as its slots.
	Timeline *timeline.Schedule `json:",omitempty"`
	Survey   *Survey            `json:",omitempty"`
	// RemoveScratch removes the files whose paths start with it.
	RemoveScratch string `json:",omitempty"`
	// Lines asks for the source lines of frames, by the rank that they are from.
	Lines map[int][]stack.Frame `json:",omitempty"`
	// Checkup asks for the node's own health.
	Checkup bool `json:",omitempty"`
}

// Signal goes to every process of the job, or with RanksOnly to its ranks and what they have started.
type Signal struct {
	Number    syscall.Signal
	RanksOnly bool
}

// Sampling asks where the ranks stand.
type Sampling struct {
	// Full asks for all their threads too.
	Full bool
	// Pause is the least time between the node's previous sample and this one.
	Pause  time.Duration
	Dumper settings.Dumper
}

// Survey asks for the network and the loaded libraries, and whether the ranks have the Expected
// variables and, if Hooked, the PyTorch hook.
type Survey struct {
	Expected job.Env
	Hooked   bool
}

// Reply is one node's answer.
type Reply struct {
	Identity  string
	Members   int
	Numbering ranks.Numbering
	Worlds    ranks.Worlds
	// RestartsLeft is how often the ranks' own launcher would start them again.
	RestartsLeft int
	MayHideRanks bool
	Groups       ranks.Groups
	LocalSize    int
	Processes    evidence.Processes
	Notes        []string
	// Steps is filled in only where ranks may have yet to start.
	Steps map[string]ranks.StepStage

	Network    job.Network
	Libraries  []job.Library
	Loaded     []string // base names of the files that the ranks have mapped
	UsesVerbs  bool
	Missing    []string // of the expected variables
	HookMissed bool

	Collected collect.Answer
	Reach     reach.Answer
	Lines     map[int][]stack.Frame
	Checks    []Check
	// Timelines has one entry for each of Processes.
	Timelines []timeline.Rank
}

// Check is one result of a checkup.
type Check struct {
	Name, Found string
	// GPU stands in place of Found for one that is in trouble.
	GPU evidence.GPU `json:",omitzero"`
	// GPUsHidden is set if this agent is kept from the node's GPUs.
	GPUsHidden bool `json:",omitempty"`
	// Fix is empty if all is well. Optional marks what rankwatch can do without.
	Fix      string
	Optional bool
}
