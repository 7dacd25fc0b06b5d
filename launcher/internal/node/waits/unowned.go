package waits

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
)

// sharers returns the processes that can reach a futex. Pid 0 stands for unknown others.
func (f *family) sharers(t *thread, request futex) []int {
	memory, shared := sharedMapping(t, request)
	if !shared {
		return []int{t.process.PID}
	}
	if hasName(t.PID, memory) {
		return []int{0}
	}
	var pids []int
	for pid := range f.node.table().ByPID {
		mappings, err := proc.Maps(pid)
		_, inJob := f.node.rankAbove(pid)
		same := func(m proc.Mapping) bool { return m.Inode == memory.Inode && m.Device == memory.Device }
		if slices.ContainsFunc(mappings, same) || err != nil && inJob {
			pids = append(pids, pid)
		}
	}
	if !slices.Contains(pids, t.process.PID) {
		return []int{0}
	}
	slices.Sort(pids)
	return pids
}

// hasName reports whether a process that starts later could still open the memory.
func hasName(pid int, memory proc.Mapping) bool {
	switch {
	case memory.Path == "/dev/zero (deleted)":
		return false // anonymous
	case !strings.HasPrefix(memory.Path, "/dev/shm/") || !strings.HasSuffix(memory.Path, " (deleted)"):
		return true
	}
	// A semaphore is made under one name, and then linked to another.
	entries, err := os.ReadDir(proc.Path(pid, "root/dev/shm"))
	return err != nil || slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		info, err := entry.Info()
		return err == nil && info.Sys().(*syscall.Stat_t).Ino == memory.Inode
	})
}

// unownedWait is for a wait that any thread of the given processes could end.
func (f *family) unownedWait(t *thread, pids []int) cause {
	found, wakers := nameUnowned(t), f.wakers(t, pids...)
	found.needs = [][]*thread{wakers}
	// Pools of idle threads can do nothing by themselves, so they are passed over in the description.
	own := slices.DeleteFunc(slices.Clone(wakers), func(waker *thread) bool { return waker == anyoneElse || !runsProgram(waker) })
	if len(own) == 1 && !slices.Contains(wakers, anyoneElse) {
		found.target.By, found.next = f.actor(own[0], t), own[0]
	}
	return found
}

// runsProgram reports whether the program's own code is on a thread's stack.
func runsProgram(t *thread) bool {
	if python := t.python(); len(python) > 0 {
		return slices.ContainsFunc(python, func(f stack.Frame) bool { return !f.IsLibrary() })
	}
	program := proc.Executable(t.PID)
	return slices.ContainsFunc(t.native(), func(f stack.Frame) bool { return f.Module == program })
}

func nameUnowned(t *thread) cause {
	sort := unownedSort(t)
	return cause{kind: sort.Kind, target: evidence.Target{Kind: evidence.ForUnowned, Name: sort.Target}}
}

func unownedSort(t *thread) unowned {
	native := t.nativeCall()
	for _, entry := range known().Unowned {
		frames := native
		if entry.Files != nil {
			frames = inFiles(t.pythonCall(), entry.Files)
		}
		if calls(frames, entry.Functions) {
			// Without Python's own frames, its events look like its locks.
			entry.BySignal = entry.BySignal || waitsInPython(t) && len(t.python()) == 0
			return entry
		}
	}
	return unowned{Kind: job.WaitLock}
}

// spinningWait is for a thread that waits without sleeping. One sample cannot tell that from a
// thread that passes through a lock, so it counts only if the rank has also stood still since the last.
func (f *family) spinningWait(t *thread) cause {
	if t.process.PID != f.rank.PID {
		return cause{}
	}
	frames := t.nativeCall()
	inRuntime := slices.ContainsFunc(frames, func(frame stack.Frame) bool { return known().SpinningModules.Match(path.Base(frame.Module)) })
	still := f.rank.Dumped.Movement == stack.Still
	switch {
	case inRuntime && still:
		return f.unownedWait(t, []int{t.process.PID})
	case calls(frames, known().SpinningCalls):
		return nameUnowned(t)
	}
	return cause{}
}
