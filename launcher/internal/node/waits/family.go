package waits

import (
	"slices"
	"syscall"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
)

// family is one reading of a rank and of the processes below it. Proof never goes beyond the
// family: any other process may go on at any time.
type family struct {
	node *node
	rank Rank
	// stacks outlives the reading, by pid.
	stacks    map[int]*stack.Stack
	processes map[int]*process
	causes    map[*thread]cause
}

func (n *node) newFamily(rank Rank) *family {
	return &family{n, rank, map[int]*stack.Stack{rank.PID: rank.Dumped.Stack.AsSampled()}, map[int]*process{}, map[*thread]cause{}}
}

// again starts a fresh reading of the same family.
func (f *family) again() *family {
	fresh := f.node.newFamily(f.rank)
	fresh.stacks = f.stacks
	return fresh
}

// member returns a process of the family, and nil for any other or for one that has ended.
func (f *family) member(pid int) *process {
	if p, read := f.processes[pid]; read {
		return p
	}
	if !f.has(pid) {
		return nil
	}
	p := readProcess(f.node.table().ByPID[pid], func() *stack.Stack { return f.stackOf(pid) })
	if len(p.threads) == 0 {
		p = nil
	}
	f.processes[pid] = p
	return p
}

// has reports whether a process is of the family. A rank that this one has started has a family of its own.
func (f *family) has(pid int) bool {
	rank, found := f.node.rankAbove(pid)
	return found && rank.PID == f.rank.PID
}

// children returns the family's processes below the rank.
func (f *family) children() []proc.Process {
	return slices.DeleteFunc(f.node.table().Descendants(f.rank.PID), func(p proc.Process) bool { return !f.has(p.PID) })
}

func (f *family) stackOf(pid int) *stack.Stack {
	if f.stacks[pid] == nil {
		f.stacks[pid] = f.node.ReadStack(pid)
	}
	if f.stacks[pid] == nil {
		f.stacks[pid] = &stack.Stack{}
	}
	return f.stacks[pid]
}

// acting returns the thread that speaks for the rank, or nil if the rank or its main thread has ended.
func (f *family) acting() *thread {
	rank := f.member(f.rank.PID)
	if rank == nil || rank.threads[0].PID != rank.PID {
		return nil
	}
	if frames := rank.stack(); len(frames.Native) > 0 {
		id := frames.Native[frames.Acting()].ID
		if at := slices.IndexFunc(rank.threads, func(t *thread) bool { return t.PID == id }); at >= 0 {
			return rank.threads[at]
		}
	}
	return rank.threads[0]
}

// communicates reports whether a thread is inside communication, where other ranks or a GPU can let it go on.
func (f *family) communicates(t *thread) bool {
	// A child's frames are not read for this alone. One that communicates has a timeout, or threads that do.
	if t.process.PID != f.rank.PID {
		return false
	}
	cut := stack.CutFrames(t.native())
	idleInPool := known().PoolCalls.Match(cut.Call) && t.asleep && t.callKind() == futexCall && !futexOf(t.call).timed
	return cut.Wait != stack.Outside && !idleInPool
}

// wakers returns whatever in some processes could wake a thread that waits for no one in particular.
func (f *family) wakers(waiter *thread, pids ...int) []*thread {
	group := []*thread{}
	for _, pid := range pids {
		p := f.member(pid)
		if p == nil || p.awaitsSignals(waiter) {
			group = append(group, anyoneElse)
		}
		if p == nil {
			continue
		}
		for _, t := range p.threads {
			if t != waiter && !isBackground(t, waiter) {
				group = append(group, t)
			}
		}
		// PyTorch handles SIGCHLD only to report a worker's death.
		if p.status.Catches(syscall.SIGCHLD) && (unownedSort(waiter).BySignal || !waitsInPython(waiter)) {
			working := slices.DeleteFunc(f.node.table().Children(pid), func(child proc.Process) bool {
				return known().Background.Names.Match(child.Name)
			})
			group = append(group, f.mainThreads(working)...)
		}
	}
	return group
}

// mainThreads returns, for each process, the thread that must go on if it is ever to end.
func (f *family) mainThreads(processes []proc.Process) []*thread {
	var threads []*thread
	for _, each := range processes {
		if p := f.member(each.PID); p != nil {
			threads = append(threads, p.threads[0])
		} else {
			threads = append(threads, anyoneElse)
		}
	}
	return threads
}
