package experiment

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/experiment/envfile"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/plan/profile"
	"rankwatch.example/rankwatch/launcher/internal/report"
)

func twelve() job.Env {
	env := job.Env{}
	for i := range 12 {
		env[fmt.Sprintf("LIB_V%02d", i)] = fmt.Sprint(i)
	}
	return env
}

var (
	eightNodes = job.Scale{Ranks: 64, Nodes: 8, RanksPerNode: 8}
	passed     = Result{Passed, 40, eightNodes, job.None}
	hung       = Result{Hung, 100, eightNodes, job.Hang}
)

// bench stands in for the supervisor, and notes what it is asked and told.
type bench struct {
	Setup
	trials []Trial
	said   []string
}

func newBench(dir string, repeat int, answer func(Trial) Result) *bench {
	b := &bench{}
	b.Setup = Setup{
		Command: []string{"mpirun", "./solver"}, Repeat: repeat, Dir: dir,
		Match: profile.Match{Library: "mvapich", Version: "1.0", Program: "./solver"},
		Say:   func(line string) { b.said = append(b.said, line) },
		Run: func(trial Trial) (Result, error) {
			b.trials = append(b.trials, trial)
			return answer(trial), nil
		},
	}
	return b
}

func curedBy(names ...string) func(Trial) Result {
	return func(trial Trial) Result {
		if len(subset(trial.Env, names)) == len(names) {
			return passed
		}
		return hung
	}
}

// after answers as answer does for n trials, and then with last.
func after(n int, answer func(Trial) Result, last Result) func(Trial) Result {
	return func(trial Trial) Result {
		n--
		if n < 0 {
			return last
		}
		return answer(trial)
	}
}

func (b *bench) minimize(t *testing.T, env job.Env) Minimized {
	t.Helper()
	m, err := Minimize(b.Setup, env)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func printed(t *testing.T, document interface{ Print(io.Writer) error }) string {
	t.Helper()
	var out strings.Builder
	if err := document.Print(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func wantIn(t *testing.T, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
}

// applied returns the variables that a printed profile gives a job of some scale.
func applied(t *testing.T, toml string, scale job.Scale) job.Env {
	t.Helper()
	catalog, err := profile.Load([]profile.File{{Name: "printed.toml", Data: []byte(toml)}})
	if err != nil {
		t.Fatalf("%v in:\n%s", err, toml)
	}
	facts := job.Facts{Libraries: []job.Library{{Name: "mvapich", Version: "1.0"}}, Programs: []string{"solver"}, Scale: scale}
	plan, err := catalog.Plan(facts, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	maps.DeleteFunc(plan.Env, func(name, _ string) bool { return !strings.HasPrefix(name, "LIB_") })
	return plan.Env
}

func TestOneOfTwelve(t *testing.T) {
	for name, value := range twelve() {
		b := newBench("", 1, curedBy(name))
		m := b.minimize(t, twelve())
		if !m.Found || !m.Complete || !maps.Equal(m.Env, job.Env{name: value}) || m.Trials != len(b.trials) || m.Trials > 12 {
			t.Errorf("%s: %+v", name, m)
		}
		if len(b.trials[0].Env) != 0 || len(b.trials[1].Env) != 12 || len(b.said) != m.Trials {
			t.Errorf("want the premises first and a line for each trial: %v, %q", b.trials[:2], b.said)
		}
	}
}

func TestPrintedCure(t *testing.T) {
	m := newBench("", 0, curedBy("LIB_V03", "LIB_V09")).minimize(t, twelve())
	wantIn(t, printed(t, m), "2 of the 12 variables are needed together", `
  with none of the variables   hung 1/1
  with all 12 variables        passed 1/1
  with LIB_V03 and LIB_V09     passed 12/12
  with LIB_V09                 hung 1/1
  with LIB_V03                 hung 1/1

export LIB_V03=3
export LIB_V09=9

[profile.solver-cure]
`)
	if got := applied(t, m.Profile, eightNodes); !maps.Equal(got, m.Env) {
		t.Errorf("the profile sets %v", got)
	}
	if got := applied(t, m.Profile, job.Scale{Ranks: 16, Nodes: 2, RanksPerNode: 8}); len(got) > 0 {
		t.Errorf("at another scale the profile sets %v", got)
	}
}

func TestFewPassesComeWithACaution(t *testing.T) {
	wantIn(t, printed(t, newBench("", 2, curedBy("LIB_V03")).minimize(t, twelve())), "pass 2/2 with a chance of 49%")
}

func TestAwkwardValuesSurviveBothPrintedForms(t *testing.T) {
	env := job.Env{"LIB_A": `^a,"b" 'c' $(d) \ é`}
	m := newBench("", 1, curedBy("LIB_A")).minimize(t, env)
	_, rest, _ := strings.Cut(printed(t, m), "export ")
	line, _, _ := strings.Cut(rest, "\n")
	if got, err := envfile.Parse("printed", []byte(line)); err != nil || !maps.Equal(got, env) {
		t.Errorf("%s gives %v, %v", line, got, err)
	}
	if got := applied(t, m.Profile, eightNodes); !maps.Equal(got, env) {
		t.Errorf("the profile sets %v", got)
	}
}

func TestFalsePremises(t *testing.T) {
	for want, result := range map[string]Result{"nothing to cure": passed, "they are no cure": hung} {
		m := newBench("", 3, func(Trial) Result { return result }).minimize(t, twelve())
		if m.Found || !m.Complete || len(m.Env) > 0 || m.Profile != "" {
			t.Errorf("%+v", m)
		}
		wantIn(t, printed(t, m), want)
	}
}

func TestOneChanceFailureMakesNoCure(t *testing.T) {
	m := newBench("", 0, after(1, curedBy("LIB_V00"), passed)).minimize(t, twelve())
	if m.Found || !m.Complete || len(m.Env) > 0 {
		t.Errorf("%+v", m)
	}
	wantIn(t, printed(t, m), "never again", "hung 1/25")
}

func TestIntermittentHangAtTheDefaultRepeat(t *testing.T) {
	random, right := rand.New(rand.NewPCG(3, 4)), 0
	for i := range 240 {
		cure := twelve().Names()[i%12]
		m := newBench("", 0, func(trial Trial) Result {
			if random.Float64() >= 0.3 {
				return passed
			}
			return curedBy(cure)(trial)
		}).minimize(t, twelve())
		if m.Found && slices.Equal(m.Env.Names(), []string{cure}) {
			right++
		}
	}
	if right < 228 {
		t.Errorf("right in %d of 240, want 95%%", right)
	}
}

func TestSourcedVariablesAreTakenAway(t *testing.T) {
	b := newBench("", 1, curedBy("LIB_V01"))
	b.Env = job.Env{"LIB_V01": "1", "LIB_V02": "the job's own value"}
	b.minimize(t, twelve())
	if !slices.Equal(b.trials[0].Unset, []string{"LIB_V01"}) || b.trials[1].Unset != nil {
		t.Errorf("%+v", b.trials[:2])
	}
}

func TestResumingAtAnyPointRepeatsNoTrial(t *testing.T) {
	whole := newBench("", 2, curedBy("LIB_V07")).minimize(t, twelve())
	for cut := range whole.Trials {
		dir := t.TempDir()
		stopped := newBench(dir, 2, after(cut, curedBy("LIB_V07"), Result{Outcome: Cancelled})).minimize(t, twelve())
		if stopped.Complete || stopped.Found || stopped.Trials != cut {
			t.Fatalf("cut at %d: %+v", cut, stopped)
		}
		wantIn(t, printed(t, stopped), "Unfinished", "--run-dir "+dir)
		b := newBench(dir, 2, curedBy("LIB_V07"))
		got := b.minimize(t, twelve())
		if printed(t, got) != printed(t, whole) || len(b.trials) != whole.Trials-cut {
			t.Errorf("cut at %d: %d more trials gave %+v", cut, len(b.trials), got)
		}
		if want := filepath.Join(dir, fmt.Sprint("trial-", cut+1)); b.trials[0].Dir != want {
			t.Errorf("resumed in %s, want %s", b.trials[0].Dir, want)
		}
	}
}

func TestTrialsOfOtherValuesOrCommandsDoNotCount(t *testing.T) {
	dir, env := t.TempDir(), twelve()
	newBench(dir, 1, curedBy("LIB_V00")).minimize(t, env)
	env["LIB_V00"] = "changed"
	b := newBench(dir, 1, curedBy("LIB_V11"))
	if m := b.minimize(t, env); m.Env["LIB_V11"] == "" || m.Trials != len(b.trials)+2 {
		t.Errorf("only the two trials with no variables still count: %+v", m)
	}
	b = newBench(dir, 1, curedBy("LIB_V05"))
	b.Command = []string{"./other"}
	if m := b.minimize(t, env); m.Env["LIB_V05"] == "" || m.Trials != len(b.trials) {
		t.Errorf("%+v", m)
	}
	wantIn(t, b.said[0], "using 0 of the")
}

func TestClusterFaultIsNoEvidence(t *testing.T) {
	dir := t.TempDir()
	m := newBench(dir, 1, after(1, curedBy("LIB_V04"), Result{Outcome: Failed, Class: job.Node})).minimize(t, twelve())
	if m.Complete || m.Trials != 1 {
		t.Errorf("%+v", m)
	}
	m = newBench(dir, 1, curedBy("LIB_V04")).minimize(t, twelve())
	if !m.Found {
		t.Errorf("%+v", m)
	}
}

func TestNoTrialStartsThatTheAllocationWouldCut(t *testing.T) {
	for left, want := range map[time.Duration]int{-time.Minute: 0, 2 * time.Minute: 1, time.Hour: 6} {
		b := newBench("", 1, curedBy("LIB_V04")) // a hung trial reports 100 s
		b.Deadline = time.Now().Add(left)
		if m := b.minimize(t, twelve()); m.Complete != (left == time.Hour) || min(len(b.trials), 6) != want {
			t.Errorf("with %v left: %d trials, %+v", left, len(b.trials), m.Status)
		}
	}
}

func TestErrorOfATrialEndsTheSearch(t *testing.T) {
	failure := errors.New("no such command")
	m, err := Minimize(Setup{Command: []string{"x"}, Run: func(Trial) (Result, error) { return Result{}, failure }}, twelve())
	if !errors.Is(err, failure) || m.Complete || m.Trials != 0 {
		t.Errorf("%+v, %v", m, err)
	}
}

func TestFaultsInTheFolder(t *testing.T) {
	dir := t.TempDir()
	journal := filepath.Join(dir, journalFile)
	if err := os.WriteFile(journal, []byte(`{"schema": 1, "tri`), 0o600); err != nil {
		t.Fatal(err)
	}
	b := newBench(dir, 1, curedBy("LIB_V04"))
	if _, err := Minimize(b.Setup, twelve()); err == nil || len(b.trials) > 0 {
		t.Errorf("a damaged journal gave %v after %d trials", err, len(b.trials))
	}
	b = newBench(filepath.Join(journal, "unwritable"), 1, curedBy("LIB_V04"))
	m := b.minimize(t, twelve())
	if !m.Found || strings.Count(strings.Join(b.said, "\n"), "cannot save") != 1 {
		t.Errorf("%+v, %q", m, b.said)
	}
}

func TestJournalAndResultHoldNoCredentials(t *testing.T) {
	dir := t.TempDir()
	b := newBench(dir, 1, after(2, curedBy("HF_TOKEN"), Result{Outcome: Cancelled}))
	b.Command = append(b.Command, "--password", "open-sesame")
	m := b.minimize(t, job.Env{"HF_TOKEN": "open-sesame", "LIB_A": "1"})
	journal, err := os.ReadFile(filepath.Join(dir, journalFile))
	all := string(journal) + printed(t, m)
	if err != nil || len(m.Env) != 2 || strings.Contains(all, "sesame") {
		t.Errorf("%v:\n%s", err, all)
	}
}

func TestRefusals(t *testing.T) {
	setup, many := newBench("", 0, nil).Setup, job.Env{}
	for i := range MaxVariables + 1 {
		many[fmt.Sprint("V", i)] = "1"
	}
	for want, c := range map[string]struct {
		setup Setup
		env   job.Env
	}{
		"--env-file": {setup, nil}, "too many": {setup, many}, "no command": {Setup{}, twelve()},
		"--repeat": {Setup{Command: setup.Command, Repeat: -1}, twelve()},
	} {
		_, err := Minimize(c.setup, c.env)
		wantIn(t, fmt.Sprint(err), want)
	}
}

func compactJSON(t *testing.T, document any) string {
	t.Helper()
	var out strings.Builder
	if err := report.JSON(&out, document); err != nil {
		t.Fatal(err)
	}
	compact, err := json.Marshal(json.RawMessage(out.String()))
	if err != nil {
		t.Fatal(err)
	}
	return string(compact)
}

func TestMinimizeDocument(t *testing.T) {
	wantIn(t, compactJSON(t, newBench("", 1, curedBy("B")).minimize(t, job.Env{"A": "1", "B": "2"})),
		`{"schema":1,"complete":true,"trials":4,"repeat":1,"found":true,"env":{"B":"2"},"variables":["A","B"],`+
			`"sets":[{"variables":[],"passed":0,"hung":1,"failed":0},`)
}
