package stack

// BlindSpot is a way for a rank to move that could not be watched.
type BlindSpot struct {
	Kind     BlindSpotKind `json:"kind"`
	Call     string        `json:"call,omitempty"`
	Networks []string      `json:"networks,omitempty"`
}

// BlindSpotKind says what could not be watched.
type BlindSpotKind string

// The blind spots.
const (
	UnseenTraffic    BlindSpotKind = "traffic" // on Networks
	UnseenGPUWork    BlindSpotKind = "gpu-work"
	UnseenFileSystem BlindSpotKind = "file-system"       // that Call waits for
	UnseenPipeEnd    BlindSpotKind = "pipe-end"          // or the person at a terminal
	UnseenThreadWait BlindSpotKind = "thread-wait"       // of another of its threads
	UnseenRetry      BlindSpotKind = "retry"             // of Call, to connect
	UnseenProgram    BlindSpotKind = "program"           // that Call waits for
	UnseenStore      BlindSpotKind = "store"             // which another program serves
	UnseenMPIProgram BlindSpotKind = "other-mpi-program" // that it is connected to
	UnseenGroup      BlindSpotKind = "other-group"       // of PyTorch's, with a member that is no rank
)

// InCall reports whether a rank blocks or polls in a call of communication.
func (p *Position) InCall() bool { return p != nil && (p.Wait == Blocked || p.Wait == Polling) }

// MayAwaitGroup reports whether a rank is in a call that a member of any of its process groups could end.
// During start-up it has no group yet, and MPI's calls wait for MPI's ranks.
func (p *Position) MayAwaitGroup() bool {
	return p.InCall() && MPICall(p.Call) == "" && !IsInitial(p.Call)
}
