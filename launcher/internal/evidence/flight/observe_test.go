package flight

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/judge/graph"
	"rankwatch.example/rankwatch/launcher/internal/report/phrase"
)

// judged returns the suspects that the graph finds, and all that it says.
func judged(observation evidence.Observation) (suspects, says string) {
	g := graph.New(observation)
	lines := phrase.Notes(slices.Concat(g.Notes, observation.Notes))
	for _, wait := range g.Waits {
		lines = append(lines, fmt.Sprintf("%s in %s", wait.Ranks.Named(), phrase.Target(wait.Target)))
	}
	for _, fault := range g.Faults {
		lines = append(lines, phrase.Reason(fault.Fault))
	}
	for _, suspect := range g.Blame().Suspects {
		lines = append(lines, suspect.Ranks.Named()+" "+phrase.Suspect(suspect))
	}
	return g.Blame().Ranks().String(), strings.Join(lines, "\n")
}

// observed takes each rank's calls, joined by commas, or "-" for no record.
func observed(t *testing.T, ranks [4]string) evidence.Observation {
	var records []Record
	for rank, calls := range ranks {
		if calls != "-" {
			records = append(records, overTheWire(t, rank, file(strings.FieldsFunc(calls, func(r rune) bool { return r == ',' })...)))
		}
	}
	return Observe(records, 0)
}

const (
	before = "0 all_reduce 6"
	stuck  = before + ",?0 all_reduce 7"
)

func TestTheGraphFindsTheRankAtFault(t *testing.T) {
	for name, c := range map[string]struct {
		ranks          [4]string
		suspects, says string
	}{
		"healthy":                   {[4]string{before, before, before, before}, "", ""},
		"written at several times":  {[4]string{before, before, before, "0 all_reduce 9"}, "", "#6 on ranks 0-2; #9 on rank 3"},
		"captured in a graph":       {[4]string{"?0 all_reduce 5," + before, before, before, before}, "", ""},
		"one absent":                {[4]string{stuck, stuck, before, stuck}, "2", "rank 2 never entered all_reduce #7 of the default process group (train.py:88)"},
		"absent from the first":     {[4]string{"?0 broadcast 1", "", "?0 broadcast 1", "?0 broadcast 1"}, "1", "rank 1 never entered broadcast #1"},
		"most absent":               {[4]string{before, stuck, before, before}, "0,2-3", "ranks 0,2-3 never entered"},
		"some have queued more":     {[4]string{stuck + ",?0 all_reduce 8", stuck, before, stuck}, "2", "#7"},
		"a victim in another group": {[4]string{stuck, stuck, before + ",?2 all_gather 1", before}, "3", "rank 3 never entered"},
		"not a member":              {[4]string{before, before, before + ",?2 all_gather 1", before}, "3", "all_gather #1 of process group 2"},
		"a record is missing":       {[4]string{stuck, stuck, "-", stuck}, "", "there is none from rank 2"},
		"all entered":               {[4]string{stuck, stuck, stuck, before + ",0 all_reduce 7"}, "", "every member entered all_reduce #7"},
		"another collective":        {[4]string{stuck, "?0 broadcast 7", stuck, stuck}, "1", "broadcast of 8 Float where the others called all_reduce"},
		"another, and it finished":  {[4]string{stuck, "0 broadcast 7", stuck, stuck}, "1", "as collective #7"},
		"another size":              {[4]string{stuck, stuck, stuck, "?0 all_reduce 7 10"}, "3", "rank 3 called all_reduce of 10 Float"},
		"an even split":             {[4]string{stuck, stuck, "?0 broadcast 7", "?0 broadcast 7"}, "", "disagree"},
		"sizes that may differ":     {[4]string{"?0 all_to_all 7 2", "?0 all_to_all 7 4", "?0 all_to_all 7", "?0 all_to_all 7"}, "", "every member entered"},
		"groups in another order":   {[4]string{stuck, stuck, stuck, before + ",?1 all_reduce 1"}, "3", "all_reduce #1 of process group 1"},
		"absent for a receive":      {[4]string{stuck, stuck, stuck, before + ",?0 recv 6"}, "", "rank 3 in recv in the default process group (train.py:88)"},
		"a finished batch":          {[4]string{stuck, stuck, stuck, before + ",?0 recv 6,0 coalesced* 6"}, "3", "rank 3 never entered"},
		"batches numbered too":      {[4]string{stuck, stuck, stuck, "?0 recv 3,0 coalesced 3"}, "", "ranks 0-2 in all_reduce in the default"},
		"escape codes":              {[4]string{"?0 x\x1b[2J\a 1", "", "", ""}, "1-3", `x\a #1`},
	} {
		t.Run(name, func(t *testing.T) {
			suspects, says := judged(observed(t, c.ranks))
			if suspects != c.suspects || !strings.Contains(says, c.says) || (says == "") != (c.says == "") {
				t.Errorf("got suspects %q: %s", suspects, says)
			}
		})
	}
}

func TestOnlyACallThatEveryGPUHasReachedIsMatched(t *testing.T) {
	const begun, finished = before + ",!0 all_reduce 7", before + ",0 all_reduce 7"
	for name, c := range map[string]struct {
		ranks   [4]string
		matched bool
	}{
		"queued everywhere, perhaps behind a long kernel": {[4]string{stuck, stuck, stuck, stuck}, false},
		"one GPU has yet to get there":                    {[4]string{begun, begun, begun, stuck}, false},
		"every GPU has begun it":                          {[4]string{begun, begun, begun, begun}, true},
		"one has finished what needs them all":            {[4]string{stuck, stuck, stuck, finished}, true},
		"one has finished what it can finish alone":       {[4]string{"0 broadcast 7", "?0 broadcast 7", "?0 broadcast 7", "?0 broadcast 7"}, false},
		"a record is missing":                             {[4]string{begun, begun, begun, "-"}, false},
		"one is absent":                                   {[4]string{begun, begun, begun, before}, false},
		"the sizes differ":                                {[4]string{begun, begun, begun, "!0 all_reduce 7 10"}, false},
		"nothing is unfinished":                           {[4]string{finished, finished, finished, finished}, false},
	} {
		if got := observed(t, c.ranks).Matched; got != c.matched {
			t.Errorf("%s: matched is %v", name, got)
		}
	}
}

func TestRanksInTheSamePlaceShareAnEntry(t *testing.T) {
	if groups := observed(t, [4]string{stuck, stuck, before, stuck}).Collectives; len(groups) != 1 || len(groups[0].Places) != 2 {
		t.Errorf("got %+v", groups)
	}
}

func TestOldRecordsHaveOnlyNumbers(t *testing.T) {
	var records []Record
	for rank, last := range []map[string]any{{"seq_id": 4, "state": "started"}, {"seq_id": 3, "state": "completed"}} {
		last["pg_id"], last["profiling_name"] = 0, "nccl:barrier"
		records = append(records, overTheWire(t, rank, map[string]any{"version": "1.0", "entries": []any{last}}))
	}
	if suspects, says := judged(Observe(records, 3)); suspects != "1" || !strings.Contains(says, "rank 1 never entered barrier #4 of the default process group") {
		t.Errorf("got suspects %q: %s", suspects, says)
	}
}

// A job runs a random program in which one rank stops early. Every other rank
// goes on until it waits, directly or not, for that one.
func TestTheRankThatStoppedIsFound(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	members := map[string][]int{"0": {0, 1, 2, 3}, "1": {0, 1, 2, 3}, "2": {2, 3}}
	for range 100 {
		culprit, stopsAt := random.IntN(4), random.IntN(30)
		var calls [4][]string
		var halted [4]bool
		numbers := map[string]int{}
		for step := range 40 {
			group := fmt.Sprint(random.IntN(3) * min(39-step, 1)) // the last is for everybody
			numbers[group]++
			halted[culprit] = step >= stopsAt
			blocked := slices.ContainsFunc(members[group], func(rank int) bool { return halted[rank] })
			for _, rank := range members[group] {
				if !halted[rank] {
					calls[rank] = append(calls[rank], fmt.Sprint(map[bool]string{true: "?"}[blocked], group, " all_reduce ", numbers[group]))
					halted[rank] = blocked
				}
			}
		}
		var records []Record
		for _, rank := range random.Perm(4) {
			records = append(records, overTheWire(t, rank, file(calls[rank]...)))
		}
		if got, _ := judged(Observe(records, 4)); got != fmt.Sprint(culprit) {
			t.Fatalf("rank %d stopped in %q, but got %+v", culprit, calls, got)
		}
	}
}
