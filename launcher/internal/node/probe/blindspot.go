package probe

import (
	"slices"

	"golang.org/x/sys/unix"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
)

// fileCalls wait for a file system, or for a lock in one, and never for a message.
var fileCalls = []int{
	unix.SYS_OPENAT, unix.SYS_FSYNC, unix.SYS_FDATASYNC, unix.SYS_FLOCK, unix.SYS_FCNTL, unix.SYS_FALLOCATE, unix.SYS_FTRUNCATE,
	unix.SYS_PREAD64, unix.SYS_PWRITE64, unix.SYS_PREADV, unix.SYS_PWRITEV,
}

// wayOut returns what could end a still rank's call without any other rank going on first, or nil.
// It keeps notes, and so must see every sample.
func (r *rank) wayOut(this *sampling, v *view, position *stack.Position, movement stack.Movement) *stack.BlindSpot {
	call := position.Call
	inMPI := stack.MPICall(call) != ""
	r.metProgram = r.metProgram || inMPI && stack.IsExternal(call)
	if movement == stack.Worked || movement == stack.Advanced {
		r.workers.forgetHabits()
	}
	r.workers.noteSleepers(v)
	switch {
	case movement != stack.Still || !position.InCall():
		return nil
	case stack.IsRetrying(call):
		return &stack.BlindSpot{Kind: stack.UnseenRetry, Call: call}
	// Until start-up is over, no thread can make another call, and a rank that is missing is one of the job's.
	case stack.IsInitial(call):
		return nil
	case stack.IsExternal(call):
		return &stack.BlindSpot{Kind: stack.UnseenProgram, Call: call}
	case stack.IsStoreCall(call) && !this.border.servesStore(v):
		return &stack.BlindSpot{Kind: stack.UnseenStore}
	case inMPI && (r.metProgram || this.border.reachesMPIProgram(v)):
		return &stack.BlindSpot{Kind: stack.UnseenMPIProgram}
	case position.MayAwaitGroup() && this.border.reachesOtherGroup(v):
		return &stack.BlindSpot{Kind: stack.UnseenGroup}
	case r.workers.mayMakeCall(v, this.sockets, inMPI):
		return &stack.BlindSpot{Kind: stack.UnseenThreadWait}
	}
	return nil
}

// blindSpot returns any other way in which a rank that shows no movement may still be getting on, or nil.
func (v *view) blindSpot(table proc.Table, position *stack.Position) *stack.BlindSpot {
	acting := v.acting()
	inCall := position.InCall()
	switch {
	case len(v.unseenNetworks) > 0:
		return &stack.BlindSpot{Kind: stack.UnseenTraffic, Networks: v.unseenNetworks}
	case v.awaitsOutsider(table):
		return &stack.BlindSpot{Kind: stack.UnseenPipeEnd}
	case inCall && acting.awaitsFile():
		return &stack.BlindSpot{Kind: stack.UnseenFileSystem, Call: position.Call}
	case inCall && slices.ContainsFunc(v.threads, (*thread).awaitsDevice):
		return &stack.BlindSpot{Kind: stack.UnseenGPUWork}
	case inCall && acting != v.threads[0] && !v.runsPython && slices.ContainsFunc(v.threads[1:], (*thread).waitsInOwnCode):
		return &stack.BlindSpot{Kind: stack.UnseenThreadWait}
	}
	return nil
}

func (t *thread) awaitsFile() bool {
	return t.State == stack.Uninterruptible || len(t.call.arguments) > 0 && slices.Contains(fileCalls, t.call.number)
}

func (t *thread) awaitsDevice() bool { return t.native().AwaitsDevice() }

// waitsInOwnCode reports whether the thread sleeps on something other than its fellow threads.
func (t *thread) waitsInOwnCode() bool {
	return t.sleepsOutside() && !t.native().Serves() && !t.call.parks(t.PID)
}
