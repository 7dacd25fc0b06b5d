package supervise

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/judge"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/record"
	"rankwatch.example/rankwatch/launcher/internal/model/settings"
	"rankwatch.example/rankwatch/launcher/internal/report"
	"rankwatch.example/rankwatch/launcher/internal/report/store"
)

const ownFallback = `
[profile.always]
match = {}
fallback = ["mine"]

[profile.mine]
env = { OMPI_MCA_coll = "^han" }
`

var (
	hangs  = []phase{{lasts: 10 * minute, ranks: moving}, {lasts: 100 * hour, ranks: deadlock}}
	passes = []phase{{lasts: 20 * minute, ranks: moving}}
)

func fallbacks(o outcome) string {
	var names []string
	for _, attempt := range o.Attempts {
		if attempt.Fallback == nil {
			names = append(names, "-")
		} else {
			names = append(names, attempt.Fallback.Name)
		}
	}
	return fmt.Sprint(o.Outcome, names)
}

func TestTheFirstRetryChangesNothingUnlessSomethingPointsAtAFallback(t *testing.T) {
	if got := fallbacks(story{attempts: [][]phase{hangs, passes}}.play(t)); got != "recovered[- -]" {
		t.Error(got)
	}
	o := (story{attempts: [][]phase{hangs, hangs, passes}}).play(t)
	if len(o.Attempts) != 3 || o.Attempts[2].Fallback == nil {
		t.Error(fallbacks(o))
	}
	got := fallbacks(story{attempts: [][]phase{hangs, passes}, toml: ownFallback}.play(t))
	if got != "recovered[- mine]" {
		t.Error(got)
	}
}

func TestAJobThatWroteFilesIsRerunOnlyIfItMayBe(t *testing.T) {
	s := story{attempts: [][]phase{hangs, passes}, toml: ownFallback, written: []string{"/scratch/state.cpt"}}
	o := s.play(t)
	if fallbacks(o) != "hung[-]" || !slices.Equal(o.Attempts[0].FilesWritten, s.written) || len(o.said("export OMPI_MCA_coll='^han'")) != 1 {
		t.Errorf("%s, with files %q", fallbacks(o), o.Attempts[0].FilesWritten)
	}
	s.watch = func(w *settings.Watch) { w.ResumeArgs = []string{"-cpi"} }
	o = s.play(t)
	if fallbacks(o) != "recovered[- mine]" || slices.Contains(o.launches[0].Args, "-cpi") || !slices.Contains(o.launches[1].Args, "-cpi") {
		t.Errorf("%s, the last with %q", fallbacks(o), o.launches[len(o.launches)-1].Args)
	}
}

func TestWhatASurvivorOfACrashSavesAsItIsEndedStopsTheRerun(t *testing.T) {
	crashes := []phase{{lasts: second, ranks: moving, says: "WARNING: Open MPI failed to TCP connect to a peer MPI process."}}
	s := story{attempts: [][]phase{crashes, passes}, statuses: []int{1, 0}, savedWhenCleared: []string{"/scratch/state.cpt"}}
	o := s.play(t)
	if len(o.Attempts) != 1 || !slices.Equal(o.Attempts[0].FilesWritten, s.savedWhenCleared) {
		t.Errorf("%s, with files %q", fallbacks(o), o.Attempts[0].FilesWritten)
	}
}

func TestThereIsNoRerunThatCouldNotGetFurther(t *testing.T) {
	o := story{attempts: [][]phase{hangs, passes}, deadline: 25 * minute}.play(t)
	if fallbacks(o) != "hung[-]" || len(o.said("the allocation has")) != 1 {
		t.Error(fallbacks(o))
	}
}

func TestMismatchedCollectivesAreNotRerun(t *testing.T) {
	o := story{attempts: [][]phase{{{lasts: hour, ranks: "Allreduce Bcast Allreduce"}}, passes}, toml: ownFallback}.play(t)
	if fallbacks(o) != "hung[-]" || len(o.said("a bug in the program")) != 1 {
		t.Error(fallbacks(o))
	}
}

func TestALostBroadcastIsRerunOnceForTheRecorderToDecide(t *testing.T) {
	recorded := func(seen evidence.Observation) string {
		ahead := phase{lasts: hour, ranks: "Allreduce Bcast Bcast"}
		again := ahead
		again.seen = []evidence.Observation{seen}
		auto := func(w *settings.Watch) { w.RecordCalls = settings.Auto }
		return fallbacks(story{attempts: [][]phase{{ahead}, {again}, passes}, toml: ownFallback, watch: auto}.play(t))
	}
	got := recorded(evidence.Observation{Source: evidence.MPICalls, Matched: true})
	if got != "recovered[- - mine]" {
		t.Errorf("with calls that match: %s", got)
	}
	got = recorded(evidence.Observation{Source: evidence.MPICalls, Faults: []evidence.Fault{{Kind: evidence.Mismatch}}})
	if got != "hung[- -]" {
		t.Errorf("with calls that do not: %s", got)
	}
}

func TestAJobThatFailsWithItsCureGetsAnAttemptWithout(t *testing.T) {
	cure := &record.Fallback{Name: "old", Env: job.Env{"OMPI_MCA_btl": "self,tcp"}}
	o := story{attempts: [][]phase{hangs, passes}, cure: cure, toml: ownFallback}.play(t)
	if fallbacks(o) != "recovered[old -]" || o.launches[1].Env["OMPI_MCA_btl"] != "" {
		t.Error(fallbacks(o))
	}
	got := fallbacks(story{attempts: [][]phase{hangs, hangs, passes}, cure: cure, toml: ownFallback}.play(t))
	if got != "recovered[old - mine]" {
		t.Error(got)
	}
}

func TestAnEarlyPauseDoesNotExplainALateError(t *testing.T) {
	const refused = "WARNING: Open MPI failed to TCP connect to a peer MPI process."
	failing := []phase{{lasts: 2 * minute, ranks: stopped}, {lasts: hour, ranks: moving, chatter: "working"}, {lasts: second, ranks: moving, says: refused}}
	first := story{attempts: [][]phase{failing, passes}, statuses: []int{1, 0}}.play(t).Attempts[0]
	if first.Class != job.Fabric || !first.Suspects.Empty() || len(first.Groups) > 0 {
		t.Errorf("%s, with suspects %q: %s", first.Class, first.Suspects, first.Summary)
	}
}

func TestARecoveryNamesTheSuspectAndNotAVictim(t *testing.T) {
	o := story{attempts: [][]phase{{{lasts: hour, ranks: "Allreduce Allreduce Wait"}}, passes}}.play(t)
	if len(o.said("attempt 1 had hung; rank 2 ")) != 1 {
		t.Error(fallbacks(o))
	}
}

func TestSavedEvidenceGivesTheFindingOfTheLiveRun(t *testing.T) {
	for _, ranks := range []string{deadlock, stopped, stalled, "Recv -"} {
		for _, says := range []string{"", timeout, death} {
			s := single(nil, phase{lasts: 30 * minute, ranks: ranks, says: says})
			s.statuses = []int{3}
			o := s.play(t)
			var saved evidence.Evidence
			if err := store.LoadEvidence(o.folder, 1, &saved); err != nil {
				t.Fatal(err)
			}
			asJSON := func(d record.Diagnosis) string {
				d.Advice = nil // a live run adds the fallback that it did not try
				encoded, _ := json.Marshal(d)
				return string(encoded)
			}
			live, again := asJSON(o.Attempts[0].Diagnosis), asJSON(report.Describe(judge.Judge(saved)))
			if live != again {
				t.Errorf("%s after %q:\n live: %s\nagain: %s", ranks, says, live, again)
			}
		}
	}
}

func TestAPanicInTheWatchLeavesTheJobRunning(t *testing.T) {
	o := story{attempts: [][]phase{passes}, panics: true}.play(t)
	if fallbacks(o) != "succeeded[-]" || len(o.said("the job runs on without it")) != 1 {
		t.Error(fallbacks(o))
	}
}
