package supervise

import (
	"context"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/cluster/observe"
	"rankwatch.example/rankwatch/launcher/internal/report"
	"rankwatch.example/rankwatch/launcher/internal/run/policy"
)

func (a *attempt) surveyDue() bool {
	return len(a.surveys) > 0 && !a.surveys[0].After(time.Now())
}

// survey takes the one that is due, and drops the rest once the question is settled.
func (a *attempt) survey(ctx context.Context) {
	later := a.surveys[1:]
	a.surveys = nil
	if !policy.WorthSurvey(a.job.Facts) {
		return
	}
	place := a.observer.Locate(ctx)
	if place.Waiting {
		a.surveys = a.policy.SurveyTimes(time.Now())
	} else if place.Problem == nil && a.onSockets(ctx, place, len(later) == 0) {
		a.surveys = later
	}
}

// onSockets reports whether a job on several nodes leaves an active adapter unused, or may yet.
func (a *attempt) onSockets(ctx context.Context, place observe.Place, sure bool) bool {
	// One node is asked first, to spare a cluster without adapters a step on all of them.
	if !a.job.Facts.Network.Known {
		a.job.Facts.Network = a.machine.networkOf(ctx, place)
	}
	if len(a.job.Facts.Network.ActivePorts()) == 0 {
		return !a.job.Facts.Network.Known
	}
	survey := a.observer.Survey(ctx)
	a.job.Learn(survey.Libraries, survey.Scale, survey.Network)
	unused := a.unusedAdapter(survey)
	if unused != nil && sure && len(survey.Libraries) > 0 {
		a.facts.Job.UnusedAdapter = unused
		a.warn(report.UnusedAdapter(*unused))
	}
	return unused != nil
}
