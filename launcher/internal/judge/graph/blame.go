package graph

import (
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
)

// Basis is the sort of evidence on which ranks are blamed.
type Basis string

// The bases, besides the kinds of fault.
const (
	// WaitedFor is for ranks that others wait for, and that wait for no rank themselves.
	WaitedFor Basis = "waited for"
	// Circle is for the smaller of two parties that wait for each other.
	Circle Basis = "circle"
)

// Blame is the ranks that the graph singles out. Its zero value singles out none.
type Blame struct {
	Basis Basis
	// Suspects do not overlap.
	Suspects []Suspect
}

// Suspect is some ranks, and why they are blamed.
type Suspect struct {
	Ranks  nodeset.Set
	Source evidence.Source
	// They have this fault, or this wait is for them. Neither is set for the rest of very many suspects.
	Fault *evidence.Fault
	Wait  *evidence.Wait
	// InCircle is set if Wait is their own instead, for the ranks that wait for them.
	InCircle bool
}

// Ranks returns all suspects.
func (b Blame) Ranks() nodeset.Set {
	return nodeset.UnionOf(b.Suspects, func(s Suspect) nodeset.Set { return s.Ranks })
}

// directFaults are in the order in which they count. Each can cause those after it: a stopped
// rank makes its peers fail, and a failed one leaves calls unmatched.
var directFaults = []evidence.FaultKind{
	evidence.Gone, evidence.Stopped, evidence.BrokenGPU, evidence.BrokenNode, evidence.Failed, evidence.Silent,
}

// Blame takes the strongest sort of evidence that there is, and only that.
func (g Graph) Blame() Blame {
	for _, kind := range directFaults {
		if blame := g.blameFaults(kind); blame.Suspects != nil {
			return blame
		}
	}
	// Where calls do not match and no side is the larger, the waits only follow from that.
	if len(g.FaultsOf(evidence.Mismatch)) > 0 {
		return g.blameFaults(evidence.Mismatch)
	}
	if blame := g.blameEnds(); blame.Suspects != nil {
		return blame
	}
	if blame := g.blameCircle(); blame.Suspects != nil {
		return blame
	}
	return g.blameOdd()
}

func (g Graph) blameFaults(kind evidence.FaultKind) Blame {
	var suspects []Suspect
	for _, fault := range g.FaultsOf(kind) {
		if !fault.Undated {
			suspects = append(suspects, Suspect{Ranks: fault.Ranks, Source: fault.Source, Fault: &fault.Fault})
		}
	}
	return newBlame(Basis(kind), suspects)
}

// blameOdd names ranks that differ from the rest, unless records show every rank's wait and blame none.
func (g Graph) blameOdd() Blame {
	explained := g.Waiting(func(w Wait) bool { return w.Recorded() && w.Source != evidence.Output && !w.For.Empty() })
	var suspects []Suspect
	for _, fault := range g.FaultsOf(evidence.Odd) {
		if fault.Source == evidence.Stacks {
			fault.Ranks = fault.Ranks.Minus(explained)
		}
		suspects = append(suspects, Suspect{Ranks: fault.Ranks, Source: fault.Source, Fault: &fault.Fault})
	}
	return newBlame(Basis(evidence.Odd), suspects)
}

// blameEnds names the ranks at which the waits end. A rank that is absent from one call because
// it waits in another is a victim.
func (g Graph) blameEnds() Blame {
	victims := g.Waiting(func(w Wait) bool { return !w.For.Empty() || w.Recorded() && w.Kind.Communicates() })
	// A record's reason says more than a guess's, so it comes first.
	var waits []Wait
	for _, wait := range g.Waits {
		if !wait.For.Minus(victims).Empty() {
			waits = append(waits, wait)
		}
	}
	slices.SortStableFunc(waits, func(a, b Wait) int { return precedence(a) - precedence(b) })
	var suspects []Suspect
	for _, wait := range waits {
		suspects = append(suspects, Suspect{Ranks: wait.For.Minus(victims), Source: wait.Source, Wait: &wait.Wait})
	}
	return newBlame(WaitedFor, suspects)
}

func precedence(w Wait) int {
	switch {
	case w.Recorded():
		return 0
	case w.Source == evidence.Stacks:
		return 1
	}
	return 2
}

// blameCircle names the smaller of two parties that wait for each other. In a longer circle, none stands out.
func (g Graph) blameCircle() Blame {
	pointed := slices.DeleteFunc(slices.Clone(g.Waits), func(w Wait) bool { return w.For.Empty() })
	if len(pointed) != 2 {
		return Blame{}
	}
	larger, smaller := pointed[0], pointed[1]
	if larger.Ranks.Len() == smaller.Ranks.Len() || !nodeset.Overlap(larger.Ranks, smaller.For) {
		return Blame{}
	}
	return newBlame(Circle, []Suspect{{Ranks: smaller.Ranks.Within(larger.For), Source: smaller.Source, Wait: &smaller.Wait, InCircle: true}})
}

// maxReasons bounds the suspects that keep a reason of their own, and so the time that Blame takes.
const maxReasons = 64

// newBlame gives each rank the first reason that names it.
func newBlame(basis Basis, candidates []Suspect) Blame {
	var blame Blame
	var named nodeset.Set
	for i, suspect := range candidates {
		if len(blame.Suspects) == maxReasons {
			rest := Suspect{Ranks: Blame{Suspects: candidates[i:]}.Ranks().Minus(named), Source: suspect.Source}
			blame.Suspects = append(blame.Suspects, rest)
			break
		}
		suspect.Ranks = suspect.Ranks.Minus(named)
		if !suspect.Ranks.Empty() {
			blame.Basis, blame.Suspects = basis, append(blame.Suspects, suspect)
			named = nodeset.Union(named, suspect.Ranks)
		}
	}
	return blame
}
