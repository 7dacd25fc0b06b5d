package experiment

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/model/job"
)

const noShm = "[profile.no-shm]\nenv = { LIB_SHM = \"0\" }\n"

func scaleOf(nodes, perNode int) job.Scale {
	return job.Scale{Ranks: job.Count(nodes * perNode), Nodes: job.Count(nodes), RanksPerNode: job.Count(perNode)}
}

// sized is a job run as "srun NODES PER_NODE" that hangs where hangs says,
// unless shared memory is off, which makes it slower.
func sized(hangs func(nodes, perNode int) bool) func(Trial) Result {
	return func(trial Trial) Result {
		nodes, _ := strconv.Atoi(trial.Command[1])
		perNode, _ := strconv.Atoi(trial.Command[2])
		scale := scaleOf(nodes, perNode)
		switch {
		case slices.Contains(trial.Profiles, "no-shm") || trial.Env["LIB_SHM"] == "0":
			return Result{Passed, 3, scale, job.None}
		case hangs(nodes, perNode):
			return Result{Hung, 30, scale, job.Hang}
		default:
			return Result{Passed, 2, scale, job.None}
		}
	}
}

func inTheMiddle(_, perNode int) bool { return 34 <= perNode && perNode <= 62 }

func (b *bench) sweep(t *testing.T, command string, over ...string) Swept {
	t.Helper()
	b.Command = strings.Fields(command)
	s, err := Sweep(b.Setup, over)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestTableAndProfileOfAHangBetweenTwoGoodSizes(t *testing.T) {
	s := newBench("", 0, sized(inTheMiddle)).sweep(t, "srun 1 {n}", "profile=none,no-shm", "n=32,34-62:14,64")
	want := `  n    profile=none          profile=no-shm
  32   passed 3/3 in 2.00s   passed 3/3 in 3.00s
  34   hung 3/3              passed 3/3 in 3.00s
  48   hung 3/3              passed 3/3 in 3.00s
  62   hung 3/3              passed 3/3 in 3.00s
  64   passed 3/3 in 2.00s   passed 3/3 in 3.00s

3 of 10 cells hung or failed at least once, in 30 trials. Times are medians of the passes.
If a cell hung in 30% of runs, it would still pass 3/3 with a chance of 34%; --repeat lowers that.
profile=no-shm passed wherever profile=none did not; where both passed, it took 1.50 times as long.

[profile.solver-failing-sizes]
description = "The sizes at which a sweep hung or failed"
match = { library = "mvapich", version = "1.0", ranks_per_node = "34-62", program = "solver" }
extends = ["no-shm"]
`
	if got := printed(t, s); got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
	for perNode, want := range map[int]string{32: "", 34: "0", 50: "0", 62: "0", 64: ""} {
		if got := applied(t, noShm+s.Profile, scaleOf(1, perNode))["LIB_SHM"]; got != want {
			t.Errorf("at %d ranks the profile sets %q", perNode, got)
		}
	}
}

func TestMatchUsesTheSizeThatExplainsTheFailures(t *testing.T) {
	for want, hangs := range map[string]func(int, int) bool{
		`"1.0", nodes = "4-8", program`:                       func(n, _ int) bool { return n >= 4 },
		`"1.0", ranks_per_node = "2,8", program`:              func(_, p int) bool { return p != 4 },
		`"1.0", ranks = "32-64", program`:                     func(n, p int) bool { return n*p >= 32 },
		`"1.0", nodes = "2-8", ranks_per_node = "8", program`: func(n, p int) bool { return n > 1 && p == 8 },
	} {
		wantIn(t, newBench("", 1, sized(hangs)).sweep(t, "srun {n} {p}", "n=1-8:x2", "p=2,4,8").Profile, want, "# Add the cure")
	}
	always := sized(func(int, int) bool { return true })
	wantIn(t, newBench("", 1, always).sweep(t, "srun {n} 8", "n=2,4").Profile, `"1.0", nodes = "2-4", program`)
}

func TestProfileCoversEveryFailingCellAndOwnsUpToTheOthers(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 12 {
		bad := map[[2]int]bool{{1 + random.IntN(3), 1 + random.IntN(3)}: true, {1 + random.IntN(3), 1 + random.IntN(3)}: true}
		s := newBench("", 1, sized(func(n, p int) bool { return bad[[2]int{n, p}] })).sweep(t, "srun {n} {p}", "n=1-3", "p=1-3", "LIB_SHM=0,1")
		spared := 0
		for i := range 9 {
			n, p := 1+i/3, 1+i%3
			cured := applied(t, s.Profile, scaleOf(n, p))["LIB_SHM"] == "0"
			switch {
			case bad[[2]int{n, p}] && !cured:
				t.Errorf("%d nodes of %d are not covered by:\n%s", n, p, s.Profile)
			case cured && !bad[[2]int{n, p}]:
				spared++
			}
		}
		said := strings.Join(s.Findings, " ")
		if strings.Contains(said, fmt.Sprint("also matches ", spared)) != (spared > 0) {
			t.Errorf("%d passing cells are matched, and it says: %s", spared, said)
		}
	}
}

func TestNoProfileWithoutGrounds(t *testing.T) {
	for name, answer := range map[string]func(Trial) Result{
		"nothing fails":        func(Trial) Result { return passed },
		"the size is unknown":  func(Trial) Result { return Result{Outcome: Hung} },
		"Slurm refuses to run": func(Trial) Result { return Result{Failed, 1, eightNodes, job.Scheduler} },
		"only the fallback hangs": func(trial Trial) Result {
			if trial.Profiles != nil {
				return hung
			}
			return passed
		},
	} {
		s := newBench("", 1, answer).sweep(t, "srun {n}", "n=1,2", "profile=no-shm,none")
		if s.Profile != "" {
			t.Errorf("%s: %s", name, s.Profile)
		}
	}
}

func TestMixedCell(t *testing.T) {
	results := []Result{{Outcome: Passed, Seconds: 1}, hung, {Outcome: Passed, Seconds: 9}, {Outcome: Failed, Class: job.Binding}, {Outcome: Passed, Seconds: 2}}
	s := newBench("", 5, func(Trial) (r Result) { r, results = results[0], results[1:]; return r }).sweep(t, "srun {n}", "n=33")
	wantIn(t, printed(t, s), "33   hung 1/5, failed 1/5 (binding), else 2.00s")
	wantIn(t, compactJSON(t, s), `{"schema":1,"complete":true,"trials":5,`, `"cells":[{"values":{"n":"33"},"passed":3,"hung":1,"failed":1,"seconds":2,`)
}

func TestValuesAreText(t *testing.T) {
	b := newBench("", 1, func(Trial) Result { return passed })
	s := b.sweep(t, "sh {a}:{b}:{a} ${a} {other} {}", "a={b} $(x) \x1b]0;y", `b=1\,2`, "UCX_TLS=tcp")
	want := []string{"sh", "{b} $(x) \x1b]0;y:1,2:{b} $(x) \x1b]0;y", "${a}", "{other}", "{}"}
	got := b.trials[0]
	if !slices.Equal(got.Command, want) || !maps.Equal(got.Env, job.Env{"UCX_TLS": "tcp"}) {
		t.Errorf("%q", got)
	}
	if strings.Contains(printed(t, s), "\x1b") {
		t.Error("an escape reaches the terminal")
	}
}

func TestAxisThatChangesNothingIsRefused(t *testing.T) {
	for _, name := range []string{"n", "N", "NODES", "per_node"} {
		_, err := Sweep(newBench("", 1, nil).Setup, []string{name + "=1,2"})
		wantIn(t, fmt.Sprint(err), "no {"+name+"}")
	}
}

func TestStoppedSweepResumesAndCanBeWidened(t *testing.T) {
	dir := t.TempDir()
	s := newBench(dir, 2, after(2, sized(inTheMiddle), Result{Outcome: Cancelled})).sweep(t, "srun 1 {n}", "n=32,34,64")
	wantIn(t, printed(t, s), "Unfinished after 2 trials", "32   passed 1/1", "34   hung 1/1", "64   not run")
	b := newBench(dir, 2, sized(inTheMiddle))
	s = b.sweep(t, "srun 1 {n}", "n=32,34,62,64")
	if !s.Complete || s.Trials != 8 || len(b.trials) != 6 {
		t.Errorf("%d more trials gave %+v", len(b.trials), s)
	}
	wantIn(t, strings.Join(b.said, "\n"), "resuming after 2 trials", "trial 3 of 8, n=62: hung after 30.0s")
}
