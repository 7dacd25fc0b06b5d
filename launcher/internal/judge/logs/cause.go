package logs

import (
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
)

// weigh changes each error's weight by what came with it.
func weigh(errors []*clue) {
	for _, c := range errors {
		if c.kind.Survivable {
			c.weight = min(c.weight, vague)
		}
	}
	weighCrashes(errors)
	weighFollowOnErrors(errors)
	weighUnexplained(errors)
}

// weighCrashes gives the crashes the class that the first backtrace shows. One crash is often
// reported several times, and only once with frames.
func weighCrashes(errors []*clue) {
	trace := firstBacktrace(errors)
	if trace == nil || trace.Site == "" {
		return
	}
	// The launcher and PMI often crash while they clean up after the program's own failure.
	if trace.Transport == job.Bootstrap && programFailedFirst(errors) {
		return
	}
	for _, c := range errors {
		switch {
		case !c.kind.Crash:
		case trace.InProgram && c.class == job.SharedMemory:
			c.class, c.crashSite = job.Application, trace.Site
		case trace.Transport != "" && c.class == job.Application:
			c.class, c.weight = trace.Transport, max(c.weight, vague)
			c.crashSite = trace.Site
		}
	}
}

func programFailedFirst(errors []*clue) bool {
	earliest := first(errors, func(c *clue) bool { return c.kind.Crash || c.class == job.Application && c.weight > degraded })
	return earliest != nil && !earliest.kind.Crash
}

// firstBacktrace prefers frames that a crash's own message introduces.
func firstBacktrace(errors []*clue) *evidence.Backtrace {
	traced := first(errors, func(c *clue) bool { return c.Backtrace != nil && !c.Backtrace.Before })
	if traced == nil {
		traced = first(errors, func(c *clue) bool { return c.Backtrace != nil })
	}
	if traced == nil {
		return nil
	}
	return traced.Backtrace
}

// troubles remembers who has reported trouble so far.
type troubles struct {
	ranks nodeset.Set
	// These three are sets of streams: those in which any rank has, those in which a rank unknown
	// has, and those in which the launcher has announced the end.
	byAny, byUnknown, launcherEnded map[string]bool
}

// weighFollowOnErrors lowers what a process says once it has already reported a timeout or a lost
// peer: it is then falling over, often noisily.
func weighFollowOnErrors(errors []*clue) {
	seen := troubles{byAny: map[string]bool{}, byUnknown: map[string]bool{}, launcherEnded: map[string]bool{}}
	for _, c := range errors {
		if c.weight == fault && seen.explain(c) {
			c.weight = exit
		}
		seen.add(c)
	}
}

// explain reports whether the troubles so far account for a fault.
func (t *troubles) explain(c *clue) bool {
	sameRank := !c.Ranks.Empty() && t.ranks.Contains(c.Ranks.First())
	switch {
	case c.kind.Crash:
		return sameRank || t.byUnknown[c.Stream] || c.Ranks.Empty() && t.byAny[c.Stream]
	case c.kind.Generic && c.Ranks.Empty():
		return t.launcherEnded[c.Stream] // the complaint of a script around the launcher
	}
	return c.kind.Generic && sameRank
}

func (t *troubles) add(c *clue) {
	if c.reportsCancel() || c.reportsDeath() && weights[c.kind.Role] > exit {
		t.launcherEnded[c.Stream] = true
	}
	if c.kind.Survivable || c.kind.Opening || c.kind.Fatal() {
		return
	}
	switch c.weight {
	case timeout, indirect, vague:
		t.byAny[c.Stream] = true
		t.byUnknown[c.Stream] = t.byUnknown[c.Stream] || c.Ranks.Empty()
	case consequence:
	default:
		return
	}
	t.ranks = nodeset.Union(t.ranks, c.Ranks)
}

// weighUnexplained raises the end of a rank that gave no reason above the complaints of other ranks.
func weighUnexplained(errors []*clue) {
	var sets []nodeset.Set
	for _, c := range errors {
		if c.weight <= degraded || c.kind.Role == evidence.RoleExit || c.kind.Opening {
			continue
		}
		if c.Ranks.Empty() && c.weight > consequence {
			return // any rank may have given this reason
		}
		sets = append(sets, c.Ranks)
	}
	explained := nodeset.Union(sets...)
	if explained.Empty() {
		return
	}
	for _, c := range errors {
		switch {
		case c.kind.Opening && c.Tagged && !nodeset.Overlap(c.Ranks, explained):
			c.weight = unexplained
		case c.weight == exit && !c.Culprits.Empty() && !nodeset.Overlap(c.Culprits, explained):
			c.weight = silentExit
		}
	}
}

// chooseCause returns the error that best explains the others, or nil.
func chooseCause(errors []*clue) *clue {
	var best *clue
	for _, c := range errors {
		if best == nil || c.displaces(best) {
			best = c
		}
	}
	return best
}

// displaces reports whether c is a better cause than one that was read before it.
func (c *clue) displaces(earlier *clue) bool {
	switch {
	case c.Stream == earlier.Stream && c.followsFrom(earlier):
		return false
	case c.weight != earlier.weight:
		return c.weight > earlier.weight
	case c.kind.FromUser && !earlier.kind.FromUser, earlier.kind.Opening && !c.kind.Opening:
		return true
	case earlier.endedForLostPeer():
		// A worker that failed is why its launcher left the others.
		return c.Values["local_rank"] != ""
	case earlier.kind.StartUp && earlier.kind.Role == evidence.RoleVague:
		// That start-up failed says less than a library's own complaint.
		return c.ofCommunication() && !c.kind.Generic && !c.kind.StartUp
	}
	return c.weight == degraded && earlier.kind.Generic && !c.kind.Generic
}

// abortLines is how soon after its own message a program aborts.
const abortLines = 12

// followsFrom reports whether c, however weighty, is a result of an earlier error in its stream.
func (c *clue) followsFrom(earlier *clue) bool {
	switch {
	case c.reportsCancel():
		// The job had failed already, and sat there until its time was up.
		return earlier.weight >= timeout && earlier.class != c.class
	case earlier.kind.FromRankwatch && earlier.weight > exit:
		// It was rankwatch that killed the rank.
		return c.weight <= indirect && c.reportsDeath()
	case earlier.kind.StartUp && earlier.weight == indirect && earlier.ofCommunication() && !earlier.doubtful():
		// The program throws because its library could not start.
		return c.kind.Generic && c.class == job.Application && c.Ranks.Empty() && c.Line-earlier.Line <= abortLines
	case earlier.weight == timeout:
		// Ranks that give up waiting break their connections.
		return c.weight == indirect
	case earlier.weight == vague && !earlier.kind.Survivable:
		// The program aborts because of the error that it has just printed.
		return c.weight == indirect && c.class == job.Application && c.Line-earlier.Line <= abortLines
	}
	return false
}
