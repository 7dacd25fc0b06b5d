package cures

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/record"
	"rankwatch.example/rankwatch/launcher/internal/plan/profile"
)

var (
	tcp    = record.Fallback{Name: "tcp", Cost: "large", Env: job.Env{"OMPI_MCA_btl": "self,tcp"}, Unset: []string{"UCX_TLS"}}
	noCopy = record.Fallback{Name: "no-copy", Env: job.Env{"OMPI_MCA_smsc": "^cma"}}
	noon   = time.Date(2026, 3, 14, 12, 0, 0, 0, time.Local)
)

func solver() job.Facts {
	return job.Facts{
		Cluster: "lab", Programs: []string{"./bin/solver"}, Scale: job.Scale{Ranks: 16, Nodes: 2, RanksPerNode: 8},
		Libraries: []job.Library{{Name: "ucx", Version: "1.13"}, {Name: "openmpi", Version: "4.1.4"}},
	}
}

// keyOf ties a job to a binary that stands for its name.
func keyOf(facts job.Facts) Key { return KeyOf(facts).For(Program{words: facts.Programs}) }

// play records a history with one second between its events. "failed" is an attempt without a
// fallback, "tcp:failed" one with a fallback, and "month" lets the lifetime pass.
func play(t *testing.T, s *Store, facts job.Facts, history string) (end time.Time) {
	t.Helper()
	end = noon
	for word := range strings.FieldsSeq(history) {
		end = end.Add(time.Second)
		if word == "month" {
			end = end.Add(Lifetime)
			continue
		}
		outcome := Outcome{Event: Event(word), Time: end}
		if name, event, ok := strings.Cut(word, ":"); ok {
			outcome.Event, outcome.Fallback = Event(event), map[string]record.Fallback{"tcp": tcp, "no-copy": noCopy}[name]
		}
		if err := s.Record(keyOf(facts), outcome); err != nil {
			t.Fatal(err)
		}
	}
	return end
}

func standingAt(s *Store, facts job.Facts, now time.Time) string {
	cure, ok := s.Best(keyOf(facts), now)
	switch {
	case !ok:
		return "none"
	case cure.Upfront:
		return "start with " + cure.Fallback.Name
	default:
		return "first try " + cure.Fallback.Name
	}
}

func standing(s *Store, facts job.Facts) string { return standingAt(s, facts, noon) }

const (
	once  = "failed tcp:recovered "
	twice = once + once
)

func TestStanding(t *testing.T) {
	for _, c := range []struct {
		history, want string
		listed        int
	}{
		{"", "none", 0},
		{"failed failed tcp:failed", "none", 0},
		{once, "none", 0},
		{once + "passed " + once, "none", 0},
		{"failed " + once, "first try tcp", 1},
		{"failed no-copy:failed tcp:recovered", "first try tcp", 1},
		{once + "failed", "first try tcp", 1},
		{twice, "start with tcp", 1},
		{"tcp:minimized", "start with tcp", 1},
		{twice + "tcp:failed", "first try tcp", 1},
		{twice + once + "tcp:failed tcp:failed", "none", 1},
		{twice + "passed", "none", 1},
		{"tcp:minimized passed " + once, "none", 1},
		{twice + "month", "none", 1},
		{"tcp:minimized month", "none", 1},
		{twice + "month failed", "start with tcp", 1},
		{twice + "failed failed no-copy:recovered", "start with tcp", 2},
	} {
		s := Open(t.TempDir())
		now := play(t, s, solver(), c.history)
		list, _ := s.List(nil, now)
		if got := standingAt(s, solver(), now); got != c.want || len(list) != c.listed {
			t.Errorf("after %q: %s with %d listed, want %s with %d", c.history, got, len(list), c.want, c.listed)
		}
	}
}

func TestHealthyRunsAndOldFailuresLeaveNothing(t *testing.T) {
	s := Open(t.TempDir())
	files := func() int {
		found, _ := filepath.Glob(filepath.Join(s.dir, "*", "*"))
		return len(found)
	}
	play(t, s, solver(), "passed")
	if !s.IsEmpty() {
		t.Error("a pass makes a store")
	}
	play(t, s, solver(), "failed passed passed passed")
	if files() != 2 {
		t.Errorf("%d files for a failure and the first pass", files())
	}
	other := solver()
	other.Cluster = "other"
	err := s.Record(keyOf(other), Outcome{Event: Failed, Time: time.Now().Add(2 * Lifetime)})
	if err != nil || files() != 1 {
		t.Errorf("%d files, %v", files(), err)
	}
}

func TestOtherJobsAreLeftAlone(t *testing.T) {
	s := Open(t.TempDir())
	play(t, s, solver(), "tcp:minimized")
	for i, change := range []func(*job.Facts){
		func(f *job.Facts) { f.Cluster = "other" },
		func(f *job.Facts) { f.Libraries[1].Version = "4.1.5" },
		func(f *job.Facts) { f.Programs = []string{"./bin/mesher"} },
		func(f *job.Facts) { f.Scale.Nodes = 4 },
		func(f *job.Facts) { f.Scale.RanksPerNode = 4 },
		func(f *job.Facts) { f.Scale = job.Scale{Ranks: 16} },
	} {
		facts := solver()
		change(&facts)
		if standing(s, facts) != "none" {
			t.Errorf("change %d: %s", i, standing(s, facts))
		}
	}
	if KeyOf(job.Facts{Scale: job.Scale{Ranks: 4}}) == KeyOf(job.Facts{Scale: job.Scale{Ranks: 8}}) {
		t.Error("with no layout, the number of ranks must tell jobs apart")
	}
}

func TestHundredsOfWritersLoseNothing(t *testing.T) {
	const processes, writers = 10, 40
	if dir := os.Getenv("CURES_TEST_DIR"); dir != "" {
		var group sync.WaitGroup
		for i := range writers {
			group.Go(func() {
				s := Open(dir)
				if err := s.Record(keyOf(solver()), Outcome{Event: Minimized, Fallback: []record.Fallback{tcp, noCopy}[i%2], Time: noon}); err != nil {
					t.Error(err)
				}
				if _, ok := s.Best(keyOf(solver()), noon); !ok {
					t.Error("a writer cannot read its own cure")
				}
			})
		}
		group.Wait()
		return
	}
	dir := t.TempDir()
	var group sync.WaitGroup
	for range processes {
		group.Go(func() {
			command := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
			command.Env = append(os.Environ(), "CURES_TEST_DIR="+dir)
			if output, err := command.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, output)
			}
		})
	}
	group.Wait()
	list, err := Open(dir).List(nil, noon)
	if err != nil || len(list) != 2 || list[0].Minimized+list[1].Minimized != processes*writers {
		t.Errorf("%+v, %v", list, err)
	}
}

func TestDamageCostsOnlyTheDamagedCure(t *testing.T) {
	for name, damage := range map[string]func(string) string{
		"empty":   func(string) string { return "" },
		"cut":     func(s string) string { return s[:len(s)/2] },
		"zeroed":  func(s string) string { return strings.Repeat("\x00", len(s)) },
		"altered": func(s string) string { return strings.Replace(s, "self,tcp", "self,tcq", 1) },
		"newer":   func(s string) string { return strings.Replace(s, `"schema": 1`, `"schema": 2`, 1) },
		"huge":    func(s string) string { return s + strings.Repeat(" ", maxDefinitionBytes) },
	} {
		s, key := Open(t.TempDir()), keyOf(solver())
		play(t, s, solver(), "tcp:minimized")
		play(t, s, solver(), "failed failed no-copy:recovered")
		path := filepath.Join(s.dir, key.id(), cureID(key, tcp)+".json")
		data, _ := os.ReadFile(path)
		for _, path := range []string{path, path + ".a.b", filepath.Join(s.dir, "stray")} {
			if err := os.WriteFile(path, []byte(damage(string(data))), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		list, err := s.List(nil, noon)
		if err != nil || len(list) != 1 || standing(s, solver()) != "first try no-copy" {
			t.Errorf("%s: %+v, %v", name, list, err)
		}
		play(t, s, solver(), once)
		if standing(s, solver()) != "start with tcp" {
			t.Errorf("%s: the next recovery does not mend it", name)
		}
	}
}

func TestUnusableStoreRemembersNothing(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, s := range []*Store{Open(""), Open(file)} {
		err := s.Record(keyOf(solver()), Outcome{Event: Minimized, Fallback: tcp, Time: noon})
		if err == nil || standing(s, solver()) != "none" {
			t.Errorf("%q: %v", s.dir, err)
		}
	}
}

func TestCredentialsAreNeverStored(t *testing.T) {
	dir := t.TempDir()
	err := Open(dir).Record(keyOf(solver()), Outcome{Event: Minimized, Fallback: record.Fallback{Env: job.Env{"HF_TOKEN": "open-sesame"}}})
	if err == nil {
		t.Error("a cure with a credential is accepted")
	}
	fallback := tcp
	fallback.Overrode = job.Env{"HF_TOKEN": "open-sesame"}
	if err := Open(dir).Record(keyOf(solver()), Outcome{Event: Recovered, Fallback: fallback, Time: noon}); err != nil {
		t.Fatal(err)
	}
	files, _ := filepath.Glob(filepath.Join(dir, "cures", "*", "*"))
	if len(files) != 2 {
		t.Errorf("want a definition and an event, got %q", files)
	}
	for _, file := range files {
		data, _ := os.ReadFile(file)
		info, err := os.Stat(file)
		if err != nil || info.Mode() != 0o600 || strings.Contains(string(data), "sesame") {
			t.Errorf("%s: %v, %v\n%s", file, info, err, data)
		}
	}
}

func TestForget(t *testing.T) {
	s, mesher := Open(t.TempDir()), solver()
	mesher.Programs = []string{"mesher"}
	play(t, s, solver(), "tcp:minimized")
	play(t, s, solver(), "failed failed no-copy:recovered")
	play(t, s, mesher, "failed "+once)
	for _, c := range []struct {
		names []string
		want  string
	}{
		{[]string{"nothing"}, "0, start with tcp, first try tcp"},
		{[]string{cureID(keyOf(solver()), tcp)}, "1, first try no-copy, first try tcp"},
		{[]string{"./mesher"}, "1, first try no-copy, none"},
		{nil, "1, none, none"},
	} {
		forgotten, err := s.Forget(c.names)
		got := fmt.Sprintf("%d, %s, %s", forgotten, standing(s, solver()), standing(s, mesher))
		if err != nil || got != c.want {
			t.Errorf("got %s, %v; want %s", got, err, c.want)
		}
	}
	if left, _ := os.ReadDir(s.dir); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

// The stores under testdata were written by releases. Add to them; never rewrite one.
func TestOpensTheStoreOfSchema1(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/schema-1")); err != nil {
		t.Fatal(err)
	}
	s := Open(dir)
	list, err := s.List(nil, noon)
	if err != nil || len(list) != 2 || !list[1].Retired {
		t.Fatalf("%+v, %v", list, err)
	}
	cure := list[0]
	if cure.ID != "f81e3ac2" || cure.Standing != Unproven || !maps.Equal(cure.Fallback.Env, tcp.Env) ||
		cure.Evidence() != "found by minimize, 2 recoveries, 1 failure with it" {
		t.Errorf("%+v", cure)
	}
	namesakes := s.Namesakes(keyOf(solver()), noon)
	if standing(s, solver()) != "none" || len(namesakes) != 1 {
		t.Errorf("before any proof: %s, and the namesakes are %+v", standing(s, solver()), namesakes)
	}
	play(t, s, solver(), once)
	if standing(s, solver()) != "none" {
		t.Errorf("after one failure: %s", standing(s, solver()))
	}
	play(t, s, solver(), "failed")
	if standing(s, solver()) != "start with tcp" {
		t.Errorf("after two failures: %s", standing(s, solver()))
	}
}

func TestPrintedForms(t *testing.T) {
	s := Open(t.TempDir())
	play(t, s, solver(), twice)
	cure, _ := s.Best(keyOf(solver()), noon)
	var out strings.Builder
	want := cure.ID + `  solver with openmpi 4.1.4, ucx 1.13, 2 nodes, 8 ranks per node, on lab
  cure:     tcp: OMPI_MCA_btl=self,tcp without UCX_TLS
  cost:     large
  evidence: 2 recoveries, 2 failures without it; last worked 2026-03-14
  use:      the job starts with it until 2026-04-13
`
	if err := Print(&out, []Cure{cure}); err != nil || out.String() != want {
		t.Errorf("%v\n%s", err, &out)
	}
	catalog, err := profile.Load([]profile.File{{Name: "shared.toml", Data: []byte(cure.Profile())}})
	if err != nil {
		t.Fatal(err)
	}
	for _, nodes := range []job.Count{2, 4} {
		facts := solver()
		facts.Scale.Nodes = nodes
		plan, err := catalog.Plan(facts, nil, nil)
		if err != nil || (plan.Env["OMPI_MCA_btl"] == "self,tcp") != (nodes == 2) {
			t.Errorf("%d nodes get %v, %v from:\n%s", nodes, plan.Env, err, cure.Profile())
		}
	}
}
