package ranks

import (
	"cmp"
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/node/network"
)

// workersOf puts workers in the place of programs that only start them, as torch.multiprocessing.spawn
// does. Such a program numbers them in the order in which it starts them, after those of earlier tasks.
// Unless likely is set, only a process group shows that children are such workers.
func (s *search) workersOf(parents []Rank, likely bool) (Found, bool) {
	found := Found{Numbering: ByStartOrder}
	// Without a launcher, what runs beside the parent is no rank. With one, every task must be such a parent.
	launched := len(parents) > 0 && parents[0].WorldSize > 1
	next := 0
	for _, parent := range parents {
		workers := s.workers(parent.Process, likely)
		if len(workers) == 0 && launched {
			return Found{}, false
		}
		if launched {
			next = parent.Number * len(workers)
		}
		for i, worker := range workers {
			if worker.PID != 0 {
				found.Ranks = append(found.Ranks, Rank{Process: worker, Number: next + i, WorldSize: parent.WorldSize * len(workers)})
			}
		}
		next += len(workers)
		for i := range found.Ranks {
			found.Ranks[i].LocalSize += len(workers)
		}
	}
	switch {
	case launched:
	case s.reachesOtherNodes(found.Ranks):
		// The numbers and the size of the world are known to the program alone.
		found = Found{Ranks: inOrder(found.Processes())}
	default:
		for i := range found.Ranks {
			found.Ranks[i].WorldSize, found.Ranks[i].LocalSize = next, next
		}
		found.sizeCounted = true
	}
	return found, len(found.Ranks) > 0
}

// workers returns a program's workers in the order in which it started them, with a zero Process for one that has ended.
func (s *search) workers(program proc.Process, likely bool) []proc.Process {
	children := s.Table.Children(program.PID)
	if len(children) == 0 || !s.runsPython(program.PID) || s.holdsGroup(program.PID) {
		return nil
	}
	started := s.Started(program.PID, children)
	workers := s.likeGroupMembers(children)
	switch {
	case len(workers) > 0 && len(started.Awaited) > 0:
		// That leaves out a manager or a pool, which is started in the same way.
		if awaited := within(workers, started.Awaited); slices.ContainsFunc(awaited, s.joins) {
			workers = awaited
		}
	case len(workers) > 0:
	case likely && len(started.Awaited) > 0 && len(started.InOrder) > 1 && len(s.Connections(program.PID)) == 0:
		// No worker has come as far as a group, or PyTorch is too old to name its threads.
		workers = within(children, started.Awaited)
	default:
		// A fork server stands between a program and its workers.
		for _, child := range children {
			if below := s.workers(child, false); len(below) > 0 {
				return below
			}
		}
		return nil
	}
	slices.SortFunc(workers, func(a, b proc.Process) int { return cmp.Or(cmp.Compare(a.Started, b.Started), a.PID-b.PID) })
	return withGaps(workers, started.InOrder)
}

// likeGroupMembers includes the children that have not joined the group, but were
// started like one that has: they may be at fault.
func (s *search) likeGroupMembers(children []proc.Process) []proc.Process {
	lastArgument := func(p proc.Process) string {
		args := append([]string{""}, s.Args(p.PID)...)
		return args[len(args)-1]
	}
	kinds := map[string]bool{}
	for _, child := range children {
		if s.joins(child) {
			kinds[lastArgument(child)] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(children), func(p proc.Process) bool { return !s.joins(p) && !kinds[lastArgument(p)] })
}

func within(processes []proc.Process, pids []int) []proc.Process {
	return slices.DeleteFunc(slices.Clone(processes), func(p proc.Process) bool { return !slices.Contains(pids, p.PID) })
}

// withGaps leaves room for the workers that have ended, so that the others keep their numbers.
func withGaps(workers []proc.Process, started []int) []proc.Process {
	var all []proc.Process
	rest := workers
	for _, pid := range started {
		switch {
		case pid == 0:
			all = append(all, proc.Process{})
		case len(rest) > 0 && pid == rest[0].PID:
			all, rest = append(all, rest[0]), rest[1:]
		}
	}
	if len(rest) > 0 {
		return workers
	}
	return all
}

func (s *search) threadNames(pid int) []string {
	if s.threads[pid] == nil {
		s.threads[pid] = s.ThreadNames(pid)
	}
	return s.threads[pid]
}

func (s *search) holdsGroup(pid int) bool { return areOfGroup(s.threadNames(pid)) }

func areOfGroup(threads []string) bool {
	return slices.ContainsFunc(threads, rules().GroupThreads.Match)
}

func (s *search) holdsStore(pid int) bool {
	return slices.ContainsFunc(s.threadNames(pid), rules().StoreThreads.Match)
}

// joins reports whether a process is in a group, or is gathering one.
func (s *search) joins(process proc.Process) bool {
	return s.holdsGroup(process.PID) || s.holdsStore(process.PID)
}

// firstUserPort is the lowest that a rendezvous can listen on.
const firstUserPort = 1024

// reachesOtherNodes reports whether workers may have peers elsewhere. Every peer connects to the
// store, so if that is here, a connection that the workers opened is one to some other service.
func (s *search) reachesOtherNodes(workers []Rank) bool {
	var connections []network.Connection
	storeIsHere := false
	listening := map[uint16]bool{}
	for _, worker := range workers {
		connections = append(connections, s.Connections(worker.PID)...)
		storeIsHere = storeIsHere || s.holdsStore(worker.PID)
	}
	for _, c := range connections {
		listening[c.Local.Port()] = listening[c.Local.Port()] || c.Listening
	}
	return slices.ContainsFunc(connections, func(c network.Connection) bool {
		if c.Listening || c.Remote.Addr().IsLoopback() || c.Remote.Addr() == c.Local.Addr() {
			return false
		}
		return listening[c.Local.Port()] || (!storeIsHere && c.Remote.Port() >= firstUserPort)
	})
}
