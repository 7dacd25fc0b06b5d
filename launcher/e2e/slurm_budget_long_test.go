//go:build long

package e2e

import (
	"strings"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/testkit/rig"
	"rankwatch.example/rankwatch/launcher/internal/testkit/testlab"
)

// One node takes an agent and the others never do, so rankwatch has reason to try again and again.
// It does so ever more rarely, which is why this takes most of a minute.
func TestARunStaysInItsBudgetOfStepsAndSaysSoOnce(t *testing.T) {
	s := rig.Local(t)
	// In a network of its own, the pings for the made-up nodes go nowhere.
	offline := []string{"unshare", "--map-current-user", "--net"}
	if s.Run(append(offline, "true")...).Status != 0 {
		testlab.Unavailable(t, "a user cannot make a network namespace")
	}
	s.Write("bin/squeue", "#!/bin/sh\necho '5|5|far[001-512]|1|NONE|solve'\n")
	s.Write("bin/sinfo", "#!/bin/sh\n")
	s.Write("bin/scancel", "#!/bin/sh\necho \"$@\" >>$HOME/cancelled\n")
	s.Write("bin/scontrol", `#!/bin/sh
echo "StepId=5.0 State=RUNNING NodeList=far[001-512] Tasks=512 Name=solve SrunHost:Pid=$(uname -n):$(cat $HOME/launcher)"`)
	s.Write("bin/srun", `#!/bin/sh
case $* in *--job-name=rankwatch-agent*) ;; *) echo $$ >>launcher; exec real/srun "$@" ;; esac
echo >>$HOME/calls
case $* in *' --nodes=1 '*)
	if [ ! -e $HOME/taken ] && mkdir $HOME/taken; then
		while [ $1 != /bin/sh ]; do
			case $1 in --nodelist=*) export SLURMD_NODENAME=${1#*=} ;; esac
			shift
		done
		exec "$@"
	fi
esac
echo 'srun: error: Task launch failed: Unspecified error' >&2; exit 1`)
	// A launcher counts as srun only if its program has that name.
	s.Shell("mkdir real && cp /bin/sh real/srun && mkfifo go").Exits(0)
	s.Write("solve", "echo started; read word <go; echo $word")
	s.Env = append(s.Env, "SLURM_JOB_ID=5")
	calls := func() int { return strings.Count(s.Read("calls"), "\n") }

	const warning = "warning: rankwatch has started the 2000 job steps that it allows itself"
	run := s.Start(append(offline, "rankwatch", "run", "--debug", "--hang-after", "1s", "srun", "solve")...)
	run.Await(warning + ".*rankwatch dump --job")
	samples := func() int { return strings.Count(run.Stderr.String(), "no answer from far") }
	seen := samples()
	testlab.Await(t, "more samples", func() bool { return run.Ended() || samples() >= seen+3 })
	equal(t, "the job has ended", run.Ended(), false)
	s.Shell("echo finished >go").Exits(0)

	run.Exits(0)
	equal(t, "steps", calls(), 2000)
	equal(t, "warnings", strings.Count(run.Stderr.String(), warning), 1)
	equal(t, "the job's output", run.Stdout.String(), "started\nfinished\n")
	equal(t, "calls of scancel", s.Read("cancelled"), "")
}
