package report

import (
	"fmt"
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/judge"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/model/record"
	"rankwatch.example/rankwatch/launcher/internal/report/phrase"
	"rankwatch.example/rankwatch/launcher/internal/run/policy"
)

// Decision says in a sentence what follows a failure, and why.
func Decision(failure policy.Failure, decision policy.Decision) string {
	switch {
	case decision.Refusal != "":
		return "not retrying: " + refusal(failure, decision.Refusal)
	case len(decision.Exclude) > 0:
		return "retrying without " + nodeset.CompressHosts(decision.Exclude)
	case decision.WithoutCure:
		return "retrying without the remembered cure, in case that is what fails"
	case decision.Fallback == nil && failure.Finding.Rerun.MayBeAhead:
		return "retrying with the same settings, since only a record of the MPI calls can tell a lost message from a bug"
	case decision.Fallback != nil:
		return "retrying with " + FallbackInFull(*decision.Fallback)
	case len(failure.Ladder()) > 0:
		return "retrying with the same settings, since nothing points at a fallback and the failure may not come again"
	}
	return "retrying with the same settings"
}

const mayRerun = "; if the job may run again, say so with --restartable or --resume-args"

func refusal(f policy.Failure, why policy.Refusal) string {
	finding, watch := f.Finding, f.Watch
	switch why {
	case policy.WasCancelled:
		return "the job was cancelled or ran out of time"
	case policy.UserQuit:
		return "you chose to quit"
	case policy.WasFinishing:
		return "the job hung while shutting down, so its work may be complete"
	case policy.NoSpareNode:
		nodes := nodeset.CompressHosts(finding.BadNodes)
		if option := excludeOption(finding); option != "" {
			return "no spare node can stand in for " + nodes + "; submit again with " + option
		}
		return "no spare node can stand in for " + nodes + "; run the job on other nodes"
	case policy.ClassLeftOut:
		return fmt.Sprintf("--retry-on leaves out the class %s", finding.Class)
	case policy.Incurable:
		return fmt.Sprintf("no setting cures a failure of the class %s", finding.Class)
	case policy.OnHangForbids:
		return "--on-hang is " + string(watch.OnHang)
	case policy.NoRetriesLeft:
		return fmt.Sprintf("--retries is %d", watch.Retries)
	case policy.Pointless:
		return noRerunReasons[finding.Rerun.Pointless]
	case policy.NeedsHand:
		return "this error must be cured by hand"
	case policy.ProgramBug:
		if finding.Rerun.Bug == judge.BugInStacks {
			return "the ranks wait in different collectives, which is a bug in the program that no setting cures"
		}
		return "the ranks' calls do not match, which is a bug in the program that no setting cures"
	case policy.WouldLoseFiles:
		return "a rerun would overwrite or append to " + fileList(finding.Rerun.Written.Files) + mayRerun
	case policy.MayLoseFiles:
		return "the job may have written files that a rerun would overwrite (" + phrase.Doubt(finding.Rerun.Written.Doubt) + ")" + mayRerun
	case policy.TooLittleTime:
		return fmt.Sprintf("the allocation has %s left, and a rerun needs at least %s", text.Duration(max(f.TimeLeft, 0)), text.Duration(f.TimeNeeded()))
	case policy.Obstructed:
		return f.Obstacle.Error()
	case policy.NoLibrary:
		return "no fallback is left for this job; name its library with --library, or write a profile"
	}
	return "no fallback is left that fits this failure; a profile of your own can add one"
}

// fileList names the first few of some files.
func fileList(files []string) string {
	list := strings.Join(firstFew(files), ", ")
	if more := len(files) - maxOfOneSort; more > 0 {
		list += fmt.Sprintf(" and %d more", more)
	}
	return list
}

// FallbackInFull names a fallback with its variables, and says what it does, costs and overrides.
func FallbackInFull(fallback record.Fallback) string {
	var notes []string
	if fallback.Description != "" {
		notes = append(notes, text.Shorten(fallback.Description, 120))
	}
	if fallback.Cost != "" {
		notes = append(notes, "cost: "+fallback.Cost)
	}
	if len(fallback.Overrode) > 0 {
		notes = append(notes, "overrides "+fallback.Overrode.Assignments())
	}
	if fallback.Warning != "" {
		notes = append(notes, "warning: "+fallback.Warning)
	}
	if len(notes) == 0 {
		return fallback.Change()
	}
	return fallback.Change() + " (" + strings.Join(notes, "; ") + ")"
}

// Recovery says how a run came to succeed, and shows its first failure again, since a fallback can mask a bug.
// maskedBug is the warning of MaskedBug, or empty.
func Recovery(first, last record.Attempt, maskedBug string) []string {
	line := fmt.Sprintf("attempt %d succeeded", last.Number)
	if last.Fallback != nil {
		line += " with " + last.Fallback.Change()
	}
	if len(last.Excluded) > 0 {
		line += " without " + nodeset.CompressHosts(last.Excluded)
	}
	lines := []string{line, "attempt 1 had " + whatWentWrong(first)}
	if maskedBug != "" {
		lines = append(lines, Warning(maskedBug))
	}
	return lines
}

func whatWentWrong(attempt record.Attempt) string {
	switch {
	case !attempt.Ended || len(attempt.Groups) == 0:
		return "failed: " + text.Shorten(attempt.Summary, 200)
	case attempt.Verdict == job.Lost:
		return "hung, with " + attempt.Suspects.Named() + " lost"
	case len(attempt.SuspectDetails) > 0:
		return "hung; " + suspects(attempt.Diagnosis, 1)[0]
	case len(attempt.SuspectNodes) > 0:
		return "hung; " + text.Shorten(attempt.Summary, 200)
	}
	return "hung with " + attempt.Groups[0].Ranks.Named() + " " + attempt.Groups[0].Where()
}
