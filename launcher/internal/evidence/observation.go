package evidence

import (
	"encoding/json"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
)

// Source is where an observation comes from.
type Source string

// The sources.
const (
	Stacks         Source = "stacks"
	InnerFrames    Source = "inner-frames" // those inside a communication call
	Kernel         Source = "kernel"
	Output         Source = "output"
	FlightRecorder Source = "flight-recorder"
	NCCL           Source = "nccl"
	MPICalls       Source = "mpi-calls"
	Network        Source = "network"
	Hardware       Source = "hardware"
	Files          Source = "files"
)

// Observation is what one source shows of the whole job at one time. It blames nobody: the
// judge puts the waits of all sources into one graph, and follows them to their end.
type Observation struct {
	Source Source    `json:"source"`
	Time   time.Time `json:"time,omitzero"`
	Waits  Waits     `json:"waits,omitempty"`
	Faults []Fault   `json:"faults,omitempty"`
	// Collectives are for a source that numbers each group's calls. The judge works the waits out from them.
	Collectives []Collectives `json:"collectives,omitempty"`
	// DeadLinks are connections between nodes on which sent data never arrives.
	DeadLinks []Link `json:"dead_links,omitempty"`
	// Matched is set if every message and collective that a rank waits in has its counterpart,
	// so that the library or the network holds the job, and not the program.
	Matched bool `json:"matched,omitempty"`
	// Moved is set if a rank got further between two readings of its library's records.
	Moved   bool     `json:"moved,omitempty"`
	Written *Written `json:"written,omitempty"`
	Notes   []Note   `json:"notes,omitempty"`
}

// Wait says that some ranks cannot go on until something happens. It is an edge of the wait-for graph.
type Wait struct {
	Ranks nodeset.Set  `json:"ranks"`
	Kind  job.WaitKind `json:"kind"`
	// Target may be shared with other waits, of which there can be one for each rank.
	Target *Target `json:"target"`
	// For holds the ranks that have yet to do their part. It is empty if none has, or if that is not known.
	For nodeset.Set `json:"for,omitzero"`
	// AnyOne is set if one rank of For is enough.
	AnyOne bool `json:"any_one,omitempty"`
	// Guessed is set if For rests on those ranks' silence, and not on a record of theirs.
	Guessed bool `json:"guessed,omitempty"`
	// Unmatched is set if the counts of messages show that the ranks of For have not made the call that meets this one.
	Unmatched bool `json:"unmatched,omitempty"`
	// NeedsThem is set for a lock that only the ranks of For can release, by going on themselves:
	// the wait has no timeout, and the holder is no child of theirs.
	NeedsThem bool `json:"needs_them,omitempty"`
	// Hopeless is set for a lock that no thread or process is left to release.
	Hopeless bool `json:"hopeless,omitempty"`
	// BehindCommunication is set for a wait that can end only after a thread of the same rank has come back from communication.
	BehindCommunication bool `json:"behind_communication,omitempty"`
}

// Waits share their equal targets again once they are read from JSON.
type Waits []Wait

// UnmarshalJSON reads each distinct target only once.
func (w *Waits) UnmarshalJSON(data []byte) error {
	var saved []struct {
		Wait
		Target json.RawMessage `json:"target"`
	}
	if err := json.Unmarshal(data, &saved); err != nil {
		return err
	}
	*w = make(Waits, len(saved))
	targets := map[string]*Target{"": nil}
	for i, each := range saved {
		target, known := targets[string(each.Target)]
		if !known {
			if err := json.Unmarshal(each.Target, &target); err != nil {
				return err
			}
			targets[string(each.Target)] = target
		}
		each.Wait.Target = target
		(*w)[i] = each.Wait
	}
	return nil
}

// Collectives is how far the members of one group have got in its collective calls, which they all number alike from 1.
type Collectives struct {
	Group Group `json:"group"`
	// Members is empty if it is not known. A member without a place is never blamed: its record may only be missing.
	Members nodeset.Set `json:"members,omitzero"`
	Places  []Place     `json:"places"`
}

// Place is where some ranks stand in a group's collectives.
type Place struct {
	Ranks nodeset.Set `json:"ranks"`
	// Entered is the number of the last call that they began, or zero.
	Entered int64 `json:"entered"`
	// Calls are those of their latest calls that the source knows, by rising number.
	Calls []Call `json:"calls,omitempty"`
}

// Call is one collective call.
type Call struct {
	Number int64 `json:"number"`
	// Name is empty if it is not known.
	Name string `json:"name,omitempty"`
	// Input is what every member must bring alike, such as "1024 Float". It is empty if they may differ.
	Input      string `json:"input,omitempty"`
	Site       string `json:"site,omitempty"` // "train.py:30"
	Unfinished bool   `json:"unfinished,omitempty"`
	// NeedsAll is set if the call is known to finish on no member before all have begun it.
	NeedsAll bool `json:"needs_all,omitempty"`
}
