package evidence

import "rankwatch.example/rankwatch/launcher/internal/model/nodeset"

// Note is a fact that decides nothing, but that a person should read.
type Note struct {
	Kind      NoteKind    `json:"kind"`
	Ranks     nodeset.Set `json:"ranks,omitzero"`
	Others    nodeset.Set `json:"others,omitzero"`
	Nodes     []string    `json:"nodes,omitempty"`
	Processes []Process   `json:"processes,omitempty"`
	Name      string      `json:"name,omitempty"`
	Operation Operation   `json:"operation,omitzero"`
	Parties   []Party     `json:"parties,omitempty"`
	Count     int         `json:"count,omitempty"`
	Most      int64       `json:"most,omitempty"`
	GPU       GPU         `json:"gpu,omitzero"`
}

// NoteKind says what a Note is about.
type NoteKind string

// The notes on timeouts in the output. Ranks are those that timed out, and Count is the size of the job.
const (
	SomeTimedOut          NoteKind = "some-timed-out"
	TimedOutOfUnknownSize NoteKind = "timed-out-of-unknown-size"
	AllTimedOut           NoteKind = "all-timed-out"
	FewTimedOut           NoteKind = "few-timed-out"
	MostTimedOut          NoteKind = "most-timed-out" // Others did not
)

// The notes on the libraries' records.
const (
	AllEntered         NoteKind = "all-entered"          // Operation
	AllRecordedEntered NoteKind = "all-recorded-entered" // Operation; Others have no record
	AllMatched         NoteKind = "all-matched"
	SeveralLaunches    NoteKind = "several-launches"
	DifferentEnds      NoteKind = "different-ends" // Operation has the group; Parties, with their last numbers; Count
	RecordsKept        NoteKind = "records-kept"   // Name is the folder
	RecordsLeft        NoteKind = "records-left"   // Nodes; Name starts the files' paths
)

// The notes on Count of NCCL's ranks. They are Ranks if all can be told, and otherwise include Processes.
const (
	SilentInGroup NoteKind = "silent-in-group" // Operation has the group
	LaunchedFewer NoteKind = "launched-fewer"  // Operation is their last, and Most the number of the others' last
)

// The notes on the hardware of Nodes.
const (
	UnusedGPUInTrouble NoteKind = "unused-gpu-in-trouble" // GPU
	GPUsUnread         NoteKind = "gpus-unread"           // Name is the error
	UnusedPortDown     NoteKind = "unused-port-down"      // Name
)
