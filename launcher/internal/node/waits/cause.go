package waits

import (
	"net/netip"
	"slices"
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
)

// cause is why one thread does not go on. Its zero value is for a thread that does.
type cause struct {
	kind   job.WaitKind
	target evidence.Target
	// next is the thread that target.By names, if that is one of the rank's or of its children's.
	next *thread
	// needs says what the thread needs in order to go on: that in each group some thread goes on
	// first. A wait that may end in any other way, as by a timeout, has no needs. An empty group can never be met.
	needs [][]*thread
	// ranks are other ranks that hold what the thread waits for; needsThem is as in evidence.Wait.
	ranks     nodeset.Set
	needsThem bool
	// lock and peer are set where what the thread waits for may be on another node.
	lock *LockRequest
	peer netip.AddrPort
}

// anyoneElse stands in a group of needs for whatever cannot be seen from here. It always goes on.
var anyoneElse = &thread{}

// stuckThreads returns those of the threads that start depends on which can never go on. It
// starts from the threads that need nothing, and lets go whichever they can wake, until no more can be.
func stuckThreads(start *thread, needsOf func(*thread) [][]*thread) map[*thread]bool {
	stuck, needs := map[*thread]bool{}, map[*thread][][]*thread{}
	var visit func(t *thread)
	visit = func(t *thread) {
		if t == anyoneElse || stuck[t] {
			return
		}
		stuck[t], needs[t] = true, needsOf(t)
		for _, needed := range slices.Concat(needs[t]...) {
			visit(needed)
		}
	}
	visit(start)

	goesOn := func(t *thread) bool { return !stuck[t] }
	unmet := func(group []*thread) bool { return !slices.ContainsFunc(group, goesOn) }
	for freed := true; freed; {
		freed = false
		for t := range stuck {
			if !slices.ContainsFunc(needs[t], unmet) {
				delete(stuck, t)
				freed = true
			}
		}
	}
	return stuck
}

// causeOf works out why a thread does not go on.
func (f *family) causeOf(t *thread) cause {
	found, seen := f.causes[t]
	if !seen {
		found = f.findCause(t)
		f.causes[t] = found
	}
	return found
}

func (f *family) findCause(t *thread) cause {
	switch {
	case t.State == stack.Stopped:
		// Its parent may have paused it, and let it go on later.
		return cause{needs: [][]*thread{f.wakers(t, t.process.Parent)}}
	case f.communicates(t):
		return cause{}
	case !t.asleep && t.State != stack.Running:
		return secretWait(t)
	}
	if loader, found := f.loaderWait(t); found {
		return loader
	}
	if !t.asleep {
		return f.spinningWait(t)
	}
	if file, found := f.fileWait(t); found {
		return file
	}
	switch t.callKind() {
	case sleepCall:
		return timer
	case signalCall:
		return f.signalWait(t)
	case futexCall:
		return f.futexWait(t)
	case wait4Call, waitidCall, forkCall:
		return f.childWait(t, t.call)
	case descriptorCall, pollCall, ppollCall, selectCall, epollCall:
		return f.streamWait(t)
	}
	return unnamedWait(t)
}

var timer = cause{kind: job.WaitTimer, target: evidence.Target{Kind: evidence.ForTimer}}

// callKind is the kind of the thread's call, and for a restarted call the kind that it had at first.
func (t *thread) callKind() callKind {
	if t.call.kind != restartedCall {
		return t.call.kind
	}
	// Kernels differ in how much of this wchan shows, so the frames are asked next.
	if kind := kindIn(t.wchan); kind != otherCall {
		return kind
	}
	for _, frame := range t.nativeCall() {
		if kind := kindIn(frame.Function + " " + frame.Callee); kind != otherCall {
			return kind
		}
	}
	return futexCall
}

// kindIn finds the kind of a restarted call in the name of a function.
func kindIn(function string) callKind {
	switch {
	case strings.Contains(function, "sleep"):
		return sleepCall
	case strings.Contains(function, "poll"):
		return pollCall
	case strings.Contains(function, "futex"), strings.Contains(function, "wait"):
		return futexCall
	}
	return otherCall
}

func unnamedWait(t *thread) cause {
	if len(t.wchan) <= 1 {
		return cause{}
	}
	return cause{kind: job.WaitUnknown, target: evidence.Target{Kind: evidence.ForKernelFunction, Name: t.wchan}}
}

// secretWait is for a thread that may not be traced, of which the kernel shows only where it sleeps.
func secretWait(t *thread) cause {
	for _, place := range []struct {
		word   string
		kind   job.WaitKind
		target evidence.TargetKind
	}{
		{"nanosleep", job.WaitTimer, evidence.ForTimer}, {"futex", job.WaitLock, evidence.ForFutex},
		{"lock_inode_wait", job.WaitLock, evidence.ForFileLock}, {"setlk", job.WaitLock, evidence.ForFileLock},
		{"do_wait", job.WaitChild, evidence.ForChild}, {"pipe_", job.WaitSocket, evidence.ForPipe},
	} {
		if strings.Contains(t.wchan, place.word) {
			return cause{kind: place.kind, target: evidence.Target{Kind: place.target}}
		}
	}
	return cause{}
}
