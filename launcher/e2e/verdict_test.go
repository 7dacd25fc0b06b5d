package e2e

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/BurntSushi/toml"

	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/testkit/rig"
	"rankwatch.example/rankwatch/launcher/internal/testkit/testlab"
)

const (
	scenarioThreshold = 2 * time.Second
	// A healthy scenario outlasts the wait for a stalled one.
	healthySeconds = "7"
	// keptWarning is part of the warning of a hang that is only likely.
	keptWarning = "this may be healthy"
)

// scenario is a table of testdata/scenarios/scenarios.toml.
type scenario struct {
	Name                      string
	Programs, Likely          []string
	Healthy, Decidable, Waits bool
	Verdicts                  []job.Verdict
	Suspect                   *int
	Progress                  string
}

func loadScenarios(t *testing.T) map[string]scenario {
	var file struct{ Scenario map[string]scenario }
	if _, err := toml.DecodeFile(filepath.Join(testlab.Root(), "testdata/scenarios/scenarios.toml"), &file); err != nil {
		t.Fatal(err)
	}
	for name, s := range file.Scenario {
		s.Name = name
		file.Scenario[name] = s
	}
	return file.Scenario
}

// silenceTimer is the baseline: it notes the longest gap in the job's output.
type silenceTimer struct {
	mu      sync.Mutex
	last    time.Time
	longest time.Duration
}

func (s *silenceTimer) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.longest, s.last = max(s.longest, time.Since(s.last)), time.Now()
	return len(data), nil
}

// observed is what became of one job.
type observed struct {
	scenario
	// onlyLikely is set for a hang that must be warned of and kept.
	onlyLikely                                     bool
	ended, warned, named, rightVerdict, timerFired bool
}

// watched is a job under rankwatch, and under a silence timer with the same threshold.
type watched struct {
	*rig.Job
	threshold time.Duration
	timer     *silenceTimer
	stdout    *rig.Buffer
}

func startWatched(s *rig.Session, threshold time.Duration, before []string, command ...string) watched {
	w := watched{threshold: threshold, timer: &silenceTimer{last: time.Now()}, stdout: &rig.Buffer{}}
	cmd := s.Command(slices.Concat(before, []string{"rankwatch", "--on-hang=stop", "--run-dir=run", "--hang-after", threshold.String()}, command)...)
	cmd.Stdout = io.MultiWriter(w.timer, w.stdout)
	w.Job = s.Launch(cmd)
	return w
}

func (w watched) warned() bool { return strings.Contains(w.Stderr.String(), keptWarning) }

// outcome gives a hung job a bounded time to be ended. One that is to be kept gets only a short while after its warning.
// Any other may be warned of first, as when it polls before a rank is stopped.
func (w watched) outcome(want scenario, onlyLikely bool) observed {
	timeout := 6 * w.threshold
	if want.Decidable {
		timeout += time.Minute
	}
	deadline, toBeKept := time.Now().Add(timeout), onlyLikely || !want.Decidable
	for warned := false; !want.Healthy && !w.Ended(); time.Sleep(50 * time.Millisecond) {
		if toBeKept && !warned && w.warned() {
			warned, deadline = true, time.Now().Add(2*w.threshold)
		}
		if time.Now().After(deadline) {
			for _, process := range w.Processes() {
				if process.Name == "rankwatch" {
					_ = process.Signal(syscall.SIGTERM)
				}
			}
			break
		}
	}
	w.Wait()
	_, _ = w.timer.Write(nil)
	attempt := w.Record("run").Attempts[0]
	if want.Healthy && !attempt.Ended {
		w.Exits(0)
	}
	return observed{
		scenario: want, onlyLikely: onlyLikely, ended: attempt.Ended, warned: w.warned(), timerFired: w.timer.longest > w.threshold,
		rightVerdict: slices.Contains(want.Verdicts, attempt.Verdict),
		named:        want.Suspect != nil && attempt.Suspects.String() == fmt.Sprint(*want.Suspect),
	}
}

// placement is how one scenario is run, always with three ranks.
type placement struct {
	program       string
	mpi           testlab.MPI
	cluster, perf bool
	// endOnLikely is set for --end-on likely.
	endOnLikely bool
}

func (p placement) String() string {
	words := []string{p.program, p.mpi.Name, "1-node", fmt.Sprint("perf-", p.perf)}
	if p.cluster {
		words[2] = "3-nodes"
	}
	if p.endOnLikely {
		words = append(words, "end-on-likely")
	}
	return strings.Join(words, ",")
}

func (p placement) command(t *testing.T, s *rig.Session) []string {
	var program []string
	switch p.program {
	case "pytorch":
		useTorch(s)
		s.Copy("testdata/scenarios/scenarios.py")
		if p.cluster {
			return []string{"srun", "torchrun", "--nnodes=3", "--rdzv-backend=c10d", "--rdzv-endpoint=n1", "scenarios.py"}
		}
		return []string{"torchrun", "--standalone", "--nproc-per-node=3", "scenarios.py"}
	case "mpi4py":
		s.Copy("testdata/scenarios/scenarios_mpi4py.py")
		program = []string{testlab.DebianPython(t), "scenarios_mpi4py.py"}
	case "fortran":
		program = []string{rig.Compiled(t, p.mpi, "testdata/scenarios/scenarios.f90")}
	default:
		program = []string{scenarios(t, p.mpi)}
	}
	mpirun := s.Use(p.mpi)
	if !p.cluster || p.mpi.Library != "openmpi" {
		return append([]string{mpirun, "-np", "3"}, program...)
	}
	s.Env = append(s.Env, "PMIX_MCA_psec=^munge")
	return append([]string{"srun", "--mpi=pmix"}, program...)
}

func (p placement) run(t *testing.T, want scenario) observed {
	var s *rig.Session
	var before, flags []string
	if p.cluster {
		s, before = rig.Cluster(t, 3), []string{"salloc", "-N3", "-n3"}
	} else {
		s = rig.Local(t)
	}
	if !p.perf {
		s.Env = append(s.Env, "RANKWATCH_NO_PERF=1")
	}
	if want.Progress != "" {
		flags = []string{"--progress", want.Progress}
	}
	if p.endOnLikely {
		flags = append(flags, "--end-on=likely")
	}
	w := startWatched(s, scenarioThreshold, before, slices.Concat(flags, p.command(t, s), []string{want.Name, healthySeconds})...)
	testlab.Await(t, "the job's start", func() bool { return w.Ended() || w.stdout.String() != "" || want.Name == "no-init" })
	got := w.outcome(want, slices.Contains(want.Likely, p.program) && !p.endOnLikely)
	if want.Name != "no-init" && !strings.Contains(w.stdout.String(), "world 3") {
		t.Errorf("the job did not come up with 3 ranks: %q", w.stdout)
	}
	return got
}

// check fails a test for a healthy job that was ended, or a hang that was missed.
func (o observed) check(t *testing.T) {
	t.Helper()
	switch {
	case o.Healthy || !o.Decidable:
		if o.ended {
			t.Error("a job that may be healthy was ended")
		}
	case o.onlyLikely:
		if o.ended || !o.warned {
			t.Errorf("a likely hang must be warned of and kept; ended: %v; warned: %v", o.ended, o.warned)
		}
	case !o.ended || !o.rightVerdict:
		t.Errorf("a hang must be ended with one of %v; ended: %v; right verdict: %v", o.Verdicts, o.ended, o.rightVerdict)
	}
}

func TestVerdictsOnAFewScenarios(t *testing.T) {
	all := loadScenarios(t)
	for name, placements := range map[string][]placement{
		"logger":          {{program: "c", mpi: testlab.MVAPICH4, perf: true}, {program: "c", mpi: testlab.IntelMPI, cluster: true}},
		"skip-collective": {{program: "fortran", mpi: testlab.MPICH4}},
		"tight-loop-heap": {{program: "c", mpi: testlab.IntelMPI}, {program: "c", mpi: testlab.MVAPICH4}},
		"serial-compute":  {{program: "mpi4py", mpi: testlab.OpenMPI4, perf: true}},
	} {
		for _, p := range placements {
			t.Run(name+","+p.String(), func(t *testing.T) {
				got := p.run(t, all[name])
				got.check(t)
				if got.ended && !got.named {
					t.Error("the planted rank was not named")
				}
			})
		}
	}
}
