package evidence

import "rankwatch.example/rankwatch/launcher/internal/model/nodeset"

// Any is a wildcard as a tag.
const Any = -1

// Operation is a send, a receive or a collective call, with as much of it as its source knows.
type Operation struct {
	// Direction is set for a message of MPI, which has a Tag.
	Direction Direction `json:"direction,omitempty"`
	Tag       int       `json:"tag,omitempty"`
	Name      string    `json:"name,omitempty"`
	Group     Group     `json:"group,omitzero"`
	// Number is its place among the group's collectives, from 1.
	Number int64  `json:"number,omitempty"`
	Site   string `json:"site,omitempty"` // "train.py:30"
	// Input, as in Call, or else Root and Count, are set where calls are compared.
	Input string `json:"input,omitempty"`
	Root  int    `json:"root,omitempty"`
	Count int64  `json:"count,omitempty"`
}

// Direction tells the two ends of a message apart.
type Direction string

// The directions.
const (
	Sending   Direction = "send"
	Receiving Direction = "receive"
)

// Party is some ranks, and the operation that they make.
type Party struct {
	Ranks     nodeset.Set `json:"ranks"`
	Operation Operation   `json:"operation"`
	// Peer is the rank that they wait for or send to. AnyPeer is set for a receive that any sender would do for.
	Peer    int  `json:"peer,omitempty"`
	AnyPeer bool `json:"any_peer,omitempty"`
}

// MaxParties bounds the parties of a fault or a note. Its Count says how many there were.
const MaxParties = 4

// Group is ranks that make calls together, as their library knows them.
type Group struct {
	Kind GroupKind `json:"kind"`
	Name string    `json:"name,omitempty"`
	// Ordinals tell which of the program's calls made it: "2.1" is the first from the second that was made from MPI_COMM_WORLD.
	Ordinals    string `json:"ordinals,omitempty"`
	MadeBy      string `json:"made_by,omitempty"`
	Description string `json:"description,omitempty"`
}

// GroupKind says what a Group is.
type GroupKind string

// The kinds of group.
const (
	MPIPredefined       GroupKind = "mpi-predefined"   // Name
	MPICommunicator     GroupKind = "mpi-communicator" // Name, or else Ordinals and MadeBy
	MPIWindow           GroupKind = "mpi-window"       // Ordinals, MadeBy
	MPIFile             GroupKind = "mpi-file"         // Name
	MPIUnrecorded       GroupKind = "mpi-unrecorded"
	DefaultProcessGroup GroupKind = "default-process-group"
	ProcessGroup        GroupKind = "process-group"     // Name, Description
	NCCLCommunicator    GroupKind = "nccl-communicator" // Name is its hash
)
