package match

import (
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
)

// Compare says what the records show. Only of a job that has stood still does it say that all is matched.
func Compare(all []Record, stoodStill bool) evidence.Observation {
	r := join(all)
	if r == nil {
		return evidence.Observation{Notes: []evidence.Note{{Kind: evidence.SeveralLaunches}}}
	}
	calls := r.weigh()
	found := evidence.Observation{Waits: r.listWaits(calls)}
	if fault, isBug := r.findMismatch(calls); isBug {
		found.Faults = []evidence.Fault{fault}
		return found
	}
	if stoodStill && r.allMatched(calls) {
		found.Matched = true
		found.Notes = []evidence.Note{{Kind: evidence.AllMatched}}
	}
	return found
}

// allMatched reports whether every rank waits in MPI, and every chain of waits ends in a call that has its counterpart.
func (r *records) allMatched(calls []blockedCall) bool {
	waiting := map[int]bool{}
	anyMatched := false
	for _, call := range calls {
		standing := call.standing()
		// A rank that polls in vain may be about to do something else.
		if standing == undecided || call.Polling && standing != matched {
			return false
		}
		waiting[call.rank] = true
		anyMatched = anyMatched || standing == matched
	}
	for rank := range r.size {
		record := r.byRank[rank]
		if record == nil || !waiting[rank] && !record.Finalized {
			return false
		}
	}
	stuck := r.findDeadlock(calls, assumptions{sendsBlock: true, noThreads: true})
	return anyMatched && len(stuck.waitsOf(r.ranks)) == 0
}

// maxWaitsOfACall bounds the waits that are listed for one call with many requests.
const maxWaitsOfACall = 4

// listWaits gives one entry to the ranks that wait for the same thing.
func (r *records) listWaits(calls []blockedCall) []evidence.Wait {
	type identity struct {
		target          *evidence.Target
		from            string
		anyOne, guessed bool
	}
	var waits []evidence.Wait
	var members [][]int
	places := map[identity]int{}
	// A shared need can name thousands of ranks, and be that of thousands.
	shared := map[*need]string{}
	known := targets{}
	for _, call := range calls {
		for _, w := range shownWaits(call) {
			entry := r.entryOf(w, call, known)
			if _, seen := shared[w.need]; !seen {
				shared[w.need] = entry.For.String()
			}
			key := identity{entry.Target, shared[w.need], entry.AnyOne, entry.Guessed}
			if _, seen := places[key]; !seen {
				places[key] = len(waits)
				waits, members = append(waits, entry), append(members, nil)
			}
			members[places[key]] = append(members[places[key]], call.rank)
		}
	}
	for i := range waits {
		waits[i].Ranks = nodeset.Of(members[i]...)
		// A wildcard's need holds all members, but a rank does not wait for itself.
		if waits[i].AnyOne && waits[i].Ranks.Len() == 1 {
			waits[i].For = waits[i].For.Minus(waits[i].Ranks)
		}
	}
	return waits
}

// shownWaits picks the operations that explain why a call does not return.
func shownWaits(call blockedCall) []wait {
	standing := call.standing()
	waits := slices.DeleteFunc(call.with(standing), func(w wait) bool { return w.Kind == Unknown || w.Kind == Local })
	// A send that has no receive may be long finished.
	sure := slices.DeleteFunc(slices.Clone(waits), wait.mayBeBuffered)
	if len(sure) > 0 && !call.AnyOne {
		waits = sure
	}
	if len(waits) == 0 {
		return nil
	}
	if standing == unmatched && !call.AnyOne {
		return waits[:min(len(waits), maxWaitsOfACall)]
	}
	first := waits[0]
	if standing == unmatched && len(waits) > 1 {
		var sets []nodeset.Set
		for _, w := range waits {
			sets = append(sets, w.from)
		}
		first.need = &need{unmatched, nodeset.Union(sets...), true}
	}
	return []wait{first}
}

// target holds the fields of an evidence.Target that a call has.
type target struct {
	kind      evidence.TargetKind
	operation evidence.Operation
	name      string
}

// targets lets the waits for like calls share one target.
type targets map[target]*evidence.Target

func (all targets) share(t target) *evidence.Target {
	if all[t] == nil {
		all[t] = &evidence.Target{Kind: t.kind, Operation: t.operation, Name: t.name}
	}
	return all[t]
}

func (r *records) entryOf(w wait, call blockedCall, known targets) evidence.Wait {
	entry := evidence.Wait{
		Kind: job.WaitMessage, For: w.from, AnyOne: w.anyOne,
		Guessed: call.Polling || w.standing == undecided && !w.from.Empty(),
	}
	if w.Kind == Collective {
		entry.Kind = job.WaitCollective
	}
	awaited := target{kind: evidence.ForCall, operation: r.operationOf(w)}
	switch {
	case w.standing == matched:
		awaited.kind, entry.For = evidence.ForMatchedCall, nodeset.Set{}
	case w.standing == undecided:
	case call.AnyOne && len(call.waits) > 1:
		awaited.name = call.Function
	default:
		entry.Unmatched = w.Kind != Collective
	}
	entry.Target = known.share(awaited)
	return entry
}

// findMismatch looks for a call that no library could make succeed. Sends that wait for each other
// are none: they pass where the library buffers them, and a fallback can make it.
func (r *records) findMismatch(calls []blockedCall) (evidence.Fault, bool) {
	if fault, found := r.differentCollectives(calls); found {
		return fault, true
	}
	certain, unbuffered := r.findDeadlock(calls, assumptions{}), r.findDeadlock(calls, assumptions{sendsBlock: true})
	if fault, found := r.misdirectedMessage(certain, unbuffered); found {
		return fault, true
	}
	if waits := certain.waitsOf(r.ranks); len(waits) > 0 {
		cause := certain.trace(waits[0])
		fault := r.explain(cause, certain)
		fault.Unreceived = r.unreceived(cause)
		return fault, true
	}
	for _, call := range calls {
		waits := unbuffered[call.rank]
		if len(call.waits) == 1 && len(waits) == 1 && waits[0].Kind == Send {
			if to := waits[0].route.to; r.byRank[to].Finalizing {
				return r.explain([]step{{waits[0], to}}, unbuffered), true
			}
		}
	}
	return evidence.Fault{}, false
}

// explain names the ranks that depart from the others in a deadlock's cause or, if none stands out, describes it.
func (r *records) explain(cause []step, stuck deadlock) evidence.Fault {
	var faults []evidence.Fault
	const maxSteps = 64
	for _, s := range cause[:min(len(cause), maxSteps)] {
		var fault evidence.Fault
		if s.Kind == Collective {
			fault = r.blameForCollective(s, stuck)
		} else {
			fault = r.blameForMessage(s, stuck)
		}
		if !fault.Ranks.Empty() {
			faults = append(faults, fault)
		}
	}
	if len(faults) > 0 && !slices.ContainsFunc(faults, func(f evidence.Fault) bool { return !f.Ranks.Equal(faults[0].Ranks) }) {
		return faults[0]
	}

	first := cause[0]
	if len(stuck[first.partner]) == 0 {
		return mismatch(nodeset.Set{}, evidence.PeerFinalized, r.waiter(first))
	}
	circle := evidence.Fault{Kind: evidence.Mismatch, Reason: evidence.WaitInCircle, Count: len(cause)}
	for _, s := range cause[:min(len(cause), evidence.MaxParties)] {
		circle.Parties = append(circle.Parties, r.waiter(s))
	}
	return circle
}
