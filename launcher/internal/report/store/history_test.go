package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/model/job"
)

// saveListed saves a task of array 5, which started that many seconds from now.
func saveListed(stateDir, dir string, task int, start time.Time, suspects ...string) error {
	run := sampleRun()
	run.Started, run.JobID, run.ArrayTask = start.Add(time.Duration(task)*time.Second), fmt.Sprint(100+task), fmt.Sprint("5_", task)
	run.Attempts[0].SuspectNodes, run.Attempts[1].SuspectNodes = suspects, suspects
	f := New(dir, nil)
	f.ListIn(stateDir)
	defer f.Release()
	return errors.Join(f.Claim(), f.SaveRun(run), f.SaveRun(run))
}

func jobsOf(runs []Summary) string {
	var ids []string
	for _, run := range runs {
		ids = append(ids, run.JobID)
	}
	return strings.Join(ids, " ")
}

func TestHistoryLosesNoneOfManyRunsAtOnce(t *testing.T) {
	const tasks = 40
	state, work, start := t.TempDir(), t.TempDir(), time.Now()
	var writers sync.WaitGroup
	for task := range tasks {
		writers.Go(func() {
			if err := saveListed(state, filepath.Join(work, fmt.Sprint(task)), task, start); err != nil {
				t.Error(err)
			}
			runs, missing, err := History(state)
			if len(OfJob(runs, fmt.Sprint("5_", task))) != 1 || missing > 0 {
				t.Errorf("task %d sees %s, %d missing, %v", task, jobsOf(runs), missing, err)
			}
		})
	}
	writers.Wait()
	runs, _, _ := History(state)
	if len(runs) != tasks || !strings.HasPrefix(jobsOf(runs), "5_39 5_38 ") {
		t.Error(jobsOf(runs))
	}
}

func TestHistoryFollowsFoldersThatMoveOrGo(t *testing.T) {
	t.Chdir(t.TempDir())
	now := time.Now()
	must(t, errors.Join(
		saveListed("state", "reused", 1, now, "n1", "n2"), saveListed("state", "reused", 2, now, "n2"), saveListed("state", "other", 10, now, "n3"),
		saveListed("state", "gone/new", 3, now, "n1"), saveListed("state", "gone/old", 4, now.Add(-2*keepMissing)),
		os.RemoveAll("gone"), os.WriteFile("state/runs/damaged.json", []byte(`{"sch`), 0o600),
	))
	runs, missing, err := History("state")
	if err != nil || jobsOf(runs) != "5_10 5_2 5_1" || missing != 2 {
		t.Fatalf("%s, %d missing, %v", jobsOf(runs), missing, err)
	}
	first := runs[2]
	if !filepath.IsAbs(first.Folder) || filepath.Base(first.Folder) != "earlier-1" || first.Class != job.Hang {
		t.Errorf("%+v", first)
	}
	if got := fmt.Sprint(RepeatedSuspects(runs)); got != "[{n2 2}]" {
		t.Error(got)
	}
	for id, want := range map[string]string{"5_1": "5_1", "102": "5_2", "5": "5_10 5_2 5_1", "5_3": "", "10": ""} {
		if got := jobsOf(OfJob(runs, id)); got != want {
			t.Errorf("job %s: got %q, want %q", id, got, want)
		}
	}
	if _, missing, _ := History("state"); missing != 1 {
		t.Errorf("%d are missing; the old entry should have gone, and the new one stayed", missing)
	}
}

func TestEvidenceComesBackWithoutCredentials(t *testing.T) {
	type evidence struct {
		Lines map[string][]string
		Count int64
	}
	f := New(t.TempDir(), job.Env{"A_TOKEN": "evident-secret"})
	var loaded evidence
	if err := LoadEvidence(f.Path(), 1, &loaded); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("without evidence: %v", err)
	}
	must(t, f.SaveEvidence(1, evidence{map[string][]string{"n1": {"got evident-secret"}}, 1<<62 + 1}))
	must(t, LoadEvidence(f.Path(), 1, &loaded))
	if got := fmt.Sprint(loaded); got != "{map[n1:[got [redacted]]] 4611686018427387905}" {
		t.Error(got)
	}
	must(t, os.Truncate(attemptPath(f.Path(), 1, evidenceFile), 30))
	if err := LoadEvidence(f.Path(), 1, &loaded); !strings.Contains(fmt.Sprint(err), "cannot read") {
		t.Errorf("cut short: %v", err)
	}
}

func TestRootIsAsOpenAsAGroupsFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	defer syscall.Umask(syscall.Umask(0o077))
	must(t, os.Chmod(".", fs.ModeSetgid|0o775))
	dir := DefaultDir(time.Now(), "")
	must(t, New(dir, nil).SaveRun(sampleRun()))
	root, _ := os.Stat(Root)
	run, _ := os.Stat(dir)
	if root.Mode() != fs.ModeDir|fs.ModeSetgid|fs.ModeSticky|0o775 || run.Mode().Perm() != 0o700 {
		t.Errorf("the root is %v, and the run's folder %v", root.Mode(), run.Mode())
	}
}

func TestAJobOfPBSIsFoundByEveryFormOfItsID(t *testing.T) {
	runs := []Summary{{JobID: "4711.pbs01.site"}, {JobID: "5[1].pbs01"}, {JobID: "5[12].pbs01"}, {JobID: "7_3"}}
	for id, want := range map[string]int{
		"4711": 1, "4711.pbs01": 1, "4711.pb*": 1, "4711.pbs01.site": 1, "4711.other": 0, "471": 0,
		"5_1": 1, "5[1]": 1, "5[1].pbs01": 1, "5": 2, "5[]": 2, "5[].pbs01": 2, "7[3]": 1,
	} {
		if got := OfJob(runs, id); len(got) != want {
			t.Errorf("job %s: got %q", id, jobsOf(got))
		}
	}
}
