package observe

import (
	"context"
	"slices"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/cluster"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/settings"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
)

// followUpPauses come before the samples that follow the stacks. They are long enough for working ranks to show it.
var followUpPauses = []time.Duration{100 * time.Millisecond, 200 * time.Millisecond}

// maxAnnotated bounds the groups that get source lines.
const maxAnnotated = 8

// Dump is every thread's stack, and the samples that then show whether the ranks move.
type Dump struct {
	Stacks    Sample
	FollowUps []Sample
}

// Evidence returns the dump as the judge reads it, so far without what the collectors see.
func (d Dump) Evidence() *evidence.Dump {
	later := make([]evidence.Sample, len(d.FollowUps))
	for i, sample := range d.FollowUps {
		later[i] = sample.Sample
	}
	return evidence.NewDump(d.Stacks.Sample, later...)
}

// Dump takes the stacks first, since the job may be about to die.
func (j *Job) Dump(ctx context.Context) Dump { return j.DumpAnd(ctx, func() {}) }

// DumpAnd calls meanwhile, if there are any ranks, in the pause that a dump makes after their stacks.
func (j *Job) DumpAnd(ctx context.Context, meanwhile func()) Dump {
	request := j.sampling()
	request.Sample.Full, request.Survey = true, j.surveying()
	dump := Dump{Stacks: j.sample(ctx, request)}
	j.firstRank = firstRunning(dump.Stacks.Processes)
	if len(dump.Stacks.Processes) == 0 {
		return dump
	}
	// The nodes make the pauses, so this work counts towards the first.
	if j.options.Dumper == settings.WithLines {
		j.addSourceLines(ctx, dump.Stacks)
	}
	meanwhile()
	for _, length := range followUpPauses {
		if ctx.Err() != nil {
			break
		}
		followUp := j.sampling()
		followUp.Sample.Pause = length
		sample := j.sample(ctx, followUp)
		dump.FollowUps = append(dump.FollowUps, sample)
		if !slices.ContainsFunc(sample.Processes, needsAnotherLook) {
			break
		}
	}
	return dump
}

// needsAnotherLook reports whether a third sample could say more of a rank. One that is outside a
// blocking call may be going round a loop, of which two samples show too little, and traffic may have gaps.
func needsAnotherLook(rank stack.Process) bool {
	return rank.Position == nil || rank.Position.Wait != stack.Blocked || rank.Movement != stack.Still ||
		rank.BlindSpot != nil || rank.MayBeBetweenBursts
}

func firstRunning(processes []stack.Process) int {
	var running []int
	for _, process := range processes {
		if process.State != stack.Stopped {
			running = append(running, process.Rank)
		}
	}
	if len(running) == 0 {
		return 0
	}
	return slices.Min(running)
}

// addSourceLines gives each group the lines that are found for its first rank.
func (j *Job) addSourceLines(ctx context.Context, sample Sample) {
	groups := slices.DeleteFunc(stack.Merge(sample.Processes), func(g stack.Group) bool {
		return len(g.Frames) == 0 || stack.Site(g.Frames).Source() != ""
	})
	if len(groups) > maxAnnotated {
		groups = append(groups[:maxAnnotated/2], groups[len(groups)-maxAnnotated/2:]...)
	}
	request, hosts := j.request(), map[string]bool{}
	request.Lines = map[int][]stack.Frame{}
	for _, group := range groups {
		first := slices.IndexFunc(sample.Processes, func(p stack.Process) bool { return p.Rank == group.Ranks.First() })
		request.Lines[group.Ranks.First()], hosts[sample.Processes[first].Host] = group.Frames, true
	}
	nodes := slices.DeleteFunc(slices.Clone(sample.Place.Nodes), func(node cluster.Node) bool { return !hosts[node.Name] })
	replies, _ := j.pool.Ask(ctx, nodes, request, sampleTimeout)
	for _, reply := range replies {
		for _, group := range groups {
			if frames := reply.Lines[group.Ranks.First()]; len(frames) > 0 {
				setFrames(sample.Processes, group, frames)
			}
		}
	}
}

// setFrames gives the ranks of a group one shared position with the given frames.
func setFrames(processes []stack.Process, group stack.Group, frames []stack.Frame) {
	var shared *stack.Position
	for i, process := range processes {
		if process.Position == nil || !group.Ranks.Contains(process.Rank) || process.Position.Call != group.Call {
			continue
		}
		if shared == nil {
			shared = new(*process.Position)
			shared.Frames = frames
		}
		processes[i].Position = shared
	}
}
