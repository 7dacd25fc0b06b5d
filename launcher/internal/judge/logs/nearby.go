package logs

import (
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
)

// maxSingledOut is how many ranks or nodes the reports of a cause, or the text around them, may name. With more, the fault is the job's.
const maxSingledOut = 2

// reportsOf returns every occurrence of the cause's message.
func reportsOf(cause *clue, errors []*clue) []*clue {
	return slices.DeleteFunc(slices.Clone(errors), func(c *clue) bool { return c.Signature != cause.Signature })
}

// nearbyRanks returns the ranks that the text around the cause names, if it names one each time.
func nearbyRanks(cause *clue, errors []*clue) nodeset.Set {
	var ranks nodeset.Set
	for _, c := range reportsOf(cause, errors) {
		if c.Nearby.Rank.Empty() {
			return nodeset.Set{}
		}
		ranks = nodeset.Union(ranks, c.Nearby.Rank)
	}
	// A rank that was a victim, or has another reason of its own, only happened to write next to the cause.
	toldOtherwise := func(c *clue) bool {
		ownReason := c.weight >= fault && !c.kind.Crash && c.class != cause.class
		return nodeset.Overlap(c.Ranks, ranks) && (c.isVictimOf(cause) || ownReason)
	}
	if ranks.Len() > maxSingledOut || slices.ContainsFunc(errors, toldOtherwise) {
		return nodeset.Set{}
	}
	return ranks
}

// isVictimOf reports whether the process waited in vain, lost a peer or was told to stop.
// After an error of communication, a failed MPI call is also what the culprit prints.
func (c *clue) isVictimOf(cause *clue) bool {
	culpritsToo := c.kind.Generic && cause.ofCommunication()
	return c.weight == timeout || c.reportsWait() || c.weight == consequence && !culpritsToo
}

// nearbyNodes is like nearbyRanks, for hosts.
func nearbyNodes(cause *clue, errors []*clue) []string {
	var nodes []string
	for _, c := range reportsOf(cause, errors) {
		nodes = append(nodes, c.Nearby.Host)
	}
	slices.Sort(nodes)
	nodes = slices.Compact(nodes)
	victimThere := func(c *clue) bool { return c.isVictimOf(cause) && slices.Contains(nodes, c.Process.Host) }
	if len(nodes) > maxSingledOut || slices.Contains(nodes, "") || slices.ContainsFunc(errors, victimThere) {
		return nil
	}
	return nodes
}

// endedWithCause returns the ranks that ended by themselves, if the launcher had to stop the
// others, nobody lost a peer, and the cause was printed often enough for each of them.
func endedWithCause(cause *clue, errors []*clue) nodeset.Set {
	var ended []nodeset.Set
	stopped := false
	for _, c := range errors {
		switch {
		case c.reportsDeath() && c.weight == consequence:
			stopped = stopped || !c.Ranks.Empty()
		case c.reportsDeath() && c.Status != "":
			ended = append(ended, c.Ranks)
		case c.kind.LostPeer || c.weight == timeout:
			return nodeset.Set{}
		}
	}
	ranks := nodeset.Union(ended...)
	if !stopped || ranks.Len() > len(reportsOf(cause, errors)) {
		return nodeset.Set{}
	}
	return ranks
}

// ranksByCircumstance names the ranks for a cause that explains the failure, but has no rank of its own.
func ranksByCircumstance(cause *clue, errors []*clue) evidence.Fault {
	nearby := nearbyRanks(cause, errors)
	if !nearby.Empty() {
		return evidence.Fault{Kind: evidence.Failed, Ranks: nearby, Reason: evidence.NamedNearError}
	}
	return evidence.Fault{Kind: evidence.Failed, Ranks: endedWithCause(cause, errors), Reason: evidence.EndedAfterError}
}
