package match

import (
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
)

// maxSuspectReceives bounds the receives that are searched for a message which nearly fits.
const maxSuspectReceives = 10_000

// misdirectedMessage finds a receive that can never be matched, and a message that nobody
// receives and that differs from it in one thing: the tag, the communicator, the sender or the receiver.
func (r *records) misdirectedMessage(certain, unbuffered deadlock) (evidence.Fault, bool) {
	receives := slices.DeleteFunc(unbuffered.waitsOf(r.ranks), func(w wait) bool { return w.Kind != Receive && w.Kind != Probe })
	var faults []evidence.Fault
	for _, receive := range receives[:min(len(receives), maxSuspectReceives)] {
		awaited := receive.route
		isCertain := slices.ContainsFunc(certain[receive.rank], func(w wait) bool { return w.route == awaited })
		for _, stray := range slices.Concat(r.inbound[awaited.to], r.outbound[awaited.from]) {
			meant, near := awaited.nearest(stray.route)
			if !near || !r.isSurplus(stray) {
				continue
			}
			// Otherwise the sender may yet send the right one too, once it is free.
			senderWaits := slices.ContainsFunc(unbuffered[stray.from], func(w wait) bool { return w.Kind == Send && w.route == stray.route })
			if !isCertain && !senderWaits {
				continue
			}
			if fault, found := r.blameStray(awaited, meant, stray); found {
				faults = append(faults, fault)
			}
		}
	}
	if len(faults) == 0 {
		return evidence.Fault{}, false
	}
	// Where both ends of a message are odd, a second message that fits less well must not decide between them.
	if i := slices.IndexFunc(faults, func(f evidence.Fault) bool { return f.Ranks.Empty() }); i >= 0 {
		return faults[i], true
	}
	return faults[0], true
}

// unreceived returns a message that a rank holds from the very rank that it waits for, or nil.
func (r *records) unreceived(cause []step) *evidence.Party {
	for _, s := range cause {
		if s.Kind != Receive && s.Kind != Probe {
			continue
		}
		for _, f := range r.inbound[s.rank] {
			if (s.route.from == Any || f.from == s.route.from) && r.isSurplus(f) {
				return new(r.sender(f.route))
			}
		}
	}
	return nil
}

// nearest fills a receive's wildcards from another route, and reports whether the two then differ in just one thing.
func (way route) nearest(other route) (route, bool) {
	if way.from == Any {
		way.from = other.from
	}
	if way.tag == Any {
		way.tag = other.tag
	}
	differences := 0
	for _, differs := range []bool{way.group != other.group, way.tag != other.tag, way.from != other.from, way.to != other.to} {
		if differs {
			differences++
		}
	}
	return way, differences == 1
}

// works reports whether both ends have used a route.
func (f *flow) works() bool { return f != nil && f.sent > 0 && f.received() > 0 }

// labelIsRare reports whether no message but those of one route has this tag and communicator.
func (r *records) labelIsRare(way route) bool {
	return !slices.ContainsFunc(r.alike[way.label], func(f *flow) bool { return f.route != way && f.sent+f.received() > 0 })
}

// strideWorks reports whether two other ranks that are as far apart as the ends of a route have exchanged such a message.
func (r *records) strideWorks(way route) bool {
	stride := func(of route) int { return (of.to - of.from + r.size) % r.size }
	const maxCompared = 256
	alike := r.alike[way.label]
	return slices.ContainsFunc(alike[:min(len(alike), maxCompared)], func(f *flow) bool {
		return f.route != way && f.works() && stride(f.route) == stride(way)
	})
}

// oddOnes says whether a stray message, or the one that was meant, departs from what the program does elsewhere.
// Neither does where the stray one may only have been sent early.
func (r *records) oddOnes(meant route, stray *flow) (strayIsOdd, meantIsOdd bool) {
	strayIsNew, meantIsNew := !stray.works(), !r.flows[meant].works()
	if meant.label == stray.label {
		// One rank that sends to all, or receives from all, has no stride.
		meantStride, strayStride := r.strideWorks(meant), r.strideWorks(stray.route)
		return strayIsNew && meantStride && !strayStride && meant.from == stray.from,
			meantIsNew && strayStride && !meantStride && meant.to == stray.to
	}
	// A route that is new to this pair is no mistake if others use its tag too.
	return strayIsNew && r.labelIsRare(stray.route), meantIsNew && r.labelIsRare(meant)
}

// blameStray names the end that departs from the program's habits. It names neither if both do.
func (r *records) blameStray(awaited, meant route, stray *flow) (fault evidence.Fault, found bool) {
	receive, send := r.receiver(awaited), r.sender(stray.route)
	strayIsOdd, meantIsOdd := r.oddOnes(meant, stray)
	switch {
	case strayIsOdd && meantIsOdd:
		return mismatch(nodeset.Set{}, evidence.StrayBoth, receive, send), true
	case strayIsOdd:
		return mismatch(send.Ranks, evidence.StraySend, receive, send), true
	case meantIsOdd:
		return mismatch(receive.Ranks, evidence.StrayReceive, receive, send), true
	}
	return evidence.Fault{}, false
}

// end is one side of a flow: a rank, and how many of the flow's messages it has begun.
type end struct {
	rank  int
	count uint64
}

// ends returns the side of a flow that does the same as the waiting operation, and the other.
func (w wait) ends(f *flow) (waiter, partner end) {
	sender, receiver := end{f.from, f.sent}, end{f.to, f.received()}
	if w.Kind == Send {
		return sender, receiver
	}
	return receiver, sender
}

// blameForMessage decides whether a rank waits for one message too many, or its partner has left one out.
func (r *records) blameForMessage(s step, stuck deadlock) evidence.Fault {
	if s.route.tag == Any || !r.groups[s.Group].countsWhole {
		return evidence.Fault{}
	}
	var culprit int
	var found bool
	partnerWaits := stuck[s.partner]
	switch {
	case s.route.from == Any:
		culprit, found = r.oddSender(s)
	case len(partnerWaits) == 0 || partnerWaits[0].Kind == Collective:
		culprit, found = r.oddEnd(s)
	default:
		culprit, found = r.outOfBalance(s)
	}

	waiter := r.waiter(s)
	waiter.Operation.Name = s.Function
	switch {
	case !found:
		return evidence.Fault{}
	case culprit == s.rank:
		return mismatch(nodeset.Of(culprit), evidence.OneMessageTooMany, waiter)
	}
	return mismatch(nodeset.Of(culprit), evidence.LeftMessageOut, waiter)
}

// oddEnd compares a flow, whose partner has moved on, with the others of its tag.
func (r *records) oddEnd(s step) (culprit int, found bool) {
	own := r.flow(s.route)
	waiter, partner := s.ends(own)
	if s.Kind == Probe {
		waiter.count++
	}
	var partnersAhead, partnersBehind, waitersAhead, ownPartners int
	passedOver := false
	for _, f := range r.alike[s.route.label] {
		if f == own || f.sent == 0 && f.received() == 0 {
			continue
		}
		otherWaiter, otherPartner := s.ends(f)
		switch {
		case otherPartner.rank == s.rank: // What the waiting rank does itself shows only that it is ahead.
		case otherPartner.count >= waiter.count:
			partnersAhead++
		case otherPartner.rank != s.partner:
			partnersBehind++
		}
		if otherWaiter.rank == s.rank {
			ownPartners++
			passedOver = passedOver || otherPartner.count > otherWaiter.count
		} else if otherWaiter.count >= waiter.count {
			waitersAhead++
		}
	}
	alone := partnersAhead+partnersBehind+waitersAhead == 0
	switch {
	case partner.count == 0 && passedOver && ownPartners == 1:
		// It may have named the wrong partner, or have two partners of which one left a message out.
		return 0, false
	case alone:
		// Of two ranks either may be wrong, and so may either end of a flow that has worked before.
		return s.rank, r.groups[s.Group].Size > 2 && waiter.count == 1
	case partnersBehind == 0:
		return s.partner, true
	}
	return s.rank, partnersAhead == 0 && waitersAhead == 0
}

// oddSender handles a receive from any rank: if all but one sent the same number of messages, that one left one out.
func (r *records) oddSender(s step) (culprit int, found bool) {
	bySent := map[uint64][]int{}
	var most uint64
	for rank := range r.groups[s.Group].ranks.All() {
		if rank != s.rank {
			sent := r.flow(route{s.route.label, rank, s.rank}).sent
			bySent[sent], most = append(bySent[sent], rank), max(most, sent)
		}
	}
	behind := bySent[most-1]
	if len(bySent) == 2 && len(behind) == 1 {
		return behind[0], true
	}
	return s.rank, len(bySent) == 1 && len(bySent[most]) > 1
}

// outOfBalance handles an exchange in which each rank sends as often as it receives, but for one end of the step.
func (r *records) outOfBalance(s step) (culprit int, found bool) {
	balance := map[int]int64{}
	for _, f := range r.alike[s.route.label] {
		if f.sent > 0 || f.received() > 0 {
			balance[f.from] += int64(f.sent)
			balance[f.to] -= int64(f.received())
		}
	}
	var odd []int
	for rank, difference := range balance {
		if difference != 0 {
			odd = append(odd, rank)
		}
	}
	if len(balance) < 3 || len(odd) != 1 {
		return 0, false
	}
	return odd[0], odd[0] == s.rank || odd[0] == s.partner
}
