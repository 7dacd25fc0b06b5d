package graph

import (
	"maps"
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
)

// compare works out from the members' places who waits for whom in a group, and whose call differs.
func compare(group evidence.Collectives) evidence.Observation {
	var found evidence.Observation
	// inCall holds the ranks by the first call that they have not finished.
	inCall := map[int64][]nodeset.Set{}
	calls := map[int64]evidence.Call{}
	var placed []nodeset.Set
	for _, place := range group.Places {
		placed = append(placed, place.Ranks)
		first := slices.IndexFunc(place.Calls, func(call evidence.Call) bool { return call.Unfinished })
		if first < 0 {
			continue
		}
		call := place.Calls[first]
		inCall[call.Number] = append(inCall[call.Number], place.Ranks)
		if calls[call.Number].Name == "" {
			calls[call.Number] = call
		}
	}
	numbers := slices.Sorted(maps.Keys(inCall))
	if len(numbers) == 0 {
		return found
	}
	for _, number := range numbers[:min(len(numbers), maxReasons)] {
		found.Waits = append(found.Waits, evidence.Wait{
			Ranks: nodeset.Union(inCall[number]...), Kind: job.WaitCollective,
			Target: targetOf(calls[number], group.Group), For: notEntered(group, number),
		})
	}

	earliest := found.Waits[0]
	mismatch, differ := findMismatch(group, numbers[0])
	unplaced := group.Members.Minus(nodeset.Union(placed...))
	switch {
	case differ:
		found.Faults = []evidence.Fault{mismatch}
	case !earliest.For.Empty():
	case len(found.Waits) > 1:
		found.Faults = []evidence.Fault{outOfStep(found.Waits)}
	case !unplaced.Empty():
		found.Notes = []evidence.Note{{Kind: evidence.AllRecordedEntered, Operation: earliest.Target.Operation, Others: unplaced}}
	case !group.Members.Empty():
		found.Notes = []evidence.Note{{Kind: evidence.AllEntered, Operation: earliest.Target.Operation}}
	}
	return found
}

func targetOf(call evidence.Call, group evidence.Group) *evidence.Target {
	return &evidence.Target{Kind: evidence.ForCall, Operation: evidence.Operation{Name: call.Name, Group: group, Number: call.Number, Site: call.Site}}
}

func notEntered(group evidence.Collectives, number int64) nodeset.Set {
	var behind []nodeset.Set
	for _, place := range group.Places {
		if place.Entered < number {
			behind = append(behind, place.Ranks)
		}
	}
	return nodeset.Union(behind...)
}

// outOfStep describes members that all wait, but in calls of different numbers. The smaller side is the odd one.
func outOfStep(waits []evidence.Wait) evidence.Fault {
	var later []nodeset.Set
	for _, wait := range waits[1:] {
		later = append(later, wait.Ranks)
	}
	behind, ahead := waits[0].Ranks, nodeset.Union(later...)
	if behind.Len() > ahead.Len() {
		return evidence.Fault{Kind: evidence.Odd, Ranks: ahead, Reason: evidence.AheadOfOthers, Operation: waits[0].Target.Operation}
	}
	return evidence.Fault{Kind: evidence.Odd, Ranks: behind, Reason: evidence.BehindOthers, Operation: waits[0].Target.Operation}
}

type party = nodeset.Party[evidence.Operation]

// findMismatch returns the first call, up to the given number, on which the members disagree.
// It blames those that differ from a majority.
func findMismatch(group evidence.Collectives, last int64) (evidence.Fault, bool) {
	made := map[int64]map[evidence.Operation][]nodeset.Set{}
	for _, place := range group.Places {
		for _, call := range place.Calls {
			if call.Name == "" || call.Number > last {
				continue
			}
			if made[call.Number] == nil {
				made[call.Number] = map[evidence.Operation][]nodeset.Set{}
			}
			what := evidence.Operation{Name: call.Name, Input: call.Input}
			made[call.Number][what] = append(made[call.Number][what], place.Ranks)
		}
	}
	for _, number := range slices.Sorted(maps.Keys(made)) {
		var parties []party
		for call, sets := range made[number] {
			parties = append(parties, party{Call: call, Ranks: nodeset.Union(sets...)})
		}
		if len(parties) > 1 {
			return evidence.Disagreement(group.Group, number, parties), true
		}
	}
	return evidence.Fault{}, false
}

// Abandoned reports whether a rank waits in a collective that needs a member which has gone. That member cannot
// have done its part and left, since the collective would then have finished.
func Abandoned(observations []evidence.Observation, gone nodeset.Set) bool {
	needsAll := func(call evidence.Call) bool { return call.Unfinished && call.NeedsAll }
	for _, observation := range observations {
		for _, group := range observation.Collectives {
			absent, awaited := group.Members.Within(gone), false
			for _, place := range group.Places {
				absent, awaited = absent.Minus(place.Ranks), awaited || slices.ContainsFunc(place.Calls, needsAll)
			}
			if awaited && !absent.Empty() {
				return true
			}
		}
	}
	return false
}
