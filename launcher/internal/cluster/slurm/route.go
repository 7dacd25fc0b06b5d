package slurm

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/cluster"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/node/ranks"
)

const (
	// stepName names rankwatch's own steps.
	stepName = "rankwatch-agent"
	// maxSteps is what one run may take of a job's steps, of which Slurm allows 40,000 by default.
	maxSteps   = 2000
	slurmdPort = 6818
)

var (
	// An inherited SLURM_NTASKS or SLURM_MEM_PER_CPU can sink a step, and the options of
	// plugins would start it in a container of its own, from which the ranks cannot be read.
	droppedVariables = text.Globs{
		"SLURM_*", "SLURMD_DEBUG", "SRUN_*", "SQUEUE_*", "SCANCEL_*", "SCONTROL_*", "SINFO_*", "_SLURM_SPANK_OPTION_*", "PYXIS_*",
	}
	// These lead to the right controller and are accepted by it. Sites' filters read the partition.
	keptVariables = text.Globs{
		"SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT", "SLURM_SACK_*", "SLURM_JOB_PARTITION",
	}
)

// cleanEnvironment returns env without the variables that would change what Slurm's commands do.
func cleanEnvironment(env []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return droppedVariables.Match(name) && !keptVariables.Match(name)
	})
}

// route starts a step beside those of a job, on its fully booked nodes.
type route struct {
	// job leads a heterogeneous job, of which group is one component.
	job, group string
	options    func() []string
	// plain leaves out the options that some sites refuse.
	plain bool
	// gpus is how many of the job's GPUs the step shares on each node.
	gpus int
}

func (r route) Run(hosts, command []string) cluster.Command {
	count := strconv.Itoa(len(hosts))
	args := []string{
		"srun", "--jobid=" + r.job, "--job-name=" + stepName, "--overlap", "--gres=" + r.resources(), "--mpi=none",
		"--quiet", "--cpu-bind=none", "--kill-on-bad-exit=0", "--wait=0", "--export=ALL", "--chdir=/",
		"--nodes=" + count, "--ntasks=" + count, "--ntasks-per-node=1", "--nodelist=" + nodeset.CompressHosts(hosts),
	}
	if !r.plain {
		// The step asks for no memory of its own, and for none of a Slingshot node's three network slots.
		args = append(args, "--mem=0", "--network=no_vni")
	}
	if r.group != "" {
		args = append(args, "--het-group="+r.group)
	}
	return cluster.Command{Args: slices.Concat(args, r.options(), command), Env: cleanEnvironment(os.Environ())}
}

func (r route) resources() string {
	if r.gpus == 0 {
		return "none"
	}
	return "gpu:" + strconv.Itoa(r.gpus)
}

// Interactive asks for no terminal where commands are piped in, since srun --pty hides their end.
func (r route) Interactive(host string, command []string, terminal bool) cluster.Command {
	if terminal {
		command = append([]string{"--pty"}, command...)
	}
	return r.Run([]string{host}, command)
}

func (route) BlamesNode(complaint string) bool { return ranks.MeansNodeDown(complaint) }

func (r route) Traits() cluster.Traits {
	key := "srun " + r.job + "+" + r.group + " " + r.resources()
	traits := cluster.Traits{Key: key, NameVariable: "SLURMD_NODENAME", MaxStarts: maxSteps, Job: r.job, Port: slurmdPort}
	// The GPUs' health is not worth one of the job's network slots.
	if !r.plain && r.gpus == 0 {
		r.plain = true
		traits.Fallback = r
	}
	return traits
}
