package e2e

import (
	"slices"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/testkit/rig"
	"rankwatch.example/rankwatch/launcher/internal/testkit/testlab"
)

func disguised(t *testing.T) string { return rig.Compiled(t, testlab.OpenMPI4, "testdata/disguised.c") }

// isKept lets the job finish once rankwatch has made up its mind, which it must do with the given words.
func isKept(s *rig.Session, words string, launch ...string) *rig.Job {
	s.T.Helper()
	job := s.Start(append([]string{"rankwatch", "--hang-after=1s", "--retries=0"}, launch...)...)
	job.Await("the job runs on|ending attempt")
	s.Write("enough", "")
	job.Wait().Exits(0).Says(words).Lacks("is gone")
	s.Run("rm", "enough").Exits(0)
	return job
}

func checkDisguises(t *testing.T, s *rig.Session, launcher ...string) {
	launch := func(args ...string) []string { return slices.Concat(launcher, []string{disguised(t)}, args) }
	isKept(s, "rank 0 was not found, and may be at work", launch("private", "work")...)
	for _, disguise := range []string{"title", "supervised"} {
		isKept(s, "rank 0 works", launch(disguise, "work")...)
		s.Run(append([]string{"rankwatch", "--hang-after=1s", "--retries=0"}, launch(disguise, "hang")...)...).
			Exits(124).Says("deadlock", "0-1 in MPI_Recv at disguised.c").Lacks("is gone")
	}
}

func TestDisguisedRanksAreNotTakenForGone(t *testing.T) {
	t.Parallel()
	s, mpirun := mpiSession(t, testlab.OpenMPI4)
	checkDisguises(t, s, mpirun, "-np", "2")
	isKept(s, "rank 0 was not found, and may be at work", mpirun, "-np", "2", disguised(t), "headless", "work")
	isKept(s, "its main thread has ended", mpirun, "-np", "1", disguised(t), "headless", "work").Lacks("wait:")
	s.Run("cp", disguised(t), "flux").Exits(0)
	isKept(s, "rank 0 works", mpirun, "-np", "1", "./flux", "plain", "work", ":", "-np", "1", disguised(t), "plain", "work")
}

func TestDisguisedRanksAreNotTakenForGoneUnderSlurm(t *testing.T) {
	checkDisguises(t, rig.Cluster(t, 2), "srun", "--mpi=pmix", "-N2")
}
