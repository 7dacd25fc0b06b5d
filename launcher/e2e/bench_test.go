//go:build long

package e2e

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/judge"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/model/record"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
	"rankwatch.example/rankwatch/launcher/internal/report"
	"rankwatch.example/rankwatch/launcher/internal/testkit/rig"
	"rankwatch.example/rankwatch/launcher/internal/testkit/testlab"
)

// These tests measure and print. They fail only if a command does, never for its speed.

func figure(format string, args ...any) { fmt.Fprintf(os.Stdout, "RESULT "+format+"\n", args...) }

// timing is the runs of one command.
type timing struct {
	times []time.Duration
}

func (t timing) median() time.Duration { return t.times[len(t.times)/2] }

func (t timing) String() string {
	return fmt.Sprintf("%.4g s (%.4g to %.4g)", t.median().Seconds(), t.times[0].Seconds(), t.times[len(t.times)-1].Seconds())
}

// race runs the commands in turn, so that the machine's moods hit them alike.
func race(s *rig.Session, rounds int, commands ...[]string) []timing {
	timings := make([]timing, len(commands))
	for range rounds {
		for i, command := range commands {
			start := time.Now()
			s.Run(command...).Exits(0)
			timings[i].times = append(timings[i].times, time.Since(start))
			slices.Sort(timings[i].times)
		}
	}
	return timings
}

func sh(line string) []string { return []string{"sh", "-c", line} }

// writeLog writes 100 MB of a training job's log, in which one line of 1000 is a known warning.
func writeLog(t *testing.T, s *rig.Session) {
	file, err := os.Create(s.Path("log"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	random := rand.New(rand.NewPCG(9, 10))
	var block strings.Builder
	for line := 0; block.Len() < 1e6; line++ {
		if line%1000 == 999 {
			block.WriteString("n7:4711:4711 [0] NCCL INFO Call to connect returned Connection refused, retrying\n")
		}
		fmt.Fprintf(&block, "%d: [2026-01-01 12:%02d:%02d] INFO epoch %d step %d loss %.5f learning rate %.2e throughput %.1f samples/s\n",
			random.IntN(256), random.IntN(60), random.IntN(60), line/500, line, random.Float64(), random.Float64()/1000, 900*random.Float64())
	}
	for range 100 {
		if _, err := io.WriteString(file, block.String()); err != nil {
			t.Fatal(err)
		}
	}
}

// peakMB is the largest resident size of a command, which it runs through GNU time:
// the kernel's own figure for a child of this test starts at the test's size.
func peakMB(s *rig.Session, line string) string {
	s.Shell(strings.Replace(line, "rankwatch", testlab.Need(s.T, "/usr/bin/time")+" -o peak -f %M rankwatch", 1)).Exits(0)
	var kB int
	_, _ = fmt.Sscan(s.Read("peak"), &kB)
	return fmt.Sprint(kB>>10, " MB")
}

func TestBenchRelay(t *testing.T) {
	s := rig.Local(t)
	writeLog(t, s)
	for _, copies := range []int{1, 10} {
		cat := "cat" + strings.Repeat(" log", copies)
		// Short runs vary more, so there are more of them.
		got := race(s, max(11, 51/copies), sh(cat+" | cat >/dev/null"), sh("rankwatch run "+cat+" >/dev/null"))
		figure("relay of %d MB: %v, peak %s; an extra cat: %v", 100*copies, got[1], peakMB(s, "rankwatch run "+cat+" >/dev/null"), got[0])
	}
	line := "cat" + strings.Repeat(" log", 10) + " | rankwatch diagnose -"
	figure("diagnose of 1000 MB: %v, peak %s", race(s, 3, sh(line))[0], peakMB(s, line))
}

func TestBenchLaunch(t *testing.T) {
	s := rig.Local(t)
	command := []string{"srun", "-N4", "-n64", ring(t, testlab.OpenMPI4)}
	// Stand-ins for the launcher leave only rankwatch's share to be seen. One that
	// prints and returns at once also makes it wait for its signatures.
	s.Write("50ms", "#!/bin/sh\nsleep 0.05; echo done\n")
	// The kernel maps a copied file, as an installed one is, faster than one that the linker has just written.
	s.Shell("mkdir installed && cp bin/rankwatch installed").Exits(0)
	for _, launcher := range []string{"../50ms", "/bin/true", "/bin/echo"} {
		s.Run("ln", "-sf", launcher, "bin/srun").Exits(0)
		s.Run(append([]string{"rankwatch", "explain"}, command...)...).Says("openmpi 4")
		got := race(s, 101, command, append([]string{"installed/rankwatch"}, command...), append([]string{"rankwatch"}, command...))
		added := func(with timing) float64 { return (with.median() - got[0].median()).Seconds() * 1000 }
		figure("added to a launch of %s: %.1f ms as installed, %.1f ms straight from the linker; without rankwatch %v",
			launcher, added(got[1]), added(got[2]), got[0])
	}
}

func TestBenchSlowdown(t *testing.T) {
	s := rig.Local(t)
	command := useHPCC(s, 5000)
	got := race(s, 3, command, append([]string{"rankwatch"}, command...))
	figure("quiet hpcc: %v with rankwatch, %v without", got[1], got[0])
}

func TestBenchFirstReport(t *testing.T) {
	s := rig.Cluster(t, 3)
	var runs timing
	for range 3 {
		job := s.Start("rankwatch", "srun", "--mpi=pmix", "-N3", scenarios(t, testlab.OpenMPI4), "recv-cycle")
		job.Await("world 3")
		lastOutput := time.Now()
		job.Await("0-2 in MPI_Recv")
		runs.times = append(runs.times, time.Since(lastOutput))
		s.Run("scancel", "--me").Exits(0)
		job.Wait()
	}
	slices.Sort(runs.times)
	figure("first report of a deadlock on 3 Slurm nodes, at the defaults: %v after the last output", runs)
}

func TestBenchDumpOverSlurm(t *testing.T) {
	s := rig.Cluster(t, 3)
	s.Env = append(s.Env, "OMPI_MCA_mpi_yield_when_idle=1")
	job := s.Start("srun", "--mpi=pmix", "-N3", "-n12", scenarios(t, testlab.OpenMPI4), "recv-cycle")
	job.Await("world 12")
	id := strings.TrimSpace(s.Run("squeue", "--noheader", "--states=RUNNING", "--format=%i").Stdout.String())
	s.Run("rankwatch", "dump", "--job", id).Says("stacks from 12 of 12 ranks on 3 nodes", `at scenarios.c:\d+`)
	gdb := []string{"srun", "--jobid", id, "--overlap", "--mem=0", "-N3", "-n3", "sh", "-c", "for p in $(pgrep scenarios); do gdb -batch -p $p -ex bt; done"}
	// The short commands vary most, so they run five times for each run of gdb.
	got := make([]timing, 3)
	for range 5 {
		for i, each := range append(race(s, 5, []string{"true"}, []string{"rankwatch", "dump", "--job", id}), race(s, 1, gdb)...) {
			got[i].times = slices.Sorted(slices.Values(append(got[i].times, each.times...)))
		}
	}
	entry := got[0].median()
	figure("12 ranks on 3 Slurm nodes, merged, with source lines and a verdict: %v; unmerged by gdb under srun: %v; both include %v to enter the cluster, and without that the dump is %.1f times faster",
		got[1], got[2], got[0], (got[2].median()-entry).Seconds()/(got[1].median()-entry).Seconds())
	s.Run("scancel", id)
	job.Wait()
}

func TestBenchLargeCluster(t *testing.T) {
	const nodes = 96
	s := rig.Cluster(t, nodes)
	hosts, _ := nodeset.ExpandHosts(fmt.Sprintf("n[1-%d]", nodes))
	for _, launch := range [][]string{{"srun", "-N96"}, {s.Use(testlab.MPICH5), "-launcher", "ssh", "-hosts", strings.Join(hosts, ",")}} {
		job := s.Start(append(launch, "sh", "-c", "echo up; exec sleep 600")...)
		job.Await(fmt.Sprintf(`(up\n){%d}`, nodes))
		dump := func(reached int) {
			start := time.Now()
			s.Run("rankwatch", "dump", "--dumper=builtin").Exits(0).Says(fmt.Sprintf("stacks from %d of %d ranks", reached, nodes))
			figure("%s on %d nodes, %d of them cut off: dumped in %.1f s", filepath.Base(launch[0]), nodes, nodes-reached, time.Since(start).Seconds())
		}
		dump(nodes)
		// n1 is where the first group's launch, or relay, begins.
		cut := []string{"n1", "n40", "n41"}
		for _, host := range cut {
			rig.CutOff(t, host, "eth0")
		}
		dump(nodes - len(cut))
		for _, host := range cut {
			rig.AsRoot(t, host, "nft", "flush", "ruleset")
		}
		killSleepingRanks(s)
		job.Wait()
	}
}

func TestBenchVerdictAtScale(t *testing.T) {
	for _, size := range []struct{ ranks, tags int }{{10_000, 1}, {100_000, 1}, {100_000, 100_000}} {
		ranks := size.ranks
		forgetPeakMemory(t)
		start := time.Now()
		sample := evidence.Sample{Processes: make(evidence.Processes, 0, ranks)}
		var position *stack.Position
		for rank := range ranks {
			// As from the agents: the 8 ranks of a node share a position of their own.
			if rank%8 == 0 {
				position = &stack.Position{Wait: stack.Blocked, Call: "MPI_Allreduce"}
				for depth := range 20 {
					position.Frames = append(position.Frames, stack.Frame{Function: fmt.Sprint("level", depth), Module: "/opt/solver", Offset: uint64(1 + depth)})
				}
			}
			sample.Processes = append(sample.Processes, stack.Process{
				Rank: rank, WorldSize: ranks, Host: fmt.Sprintf("n%05d", rank/8), PID: rank, Position: position, Movement: stack.Still,
			})
		}
		sample.Processes[4711].Position = &stack.Position{Frames: []stack.Frame{{Function: "load"}}}
		new(evidence.Roster).Account(&sample, evidence.Search{Complete: true})
		dump := evidence.NewDump(sample, sample)
		// The worst case: each rank has a wait of its own, for the next rank on the way to the culprit.
		world := evidence.Group{Kind: evidence.MPIPredefined, Name: "MPI_COMM_WORLD"}
		messages := make([]*evidence.Target, size.tags)
		for tag := range messages {
			messages[tag] = &evidence.Target{Kind: evidence.ForCall, Operation: evidence.Operation{Direction: evidence.Receiving, Tag: tag, Group: world}}
		}
		calls := evidence.Observation{Source: evidence.MPICalls, Waits: make([]evidence.Wait, 0, ranks)}
		for rank := range ranks {
			if rank != 4711 {
				calls.Waits = append(calls.Waits, evidence.Wait{
					Ranks: nodeset.Of(rank), Kind: job.WaitMessage, Target: messages[rank%size.tags], For: nodeset.Of((rank + 1) % ranks),
				})
			}
		}
		dump.Observations = []evidence.Observation{calls}
		finding := judge.Judge(evidence.Evidence{Stage: evidence.GivenUp, Dump: dump})
		run := record.Run{Attempts: []record.Attempt{{Number: 1, Ended: true, Diagnosis: report.Describe(finding)}}}
		for _, err := range []error{report.Text(io.Discard, run), report.JSON(io.Discard, run), report.HTML(io.Discard, run)} {
			equal(t, "error", err, nil)
		}
		equal(t, "suspects", run.Attempts[0].Suspects, 4711)
		figure("merge, verdict and reports for %d simulated ranks and %d tags: %.2f s, %d MB for the whole test process",
			ranks, size.tags, time.Since(start).Seconds(), peakMemoryMB(t))
	}
}

// forgetPeakMemory keeps what earlier tests used out of peakMemoryMB.
func forgetPeakMemory(t *testing.T) {
	debug.FreeOSMemory()
	equal(t, "error", os.WriteFile("/proc/self/clear_refs", []byte("5"), 0), nil)
}

func peakMemoryMB(t *testing.T) int {
	status, _ := os.ReadFile("/proc/self/status")
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kB int
	_, err := fmt.Sscan(peak, &kB)
	equal(t, "error", err, nil)
	return kB >> 10
}
