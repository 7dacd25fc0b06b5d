package graph_test

import (
	"strings"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/judge/graph"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/report/phrase"
)

func set(text string) nodeset.Set {
	ranks, err := nodeset.Parse(text)
	if err != nil {
		panic(err)
	}
	return ranks
}

func waits(source evidence.Source, kind job.WaitKind, ranks, target, waitsFor string) evidence.Observation {
	named := &evidence.Target{Kind: evidence.ForCall, Operation: evidence.Operation{Name: target}}
	wait := evidence.Wait{Ranks: set(ranks), Kind: kind, Target: named, For: set(waitsFor), Guessed: source == evidence.Stacks}
	return evidence.Observation{Source: source, Waits: []evidence.Wait{wait}}
}

func fault(source evidence.Source, kind evidence.FaultKind, ranks string) evidence.Observation {
	return evidence.Observation{Source: source, Faults: []evidence.Fault{{Kind: kind, Ranks: set(ranks), Reason: evidence.Reason("is " + kind)}}}
}

func group(name string, places ...evidence.Place) evidence.Observation {
	named := evidence.Group{Kind: evidence.ProcessGroup, Name: name}
	return evidence.Observation{Source: evidence.FlightRecorder, Collectives: []evidence.Collectives{{Group: named, Members: set("0-3"), Places: places}}}
}

func in(ranks, call string, number int64) evidence.Place {
	return evidence.Place{Ranks: set(ranks), Entered: number, Calls: []evidence.Call{{Number: number, Name: call, Unfinished: true}}}
}

func after(ranks string, number int64) evidence.Place {
	return evidence.Place{Ranks: set(ranks), Entered: number}
}

func TestBlame(t *testing.T) {
	type seen = []evidence.Observation
	const stacks, kernel, calls = evidence.Stacks, evidence.Kernel, evidence.MPICalls
	for name, row := range map[string]struct {
		seen             seen
		suspects, reason string
	}{
		"a chain ends at the rank that waits for something else": {seen{
			waits(calls, job.WaitMessage, "0", "tag 7", "2"), waits(calls, job.WaitMessage, "2", "tag 8", "1"),
			waits(kernel, job.WaitLock, "1", "mesh.lock", ""),
		}, "1", "keeps rank 2 waiting for tag 8"},
		"a guess is followed through a lock to its holder": {seen{
			waits(stacks, job.WaitCollective, "0,2", "MPI_Barrier", "1,3"), waits(kernel, job.WaitLock, "1", "mesh.lock", "3"),
		}, "3", "mesh.lock"},
		"a record clears a rank that nobody waits for": {seen{
			waits(stacks, job.WaitMessage, "0", "MPI_Recv", "1,3"), waits(calls, job.WaitMessage, "0", "tag 7", "1"),
		}, "1", "tag 7"},
		"a record that names nobody leaves the guess": {seen{
			waits(stacks, job.WaitMessage, "0", "MPI_Recv", "1"), waits(calls, job.WaitMessage, "0", "any tag", ""),
		}, "1", "MPI_Recv"},
		"a ring blames nobody, though one rank looks odd": {seen{
			waits(calls, job.WaitMessage, "0", "a", "1"), waits(calls, job.WaitMessage, "1", "b", "2"),
			waits(calls, job.WaitMessage, "2", "c", "0"), fault(stacks, evidence.Odd, "0"),
		}, "", ""},
		"a rank whose message is matched is a victim": {seen{
			waits(calls, job.WaitMessage, "0", "a", "1"), waits(calls, job.WaitMessage, "1", "b", ""),
		}, "", ""},
		"a stopped rank outranks the errors of its peers": {seen{
			fault(evidence.Output, evidence.Failed, "0"), fault(stacks, evidence.Stopped, "2"),
		}, "2", "is stopped"},
		"a record outranks the odd stack": {seen{
			fault(stacks, evidence.Odd, "1"), group("g", in("0-1,3", "all_reduce", 5), after("2", 4)),
		}, "2", "never entered all_reduce #5 of process group g"},
		"a rank without a record is not blamed": {seen{group("g", in("0-2", "all_reduce", 5))}, "", ""},
		"a different call": {seen{group("g", in("0-2", "all_reduce", 5), in("3", "broadcast", 5))},
			"3", "called broadcast where the others called all_reduce"},
		"an even split":  {seen{group("g", in("0-1", "all_reduce", 5), in("2-3", "broadcast", 5))}, "", ""},
		"one is behind":  {seen{group("g", in("0-2", "all_reduce", 7), in("3", "all_reduce", 5))}, "3", "is behind"},
		"one is ahead":   {seen{group("g", in("0-2", "all_reduce", 5), in("3", "all_reduce", 6))}, "3", "is ahead"},
		"held elsewhere": {seen{group("g", in("0-1", "a", 5), after("2", 4)), group("h", in("2", "b", 2), after("3", 1))}, "3", "b #2 of process group h"},
		"two groups in opposite order": {seen{group("g", in("0-2", "a", 5), after("3", 4)), group("h", in("3", "b", 2), after("0-2", 1))},
			"3", "waits for b #2 of process group h"},
	} {
		t.Run(name, func(t *testing.T) {
			blame := graph.New(row.seen...).Blame()
			if got := blame.Ranks().String(); got != row.suspects {
				t.Fatalf("suspects are %q, want %q: %+v", got, row.suspects, blame)
			}
			if row.reason != "" && !strings.Contains(phrase.Suspect(blame.Suspects[0]), row.reason) {
				t.Errorf("the reason is %q, want %q", phrase.Suspect(blame.Suspects[0]), row.reason)
			}
		})
	}
}

func TestChainStopsAtItsEndOrItsStart(t *testing.T) {
	first, second := waits(evidence.MPICalls, job.WaitMessage, "0", "a", "1"), waits(evidence.MPICalls, job.WaitMessage, "1", "b", "2")
	chain, circular := graph.Chain(graph.New(first, second, waits(evidence.Kernel, job.WaitLock, "2", "mesh.lock", "")).Waits, graph.Wait.Ends)
	if len(chain) != 3 || circular || phrase.Target(chain[2].Target) != "mesh.lock" {
		t.Errorf("the chain is %+v, circular: %v", chain, circular)
	}
	chain, circular = graph.Chain(graph.New(first, second, waits(evidence.MPICalls, job.WaitMessage, "2", "c", "0")).Waits, graph.Wait.Ends)
	if len(chain) != 3 || !circular {
		t.Errorf("the ring is %+v, circular: %v", chain, circular)
	}
}

func TestManySuspectsAreAllKept(t *testing.T) {
	observation := evidence.Observation{Source: evidence.MPICalls}
	for rank := 0; rank < 2000; rank += 2 {
		observation.Waits = append(observation.Waits, evidence.Wait{Ranks: nodeset.Of(rank), Kind: job.WaitMessage, For: nodeset.Of(rank + 1)})
	}
	if blame := graph.New(observation).Blame(); blame.Ranks().Len() != 1000 || len(blame.Suspects) > graph.MaxReasons+1 {
		t.Errorf("%d suspects with %d reasons", blame.Ranks().Len(), len(blame.Suspects))
	}
}

func TestAGuessFromTheStacksYieldsToTheSameGuessWithMoreDetail(t *testing.T) {
	for awaited, want := range map[string]int{"4": 1, "3": 2} {
		recorded := waits(evidence.MPICalls, job.WaitMessage, "2", "tag 7", awaited)
		recorded.Waits[0].Guessed = true
		g := graph.New(waits(evidence.Stacks, job.WaitMessage, "2", "MPI_Recv", "4"), recorded)
		if len(g.Waits) != want || phrase.Target(g.Waits[want-1].Target) != "tag 7" {
			t.Errorf("with a record of a wait for rank %s: %+v", awaited, g.Waits)
		}
	}
}
