// Package graph holds the one wait-for graph. Stacks, the kernel, the job's output, flight
// records, NCCL and the record of MPI calls all add their waits to it, and it follows them to
// the ranks at their end. No other code chooses suspects.
package graph

import (
	"cmp"
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
)

// Wait is an edge of the graph, with the source that saw it.
type Wait struct {
	evidence.Wait
	Source evidence.Source
}

// Recorded reports whether the wait was read from a library's or the kernel's own books.
func (w Wait) Recorded() bool { return w.Source != evidence.Stacks && !w.Guessed }

// Ends returns who waits, and for whom.
func (w Wait) Ends() (ranks, waitsFor nodeset.Set) { return w.Ranks, w.For }

// Fault is a fault, with the source that saw it.
type Fault struct {
	evidence.Fault
	Source evidence.Source
}

// Graph is who waits for whom at one moment.
type Graph struct {
	// Waits holds those of the most ranks first. A guess is left out where a record says more.
	Waits  []Wait
	Faults []Fault
	// Notes are what the collectives show, where that blames nobody.
	Notes []evidence.Note
}

// New joins the observations of one moment.
func New(observations ...evidence.Observation) Graph {
	var g Graph
	for _, observation := range observations {
		waits, faults := slices.Clip(observation.Waits), slices.Clip(observation.Faults)
		for _, group := range observation.Collectives {
			found := compare(group)
			waits, faults = append(waits, found.Waits...), append(faults, found.Faults...)
			g.Notes = append(g.Notes, found.Notes...)
		}
		g.Waits = slices.Grow(g.Waits, len(waits))
		for _, wait := range waits {
			g.Waits = append(g.Waits, Wait{wait, observation.Source})
		}
		for _, fault := range faults {
			g.Faults = append(g.Faults, Fault{fault, observation.Source})
		}
	}
	g.dropGuesses()
	slices.SortStableFunc(g.Waits, func(a, b Wait) int {
		return cmp.Or(b.Ranks.Len()-a.Ranks.Len(), a.Ranks.First()-b.Ranks.First())
	})
	return g
}

// dropGuesses takes a rank out of a guessed wait if a record says what it waits for. Where the
// record names no rank and the guess does, as in a receive from any source, both stay.
func (g *Graph) dropGuesses() {
	recorded := g.Waiting(Wait.Recorded)
	pointed := g.Waiting(func(w Wait) bool { return w.Recorded() && !w.For.Empty() })
	var informed Graph
	for _, wait := range g.Waits {
		if wait.Guessed && wait.Source != evidence.Stacks && !wait.For.Empty() {
			informed.Waits = append(informed.Waits, wait)
		}
	}
	for i, wait := range g.Waits {
		if wait.Source == evidence.Stacks {
			// Another source's guess at the same ranks can also say which message is missing.
			wait.Ranks = wait.Ranks.Minus(informed.Waiting(func(w Wait) bool { return w.For.Equal(wait.For) }))
		}
		switch {
		case wait.Recorded():
		case wait.For.Empty():
			g.Waits[i].Ranks = wait.Ranks.Minus(recorded)
		default:
			g.Waits[i].Ranks = wait.Ranks.Minus(pointed)
		}
	}
	g.Waits = slices.DeleteFunc(g.Waits, func(w Wait) bool { return w.Ranks.Empty() })
}

// Waiting returns the ranks that are in a wait of the wanted sort.
func (g Graph) Waiting(wanted func(Wait) bool) nodeset.Set {
	var ranks nodeset.Builder
	for _, wait := range g.Waits {
		if wanted(wait) {
			ranks.AddSet(wait.Ranks)
		}
	}
	return ranks.Set()
}

// FaultsOf returns the faults of the given kinds.
func (g Graph) FaultsOf(kinds ...evidence.FaultKind) []Fault {
	return slices.DeleteFunc(slices.Clone(g.Faults), func(f Fault) bool { return !slices.Contains(kinds, f.Kind) })
}

// Circular reports whether the chain of waits comes back to one that it has passed.
func (g Graph) Circular() bool {
	_, circular := Chain(g.Waits, Wait.Ends)
	return circular
}

// Chain follows the first wait for other ranks from rank to rank, to its end. It reports whether it has
// instead come back to a wait that it had passed. The waits are a graph's, or those that a report has kept of one.
func Chain[W any](waits []W, ends func(W) (ranks, waitsFor nodeset.Set)) (chain []*W, circular bool) {
	awaited := func(wait W) nodeset.Set {
		_, waitsFor := ends(wait)
		return waitsFor
	}
	// A rank's wait for other ranks is the one to follow.
	waitOf := make(map[int]int, len(waits))
	for i, wait := range waits {
		ranks, waitsFor := ends(wait)
		for rank := range ranks.All() {
			earlier, has := waitOf[rank]
			if !has || awaited(waits[earlier]).Empty() && !waitsFor.Empty() {
				waitOf[rank] = i
			}
		}
	}
	passed := make([]bool, len(waits))
	next := slices.IndexFunc(waits, func(w W) bool { return !awaited(w).Empty() })
	found := next >= 0
	for found && !passed[next] {
		passed[next] = true
		chain = append(chain, &waits[next])
		next, found = waitOf[awaited(waits[next]).First()]
	}
	return chain, found
}
