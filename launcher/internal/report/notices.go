package report

import (
	"fmt"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/judge"
	"rankwatch.example/rankwatch/launcher/internal/model/record"
	"rankwatch.example/rankwatch/launcher/internal/model/settings"
)

// This file words the steps of a run, as they are printed while it goes on.

// The steps that need no values.
const (
	Dumping         = "dumping; the job runs on"
	NothingToDump   = "there are no ranks to dump: the job waits for the scheduler, or has ended"
	Woke            = "the job shows life again, and runs on"
	RestartingRanks = "ending the stuck ranks, so that their launcher restarts them"
)

// Notice is a finding as a run prints it: after its occasion, and before what follows. Either may be empty.
// unchanged is set if the same finding has just been printed.
func Notice(occasion string, f judge.Finding, unchanged bool, next string) []string {
	lines := []string{"the stacks are unchanged"}
	if !unchanged {
		diagnosis := Describe(f)
		diagnosis.LastLines = nil // they are on the screen already
		lines = Brief(diagnosis)
	}
	if occasion != "" && len(lines) > 0 {
		lines[0] = occasion + "; " + lines[0]
	}
	if next != "" && len(lines) == 1 {
		lines[0] += "; " + next
	} else if next != "" {
		lines = append(lines, next)
	}
	return lines
}

// AtWork says which ranks work while the others wait, and where the first of them is.
func AtWork(f judge.Finding, quiet time.Duration, watch settings.Watch) string {
	first := processOf(f, f.Blame.Ranks().First())
	return fmt.Sprintf("%s; %s (rank %d is %s), so the job runs on", Quiet(quiet, watch), summary(f), first.Rank, where(first))
}

// EndingAttempt says that rankwatch ends a job that it has given up.
func EndingAttempt(number int) string { return fmt.Sprint("ending attempt ", number) }

// AttemptFailed is the occasion of a finding on an attempt that ended by itself.
func AttemptFailed(number, status int) string {
	return fmt.Sprintf("attempt %d failed with status %d", number, status)
}

// WithMisplacedOption adds to a summary that one of rankwatch's options stands in the job's command.
func WithMisplacedOption(summary, option, launcher string) string {
	return summary + "; if " + option + " was meant for rankwatch, put it before " + text.Printable(launcher)
}

// SummaryAndNext puts a failure that has no more than a summary on one line with what follows it.
func SummaryAndNext(attempt record.Attempt) string { return attempt.Summary + "; " + attempt.Next }

// CureOffer gives the user a cure that rankwatch does not try.
func CureOffer(cure record.Cure) string {
	if cure.ByHand != "" {
		return CureLine(cure)
	}
	return "to try a fallback yourself: " + CureLine(cure)
}

// Closing is the last line of a run that leaves a folder.
func Closing(outcome record.Outcome, folder string) string {
	return fmt.Sprintf("%s; the report is in %s", outcome, folder)
}
