package e2e

import (
	"strings"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/testkit/rig"
)

func TestADumpWhoseStepsAreAllRefusedStartsFewAndSaysWhy(t *testing.T) {
	s := rig.Local(t)
	s.Write("bin/squeue", "#!/bin/sh\necho '5|5|far[001-512]|1|NONE|solve'\n")
	s.Write("bin/scontrol", "#!/bin/sh\necho 'StepId=5.0 State=RUNNING NodeList=far[001-512] Tasks=512 Name=solve SrunHost:Pid=far001:9'\n")
	s.Write("bin/srun", "#!/bin/sh\necho >>$HOME/calls; echo 'srun: error: Step limit reached for this job' >&2; exit 1\n")
	s.Run("rankwatch", "dump", "--job", "5").Exits(125).Says("could not be reached", "Step limit reached").Lacks("once it has started")
	if calls := strings.Count(s.Read("calls"), "\n"); calls > 40 {
		t.Errorf("%d steps were asked for", calls)
	}
}

func TestAnAgentsStepSuitsASitesRules(t *testing.T) {
	s := rig.Local(t)
	s.Write("bin/squeue", "#!/bin/sh\necho '5|5|far1|1|NONE|solve'\n")
	s.Write("bin/scontrol", "#!/bin/sh\necho 'StepId=5.0 State=RUNNING NodeList=far1 Tasks=1 Name=solve SrunHost:Pid=far1:9'\n")
	s.Write("bin/srun", "#!/bin/sh\necho $SLURM_CLUSTERS $SLURM_SACK_SOCKET $SLURM_JOB_PARTITION $SLURM_NTASKS \"$@\" >>$HOME/calls; exit 1\n")
	s.Write(".config/rankwatch/schedulers/slurm.toml", "[scheduler.slurm]\noptions = [\"--qos=tools\"]\n")
	s.Env = append(s.Env, "SLURM_CLUSTERS=east", "SLURM_SACK_SOCKET=/run/sack", "SLURM_JOB_PARTITION=work", "SLURM_NTASKS=64")
	s.Run("rankwatch", "dump", "--job", "5").Exits(125)
	s.Shell("head -1 calls").Says(`^east /run/sack work --jobid=5 .* --mem=0 --network=no_vni --qos=tools /bin/sh`)
	// A site that refuses those two options gets a step without them.
	s.Shell("grep -v -e --mem=0 -e no_vni calls").Exits(0).Says("--qos=tools")
}

func TestADumpOfAnotherUsersJobSaysWhoseItIs(t *testing.T) {
	s := rig.Local(t)
	s.Write("bin/squeue", "#!/bin/sh\ncase $* in *--jobs=5*) echo '5|5|far1|1|NONE|solve' ;; esac\n")
	s.Write("bin/scontrol", "#!/bin/sh\n")
	s.Run("rankwatch", "dump", "--job", "5").Exits(125).Says("job 5 belongs to another user").Lacks("once it has started")
}
