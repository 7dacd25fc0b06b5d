package probe

import (
	"time"

	"golang.org/x/sys/unix"

	"rankwatch.example/rankwatch/launcher/internal/model/stack"
	"rankwatch.example/rankwatch/launcher/internal/node/capture"
)

// shortestPause is the least for which a dump watches. A library that sleeps for less is polling.
const shortestPause = 100 * time.Millisecond

// pause returns for how long a rank may rest inside its call before it acts by itself, or zero.
// Where the library's pauses are not known, it goes by the sleep that the rank is in.
func (r *rank) pause(v *view, position *stack.Position, movement stack.Movement) time.Duration {
	earlier := r.sleep
	r.sleep = 0
	if position.Wait == stack.Outside {
		return 0
	}
	left := v.acting().sleepLength()
	// A library that sleeps for minutes has parked the rank, as for a debugger.
	if left >= shortestPause && left <= longTimeout {
		r.sleep = left
	}
	// The pause is compared with all the time that the job has stood still, so it must not shrink as the sleep goes on.
	if left > 0 && movement == stack.Still {
		r.sleep = max(r.sleep, earlier)
	}
	longest := r.sleep
	// NCCL may connect on another thread than the one that waits.
	for _, t := range v.threads {
		longest = max(longest, stack.LongestPause(t.frames))
	}
	return longest
}

// sleepLength returns the length of the thread's sleep, or what is left of it. It is zero if there is none.
func (t *thread) sleepLength() time.Duration {
	// A sleep that was sampled goes on under another number, so only its frame tells it from other calls.
	if len(t.call.arguments) == 0 || len(t.frames) == 0 || !t.frames[0].Sleeps() {
		return 0
	}
	clock, flags, address := t.call.arguments[0], t.call.arguments[1], t.call.arguments[2]
	request := make([]byte, 16)
	if _, err := capture.ReadMemory(t.PID, address, request); err != nil {
		return 0
	}
	var start unix.Timespec
	if flags == unix.TIMER_ABSTIME {
		_ = unix.ClockGettime(int32(clock), &start)
	}
	end := words(request)
	return time.Unix(int64(end[0]), int64(end[1])).Sub(time.Unix(start.Unix()))
}
