package probe

import (
	"slices"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
)

// Any thread passes through state D now and then, as in a page fault. If each such moment counted as a wait
// in the kernel, then the more ranks a job has, the more often the proof of its hang would start over.
const (
	// passingTime is for how long a thread may stay in that state, and still only be passing through.
	passingTime = 100 * time.Millisecond
	// habitSamples is for how many samples a rank that was found there is given no such benefit again.
	habitSamples = 10
)

// kernelWaits tells a rank's waits in the kernel from chance. It must see every sample.
type kernelWaits struct{ samplesLeft int }

// overlookChance corrects the state of the threads that were only caught passing through.
func (k *kernelWaits) overlookChance(threads ...*thread) {
	threads = slices.DeleteFunc(threads, func(t *thread) bool { return t.State != stack.Uninterruptible })
	if len(threads) == 0 {
		k.samplesLeft = max(0, k.samplesLeft-1)
		return
	}
	if k.samplesLeft == 0 {
		deadline := time.Now().Add(passingTime)
		for _, t := range threads {
			t.awaitOtherState(deadline)
		}
	}
	k.samplesLeft = habitSamples
}

func (t *thread) awaitOtherState(deadline time.Time) {
	for t.State == stack.Uninterruptible && time.Now().Before(deadline) {
		time.Sleep(passingTime / 20)
		if now, err := proc.Stat(t.PID); err == nil {
			t.State = now.State
		}
	}
}
