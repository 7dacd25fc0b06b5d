package supervise

import (
	"context"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/settings"
	"rankwatch.example/rankwatch/launcher/internal/node/collect"
	"rankwatch.example/rankwatch/launcher/internal/report"
	"rankwatch.example/rankwatch/launcher/internal/run/hooks"
	"rankwatch.example/rankwatch/launcher/internal/run/policy"
)

// giveUp does what --on-hang says with a job that has stood still, or been silent, for too long.
func (a *attempt) giveUp(ctx context.Context) {
	onHang := a.job.Watch.OnHang
	a.facts.Stage, a.stillSince = evidence.GivenUp, a.policy.StillSince()
	if onHang != settings.Report {
		a.facts.AtEnd = a.observer.Collect(ctx, a.question(collect.BeforeEnd))
	}
	a.report(a.occasion(policy.DumpToDecide), a.judge(), report.AfterGivingUp(onHang))
	a.notify(hooks.Hang, *a.entry())
	if onHang == settings.Hold {
		a.chosen = a.hold(ctx)
	}
	// The job may have woken, or ended by itself, in the meantime.
	a.noteLife()
	if ctx.Err() == nil {
		switch a.policy.Fate(time.Now(), a.chosen, a.launcherRestarts) {
		case policy.LeaveRunning:
		case policy.HasWoken:
			a.say(report.Woke)
		case policy.RestartRanks:
			a.restartRanks(ctx)
		case policy.EndAttempt:
			a.end(ctx)
			return
		}
	}
	a.facts.Stage, a.facts.AtEnd, a.stillSince = evidence.Running, nil, time.Time{}
}

// restartRanks ends only the ranks, for a launcher that the user has told to start them again.
func (a *attempt) restartRanks(ctx context.Context) {
	a.say(report.RestartingRanks)
	a.observer.EndRanks(ctx)
	a.facts.Life.Restarted, a.shown = time.Now(), nil
	a.policy.Restart(time.Now())
}

func (a *attempt) end(ctx context.Context) {
	a.say(report.EndingAttempt(a.turn.Number))
	a.entry().Ended = true
	a.save()
	a.process.NoteEnding()
	a.survivors = a.observer.End(context.WithoutCancel(ctx), a.exited)
}
