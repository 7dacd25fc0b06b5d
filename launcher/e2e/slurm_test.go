package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/testkit/rig"
	"rankwatch.example/rankwatch/launcher/internal/testkit/testlab"
)

// batch submits a script and waits for it. The job's output is the command's.
func batch(s *rig.Session, options, script string) *rig.Job {
	s.T.Helper()
	s.Write("job.sh", "#!/bin/bash\n"+script+"\necho $? >status\n")
	// sbatch --wait looks only every 32 seconds.
	return s.Shell("sbatch --quiet --output=job.out " + options + " job.sh || exit; until [ -s status ]; do sleep 0.1; done; cat job.out; exit $(<status)")
}

func TestRingRecoversOnFullyBookedNodesUnderSbatch(t *testing.T) {
	s := rig.Cluster(t, 3)
	batch(s, "-N3 --exclusive --mem-per-cpu=500", "rankwatch --hang-after 2s srun --mpi=pmix -n3 -c16 "+ring(t, testlab.OpenMPI4)+" 24000").
		Exits(0).Says("0-2 in MPI_Send at ring.c:", "stacks from 3 of 3 ranks on 3 nodes", "ring of 3 complete", "only mask")
	run := s.Record("")
	equal(t, "outcome", run.Outcome, "recovered")
	equal(t, "scale", run.Scale, "{3 3 1}")
	equal(t, "first attempt", finding(run.Attempts[0].Diagnosis), "hang deadlock [] 3")
}

func TestRingRecoversUnderABareSrunThatExportsNothing(t *testing.T) {
	s := rig.Cluster(t, 3)
	s.Run("rankwatch", "--hang-after=2s", "srun", "--mpi=pmix", "--export=NONE", "-N3", "-o", "out-%t", ring(t, testlab.OpenMPI4), "24000").
		Exits(0).Says("stacks from 3 of 3 ranks on 3 nodes").Lacks("did not reach")
	output := s.Read("out-0")
	equal(t, "starts in the output file", strings.Count(output, "passing 72000 bytes around 3 ranks"), 1)
	s.Shell("grep -rl 'passing 72000' rankwatch-runs").Exits(0).Says("out-0")
	equal(t, "ends in the output file", strings.Count(output, "ring of 3 complete"), 1)
	equal(t, "jobs left", s.Run("squeue", "--noheader", "--states=RUNNING,PENDING").Exits(0).Stdout.String(), "")
}

func TestBadInterfaceRecoversUnderMpirunOverSSH(t *testing.T) {
	s := rig.Cluster(t, 3)
	rig.CutOff(t, "n3", "ib0")
	program := ring(t, testlab.OpenMPI4)
	s.Run("rankwatch", "--hang-after=2s", s.Use(testlab.OpenMPI4), "--bind-to", "none", "-H", "n1", "-np", "1", program, "4", ":", "-H", "n2,n3", "-np", "2", program, "4").
		Exits(0).Says("stacks from 3 of 3 ranks on 3 nodes", "ring of 3 complete")
	run := s.Record("")
	equal(t, "interface", run.Attempts[len(run.Attempts)-1].Env["OMPI_MCA_btl_tcp_if_include"], "eth0")
}

func TestUnevenBatchesUnderTorchrunUnderSrunNameTheRank(t *testing.T) {
	s := rig.Cluster(t, 3)
	useTorch(s)
	submitExample(s, "pytorch.sbatch", "--uneven").
		Says("training on 4 ranks", "0-2 in all_reduce at train.py:", "3 in barrier at train.py:", `suspect: rank 3 on n\d`)
	equal(t, "finding", finding(s.Record("").Attempts[0].Diagnosis), "hang deadlock [3] 4")
}

func submitExample(s *rig.Session, script, arguments string) *rig.Job {
	s.T.Helper()
	s.Copy("examples/" + script)
	return s.Shell("id=$(RANKWATCH_HANG_AFTER=3s sbatch --parsable " + script + " " + arguments + `) || exit
while [ -n "$(squeue --noheader --jobs=$id)" ]; do sleep 0.2; done; cat slurm-$id.out`).Exits(0)
}

func TestTheMPIExampleWorksAsItIs(t *testing.T) {
	s := rig.Cluster(t, 3)
	s.Copy("examples/ring.c")
	submitExample(s, "mpi.sbatch", "").Says("0-2 in MPI_Send", "ring of 3 complete", "recovered; the report is in")
}

func TestMpirunInAnAllocationHasItsRanksToldFromItsDaemons(t *testing.T) {
	for mpi, spread := range map[testlab.MPI]string{testlab.OpenMPI5: "--map-by node", testlab.MPICH5: "-ppn 1"} {
		t.Run(mpi.Name, func(t *testing.T) {
			s := rig.Cluster(t, 3)
			batch(s, "-N3 -n3", "rankwatch --hang-after 2s "+s.Use(mpi)+" -np 3 "+spread+" bash -c '"+scenarios(t, mpi)+" self-lock; true'").
				Exits(124).Says("world 3", "suspect: rank 1 on n2 is outside communication", "no setting cures")
			equal(t, "finding", finding(s.Record("").Attempts[0].Diagnosis), "application stalled [1] 3")
		})
	}
}

func TestADeadRankThatSrunWouldWaitOnIsLost(t *testing.T) {
	s := rig.Cluster(t, 3)
	job := s.Start("rankwatch", "--hang-after=2s", "srun", "--mpi=pmi2", "-N3", "bash", "-c",
		"if [ $SLURM_PROCID = 1 ]; then exit 3; fi; exec "+ring(t, testlab.MPICH5))
	job.Exits(124).Says("rank 1 is gone")
	equal(t, "finding", finding(s.Record("").Attempts[0].Diagnosis), "application lost [1] 2")
}

func TestADeadNodeIsLeftOutWhereThereIsASpare(t *testing.T) {
	s := rig.Cluster(t, 3)
	// Rank 1 computes until its node is cut off, so that the job is healthy up to then.
	job := s.Start("salloc", "-N3", "rankwatch", "--hang-after=2s", "--restartable", "srun", "--mpi=pmix", "-N2", "bash", "-c",
		"exec "+scenarios(t, testlab.OpenMPI4)+" serial-compute $((RANKWATCH_ATTEMPT == 1 ? 600 : 1))")
	job.Await("world 2")
	rig.CutOff(t, "n2", "eth0")
	job.Await("retrying without n2")
	rig.AsRoot(t, "n2", "kill", "-KILL", "--", "-1")
	job.Exits(0).Says("no answer from n2", "^done", "attempt 2 succeeded without n2", "with rank 1 lost")
	run := s.Record("")
	equal(t, "finding", finding(run.Attempts[0].Diagnosis), "node lost [1] 1")
	equal(t, "unreachable nodes", run.Attempts[0].UnreachableNodes, "[n2]")
}

func TestWorkersThatAProgramSpawnsAreDumpedInItsPlace(t *testing.T) {
	s := rig.Cluster(t, 3)
	useTorch(s)
	s.Copy("testdata/standins/spawn.py")
	job := s.Start("srun", "-N1", "python", "spawn.py")
	job.Await("^joined")
	testlab.Await(t, "the workers' stacks", func() bool {
		said := s.Run("rankwatch", "dump").Exits(0).Stdout.String()
		return strings.Contains(said, "0 in all_reduce at spawn.py") && strings.Contains(said, "1 in load_batch at spawn.py")
	})
	s.Run("rankwatch", "dump").Exits(0).Says("stacks from 2 of 2 ranks", "suspect: rank 1")
	s.Run("scancel", "--me").Exits(0)
	job.Wait()
}

func TestWaitingForAStepIsNotSilence(t *testing.T) {
	s := rig.Cluster(t, 3)
	batch(s, "-N1 --exclusive", `
srun -n1 -c16 bash -c 'touch started; sleep 6' &
until [ -e started ]; do sleep 0.1; done
rankwatch --max-silence 3s srun --quiet -n1 -c16 echo ran`).Exits(0).Says("^ran").Lacks("rankwatch:")
}

func TestTheBinaryIsShippedToNodesThatCannotSeeIt(t *testing.T) {
	s := rig.Cluster(t, 3)
	program := scenarios(t, testlab.OpenMPI4)
	for _, launch := range []string{"srun --mpi=pmix -N3", s.Use(testlab.OpenMPI4) + " --bind-to none -H n1,n2,n3"} {
		s.Shell("cp bin/rankwatch /tmp/only-here && /tmp/only-here --hang-after 2s --on-hang stop "+launch+" "+program+" skip-collective").
			Exits(124).Says("stacks from 3 of 3 ranks", "suspect: rank 1 on n2")
	}
	s.Shell("srun -N3 ls /tmp").Exits(0).Lacks("rankwatch-")
}

// killSleepingRanks ends a job whose ranks run sleep, whatever its launcher.
func killSleepingRanks(s *rig.Session) {
	for _, process := range s.Processes() {
		if process.Name == "sleep" {
			_ = process.Signal(syscall.SIGKILL)
		}
	}
}

// Such a job has no mark of rankwatch's, so its remote ranks are known only by what its launcher shows.
func TestDumpReachesTheRemoteRanksOfABareLauncher(t *testing.T) {
	for name, launch := range map[string]func(*rig.Session) []string{
		"srun": func(*rig.Session) []string { return []string{"srun", "-N3"} },
		"Hydra": func(s *rig.Session) []string {
			return []string{s.Use(testlab.MPICH5), "-launcher", "ssh", "-hosts", "n1,n2,n3"}
		},
		"Open MPI": func(s *rig.Session) []string {
			return []string{s.Use(testlab.OpenMPI4), "--bind-to", "none", "-H", "n1,n2,n3"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := rig.Cluster(t, 3)
			// The shell names the launcher's pid as the login node sees it.
			job := s.Start(slices.Concat([]string{"sh", "-c", `echo pid $$; exec "$@"`, "sh"}, launch(s), []string{"sh", "-c", "echo up; exec sleep 600"})...)
			pid := job.Await(`^pid (\d+)`)[1]
			job.Await(`(up\n){3}`)
			s.Run("rankwatch", "dump", "--pid", pid).Exits(0).Says("stacks from 3 of 3 ranks on 3 nodes")
			killSleepingRanks(s)
			job.Wait()
		})
	}
}

func TestDumpFindsTheOnlyJobAndLeavesItRunning(t *testing.T) {
	s := rig.Cluster(t, 3)
	job := s.Start("srun", "--mpi=pmix", "-N3", scenarios(t, testlab.OpenMPI4), "sleep-loop")
	job.Await("world 3")
	testlab.Await(t, "the job to stand still", func() bool {
		return strings.Contains(s.Run("rankwatch", "dump").Exits(0).Stdout.String(), "verdict: stalled")
	})
	id := strings.TrimSpace(s.Run("squeue", "--noheader", "--states=RUNNING", "--format=%i").Stdout.String())
	s.Run("rankwatch", "dump", "--job", id+".0").Exits(0).Says("suspect: rank 1 on n2", "stacks from 3 of 3 ranks")
	s.Run("rankwatch", "dump", "--job", id+".99").Exits(125).Says("is not running")
	if job.Ended() || s.Rank(0, scenarios(t, testlab.OpenMPI4)).State == "T" {
		t.Fatal("the dump harmed the job")
	}
	s.Run("scancel", id).Exits(0)
	job.Wait()
}

func TestDoctorChecksTheComputeNodes(t *testing.T) {
	s := rig.Cluster(t, 3)
	s.Run("salloc", "-N3", "rankwatch", "doctor").Says(`ok +attach +read the stack of a test process \(n\[1-3\]\)`, `mpirun .*openmpi 4`)
}

func TestALinkNamedSrunInFrontOfASitesScriptStillReachesTheNodes(t *testing.T) {
	s := rig.Cluster(t, 3)
	s.Write("site/srun", "#!/bin/sh\n/usr/bin/srun \"$@\"\nexit\n")
	s.Prepend(s.Path("site"))
	s.Shell("ln -s rankwatch bin/srun; RANKWATCH_HANG_AFTER=1s RANKWATCH_ON_HANG=stop srun --mpi=pmix -N2 " + scenarios(t, testlab.OpenMPI4) + " recv-cycle").
		Exits(124).Says("stacks from 2 of 2 ranks on 2 nodes")
	equal(t, "outcome", s.Record("").Outcome, "hung")
}

func TestAStepThatIsCancelledAfterAHangSignatureIsNotRetried(t *testing.T) {
	s := rig.Cluster(t, 3)
	s.Write("rankwatch.toml", plainConfig)
	batch(s, "-N1", `
rankwatch srun sh -c 'echo halo exchange timed out on rank 0; sleep 600' 2>log &
until grep -q stands log; do sleep 0.1; done
scancel $SLURM_JOB_ID.0; wait $!; status=$?; cat log; (exit $status)`).Exits(137).Says("not retrying: the job was cancelled")
}

func TestAJobThatIsCancelledInSlurmIsRecordedAsSuch(t *testing.T) {
	s := rig.Cluster(t, 3)
	job := s.Start("rankwatch", "srun", "sh", "-c", "echo job $SLURM_JOB_ID; sleep 600")
	s.Run("scancel", job.Await(`^job (\d+)`)[1]).Exits(0)
	job.Wait().Says("not retrying: the job was cancelled")
	equal(t, "outcome", s.Record("").Outcome, "cancelled")
}

func TestAQuietJobIsDumpedBeforeItsAllocationEnds(t *testing.T) {
	s := rig.Cluster(t, 3)
	job := s.Start("rankwatch", "--hang-after=6s", "srun", "--time=1", "-N2", "sh", "-c", "until [ -e finish ]; do sleep 3; done")
	job.Await("the allocation ends within a minute")
	s.Write("finish", "")
	job.Exits(0).Says("stacks from 2 of 2 ranks")
}
