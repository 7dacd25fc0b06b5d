package fanout

import (
	"fmt"
	"sync/atomic"
)

// budget counts the commands that were ever started on a way, for cluster.Traits.MaxStarts.
type budget struct {
	starts atomic.Int64
	warned atomic.Bool
}

// budgetFor returns the budget of a new way. A node's second agent takes its steps from the same job as its first.
func (p *Pool) budgetFor(node Node) *budget {
	if p.first == nil {
		return &budget{}
	}
	p.first.mu.Lock()
	defer p.first.mu.Unlock()
	if known := p.first.peers[node.Name]; known != nil {
		return known.way.budget
	}
	return &budget{}
}

// warnIfSpent tells the user when a spent budget first leaves a node without an agent.
func (p *Pool) warnIfSpent(e *peer) {
	if p.Warn == nil || e.group != nil || !e.way.isSpent() || e.way.budget.warned.Swap(true) {
		return
	}
	p.Warn(fmt.Sprintf("rankwatch has started the %d job steps that it allows itself, and leaves the rest to the job. "+
		"The job runs on, but a hang may now go unnoticed; if it seems stuck, look at it with rankwatch dump --job JOB", e.way.traits.MaxStarts))
}
