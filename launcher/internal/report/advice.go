package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/judge"
	"rankwatch.example/rankwatch/launcher/internal/judge/graph"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/model/record"
)

// advice says what to do about a finding, apart from the fallbacks.
func advice(f judge.Finding) []string {
	var lines []string
	switch f.Rule {
	case judge.Succeeded, judge.ReaderLeft:
		return nil
	case judge.SlowTransport:
		return OutputAdvice(f.Log)
	case judge.LeftAfterError:
		return slices.Concat(OutputAdvice(f.Log), f.Dump.Notes)
	case judge.ByMessage, judge.Unexplained:
		lines = OutputAdvice(f.Log)
	}
	if line := cmp.Or(adviceOnNodes(f), adviceOnRanks(f)); line != "" {
		lines = append(lines, line)
	}
	return append(lines, f.Dump.Notes...)
}

func adviceOnNodes(f judge.Finding) string {
	if len(f.BadNodes) == 0 {
		return ""
	}
	leaveOut := "keep the job off " + nodeset.CompressHosts(f.BadNodes)
	if option := excludeOption(f); option != "" {
		leaveOut += " with " + option
	}
	return leaveOut + ", and report this to the administrators"
}

// excludeOption is the scheduler's way to leave the suspect nodes out, or is empty.
func excludeOption(f judge.Finding) string {
	return f.Evidence.Job.Exclusion.Of(f.BadNodes)
}

func adviceOnRanks(f judge.Finding) string {
	suspects, left := f.Blame.Ranks(), f.LeftEarly()
	differs := slices.Contains([]graph.Basis{graph.Basis(evidence.Odd), graph.Basis(evidence.Mismatch), graph.Circle}, f.Blame.Basis)
	switch {
	case f.Class == job.Hang && f.Rerun.OnlyBuffered:
		return MaskedBug(f)
	case f.Class == job.Hang && !left.Empty() && suspects.Minus(left).Empty():
		return verb(left, "is", "are") + " shutting down while others still communicate; look for an early exit"
	case f.Class == job.Hang && differs:
		return "check that " + verb(suspects, "makes", "make") + " the same calls as the others, in the same order"
	case f.Verdict == job.Stalled && !f.Ranks.Stopped.Empty():
		stopped := processOf(f, f.Ranks.Stopped.First())
		return fmt.Sprintf("find what stopped it; kill -CONT %d on %s lets it go on", stopped.PID, stopped.Host)
	case f.Verdict == job.Stalled && !f.Ranks.InKernel.Empty():
		return "check the file systems and drivers on " + processOf(f, f.Ranks.InKernel.First()).Host
	}
	return ""
}

// MaskedBug warns of a program that works only while its messages are buffered, or returns "".
func MaskedBug(f judge.Finding) string {
	if !f.Rerun.OnlyBuffered {
		return ""
	}
	return fmt.Sprintf("%s all block in %s, which is likely a bug that a setting can only mask; use MPI_Sendrecv or MPI_Isend",
		text.Count(f.Ranks.All.Len(), "rank"), f.Dump.Groups[0].Call)
}

// CureLine is a cure as one line: for a shell if it is a fallback, and otherwise for a person.
func CureLine(cure record.Cure) string {
	var commands, notes []string
	if len(cure.Env) > 0 {
		commands = append(commands, "export "+cure.Env.Assignments())
	}
	if len(cure.Unset) > 0 {
		commands = append(commands, "unset "+strings.Join(cure.Unset, " "))
	}
	note := func(label, value string) {
		if value != "" {
			notes = append(notes, label+value)
		}
	}
	if cure.Guess {
		notes = append(notes, "a guess")
	}
	note("", cure.Description)
	note("since the stack has ", cure.Frame)
	if cure.Versions != "all" {
		note("for ", cure.Versions)
	}
	note("cost: ", cmp.Or(cure.Cost, "unknown"))
	note("warning: ", cure.Warning)
	if cure.ByHand != "" {
		return "by hand, since rankwatch cannot do it: " + cure.ByHand + " (" + strings.Join(notes, "; ") + ")"
	}
	if cure.Profile {
		note("or use --profile ", cure.Name)
	}
	return strings.Join(commands, "; ") + "  # " + strings.Join(notes, "; ")
}
