package ranks

import (
	"cmp"
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/node/network"
)

func withoutWrappers(processes []proc.Process) []proc.Process {
	return slices.DeleteFunc(slices.Clone(processes), func(p proc.Process) bool { return IsWrapper(p.Name) })
}

// choose picks the rank among processes that carry one rank number. It returns
// several only where separate launches run side by side.
func (s *search) choose(processes []proc.Process) []proc.Process {
	programs := withoutWrappers(processes)
	if len(programs) == 0 {
		return processes[:1]
	}
	if len(programs) == 1 {
		return programs
	}
	communicating := slices.DeleteFunc(slices.Clone(programs), func(p proc.Process) bool { return !s.Communicates(p.PID) })
	if len(communicating) > 0 {
		chosen := withoutForks(topmost(s.Table, communicating))
		for i, process := range chosen {
			chosen[i] = s.supervisedBy(process, communicating)
		}
		return chosen
	}
	// Before its library is loaded, the rank is likelier to be the busy one than a monitor beside it.
	return []proc.Process{slices.MaxFunc(withoutForks(topmost(s.Table, programs)), func(a, b proc.Process) int {
		return cmp.Compare(a.Ticks+a.ReapedTicks, b.Ticks+b.ReapedTicks)
	})}
}

// supervisedBy returns the one process below a supervisor that has started MPI, or else the process itself. A supervisor
// has the library loaded without using it, as when it is linked to it or preloaded. Python's workers are left to workersOf.
func (s *search) supervisedBy(process proc.Process, communicating []proc.Process) proc.Process {
	below := topmost(s.Table, slices.DeleteFunc(s.Table.Descendants(process.PID), func(p proc.Process) bool {
		return !slices.Contains(communicating, p)
	}))
	if len(below) != 1 || s.runsPython(below[0].PID) || s.hasChannel(process) {
		return process
	}
	if rank := s.supervisedBy(below[0], communicating); s.LoadsMPI(rank.PID) && s.hasChannel(rank) {
		return rank
	}
	return process
}

// hasChannel reports whether a process has any means to reach other ranks. A socket that Hydra has left open in it is none.
func (s *search) hasChannel(process proc.Process) bool {
	if s.SharesMemory(process.PID) {
		return true
	}
	inherited := s.Connections(process.Parent)
	return slices.ContainsFunc(s.Connections(process.PID), func(own network.Connection) bool {
		return !slices.ContainsFunc(inherited, func(other network.Connection) bool { return other.Inode == own.Inode })
	})
}

// withoutForks leaves out copies of a rank that have lost their parent, as a daemon does, unless there is nothing else.
func withoutForks(processes []proc.Process) []proc.Process {
	started := slices.DeleteFunc(slices.Clone(processes), func(p proc.Process) bool { return p.OnlyForked })
	if len(started) == 0 {
		return processes
	}
	return started
}

func topmost(table proc.Table, processes []proc.Process) []proc.Process {
	below := map[int]bool{}
	var top []proc.Process
	for _, process := range processes {
		if below[process.PID] {
			continue
		}
		top = append(top, process)
		for _, descendant := range table.Descendants(process.PID) {
			below[descendant.PID] = true
		}
	}
	return top
}
