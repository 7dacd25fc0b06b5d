package waits

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/node/network"
)

// node is what the ranks of one node share. Each list is read once, and only if it is needed.
type node struct {
	Options
	ranks        []Rank
	table        func() proc.Table
	descriptors  func() map[string][]proc.Descriptor // by their target
	connections  func() map[uint64]network.Connection
	localSockets func() map[uint64]network.LocalSocket
	locks        func() []listedLock
	// followed counts the ranks that were followed through a sleep.
	followed atomic.Int32
}

func newNode(ranks []Rank, options Options) *node {
	n := &node{Options: options, ranks: ranks, table: sync.OnceValue(proc.All)}
	n.descriptors = sync.OnceValue(func() map[string][]proc.Descriptor {
		byTarget := map[string][]proc.Descriptor{}
		for pid := range n.table().ByPID {
			for _, d := range proc.Descriptors(pid) {
				byTarget[d.Target] = append(byTarget[d.Target], d)
			}
		}
		return byTarget
	})
	// Where the kernel does not list sockets, a wait for one is only described less well.
	n.connections = sync.OnceValue(func() map[uint64]network.Connection {
		connections, _ := network.Connections()
		return connections
	})
	n.localSockets = sync.OnceValue(func() map[uint64]network.LocalSocket {
		sockets, _ := network.LocalSockets()
		return sockets
	})
	n.locks = sync.OnceValue(func() []listedLock {
		list, _ := os.ReadFile("/proc/locks")
		return parseLocks(strings.Split(string(list), "\n"))
	})
	return n
}

// rankAbove returns the rank that a process is, or descends from.
func (n *node) rankAbove(pid int) (Rank, bool) {
	line := append([]proc.Process{n.table().ByPID[pid]}, n.table().Ancestors(pid)...)
	for _, process := range line {
		at := slices.IndexFunc(n.ranks, func(rank Rank) bool { return rank.PID == process.PID && rank.Started == process.Started })
		if at >= 0 {
			return n.ranks[at], true
		}
	}
	return Rank{}, false
}

func (n *node) rankNumbered(number int) Rank {
	return n.ranks[slices.IndexFunc(n.ranks, func(rank Rank) bool { return rank.Number == number })]
}

// actor returns a process outside the waiting rank's family.
func (n *node) actor(pid int) evidence.Actor {
	process := n.table().ByPID[pid]
	rank, isRank := n.rankAbove(pid)
	switch {
	case !isRank:
		return outsiderActor(process)
	case rank.PID == pid:
		return evidence.Actor{Kind: evidence.ByRanks, Ranks: nodeset.Of(rank.Number)}
	}
	return evidence.Actor{Kind: evidence.ByRanksChild, ID: pid, Name: process.Name, Ranks: nodeset.Of(rank.Number)}
}

// holders returns the processes that have a wanted descriptor with this target, oldest first.
func (n *node) holders(target string, wanted func(proc.Descriptor) bool) []int {
	var pids []int
	for _, d := range n.descriptors()[target] {
		if !slices.Contains(pids, d.PID) && wanted(d) {
			pids = append(pids, d.PID)
		}
	}
	slices.SortFunc(pids, func(a, b int) int { return oldestFirst(n.table().ByPID[a], n.table().ByPID[b]) })
	return pids
}

func oldestFirst(a, b proc.Process) int {
	return cmp.Or(cmp.Compare(a.Started, b.Started), a.PID-b.PID)
}

func (n *node) socketHolders(inode uint64) []int {
	return n.holders(fmt.Sprintf("socket:[%d]", inode), func(proc.Descriptor) bool { return true })
}
