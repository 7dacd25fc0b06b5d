package waits

import (
	"strconv"
	"strings"
	"syscall"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
)

// futex is the system call behind every lock, condition, semaphore and join between threads.
type futex struct {
	address uint64
	// expected is the value that the word at address had when the thread went to sleep.
	expected       uint32
	timed, private bool
	// plain is set for the simplest wait, which is the one that an untimed mutex makes.
	plain bool
	// inherits is set for a mutex that passes on priorities.
	inherits bool
}

func futexOf(c call) futex {
	const privateFlag, clockFlag = 128, 256
	const wait, lockPI, lockPI2 = 0, 6, 13
	operation := c.integer(1) &^ (privateFlag | clockFlag)
	return futex{
		address: c.arguments[0], expected: uint32(c.arguments[2]),
		// The kernel restarts a futex in this way only if it has a timeout.
		timed: c.arguments[3] != 0 || c.kind == restartedCall, private: c.integer(1)&privateFlag != 0,
		plain: operation == wait, inherits: operation == lockPI || operation == lockPI2,
	}
}

func (f *family) futexWait(t *thread) cause {
	request := futexOf(t.call)
	found := f.untimedFutexWait(t, request)
	if request.timed {
		found.needs, found.needsThem = nil, false
	}
	return found
}

func (f *family) untimedFutexWait(t *thread, request futex) cause {
	frames := t.nativeCall()
	if calls(frames, known().MutexCalls) {
		if owner := mutexOwner(t.call, request); owner != 0 {
			return f.mutexWait(t, request, owner)
		}
	}
	joined := t.process.threadKnownAs(int(request.expected))
	if joined != nil && calls(frames, known().JoinCalls) {
		return cause{kind: job.WaitThread, target: evidence.Target{Kind: evidence.ForThread, By: f.actor(joined, t)}, next: joined, needs: [][]*thread{{joined}}}
	}
	return f.unownedWait(t, f.sharers(t, request))
}

// mutexOwner returns the id that a mutex of the GNU C library records, or zero if the futex is no such mutex.
func mutexOwner(c call, request futex) int {
	const contended, ownerBits, robust = 2, 0x3fffffff, 16
	var mutex struct{ Lock, Count, Owner, Users, Kind uint32 }
	switch {
	case !c.read(request.address, &mutex):
		return 0
	case request.inherits, mutex.Kind&robust != 0 && mutex.Lock == request.expected && mutex.Lock&ownerBits == mutex.Owner:
		return int(mutex.Lock & ownerBits)
	case mutex.Lock == contended && request.expected == contended && mutex.Users > 0 && (request.plain || request.timed):
		return int(mutex.Owner)
	}
	return 0
}

func (f *family) mutexWait(t *thread, request futex, ownerID int) cause {
	owner := t.process.threadKnownAs(ownerID)
	_, shared := sharedMapping(t, request)
	if owner == nil && shared {
		return f.sharedMutexWait(t, ownerID)
	}
	switch owner {
	case nil:
		return abandonedMutex(ownerID)
	case t:
		return cause{kind: job.WaitLock, target: evidence.Target{Kind: evidence.ForOwnMutex}, needs: [][]*thread{{}}}
	}
	return cause{kind: job.WaitLock, target: evidence.Target{Kind: evidence.ForMutex, By: f.actor(owner, t)}, next: owner, needs: [][]*thread{{owner}}}
}

// abandonedMutex is held by a thread that has ended, or that stayed behind in the parent at a fork.
func abandonedMutex(ownerID int) cause {
	owner := evidence.Actor{Kind: evidence.ByThread, ID: ownerID}
	return cause{kind: job.WaitLock, target: evidence.Target{Kind: evidence.ForAbandonedMutex, By: owner}, needs: [][]*thread{{}}}
}

// sharedMutexWait is for a mutex in shared memory that a thread of another process holds.
func (f *family) sharedMutexWait(t *thread, ownerID int) cause {
	found := cause{kind: job.WaitLock, target: evidence.Target{Kind: evidence.ForSharedMutex}}
	if t.innerID != t.PID {
		return found // the id is one of a container's
	}
	if syscall.Kill(ownerID, 0) == syscall.ESRCH {
		return abandonedMutex(ownerID)
	}
	pid, _ := strconv.Atoi(proc.ReadStatus(ownerID)["Tgid"])
	p := f.member(pid)
	if p != nil && p.threadKnownAs(ownerID) != nil {
		found.next = p.threadKnownAs(ownerID)
		found.target.By, found.needs = f.actor(found.next, t), [][]*thread{{found.next}}
	} else if rank, isRank := f.node.rankAbove(pid); isRank {
		found.target.By = f.node.actor(pid)
		found.ranks, found.needsThem = nodeset.Of(rank.Number), ownerID == rank.PID
	} else if pid != 0 {
		found.target.By = f.node.actor(pid)
	}
	return found
}

// sharedMapping returns the memory in which a futex lies, if other processes can have it too.
func sharedMapping(t *thread, request futex) (proc.Mapping, bool) {
	if request.private {
		return proc.Mapping{}, false
	}
	mappings, _ := proc.Maps(t.PID)
	for _, mapping := range mappings {
		if mapping.Start <= request.address && request.address < mapping.End {
			return mapping, strings.HasSuffix(mapping.Perms, "s")
		}
	}
	return proc.Mapping{}, true
}
