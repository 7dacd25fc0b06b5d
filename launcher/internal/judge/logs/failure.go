package logs

import (
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
)

// whoFailed names the ranks at fault, or else their nodes. There may be neither.
func (r *Reading) whoFailed(cause *clue, errors []*clue, ending Ending) evidence.Fault {
	if cause.kind.LostPeer && cause.weight == vague && cause.Culprits.Empty() {
		return evidence.Fault{} // those that report it may be victims
	}
	failed := failedRanks(cause, errors)
	if ending == Unknown && r.WorldSize > 1 && failed.Ranks.Len() >= r.WorldSize {
		return evidence.Fault{} // what every rank reports singles out none
	}
	if !failed.Ranks.Empty() || cause.Node != "" {
		return failed
	}
	if cause.weight >= vague && !cause.reportsCancel() {
		failed = ranksByCircumstance(cause, errors)
		if !failed.Ranks.Empty() {
			return failed
		}
		failed = failedNodes(cause, errors)
	}
	alone := aloneToGiveUp(errors)
	switch {
	case len(failed.Nodes) == 1 && !alone.Empty() && r.Processes[alone.First()].Host == failed.Nodes[0]:
		return evidence.Fault{Kind: evidence.Failed, Ranks: alone, Reason: evidence.AloneToGiveUp}
	case failed.Nodes == nil && ending == Unknown && cause.weight >= exit:
		return lastResort(errors, r.WorldSize)
	}
	return failed
}

// failedRanks returns the ranks that report the cause or, where it has no rank, those that the
// launcher saw fail first. There may be none.
func failedRanks(cause *clue, errors []*clue) evidence.Fault {
	failed := func(ranks nodeset.Set, reason evidence.Reason) evidence.Fault {
		return evidence.Fault{Kind: evidence.Failed, Ranks: ranks, Reason: reason}
	}
	if !cause.Culprits.Empty() && cause.weight != exit {
		return failed(cause.Culprits, evidence.NamedInError)
	}
	if cause.reportsCancel() {
		return evidence.Fault{}
	}
	alone := aloneToGiveUp(errors)
	if cause.weight <= exit && !alone.Empty() {
		return failed(alone, evidence.AloneToFail)
	}
	if cause.weight == consequence {
		return evidence.Fault{}
	}
	var alike, victims []nodeset.Set
	for _, c := range errors {
		switch {
		case c.weight == consequence || c.weight == timeout || c.reportsWait() || c.endedForLostPeer():
			victims = append(victims, c.Ranks)
		case c.class == cause.class && c.weight == cause.weight && c.weight > exit:
			alike = append(alike, c.subjects())
		}
	}
	if reporters := nodeset.Union(alike...); !reporters.Empty() {
		return failed(whoGaveUp(reporters, cause, errors), evidence.FailedWithError)
	}
	return failed(firstToExit(errors).Minus(nodeset.Union(victims...)), evidence.FailedFirst)
}

// aloneToGiveUp returns the rank that aborted, or whose MPI call failed, if no other rank shows
// any trouble of its own, and nothing suggests that it had lost a peer.
func aloneToGiveUp(errors []*clue) nodeset.Set {
	var gaveUp, named []nodeset.Set
	for _, c := range errors {
		switch {
		case c.kind.LostPeer || c.reportsDeath() && c.Status != "" && c.Ranks.Len() == 1 && len(gaveUp) == 0:
			return nodeset.Set{}
		case c.reportsDeath():
			named = append(named, c.Culprits)
		case c.kind.Crash || c.kind.Generic && c.weight == consequence:
			gaveUp = append(gaveUp, c.Ranks)
		}
	}
	ranks := nodeset.Union(gaveUp...)
	if ranks.Len() != 1 || !nodeset.Union(named...).Minus(ranks).Empty() {
		return nodeset.Set{}
	}
	return ranks
}

// whoGaveUp narrows the ranks whose library logged an error to those whose call then failed, if any did.
func whoGaveUp(reporters nodeset.Set, cause *clue, errors []*clue) nodeset.Set {
	var sets []nodeset.Set
	for _, c := range errors {
		if cause.ofCommunication() && c.Signature != cause.Signature && c.kind.Event == "" && c.weight > degraded {
			sets = append(sets, c.Ranks)
		}
	}
	if gaveUp := reporters.Within(nodeset.Union(sets...)); !gaveUp.Empty() {
		return gaveUp
	}
	return reporters
}

// failedNodes names the few nodes that report the cause, for a log that gives no ranks.
func failedNodes(cause *clue, errors []*clue) evidence.Fault {
	var nodes []string
	for _, c := range reportsOf(cause, errors) {
		node := c.Process.Host
		if node != "" && !slices.Contains(nodes, node) {
			nodes = append(nodes, node)
		}
		if len(nodes) > maxSingledOut {
			return evidence.Fault{}
		}
	}
	if nodes == nil {
		return evidence.Fault{Kind: evidence.Failed, Nodes: nearbyNodes(cause, errors), Reason: evidence.NamedNearError}
	}
	slices.Sort(nodes)
	return evidence.Fault{Kind: evidence.Failed, Nodes: nodes, Reason: evidence.ReportedError}
}

// firstToExit returns the rank whose exit the launcher singles out. If a rank unknown has lost
// a peer, the launcher may have seen that one exit first.
func firstToExit(errors []*clue) nodeset.Set {
	var named *clue
	var exited []nodeset.Set
	for _, c := range errors {
		switch {
		case c.kind.Event == "" && (c.weight == consequence || c.endedForLostPeer()) && c.class != job.Scheduler && c.Ranks.Empty():
			return nodeset.Set{}
		case c.reportsDeath() && !c.Culprits.Empty():
			if named == nil || c.failedBefore(named) {
				named = c
			}
		case c.reportsDeath() && c.Status != "":
			exited = append(exited, c.Ranks)
		}
	}
	if named != nil {
		return named.Culprits
	}
	if all := nodeset.Union(exited...); all.Len() == 1 {
		return all
	}
	return nodeset.Set{}
}

// failedBefore goes by the launchers' own times, since each node's launcher prints its summary when it is ready.
func (c *clue) failedBefore(other *clue) bool {
	at := c.Values["failed_at"]
	return at != "" && at < other.Values["failed_at"]
}

// lastResort names what an excerpt still shows when its cause has neither rank nor node: the one
// worker that a launcher saw fail, or the one node on which a process ended.
func lastResort(errors []*clue, worldSize int) evidence.Fault {
	nodes, workers := map[string]bool{}, map[string]bool{}
	var node, worker string
	for _, c := range errors {
		if c.reportsDeath() && c.weight == consequence {
			continue // the launcher stops the rest
		}
		launchersList := c.reportsDeath() && c.Process.Host != "" && c.Culprits.Empty()
		lostPeer := c.kind.LostPeer || c.weight == consequence && c.ofCommunication()
		if lostPeer || c.kind.FromRankwatch || c.weight == timeout || c.reportsCancel() || !c.subjects().Empty() && !launchersList {
			return evidence.Fault{} // those that ended may be victims
		}
		if c.Process.Host != "" && (c.reportsDeath() || c.kind.Crash) {
			node, nodes[c.Process.Host] = c.Process.Host, true
		}
		if number := c.Values["local_rank"]; number != "" {
			worker, workers[c.Quote] = number, true
		}
	}
	const mostOnOneNode = 8
	rank, err := nodeset.Parse(worker)
	switch {
	case len(nodes) > 1:
	case len(workers) == 1 && err == nil && worldSize <= mostOnOneNode:
		return evidence.Fault{Kind: evidence.Failed, Ranks: rank, Reason: evidence.FailedFirstOnItsNode}
	case node != "":
		return evidence.Fault{Kind: evidence.Failed, Nodes: []string{node}, Reason: evidence.OnlyNodeToFail}
	}
	return evidence.Fault{}
}
