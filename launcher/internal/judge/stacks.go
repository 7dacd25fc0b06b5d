package judge

import (
	"cmp"
	"maps"
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
)

// stackWaits returns what the stacks add to the graph. A stack shows that a rank waits, but not
// for whom, so its edges are guesses. Its faults have no reasons: the report reads those off the ranks.
func (f *Finding) stackWaits() evidence.Observation {
	seen := evidence.Observation{Source: evidence.Stacks, Time: f.Dump.Time}
	r := f.Ranks
	if f.Verdict == job.Progress || r.All.Empty() {
		return seen
	}
	fault := func(kind evidence.FaultKind, ranks nodeset.Set) {
		if !ranks.Empty() {
			seen.Faults = append(seen.Faults, evidence.Fault{Kind: kind, Ranks: ranks})
		}
	}
	var gone nodeset.Set
	if f.Verdict == job.Lost || !f.Dump.Stranded.Empty() {
		gone = nodeset.Union(f.Dump.Gone, f.Dump.Stranded)
	}
	fault(evidence.Gone, gone)
	if !r.Stopped.Equal(r.All) {
		fault(evidence.Stopped, r.Stopped)
	}
	if r.Waiting.Equal(r.All) && f.Dump.Unseen.Empty() && r.Polled.Empty() && f.Verdict != job.Busy {
		fault(evidence.Odd, f.oddRanks())
	}

	awaited := f.awaited(gone)
	for _, group := range f.Dump.Groups {
		place := &evidence.Target{Kind: evidence.ForPlace, Place: &group}
		resting := group.Ranks.Minus(r.Worked)
		wait := func(kind job.WaitKind, ranks, waitsFor nodeset.Set) {
			if !ranks.Empty() {
				seen.Waits = append(seen.Waits, evidence.Wait{Ranks: ranks, Kind: kind, Target: place, For: waitsFor, Guessed: true})
			}
		}
		wait(kindOfCall(group.Call), resting.Within(r.Waiting).Minus(r.OnDevice), awaited)
		wait(job.WaitDevice, resting.Within(r.OnDevice), awaited)
		wait(job.WaitUnknown, resting.Within(nodeset.Union(r.Outside, r.InKernel)), nodeset.Set{})
	}
	return seen
}

func kindOfCall(call string) job.WaitKind {
	switch {
	case call == "":
		return job.WaitUnknown
	case stack.IsCollective(call) || stack.IsInitial(call) || stack.IsFinal(call):
		return job.WaitCollective
	}
	return job.WaitMessage
}

// awaited guesses whom the ranks in communication wait for: those that are furthest from it.
func (f *Finding) awaited(gone nodeset.Set) nodeset.Set {
	r := f.Ranks
	switch {
	case !gone.Empty():
		return gone
	case !r.Stopped.Empty():
		return r.Stopped
	case !r.InKernel.Empty():
		return r.InKernel
	case f.Verdict == job.Busy:
		return r.Worked
	case !r.Unreadable.Empty() || !f.Dump.Unseen.Empty():
		return nodeset.Set{}
	}
	return r.Outside
}

// oddRanks returns the ranks that stand elsewhere than a clear majority of those that run the same
// program. A rank that waits for its GPU does so in whichever call first needs a result, so it is never odd.
func (f *Finding) oddRanks() nodeset.Set {
	var odd []nodeset.Set
	for _, peers := range f.Programs {
		if usual, clear := UsualPlace(f.Dump.Groups, peers); clear {
			odd = append(odd, peers.Minus(usual.Ranks))
		}
	}
	return nodeset.Union(odd...).Minus(f.Ranks.OnDevice)
}

// UsualPlace returns where a clear majority of some ranks stands, if they do not all stand alike.
// They are told apart by their call or, where all are in the same one, by the place that it is made from.
func UsualPlace(groups []stack.Group, ranks nodeset.Set) (usual stack.Group, clear bool) {
	var places []stack.Group
	byCall := map[string][]nodeset.Set{}
	for _, group := range groups {
		group.Ranks = group.Ranks.Within(ranks)
		if !group.Ranks.Empty() {
			places, byCall[group.Call] = append(places, group), append(byCall[group.Call], group.Ranks)
		}
	}
	if len(byCall) > 1 {
		places = nil
		for _, call := range slices.Sorted(maps.Keys(byCall)) {
			places = append(places, stack.Group{Call: call, Ranks: nodeset.Union(byCall[call]...)})
		}
	}
	slices.SortStableFunc(places, func(a, b stack.Group) int { return cmp.Compare(b.Ranks.Len(), a.Ranks.Len()) })
	if len(places) < 2 {
		return stack.Group{}, false
	}
	largest := places[0].Ranks.Len()
	return places[0], largest > places[1].Ranks.Len() && 2*largest >= ranks.Len()
}

// allIn reports whether every rank with a stack is in a call of some kind.
func (f *Finding) allIn(kind func(call string) bool) bool {
	return len(f.Dump.Groups) > 0 && !slices.ContainsFunc(f.Dump.Groups, func(g stack.Group) bool { return !kind(g.Call) })
}

// LeftEarly returns the ranks that shut communication down while others still use it.
func (f *Finding) LeftEarly() nodeset.Set {
	if !f.Ranks.Waiting.Equal(f.Ranks.All) || f.Ranks.Finishing.Equal(f.Ranks.All) {
		return nodeset.Set{}
	}
	return f.Ranks.Finishing
}
