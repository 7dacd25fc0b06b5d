package fanout

import (
	"time"

	"rankwatch.example/rankwatch/launcher/internal/cluster"
)

const (
	// maxProbes is how many single nodes are tried, for one question, on a route where nothing has started.
	maxProbes = 4
	// refusalPause is the least time between two rounds of probes.
	refusalPause = 5 * time.Second
	maxPause     = 10 * time.Minute
)

// backoff waits a quarter of the time for which something has been failing.
type backoff struct{ since, due time.Time }

func (b *backoff) failed(now time.Time, atLeast time.Duration) {
	if b.since.IsZero() {
		b.since = now
	}
	b.due = now.Add(max(min(now.Sub(b.since)/4, maxPause), atLeast))
}

func (b backoff) isDue(now time.Time) bool { return !now.Before(b.due) }

// way is what the pool has learnt of one route. That to this machine has no route.
type way struct {
	// route is the one of routes that last got through. routes are the node's own and its fallbacks.
	route  cluster.Route
	routes []cluster.Route
	traits cluster.Traits // of route
	// works is set while an agent runs on it, and once a command has got through for this question.
	works bool
	// open counts its groups, and probes those of this question.
	open, probes int
	budget       *budget
	// refusal runs from the first command that did not get through to the next that does.
	refusal   backoff
	complaint string
}

func (p *Pool) wayTo(node Node) *way {
	key := routeKey(node)
	if p.ways[key] == nil {
		w := &way{}
		w.use(node.Route)
		w.budget = p.budgetFor(w.traits)
		for route := node.Route; route != nil; route = route.Traits().Fallback {
			w.routes = append(w.routes, route)
		}
		p.ways[key] = w
	}
	return p.ways[key]
}

func (w *way) use(route cluster.Route) {
	w.route = route
	if route != nil {
		w.traits = route.Traits()
	}
}

func (w *way) gotThrough(route cluster.Route) {
	w.use(route)
	w.works, w.refusal = true, backoff{}
}

// refused notes a command that started no agent, if none runs on the route at all. The first complaint says most.
func (w *way) refused(complaint string, now time.Time) {
	if !w.isFailing() {
		w.refusal, w.complaint = backoff{since: now}, complaint
	}
}

func (w *way) isFailing() bool { return !w.works && !w.refusal.since.IsZero() }

func (w *way) isSpent() bool {
	return w.traits.MaxStarts > 0 && w.budget.starts.Load() >= int64(w.traits.MaxStarts)
}

// isShut reports whether nothing more will be started on the way for this question.
func (w *way) isShut(now time.Time) bool {
	return w.isSpent() || w.isFailing() && w.open == 0 && (w.probes >= maxProbes || !w.refusal.isDue(now))
}

func (w *way) endQuestion(now time.Time) {
	if w.isFailing() && w.probes > 0 {
		w.refusal.failed(now, refusalPause)
	}
}
