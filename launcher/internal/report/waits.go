package report

import (
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/judge"
	"rankwatch.example/rankwatch/launcher/internal/judge/graph"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/model/record"
	"rankwatch.example/rankwatch/launcher/internal/report/phrase"
)

func waitsOf(f judge.Finding) []record.Wait {
	if f.Verdict == job.Progress {
		return nil // they last a moment
	}
	waits := make([]record.Wait, len(f.Graph.Waits))
	// Thousands of waits may share a target, and then share its words too.
	worded := map[*evidence.Target]string{}
	for i, wait := range f.Graph.Waits {
		if worded[wait.Target] == "" {
			worded[wait.Target] = phrase.Target(wait.Target)
		}
		waits[i] = record.Wait{Ranks: wait.Ranks, Kind: wait.Kind, Target: worded[wait.Target], WaitsFor: wait.For, Source: phrase.Source(wait.Source)}
		if wait.Target != nil {
			waits[i].Holder = wait.Target.Holder
		}
	}
	return waits
}

func chainOf(waits []record.Wait) (chain []*record.Wait, circular bool) {
	return graph.Chain(waits, func(w record.Wait) (ranks, waitsFor nodeset.Set) { return w.Ranks, w.WaitsFor })
}

func ranksOfWaits(waits []*record.Wait) nodeset.Set {
	return nodeset.UnionOf(waits, func(w *record.Wait) nodeset.Set { return w.Ranks })
}

// isFrom reads a wait's source back from the name that it has in JSON.
func isFrom(wait *record.Wait, source evidence.Source) bool {
	return wait.Source == phrase.Source(source)
}

// waitLines follows the chain of waits to its end in at most limit lines, and fills any room
// that is left with other waits. What only the stacks show, the lines of the groups have said.
func waitLines(d record.Diagnosis, limit int) []string {
	chain, circular := chainOf(d.Waits)
	saysNothingNew := func(w *record.Wait) bool { return isFrom(w, evidence.Stacks) || isFrom(w, evidence.Output) }
	inChain := ranksOfWaits(chain)
	chain = slices.DeleteFunc(chain, saysNothingNew)

	var lines []string
	for i, wait := range chain {
		switch {
		case len(chain) <= limit || i < limit-2 || i == len(chain)-1:
			lines = append(lines, waitLine(wait))
		case i == limit-2:
			lines = append(lines, "and so on, through "+text.Count(len(chain)-limit+1, "more wait"))
		}
	}
	if circular && len(lines) > 1 {
		lines[len(lines)-1] += ", which closes the circle"
	}
	for _, wait := range d.Waits {
		if len(lines) == limit {
			break
		}
		if !saysNothingNew(&wait) && !nodeset.Overlap(wait.Ranks, inChain) {
			lines = append(lines, waitLine(&wait))
		}
	}
	return lines
}

func waitLine(wait *record.Wait) string {
	line := verb(wait.Ranks, "waits", "wait") + " for "
	if !wait.WaitsFor.Empty() {
		line += wait.WaitsFor.Named() + ": "
	}
	return line + wait.Target
}
