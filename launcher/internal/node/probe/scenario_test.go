package probe

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/BurntSushi/toml"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
	"rankwatch.example/rankwatch/launcher/internal/report/phrase"
	"rankwatch.example/rankwatch/launcher/internal/testkit/testlab"
)

type scenario struct {
	name     string
	Programs []string
	Verdicts []string
	Suspect  *int
}

func scenarioFile(name string) string {
	return filepath.Join(testlab.Root(), "testdata", "scenarios", name)
}

// scenariosFor returns those that a program has, or the named ones among them.
func scenariosFor(t *testing.T, program string, names ...string) (found []scenario) {
	var file struct{ Scenario map[string]scenario }
	if _, err := toml.DecodeFile(scenarioFile("scenarios.toml"), &file); err != nil {
		t.Fatal(err)
	}
	if len(names) == 0 {
		names = slices.Sorted(maps.Keys(file.Scenario))
	}
	for _, name := range names {
		s, ok := file.Scenario[name]
		if !ok {
			t.Fatalf("there is no scenario %s", name)
		}
		s.name = name
		if slices.Contains(s.Programs, program) {
			found = append(found, s)
		}
	}
	return found
}

// verdict is the job-wide rule of docs/verdicts.md.
func verdict(processes []stack.Process) string {
	var movements []stack.Movement
	outside := 0
	for _, process := range processes {
		movements = append(movements, process.Movement)
		if process.Position == nil || process.Position.Wait == stack.Outside {
			outside++
		}
	}
	switch {
	case slices.Contains(movements, stack.Advanced):
		return "progress"
	case slices.Contains(movements, stack.Worked):
		return "busy"
	case slices.Contains(movements, stack.Polled):
		return "polling"
	case slices.Contains(movements, stack.Unmeasured):
		return "unknown"
	case outside == 0:
		return "deadlock"
	case outside < len(processes):
		return "stalled"
	}
	return "idle"
}

// pace says how a job is sampled.
type pace struct {
	pause time.Duration
	// streak is how many rounds in a row must give a right verdict.
	streak int
	// starvedRounds in a row may look hung, where a pause is so short that a rank may get no core in it.
	starvedRounds int
}

// trial is a scenario on one launcher, program and library.
type trial struct {
	pace
	ranks   int
	env     []string
	command []string
	options Options
}

func mpiTrial(t *testing.T, p pace, mpi testlab.MPI, program ...string) trial {
	return trial{pace: p, ranks: 2, env: mpi.Env(), command: append([]string{mpi.Mpirun(t), "-n", "2"}, program...)}
}

func torchTrial(t *testing.T, p pace, python string) trial {
	return trial{
		pace: p, ranks: 2, env: []string{"OMP_NUM_THREADS=1", "GLOO_SOCKET_IFNAME=lo"}, options: Options{PySpy: testlab.PySpy(t)},
		command: []string{python, "-m", "torch.distributed.run", "--nproc_per_node=2", "--master_addr=127.0.0.1",
			"--master_port=" + strconv.Itoa(freePort(t)), scenarioFile("scenarios.py")},
	}
}

func (tr trial) runAll(t *testing.T, scenarios []scenario) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			launcher := start(t, fmt.Sprint("world ", tr.ranks), tr.env, append(slices.Clone(tr.command), s.name, "600")...)
			ranks := ranksOf(t, launcher, tr.ranks)
			t.Run("perf", func(t *testing.T) {
				if !BreakpointsWork() {
					t.Skip("this kernel gives no hardware breakpoints")
				}
				tr.judge(t, s, ranks)
			})
			t.Run("no-perf", func(t *testing.T) {
				t.Setenv("RANKWATCH_NO_PERF", "1")
				tr.judge(t, s, ranks)
			})
		})
	}
}

func looksHung(verdict string) bool { return verdict == "deadlock" || verdict == "stalled" }

// judge samples until the verdict has settled on a right one. A job that must
// be kept may not look hung on the way there, beyond what the pace allows.
func (tr trial) judge(t *testing.T, s scenario, ranks []proc.Process) {
	sampler := newSampler(t)
	var history []string
	var processes []stack.Process
	defer func() { t.Log(strings.Join(history, " ")) }()
	for streak, wronglyHung := 0, 0; streak < tr.streak; {
		if len(history) > 0 {
			time.Sleep(tr.pause)
		}
		processes, _ = sampler.Sample(context.Background(), ranks, tr.options)
		now := verdict(processes)
		history = append(history, now)
		streak++
		if !slices.Contains(s.Verdicts, now) {
			streak = 0
		}
		wronglyHung++
		if !looksHung(now) || slices.ContainsFunc(s.Verdicts, looksHung) {
			wronglyHung = 0
		}
		if wronglyHung > tr.starvedRounds || len(history) > 40+4*tr.streak {
			t.Fatalf("the verdict is %s, want one of %v:\n%s", now, s.Verdicts, describe(processes))
		}
	}
	if s.Suspect != nil {
		odd, other := processes[*s.Suspect].Position, processes[0].Position
		if odd.Key() == other.Key() || other.Wait == stack.Outside {
			t.Errorf("rank %d does not stand apart from one that waits:\n%s", *s.Suspect, describe(processes))
		}
	}
}

func describe(processes []stack.Process) string {
	var lines []string
	for rank, p := range processes {
		lines = append(lines, fmt.Sprintf("rank %d: %s, state %s, at %v %s%s", rank, p.Movement, p.State, p.Position, p.Problem, phrase.BlindSpot(p.BlindSpot)))
	}
	return strings.Join(lines, "\n")
}

var quick = pace{pause: 80 * time.Millisecond, streak: 3, starvedRounds: 1}

func TestScenariosInC(t *testing.T) {
	program := testlab.OpenMPI4.Compile(t, scenarioFile("scenarios.c"), t.TempDir())
	mpiTrial(t, quick, testlab.OpenMPI4, program).runAll(t, scenariosFor(t, "c",
		"skip-collective", "thread-cycle", "logger", "test-loop", "counting-poll", "spin", "stopped", "disk-wait", "sleep-loop",
		"tight-loop-heap", "tight-loop-bare", "serial-compute", "checkpoint", "compile", "worker-thread"))
}

func TestScenariosInPyTorch(t *testing.T) {
	torchTrial(t, quick, testlab.CurrentPython(t)).runAll(t, scenariosFor(t, "pytorch", "logger", "slow-loop"))
}
