package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/judge/logs"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
)

// This file words what judge/logs has read in a job's output.

// OutputSummary says in one sentence what the output shows, and where it arose.
func OutputSummary(reading logs.Reading) string {
	summary := reading.Summary
	var place []string
	if !summary.Ranks.Empty() {
		place = append(place, summary.Ranks.Named())
	}
	if summary.Host != "" {
		place = append(place, "on "+summary.Host)
	}
	if len(place) == 0 {
		return whatHappened(summary)
	}
	return whatHappened(summary) + " (" + strings.Join(place, " ") + ")"
}

func whatHappened(s logs.Summary) string {
	bySignature := cmp.Or(s.Text, "the output matches the signature "+s.Signature)
	switch s.Kind {
	case logs.NothingKnown:
		return "no known failure was recognised in the output"
	case logs.WentOnAfterErrors:
		return "the output has error messages, but the job went on after them"
	case logs.JobSucceeded:
		return "the job succeeded"
	case logs.NoReasonGiven:
		return "the job failed, and no known error message says why"
	case logs.WaitingStack:
		return "the text ends with a debugger's stack inside communication, and shows no crash"
	case logs.FailedAndRecovered:
		return "the job failed and recovered: " + bySignature
	case logs.HungAndRecovered:
		return "the job hung and recovered: " + bySignature
	case logs.KnownMessage:
		return bySignature
	case logs.UnknownError:
		const sentence = "no known message names the cause, but the output ends with an error"
		if s.Area == "" {
			return sentence
		}
		return sentence + " about " + s.Area
	case logs.LibraryException:
		return "the program stopped at an error about " + s.Area + ": " + cmp.Or(s.Error, "?")
	case logs.ForeignError:
		return "the job failed with an error that is not its communication libraries': " + s.Error
	case logs.CrashInside:
		return "a process crashed inside " + partName(s.Part) + ", in " + s.Site
	case logs.CrashBesideDamage:
		return bySignature + ", beside an error in " + partName(s.Part)
	}
	return ""
}

// partName names the code whose failures have a class.
func partName(class job.Class) string {
	switch class {
	case job.Application:
		return "the program"
	case job.Bootstrap:
		return "the code that starts the ranks"
	}
	return fmt.Sprintf("the %s transport", class)
}

var quoteLabels = map[logs.QuoteKind]string{logs.Consequence: "consequence", logs.OtherError: "also", logs.Survived: "survived"}

// OutputEvidence quotes the lines that the summary rests on, and the other errors.
func OutputEvidence(reading logs.Reading) []string {
	const shownFrames, maxLength = 8, 500
	var lines []string
	for _, quote := range reading.Quotes {
		label := quoteLabels[quote.Kind]
		if quote.Ranks.Len() > 1 {
			label += ", on " + quote.Ranks.Named()
		}
		if label != "" {
			label += ": "
		}
		lines = append(lines, fmt.Sprintf("%s%s:%d: %s", label, quote.Stream, quote.Line, quote.Text))
		if len(quote.Frames) > 0 {
			innermost := strings.Join(quote.Frames[:min(len(quote.Frames), shownFrames)], " < ")
			lines = append(lines, "backtrace: "+text.Shorten(innermost, maxLength))
		}
	}
	return lines
}

var hints = map[logs.Hint][]string{
	logs.LookAtOtherProgram:  {"look at the step of the job that prints this"},
	logs.TryAnotherTransport: {"try another transport; if the crash moves with it, check the buffers and counts that the program passes to that call"},
}

// OutputAdvice says what to do about the cause in the output.
func OutputAdvice(reading logs.Reading) []string {
	return slices.Concat(hints[reading.Hint], reading.Advice)
}

// noRerunReasons follow "not retrying: ".
var noRerunReasons = map[logs.NoRerun]string{
	logs.TestFailed:      "the output is that of a test suite, and a test has failed",
	logs.AlreadyFinished: "the program had already finished",
	logs.NoVariableCures: "no variable cures this error",
	logs.OtherProgram:    "the error does not come from the launcher or a communication library",
	logs.NoLibraryError:  "no known message shows a failure of the communication libraries",
}
