// Package match compares the ranks' records of their MPI calls, and says who waits for whom and whose call is wrong.
//
// MPI delivers the messages of one sender, receiver, communicator and tag in order. So the nth receive has its
// message if the sender has begun n sends, and counts are enough. Whatever the counts cannot prove is left unsaid.
package match

import (
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
)

// Record is what one rank has counted.
type Record struct {
	// Rank and Size are those in MPI_COMM_WORLD.
	Rank, Size int
	// Lost is set if calls went uncounted. Moving is set if the rank made calls while it was read.
	Lost   bool `json:",omitempty"`
	Moving bool `json:",omitempty"`
	// Threaded is set if another thread may call MPI while one waits.
	Threaded   bool `json:",omitempty"`
	Finalizing bool `json:",omitempty"`
	Finalized  bool `json:",omitempty"`
	// Calls are those that the rank's threads wait in.
	Calls    []Call    `json:",omitempty"`
	Groups   []Group   `json:",omitempty"`
	Channels []Channel `json:",omitempty"`
	Omitted  *Omitted  `json:",omitempty"`
}

// Call is a call that has not returned, or a test that the rank keeps repeating.
type Call struct {
	Function string
	Polling  bool `json:",omitempty"`
	// AnyOne is set if the call returns with the first of its operations.
	AnyOne     bool `json:",omitempty"`
	Operations []Operation
}

// Kind is what an operation does.
type Kind int

// The kinds, from the one that says the least.
const (
	// Unknown is a request or a communicator that comes from a call which is not recorded.
	Unknown Kind = iota
	// Local needs nothing more of any other rank.
	Local
	Send
	Collective
	Probe
	Receive
)

// Any is a wildcard, as a peer or a tag.
const Any = evidence.Any

// Operation is one send, receive or collective call.
type Operation struct {
	Kind Kind
	// Function began the operation.
	Function string
	Group    GroupID
	// Peer is a rank in Group.
	Peer, Tag int
	// Number is its place on its channel or among its group's collectives, from 1. It is zero if it was not counted.
	Number      uint64
	Synchronous bool `json:",omitempty"`
	// AlsoSends marks a receive whose request includes a send.
	AlsoSends bool `json:",omitempty"`
}

// GroupID is the same on all members of a group.
type GroupID uint64

// World is MPI_COMM_WORLD.
const World GroupID = 1

// Group is a communicator, a file or a window, as one member sees it.
type Group struct {
	ID, Parent GroupID
	// Ordinal numbers the calls that made groups from Parent. It is zero where not all of Parent took part.
	Ordinal      int
	MadeBy, Name string
	Rank, Size   int
	// Unsure is set if its messages are not all counted.
	Unsure      bool `json:",omitempty"`
	Collectives uint64
	// History holds the last collectives, and ends with number Collectives.
	History []CollectiveCall `json:",omitempty"`
}

// CollectiveCall is what all members must agree on. Root and Count are -1 where there is no such thing.
type CollectiveCall struct {
	Function string
	Root     int
	Count    int64
}

// Channel counts the messages of one tag between a rank and one peer. With Any in it, it counts wildcard receives.
type Channel struct {
	Group     GroupID
	Peer, Tag int
	Sent      uint64 `json:",omitempty"`
	Posted    uint64 `json:",omitempty"`
	// Settled counts the wildcard receives that are known to have taken a message: from here or, with Any, posted here.
	Settled uint64 `json:",omitempty"`
	// Completed is the number of the last blocking receive that returned.
	Completed uint64 `json:",omitempty"`
	// Unsure is set if an operation was cancelled.
	Unsure bool `json:",omitempty"`
}

// Omitted describes the channels that a record leaves out: they have one of these peers, and a tag in this range.
type Omitted struct {
	Peers           nodeset.Set
	LowTag, HighTag int
	// Everything is set if they may be any, and Wildcards if open wildcard receives are among them.
	Everything, Wildcards bool
}

func (o *Omitted) mayHold(peer, tag int) bool {
	if o == nil {
		return false
	}
	return o.Everything || (peer == Any || o.Peers.Contains(peer)) && (tag == Any || o.LowTag <= tag && tag <= o.HighTag)
}
