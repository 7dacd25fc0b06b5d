package flight

import (
	"maps"
	"slices"
	"strconv"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
)

// bufferedBytes is twice the default of NCCL_BUFFSIZE. A smaller message may be
// sent in full before its receiver has begun.
const bufferedBytes = 8 << 20

// transferName matches "send 0->1" and "recv 0<-1". Ranks are numbered within the group, and the rank's own comes first.
var transferName = text.LazyPattern(`^(send|recv) (\d{1,9})(?:->|<-)(\d{1,9})$`)

// Exchange is one rank's sends to another member of a group, and its receives from it.
type Exchange struct {
	// Sent and Received count those that are done.
	Sent     int `json:"sent,omitempty"`
	Received int `json:"received,omitempty"`
	// Send and Receive are those of the first batch that is not done. Later ones are queued behind it.
	Send    *Operation `json:"send,omitempty"`
	Receive *Operation `json:"receive,omitempty"`
}

// batch is sends and receives that run as one. A single call is a batch too.
type batch struct {
	entries []entry
	// last is the entry that PyTorch marks when they begin and end.
	last entry
}

func batchesOf(transfers []entry) []batch {
	var batches []batch
	for i, e := range transfers {
		if e.name() != "coalesced" {
			batches = append(batches, batch{transfers[i : i+1], e})
			continue
		}
		// The calls of a batch share their number.
		start := i
		for start > 0 && transfers[start-1].name() != "coalesced" && transfers[start-1].transferNumber() == transfers[i-1].transferNumber() {
			start--
		}
		batches = append(batches[:len(batches)-(i-start)], batch{transfers[start:i], e})
	}
	return batches
}

// summariseExchanges returns the rank's number in the group, and its exchanges by the number of the peer.
func summariseExchanges(transfers []entry) (self int, exchanges map[int]Exchange) {
	// batchOfPeer holds the batch that each exchange waits in.
	batchOfPeer := map[int]int{}
	for at, batch := range batchesOf(transfers) {
		for _, e := range batch.entries {
			match := transferName().FindStringSubmatch(e.name())
			if match == nil {
				continue
			}
			if exchanges == nil {
				exchanges = map[int]Exchange{}
			}
			self, _ = strconv.Atoi(match[2])
			peer, _ := strconv.Atoi(match[3])
			exchange := exchanges[peer]
			count, next := &exchange.Sent, &exchange.Send
			if match[1] == "recv" {
				count, next = &exchange.Received, &exchange.Receive
			}
			waitsIn, waits := batchOfPeer[peer]
			switch {
			case batch.last.done():
				*count++
				exchange.Send, exchange.Receive = nil, nil
				delete(batchOfPeer, peer)
			case *next == nil && (!waits || waitsIn == at):
				call := e.operation(false)
				call.Reached, call.Large = batch.last["state"] == "started", e.bytes() > bufferedBytes
				*next, batchOfPeer[peer] = &call, at
			}
			exchanges[peer] = exchange
		}
	}
	return self, exchanges
}

// needs returns the call of an exchange that cannot finish until the peer gets past the batch that it is in, or nil.
// countable is set if both records hold all the ranks' calls.
func (e Exchange) needs(peer Exchange, countable bool) *Operation {
	// A small message that is still queued behind a long kernel may have no need of the peer any more.
	unbuffered := func(call *Operation) bool { return call.Large || call.Reached }
	switch {
	case e.Receive != nil && peer.Send == nil && (unbuffered(e.Receive) || countable && peer.Sent <= e.Received):
		return e.Receive
	case e.Send != nil && peer.Receive == nil && unbuffered(e.Send):
		return e.Send
	}
	return nil
}

// pairTransfers returns whom the group's sends and receives wait for, and the pairs of ranks that wait for each other.
//
// Only such a pair proves a hang, since the calls between two ranks run in order. Any other wait
// is a guess: its rank may have posted the call early, and wait for a long kernel.
func (g *processGroup) pairTransfers() (waits []evidence.Wait, faults []evidence.Fault) {
	rankOf := slices.Collect(g.members.All())
	for rank, view := range g.views {
		// A group need not number its members in rising order.
		if view.Exchanges != nil && view.Self < len(rankOf) {
			rankOf[view.Self] = rank
		}
	}
	for _, rank := range slices.Sorted(maps.Keys(g.views)) {
		view := g.views[rank]
		for _, number := range slices.Sorted(maps.Keys(view.Exchanges)) {
			if number < 0 || number >= len(rankOf) || rankOf[number] == rank {
				continue
			}
			peer := rankOf[number]
			peerView, recorded := g.views[peer]
			ours, theirs, countable := view.Exchanges[number], peerView.Exchanges[view.Self], !view.Wrapped && !peerView.Wrapped
			call, back := ours.needs(theirs, countable), theirs.needs(ours, countable)
			if !recorded || call == nil {
				continue
			}
			waits = append(waits, evidence.Wait{
				Ranks: nodeset.Of(rank), Kind: job.WaitMessage, Target: g.target(call), For: nodeset.Of(peer), Guessed: back == nil,
			})
			if back != nil && rank < peer && len(faults) < maxNotes {
				pair := []evidence.Party{{Ranks: nodeset.Of(rank), Operation: g.operation(call)}, {Ranks: nodeset.Of(peer), Operation: g.operation(back)}}
				faults = append(faults, evidence.Fault{Kind: evidence.Mismatch, Reason: evidence.WaitForEachOther, Parties: pair})
			}
		}
	}
	return waits, faults
}
