package collect

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/judge/graph"
	"rankwatch.example/rankwatch/launcher/internal/report/phrase"
)

// leaveFlightRecord writes what PyTorch does at a timeout, for a rank whose last collective has that number and state.
func leaveFlightRecord(t *testing.T, scratch string, rank, number int, state string) string {
	path := fmt.Sprint(scratch, "flight-", rank)
	record := fmt.Sprintf(`{"entries": [{"process_group": ["0", "default_pg"], "collective_seq_id": %d,
		"profiling_name": "nccl:all_reduce", "state": %q}]}`, number, state)
	if err := os.WriteFile(path, []byte(record), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// flightAfterFailure runs the collector on nodes that are named after their Scratch.
func flightAfterFailure(t *testing.T, keep string, scratches ...string) evidence.Observation {
	byNode := map[string]flightFacts{}
	for _, scratch := range scratches {
		question := Question{Occasion: AfterFailure, Scratch: scratch, Keep: keep}
		byNode[strings.TrimSuffix(filepath.Base(scratch), "-")] = *gatherFlight(t.Context(), Node{Question: question})
	}
	return readFlight(byNode, Job{WorldSize: 3})
}

func TestRecordsOfATimeoutAreReadAndMovedToTheRunFolder(t *testing.T) {
	tmp, keep := t.TempDir(), filepath.Join(t.TempDir(), "files")
	n1, n2 := tmp+"/n1-", tmp+"/n2-"
	leaveFlightRecord(t, n1, 0, 7, "scheduled")
	leaveFlightRecord(t, n1, 1, 7, "scheduled")
	leaveFlightRecord(t, n2, 2, 6, "completed")

	observation := flightAfterFailure(t, keep, n1, n2)
	if got := graph.New(observation).Blame().Ranks().String(); got != "2" {
		t.Errorf("the suspects are %q", got)
	}
	kept, _ := filepath.Glob(keep + "/trace_rank_[012]")
	left, _ := os.ReadDir(tmp)
	if len(kept) != 3 || len(left) != 0 || !strings.Contains(fmt.Sprint(phrase.Notes(observation.Notes)), keep) {
		t.Errorf("kept %v, left %v, and said %q", kept, left, phrase.Notes(observation.Notes))
	}
}

func TestRecordsStayOnANodeThatCannotSeeTheRunFolder(t *testing.T) {
	tmp := t.TempDir()
	leaveFlightRecord(t, tmp+"/n1-", 0, 7, "scheduled")
	observation := flightAfterFailure(t, tmp+"/absent/files", tmp+"/n1-")
	_, err := os.Stat(tmp + "/kept-n1-flight-0")
	if err != nil || !strings.Contains(fmt.Sprint(phrase.Notes(observation.Notes)), "from n1, so flight records stay there, in "+tmp+"/kept-n1-flight-*") {
		t.Errorf("said %q; %v", phrase.Notes(observation.Notes), err)
	}
}

func TestARecordFromBeforeARestartBlamesNobody(t *testing.T) {
	scratch := t.TempDir() + "/n1-"
	leaveFlightRecord(t, scratch, 0, 7, "scheduled")
	leaveFlightRecord(t, scratch, 1, 7, "scheduled")
	if err := os.Chtimes(leaveFlightRecord(t, scratch, 2, 3, "completed"), time.Time{}, time.Now().Add(-time.Hour)); err != nil {
		t.Fatal(err)
	}
	if got := graph.New(flightAfterFailure(t, t.TempDir(), scratch)).Blame().Ranks(); !got.Empty() {
		t.Errorf("the suspects are %v", got)
	}
}
