// Package capture copies the registers and stack of threads in other processes.
//
// A thread is stopped for the copy, with PTRACE_SEIZE and PTRACE_INTERRUPT. No
// signal is sent, so the kernel lets it run on even if this process is killed.
// A thread that would notice a stop is read where it sleeps instead.
package capture

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/node/unwind"
)

// Why a thread cannot be read.
var (
	// ErrRefused means that the kernel denies access to the process.
	ErrRefused = errors.New("not allowed to trace the process")
	// ErrTraced is the kind of ErrRefused that a debugger causes.
	ErrTraced = fmt.Errorf("%w: another tracer holds it", ErrRefused)
	// ErrNotSeized is the kind for a thread that could be read but not stopped.
	// Another tracer may have held it, and let go since.
	ErrNotSeized = fmt.Errorf("%w", ErrRefused)
	// ErrGone means that the thread has ended.
	ErrGone = errors.New("the thread has ended")
	// ErrTimeout means that the thread neither stopped nor slept in time. It runs on.
	ErrTimeout = errors.New("the thread did not stop in time")
)

// maxStack bounds the copy of a stack, and with it the time a thread is held.
// The unwinder reads deeper frames from the process itself.
const maxStack = 256 << 10

// Sample is one thread at one moment.
type Sample struct {
	unwind.Thread
	// Running is set if it was in user code, not in a system call.
	Running bool
	// AllRegisters are the general and vector registers of a Running thread.
	AllRegisters []byte
	// Passive is set if it was read without stopping it. Few of its registers
	// are then known, so Frame.Saved is not comparable with that of a stop.
	Passive bool
}

// Target names a thread.
type Target struct {
	Space    *unwind.Space
	PID, TID int
}

// Result is a sample, or the reason why there is none.
type Result struct {
	Sample
	Err error
}

// Thread samples one thread.
//
// The kernel reports a stop to every thread of the tracer that waits for the
// target. So a child of this process can be sampled only while nothing here
// waits for it, and no process while something here waits for any child.
func Thread(space *unwind.Space, pid, tid int) (Sample, error) {
	result := Threads([]Target{{space, pid, tid}})[0]
	return result.Sample, result.Err
}

// Threads samples many threads, of any processes, and returns a result for
// each. It waits for all at once and lets each go as soon as it is copied,
// which is far quicker than Thread where they have to queue for a core.
func Threads(targets []Target) []Result {
	if len(targets) == 0 {
		return nil
	}
	results := make([]Result, len(targets))
	onTracerThread(func() (stillTracing bool) {
		var t tracer
		for i, target := range targets {
			t.begin(target, &results[i])
		}
		return t.finish()
	})
	return results
}

// ReadMemory copies from a process without stopping it. It returns fewer bytes
// than asked for where the mapped memory ends.
func ReadMemory(pid int, address uint64, buffer []byte) (int, error) {
	n, err := unwind.ReadMemory(pid, address, buffer)
	return n, explain(err)
}

// explain turns the kernel's errors into this package's.
func explain(err error) error {
	switch {
	case errors.Is(err, os.ErrPermission):
		return ErrRefused
	case errors.Is(err, os.ErrNotExist), errors.Is(err, unix.ESRCH):
		return ErrGone
	}
	return err
}

func (t Target) read(name string) ([]byte, error) {
	data, err := os.ReadFile(proc.Path(t.PID, "task/"+strconv.Itoa(t.TID)+"/"+name))
	return data, explain(err)
}

// status returns the first word of a field in the thread's status.
func (t Target) status(field string) string {
	data, _ := t.read("status")
	_, value, _ := bytes.Cut(data, []byte("\n"+field+":\t"))
	value = bytes.TrimLeft(value, " ")
	return string(value[:max(bytes.IndexAny(value, " \n"), 0)])
}

// whyRefused tells apart the things that the kernel refuses alike. A thread
// that is ending has given up its memory, and its files then belong to root.
func (t Target) whyRefused(err error) error {
	switch {
	case !errors.Is(err, ErrRefused):
		return err
	case t.status("VmSize") == "":
		return ErrGone
	case !slices.Contains([]string{"", "0"}, t.status("TracerPid")):
		return ErrTraced
	}
	return err
}

// copyStack fills in the stack of a thread whose registers are known.
func (t Target) copyStack(thread *unwind.Thread) error {
	start, size := thread.SP, uint64(maxStack)
	if mapping := t.Space.MappingAt(thread.SP); mapping != nil {
		start = max(thread.SP-redZone, mapping.Start)
		size = min(size, mapping.End-start)
	}
	stack := make([]byte, size)
	n, err := ReadMemory(t.TID, start, stack)
	thread.StackStart, thread.Stack = start, stack[:n]
	if errors.Is(err, unix.EFAULT) {
		return nil // with a wild stack pointer, the innermost frame is all there is
	}
	return err
}
