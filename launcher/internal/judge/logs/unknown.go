package logs

import (
	"cmp"
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
)

// unknownCause returns the error that no signature has, if it explains more than the known ones
// do, and otherwise nil. The cause among those may be nil.
func unknownCause(log evidence.Log, errors []*clue, cause *clue, ending Ending) *clue {
	unknown := log.Unknown
	if unknown == nil || ending == Running || ending == Succeeded || unknown.After.Worked() {
		return nil
	}
	// What follows a known error is mostly the launcher's cleaning up.
	if slices.ContainsFunc(errors, func(c *clue) bool { return c.weight > degraded && c.Stream == unknown.Stream && c.Line < unknown.Line }) {
		return nil
	}
	ended := ending == Failed || cause != nil && cause.weight > degraded
	switch {
	case ended && unknown.Area.Name == "":
		return nil // the last lines say as much
	case !ended && (cause != nil || unknown.After.Ordinary > unknown.After.Continued):
		return nil
	case cause != nil && unknown.Repeated && cause.subjects().Len() == 1:
		return nil // what many ranks print does not explain why one of them ended
	case cause != nil && !cause.leavesOpen(unknown.Message):
		return nil
	}
	class := cmp.Or(unknown.Area.Class, job.Application)
	kind := evidence.Signature{Class: class, Role: evidence.RoleVague}
	return &clue{Message: unknown.Message, kind: kind, weight: vague, class: class, guessed: true}
}

// classByWords gives an exception or an assertion the class of the library whose names are in it.
// While the job runs it stays the program's, since words are too little to act on.
func classByWords(cause *clue, errors []*clue, ending Ending) {
	if cause == nil || cause.class != job.Application || cause.Area.Class == "" || ending == Running {
		return
	}
	for _, c := range errors {
		if c.class == job.Application && c.Area == cause.Area {
			c.class, c.guessed = c.Area.Class, true
		}
	}
}

// classByDamage gives a crash with no backtrace the class of a library that has found its own state
// broken. That is a guess, since a slip of the program can do the same damage.
func classByDamage(cause *clue, errors []*clue, ending Ending) {
	if cause == nil || !cause.kind.Crash || cause.class != job.Application || firstBacktrace(errors) != nil || ending == Running {
		return
	}
	damage := first(errors, func(c *clue) bool { return c.Values["damage"] != "" && c.ofCommunication() && !c.doubtful() })
	if damage == nil || !damage.goesWithCrash(cause, errors) {
		return
	}
	for _, c := range errors {
		if c.kind.Crash && c.class == job.Application {
			c.class, c.guessed, c.damage = damage.class, true, damage
		}
	}
}

// goesWithCrash reports whether a library's error is more than the result of a peer's death. It came
// just before the crash, or among the crashes of several ranks and before any word of an end.
func (c *clue) goesWithCrash(crash *clue, errors []*clue) bool {
	var crashed nodeset.Set
	for _, other := range errors {
		if other.Position < c.Position && (other.reportsDeath() || other.kind.LostPeer) {
			return false
		}
		if other.kind.Crash {
			crashed = nodeset.Union(crashed, other.subjects())
		}
	}
	switch {
	case c.Stream != crash.Stream || c.Followed:
		return false
	case c.Line > crash.Line:
		return !c.kind.Survivable && crashed.Len() > 1
	}
	// A launcher reports a crash late, after the peers that it broke have spoken.
	return crash.Line-c.Line <= abortLines && (c.kind.Survivable || !crash.reportsDeath())
}

// leavesOpen reports whether c says only that the program ended, and the line may be the reason.
func (c *clue) leavesOpen(line evidence.Message) bool {
	if c.weight <= exit || c.weight == silentExit {
		return true
	}
	soonAfter := c.Stream == line.Stream && line.Line <= c.Line && c.Line-line.Line <= abortLines
	aborted := c.weight == indirect || c.weight == vague && c.kind.Generic
	return c.class == job.Application && aborted && soonAfter
}

// endsInWaitingStack reports whether an old log ends with a debugger's stack inside communication.
func endsInWaitingStack(log evidence.Log, ending Ending) bool {
	return ending == Unknown && log.WaitingFrame != nil && !log.WaitingFrame.After.Worked()
}

// explainStack blames no rank, since the one that waits is seldom at fault.
func (r *Reading) explainStack(frame evidence.Message) {
	r.Class, r.Summary = job.Hang, Summary{Kind: WaitingStack}
	r.Quotes = []Quote{(&clue{Message: frame}).quote(Grounds)}
}
