package match

import (
	"slices"
	"strconv"
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
)

// This file turns the records' own values into those of the evidence.

func (r *records) groupOf(id GroupID) evidence.Group {
	g := r.groups[id]
	switch {
	case g == nil:
		return evidence.Group{Kind: evidence.MPIUnrecorded}
	case g.Parent == 0:
		return evidence.Group{Kind: evidence.MPIPredefined, Name: g.Name}
	case g.MadeBy == "MPI_File_open":
		return evidence.Group{Kind: evidence.MPIFile, Name: g.Name}
	case g.Name != "":
		return evidence.Group{Kind: evidence.MPICommunicator, Name: g.Name}
	}
	var path []string
	const maxDepth = 6
	for at := g; at != nil && at.Ordinal > 0 && len(path) < maxDepth; at = r.groups[at.Parent] {
		path = slices.Insert(path, 0, strconv.Itoa(at.Ordinal))
	}
	made := evidence.Group{Kind: evidence.MPICommunicator, Ordinals: strings.Join(path, "."), MadeBy: g.MadeBy}
	if strings.HasPrefix(g.MadeBy, "MPI_Win") {
		made.Kind = evidence.MPIWindow
	}
	return made
}

// operationOf leaves out the function of a message, so that it is the same for all ranks that wait for a like one.
func (r *records) operationOf(w wait) evidence.Operation {
	switch {
	case w.Kind == Send:
		return r.messageOf(evidence.Sending, w.route.label)
	case w.Kind != Collective:
		return r.messageOf(evidence.Receiving, w.route.label)
	case w.Function == finalize:
		return evidence.Operation{Name: finalize}
	}
	return evidence.Operation{Name: w.Function, Number: int64(w.Number), Group: r.groupOf(w.Group)}
}

func (r *records) messageOf(direction evidence.Direction, what label) evidence.Operation {
	return evidence.Operation{Direction: direction, Tag: what.tag, Group: r.groupOf(what.group)}
}

// waiter returns the rank of a step, with its partner as the peer.
func (r *records) waiter(s step) evidence.Party {
	return evidence.Party{Ranks: nodeset.Of(s.rank), Operation: r.operationOf(s.wait), Peer: s.partner, AnyPeer: s.route.from == Any}
}

func (r *records) sender(way route) evidence.Party {
	return evidence.Party{Ranks: nodeset.Of(way.from), Operation: r.messageOf(evidence.Sending, way.label), Peer: way.to}
}

func (r *records) receiver(way route) evidence.Party {
	return evidence.Party{Ranks: nodeset.Of(way.to), Operation: r.messageOf(evidence.Receiving, way.label), Peer: way.from, AnyPeer: way.from == Any}
}

func mismatch(ranks nodeset.Set, reason evidence.Reason, parties ...evidence.Party) evidence.Fault {
	return evidence.Fault{Kind: evidence.Mismatch, Ranks: ranks, Reason: reason, Parties: parties}
}
