package probe

import (
	"hash/maphash"
	"slices"
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
	"rankwatch.example/rankwatch/launcher/internal/node/motion"
)

const (
	// registerReadings are taken of a running thread: in an interpreter, the value
	// that changes is in a register only part of the time.
	registerReadings = 16
	// dataReadings tell a call that moves data from one that copies a few bytes as it polls.
	dataReadings = 8
)

// fingerprint also moves the rank's watch to the call that it is in now.
func (r *rank) fingerprint(this *sampling, v *view, position *stack.Position) motion.Fingerprint {
	acting := v.acting()
	cut := acting.cut
	taken := motion.Fingerprint{
		At: v.at, PID: v.process.PID, Python: v.python != nil, Stance: acting.stance(cut), Use: v.uses[acting.PID],
		Parked: acting.call.parks(acting.PID), Watch: r.watch.state(), Helpers: v.helpers(this, acting),
		Yields: acting.yields(), AsksAgain: stack.IsSpinning(cut.Call),
	}
	if v.python != nil && position != nil {
		// Python's start-up calls go in and out of native ones as they retry, and look up host names each time.
		if stack.IsInitial(position.Call) {
			cut, taken.Use.Bytes = stack.Cut{}, 0
		}
		taken.Stance = v.python.stance(position, taken.Stance, cut)
	}

	r.watch.close()
	r.watch = nil
	if this.watches && motionWait(cut) == stack.Blocked && cut.Caller < len(acting.unwound) && BreakpointsWork() {
		r.watch = watchFor(acting.PID, acting.unwound[cut.Caller].PC)
	}

	if taken.Wait == stack.Outside {
		taken.Running, taken.Files = acting.spins(), hashOffsets(v.descriptors)
	}
	if taken.Running {
		taken.Words = v.registerValues(acting)
	}
	if movesData(acting) {
		taken.MovesData = v.isFound(acting, movesData, dataReadings/2, dataReadings)
	}
	// An interpreter's variables are its own bookkeeping.
	if !v.runsPython {
		taken.Memory = v.hashVariables(acting.values(cut))
	}

	taken.Sockets = this.sockets.of(v.descriptors)
	switch {
	case !v.runsPython:
	case taken.Wait == stack.Blocked:
		this.sockets.dropServed(taken.Sockets)
	default:
		this.sockets.dropStore(taken.Sockets, v.storePort())
	}
	taken.Adapters, v.unseenNetworks = this.adapters.of(v.descriptors)
	socketsSeen := this.sockets.sees(v.process.PID)
	if !socketsSeen {
		v.countInterfaces(taken.Adapters)
	}
	if !taken.Running {
		var sharedSeen bool
		taken.Shared, sharedSeen = v.hashShared()
		taken.AllTrafficSeen = socketsSeen && sharedSeen
	}
	return taken
}

func movesData(t *thread) bool { return stack.MovesData(t.frames) }

// registerValues returns the values that pass through a running thread's registers.
func (v *view) registerValues(t *thread) []uint64 {
	values := words(t.AllRegisters)
	for sample := range v.readAgain(t, registerReadings) {
		values = append(values, words(sample.AllRegisters)...)
	}
	slices.Sort(values)
	return slices.Compact(values)
}

// hashOffsets hashes how far a process has read or written in its open files. Its standard
// output and error are left out, since a job that prints may still be stuck.
func hashOffsets(descriptors []proc.Descriptor) (sum uint64) {
	const standardOutput, standardError = 1, 2
	for _, d := range descriptors {
		if d.Number == standardOutput || d.Number == standardError || !strings.HasPrefix(d.Target, "/") {
			continue
		}
		// A file that a loop opens only to try its lock is there in one sample, and not in the next.
		offset := strings.Join(d.Info("pos"), "")
		if offset != "0" && offset != "" {
			sum += maphash.String(seed, d.Target+" "+offset)
		}
	}
	return sum
}
