package match

import (
	"cmp"
	"maps"
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
)

// records is all ranks' records, joined. Ranks are those of MPI_COMM_WORLD unless a name says local.
type records struct {
	size   int
	byRank map[int]*Record
	ranks  []int // rising
	groups map[GroupID]*group
	flows  map[route]*flow
	// inbound and outbound list each rank's flows, and alike those of one group and tag.
	inbound, outbound map[int][]*flow
	alike             map[label][]*flow
	// openWildcards counts the receives that may have taken any message which fits them.
	openWildcards map[route]uint64
	// miscounted is set if a rank received more than was sent to it: some calls go past the recorder.
	miscounted bool
}

// group is one group as all its members see it.
type group struct {
	*Group
	// members holds each member's own view, and byLocal its rank by its number in the group.
	members map[int]*Group
	byLocal map[int]int
	ranks   nodeset.Set
	// countsWhole is set if every member has a record, with all its channels.
	countsWhole bool
}

// label is what a message says of itself.
type label struct {
	group GroupID
	tag   int
}

// route is the way of a message.
type route struct {
	label
	from, to int
}

// flow is the counts at both ends of a route.
type flow struct {
	route
	sent, posted, settled, completed uint64
	// senderKnown and receiverKnown are set where that end's record holds the route.
	senderKnown, receiverKnown, unsure bool
}

func (f *flow) received() uint64 { return f.posted + f.settled }

// join indexes the records. It returns nil if they are not those of one MPI_COMM_WORLD.
func join(all []Record) *records {
	r := &records{
		byRank: map[int]*Record{}, groups: map[GroupID]*group{}, flows: map[route]*flow{}, openWildcards: map[route]uint64{},
		inbound: map[int][]*flow{}, outbound: map[int][]*flow{}, alike: map[label][]*flow{},
	}
	for i, record := range all {
		if r.byRank[record.Rank] != nil || record.Size != all[0].Size || record.Rank < 0 || record.Rank >= record.Size {
			return nil
		}
		r.size = record.Size
		if !record.Lost {
			r.byRank[record.Rank] = &all[i]
		}
	}
	r.ranks = slices.Sorted(maps.Keys(r.byRank))
	r.joinGroups()
	for _, rank := range r.ranks {
		for _, channel := range r.byRank[rank].Channels {
			r.addChannel(rank, channel)
		}
	}
	for _, f := range r.flows {
		if r.knowsSends(f.route) && f.completed+f.settled > f.sent {
			r.miscounted = true
		}
	}
	return r
}

func (r *records) joinGroups() {
	for _, rank := range r.ranks {
		views := r.byRank[rank].Groups
		for i, view := range views {
			if r.groups[view.ID] == nil {
				r.groups[view.ID] = &group{Group: &views[i], members: map[int]*Group{}, byLocal: map[int]int{}}
			}
			g := r.groups[view.ID]
			g.members[rank], g.byLocal[view.Rank] = &views[i], rank
		}
	}
	for id, g := range r.groups {
		// Members that disagree on who they are cannot be of one group.
		if len(g.byLocal) != len(g.members) || len(g.members) > g.Size {
			delete(r.groups, id)
			continue
		}
		g.ranks = nodeset.Of(slices.Collect(maps.Keys(g.members))...)
		g.countsWhole = g.isWhole()
		for rank, view := range g.members {
			g.countsWhole = g.countsWhole && !view.Unsure && r.byRank[rank].Omitted == nil
		}
	}
}

func (g *group) isWhole() bool { return len(g.members) == g.Size }

// rankOf translates a group's own number of a member. A wildcard stays one.
func (g *group) rankOf(local int) (rank int, known bool) {
	if g.ID == World || local == Any {
		return local, local < g.Size
	}
	rank, known = g.byLocal[local]
	return rank, known
}

func (r *records) addChannel(rank int, channel Channel) {
	g := r.groups[channel.Group]
	if g == nil {
		return
	}
	peer, known := g.rankOf(channel.Peer)
	if !known {
		return
	}
	in := route{label{channel.Group, channel.Tag}, peer, rank}
	if peer == Any || channel.Tag == Any {
		r.openWildcards[in] = channel.Posted - min(channel.Posted, channel.Settled)
		return
	}
	received := r.flow(in)
	received.posted, received.settled, received.completed, received.receiverKnown = channel.Posted, channel.Settled, channel.Completed, true
	sent := r.flow(route{in.label, rank, peer})
	sent.sent, sent.senderKnown = channel.Sent, true
	if channel.Unsure {
		received.unsure, sent.unsure = true, true
	}
}

// flow returns a route's counts, which start at zero.
func (r *records) flow(way route) *flow {
	f := r.flows[way]
	if f == nil {
		f = &flow{route: way}
		r.flows[way] = f
		r.inbound[way.to] = append(r.inbound[way.to], f)
		r.outbound[way.from] = append(r.outbound[way.from], f)
		r.alike[way.label] = append(r.alike[way.label], f)
	}
	return f
}

// knows reports whether a member's count of its messages with a peer is right, be it zero.
func (r *records) knows(rank, peer int, what label, listed bool) bool {
	g := r.groups[what.group]
	if g.members[rank] == nil || g.members[rank].Unsure {
		return false
	}
	local := Any
	if view := g.members[peer]; view != nil {
		local = view.Rank
	}
	return listed || !r.byRank[rank].Omitted.mayHold(local, what.tag)
}

func (r *records) knowsSends(way route) bool {
	f := cmp.Or(r.flows[way], &flow{})
	return !f.unsure && r.knows(way.from, way.to, way.label, f.senderKnown)
}

func (r *records) knowsReceives(way route) bool {
	f := cmp.Or(r.flows[way], &flow{})
	return !f.unsure && r.knows(way.to, way.from, way.label, f.receiverKnown)
}

// wildcardsOn counts the open wildcard receives that may take a route's messages.
func (r *records) wildcardsOn(way route) uint64 {
	omitted := r.byRank[way.to].Omitted
	if omitted != nil && omitted.Wildcards {
		return 1 << 32
	}
	anyTag := label{way.group, Any}
	return r.openWildcards[route{way.label, Any, way.to}] + r.openWildcards[route{anyTag, way.from, way.to}] + r.openWildcards[route{anyTag, Any, way.to}]
}

// isSurplus reports whether a route surely holds a message for which no receive has been posted.
func (r *records) isSurplus(f *flow) bool {
	return r.knowsSends(f.route) && r.knowsReceives(f.route) && f.sent > f.received()+r.wildcardsOn(f.route)
}
