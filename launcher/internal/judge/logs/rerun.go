package logs

import (
	"slices"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
)

// NoRerun is why a rerun would be wrong whatever the class. It is empty if the output holds nothing against one.
type NoRerun string

// The reasons against a rerun.
const (
	TestFailed      NoRerun = "test-failed"
	AlreadyFinished NoRerun = "already-finished"
	NoVariableCures NoRerun = "no-variable-cures"
	OtherProgram    NoRerun = "other-program"
	// NoLibraryError is for a failure that nothing explains. Only the whole finding can show that.
	NoLibraryError NoRerun = "no-library-error"
)

// ofCommunication reports whether the error has a class that a communication setting can cure.
func (c *clue) ofCommunication() bool { return c.class.IsCurable() }

// doubtful reports whether something other than the job's libraries may have printed the error.
func (c *clue) doubtful() bool { return c.Ambiguous || c.Secondhand }

// markForeign gives the program the errors that any tool can print, such as a busy port or
// an ssh that timed out, unless something ties them to the launcher or a communication library.
func markForeign(errors, all []*clue, log evidence.Log, ending Ending) {
	tied := slices.ContainsFunc(all, hasRole(evidence.RoleLibrary)) ||
		slices.ContainsFunc(errors, func(c *clue) bool { return c.weight > degraded && c.ofCommunication() && !c.doubtful() })
	// An old log may be an excerpt, from which the tie was cut.
	excerpt := ending == Unknown && !log.Progress && lastFinish(all, log) == nil
	if tied || excerpt {
		return
	}
	for _, c := range errors {
		if c.ofCommunication() && c.doubtful() {
			c.class, c.foreign = job.Application, true
		}
	}
}

// whyNoRerun returns what the log holds against a rerun, or "". The cause may be nil.
func whyNoRerun(log evidence.Log, all []*clue, cause *clue, ending Ending) NoRerun {
	switch {
	case slices.ContainsFunc(all, hasRole(evidence.RoleTests)):
		return TestFailed
	case lastFinish(all, log) != nil:
		return AlreadyFinished
	case cause == nil || cause.weight == degraded:
		return ""
	case cause.kind.NoRetry:
		return NoVariableCures
	case cause.foreign && ending != Running:
		return OtherProgram
	}
	return ""
}

func phase(log evidence.Log, all, errors []*clue) Phase {
	switch {
	case log.Progress || slices.ContainsFunc(all, hasRole(evidence.RoleFinished)):
		return Working
	case slices.ContainsFunc(errors, func(c *clue) bool { return c.kind.StartUp && !c.foreign }):
		return StartingUp
	}
	return PhaseUnknown
}

func hangReported(errors []*clue) time.Time {
	for _, c := range slices.Backward(errors) {
		if c.kind.Event == evidence.EventHang && !c.doubtful() && !c.After.Worked() {
			return c.Time
		}
	}
	return time.Time{}
}
