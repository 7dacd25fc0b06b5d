package logs

import (
	"slices"
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
)

// A launcher reports a crash late. So where one process prints an error of communication, and the launcher
// then tells of another's crash, the output does not show which broke the other.

// setCrashesApart returns the errors that can tell who wrote the cause and, if a crash
// elsewhere is the first end that the launcher saw, the fault of the ranks that crashed.
func setCrashesApart(cause *clue, errors []*clue) (rest []*clue, crashed evidence.Fault) {
	if !cause.ofCommunication() || cause.kind.Crash || cause.weight > indirect || cause.reportsDeath() {
		return errors, evidence.Fault{}
	}
	elsewhere := func(c *clue) bool { return c.crashedElsewhere(cause, errors) }
	firstEnd := first(errors, (*clue).reportsDeath)
	if firstEnd == nil || !elsewhere(firstEnd) {
		return slices.DeleteFunc(slices.Clone(errors), elsewhere), evidence.Fault{}
	}
	crashed = evidence.Fault{Kind: evidence.Failed, Ranks: firstEnd.Culprits, Reason: evidence.FailedFirst}
	return slices.DeleteFunc(slices.Clone(errors), (*clue).reportsDeath), crashed
}

// crashedElsewhere reports whether c is a launcher's word that a rank or two crashed, which
// neither wrote the cause nor had told of any trouble with communication.
func (c *clue) crashedElsewhere(cause *clue, errors []*clue) bool {
	if !c.kind.Crash || !c.reportsDeath() || c.Culprits.Empty() || c.Culprits.Len() > maxSingledOut {
		return false
	}
	return !slices.ContainsFunc(errors, func(other *clue) bool {
		troubled := other.Signature == cause.Signature || other.ofCommunication() || other.kind.LostPeer
		return troubled && other.weight > degraded && !other.kind.Crash && other.mayComeFrom(c.Culprits, c.Process.Host)
	})
}

// mayComeFrom reports whether nothing rules out that one of the ranks, which run on host, wrote the message.
func (c *clue) mayComeFrom(ranks nodeset.Set, host string) bool {
	if !c.Ranks.Empty() {
		return nodeset.Overlap(c.Ranks, ranks)
	}
	return !differentHosts(c.Process.Host, host)
}

// differentHosts reports whether both names are known, and differ in more than their domains.
func differentHosts(a, b string) bool {
	a, _, _ = strings.Cut(a, ".")
	b, _, _ = strings.Cut(b, ".")
	return a != "" && b != "" && !strings.EqualFold(a, b)
}
