package evidence

import (
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
)

// Target is what a rank waits for.
type Target struct {
	Kind TargetKind `json:"kind"`
	// Name is a path, unless the kind says otherwise. It is empty where the kernel does not show it.
	Name   string `json:"name,omitempty"`
	Number int    `json:"number,omitempty"`
	// Server is where a file or the far end of a connection lies, if that is another machine.
	Server     string `json:"server,omitempty"`
	FileSystem string `json:"file_system,omitempty"`
	// NoAnswer is set if the thread stays in one request to a file's server.
	NoAnswer  bool      `json:"no_answer,omitempty"`
	Stream    Stream    `json:"stream,omitempty"`
	Operation Operation `json:"operation,omitzero"`
	// Place is never saved, since the judge takes it from the dump.
	Place *stack.Group `json:"-"`

	// By is who holds the target, is at its other end, or is itself waited for. Then is what that one waits for.
	By   Actor   `json:"by,omitzero"`
	Then *Target `json:"then,omitempty"`
	// Circular is set if By is a thread that the chain of targets has already passed.
	Circular bool `json:"circular,omitempty"`
	// Holder, on the first target of a chain, is where the last thread of it stands, innermost frame first.
	Holder []stack.Frame `json:"holder,omitempty"`
}

// TargetKind says what a Target is.
type TargetKind string

// The targets that the stacks, the output and the libraries' records show.
const (
	ForPlace        TargetKind = "place" // Place
	ForTimedOutCall TargetKind = "timed-out-call"
	ForCall         TargetKind = "call"         // Operation; Name is the function, if any of its requests will do
	ForMatchedCall  TargetKind = "matched-call" // Operation, of which the other ranks have done their part
)

// The targets that the kernel shows.
const (
	ForTimer          TargetKind = "timer"
	ForSignal         TargetKind = "signal"
	ForKernelFunction TargetKind = "kernel-function" // Name is the function

	ForThread         TargetKind = "thread"          // By, to end
	ForMutex          TargetKind = "mutex"           // By
	ForOwnMutex       TargetKind = "own-mutex"       // which the waiting thread holds
	ForAbandonedMutex TargetKind = "abandoned-mutex" // By, who is gone
	ForSharedMutex    TargetKind = "shared-mutex"    // By, if known
	ForUnowned        TargetKind = "unowned"         // Name is from waits.toml; By is the one thread that could end the wait
	ForFutex          TargetKind = "futex"           // of a thread that may not be traced

	ForChild      TargetKind = "child"       // By, the youngest of Number
	ForLoader     TargetKind = "loader"      // By, if one worker holds the batch up
	ForProcessEnd TargetKind = "process-end" // through a pidfd

	ForFile         TargetKind = "file"           // Name, Server, FileSystem, NoAnswer
	ForFileLock     TargetKind = "file-lock"      // Name, By
	ForFileToAppear TargetKind = "file-to-appear" // Name
	ForFileToGo     TargetKind = "file-to-go"     // Name, which serves as a lock
	ForFileToChange TargetKind = "file-to-change" // Name

	ForTerminal       TargetKind = "terminal"        // Stream
	ForPipe           TargetKind = "pipe"            // Name, Stream, By
	ForFullPipe       TargetKind = "full-pipe"       // Name, Stream, By
	ForPipeToOpen     TargetKind = "pipe-to-open"    // Name
	ForSocket         TargetKind = "socket"          // Name, By
	ForLocalClient    TargetKind = "local-client"    // Name is the socket that listens
	ForClient         TargetKind = "client"          // Number is the port that listens
	ForConnection     TargetKind = "connection"      // Name is the far address; By, or else Server
	ForConnectionOpen TargetKind = "connection-open" // as ForConnection, but not yet accepted
)

// Stream is one of a process's three standard streams.
type Stream string

// The streams.
const (
	Stdin  Stream = "stdin"
	Stdout Stream = "stdout"
	Stderr Stream = "stderr"
)

// Actor is a thread, a process or some ranks, as the thread that waits for them sees them.
type Actor struct {
	Kind ActorKind `json:"kind"`
	// ID is zero for a thread or child that stands for those of several ranks.
	ID    int         `json:"id,omitempty"`
	Name  string      `json:"name,omitempty"`
	Ranks nodeset.Set `json:"ranks,omitzero"`
	// Host is set if it was found by asking another node.
	Host string `json:"host,omitempty"`
	// Site is where it stands in the program's own code.
	Site stack.Frame `json:"site,omitzero"`
	// If it has no wait of its own, Call is the communication call that it is in, or else State is set.
	Call  string      `json:"call,omitempty"`
	State stack.State `json:"state,omitempty"`
}

// ActorKind says what an Actor is. It is empty if there is none.
type ActorKind string

// The actors.
const (
	ByMainThread   ActorKind = "main-thread"
	ByThread       ActorKind = "thread" // ID; Name, if it has one of its own
	BySameProcess  ActorKind = "same-process"
	ByOwnRank      ActorKind = "own-rank"      // as one of its children sees it
	ByChild        ActorKind = "child"         // ID; Name is its command
	ByLoaderWorker ActorKind = "loader-worker" // ID
	ByRanks        ActorKind = "ranks"         // Ranks, Host
	ByRanksChild   ActorKind = "ranks-child"   // ID, Name; Ranks is the rank above it
	ByOutsider     ActorKind = "outsider"      // ID, Name, Host: a process that is neither a rank nor below one
	ByUnseen       ActorKind = "unseen"        // a process that no node has found
)
