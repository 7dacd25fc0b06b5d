package match

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/report/phrase"
)

const simulations = 1500

func TestACorrectProgramOnADeadNetworkIsNeverABug(t *testing.T) {
	hung := 0
	for seed := range uint64(simulations) {
		random := rand.New(rand.NewPCG(seed, 1))
		programs := correctPrograms(random)
		first := random.IntN(len(programs) - 1)
		records := (&simulation{programs: programs, buffers: seed%2 == 0, cut: map[int]bool{first: true, first + 1: true}}).run()
		if records == nil {
			continue
		}
		hung++
		if found := Compare(records, true); !found.Matched || len(found.Faults) > 0 {
			t.Fatalf("seed %d: %+v", seed, found)
		}
	}
	if hung < simulations/2 {
		t.Errorf("only %d programs hung", hung)
	}
}

func TestAPlantedFaultBlamesNoOtherRank(t *testing.T) {
	outcomes := map[string]int{}
	for seed := range uint64(simulations) {
		random := rand.New(rand.NewPCG(seed, 2))
		programs := correctPrograms(random)
		culprit := random.IntN(len(programs))
		var how string
		programs[culprit], how = plant(random, programs[culprit], culprit, len(programs))
		buffers := seed%2 == 0
		records := (&simulation{programs: programs, buffers: buffers}).run()
		if records == nil {
			continue
		}
		found := Compare(records, true)
		switch {
		case found.Matched:
			t.Errorf("seed %d, %s on rank %d: all is said to be matched", seed, how, culprit)
		case len(found.Faults) == 0 && buffers:
			t.Errorf("seed %d, %s on rank %d: no mismatch", seed, how, culprit)
		case len(found.Faults) == 0:
			outcomes["sends wait"]++
		case found.Faults[0].Ranks.Empty():
			outcomes["no rank named"]++
		case found.Faults[0].Ranks.Equal(nodeset.Of(culprit)):
			outcomes["named"]++
		default:
			t.Errorf("seed %d, %s on rank %d of %d: %+v", seed, how, culprit, len(programs), found.Faults[0])
		}
	}
	for _, outcome := range slices.Sorted(maps.Keys(outcomes)) {
		t.Log(outcome, outcomes[outcome])
	}
	if outcomes["named"] < 10*outcomes["no rank named"] {
		t.Error("too few culprits are named")
	}
}

// receiving returns the records of ranks that each wait for a message which their left neighbour never sends.
func receiving(size int) []Record {
	records := make([]Record, size)
	for rank := range records {
		left := (rank + size - 1) % size
		records[rank] = Record{
			Rank: rank, Size: size, Groups: []Group{{ID: World, Name: "MPI_COMM_WORLD", Rank: rank, Size: size}},
			Calls:    []Call{{Function: "MPI_Recv", Operations: []Operation{{Kind: Receive, Group: World, Peer: left, Tag: 7, Number: 1}}}},
			Channels: []Channel{{Group: World, Peer: left, Tag: 7, Posted: 1}},
		}
	}
	return records
}

func TestWhatTheCountsCannotProveIsLeftUnsaid(t *testing.T) {
	send := func(r *Record) { r.Channels = append(r.Channels, Channel{Group: World, Peer: 1, Tag: 7, Sent: 1}) }
	for name, c := range map[string]struct {
		change func(records []Record)
		want   string
	}{
		"a circle":                {func([]Record) {}, "mismatch"},
		"another thread may send": {func(r []Record) { r[0].Threaded = true }, "nothing"},
		"a rank computes":         {func(r []Record) { r[0].Calls = nil }, "nothing"},
		"a rank polls":            {func(r []Record) { r[0].Calls[0].Polling = true }, "nothing"},
		"a record is lost":        {func(r []Record) { r[0].Lost = true }, "nothing"},
		"a call failed":           {func(r []Record) { r[0].Groups[0].Unsure = true }, "nothing"},
		"a receive was cancelled": {func(r []Record) { r[1].Channels[0].Unsure = true }, "nothing"},
		"the send may be omitted": {func(r []Record) { r[0].Omitted = &Omitted{Peers: nodeset.Of(1), HighTag: 9} }, "nothing"},
		"other tags are omitted":  {func(r []Record) { r[0].Omitted = &Omitted{Peers: nodeset.Of(1), HighTag: 6} }, "mismatch"},
		"sends go uncounted": {func(r []Record) {
			r[0].Channels = append(r[0].Channels, Channel{Group: World, Peer: 1, Tag: 3, Posted: 1, Completed: 1})
		}, "nothing"},
		"two launches": {func(r []Record) { r[2].Rank = 1 }, "nothing"},
		"any one of an unknown request": {func(r []Record) {
			r[0].Calls[0].AnyOne, r[0].Calls[0].Operations = true, append(r[0].Calls[0].Operations, Operation{})
		}, "nothing"},
		"one message is sent": {func(r []Record) { send(&r[0]) }, "matched"},
		"a wildcard may have taken it": {func(r []Record) {
			send(&r[0])
			r[1].Channels = append(r[1].Channels, Channel{Group: World, Peer: Any, Tag: 7, Posted: 1})
		}, "nothing"},
		"a wildcard has taken it": {func(r []Record) { send(&r[0]); r[1].Channels[0].Settled = 1 }, "mismatch"},
	} {
		records := receiving(3)
		c.change(records)
		got, found := "nothing", Compare(records, true)
		if len(found.Faults) > 0 {
			got = string(found.Faults[0].Kind)
		} else if found.Matched {
			got = "matched"
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s: %+v", name, got, c.want, found)
		}
	}
}

func TestThousandsOfRanks(t *testing.T) {
	records := receiving(4096)
	if found := Compare(records, true); len(found.Waits) != 4096 || len(found.Faults) != 1 {
		t.Errorf("a circle gave %d waits and %+v", len(found.Waits), found.Faults)
	}
	for i := range records {
		records[i].Calls[0].Operations[0].Peer, records[i].Channels[0].Peer = Any, Any
	}
	records[9].Calls = nil
	const want = "[{0-8,10-4095 a message with tag 7 on MPI_COMM_WORLD}] []"
	found := Compare(records, true)
	if got := fmt.Sprintf("[{%s %s}] %v", found.Waits[0].Ranks, phrase.Target(found.Waits[0].Target), found.Faults); got != want || len(found.Waits) != 1 {
		t.Errorf("got %s, want %s", got, want)
	}
}
