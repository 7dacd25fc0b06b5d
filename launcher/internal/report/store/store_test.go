package store

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/model/record"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
	"rankwatch.example/rankwatch/launcher/internal/report"
)

func snapshotOf(ranks int) stack.Snapshot {
	var snapshot stack.Snapshot
	var s *stack.Stack
	var position *stack.Position
	for rank := range ranks {
		call := "PMPI_Allreduce"
		if rank < 3 || rank%8 == 0 {
			if rank == 1 {
				call = "PMPI_Barrier"
			}
			s = &stack.Stack{Native: []stack.Thread{{Name: "solver", Frames: []stack.Frame{
				{Function: call, Module: "/lib/libmpi.so.40", Offset: 0x7a10},
				{Function: "main", Module: "/apps/solver", Offset: 0x1200, File: "solver.c", Line: 88},
			}}}}
			position = s.Locate()
		}
		snapshot.Processes = append(snapshot.Processes, stack.Process{
			Rank: rank, Host: fmt.Sprint("n", 1+rank/8), PID: 100 + rank, State: "R", Stack: s, Position: position,
		})
	}
	return snapshot
}

func sampleRun() record.Run {
	tcp := job.Env{"OMPI_MCA_btl": "self,tcp"}
	started := time.Date(2026, 3, 14, 9, 30, 0, 0, time.UTC)
	return record.Run{
		Version: "0.1.0", Outcome: record.Recovered, ExitCode: new(0), Started: started, Command: []string{"mpirun", "-n", "4", "./solver"},
		Program: "solver", Directory: "/scratch/wing", Host: "n1", Cluster: "lab", Libraries: []job.Library{{Name: "openmpi", Version: "4.1.4"}},
		Scale: job.Scale{Ranks: 4},
		Attempts: []record.Attempt{
			{Number: 1, Started: started, Seconds: 310, ExitCode: new(124), Ended: true, Diagnosis: record.Diagnosis{
				Class: job.Hang, Verdict: job.Deadlock, Summary: "rank 1 waits in another call than the others", Suspects: nodeset.Of(1),
				SuspectDetails: []record.Suspect{{Rank: 1, Host: "n1", PID: 101, Reason: "is in MPI_Barrier"}},
				RanksDumped:    4, WorldSize: 4, Groups: stack.Merge(snapshotOf(4).Processes), Layout: map[string]nodeset.Set{"n1": nodeset.Range(0, 3)},
			}},
			{
				Number: 2, Started: started.Add(312 * time.Second), Seconds: 42, ExitCode: new(0), Env: tcp,
				Fallback: &record.Fallback{Name: "tcp", Cost: "large", Env: tcp}, Diagnosis: record.Diagnosis{Class: job.None},
			},
		},
	}
}

func saveAll(f *Folder, run record.Run, snapshot stack.Snapshot, output string) error {
	return cmp.Or(f.SaveRun(run), f.SaveStacks(1, snapshot), f.SaveAttempt(run.Attempts[0], []byte(output)), f.SaveReports(run))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// contents returns the files under dir, and checks that all is the owner's alone.
func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		must(t, err)
		info, err := entry.Info()
		must(t, err)
		if info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", name, info.Mode())
		}
		if data, err := os.ReadFile(filepath.Join(dir, name)); err == nil {
			files[name] = string(data)
		}
		return nil
	}))
	return files
}

func names(files map[string]string) string { return strings.Join(slices.Sorted(maps.Keys(files)), " ") }

func TestFolderIsMadeByTheFirstSaveForItsOwnerAlone(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0))
	dir := filepath.Join(t.TempDir(), "project", Root, "a")
	f := New(dir, nil)
	if _, err := os.Stat(filepath.Dir(dir)); err == nil {
		t.Error("New leaves a folder")
	}
	must(t, saveAll(f, sampleRun(), snapshotOf(4), "\xff\x00 step 1\r"))
	files := contents(t, dir)
	want := "attempt-1/output.log attempt-1/report.txt attempt-1/stacks-1.json attempt-1/stacks-1.txt report.html report.txt run.json"
	if names(files) != want {
		t.Errorf("got %s", names(files))
	}
	if info, err := os.Stat(filepath.Dir(dir)); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the root is %v, %v", info.Mode(), err)
	}
	if got := files["attempt-1/output.log"]; got != "\xff\x00 step 1\r" {
		t.Errorf("the output is %q", got)
	}
	got := files["attempt-1/stacks-1.txt"]
	if !strings.HasPrefix(got, "3 ranks: 0,2-3 on n1\n  native thread 1 solver\n    #0  PMPI_Allreduce (/lib/libmpi.so.40+0x7a10)\n") {
		t.Errorf("the stacks are:\n%s", got)
	}
}

func TestCredentialsReachNoFile(t *testing.T) {
	const all = "sesame-env sesame-argument sesame-set sesame-overridden"
	run, snapshot := sampleRun(), snapshotOf(4)
	run.Command = append(run.Command, "--api-key", "sesame-argument", "sesame-env")
	run.UserEnv, run.Warnings = job.Env{"NCCL_TOKEN": "sesame-exported", "NCCL_NOTE": all}, []string{all}
	run.Attempts[1].Env = job.Env{"DB_PASSWORD": "sesame-set"}
	run.Attempts[1].Fallback.Overrode = job.Env{"DB_PASSWORD": "sesame-overridden"}
	first := &run.Attempts[0]
	first.Summary, first.Next, first.SuspectDetails[0].Reason = all, all, all
	first.Evidence, first.Advice, first.LastLines = []string{all}, []string{all}, []string{all}
	snapshot.Notes, snapshot.Unreachable, snapshot.Processes[0].Problem = []string{all}, map[string]string{"n2": all}, all

	dir := filepath.Join(t.TempDir(), "run")
	must(t, saveAll(New(dir, job.Env{"HF_TOKEN": "sesame-env"}), run, snapshot, "same-env\n"+all))
	for name, content := range contents(t, dir) {
		if strings.Contains(content, "same-") || !strings.Contains(content, "[redacted]") {
			t.Errorf("%s:\n%.2000s", name, content)
		}
	}
	if run.Command[5] != "sesame-argument" || first.Evidence[0] != all || snapshot.Unreachable["n2"] != all || snapshot.Processes[0].Stack == nil {
		t.Error("saving changed what the caller holds")
	}
}

func TestReaderNeverSeesHalfARecord(t *testing.T) {
	dir := t.TempDir()
	f, run := New(dir, nil), sampleRun()
	run.Directory = strings.Repeat("long", 50_000)
	must(t, f.SaveRun(run))
	var writer sync.WaitGroup
	done := make(chan struct{})
	writer.Go(func() {
		defer close(done)
		for range 30 {
			if err := f.SaveRun(run); err != nil {
				t.Error(err)
			}
		}
	})
	defer writer.Wait()
	for {
		_, err := Load(dir)
		must(t, err)
		select {
		case <-done:
			return
		default:
		}
	}
}

func TestFailedWriteKeepsTheEarlierRecord(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "run")
	f := New(dir, nil)
	must(t, f.SaveRun(sampleRun()))
	before := contents(t, dir)
	err := writeFile(filepath.Join(dir, runFile), func(w io.Writer) error {
		_, _ = w.Write(make([]byte, 1<<20))
		return syscall.ENOSPC
	})
	if !errors.Is(err, syscall.ENOSPC) || !maps.Equal(contents(t, dir), before) {
		t.Errorf("%v; the folder holds %s", err, names(contents(t, dir)))
	}
}

func TestReadOnlyFolderGivesAPlainError(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Chmod(dir, 0o500))
	// Root may write anywhere, so this thread stops being root, and ends with the test.
	runtime.LockOSThread()
	if os.Geteuid() == 0 {
		must(t, unix.Setfsuid(65534))
		defer func() { must(t, unix.Setfsuid(0)) }()
	}
	f := New(dir, nil)
	err := f.SaveRun(sampleRun())
	if fmt.Sprint(err) != "cannot save "+dir+"/run.json: permission denied" {
		t.Error(err)
	}
	if err := f.Claim(); fmt.Sprint(err) != "cannot use "+dir+" as the run folder: permission denied" {
		t.Error(err)
	}
}

func TestFirstAndLastDumpsAreKept(t *testing.T) {
	f := New(t.TempDir(), nil)
	for range 10 {
		must(t, f.SaveStacks(2, snapshotOf(2)))
	}
	var kept []int
	for number := range 11 {
		if _, err := os.Stat(attemptPath(f.dir, 2, fmt.Sprintf("stacks-%d.txt", number))); err == nil {
			kept = append(kept, number)
		}
	}
	if got := nodeset.Of(kept...).String(); got != "1-2,5-10" {
		t.Error(got)
	}
}

func TestClaimDestroysNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "run")
	claimed := func(dir string) *Folder {
		f := New(dir, nil)
		must(t, f.Claim())
		t.Cleanup(f.Release)
		must(t, f.SaveRun(sampleRun()))
		return f
	}
	first := claimed(dir)
	must(t, os.WriteFile(filepath.Join(dir, "notes"), nil, 0o600))
	claimed(dir) // beside the first
	first.Release()
	claimed(dir) // after it
	got := names(contents(t, dir))
	if got != ".rankwatch-lock earlier-1/run.json notes run-1/run.json run.json" {
		t.Error(got)
	}

	foreign := filepath.Join(t.TempDir(), "mine")
	must(t, WriteJSON(filepath.Join(foreign, runFile), "the user's own"))
	beside := claimed(foreign)
	if beside.Path() != filepath.Join(foreign, "run-1") || contents(t, foreign)[runFile] != "\"the user's own\"\n" {
		t.Errorf("went to %s", beside.Path())
	}
}

func TestLoadNamesWhatIsWrong(t *testing.T) {
	for content, want := range map[string]string{
		"": "damaged", `{"schema": 1, "outc`: "damaged", `{"a": 1}`: "not from rankwatch", `{"schema": 1}`: "not the record of a run",
		`{"schema": 2, "outcome": {}}`: "newer release", `{"schema": 1, "outcome": "hung", "added_later": 1}`: "<nil>",
		"\ufeff{\"schema\": 1,\r\n\"outcome\": \"hung\"}": "<nil>",
	} {
		path := filepath.Join(t.TempDir(), "attached.json")
		must(t, os.WriteFile(path, []byte(content), 0o600))
		if _, err := Load(path); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", content, err, want)
		}
	}
	if _, err := Load(t.TempDir()); !strings.Contains(fmt.Sprint(err), "holds no run.json") {
		t.Error(err)
	}
}

func TestLatest(t *testing.T) {
	root := filepath.Join(t.TempDir(), Root)
	if _, err := Latest(root, nil); !strings.Contains(fmt.Sprint(err), "no saved run") {
		t.Error(err)
	}
	older, newer := sampleRun(), sampleRun()
	newer.Started, newer.Outcome = newer.Started.Add(time.Second), record.Hung
	must(t, cmp.Or(New(root+"/b", nil).SaveRun(older), New(root+"/a", nil).SaveRun(newer), WriteJSON(root+"/c/"+runFile, "damaged")))
	last, _ := Latest(root, nil)
	recovered, _ := Latest(root, func(run record.Run) bool { return run.Outcome == record.Recovered })
	if last != root+"/a" || recovered != root+"/b" {
		t.Errorf("got %s and %s", last, recovered)
	}
}

func TestDefaultDir(t *testing.T) {
	now := sampleRun().Started
	dir := DefaultDir(now, "47_1")
	if !strings.HasPrefix(dir, "rankwatch-runs/20260314-093000-job47_1-") || dir == DefaultDir(now, "47_1") {
		t.Error(dir)
	}
	if dir := DefaultDir(now, "1/../../2"); filepath.Dir(dir) != Root {
		t.Error(dir)
	}
}

// The folders under testdata were written by releases. Add to them; never rewrite one.
func TestOpensTheRunFolderOfSchema1(t *testing.T) {
	run, err := Load("testdata/schema-1")
	must(t, err)
	var out strings.Builder
	must(t, cmp.Or(report.Text(&out, run), report.HTML(io.Discard, run)))
	for _, want := range []string{"recovered", "0,2-3 in MPI_Allreduce at solver.c:88", "rank 1 on n1", "OMPI_MCA_btl=self,tcp", "openmpi 4.1.4"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("no %q in:\n%s", want, &out)
		}
	}
	var stacks dump
	must(t, ReadJSON("testdata/schema-1/attempt-1/stacks-1.json", &stacks))
	if len(stacks.Processes) != 4 || stacks.Stacks[1].Ranks.String() != "1" || stacks.Stacks[1].Native[0].Frames[0].Function != "PMPI_Barrier" {
		t.Errorf("%+v", stacks)
	}
}

func BenchmarkSaveStacksOf100000Ranks(b *testing.B) {
	f, snapshot := New(b.TempDir(), nil), snapshotOf(100_000)
	for b.Loop() {
		must(b, f.SaveStacks(1, snapshot))
	}
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	b.ReportMetric(float64(usage.Maxrss)/1024, "peak-MB")
}
