// Package evidence holds the facts about one attempt, each with its time. They are plain values
// that blame nobody: the judge reads them, and a run folder keeps them so that they can be judged
// again. The packages below this one read logs, stacks and libraries' records into such facts.
//
// A fact holds no sentence. It is a constant that says what was seen, and the names and numbers that go
// with it. A comment beside the constant lists those, and report/phrase has its words.
package evidence

import (
	"time"

	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
)

// Evidence is all that is known of one attempt. run, dump and diagnose differ only in how they fill it.
// It is saved, so fields may be added, but none may be renamed or retyped.
type Evidence struct {
	Stage Stage `json:"stage"`
	Job   Job   `json:"job"`
	// Dump is the latest, or nil.
	Dump *Dump `json:"dump,omitempty"`
	Log  Log   `json:"log,omitzero"`
	Life Life  `json:"life,omitzero"`
	Exit Exit  `json:"exit,omitzero"`
	// AtEnd is what the attempt left behind, such as flight records and the files that it wrote.
	AtEnd []Observation `json:"at_end,omitempty"`
	Setup Setup         `json:"setup,omitzero"`
	// OneLook is set if the dump is all that was seen of the job, as with rankwatch dump.
	OneLook bool `json:"one_look,omitempty"`
}

// Stage is how far the attempt has got.
type Stage string

// The stages.
const (
	FromFiles Stage = "files" // nothing is known but what its files say
	Running   Stage = "running"
	GivenUp   Stage = "given-up" // it has stood still, or been silent, for longer than it may
	Exited    Stage = "exited"   // by itself, or on a signal from someone else
)

// Job is what is known of the job apart from its ranks.
type Job struct {
	// WorldSize is zero if it is not known.
	WorldSize int           `json:"world_size,omitempty"`
	Libraries []job.Library `json:"libraries,omitempty"`
	// Loaded holds the base names of the files that a dump saw the ranks have mapped.
	Loaded    []string          `json:"loaded,omitempty"`
	Exclusion nodeset.Exclusion `json:"exclusion,omitzero"`
	// UnusedAdapter is nil unless the ranks stayed on sockets for long enough to have opened it.
	UnusedAdapter *job.UnusedAdapter `json:"unused_adapter,omitempty"`
	// NoAdapter is set if the nodes are known to have none, so that sockets are the best they can do.
	NoAdapter bool `json:"no_adapter,omitempty"`
}

// Setup is what the latest dump found amiss in the way in which the job was set up.
type Setup struct {
	// UnmatchedGlobs are those of --watch-file that no file has matched.
	UnmatchedGlobs []string `json:"unmatched_globs,omitempty"`
	// MissingVariables names those that did not reach the ranks on MissingOn, a host list such as "n[1-4]".
	MissingVariables []string `json:"missing_variables,omitempty"`
	MissingOn        string   `json:"missing_on,omitempty"`
	// HookMissed is set if the hook that sets PyTorch's timeouts did not run.
	HookMissed    bool               `json:"hook_missed,omitempty"`
	UnusedAdapter *job.UnusedAdapter `json:"unused_adapter,omitempty"`
}

// Life holds the moments at which the job was seen to go on. They tell which facts it has outlived.
type Life struct {
	// Woke is when it first printed or moved after the latest dump.
	Woke time.Time `json:"woke,omitzero"`
	// Some rank worked after Worked, and got through a blocking call after Advanced.
	Worked   time.Time `json:"worked,omitzero"`
	Advanced time.Time `json:"advanced,omitzero"`
	// Printed is the time of the latest output that was taken for life, because no alarm cast doubt on it.
	Printed time.Time `json:"printed,omitzero"`
	// Restarted is when rankwatch last killed the ranks so that their own launcher would start new ones.
	Restarted time.Time `json:"restarted,omitzero"`
}

// Exit is how the launcher ended.
type Exit struct {
	Time   time.Time `json:"time,omitzero"`
	Status int       `json:"status"`
	// Signal names the one with which someone had cancelled the run.
	Signal string `json:"signal,omitempty"`
	// ReaderLeft is set if whatever read the job's output had gone away.
	ReaderLeft bool `json:"reader_left,omitempty"`
	// Cancelled is set if the scheduler said that it ends the job, and StepEnded if it said
	// so of the launch alone, before any rank had died.
	Cancelled bool `json:"cancelled,omitempty"`
	StepEnded bool `json:"step_ended,omitempty"`
}
