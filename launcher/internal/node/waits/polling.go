package waits

import (
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/node/capture"
)

const (
	// maxFollowed bounds the ranks of one node that are followed through a sleep.
	maxFollowed = 16
	// maxRoundCalls is more system calls than one round of a loop that polls would make.
	maxRoundCalls = 100
	// roundTimeout is the time that such a round gets.
	roundTimeout = 500 * time.Millisecond
)

// polledWait finds out what a sleeping thread polls for, by following it to its next sleep. It
// returns the wait for the timer if the sleep is too long for that, or if the thread polls nothing.
func (f *family) polledWait(t *thread) cause {
	left, isKnown := timeLeft(t)
	if !isKnown || left > f.node.MaxSleep || f.node.followed.Add(1) > maxFollowed {
		return timer
	}
	var round polledRound
	capture.FollowCalls(t.PID, left+roundTimeout, func(made capture.Call) bool {
		return round.add(call{t.PID, made.Number, callKinds[made.Number], made.Arguments}, made)
	})
	switch {
	case round.lock != nil:
		return f.lockWait(t, *round.lock, false)
	case round.worked:
		return timer
	case round.missing != "":
		return cause{kind: job.WaitFile, target: evidence.Target{Kind: evidence.ForFileToAppear, Name: shortPath(t.PID, round.missing)}}
	case round.existing != "":
		return cause{kind: job.WaitLock, target: evidence.Target{Kind: evidence.ForFileToGo, Name: shortPath(t.PID, round.existing)}}
	case round.child != nil:
		found := f.childWait(t, *round.child)
		found.needs = nil
		return found
	case round.seen != "":
		return cause{kind: job.WaitFile, target: evidence.Target{Kind: evidence.ForFileToChange, Name: shortPath(t.PID, round.seen)}}
	}
	return timer
}

// timeLeft returns how long a thread will sleep at most.
func timeLeft(t *thread) (time.Duration, bool) {
	c := t.call
	var length, now unix.Timespec
	kind := t.callKind()
	switch {
	case kind == pollCall:
		return time.Duration(c.integer(2)) * time.Millisecond, true
	case kind == selectCall:
		// The older call counts microseconds, so only the seconds are read.
		isKnown := c.read(c.arguments[4], &length.Sec)
		return time.Duration(length.Sec+1) * time.Second, isKnown
	case kind != sleepCall:
		return 0, false
	// Clocks have small numbers. Their call has its time third, and the older one first.
	case c.arguments[0] > unix.CLOCK_TAI:
		isKnown := c.read(c.arguments[0], &length)
		return time.Duration(length.Nano()), isKnown
	case c.integer(1)&unix.TIMER_ABSTIME != 0:
		_ = unix.ClockGettime(int32(c.arguments[0]), &now)
	}
	const year = 365 * 24 * 60 * 60
	isKnown := c.read(c.arguments[2], &length) && length.Sec-now.Sec < year
	return time.Duration(length.Nano() - now.Nano()), isKnown
}

// polledRound is what a thread has tried between two sleeps.
type polledRound struct {
	entered int
	lock    *wantedLock
	child   *call
	// The file that it could not create, the one that it did not find, and the one that it found.
	existing, missing, seen string
	// worked is set if it wrote to a file, and so does more than poll.
	worked bool
}

// add takes in the start or the end of a call, and reports whether the round goes on.
func (r *polledRound) add(c call, made capture.Call) bool {
	if !made.Returned {
		r.entered++
		sleeps := slices.Contains([]callKind{sleepCall, signalCall, selectCall, pollCall, ppollCall, epollCall}, c.kind) ||
			c.kind == descriptorCall && c.descriptor().Socket() != 0
		// The first call is the sleep that it was found in.
		return r.entered == 1 || !sleeps && r.entered < maxRoundCalls
	}
	switch c.kind {
	case flockCall, fcntlCall:
		if made.Error == unix.EAGAIN || made.Error == unix.EACCES {
			if wanted, isLock := lockWantedBy(c); isLock {
				r.lock = &wanted
			}
		}
	case wait4Call:
		if made.Error == 0 && made.Result == 0 {
			r.child = &c
		}
	case pathCall, pathAtCall:
		r.addFile(c.file(), made.Error)
	case descriptorCall:
		if c.number == unix.SYS_WRITE || c.number == unix.SYS_PWRITE64 {
			r.worked = r.worked || c.integer(0) > unix.Stderr
		}
	}
	return true
}

func (r *polledRound) addFile(file string, result unix.Errno) {
	if !strings.HasPrefix(file, "/") || strings.HasPrefix(file, "/dev/pts/") || known().SystemFiles.Match(file) {
		return
	}
	switch result {
	case unix.EEXIST:
		r.existing = file
	case unix.ENOENT:
		r.missing = file
	case 0:
		r.seen = file
	}
}
