package agent

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/evidence/flight"
	"rankwatch.example/rankwatch/launcher/internal/model/settings"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
	"rankwatch.example/rankwatch/launcher/internal/node/collect"
	"rankwatch.example/rankwatch/launcher/internal/node/probe"
	"rankwatch.example/rankwatch/launcher/internal/node/ranks"
	"rankwatch.example/rankwatch/launcher/internal/node/reach"
	"rankwatch.example/rankwatch/launcher/internal/node/timing"
)

// Agent remembers ranks from one sample to the next. Its zero value is ready,
// and a signal gets through while a sample is stuck.
type Agent struct {
	sampling sync.Mutex
	sampler  *probe.Sampler
	// dumped holds the ranks as the latest dump saw them, for the collectors.
	dumped atomic.Pointer[[]stack.Process]
}

// Answer carries out a request.
func (a *Agent) Answer(ctx context.Context, request Request) Reply {
	node := ranks.Here()
	found := ranks.Find(node, request.Target)
	reply := Reply{
		Identity: node.Identity, Members: len(found.Members), Numbering: found.Numbering, MayHideRanks: found.MayHideRanks,
		Groups: found.Groups, Worlds: found.Worlds, RestartsLeft: found.RestartsLeft(),
	}
	if request.Signal != nil {
		request.Signal.send(found)
	}
	if request.Reach != nil {
		reply.Reach = reach.Check(ctx, *request.Reach, found)
	}
	if request.Sample != nil {
		reply.Processes, reply.Notes = a.sample(ctx, node, found, request)
		if len(reply.Processes) == 0 || slices.ContainsFunc(reply.Processes, stack.Process.StartsUp) {
			reply.Steps = ranks.Steps(proc.All(), proc.Args)
		}
	} else {
		reply.Processes = make(evidence.Processes, len(found.Ranks))
	}
	reply.Notes = append(reply.Notes, found.Label(reply.Processes)...)
	for _, rank := range found.Ranks {
		reply.LocalSize = max(reply.LocalSize, rank.LocalSize)
	}
	if request.Sample != nil && request.Sample.Full {
		a.dumped.Store(new([]stack.Process(slices.Clone(reply.Processes))))
	}
	if request.Collect != nil {
		reply.Collected = a.collect(ctx, found, *request.Collect)
	}
	if request.Timeline != nil {
		reply.Timelines = timing.Record(ctx, found.Processes(), *request.Timeline)
	}
	if request.Survey != nil {
		survey(&reply, found.Ranks, *request.Survey)
	}
	if request.RemoveScratch != "" {
		removeScratch(request.RemoveScratch)
		removeScratch(flight.ContainerScratch(request.RemoveScratch))
	}
	reply.Lines = sourceLines(ctx, found.Ranks, request)
	if request.Checkup {
		reply.Checks = checkup(ctx, request.Tools)
	}
	return reply
}

func (a *Agent) collect(ctx context.Context, found ranks.Found, question collect.Question) collect.Answer {
	node := collect.Node{Question: question, Found: found}
	dumped := a.dumped.Load()
	if dumped != nil && question.Occasion != collect.AfterFailure {
		node.Processes = *dumped
	}
	return collect.Gather(ctx, node)
}

// Close leaves no trace on the ranks.
func (a *Agent) Close() {
	a.sampling.Lock()
	defer a.sampling.Unlock()
	if a.sampler != nil {
		a.sampler.Close()
	}
}

func (s Signal) send(found ranks.Found) {
	targets := found.Members
	if s.RanksOnly {
		targets = found.WithDescendants()
	}
	for _, process := range targets {
		_ = process.Signal(s.Number)
		if process.State == stack.Stopped {
			_ = process.Signal(syscall.SIGCONT)
		}
	}
}

func (a *Agent) sample(ctx context.Context, node ranks.Node, found ranks.Found, request Request) ([]stack.Process, []string) {
	a.sampling.Lock()
	defer a.sampling.Unlock()
	if a.sampler == nil {
		a.sampler = probe.NewSampler()
	}
	first := 0
	if len(found.Ranks) > 0 {
		first = found.Ranks[0].PID
	}
	options := probe.Options{
		Full: request.Sample.Full, Pause: request.Sample.Pause, Dumper: request.Sample.Dumper,
		PySpy: probe.FindTool("py-spy", request.Tools, first), Members: found.Members, OtherPrograms: found.OtherPrograms(node),
	}
	if options.Dumper == settings.GDB {
		options.GDB = probe.FindTool("gdb", request.Tools, first)
	}
	return a.sampler.Sample(ctx, found.Processes(), options)
}

func sourceLines(ctx context.Context, found []ranks.Rank, request Request) map[int][]stack.Frame {
	lines := map[int][]stack.Frame{}
	for _, rank := range found {
		if frames := request.Lines[rank.Number]; frames != nil {
			lines[rank.Number] = probe.Lines(ctx, rank.PID, frames)
		}
	}
	return lines
}

// removeScratch leaves other users' files alone, since the folder is everyone's.
func removeScratch(prefix string) {
	paths, _ := filepath.Glob(prefix + "*")
	for _, path := range paths {
		if info, err := os.Lstat(path); err == nil && int(info.Sys().(*syscall.Stat_t).Uid) == os.Getuid() {
			_ = os.RemoveAll(path)
		}
	}
}
