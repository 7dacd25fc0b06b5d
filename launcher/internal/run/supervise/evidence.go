package supervise

import (
	"context"
	"slices"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/cluster/observe"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/judge"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
	"rankwatch.example/rankwatch/launcher/internal/node/collect"
	"rankwatch.example/rankwatch/launcher/internal/report"
)

// judge brings the evidence up to date, and has it judged.
func (a *attempt) judge() judge.Finding {
	switch {
	case a.entry().Ended:
		// What a job prints while it is being ended says nothing of why it hung.
	case a.facts.Stage == evidence.Exited && a.facts.Exit.Status == 0:
		a.facts.Log = a.log.KnownMessages()
	default:
		a.facts.Log = a.log.Facts()
	}
	known := a.job.Facts
	a.facts.Job.WorldSize, a.facts.Job.Libraries = int(known.Scale.Ranks), known.Libraries
	a.facts.Job.NoAdapter = known.Network.Known && len(known.Network.ActivePorts()) == 0
	if a.record.JobID != "" || a.job.Launch.Allocates() {
		a.facts.Job.Exclusion = a.allocation.Scheduler.Exclusion()
	}
	a.finding = judge.Judge(a.facts)
	a.debug(func() string { return report.Reasoning(a.finding) })
	return a.finding
}

// dump adds a dump to the evidence. It reports false if the job had not started, or had ended.
// Libraries are only asked for their records when it is time to decide, since that may disturb them.
func (a *attempt) dump(ctx context.Context, deciding bool) bool {
	dump := a.observer.Dump(ctx)
	stacks := dump.Stacks
	if ctx.Err() == nil {
		for _, sample := range append([]observe.Sample{stacks}, dump.FollowUps...) {
			a.noteSample(sample)
		}
	}
	anyStack := slices.ContainsFunc(stacks.Processes, func(p stack.Process) bool { return p.Position != nil })
	if stacks.Place.Waiting || ctx.Err() != nil && !anyStack {
		return false
	}
	a.job.Learn(stacks.Survey.Libraries, stacks.Survey.Scale, stacks.Survey.Network)
	if len(stacks.Survey.Loaded) > 0 {
		a.facts.Job.Loaded = stacks.Survey.Loaded
	}

	taken, occasion := dump.Evidence(), collect.AtDump
	taken.StillFor = a.policy.StillFor()
	if deciding && judge.StatusOf(taken.Sample).Verdict.Stuck() {
		occasion = collect.WhenStuck
	}
	if len(stacks.Processes) > 0 {
		taken.Observations = a.observer.Collect(ctx, a.question(occasion))
	}
	a.facts.Dump, a.facts.Life.Woke, a.facts.Setup = taken, time.Time{}, a.setup(stacks.Survey, taken)
	a.unsavedStacks = new(report.Snapshot(stacks.Sample))
	return true
}

// noteMovement keeps the moments by which the judge tells old facts from new.
func (a *attempt) noteMovement(now time.Time, verdict job.Verdict) {
	from := a.lastSample
	a.lastSample = now
	if !verdict.Healthy() {
		return
	}
	a.facts.Life.Worked = from
	if verdict == job.Progress {
		a.facts.Life.Advanced = from
	}
	a.noteWaking(now)
}

func (a *attempt) noteWaking(at time.Time) {
	dump := a.facts.Dump
	if dump != nil && a.facts.Life.Woke.IsZero() && at.After(dump.Time) {
		a.facts.Life.Woke = at
	}
}
