package probe

import (
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"sync"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/node/network"
	"rankwatch.example/rankwatch/launcher/internal/node/ranks"
)

// border tells the connections within a job from those to other programs. Each list is read only if it is needed.
type border struct {
	sockets nodeSockets
	// ofJob, ofMPIPrograms and ofOtherGroups have this node's ends of TCP connections, by who holds them.
	ofJob, ofMPIPrograms, ofOtherGroups func() map[ends]bool
}

type ends struct{ local, remote netip.AddrPort }

// farEnd is a connection as the other side has it.
func farEnd(c network.Connection) ends { return ends{c.Remote, c.Local} }

func newBorder(table proc.Table, sampled, members []proc.Process, sockets nodeSockets) border {
	ranksAndKin := sync.OnceValue(func() map[int]bool {
		pids := map[int]bool{}
		for _, rank := range sampled {
			for _, kin := range slices.Concat([]proc.Process{rank}, table.Ancestors(rank.PID), table.Descendants(rank.PID)) {
				pids[kin.PID] = true
			}
		}
		return pids
	})
	job := sync.OnceValue(func() map[int]bool {
		pids := maps.Clone(ranksAndKin())
		for _, member := range members {
			pids[member.PID] = true
		}
		return pids
	})
	heldBy := func(wanted func(proc.Process) bool) func() map[ends]bool {
		return sync.OnceValue(func() map[ends]bool {
			held := map[ends]bool{}
			for _, process := range table.ByPID {
				if !wanted(process) {
					continue
				}
				for _, connection := range sockets.connectionsOf(proc.Descriptors(process.PID)) {
					held[ends{connection.Local, connection.Remote}] = true
				}
			}
			return held
		})
	}
	return border{
		sockets: sockets,
		ofJob:   heldBy(func(p proc.Process) bool { return job()[p.PID] }),
		ofMPIPrograms: heldBy(func(p proc.Process) bool {
			return !job()[p.PID] && !ranks.IsDaemon(p.Name, nil) && ranks.LoadsMPI(p.PID)
		}),
		ofOtherGroups: heldBy(func(p proc.Process) bool { return !ranksAndKin()[p.PID] && ranks.HoldsGroup(p.PID) }),
	}
}

// servesStore reports whether the store that a rank waits for is the job's own.
func (b border) servesStore(v *view) bool {
	awaited, _ := v.acting().awaitedStreams()
	descriptors := slices.DeleteFunc(slices.Clone(v.descriptors), func(d proc.Descriptor) bool { return !slices.Contains(awaited, uint64(d.Number)) })
	// The job's store may be on another node, where only its port tells it.
	port := v.storePort()
	return slices.ContainsFunc(b.sockets.connectionsOf(descriptors), func(c network.Connection) bool {
		return strconv.Itoa(int(c.Remote.Port())) == port || b.ofJob()[farEnd(c)]
	})
}

func (v *view) storePort() string {
	return ranks.Environ(v.process.PID)["MASTER_PORT"]
}

// reachesMPIProgram reports whether a rank is connected to an MPI process of this node that is no part of the job.
// MPI polls all its connections at once, so any call may be waiting for that one.
func (b border) reachesMPIProgram(v *view) bool { return b.reaches(v, b.ofMPIPrograms) }

// reachesOtherGroup reports whether a rank is connected to a process of this node that has a process group and is no rank,
// as a trainer is to the inference server that it sends its weights to.
func (b border) reachesOtherGroup(v *view) bool { return b.reaches(v, b.ofOtherGroups) }

func (b border) reaches(v *view, held func() map[ends]bool) bool {
	return slices.ContainsFunc(b.sockets.connectionsOf(v.descriptors), func(c network.Connection) bool {
		return !c.Listening && held()[farEnd(c)]
	})
}
