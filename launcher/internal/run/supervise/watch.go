package supervise

import (
	"context"
	"slices"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/cluster/observe"
	"rankwatch.example/rankwatch/launcher/internal/judge"
	"rankwatch.example/rankwatch/launcher/internal/report"
	"rankwatch.example/rankwatch/launcher/internal/run/policy"
)

// watch carries out the policy until ctx ends or the attempt has been ended.
func (a *attempt) watch(ctx context.Context) {
	a.save()
	a.surveys = a.policy.SurveyTimes(time.Now())
	for ctx.Err() == nil && !a.entry().Ended {
		a.noteLife()
		a.noteNews()
		if !a.policy.Alarmed() {
			a.facts.Life.Printed, _ = a.lastLife()
		}
		action, wake := a.policy.Next(time.Now())
		switch {
		case action != policy.Wait:
			a.act(ctx, action)
		case a.surveyDue():
			a.survey(ctx)
		default:
			a.sleep(ctx, slices.MinFunc(append([]time.Time{wake}, a.surveys...), time.Time.Compare))
		}
	}
}

// lastLife returns when the job last showed life, and when it last had to wait for the reader of its output.
func (a *attempt) lastLife() (life, heldUp time.Time) {
	life = a.follower.Life()
	wrote, heldUp := a.process.LastOutput()
	if a.job.Watch.Progress == nil && wrote.After(life) {
		life = wrote
	}
	return life, heldUp
}

func (a *attempt) noteLife() {
	select {
	case <-a.machine.keys().resumed:
		a.policy.Restart(time.Now())
	default:
	}
	life, heldUp := a.lastLife()
	a.policy.Life(life)
	a.noteWaking(life)
	// Ranks that wait for a slow reader stand still through no fault of their own.
	a.policy.Restart(heldUp)
}

func (a *attempt) noteNews() {
	news := a.events.take()
	if news.queueChanged {
		a.policy.Restart(time.Now())
	}
	if news.death {
		a.observer.NoteDeath(news.died)
	}
	if news.hang || news.death {
		a.policy.Alarm(time.Now(), news.hang)
	}
}

// wakingPoll is how closely the first output after a dump is timed.
const wakingPoll = time.Second

func (a *attempt) sleep(ctx context.Context, until time.Time) {
	pause := time.Until(until)
	if a.facts.Dump != nil && a.facts.Life.Woke.IsZero() {
		pause = min(pause, wakingPoll)
	}
	select {
	case <-ctx.Done():
	case <-time.After(pause):
	case <-a.events.ready:
	case <-a.machine.keys().resumed:
		a.policy.Restart(time.Now())
	case <-a.machine.keys().dumpWanted:
		a.say(report.Dumping)
		a.dumpOnDemand(ctx)
	}
}

func (a *attempt) act(ctx context.Context, action policy.Action) {
	switch action {
	case policy.Glance:
		sample := a.observer.Glance(ctx)
		status := judge.StatusOf(sample)
		a.noteLife()
		a.policy.Glanced(time.Now(), status)
		a.debug(func() string { return report.Glance(sample, status) })
	case policy.Sample:
		sample := a.observer.Sample(ctx)
		if ctx.Err() == nil {
			a.noteSample(sample)
		}
	default:
		a.debug(func() string { return report.WhyDump(action) })
		if a.dump(ctx, action == policy.DumpToDecide) {
			a.respond(ctx, action)
		}
	}
}

func (a *attempt) noteSample(sample observe.Sample) {
	a.noteLife()
	a.policy.Deadline(sample.Place.End())
	if sample.Place.Waiting {
		a.policy.Queue(sample.Time)
		a.debug(func() string { return report.Queued })
		return
	}
	status := judge.StatusOf(sample.Sample)
	a.launcherRestarts = sample.LauncherRestarts
	a.policy.Sampled(sample.Time, status)
	a.noteMovement(sample.Time, status.Verdict)
	a.debug(func() string { return report.Round(sample.Sample, status, a.policy.State()) })
}

func (a *attempt) respond(ctx context.Context, dump policy.Action) {
	// What came during the dump counts too, such as the end of a suspension.
	a.noteLife()
	finding := a.judge()
	response := a.policy.Respond(time.Now(), dump, finding.Status)
	a.debug(func() string { return report.Response(response) })
	switch response {
	case policy.Ignore:
	case policy.Note:
		a.noteWork(finding)
	case policy.Report:
		a.report(a.occasion(dump), finding, report.Outlook(a.policy.Outlook(time.Now(), dump, finding.Status)))
	case policy.Warn:
		a.warnOf(finding)
	case policy.GiveUp:
		a.giveUp(ctx)
	}
}

func (a *attempt) dumpOnDemand(ctx context.Context) {
	if !a.dump(ctx, false) {
		a.say(report.NothingToDump)
		return
	}
	a.shown = nil
	a.report("", a.judge(), "")
}
