package logs_test

import (
	"slices"
	"strings"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/judge/logs"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/report"
)

func TestTwoNumbersBeforeAnError(t *testing.T) {
	const (
		crash = "Segmentation fault (core dumped)\n"
		ranks = "7: [1] ready\n7: [3] ready\n7: [0] ready\n"
	)
	for name, c := range map[string]struct{ log, suspects string }{
		"Hydra's ranks under a test's number": {ranks + "7: [3] " + crash, "3"},
		"one line leaves it open":             {"7: [3] " + crash, ""},
		"and so does one rank's traceback":    {traceback("7: [3] ", "KeyError: 'x'"), ""},
		"and a number that counts up":         {"7: [1] ready\n7: [2] ready\n7: [3] " + crash, ""},
		"Hydra's own words settle it":         {"7: [3] " + crash + "7: =   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES\n", "3"},
		"and are no rank's":                   {"7: " + crash + "7: YOUR APPLICATION TERMINATED WITH THE EXIT STRING: Segmentation fault (signal 11)\n", ""},
		"several first numbers are ranks":     {"6: [0] ready\n7: [0] " + crash, "7"},
		"the two agree":                       {"7: [7] " + crash, "7"},
		"NCCL's number is a GPU's":            {"7: [3] NCCL WARN Cuda failure 'invalid argument'\n", "7"},
		"srun's ranks under a test's number":  {"7: 1: ready\n7: 0: ready\n7: 3: " + crash, "3"},
	} {
		if got := suspectsOf(diagnose(c.log)).String(); got != c.suspects {
			t.Errorf("%s: the suspects are %q, want %q", name, got, c.suspects)
		}
	}
}

func TestACrashBesideAnotherProcesssError(t *testing.T) {
	const (
		assertion = "[a1:4102 :0:4102]      ucp_ep.c:1210 Assertion `ep->refcount > 0' failed\n"
		crashed   = "srun: error: a2: task 5: Segmentation fault (core dumped)\n"
		ownEnd    = "srun: error: a1: task 2: Aborted (core dumped)\n"
	)
	for name, c := range map[string]struct{ log, suspects, nodes, place string }{
		"either may have come first":     {"2: " + assertion + crashed, "2,5", "", "(rank 2 on a1)"},
		"the error has only a node":      {assertion + crashed + ownEnd, "5", "a1", "(on a1)"},
		"the error's rank ended first":   {"2: " + assertion + ownEnd + crashed, "2", "", "(rank 2 on a1)"},
		"and only the launcher names it": {assertion + ownEnd + crashed, "2", "", "(rank 2 on a1)"},
		"the crash may be the error's":   {assertion + strings.Replace(crashed, "a2", "a1.lab", 1), "5", "", "(rank 5 on a1)"},
		"the rank had lost a peer":       {"2: " + assertion + "5: " + peerClosed + "\n" + crashed, "2", "", "(rank 2 on a1)"},
		"a rank is not moved to a node":  {assertion + "srun: error: a2: task 5: Exited with exit code 1\n", "5", "", "(on a1)"},
	} {
		r := diagnose(c.log)
		var nodes []string
		for _, fault := range r.Observation.Faults {
			nodes = append(nodes, fault.Nodes...)
			if fault.Ranks.Contains(5) && fault.Reason != evidence.FailedFirst {
				t.Errorf("%s: rank 5 is blamed as %q", name, fault.Reason)
			}
		}
		summary := report.OutputSummary(r)
		if r.Class != job.Fabric || suspectsOf(r).String() != c.suspects || !slices.Equal(nodes, strings.Fields(c.nodes)) || !strings.HasSuffix(summary, c.place) {
			t.Errorf("%s: %s, with the suspects %q and %v: %s", name, r.Class, suspectsOf(r), nodes, summary)
		}
	}
}

func TestARoutineWarningAtTheEndOfAHealthyLog(t *testing.T) {
	for _, log := range []string{training(5) + cmaWarning, cmaWarning + "norm 1.5\n" + cmaWarning, cmaWarning + training(5) + strings.Repeat(cmaWarning, 9)} {
		expect(t, diagnose(log), job.None, "")
		expect(t, diagnose(log+traceback("[rank1]: ", "KeyError: 'x'")), job.Application, "1")
		expect(t, conclude(read(standard(), log), logs.Failed, 0), job.SharedMemory, "")
	}
	// Whoever brings nothing but the warning asks about it, and other warnings may be why the output stops.
	expect(t, diagnose(cmaWarning), job.SharedMemory, "")
	expect(t, diagnose(training(5)+"[a1:700:0] ib_md.c:12 UCX ERROR the port is gone\n"), job.Fabric, "")
}
