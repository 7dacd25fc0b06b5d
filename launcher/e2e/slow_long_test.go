//go:build long

package e2e

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/judge/slow"
	"rankwatch.example/rankwatch/launcher/internal/testkit/rig"
	"rankwatch.example/rankwatch/launcher/internal/testkit/testlab"
)

// unevenKinds makes the command of a job in which rank 1 is slower by a percentage.
var unevenKinds = []func(t *testing.T, s *rig.Session, percent string) []string{
	func(t *testing.T, s *rig.Session, percent string) []string {
		return unevenMPI(t, s, testlab.OpenMPI4, "2", "compute", "1", percent, "20")
	},
	func(t *testing.T, s *rig.Session, percent string) []string {
		return unevenMPI(t, s, testlab.OpenMPI5, "4", "sleep", "1", percent, "50")
	},
	func(t *testing.T, s *rig.Session, percent string) []string {
		return unevenMPI(t, s, testlab.MPICH5, "2", "compute", "1", percent, "5")
	},
	func(t *testing.T, s *rig.Session, percent string) []string {
		useTorch(s)
		s.Copy("testdata/uneven.py")
		return []string{"torchrun", "--standalone", "--nproc-per-node", "3", "uneven.py", "1", percent, "100"}
	},
}

func TestAccuracySlow(t *testing.T) {
	const runs = 20
	for _, c := range []struct {
		percent, suspects string
		atLeast           int
	}{{"30", "1", runs - 1}, {"0", "", runs}} {
		right, undecided, longest := 0, 0, time.Duration(0)
		for run := range runs {
			t.Run(c.percent+"-"+strconv.Itoa(run), func(t *testing.T) {
				s := rig.Local(t)
				job := startUneven(s, unevenKinds[run%len(unevenKinds)](t, s, c.percent)...)
				start := time.Now()
				answer := job.slow("--pid", job.pid())
				longest = max(longest, time.Since(start))
				job.stop()
				t.Log(answer.Summary, answer.Samples, answer.Ranks)
				if answer.Suspects.String() == c.suspects {
					right++
				} else if !answer.Suspects.Empty() {
					t.Errorf("%s is innocent", answer.Suspects.Named())
				}
				if answer.Verdict == slow.Undecided {
					undecided++
				}
			})
		}
		figure("slow, with rank 1 slower by %s%%: the right suspects in %d of %d runs, %d undecided; at most %.1f s", c.percent, right, runs, undecided, longest.Seconds())
		if right < c.atLeast {
			t.Errorf("right in %d of %d runs", right, runs)
		}
	}
}

func TestSlowNamesARankOnAnotherNode(t *testing.T) {
	s := rig.Cluster(t, 3)
	s.Use(testlab.OpenMPI4)
	program := rig.Compiled(t, testlab.OpenMPI4, "testdata/uneven.c")
	job := startUneven(s, "sh", "-c", `echo pid $$; exec "$@"`, "sh", "srun", "--mpi=pmix", "-N3", program, "sleep", "2", "100", "50")
	for _, flags := range [][]string{nil, {"--pid", job.Await(`^pid (\d+)`)[1]}} {
		answer := job.slow(flags...)
		equal(t, "suspects of "+answer.Summary, answer.Suspects, "2")
		equal(t, "suspect nodes", answer.SuspectNodes, []string{"n3"})
	}
	job.stop()
}

// Both ranks compute, one on each core, so whatever sampling takes is missing from the job.
func TestBenchSlowSampling(t *testing.T) {
	const rounds = 7
	s := rig.Local(t)
	job := startUneven(s, unevenMPI(t, s, testlab.OpenMPI4, "2", "compute", "-1", "0", "5")...)
	moments := []time.Time{time.Now()}
	for range rounds {
		time.Sleep(12 * time.Second)
		moments = append(moments, time.Now())
		job.slow("--pid", job.pid())
		moments = append(moments, time.Now())
	}
	job.stop()
	var steps []float64
	for _, field := range strings.Fields(s.Read("steps")) {
		step, _ := strconv.ParseFloat(field, 64)
		steps = append(steps, step)
	}
	pace := func(period int) float64 {
		first, _ := slices.BinarySearch(steps, float64(moments[period].UnixMicro())/1e6)
		last, _ := slices.BinarySearch(steps, float64(moments[period+1].UnixMicro())/1e6)
		return float64(last-first) / moments[period+1].Sub(moments[period]).Seconds()
	}
	var losses []float64
	for round := range rounds {
		losses = append(losses, 100*(1-pace(2*round+1)/pace(2*round)))
	}
	slices.Sort(losses)
	figure("steps lost while rankwatch slow samples: %.1f%% (%.1f to %.1f), against the 12 s before", losses[rounds/2], losses[0], losses[rounds-1])
}
