// Package ranks picks one job's processes out of a node's, and tells its ranks
// from shells, daemons and the ranks' own children.
package ranks

import (
	"cmp"
	"fmt"
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
	"rankwatch.example/rankwatch/launcher/internal/node/network"
)

// Node is what is known of one machine's processes.
type Node struct {
	Identity string
	Table    proc.Table
	// Environ returns the variables that a process started with, and CurrentEnviron those that it has now.
	Environ        func(pid int) (env job.Env, intact bool)
	CurrentEnviron func(pid int) job.Env
	Executable     func(pid int) string
	Args           func(pid int) []string
	// Communicates reports whether a process has a communication library loaded.
	Communicates func(pid int) bool
	LoadsMPI     func(pid int) bool
	// SharesMemory reports whether a process can write to memory that it shares, with another or with an adapter.
	SharesMemory func(pid int) bool
	ThreadNames  func(pid int) []string
	// Started says which of a process's children Python's multiprocessing started.
	Started func(pid int, children []proc.Process) Started
	// Connections lists a process's TCP sockets.
	Connections func(pid int) []network.Connection
}

// Rank is a process that does the job's work.
type Rank struct {
	proc.Process
	Number, WorldSize, LocalSize int
	Env                          job.Env
	// Program is the name of the process or, for Python, of its script.
	Program string
	// Spawned is set for a rank that MPI_Comm_spawn started. Its own world knows it by another number.
	Spawned bool
}

// Found is one job's share of a node.
type Found struct {
	Members []proc.Process // parents before their children
	Ranks   []Rank
	// Numbering is where the ranks' numbers come from.
	Numbering Numbering
	// MayHideRanks is set if other processes are numbered only in a weaker way, as under a wrapper
	// that has yet to export RANK, or lack a number. They may be missing ranks at work.
	MayHideRanks bool
	// possibleRanks are the programs that show no number, and may be ranks all the same.
	possibleRanks []proc.Process
	// Groups says who here is in a process group, which tells other nodes whom their ranks may be waiting for.
	Groups Groups
	// Worlds holds the size of each of the ranks' MPI worlds.
	Worlds Worlds
	// sizeCounted is set if the world size is only the number of workers that were seen.
	sizeCounted bool
}

// search is the work of one Find.
type search struct {
	Node
	target   Target
	envs     map[int]job.Env
	readings map[int]reading
	// programs are the members that are no part of a launcher.
	programs []proc.Process
	threads  map[int][]string
}

// Find returns the target's processes on a node.
func Find(node Node, target Target) Found {
	node.Args = remembering(node.Args)
	members, envs, readings := target.members(node)
	s := &search{Node: node, target: target, envs: envs, readings: readings, threads: map[int][]string{}}
	s.programs = slices.DeleteFunc(slices.Clone(members), s.isPartOfLauncher)
	s.dropMisleadingNumbers()

	found := s.byLauncher()
	if len(found.Ranks) == 0 {
		found = s.withoutLauncher(members)
	}
	found.Members, found.possibleRanks, found.Groups = members, s.possibleRanks(found), s.groups(found)
	found.MayHideRanks = found.MayHideRanks || len(found.possibleRanks) > 0
	for i, rank := range found.Ranks {
		found.Ranks[i].Env = envs[rank.PID]
		found.Ranks[i].Program = cmp.Or(pythonScript(node.Args(rank.PID)), rank.Name)
	}
	return found
}

// isPartOfLauncher lets a rank's program have the name of a launcher, such as flux. A launcher may be
// numbered too, or have MPI loaded by PyTorch or a preload, but then it is Python or has children.
func (s *search) isPartOfLauncher(process proc.Process) bool {
	if !IsDaemon(process.Name, s.Args(process.PID)) {
		return false
	}
	isRank := !s.runsPython(process.PID) && s.has(process, rules().Numbering...) && len(s.Table.Children(process.PID)) == 0 && s.LoadsMPI(process.PID)
	return !isRank
}

// remembering reads each command line once, though several rules look at it.
func remembering(read func(pid int) []string) func(pid int) []string {
	known := map[int][]string{}
	return func(pid int) []string {
		if _, ok := known[pid]; !ok {
			known[pid] = read(pid)
		}
		return known[pid]
	}
}

// byLauncher numbers the ranks by the first scheme whose variables they have.
func (s *search) byLauncher() Found {
	schemes := rules().Numbering
	for i, scheme := range schemes {
		ranks, worlds := s.numberBy(scheme, schemes[i+1:])
		if len(ranks) == 0 || s.areLeftByRanks(ranks, scheme) {
			continue
		}
		if workers, ok := s.workersOf(ranks, scheme.MayStartRanks); ok {
			return workers
		}
		found := Found{Ranks: ranks, Numbering: Numbering(scheme.Rank), Worlds: worlds}
		found.MayHideRanks = slices.ContainsFunc(s.programs, func(p proc.Process) bool {
			return !s.has(p, scheme) && s.has(p, schemes[i+1:]...) && !s.isKinOf(p, ranks)
		})
		return found
	}
	return Found{}
}

// withoutLauncher takes the job's programs for its ranks, in the order in which they were found.
func (s *search) withoutLauncher(members []proc.Process) Found {
	programs := withoutWrappers(s.programs)
	if len(programs) == 0 {
		// torchrun may import PyTorch for minutes before it starts a rank.
		programs = slices.DeleteFunc(slices.Clone(members), func(p proc.Process) bool { return !isPython(s.Args(p.PID)) })
	}
	if workers, ok := s.workersOf(inOrder(topmost(s.Table, programs)), true); ok {
		return workers
	}
	return Found{Ranks: inOrder(programs)}
}

func inOrder(processes []proc.Process) []Rank {
	var ranks []Rank
	for i, process := range processes {
		ranks = append(ranks, Rank{Process: process, Number: i})
	}
	return ranks
}

// isKinOf reports whether a process is one of the ranks, or is above or below one.
func (s *search) isKinOf(process proc.Process, ranks []Rank) bool {
	kin := slices.Concat([]proc.Process{process}, s.Table.Ancestors(process.PID), s.Table.Descendants(process.PID))
	return slices.ContainsFunc(ranks, func(rank Rank) bool { return slices.Contains(kin, rank.Process) })
}

// Processes returns those of the ranks.
func (f Found) Processes() []proc.Process {
	processes := make([]proc.Process, len(f.Ranks))
	for i, rank := range f.Ranks {
		processes[i] = rank.Process
	}
	return processes
}

// Label says of each of the ranks' processes, sampled or not, which rank it is.
// It returns what a reader must know of the numbers.
func (f Found) Label(processes []stack.Process) (notes []string) {
	// Workers that are all at the rendezvous may be waiting for those of another node, which has yet to start.
	incomplete := f.sizeCounted && !slices.ContainsFunc(processes, func(p stack.Process) bool {
		return p.Position != nil && !stack.IsInitial(p.Position.Call)
	})
	var spawned []int
	for i, rank := range f.Ranks {
		process := &processes[i]
		process.Rank, process.WorldSize, process.PID, process.Program = rank.Number, rank.WorldSize, rank.PID, rank.Program
		if incomplete {
			process.WorldSize = 0
		}
		if rank.Spawned {
			spawned = append(spawned, rank.Number)
		}
	}
	if len(spawned) > 0 {
		notes = []string{fmt.Sprintf("MPI_Comm_spawn started %s; spawned ranks are numbered after those that the launcher started",
			nodeset.Of(spawned...).Named())}
	}
	if len(f.possibleRanks) > 0 && f.Numbering != NotNumbered {
		notes = append(notes, fmt.Sprintf("a process named %s shows no rank number, but may be a rank", f.possibleRanks[0].Name))
	}
	return notes
}

// WithDescendants returns the ranks and all that they have started, parents before their children.
func (f Found) WithDescendants() []proc.Process {
	included := map[int]bool{}
	for _, rank := range f.Ranks {
		included[rank.PID] = true
	}
	var processes []proc.Process
	for _, process := range f.Members {
		if included[process.PID] || included[process.Parent] {
			included[process.PID] = true
			processes = append(processes, process)
		}
	}
	return processes
}

// OtherPrograms returns the job's programs that are neither ranks nor below one, such
// as what a rank or its wrapper has put in the background.
func (f Found) OtherPrograms(node Node) []proc.Process {
	ofRanks := f.WithDescendants()
	return slices.DeleteFunc(slices.Clone(f.Members), func(p proc.Process) bool {
		return slices.Contains(ofRanks, p) || IsDaemon(p.Name, node.Args(p.PID))
	})
}
