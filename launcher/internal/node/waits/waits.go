// Package waits asks the kernel what each rank waits for outside communication: a lock, a thread,
// a child, a socket, a file or a timer. It also finds the waits that can never end.
//
// Inspect runs on each node. It gives every thread that matters a cause (cause.go, and one file
// for each sort of cause), and follows the causes through the rank's threads and children
// (proof.go). Join then connects the nodes' answers. Nothing here opens a file of the job's, or asks
// about one, so a dead file server cannot hold it up.
package waits

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/base/shield"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
	"rankwatch.example/rankwatch/launcher/internal/node/network"
)

const (
	// maxSideBySide bounds the ranks that are inspected at once.
	maxSideBySide = 24
	// maxHolderFrames bounds the frames that are kept of a holder, and maxPorts the ports of a rank.
	maxHolderFrames = 40
	maxPorts        = 32
)

// Rank is one of the node's ranks.
type Rank struct {
	proc.Process
	Number int
	// Dumped is the rank as the latest dump saw it.
	Dumped stack.Process
}

// Options say how far Inspect may go.
type Options struct {
	// ReadStack reads the frames of all threads of a process, and returns nil if it cannot.
	ReadStack func(pid int) *stack.Stack
	// AddLines adds source lines to the compiled frames of a rank, which a dump leaves out.
	AddLines func(pid int, frames []stack.Frame) []stack.Frame
	// MaxSleep is the longest sleep whose end is waited for, to see what the rank polls.
	MaxSleep time.Duration
}

// Facts is what one node shows.
type Facts struct {
	Waits []Wait `json:",omitempty"`
	// The rest is what ranks of other nodes may be waiting for.
	Locks          []HeldLock       `json:",omitempty"`
	OutsidersLocks []OutsidersLock  `json:",omitempty"`
	Addresses      []netip.Addr     `json:",omitempty"`
	Ports          map[int][]uint16 `json:",omitempty"` // by rank
}

// Wait is the wait of one rank.
type Wait struct {
	evidence.Wait
	// Chain is its target, what that one's holder waits for, and so on. Join links them, and sets Target.
	Chain []evidence.Target
	// Lock and Peer are set where another node may know whom the rank waits for.
	Lock *LockRequest   `json:",omitempty"`
	Peer netip.AddrPort `json:",omitzero"`
}

// Inspect reads the ranks of this node. Once ctx ends, it returns what it has.
func Inspect(ctx context.Context, ranks []Rank, options Options) Facts {
	n := newNode(ranks, options)
	results := make(chan Facts, len(ranks)+1)
	turns := make(chan struct{}, maxSideBySide)
	var inspections sync.WaitGroup
	inspections.Go(func() {
		_ = shield.Run(func() { results <- Facts{OutsidersLocks: n.outsidersLocks()} })
	})
	go func() {
		for _, rank := range ranks {
			turns <- struct{}{}
			inspections.Go(func() {
				if ctx.Err() == nil {
					// A rank that cannot be read adds nothing, and the others go on.
					_ = shield.Run(func() { results <- n.newFamily(rank).inspect() })
				}
				<-turns
			})
		}
		inspections.Wait()
		close(results)
	}()

	all := Facts{Addresses: network.Addresses(), Ports: map[int][]uint16{}}
	for {
		select {
		case facts, more := <-results:
			if !more {
				return all
			}
			all.Waits, all.Locks = append(all.Waits, facts.Waits...), append(all.Locks, facts.Locks...)
			all.OutsidersLocks = append(all.OutsidersLocks, facts.OutsidersLocks...)
			for rank, ports := range facts.Ports {
				all.Ports[rank] = ports
			}
		case <-ctx.Done():
			return all
		}
	}
}

func (f *family) inspect() Facts {
	var facts Facts
	if wait, found := f.rankWait(); found {
		facts.Waits = []Wait{wait}
	}
	facts.Locks = f.heldLocks()
	if ports := f.ports(); len(ports) > 0 {
		facts.Ports = map[int][]uint16{f.rank.Number: ports}
	}
	return facts
}

// rankWait returns what the rank waits for, unless it is at work or waits for communication.
func (f *family) rankWait() (Wait, bool) {
	position := f.rank.Dumped.Position
	inCommunication := position != nil && position.Wait != stack.Outside
	// Most ranks spin in communication, and their threads need not be read.
	if now, err := proc.Stat(f.rank.PID); err != nil || inCommunication && now.State == stack.Running {
		return Wait{}, false
	}
	acting := f.acting()
	if acting == nil {
		return Wait{}, false
	}
	if inCommunication {
		// MPI's own calls on files wait for locks and servers like any other.
		f.causes[acting] = cause{}
		if acting.asleep {
			f.causes[acting], _ = f.fileWait(acting)
		}
	} else if f.causeOf(acting).kind == job.WaitTimer {
		f.causes[acting] = f.polledWait(acting)
	}
	why := f.causeOf(acting)
	if why.kind == "" {
		return Wait{}, false
	}

	wait := Wait{Lock: why.lock, Peer: why.peer}
	wait.Wait = evidence.Wait{Ranks: nodeset.Of(f.rank.Number), Kind: why.kind, For: why.ranks, NeedsThem: why.needsThem}
	chain, circular := f.follow(acting)
	var holder []stack.Frame
	if last := chain[len(chain)-1]; last != acting {
		// What the last thread waits for, the rank waits for too.
		end := f.causeOf(last)
		holder, wait.For, wait.Peer = f.holderFrames(last), nodeset.Union(wait.For, end.ranks), end.peer
		if end.lock != nil {
			wait.Lock = &LockRequest{Lock: end.lock.Lock}
		}
	}
	wait.Chain = f.targets(chain, circular, holder)
	if !inCommunication {
		wait.Hopeless = f.neverEnds(asItIs)
		wait.BehindCommunication = !wait.Hopeless && f.neverEnds(ifCommunicationHangs)
	}
	return wait, true
}

// holderFrames returns those frames of a thread that a person would want to read.
func (f *family) holderFrames(t *thread) []stack.Frame {
	frames := t.python()
	if len(frames) == 0 {
		frames = t.native()
		hasLines := slices.ContainsFunc(frames, func(frame stack.Frame) bool { return frame.Line != 0 })
		if !hasLines {
			frames = f.node.AddLines(t.process.PID, frames)
		}
	}
	return frames[:min(len(frames), maxHolderFrames)]
}

// descriptors returns those of the rank, and then those of its children.
func (f *family) descriptors() []proc.Descriptor {
	descriptors := proc.Descriptors(f.rank.PID)
	for _, child := range f.children() {
		descriptors = append(descriptors, proc.Descriptors(child.PID)...)
	}
	return descriptors
}

// ports returns the TCP ports at which other nodes reach the rank, those that listen first.
func (f *family) ports() []uint16 {
	var listening, connected []uint16
	for _, d := range f.descriptors() {
		connection, isTCP := f.node.connections()[d.Socket()]
		port := connection.Local.Port()
		switch {
		case !isTCP || connection.Local.Addr().IsLoopback() || slices.Contains(listening, port) || slices.Contains(connected, port):
		case connection.Listening:
			listening = append(listening, port)
		default:
			connected = append(connected, port)
		}
	}
	// The program's own connections are mostly made after those of its communication library.
	slices.Reverse(connected)
	ports := append(listening, connected...)
	return ports[:min(len(ports), maxPorts)]
}
