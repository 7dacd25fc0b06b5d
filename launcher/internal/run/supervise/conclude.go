package supervise

import (
	"context"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/base/shield"
	"rankwatch.example/rankwatch/launcher/internal/judge"
	"rankwatch.example/rankwatch/launcher/internal/model/settings"
	"rankwatch.example/rankwatch/launcher/internal/node/collect"
	"rankwatch.example/rankwatch/launcher/internal/report"
	"rankwatch.example/rankwatch/launcher/internal/run/policy"
)

// tidyTimeout bounds what a job that needs no diagnosis waits for the removal of a few files.
const tidyTimeout = 2 * time.Second

// conclude records how an attempt ended, and reports whether another follows.
func (a *attempt) conclude() (decision policy.Decision, again bool) {
	a.shield(func() {
		a.noteLife()
		switch a.judge().Rule {
		case judge.Succeeded, judge.SlowTransport:
			a.succeeded()
			a.tidy()
		case judge.Cancelled, judge.ReaderLeft:
			a.entry().Diagnosis = report.Describe(a.finding)
			a.kept = a.kept || a.finding.Verdict.Stuck()
			a.tidy()
		default:
			decision = a.failed()
			again = decision.Refusal == ""
		}
		if a.kept {
			a.saveAttempt()
		}
	})
	return decision, again
}

func (a *attempt) succeeded() {
	if a.finding.Rule == judge.SlowTransport && !a.job.Facts.Network.Known {
		// Sockets are no fault where the nodes have nothing better.
		a.machine.learnNetwork(a.job)
		a.judge()
	}
	// A pause that nobody was told of is not worth a record.
	if !a.reported && a.facts.Dump != nil {
		a.facts.Dump = nil
		a.judge()
	}
	a.entry().Diagnosis = report.Describe(a.finding)
	if a.finding.Rule == judge.SlowTransport {
		a.warn(a.entry().Summary)
	}
	a.remember()
}

// remember writes what the attempt shows to the store of cures, whose file system may not answer.
func (a *attempt) remember() {
	var err error
	switch policy.LessonOf(a.finding, a.Trial, a.turn.Exclude) {
	case policy.NoLesson:
	case policy.SettingsWork:
		err = shield.Within(fileTimeout, func() error { return a.job.NotePass(a.turn.Fallback, a.maskedBug) })
	case policy.SettingsFailed:
		err = shield.Within(fileTimeout, func() error { return a.job.NoteFailure(a.turn.Fallback) })
	}
	if err != nil {
		a.warn(report.CureNotRemembered(err))
	}
}

func (a *attempt) tidy() {
	if a.launch.LeavesScratch {
		ctx, cancel := context.WithTimeout(context.Background(), tidyTimeout)
		defer cancel()
		a.observer.RemoveScratch(ctx, a.job.Facts.Env, a.launch.Scratch)
	}
}

// failed gathers what the attempt left behind, tells the user, and gets the next attempt ready if there is to be one.
func (a *attempt) failed() policy.Decision {
	a.job.LearnFromOutput(a.facts.Log.Libraries)
	a.kept = true
	needs := a.failure().Needs()
	if needs.Collectors {
		after := a.observer.CollectAfter(context.Background(), a.job.Facts.Env, a.question(collect.AfterFailure), needs.OtherNodes)
		a.facts.AtEnd = append(a.facts.AtEnd, after...)
	} else {
		a.tidy()
	}
	finding, entry := a.judge(), a.entry()
	entry.Diagnosis, entry.FilesWritten = report.Describe(finding), finding.Rerun.Written.Files
	misplaced := settings.Misplaced(a.job.Args, entry.LastLines)
	if misplaced != "" && !entry.Ended {
		entry.Summary = report.WithMisplacedOption(entry.Summary, misplaced, a.job.Args[0])
	}
	if entry.Number == 1 {
		a.maskedBug = report.MaskedBug(finding)
	}
	heldBack := a.showFailure()
	a.remember()

	failure := a.gather(a.failure())
	decision := policy.Decide(failure)
	if decision.Refusal == "" {
		failure, decision = a.clearTheWay(failure, decision)
	} else if a.Trial && !entry.Ended {
		a.observer.Clear(context.Background(), a.job.Facts.Env)
	}
	entry.Next = report.Decision(failure, decision)
	if heldBack {
		a.say(report.SummaryAndNext(*entry))
	} else {
		a.say(entry.Next)
	}
	a.offerCures(failure, decision)
	return decision
}
