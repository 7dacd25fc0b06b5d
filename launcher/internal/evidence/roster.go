package evidence

import (
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
)

// maxRanks bounds a world size, which comes from the job's own environment.
const maxRanks = 1 << 24

// Roster remembers where ranks were seen, so that one is called gone only on evidence.
type Roster struct {
	seen map[int]Process
	died nodeset.Set
}

// Search says how thoroughly a sample looked for the ranks.
type Search struct {
	// Answered holds the nodes that did.
	Answered map[string]bool
	// Complete is set if the nodes that were asked should hold every rank.
	Complete bool
	// Starting is set if the launcher may have yet to start some of them.
	Starting bool
	// Candidates is set if they have processes that may yet turn out to be the missing ranks.
	Candidates bool
	// Launched is the number of ranks that the launch line asks for, or zero.
	Launched int
	// Died holds the ranks whose end the launcher has reported since the last sample.
	Died nodeset.Set
}

// Account fills in the size of the job, and what became of the ranks that the sample lacks.
func (r *Roster) Account(sample *Sample, search Search) {
	present := r.note(sample)
	r.died = nodeset.Union(r.died, search.Died).Minus(present)
	if sample.Unnumbered {
		return
	}
	// Some launchers tell a rank its number, but not how many there are.
	if sample.WorldSize == 0 && !present.Empty() && present.Minus(nodeset.Range(0, search.Launched-1)).Empty() {
		sample.WorldSize = search.Launched
	}
	sample.WorldSize = min(sample.WorldSize, maxRanks)

	down := map[string]bool{}
	for _, host := range sample.Down {
		down[host] = true
	}
	allAnswered := len(sample.Unreachable) == 0 && sample.SchedulerError == ""
	onlyDownAreSilent := len(down) > 0 && len(down) == len(sample.Unreachable) && sample.SchedulerError == ""
	// Once start-up is over, every rank has been there.
	allStarted := !search.Starting || !slices.ContainsFunc(sample.Processes, stack.Process.StartsUp)
	var gone, stranded, unseen []int
	sample.LastSeen = map[int]Process{}
	for rank := range nodeset.Range(0, sample.WorldSize-1).Minus(present).All() {
		where, seen := r.seen[rank]
		if seen {
			sample.LastSeen[rank] = where
		}
		switch {
		case down[where.Host]:
			stranded = append(stranded, rank)
		case search.Candidates:
			unseen = append(unseen, rank)
		case seen && search.Answered[where.Host]:
			gone = append(gone, rank)
		case !seen && allAnswered && (search.Complete && allStarted || r.died.Contains(rank)):
			gone = append(gone, rank)
		case !seen && onlyDownAreSilent:
			stranded = append(stranded, rank)
		default:
			unseen = append(unseen, rank)
		}
	}
	sample.Gone, sample.Stranded, sample.Unseen = nodeset.Of(gone...), nodeset.Of(stranded...), nodeset.Of(unseen...)
}

// note remembers the ranks of a sample, and returns them.
func (r *Roster) note(sample *Sample) nodeset.Set {
	// A script may run one launch after another. A sample with no rank at all does not show that it has.
	sameLaunch := slices.ContainsFunc(sample.Processes, func(p stack.Process) bool {
		return r.seen[p.Rank] == Process{Host: p.Host, PID: p.PID}
	})
	if !sameLaunch && len(sample.Processes) > 0 {
		r.seen = make(map[int]Process, len(sample.Processes))
	}
	var present nodeset.Builder
	for _, process := range sample.Processes {
		present.Add(process.Rank)
		r.seen[process.Rank] = Process{Host: process.Host, PID: process.PID}
		sample.WorldSize = max(sample.WorldSize, process.WorldSize)
	}
	return present.Set()
}
