package fanout

import (
	"context"
	"slices"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/cluster"
)

const (
	// Nodes start in firstGroups groups. One that fails is split splitWays ways,
	// until there are maxChannels.
	firstGroups, splitWays, maxChannels = 16, 4, 128
	// maxLaunches bounds the groups of one question, where a group can hold many nodes.
	maxLaunches = 256
	// maxSplits is how often a node is put in a smaller group for one question.
	maxSplits = 12
	// offlinePause is how long a node that failed a ping is left out. A command for it would hang about as long.
	offlinePause = 10 * time.Second
)

// group is the nodes behind one channel.
type group struct {
	number  int
	way     *way
	route   cluster.Route
	channel channel
	peers   []*peer
	ship    bool
	// greeted is set once any of its agents runs, and overdue once pingDelay has passed.
	greeted, overdue bool
	// prompting is set while a prompt is due.
	prompting bool
}

func (g *group) ready() bool {
	return !slices.ContainsFunc(g.peers, func(e *peer) bool { return e.group == g && !e.greeted })
}

// kind is equal for nodes that may share a group. Suspects of different groups stay
// apart, since mixing and splitting them could give the same groups again.
type kind struct {
	way                  *way
	ship, failed, missed bool
	suspectIn            int
}

// launch starts agents where none runs. With retry, nodes that have failed alone
// get another try if theirs is due, apart from the others.
func (p *Pool) launch(peers []*peer, retry bool) {
	var order []kind
	waiting := map[kind][]*peer{}
	for _, e := range peers {
		due := retry && e.failure != nil && e.retry.isDue(p.now()) && !e.way.isShut(p.now())
		if e.group != nil || e.answer != nil || p.givenUp(e) && !due {
			continue
		}
		k := kind{e.way, e.ship, e.failure != nil, e.misses > 0, e.suspectIn}
		if waiting[k] == nil {
			order = append(order, k)
		}
		waiting[k] = append(waiting[k], e)
	}
	for _, k := range order {
		if k.way.isFailing() {
			p.probe(k.way, waiting[k])
			continue
		}
		for _, members := range p.divide(k.way, waiting[k]) {
			if !k.way.isSpent() {
				p.open(members, k.way.route)
			}
		}
	}
}

// probe tries one node after another, on the route and its fallbacks in turn.
func (p *Pool) probe(w *way, waiting []*peer) {
	if w.open == 0 && !w.isShut(p.now()) {
		at := (p.opened * 7919) % len(waiting) // a large prime spreads the probes over the nodes
		p.open(waiting[at:at+1], w.routes[w.probes%len(w.routes)])
		w.probes++
	}
}

// divide puts nodes of one kind into the groups that are to start now.
func (p *Pool) divide(w *way, waiting []*peer) [][]*peer {
	traits := w.traits
	switch {
	case traits.Everywhere:
		return [][]*peer{waiting}
	case !traits.TakesMany():
		if !w.works {
			waiting = waiting[:min(len(waiting), max(firstGroups-w.open, 0))]
		}
		return slices.Collect(slices.Chunk(waiting, 1))
	}
	count := firstGroups
	if waiting[0].splits > 0 && len(waiting) > 2*splitWays {
		count = splitWays
	}
	count = max(1, min(count, maxChannels-len(p.groups)))
	return slices.Collect(slices.Chunk(waiting, (len(waiting)+count-1)/count))
}

func (p *Pool) open(members []*peer, route cluster.Route) {
	p.opened++
	g := &group{number: p.opened, way: members[0].way, route: route, peers: members, ship: members[0].ship}
	nodes := make([]Node, len(members))
	for i, e := range members {
		nodes[i] = Node{Name: e.Name, Route: route}
		e.group, e.greeted, e.pinged, e.asked, e.pieces = g, false, false, 0, nil
	}
	p.groups[g] = true
	g.way.open++
	g.way.budget.starts.Add(1)
	if g.way.traits.TakesMany() {
		p.launches++
	}
	g.channel = p.dial(nodes, g.ship,
		func(l line) { p.updateGroup(g, func() { p.hear(g, l) }) },
		func(reason string) { p.updateGroup(g, func() { p.ended(g, reason) }) })
	time.AfterFunc(p.pingDelay, func() { p.updateGroup(g, func() { g.overdue = true }) })
}

// updateGroup ignores news of a group that has been dropped.
func (p *Pool) updateGroup(g *group, change func()) {
	p.update(func() {
		if p.groups[g] {
			change()
		}
	})
}

func (p *Pool) greet(g *group, e *peer) {
	e.greeted, e.failure, e.retry = true, nil, backoff{}
	g.way.gotThrough(g.route)
	first := !g.greeted
	g.greeted = true
	// A command that starts everywhere cannot be split; its channel fails the nodes that stay away.
	if !first || g.way.traits.Everywhere {
		return
	}
	time.AfterFunc(p.stragglerTimeout, func() {
		p.updateGroup(g, func() {
			if !g.ready() {
				p.split(g, func(e *peer) bool { return !e.greeted })
			}
		})
	})
}

// pingStragglers finds nodes that are cut off long before their route gives up on them.
// A node whose agent is not late is pinged with them, to show that pings get through.
func (p *Pool) pingStragglers(ctx context.Context, peers []*peer, answersOverdue bool) {
	late, controls := map[*way][]*peer{}, map[*way]string{}
	for _, e := range peers {
		switch {
		case e.group == nil:
		case e.answer != nil || e.greeted && (!answersOverdue || e.asked != p.number):
			controls[e.way] = e.Name
		case !e.pinged && e.failure == nil && (e.greeted || e.group.overdue):
			late[e.way] = append(late[e.way], e)
		}
	}
	for w, stragglers := range late {
		control, port := controls[w], w.traits.Port
		if control == "" || port == 0 {
			continue
		}
		hosts := []string{control}
		for _, e := range stragglers {
			e.pinged, hosts = true, append(hosts, e.Name)
		}
		go func() {
			pings := p.ping(ctx, hosts, port)
			p.update(func() {
				for _, e := range stragglers {
					ping := pings[e.Name]
					if ctx.Err() == nil && pings[control].Answered && len(ping.Addresses) > 0 && !ping.Answered {
						p.leaveOffline(e)
					}
				}
			})
		}()
	}
}

var offlineFailure = Failure{Reason: "a connection to it timed out", Down: true}

// leaveOffline stops waiting for a node. An agent that runs there is kept, as the outage may pass.
func (p *Pool) leaveOffline(e *peer) {
	if e.group != nil && e.greeted {
		e.offline = true
		return
	}
	e.fail(offlineFailure, p.now(), offlinePause)
	if e.group != nil {
		p.split(e.group, func(*peer) bool { return false })
	}
}

// ended takes in that a group's channel has closed by itself.
func (p *Pool) ended(g *group, reason string) {
	alone := len(g.peers) == 1
	down := g.route != nil && g.route.BlamesNode(reason)
	switch {
	case alone && (down || g.way.works || g.route == nil):
		g.peers[0].fail(Failure{Reason: reason, Down: down}, p.now(), 0)
	case g.way.works:
		g.way.complaint = reason
	default:
		g.way.refused(reason, p.now())
	}
	healthy := g.ready()
	p.split(g, func(e *peer) bool { return healthy || !e.greeted })
}

// split closes a group, so that its suspect nodes are launched apart from the rest.
func (p *Pool) split(g *group, suspect func(*peer) bool) {
	for _, e := range g.peers {
		if e.group == g && suspect(e) {
			e.splits, e.suspectIn = e.splits+1, g.number
		}
	}
	p.drop(g)
}

func (p *Pool) drop(g *group) {
	started := g.ready()
	for _, e := range g.peers {
		if e.group == g {
			e.group = nil
		}
	}
	delete(p.groups, g)
	g.way.open--
	p.closing.Go(func() { g.channel.close(started) })
}
