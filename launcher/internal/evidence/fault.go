package evidence

import "rankwatch.example/rankwatch/launcher/internal/model/nodeset"

// Fault is something wrong that a source saw directly, on ranks or on nodes. It may have neither.
type Fault struct {
	Kind  FaultKind   `json:"kind"`
	Ranks nodeset.Set `json:"ranks,omitzero"`
	Nodes []string    `json:"nodes,omitempty"`
	// Undated is set if a counter shows the fault, which does not say when it happened. Jobs may have run well since.
	Undated bool `json:"undated,omitempty"`
	// MaybeUnused is set for a GPU or a communicator that the job could use, but is not known to.
	MaybeUnused bool `json:"maybe_unused,omitempty"`

	// The judge goes by the fields above. Those below are for the report.
	Reason    Reason    `json:"reason,omitempty"`
	Name      string    `json:"name,omitempty"`
	Operation Operation `json:"operation,omitzero"`
	Parties   []Party   `json:"parties,omitempty"`
	Count     int       `json:"count,omitempty"`
	// Unreceived is a send, to a rank that waits for its sender, for which that rank has no receive.
	Unreceived *Party `json:"unreceived,omitempty"`
	GPU        GPU    `json:"gpu,omitzero"`
}

// Disagreement is the fault of two or more parties that made different calls as one collective of a group.
// Its ranks are those that differ from a majority.
func Disagreement(group Group, number int64, parties []nodeset.Party[Operation]) Fault {
	fault := Fault{
		Kind: Mismatch, Ranks: nodeset.Outvoted(parties),
		Reason: CollectivesDiffer, Operation: Operation{Group: group, Number: number}, Count: len(parties),
	}
	for _, party := range parties[:min(len(parties), MaxParties)] {
		fault.Parties = append(fault.Parties, Party{Ranks: party.Ranks, Operation: party.Call})
	}
	return fault
}

// FaultKind says what is at fault.
type FaultKind string

// The kinds of fault.
const (
	// Gone is a rank that has ended, or whose node is down.
	Gone FaultKind = "gone"
	// Stopped is a rank that a signal has stopped.
	Stopped FaultKind = "stopped"
	// Odd is a rank that only differs from most others. It is the weakest of faults.
	Odd FaultKind = "odd"
	// Mismatch is a call that cannot meet those of the other ranks: a bug in the program.
	Mismatch FaultKind = "mismatch"
	// Failed is a rank that reported the error which ended the job, or that the launcher saw fail first.
	Failed FaultKind = "failed"
	// Silent is a rank that does not answer its own library.
	Silent FaultKind = "silent"
	// LibraryError is an error after which a library finishes no call. The rank that has it need not have caused it.
	LibraryError FaultKind = "library-error"
	// BrokenGPU is a GPU that is off the bus or has uncorrected errors.
	BrokenGPU FaultKind = "gpu"
	// BrokenNode is an adapter or another part of a node that has failed.
	BrokenNode FaultKind = "node"
)

// Reason is what shows a fault. It is empty for those of the stacks, where the rank's own place and state do.
type Reason string

// The reasons in the output and in stacks.
const (
	NamedInError         Reason = "named-in-error"
	NamedNearError       Reason = "named-near-error"
	NamedAsSilent        Reason = "named-as-silent"
	FailedWithError      Reason = "failed-with-error"
	ReportedError        Reason = "reported-error"
	EndedAfterError      Reason = "ended-after-error"
	FailedFirst          Reason = "failed-first"
	FailedFirstOnItsNode Reason = "failed-first-on-its-node" // Ranks holds its local rank
	AloneToFail          Reason = "alone-to-fail"
	AloneToGiveUp        Reason = "alone-to-give-up"
	OnlyNodeToFail       Reason = "only-node-to-fail"
	ShutsDownEarly       Reason = "shuts-down-early"
	ShortOfFence         Reason = "short-of-fence"
)

// The reasons in the libraries' records.
const (
	AheadOfOthers     Reason = "ahead-of-others"      // Operation is where the others wait
	BehindOthers      Reason = "behind-others"        // Operation
	CollectivesDiffer Reason = "collectives-differ"   // Operation has the group and number; Parties, the largest first; Count
	CalledInstead     Reason = "called-instead"       // Parties: their own call, and that of the others
	WaitForEachOther  Reason = "wait-for-each-other"  // Parties: the two ranks
	WaitInCircle      Reason = "wait-in-circle"       // Parties, Count
	PeerFinalized     Reason = "peer-finalized"       // Parties: the rank that waits
	OneMessageTooMany Reason = "one-message-too-many" // Parties: the rank that waits
	LeftMessageOut    Reason = "left-message-out"     // Parties: the rank that waits
	StraySend         Reason = "stray-send"           // Parties: a receive, and a send that nearly fits it
	StrayReceive      Reason = "stray-receive"        // the same
	StrayBoth         Reason = "stray-both"           // the same
	SilentToNCCL      Reason = "silent-to-nccl"
	ErrorInGroup      Reason = "error-in-group" // Name is the library's own message; Operation has the group
)

// The reasons in the hardware.
const (
	GPUInTrouble Reason = "gpu-in-trouble" // GPU
	PortDown     Reason = "port-down"      // Name
)

// GPU is a device, and what is wrong with it.
type GPU struct {
	// Index is the number by which the vendor's tools know it, or negative.
	Index   int     `json:"index"`
	Bus     string  `json:"bus,omitempty"`
	Trouble Trouble `json:"trouble,omitempty"`
	Errors  int     `json:"errors,omitempty"`
}

// Trouble is what is wrong with a GPU.
type Trouble string

// The troubles.
const (
	OffTheBus           Trouble = "off-the-bus"
	NeedsReset          Trouble = "needs-reset"
	NeedsReboot         Trouble = "needs-reboot"
	UncorrectedErrors   Trouble = "uncorrected-errors" // Errors
	MemoryNotReplaced   Trouble = "memory-not-replaced"
	MemoryAwaitsReset   Trouble = "memory-awaits-reset"
	ToBeDrained         Trouble = "to-be-drained"
	IdleWhileOthersSpin Trouble = "idle-while-others-spin"
)
