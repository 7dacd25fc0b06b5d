//go:build long

package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/testkit/rig"
	"rankwatch.example/rankwatch/launcher/internal/testkit/testlab"
)

const applicationThreshold = 5 * time.Second

// placements spreads the nth scenario over the MPIs, over one node and three, and over perf events on and off.
func placements(n int, s scenario) []placement {
	// Across nodes, MPICH 4.0 really does hang in MPI_Finalize now and then.
	remote := slices.DeleteFunc(slices.Clone(testlab.MPIs), func(m testlab.MPI) bool { return m == testlab.MPICH4 })
	var all []placement
	for _, program := range s.Programs {
		local := placement{program: program, perf: n%2 == 0}
		switch program {
		case "c":
			local.mpi = testlab.MPIs[n%len(testlab.MPIs)]
			all = append(all, placement{program: program, mpi: remote[(n+2)%len(remote)], cluster: true, perf: !local.perf})
		case "fortran":
			local.mpi = []testlab.MPI{testlab.OpenMPI4, testlab.MPICH4}[n%2]
		case "mpi4py":
			local.mpi = testlab.OpenMPI4
		case "pytorch":
			local.cluster = n%5 == 0
		}
		all = append(all, local)
	}
	for _, p := range slices.Clone(all) {
		if slices.Contains(s.Likely, p.program) {
			p.endOnLikely = true
			all = append(all, p)
		}
	}
	return all
}

// useHPCC sets up a problem of the given size for two ranks.
func useHPCC(s *rig.Session, size int) []string {
	lines := slices.Repeat([]string{"0"}, 36)
	// By line: output device, sizes, block sizes, process grid, threshold, then the algorithm's variants.
	for line, value := range map[int]any{
		4: 8, 5: 1, 6: size, 7: 1, 8: 80, 10: 1, 11: 1, 12: 2, 13: 16.0, 14: 1, 15: 2, 16: 1, 17: 4, 18: 1, 19: 2, 20: 1,
		21: 1, 22: 1, 23: 1, 24: 1, 25: 1, 26: 2, 27: 64, 30: 1, 31: 8,
	} {
		lines[line-1] = fmt.Sprint(value)
	}
	s.Write("hpccinf.txt", strings.Join(lines, "\n")+"\n")
	return []string{s.Use(testlab.OpenMPI4), "-np", "2", testlab.Need(s.T, "hpcc")}
}

func useLAMMPS(s *rig.Session) []string {
	s.Write("melt.in", `units lj
lattice fcc 0.85
region box block 0 16 0 16 0 16
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 1.5 4711
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0
fix 1 all nve
timer timeout 25
run 10000000
`)
	return []string{s.Use(testlab.OpenMPI4), "-np", "2", testlab.Need(s.T, "lmp"), "-screen", "none", "-log", "none", "-in", "melt.in"}
}

// runApplication stops one of the two ranks at a random moment, unless the job is to be healthy.
func runApplication(t *testing.T, name string, healthy bool, random *rand.Rand) observed {
	s := rig.Local(t)
	command := useLAMMPS(s)
	if name == "hpcc" {
		command = useHPCC(s, 4000)
	}
	want := scenario{Name: name, Healthy: healthy, Decidable: true, Verdicts: []job.Verdict{job.Stalled}}
	w := startWatched(s, applicationThreshold, nil, command...)
	if !healthy {
		rank := random.IntN(2)
		process := s.Rank(rank, name)
		time.Sleep(time.Second + time.Duration(random.Int64N(int64(12*time.Second))))
		want.Suspect = &rank
		if !process.Alive() || process.Signal(syscall.SIGSTOP) != nil {
			t.Fatal("the job was over too soon")
		}
	}
	return w.outcome(want, false)
}

func TestAccuracy(t *testing.T) {
	var results []observed
	try := func(name string, run func(*testing.T) observed) {
		t.Run(name, func(t *testing.T) {
			got := run(t)
			results = append(results, got)
			got.check(t)
			t.Logf("%s: ended %v, warned %v, planted rank named %v", name, got.ended, got.warned, got.named)
		})
	}
	all := loadScenarios(t)
	for n, name := range slices.Sorted(maps.Keys(all)) {
		for _, p := range placements(n, all[name]) {
			try(name+","+p.String(), func(t *testing.T) observed { return p.run(t, all[name]) })
		}
	}
	random := rand.New(rand.NewPCG(5, 6))
	for _, name := range []string{"hpcc", "lmp"} {
		for _, healthy := range []bool{true, false, false, false} {
			try(fmt.Sprint(name, ",healthy-", healthy), func(t *testing.T) observed { return runApplication(t, name, healthy, random) })
		}
	}
	summarise(t, results)
}

// row names the kind of job in the table of results.
func (o observed) row() string {
	switch {
	case o.Waits:
		return "Healthy, and waits"
	case o.Healthy:
		return "Healthy, and works"
	case !o.Decidable:
		return "Hung, but looks at work"
	case o.onlyLikely:
		return "Hung without proof, at the defaults"
	}
	return "Hung with proof, or with `--end-on likely`"
}

func summarise(t *testing.T, results []observed) {
	rows := map[string][]observed{}
	for _, result := range results {
		rows[result.row()] = append(rows[result.row()], result)
	}
	fmt.Fprint(os.Stdout, "\n| Jobs | Runs | Ended by rankwatch | Warned of | Ended by a silence timer |\n|---|---|---|---|---|\n")
	for _, title := range slices.Sorted(maps.Keys(rows)) {
		row := rows[title]
		ended := countOf(row, func(o observed) bool { return o.ended })
		warned := countOf(row, func(o observed) bool { return o.warned })
		timedOut := countOf(row, func(o observed) bool { return o.timerFired })
		fmt.Fprintf(os.Stdout, "| %s | %d | %d | %d | %d |\n", title, len(row), ended, warned, timedOut)
	}
	// A hang without proof is counted once, in its run with --end-on likely.
	isPlanted := func(o observed) bool { return o.Suspect != nil && o.Decidable && !o.onlyLikely }
	planted := countOf(results, isPlanted)
	named := countOf(results, func(o observed) bool { return isPlanted(o) && o.named })
	fmt.Fprintf(os.Stdout, "\nThe planted rank, and no other, was named in %d of %d runs.\n\n", named, planted)
	if 100*named < 95*planted {
		t.Error("that is under 95%")
	}
}

func countOf[Item any](items []Item, picked func(Item) bool) int {
	return len(slices.DeleteFunc(slices.Clone(items), func(item Item) bool { return !picked(item) }))
}
