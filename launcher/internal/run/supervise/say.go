package supervise

import (
	"slices"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/judge"
	"rankwatch.example/rankwatch/launcher/internal/judge/graph"
	"rankwatch.example/rankwatch/launcher/internal/report"
	"rankwatch.example/rankwatch/launcher/internal/run/hooks"
	"rankwatch.example/rankwatch/launcher/internal/run/policy"
)

// say prints lines that the package report has worded.
func (r *run) say(lines ...string) {
	r.spoke = true
	if !r.Trial {
		r.Printer.Lines(lines...)
	}
}

// debug says what --debug asks for.
func (r *run) debug(line func() string) {
	if r.job.Watch.Debug {
		r.Printer.Lines("debug: " + line())
	}
}

// warn records what is new among the warnings, and says it on one line.
func (r *run) warn(warnings ...string) { r.warnAfter("", warnings) }

// warnAfter is warn for a line that starts with a lead.
func (r *run) warnAfter(lead string, warnings []string) {
	known := len(r.record.Warnings)
	for _, warning := range warnings {
		if warning != "" && !slices.Contains(r.record.Warnings, warning) {
			r.record.Warnings = append(r.record.Warnings, warning)
		}
	}
	fresh := r.record.Warnings[known:]
	if lead != "" || len(fresh) > 0 {
		r.say(report.WarningLine(lead, fresh))
	}
}

func (a *attempt) quiet() time.Duration { return a.policy.Quiet(time.Now()) }

func (a *attempt) occasion(dump policy.Action) string {
	now := time.Now()
	return report.Occasion(dump, a.policy.Quiet(now), a.policy.Silenced(now), a.job.Watch)
}

// show prints a finding, unless the same has just been printed.
func (a *attempt) show(occasion string, finding judge.Finding, next string) {
	unchanged := a.shown != nil && a.shown.Same(finding)
	a.shown = &finding
	a.say(report.Notice(occasion, finding, unchanged, next)...)
}

// report shows a finding, and saves it.
func (a *attempt) report(occasion string, finding judge.Finding, next string) {
	a.show(occasion, finding, next)
	a.entry().Diagnosis, a.reported = report.Describe(finding), true
	a.saveAttempt()
}

// warnOf tells of a job that looks stuck and is kept. A job that waits in the same way again and again gets one warning.
func (a *attempt) warnOf(finding judge.Finding) {
	if slices.ContainsFunc(a.warnedOf, finding.SamePlaces) {
		return
	}
	a.warnedOf, a.shown = append(a.warnedOf, finding), nil
	occasion, next := report.Warning(report.Quiet(a.quiet(), a.job.Watch)), report.Outlook(policy.MayBeHealthy, 0)
	hasHook := a.job.Catalog.Hooks.ByKey("on_warn").Trusted.Args != nil
	if a.kept || a.policy.SavesWarning(finding, hasHook) {
		a.report(occasion, finding, next)
	} else {
		a.show(occasion, finding, next)
	}
	attempt := *a.entry()
	attempt.Diagnosis = report.Describe(finding)
	a.notify(hooks.Warn, attempt)
}

// noteWork says, once, that some ranks have long been working while the others wait.
func (a *attempt) noteWork(finding judge.Finding) {
	if !a.spoke && !finding.Blame.Ranks().Empty() {
		a.say(report.AtWork(finding, a.quiet(), a.job.Watch))
	}
}

// showFailure prints the finding of an attempt that failed. One that has only a summary
// is held back, to share a line with the decision.
func (a *attempt) showFailure() (heldBack bool) {
	entry, finding := a.entry(), a.finding
	unexplained := finding.Rule == judge.Unexplained && finding.Blame.Basis != graph.WaitedFor
	switch {
	case entry.Ended: // it was shown when the job was given up
	case unexplained || finding.Rule == judge.StepCancelled:
		return true
	default:
		a.shown = nil
		a.show(report.AttemptFailed(entry.Number, *entry.ExitCode), finding, "")
	}
	return false
}

// offerCures gives the user the cures that rankwatch does not try, or the warning that goes with a remembered one that it does.
func (a *attempt) offerCures(failure policy.Failure, decision policy.Decision) {
	if decision.Fallback != nil {
		a.warn(a.job.CureWarning(decision.Fallback))
	}
	for _, cure := range policy.CuresForUser(failure, decision) {
		a.entry().Advice = append(a.entry().Advice, report.CureLine(cure))
		a.say(report.CureOffer(cure))
	}
}
