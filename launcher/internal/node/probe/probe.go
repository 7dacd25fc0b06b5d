// Package probe samples the ranks of one node: where each stands, and what it
// did since the previous sample.
package probe

import (
	"context"
	"maps"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/model/settings"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
	"rankwatch.example/rankwatch/launcher/internal/node/motion"
	"rankwatch.example/rankwatch/launcher/internal/node/rdma"
	"rankwatch.example/rankwatch/launcher/internal/node/unwind"
)

const (
	// rankTimeout bounds the reading of one rank, to which gdb adds its own.
	rankTimeout = 30 * time.Second
	// releaseTime is what a reading that was cut short gets to let its rank go.
	releaseTime = 2 * time.Second
	// tracerTimeout outlasts another sampler's hold on a rank, but not a person's.
	tracerTimeout = time.Second
	// maxSideBySide ranks are read at once. A reading mostly waits for its rank to get a core, so few cores are no reason for fewer.
	maxSideBySide = 16
	// maxDebuggers run at once: one gdb on PyTorch takes most of a gigabyte.
	maxDebuggers = 4
)

// Options say what one sample collects, and with which tools.
type Options struct {
	// Full asks for the stacks of all threads, native and Python.
	Full   bool
	Dumper settings.Dumper
	// Pause is the least time between the end of the previous sample and the start of this one.
	Pause time.Duration
	// PySpy and GDB are paths; empty means not installed.
	PySpy, GDB string
	// Members are all of the job's processes on the node, its launcher's too.
	Members []proc.Process
	// OtherPrograms are other processes of the job, for whose work a rank may be waiting.
	OtherPrograms []proc.Process
}

// gdb holds a rank for up to seconds, so it reads dumps and not the samples between them.
func (o Options) wantsGDB() bool { return o.Full && o.Dumper == settings.GDB }

// followsUp reports whether the sample is one of those that follow a dump's stacks.
func (o Options) followsUp() bool { return o.Pause > 0 }

// Sampler remembers ranks from one sample to the next.
type Sampler struct {
	mu    sync.Mutex
	cache *unwind.Cache
	ranks map[identity]*rank
	// watches is set unless the user forbids the breakpoints that count returns from blocking calls.
	watches   bool
	lastEnded time.Time
}

type identity struct {
	pid     int
	started uint64
}

// NewSampler returns a sampler that has seen no rank yet.
func NewSampler() *Sampler {
	return &Sampler{
		cache: unwind.NewCache(), ranks: map[identity]*rank{},
		watches: os.Getenv("RANKWATCH_NO_PERF") != "1",
	}
}

// sampling is what the readings of one sample share.
type sampling struct {
	Options
	cache   *unwind.Cache
	watches bool
	// table has the user's processes, in which no rank is the child of another.
	table proc.Table
	// otherPrograms is what those of the options have used, by pid.
	otherPrograms map[int]motion.Helper
	sockets       nodeSockets
	adapters      *nodeAdapters
	border        border
	// tracerDeadline says when to stop waiting for other tracers, counted from the first that was met.
	tracerDeadline func() time.Time
}

// reading is the result for one rank.
type reading struct {
	stack.Process
	notes []string
}

// Sample returns one result for each rank, in order, and notes on what limited the sampling.
func (s *Sampler) Sample(ctx context.Context, ranks []proc.Process, options Options) (processes []stack.Process, notes []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	time.Sleep(options.Pause - time.Since(s.lastEnded))
	defer func() { s.lastEnded = time.Now() }()
	s.remember(ranks)
	if s.watches {
		go BreakpointsWork() // its one trial mostly waits for the kernel
	}
	tracerDeadline := sync.OnceValue(func() time.Time { return time.Now().Add(tracerTimeout) })
	table := proc.Own()
	this := &sampling{
		Options: options, cache: s.cache, watches: s.watches, table: detachRanks(table, ranks),
		otherPrograms: otherProgramUses(options.OtherPrograms), sockets: readSockets(table, ranks),
		adapters: newNodeAdapters(rdma.System), tracerDeadline: tracerDeadline,
	}
	this.border = newBorder(table, ranks, options.Members, this.sockets)

	var group errgroup.Group
	group.SetLimit(maxSideBySide)
	if options.wantsGDB() {
		group.SetLimit(min(runtime.NumCPU(), maxDebuggers))
	}
	readings := make([]reading, len(ranks))
	for i, process := range ranks {
		group.Go(func() error {
			readings[i] = s.ranks[identity{process.PID, process.Started}].readInTime(ctx, this)
			return nil
		})
	}
	_ = group.Wait()

	for _, reading := range readings {
		processes, notes = append(processes, reading.Process), append(notes, reading.notes...)
	}
	stack.DiscountPolling(processes)
	slices.Sort(notes)
	return processes, slices.Compact(notes)
}

// detachRanks takes each rank from below its parent. Lightning's rank 0 starts the other
// ranks, and their work and their children are not its own.
func detachRanks(table proc.Table, ranks []proc.Process) proc.Table {
	processes := maps.Clone(table.ByPID)
	for _, rank := range ranks {
		if process, found := processes[rank.PID]; found {
			process.Parent = 0
			processes[rank.PID] = process
		}
	}
	return proc.NewTable(slices.Collect(maps.Values(processes)))
}

// remember keeps the history of these ranks, and of no others.
func (s *Sampler) remember(processes []proc.Process) {
	current := map[identity]*rank{}
	for _, process := range processes {
		id := identity{process.PID, process.Started}
		current[id] = s.ranks[id]
		if current[id] == nil {
			current[id] = &rank{process: process}
		}
	}
	for id, old := range s.ranks {
		if current[id] == nil {
			go old.forget()
		}
	}
	s.ranks = current
}

// Close releases what the sampler holds.
func (s *Sampler) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.remember(nil)
	// A reading that is stuck in the kernel may still be using the files.
	go func() { _ = s.cache.Close() }()
}

// readInTime gives up on a reading that does not end. Even /proc blocks, on a
// process that holds its address space while it waits for a dead file server.
func (r *rank) readInTime(ctx context.Context, this *sampling) reading {
	deadline := rankTimeout
	if this.wantsGDB() {
		deadline += gdbTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	if ctx.Err() != nil {
		return r.unread(this, "the sample ended before its turn")
	}
	if !r.busy.TryLock() {
		return r.unread(this, "an earlier reading of it is still stuck in the kernel")
	}
	done := make(chan reading, 1)
	began := time.Now()
	go func() {
		result := r.read(ctx, this)
		r.busy.Unlock()
		done <- result
	}()
	select {
	case result := <-done:
		return result
	case <-ctx.Done():
	}
	select {
	case result := <-done:
		return result
	case <-time.After(releaseTime):
		return r.unread(this, "it could not be read in "+text.Duration(time.Since(began)))
	}
}
