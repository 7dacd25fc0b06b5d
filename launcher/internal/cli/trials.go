package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"rankwatch.example/rankwatch/launcher/internal/cluster/observe"
	"rankwatch.example/rankwatch/launcher/internal/cluster/schedulers"
	"rankwatch.example/rankwatch/launcher/internal/experiment"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/record"
	"rankwatch.example/rankwatch/launcher/internal/model/settings"
	"rankwatch.example/rankwatch/launcher/internal/plan/profile"
	"rankwatch.example/rankwatch/launcher/internal/report"
	"rankwatch.example/rankwatch/launcher/internal/report/store"
	"rankwatch.example/rankwatch/launcher/internal/run/child"
	"rankwatch.example/rankwatch/launcher/internal/run/prepare"
	"rankwatch.example/rankwatch/launcher/internal/run/supervise"
)

// trialRunner runs the trials of an experiment.
type trialRunner struct {
	config
	job        *prepare.Job
	supervisor supervise.Supervisor
	setup      experiment.Setup
	// explained is set once the cause of a failed trial has been shown.
	explained bool
}

func (in *invocation) startTrials(c *cli.Context) (*trialRunner, error) {
	if err := in.needCommand(c); err != nil {
		return nil, err
	}
	if c.IsSet("repeat") && c.Int("repeat") < 1 {
		return nil, errors.New("--repeat must be at least 1")
	}
	loaded, err := in.load(c)
	if err != nil {
		return nil, err
	}
	for _, flag := range []string{"retries", "retry-on", "on-hang"} {
		if c.IsSet(flag) {
			in.printer.Say("warning: --%s has no effect on %s, where each trial is one attempt that ends at a hang", flag, c.Command.Name)
		}
	}
	runner, env := &trialRunner{config: loaded}, environment()
	if runner.job, err = loaded.prepare(in.command, env, nil); err != nil {
		return nil, err
	}
	runner.watch = runner.job.Watch
	runner.setup = experiment.Setup{
		Command: in.command, Repeat: c.Int("repeat"), Dir: cmp.Or(runner.watch.RunDir, store.DefaultDir(time.Now(), schedulers.Current(env).JobID)),
		Deadline: observe.Available(context.Background(), runner.job.Launch, env).End(),
		Match:    profile.Match{Cluster: runner.job.Facts.Cluster, Program: runner.job.Launch.Program()},
		Env:      runner.job.Plan.Over(runner.job.Facts.Env),
		Run:      runner.trial, Check: runner.check, Say: func(line string) { in.printer.Lines(line) },
	}
	if libraries := runner.job.Facts.Libraries; len(libraries) > 0 {
		runner.setup.Match.Library, runner.setup.Match.Version = libraries[0].Name, libraries[0].Version
	}
	runner.supervisor = supervise.Supervisor{
		Version: version(), Printer: in.printer, Console: child.Open(in.printer, settings.Off, true), Pool: in.newPool(), Signatures: loaded.signatures, Trial: true,
	}
	// Standard output is the result's; each trial's own is in its folder.
	return runner, runner.supervisor.Console.Mute()
}

func (runner *trialRunner) check(trial experiment.Trial) error {
	_, err := runner.Plan(runner.job.Facts, trial.Profiles, nil)
	return err
}

func (runner *trialRunner) trial(trial experiment.Trial) (experiment.Result, error) {
	console := runner.supervisor.Console
	if console.Cause() != 0 {
		return experiment.Result{Outcome: experiment.Cancelled}, nil
	}
	env, watch := environment(), runner.watch
	watch.OnHang, watch.Retries, watch.NoCures, watch.RunDir = settings.Stop, 0, true, trial.Dir
	watch.Profiles, watch.Env = slices.Concat(watch.Profiles, trial.Profiles), job.ParseEnv(watch.Env.Entries())
	for _, name := range trial.Unset {
		delete(env, name)
		delete(watch.Env, name)
	}
	maps.Copy(watch.Env, trial.Env)
	prepared, err := prepare.New(trial.Command, env, runner.Catalog, watch, runner.supervisor.Pool)
	if err = cmp.Or(err, console.RerunObstacle()); err != nil {
		return experiment.Result{}, err
	}
	// A variable on trial must not come back through a profile or the launcher's own line.
	prepared.Withhold(slices.DeleteFunc(slices.Clone(trial.Unset), func(name string) bool { _, set := trial.Env[name]; return set }))
	scale := prepared.Facts.Scale
	run, err := runner.supervisor.Run(prepared)
	if err != nil {
		return experiment.Result{}, err
	}
	last := run.Attempts[0]
	result := experiment.Result{Outcome: experiment.Failed, Seconds: last.Seconds, Scale: scale, Class: last.Class}
	switch {
	case run.Outcome == record.Cancelled:
		result.Outcome = experiment.Cancelled
	case run.Outcome == record.Succeeded:
		result.Outcome = experiment.Passed
	case run.Outcome == record.Hung || last.Class.IsHang():
		result.Outcome = experiment.Hung
	case !runner.explained:
		// A mistake in the command fails every trial alike.
		runner.explained = true
		runner.supervisor.Printer.Lines(last.Summary + "; its output is in " + trial.Dir)
	}
	return result, nil
}

// finishTrials prints what the experiment has found, even if it was cut short.
func (in *invocation) finishTrials(c *cli.Context, runner *trialRunner, result interface{ Print(io.Writer) error }, status experiment.Status, err error) error {
	runner.supervisor.Pool.Close()
	runner.supervisor.Console.Close()
	if cause := runner.supervisor.Console.Cause(); cause != 0 {
		in.status = 128 + int(cause)
	} else if !status.Complete {
		in.status = 1
	}
	switch {
	case err != nil && status.Trials == 0:
		return err
	case c.Bool("json"):
		return cmp.Or(report.JSON(os.Stdout, result), err)
	}
	return cmp.Or(result.Print(os.Stdout), err)
}
