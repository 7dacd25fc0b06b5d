package e2e

import (
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/testkit/testlab"
)

// tee inherits the descriptor too, but the file is no log of the job's output.
func TestAFileThatTheShellHoldsOpenBesideTeeStillStopsTheRerun(t *testing.T) {
	t.Parallel()
	s, mpirun := mpiSession(t, testlab.OpenMPI4)
	script := []string{"bash", "-c", `exec {lock}>>frames.dat; flock $lock; "$@" | tee log`, "bash"}
	s.Run(append(script, ringAfter(s, mpirun, "echo frame >>frames.dat")...)...).Exits(0)
	equal(t, "frames", s.Read("frames.dat"), "frame\n")
	equal(t, "files", s.Record("").Attempts[0].FilesWritten, []string{s.Path("frames.dat")})
}
