package prepare

import (
	"errors"
	"os"
	"strings"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/record"
	"rankwatch.example/rankwatch/launcher/internal/model/settings"
	"rankwatch.example/rankwatch/launcher/internal/plan/profile"
	"rankwatch.example/rankwatch/launcher/internal/report"
)

func TestCureIsEarnedByOneBinaryAndStatesItsCost(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	must := func(errs ...error) {
		t.Helper()
		if err := errors.Join(errs...); err != nil {
			t.Fatal(err)
		}
	}
	catalog, err := profile.Load(nil)
	must(err, os.WriteFile("a.out", []byte("\x00one"), 0o755))
	launch := func() *Job {
		j, err := New([]string{"./a.out"}, job.Env{}, catalog, settings.Defaults(), nil)
		must(err)
		return j
	}
	tcp := &record.Fallback{Name: "tcp", Cost: "severe", Env: job.Env{"OMPI_MCA_btl": "self,tcp"}}

	healthy := launch()
	must(healthy.NotePass(nil, ""))
	if healthy.Key.Binary != "" || !Cures().IsEmpty() {
		t.Error("a job without cures had its binary read, or left a trace")
	}
	first := launch()
	must(first.NoteFailure(nil), first.NotePass(tcp, "this is likely a bug"))
	second := launch()
	if second.Cure != nil {
		t.Fatal("one failure made a cure")
	}
	must(second.NoteFailure(nil))
	ladder := second.Ladder(nil)
	if len(ladder) == 0 || ladder[0].PointedBy != record.ByCure || second.CureWarning(&ladder[0]) != "this is likely a bug" {
		t.Fatalf("after two failures the ladder is %+v", ladder)
	}
	must(second.NotePass(&ladder[0], ""))

	third := launch()
	if third.First() == nil || !strings.Contains(report.StartingWithCure(third.StartingCure()), "cost: severe") || !strings.Contains(report.StartingWithCure(third.StartingCure()), "likely a bug") {
		t.Errorf("the job starts with %v", third.Cure)
	}
	must(os.WriteFile("a.out", []byte("\x00two"), 0o755))
	if launch().Cure != nil {
		t.Error("another binary of the same name and size gets the cure")
	}
}
