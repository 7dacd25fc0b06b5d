//go:build long

package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/testkit/rig"
	"rankwatch.example/rankwatch/launcher/internal/testkit/testlab"
)

// TestSoak runs 200 cycles of hang, dump, teardown and retry, on one node and on three.
func TestSoak(t *testing.T) {
	const runs, cycles = 10, 20
	random := rand.New(rand.NewPCG(7, 8))
	// None of these may be shown to be a bug in the calls, since such a job is not rerun.
	hangs := []string{"recv-cycle", "stopped", "self-lock", "no-init"}
	for run := range runs {
		t.Run(fmt.Sprint(run), func(t *testing.T) {
			s, launch := rig.Local(t), "mpirun.openmpi -np 2"
			var before []string
			if run%2 == 1 {
				s, launch, before = rig.Cluster(t, 3), "srun --mpi=pmix", []string{"salloc", "-N3", "-n3"}
			}
			s.Use(testlab.OpenMPI4)
			var plan, rungs []string
			config := ""
			for cycle := range cycles {
				plan, rungs = append(plan, hangs[random.IntN(len(hangs))]), append(rungs, fmt.Sprintf(`"rung%d"`, cycle))
				config += fmt.Sprintf("[profile.rung%d]\nenv = { RUNG = %d }\n", cycle, cycle)
			}
			s.Write("plan", strings.Join(append(plan, "tight-loop"), "\n")+"\n")
			s.Write("rankwatch.toml", config+"[profile.all]\nmatch = {}\nfallback = ["+strings.Join(rungs, ",")+"]\n[hooks]\non_retry = ['./measure']\n")
			s.Run("rankwatch", "trust").Exits(0)
			s.Write("job", "#!/bin/sh\nexec "+scenarios(t, testlab.OpenMPI4)+` "$(sed -n "${RANKWATCH_ATTEMPT}p" plan)" 1`)
			// Between attempts: rankwatch's open files, memory in kB and children, and this test's ranks on this host that are not zombies.
			// At first the hook may see the files with which it is itself being started, so it counts several times.
			s.Write("measure", `#!/bin/sh
files=$(for _ in $(seq 20); do ls /proc/$PPID/fd | wc -l; done | sort -n | head -1)
echo $files $(awk '/RssAnon/ { print $2 }' /proc/$PPID/status) $(pgrep -c -P $PPID) $(pgrep -c -r R,S,D,T,t -f '^`+scenarios(t, testlab.OpenMPI4)+`') >>usage`)
			s.Run(append(before, strings.Fields(fmt.Sprintf("rankwatch --hang-after=400ms --end-on=likely --record-calls=off --restartable --retries=%d --retry-on=hang,application %s ./job", cycles, launch))...)...).Exits(0)
			equal(t, "attempts", len(s.Record("").Attempts), cycles+1)

			var early [4]int
			for cycle, line := range strings.Split(strings.TrimSpace(s.Read("usage")), "\n") {
				var now [4]int
				if _, err := fmt.Sscan(line, &now[0], &now[1], &now[2], &now[3]); err != nil {
					t.Fatal(err)
				}
				if cycle < 4 {
					early = [4]int{max(early[0], now[0]), max(early[1], now[1]), max(early[2], now[2])}
				}
				if now[0] > early[0]+2 || now[1] > early[1]+16<<10 || now[2] > early[2] || now[3] > 0 {
					t.Errorf("after cycle %d: files, memory, children and ranks are %v, and were %v", cycle+1, now, early)
				} else if cycle == cycles-1 {
					t.Logf("files, memory, children and ranks: %v early on, %v at the end", early, now)
				}
			}
		})
	}
}
