package match

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
)

// differentCollectives finds the first call on which the members of a group disagree, among the groups that a rank waits in.
func (r *records) differentCollectives(calls []blockedCall) (evidence.Fault, bool) {
	compared := map[GroupID]bool{}
	for _, call := range calls {
		for _, w := range call.waits {
			g := r.groups[cmp.Or(w.Group, World)]
			if w.Kind != Collective || g == nil || compared[g.ID] {
				continue
			}
			compared[g.ID] = true
			if fault, found := r.disagreement(g); found {
				return fault, true
			}
		}
	}
	return evidence.Fault{}, false
}

type party = nodeset.Party[evidence.Operation]

func (r *records) disagreement(g *group) (evidence.Fault, bool) {
	made := map[uint64]map[CollectiveCall][]int{}
	// A file's calls with and without an offset meet each other.
	original := map[CollectiveCall]CollectiveCall{}
	for rank := range g.ranks.All() {
		view := g.members[rank]
		// The history of a rank that is making calls may have been read in two halves.
		if r.byRank[rank].Moving {
			continue
		}
		for i, call := range view.History {
			number := view.Collectives - uint64(len(view.History)-1-i)
			if made[number] == nil {
				made[number] = map[CollectiveCall][]int{}
			}
			key := CollectiveCall{strings.Replace(call.Function, "_at_all", "_all", 1), call.Root, call.Count}
			made[number][key], original[key] = append(made[number][key], rank), call
		}
	}
	for _, number := range slices.Sorted(maps.Keys(made)) {
		var parties []party
		for key, ranks := range made[number] {
			call := evidence.Operation{Name: original[key].Function, Root: key.Root, Count: key.Count}
			parties = append(parties, party{Call: call, Ranks: nodeset.Of(ranks...)})
		}
		if len(parties) > 1 {
			return evidence.Disagreement(r.groupOf(g.ID), int64(number), parties), true
		}
	}
	return evidence.Fault{}, false
}

// blameForCollective decides between the ranks that wait in a collective call and those that went elsewhere.
func (r *records) blameForCollective(s step, stuck deadlock) evidence.Fault {
	g, elsewhere := r.groups[s.Group], stuck[s.partner]
	if len(elsewhere) > 0 && elsewhere[0].Kind != Collective {
		return evidence.Fault{} // The partner's message says more.
	}
	// Only the members of both groups had the choice between the two calls.
	voters, instead := g.ranks, evidence.Operation{Name: finalize}
	if len(elsewhere) > 0 {
		voters, instead = voters.Within(r.groups[elsewhere[0].Group].ranks), r.operationOf(elsewhere[0])
	}
	var entered, gone []int
	for rank := range voters.All() {
		waits, isStuck := stuck[rank]
		switch {
		case g.members[rank].Collectives >= s.Number:
			entered = append(entered, rank)
		case isStuck && len(waits) == 0 && len(elsewhere) == 0,
			len(waits) > 0 && len(elsewhere) > 0 && waits[0].need == elsewhere[0].need:
			gone = append(gone, rank)
		}
	}

	// The groups that one call has split off tend to do the same, so they vote too.
	forCall, against := len(entered), len(gone)
	for _, sibling := range r.groups {
		if sibling != g && g.Ordinal > 0 && sibling.Parent == g.Parent && sibling.Ordinal == g.Ordinal {
			for _, view := range sibling.members {
				if view.Collectives >= s.Number {
					forCall++
				} else if view.Collectives == s.Number-1 {
					against++
				}
			}
		}
	}
	went := evidence.Party{Ranks: nodeset.Of(gone...), Operation: instead}
	stayed := evidence.Party{Ranks: nodeset.Of(entered...), Operation: r.operationOf(s.wait)}
	leftEarly := len(elsewhere) == 0 && forCall == against
	switch {
	case forCall > against || leftEarly:
		return mismatch(went.Ranks, evidence.CalledInstead, went, stayed)
	case forCall < against:
		return mismatch(stayed.Ranks, evidence.CalledInstead, stayed, went)
	}
	return evidence.Fault{}
}
