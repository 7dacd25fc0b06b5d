package fanout

import (
	"fmt"
	"sync/atomic"

	"rankwatch.example/rankwatch/launcher/internal/cluster"
)

// budget counts the commands that were ever started in one job, for cluster.Traits.MaxStarts.
type budget struct {
	starts atomic.Int64
	warned atomic.Bool
}

// budgetFor returns the budget of a new way. All ways into one job share it, those of second agents too,
// because Slurm numbers the steps of all components of a heterogeneous job with one counter.
func (p *Pool) budgetFor(traits cluster.Traits) *budget {
	shared, _ := p.budgets.LoadOrStore(traits.Job, &budget{})
	return shared.(*budget)
}

// warnIfSpent tells the user when a spent budget first leaves a node without an agent.
func (p *Pool) warnIfSpent(e *peer) {
	if p.Warn == nil || e.group != nil || !e.way.isSpent() || e.way.budget.warned.Swap(true) {
		return
	}
	p.Warn(fmt.Sprintf("rankwatch has started the %d job steps that it allows itself, and leaves the rest to the job. "+
		"The job runs on, but a hang may now go unnoticed; if it seems stuck, look at it with rankwatch dump --job JOB", e.way.traits.MaxStarts))
}
