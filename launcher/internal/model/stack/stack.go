// Package stack models where ranks stand: their frames, the communication call
// that they wait in, and groups of ranks that stand in the same place.
package stack

import (
	"fmt"
	"path"
	"time"
)

// Frame is one call in a native or Python stack.
type Frame struct {
	Function string `json:"function"` // demangled, without parameters; empty if unknown
	Module   string `json:"module,omitempty"`
	// Offset is the address in Module's own ELF addresses; for all frames but
	// the innermost, a return address. It is zero where only text was seen.
	Offset uint64 `json:"offset,omitempty"`
	File   string `json:"file,omitempty"`
	Line   int    `json:"line,omitempty"`
	// Callee is the imported function that this frame's call instruction
	// names. It survives where the callee's own frame does not.
	Callee string `json:"callee,omitempty"`
}

// Name is the function, or else the place in its module.
func (f Frame) Name() string {
	switch {
	case f.Function != "":
		return f.Function
	case f.Module != "" && f.Offset != 0:
		return fmt.Sprintf("%s+%#x", path.Base(f.Module), f.Offset)
	case f.Module != "":
		return path.Base(f.Module)
	}
	return "??"
}

// Source is the frame's "solver.c:88", or empty where it is unknown.
func (f Frame) Source() string {
	if f.File == "" || f.Line == 0 {
		return ""
	}
	return fmt.Sprintf("%s:%d", path.Base(f.File), f.Line)
}

func (f Frame) String() string {
	if source := f.Source(); source != "" {
		return f.Name() + " at " + source
	}
	return f.Name()
}

// Thread is one thread's frames, innermost first.
type Thread struct {
	// ID is the kernel's, or zero where it is not known.
	ID     int     `json:"id,omitempty"`
	Name   string  `json:"name,omitempty"`
	Frames []Frame `json:"frames"`
}

// Stack is all that was seen of one process. The main thread comes first.
type Stack struct {
	Native []Thread `json:"native,omitempty"`
	Python []Thread `json:"python,omitempty"`
	// sampled is what Native held before a debugger's frames replaced it. It does not leave the node.
	sampled []Thread
}

// UseDebuggers replaces the native threads with those that a debugger printed.
func (s *Stack) UseDebuggers(threads []Thread) { s.sampled, s.Native = s.Native, threads }

// AsSampled returns the stack with the built-in sampler's frames. A debugger's read better,
// but often lack the file by which a library is known.
func (s *Stack) AsSampled() *Stack {
	if s == nil || s.sampled == nil {
		return s
	}
	return &Stack{Native: s.sampled, Python: s.Python}
}

// Process is one rank at one moment.
type Process struct {
	Rank      int    `json:"rank"`
	WorldSize int    `json:"world_size,omitempty"`
	Host      string `json:"host,omitempty"`
	PID       int    `json:"pid,omitempty"`
	Program   string `json:"program,omitempty"`
	State     State  `json:"state,omitempty"`
	Wchan     string `json:"wchan,omitempty"`
	// Position is nil where no stack could be read; Problem then says why.
	Position *Position `json:"position,omitempty"`
	// Stack is kept in dumps, not in the light samples between them.
	Stack    *Stack   `json:"stack,omitempty"`
	Movement Movement `json:"movement,omitempty"`
	// OnlyTraffic is set if it Worked by no other sign than traffic, inside a call that has not returned.
	OnlyTraffic bool `json:"only_traffic,omitempty"`
	// MayBeBetweenBursts is set if it has had traffic lately, or uses an adapter, whose counters do not say when.
	MayBeBetweenBursts bool `json:"may_be_between_bursts,omitempty"`
	// MayGoOn is set if its blind spot is another program, or a thread of its own, which needs no rank to set it going.
	MayGoOn bool `json:"may_go_on,omitempty"`
	// Pause is for how long it may rest inside its call before it acts by itself, as between two tries to connect.
	Pause time.Duration `json:"pause,omitempty"`
	// Only a Still rank has a BlindSpot, and is then never proven to stand still.
	BlindSpot *BlindSpot `json:"blind_spot,omitempty"`
	Problem   string     `json:"problem,omitempty"`
	Children  []string   `json:"children,omitempty"` // their names
}

// StartsUp reports whether the rank is in a call in which the ranks first find each other.
func (p Process) StartsUp() bool { return p.Position != nil && IsInitial(p.Position.Call) }

// Snapshot is the stacks of a whole job, as a run folder keeps them.
type Snapshot struct {
	Processes []Process `json:"processes"` // by rising rank
	// Unreachable maps each node that did not answer to the reason.
	Unreachable map[string]string `json:"unreachable,omitempty"`
	// Notes say what limited the sampling, each with its fix.
	Notes []string `json:"notes,omitempty"`
	// Unnumbered is set where no launcher gave the processes ranks, so that
	// they are numbered in the order in which they were found.
	Unnumbered bool `json:"unnumbered,omitempty"`
}
