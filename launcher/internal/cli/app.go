package cli

import (
	"fmt"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"rankwatch.example/rankwatch/launcher/internal/experiment"
	"rankwatch.example/rankwatch/launcher/internal/experiment/search"
)

const (
	lookingAtJobs = "Looking at jobs"
	settingUp     = "Setting up"
)

const overview = `Put rankwatch in front of srun, mpirun or torchrun. It sets the environment
from profiles, watches the job, dumps every rank when it hangs, names the rank
at fault, and retries with a fallback. The flags are those of run.`

const firstUses = "  rankwatch srun -N4 ./solver\n  rankwatch dump --job 4711\n  rankwatch diagnose slurm-4711.out\n  rankwatch help run"

func examples(lines string) string { return "Examples:\n" + lines }

func jsonFlag() cli.Flag { return &cli.BoolFlag{Name: "json", Usage: "print JSON"} }

// jobFlags choose a running job.
func jobFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "job", Usage: "JOB[.STEP]: a Slurm job or step"},
		&cli.IntFlag{Name: "pid", Usage: "PID: a launcher on this machine", DefaultText: "none"},
	}
}

func (in *invocation) app() *cli.App {
	repeat := func(usage string, usual int) cli.Flag {
		return &cli.IntFlag{Name: "repeat", Usage: usage, DefaultText: fmt.Sprint(usual)}
	}
	commands := []*cli.Command{
		{
			Name: "run", Category: wrapsCommand, Usage: "watch any command", ArgsUsage: "[--] COMMAND...",
			Flags: optionFlags(), Action: in.run,
			Description: "Each flag is also a variable (RANKWATCH_HANG_AFTER) and a key of [watch] (hang_after).\n" +
				"Ctrl-\\ or SIGQUIT dumps the job and lets it run on.\n\n" + examples(
				"  rankwatch srun -N4 ./solver\n  rankwatch --hang-after 2m --on-hang hold torchrun --nproc-per-node 8 train.py\n  rankwatch run --progress '^step' -- ./job.sh"),
		},
		{
			Name: "explain", Category: wrapsCommand, Usage: "show what run would set and try, and run nothing", ArgsUsage: "[--] COMMAND...",
			Flags: append(optionFlags(), jsonFlag()), Action: in.explain,
			Description: examples("  rankwatch explain mpirun -np 64 ./solver"),
		},
		{
			Name: "sweep", Category: wrapsCommand, Usage: "map where a job hangs", ArgsUsage: "--over NAME=VALUES... -- COMMAND...", Action: in.sweep,
			Flags: append(optionFlags(), jsonFlag(), repeat("N: how often each cell is run", experiment.DefaultSweepRepeat),
				&cli.StringSliceFlag{Name: "over", Usage: "NAME=VALUES: an axis; each value stands in for {NAME}", KeepSpace: true}),
			Description: examples("  rankwatch sweep --hang-after 20s --over n=2,4,32-64:2 -- mpirun -np {n} ./solver"),
		},
		{
			Name: "minimize", Category: wrapsCommand, Usage: "find the variables that a cure really needs", ArgsUsage: "-- COMMAND...", Action: in.minimize,
			Flags: append(optionFlags(), jsonFlag(), repeat("N: how often a cure must pass", search.DefaultRepeat),
				&cli.StringFlag{Name: "env-file", Usage: "FILE: start from the variables in this file"},
				&cli.StringFlag{Name: "from-profile", Usage: "NAME: start from the variables of this profile"},
				&cli.StringFlag{Name: "from-run", Usage: "DIR: start from the fallback of this run", DefaultText: "the last that recovered"}),
			Description: examples("  rankwatch minimize --hang-after 20s --env-file cure.sh -- srun -n64 ./solver"),
		},
		{
			Name: "dump", Category: lookingAtJobs, Usage: "show where every rank of a running job stands", Action: in.dump,
			Flags:       slices.Concat(jobFlags(), optionFlags("dumper", "config"), []cli.Flag{jsonFlag()}),
			Description: "With neither --job nor --pid, it takes your only running job.\n\n" + examples("  rankwatch dump --job 4711"),
		},
		in.slowCommand(),
		{
			Name: "attach", Category: lookingAtJobs, Usage: "open gdb on one rank, on its node", ArgsUsage: "RANK", Action: in.attach,
			Flags: jobFlags(), Description: examples("  rankwatch attach --job 4711 17"),
		},
		{
			Name: "diagnose", Category: lookingAtJobs, Usage: "find the cause in logs, stack dumps and flight records", ArgsUsage: "FILE...", Action: in.diagnose,
			Flags: append(optionFlags("library", "config", "debug"), jsonFlag(),
				&cli.BoolFlag{Name: "html", Usage: "print one self-contained HTML page"}),
			Description: "Give all the files of one job together, or a run folder; - is standard input.\n\n" + examples("  rankwatch diagnose slurm-4711.out"),
		},
		{
			Name: "report", Category: lookingAtJobs, Usage: "print the report of a run", ArgsUsage: "[RUN_DIR]", Action: in.report,
			Flags: []cli.Flag{
				&cli.StringFlag{Name: "format", Value: "text", Usage: "FORMAT: text, json or html", DefaultText: "text"},
				&cli.StringFlag{Name: "job", Usage: "JOB: the run of this job, from any folder; an array's task is written 5_1"},
			},
			Description: "With neither a folder nor --job, it takes the latest under ./rankwatch-runs.\n\n" +
				examples("  rankwatch report --job 4711\n  rankwatch report --format html >report.html"),
		},
		{
			Name: "runs", Category: lookingAtJobs, Usage: "list your recorded runs, from any folder", Action: in.runs, Flags: []cli.Flag{jsonFlag()},
			Description: "The newest comes first. It points out a node that was suspect in more than one run.\n\n" + examples("  rankwatch runs"),
		},
		{
			Name: "profiles", Category: settingUp, Usage: "list, show and check profiles",
			Subcommands: []*cli.Command{
				{Name: "list", Usage: "list every profile", Flags: optionFlags("config"), Action: in.listProfiles},
				{Name: "show", Usage: "print a profile as TOML", ArgsUsage: "NAME", Flags: optionFlags("config"), Action: in.showProfile},
				{Name: "check", Usage: "report every mistake in TOML files, by default the installed ones", ArgsUsage: "[FILE...]", Action: in.checkProfiles},
			},
		},
		{
			Name: "trust", Category: settingUp, Usage: "let a folder's file run its hooks", ArgsUsage: "[FILE]", Action: in.trust,
			Flags: []cli.Flag{&cli.BoolFlag{Name: "revoke", Usage: "take the trust back"}},
			Description: "FILE is ./rankwatch.toml by default. Trust also lets it set variables that load code, such as LD_PRELOAD,\n" +
				"and lasts until the file changes. On a terminal, it asks first.\n\n" + examples("  rankwatch trust"),
		},
		{
			Name: "cures", Category: settingUp, Usage: "list and forget remembered cures",
			Subcommands: []*cli.Command{
				{Name: "list", Usage: "list cures with their evidence", ArgsUsage: "[ID|PROGRAM...]", Action: in.listCures, Flags: []cli.Flag{
					jsonFlag(), &cli.BoolFlag{Name: "toml", Usage: "print them as profiles to share"},
				}},
				{Name: "forget", Usage: "forget the named cures, or all of them", ArgsUsage: "[ID|PROGRAM...]", Action: in.forgetCures},
			},
		},
		{
			Name: "doctor", Category: settingUp, Usage: "check this machine, or the nodes of the allocation", Action: in.doctor,
			Flags: optionFlags("config"), Description: "It exits with 1 if a check fails.\n\n" + examples("  salloc -N2 rankwatch doctor"),
		},
		{
			Name: "completion", Category: settingUp, Usage: "print a shell's completion script", ArgsUsage: "bash|zsh|fish", Action: in.completion,
			Description: examples("  source <(rankwatch completion bash)"),
		},
		{Name: "man", Category: settingUp, Usage: "print the manual page", Action: in.manual, Description: examples("  rankwatch man | man -l -")},
	}
	usageError := func(c *cli.Context, err error, _ bool) error {
		return fmt.Errorf("%w; see %s --help", err, c.Command.HelpName)
	}
	for _, command := range allCommands(commands) {
		command.HideHelpCommand, command.OnUsageError = true, usageError
	}
	cli.FlagStringer = describeFlag
	cli.VersionFlag = &cli.BoolFlag{Name: "version", Usage: "print the version"}
	return &cli.App{
		Name: "rankwatch", HelpName: "rankwatch", Usage: "watch MPI and NCCL jobs for hangs", Version: version(), Commands: commands,
		UsageText:   "rankwatch [FLAGS] srun|mpirun|torchrun ARGS...\nrankwatch COMMAND [FLAGS] ARGS...",
		Description: overview + "\n\n" + examples(firstUses),
		// Values such as mlx5_0,mlx5_1 hold commas.
		DisableSliceFlagSeparator: true, HideHelpCommand: true, OnUsageError: usageError,
		Writer: os.Stdout, ErrWriter: os.Stderr, ExitErrHandler: func(*cli.Context, error) {},
	}
}
