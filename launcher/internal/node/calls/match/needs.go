package match

import (
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
)

// standing is what the counts show of an operation.
type standing int

const (
	// undecided is an operation that may or may not have its counterpart.
	undecided standing = iota
	matched
	unmatched
)

// need is what an operation needs of other ranks. Ranks that wait in one collective call share one.
type need struct {
	standing standing
	// from holds the ranks that have yet to do their part or, if undecided, those that may have.
	from nodeset.Set
	// anyOne is set if one of them is enough.
	anyOne bool
}

// wait is one operation that a rank waits for.
type wait struct {
	rank int
	Operation
	*need
	// route is set for a message. Its ends may be Any.
	route route
}

// mayBeBuffered reports whether the library is free to let the operation finish without its counterpart.
func (w wait) mayBeBuffered() bool { return w.Kind == Send && !w.Synchronous }

// blockedCall is a call with its operations weighed.
type blockedCall struct {
	rank int
	Call
	waits []wait
}

func (c blockedCall) with(wanted standing) []wait {
	return slices.DeleteFunc(slices.Clone(c.waits), func(w wait) bool { return w.standing != wanted })
}

// standing of a call that needs all of its operations is that of the worst one, and else that of the best.
func (c blockedCall) standing() standing {
	decisive, other := unmatched, matched
	if c.AnyOne {
		decisive, other = matched, unmatched
	}
	switch {
	case len(c.with(decisive)) > 0:
		return decisive
	case len(c.waits) > 0 && len(c.with(other)) == len(c.waits):
		return other
	}
	return undecided
}

// sharedKey names a need that many ranks can have: a group's nth collective, or with zero, a message from any member.
type sharedKey struct {
	group  GroupID
	number uint64
}

// weigher finds the needs of operations.
type weigher struct {
	*records
	shared map[sharedKey]*need
}

// weigh returns the calls of all ranks, by rising rank.
func (r *records) weigh() []blockedCall {
	w := weigher{r, map[sharedKey]*need{}}
	var calls []blockedCall
	for _, rank := range r.ranks {
		for _, call := range r.byRank[rank].Calls {
			blocked := blockedCall{rank: rank, Call: call}
			if call.Function == finalize {
				blocked.waits = []wait{{rank: rank, Operation: Operation{Kind: Collective, Function: finalize}, need: w.finalize()}}
			}
			for _, operation := range call.Operations {
				blocked.waits = append(blocked.waits, w.operation(rank, operation))
			}
			calls = append(calls, blocked)
		}
	}
	return calls
}

const finalize = "MPI_Finalize"

func (w weigher) operation(rank int, operation Operation) wait {
	result := wait{rank: rank, Operation: operation, need: &need{}}
	g := w.groups[operation.Group]
	switch {
	case operation.Kind == Local:
		result.standing = matched
	case g == nil || g.members[rank] == nil || operation.Kind == Unknown:
		result.Kind = Unknown
	case operation.Kind == Collective:
		result.need = w.collective(g, operation.Number)
	default:
		peer, known := g.rankOf(operation.Peer)
		result.route = route{label{g.ID, operation.Tag}, peer, rank}
		if operation.Kind == Send {
			result.route.from, result.route.to = rank, peer
		}
		if known {
			result.need = w.message(result, peer)
		}
	}
	return result
}

func (w weigher) message(of wait, peer int) *need {
	result := &need{from: nodeset.Of(peer)}
	way := of.route
	switch {
	case of.Number == 0 || w.miscounted:
	case of.Kind == Send:
		result.standing = w.send(way, of.Number)
	case way.from == Any || way.tag == Any:
		result.standing = w.wildcard(of)
	default:
		result.standing = w.receive(way, of.Number)
	}
	if result.standing == matched && of.AlsoSends {
		result.standing = undecided
	}
	if peer == Any && result.standing == unmatched {
		return w.share(sharedKey{way.group, 0}, func() *need { return &need{unmatched, w.groups[way.group].ranks, true} })
	}
	return result
}

func (w weigher) share(key sharedKey, find func() *need) *need {
	if w.shared[key] == nil {
		w.shared[key] = find()
	}
	return w.shared[key]
}

func (w weigher) send(way route, number uint64) standing {
	if way.to == Any || !w.knowsSends(way) || !w.knowsReceives(way) {
		return undecided
	}
	received := w.flow(way).received()
	switch {
	case received >= number:
		return matched
	case received+w.wildcardsOn(way) < number:
		return unmatched
	}
	return undecided
}

// receive relies on this: a wildcard that was posted later takes a route's message only if the earlier receives have theirs.
func (w weigher) receive(way route, number uint64) standing {
	f := w.flow(way)
	// The count of settled wildcards is in the receiver's own entry, which a long record may leave out.
	if !w.knowsSends(way) || !w.knowsReceives(way) {
		return undecided
	}
	switch {
	case f.sent < number+f.settled:
		return unmatched
	case f.sent >= number+f.settled+w.wildcardsOn(way):
		return matched
	}
	return undecided
}

func (w weigher) wildcard(of wait) standing {
	way := of.route
	known := w.groups[way.group].countsWhole
	if way.from != Any {
		known = w.knowsSends(way) && w.knowsReceives(way)
	}
	// The wildcard itself is among the open ones, unless it is a probe.
	itself := uint64(1)
	if of.Kind == Probe {
		itself = 0
	}
	for _, f := range w.inbound[way.to] {
		if !way.covers(f.route) {
			continue
		}
		counted := w.knowsSends(f.route) && w.knowsReceives(f.route)
		if counted && f.sent+itself > f.received()+w.wildcardsOn(f.route) && f.sent > f.received() {
			return matched
		}
		known = known && counted && f.sent <= f.received()
	}
	if known {
		return unmatched
	}
	return undecided
}

// covers reports whether a receive, which may have wildcards, accepts the messages of another route.
func (way route) covers(other route) bool {
	return way.group == other.group && way.to == other.to &&
		(way.from == Any || way.from == other.from) && (way.tag == Any || way.tag == other.tag)
}

func (w weigher) collective(g *group, number uint64) *need {
	if number == 0 {
		return &need{}
	}
	return w.share(sharedKey{g.ID, number}, func() *need {
		var absent []int
		for rank, view := range g.members {
			if view.Collectives < number {
				absent = append(absent, rank)
			}
		}
		return w.allOf(absent, g)
	})
}

func (w weigher) finalize() *need {
	return w.share(sharedKey{}, func() *need {
		absent := slices.DeleteFunc(slices.Clone(w.ranks), func(rank int) bool { return w.byRank[rank].Finalizing })
		return w.allOf(absent, w.groups[World])
	})
}

// allOf is the need of a call that all members make, and from which the given ones are known to be absent.
func (w weigher) allOf(absent []int, g *group) *need {
	switch {
	case len(absent) > 0:
		return &need{standing: unmatched, from: nodeset.Of(absent...)}
	case g != nil && g.isWhole():
		return &need{standing: matched}
	case g != nil && g.ID == World:
		return &need{from: nodeset.Range(0, w.size-1).Minus(g.ranks)}
	}
	return &need{}
}
