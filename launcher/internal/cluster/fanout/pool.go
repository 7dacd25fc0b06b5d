// Package fanout puts one question to agents on many nodes, through a bounded
// number of the scheduler's steps or remote shells. A dead node costs only its own answer.
//
// Nodes start in a few groups, each behind one channel. A group that fails is split until the
// node at fault is alone (launch.go). A route on which nothing at all starts is only probed,
// and ever more rarely (way.go).
package fanout

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/node/agent"
	"rankwatch.example/rankwatch/launcher/internal/node/reach"
)

// maxMisses is how many questions a running agent may leave unanswered before it is replaced.
const maxMisses = 2

// answerDelays is how many times pingDelay a running agent has for its answer before its node is pinged.
const answerDelays = 3

// Failure is why a node gave no answer.
type Failure struct {
	Reason string
	// Down is set where the node itself is at fault, and not the way to it.
	Down bool
	// Refused is set where no command at all gets through on the way to the node.
	Refused bool
}

// Pool keeps one agent on each node that it has been asked about.
type Pool struct {
	// Warn, if it is set before the first question, gets a line when the pool has to stop starting agents.
	Warn func(line string)

	dial dialer
	ping func(ctx context.Context, hosts []string, port int) map[string]reach.Ping
	now  func() time.Time
	// A group waits stragglerTimeout for its last agent after its first. Those that
	// have not come pingDelay after its start are pinged.
	stragglerTimeout, pingDelay time.Duration
	switchboard                 switchboard

	asking  sync.Mutex // one question at a time
	mu      sync.Mutex
	changed chan struct{}
	closing sync.WaitGroup
	peers   map[string]*peer
	groups  map[*group]bool
	ways    map[string]*way
	// number is the current question's, and launches counts those made for it.
	number, launches int
	opened           int // groups, ever
	closed           bool
	second           *Pool
	// budgets holds each job's budget, and is shared with the second pool.
	budgets *sync.Map
}

// peer is what the pool knows of one node.
type peer struct {
	Node
	way     *way
	group   *group // nil while no agent runs or starts
	greeted bool
	// pinged is set once it has been late, for its launch or for this question. offline is set if the ping failed.
	pinged, offline bool
	ship            bool
	// splits counts the groups that failed it in this question, and suspectIn numbers the last of them.
	splits, suspectIn int
	// failure is set once it has failed alone. It is then launched again only when retry is due.
	failure *Failure
	retry   backoff
	misses  int
	asked   int // the number of the last question sent to it
	pieces  []byte
	answer  *answer
}

// NewPool returns a pool with no agents yet.
func NewPool() *Pool {
	p := &Pool{
		ping: reach.PingAll, now: time.Now, stragglerTimeout: 4 * time.Second, pingDelay: time.Second,
		changed: make(chan struct{}, 1), peers: map[string]*peer{}, groups: map[*group]bool{}, ways: map[string]*way{},
		budgets: &sync.Map{},
	}
	p.dial = func(nodes []Node, ship bool, heard func(line), ended func(string)) channel {
		if !nodes[0].Local() && nodes[0].Route.Traits().CallsBack {
			return p.switchboard.dial(nodes, ship, heard, ended)
		}
		return dial(nodes, ship, heard, ended)
	}
	return p
}

// Second returns a pool for a second agent on a node, which comes by another route. It is closed with this one.
func (p *Pool) Second() *Pool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.second == nil {
		p.second = NewPool()
		p.second.budgets, p.second.closed = p.budgets, p.closed
	}
	return p.second
}

// Close ends all agents.
func (p *Pool) Close() {
	p.mu.Lock()
	if p.second != nil {
		p.closing.Go(p.second.Close)
	}
	p.closed = true
	for g := range p.groups {
		p.drop(g)
	}
	p.mu.Unlock()
	p.closing.Wait()
	p.switchboard.close()
}

// Ask returns each node's reply or failure within the timeout. It does not wait
// for a node that missed the last question, unless there is no other.
func (p *Pool) Ask(ctx context.Context, nodes []Node, request agent.Request, timeout time.Duration) (map[string]agent.Reply, map[string]Failure) {
	p.asking.Lock()
	defer p.asking.Unlock()
	waiting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.number, p.launches = p.number+1, 0
	// Agents give up a little earlier, so that what they have still arrives.
	q := question{Number: p.number, Seconds: 0.8 * timeout.Seconds(), Request: request}
	peers := p.enrol(nodes)
	awaited := slices.DeleteFunc(slices.Clone(peers), func(e *peer) bool { return e.misses > 0 })
	if !slices.ContainsFunc(awaited, func(e *peer) bool { return !e.Local() }) {
		awaited = slices.Clone(peers)
	}
	overdue := false
	defer time.AfterFunc(answerDelays*p.pingDelay, func() { p.update(func() { overdue = true }) }).Stop()
	for first := true; !p.closed; first = false {
		p.launch(peers, first)
		p.send(peers, q)
		p.pingStragglers(waiting, peers, overdue)
		awaited = slices.DeleteFunc(awaited, func(e *peer) bool { return e.answer != nil || e.offline || p.givenUp(e) })
		if len(awaited) == 0 || !p.awaitChange(waiting) {
			break
		}
	}
	return p.collect(peers, timeout, ctx.Err() != nil)
}

func (p *Pool) awaitChange(ctx context.Context) bool {
	p.mu.Unlock()
	defer p.mu.Lock()
	select {
	case <-p.changed:
		return true
	case <-ctx.Done():
		return false
	}
}

// update makes a change from outside a question, and wakes the question.
func (p *Pool) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

// enrol readies the nodes, and the ways to them, for a new question.
func (p *Pool) enrol(nodes []Node) []*peer {
	peers := make([]*peer, len(nodes))
	for i, node := range nodes {
		e, way := p.peers[node.Name], p.wayTo(node)
		if e == nil || e.way != way {
			// Its agent came by another way, such as a job that has ended.
			if e != nil && e.group != nil {
				p.drop(e.group)
			}
			e = &peer{Node: node, way: way}
			p.peers[node.Name] = e
		}
		peers[i] = e
		e.answer, e.splits, e.suspectIn = nil, 0, 0
		e.pinged, e.offline = e.pinged && !e.greeted, false
	}
	for _, way := range p.ways {
		way.works, way.probes = false, 0
	}
	for _, e := range p.peers {
		e.way.works = e.way.works || e.group != nil && e.greeted
	}
	return peers
}

func (p *Pool) givenUp(e *peer) bool {
	if e.group != nil {
		return false
	}
	return e.failure != nil || e.splits >= maxSplits || p.launches >= maxLaunches || e.way.isShut(p.now())
}

func (p *Pool) collect(peers []*peer, timeout time.Duration, cancelled bool) (map[string]agent.Reply, map[string]Failure) {
	replies, failures := map[string]agent.Reply{}, map[string]Failure{}
	for _, e := range peers {
		if e.answer != nil {
			replies[e.Name], e.answer = e.answer.Reply, nil
			continue
		}
		failures[e.Name] = e.whySilent(timeout)
		p.warnIfSpent(e)
		if !cancelled {
			e.misses++
		}
	}
	for _, way := range p.ways {
		way.endQuestion(p.now())
	}
	// Only a new launch tells a dead node from a slow agent. Where none is left, the group's other agents would be lost too.
	for _, e := range peers {
		if e.group != nil && e.greeted && e.misses >= maxMisses && !e.way.isSpent() {
			p.split(e.group, func(e *peer) bool { return e.misses > 0 })
		}
	}
	return replies, failures
}

func (e *peer) whySilent(timeout time.Duration) Failure {
	switch {
	case e.failure != nil:
		return *e.failure
	case e.offline:
		return offlineFailure
	case e.group == nil && e.way.isSpent():
		return Failure{Reason: "rankwatch has started all the steps that it allows itself, and leaves the rest to the job", Refused: true}
	case e.group == nil && e.way.complaint != "":
		refused := e.way.isFailing() && !e.way.route.BlamesNode(e.way.complaint)
		return Failure{Reason: "no agent could be started: " + e.way.complaint, Refused: refused}
	case e.misses > 0:
		return Failure{Reason: "still no answer"}
	}
	return Failure{Reason: "no answer within " + text.Duration(timeout)}
}

// send asks each group once all its agents run: srun passes no input before that.
func (p *Pool) send(peers []*peer, q question) {
	due := map[*group][]*peer{}
	for _, e := range peers {
		if e.group != nil && e.asked != q.Number {
			due[e.group] = append(due[e.group], e)
		}
	}
	for g, members := range due {
		if !g.ready() {
			continue
		}
		q.Nodes = nil
		for _, e := range members {
			e.asked = q.Number
			if len(members) < len(g.peers) {
				q.Nodes = append(q.Nodes, e.Name)
			}
		}
		encoded, _ := json.Marshal(q)
		g.channel.send(append(encoded, '\n'))
	}
}

// hear takes in one line from a group's channel.
func (p *Pool) hear(g *group, l line) {
	e := p.peers[l.node]
	if e == nil || e.group != g {
		return
	}
	switch {
	case l.kind == hello && l.payload == build():
		p.greet(g, e)
	case (l.kind == hello || l.kind == absent) && !g.ship:
		// Where one node lacks the binary, the others are likely to.
		for _, member := range g.peers {
			member.ship = true
		}
		g.way.gotThrough(g.route)
		p.drop(g)
	case l.kind == failed:
		e.group = nil
		e.fail(Failure{Reason: l.payload, Down: g.route.BlamesNode(l.payload)}, p.now(), 0)
	case l.kind == part && len(e.pieces) < maxAnswer:
		e.pieces = append(e.pieces, l.payload...)
		p.promptSoon(g)
	case l.kind == last:
		a, err := decodeAnswer(append(e.pieces, l.payload...))
		e.pieces = nil
		if err != nil {
			return
		}
		e.misses = 0
		if a.Number == p.number {
			e.answer = &a
		}
	}
}

func (e *peer) fail(failure Failure, now time.Time, atLeast time.Duration) {
	e.failure = &failure
	e.retry.failed(now, atLeast)
}
