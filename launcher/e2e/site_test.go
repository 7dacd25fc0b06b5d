package e2e

import (
	"strings"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/testkit/rig"
	"rankwatch.example/rankwatch/launcher/internal/testkit/testlab"
)

// The example is installed by the commands of its README, into the session's folder.
func TestTheSiteExampleAppliesItsPolicyAndNotifies(t *testing.T) {
	t.Parallel()
	testlab.Need(t, "modulecmd")
	s := rig.Local(t)
	relocate := strings.NewReplacer("/etc/rankwatch", s.Path("opt/rankwatch/etc"), "/opt", s.Path("opt"))
	for _, name := range []string{"README.md", "modulefile", "site.toml", "notify.sh"} {
		s.Copy("examples/site/" + name)
		s.Write(name, relocate.Replace(s.Read(name)))
	}
	commands, _, _ := strings.Cut(strings.Split(s.Read("README.md"), "```sh\n")[1], "```")
	s.Shell("set -e\n" + commands).Exits(0)
	s.Write("bin/mail", "#!/bin/sh\n{ echo \"$*\"; cat; } >>mailbox\n")
	s.Write("bin/logger", "#!/bin/sh\necho \"$*\" >>syslog\n")
	const load = "source /usr/share/modules/init/bash && module use opt/modulefiles && module load rankwatch && export NOTIFY_ADDRESS=me && "

	s.Shell(load+"rankwatch explain srun -p long -n 64 gmx_mpi mdrun").Exits(0).Says("hang_after = 1h", "resume_args = -cpi", "on_warn: .*notify.sh").Lacks("not trusted")
	s.Shell(load + "rankwatch explain srun -p debug -n 64 gmx_mpi mdrun").Exits(0).Says("hang_after = 1m").Lacks("-cpi")
	s.Shell(load + "rankwatch run true && test ! -e mailbox").Exits(0).Lacks("rankwatch:")
	s.Shell(load+"rankwatch run --max-silence 1s --retries 0 sleep 600; cat mailbox").Exits(0).Says("^-s rankwatch: job .* hung, and was ended me$", "^Report: /.*rankwatch-runs")

	s.Shell(`export RANKWATCH_EVENT=warn RANKWATCH_OUTCOME=running RANKWATCH_CLASS=hang RANKWATCH_SUSPECT_NODES=n7 RANKWATCH_SUMMARY='$(touch ran)'
		SLURM_JOB_ID=12 ./notify.sh && test ! -e ran && cat mailbox syslog`).Exits(0).Says("job 12 looks stuck", "job 12: class hang, suspect nodes n7")
}

func TestAProfilesWatchHoldsForItsProgramAlone(t *testing.T) {
	t.Parallel()
	s := rig.Local(t)
	s.Write("rankwatch.toml", "[profile.impatient]\nmatch = { program = \"solver\" }\nwatch = { max_silence = \"1s\", retries = 0 }\n")
	for _, program := range []string{"solver", "other"} {
		s.Write("bin/"+program, "#!/usr/bin/env python3\nimport os, time\nwhile not os.path.exists('go'):\n    time.sleep(0.05)\n")
	}
	other := s.Start("rankwatch", "run", "other")
	s.Run("rankwatch", "run", "solver").Exits(124)
	s.Write("go", "")
	other.Exits(0)
}
