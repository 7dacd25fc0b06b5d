package probe

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
	"rankwatch.example/rankwatch/launcher/internal/node/capture"
	"rankwatch.example/rankwatch/launcher/internal/node/motion"
)

// rank is the history of one process.
type rank struct {
	// process is as it was first found. Only its identity still holds.
	process proc.Process
	// busy is held by a reading, so that only one dumper is ever on the rank.
	busy        sync.Mutex
	tracker     motion.Tracker
	watch       *watch
	workers     workers
	kernelWaits kernelWaits
	// sleep is the longest that its present sleep was seen to have left.
	sleep  time.Duration
	dumped sizedSpace
	// metProgram is set once it has been seen to connect to another MPI program.
	metProgram bool
}

func (r *rank) forget() {
	r.busy.Lock()
	defer r.busy.Unlock()
	r.watch.close()
	r.watch = nil
}

// unread returns what /proc shows to anyone, with the reason why there is no more.
func (r *rank) unread(this *sampling, problem string) reading {
	process := stack.Process{PID: r.process.PID, Program: r.process.Name, Problem: problem}
	now, err := proc.Stat(r.process.PID)
	if err != nil || now.Started != r.process.Started {
		return reading{Process: process}
	}
	process.State = now.State
	if wchan, _ := os.ReadFile(proc.Path(now.PID, "wchan")); string(wchan) != "0" {
		process.Wchan = string(wchan)
	}
	for _, child := range this.table.Descendants(now.PID) {
		process.Children = append(process.Children, child.Name)
	}
	slices.Sort(process.Children)
	return reading{Process: process}
}

func (r *rank) read(ctx context.Context, this *sampling) reading {
	result := r.unread(this, "")
	view, err := r.readView(this)
	for isHeld(result.State, err) && time.Now().Before(this.tracerDeadline()) {
		time.Sleep(10 * time.Millisecond)
		result = r.unread(this, "")
		view, err = r.readView(this)
	}
	if err != nil {
		result.fail(err)
		return result
	}
	if view.runsPython {
		view.python, err = readPython(ctx, this, view)
		// mpi4py finalizes once the interpreter is gone.
		if !stack.IsFinal(view.acting().cut.Call) {
			result.note(err)
		}
	}
	main := view.threads[0]
	r.kernelWaits.overlookChance(main, view.acting())
	if result.State == stack.Uninterruptible {
		result.State = main.State
	}
	seen := view.stack()
	result.Position = seen.Locate()
	fingerprint := r.fingerprint(this, view, result.Position)

	if this.wantsGDB() {
		threads, err := readWithGDB(ctx, this.GDB, view)
		result.note(err)
		if err == nil {
			seen.UseDebuggers(threads)
			result.Position = preferGDB(seen.Locate(), result.Position)
		}
	}
	if fingerprint.Parked {
		fingerprint.SleepsAfter, fingerprint.Parked = sleepsOnceSettled(r.process.PID, view.acting().PID)
	}
	result.Movement = r.tracker.Observe(fingerprint)
	result.OnlyTraffic = r.tracker.OnlyTraffic()
	result.MayBeBetweenBursts = len(fingerprint.Adapters) > 0 || this.sockets.carriedLately(fingerprint.Sockets)
	if result.Position != nil {
		result.BlindSpot = r.wayOut(this, view, result.Position, result.Movement)
		result.MayGoOn = result.BlindSpot != nil
		result.Pause = r.pause(view, result.Position, result.Movement)
	}
	if result.Movement == stack.Still && !result.MayGoOn {
		result.BlindSpot = view.blindSpot(this.table, result.Position)
	}
	if this.Full {
		result.Stack = seen
	}
	return result
}

// isHeld reports whether a debugger or another sampler may have the rank.
func isHeld(state stack.State, err error) bool {
	return state == stack.Traced || errors.Is(err, capture.ErrTraced) || errors.Is(err, capture.ErrNotSeized)
}

// preferGDB takes gdb's position unless it tells of another wait. gdb does not name the file of a
// frame that has source lines, so it cannot show a stripped library or a callback for what it is.
func preferGDB(ofGDB, builtin *stack.Position) *stack.Position {
	if ofGDB == nil || builtin != nil && builtin.Wait != ofGDB.Wait {
		return builtin
	}
	return ofGDB
}

func (r *reading) note(err error) {
	if err != nil {
		r.notes = append(r.notes, err.Error())
	}
}

// fail says why the rank has no stack.
func (r *reading) fail(err error) {
	switch {
	case errors.Is(err, capture.ErrTraced):
		r.Problem = "a debugger is attached to it"
	case errors.Is(err, os.ErrPermission), errors.Is(err, capture.ErrRefused):
		scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope")
		r.Problem = "the kernel does not allow reading its stack"
		r.notes = append(r.notes, refusalNote(strings.TrimSpace(string(scope))))
	case errors.Is(err, capture.ErrGone), errors.Is(err, os.ErrNotExist), r.State == "", r.State == stack.Zombie:
		r.Problem = "it has ended"
	default:
		r.Problem = err.Error()
	}
}

// refusalNote names the cause of a refusal, given Yama's setting.
func refusalNote(scope string) string {
	cause := "the ranks may not be traced (a setuid program, a container or a security policy can forbid it)"
	switch scope {
	case "1":
		cause = "kernel.yama.ptrace_scope is 1, and the ranks did not opt in to being traced"
	case "2", "3":
		cause = "kernel.yama.ptrace_scope is " + scope + ", which only an administrator can change"
	}
	return "stacks cannot be read: " + cause + "; without them a hang cannot be told from quiet work, " +
		"so use --max-silence to end a job that stays silent"
}
