package cli

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/urfave/cli/v2"

	"rankwatch.example/rankwatch/launcher/internal/cluster/fanout"
	"rankwatch.example/rankwatch/launcher/internal/cluster/schedulers"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/settings"
	"rankwatch.example/rankwatch/launcher/internal/node/ranks"
	"rankwatch.example/rankwatch/launcher/internal/plan/lint"
	"rankwatch.example/rankwatch/launcher/internal/run/child"
	"rankwatch.example/rankwatch/launcher/internal/run/supervise"
)

func environment() job.Env { return job.ParseEnv(os.Environ()) }

func (in *invocation) needCommand(c *cli.Context) error {
	if len(in.command) == 0 || in.command[0] == "" {
		return fmt.Errorf("no command was given; put one at the end, as in rankwatch %s -- srun ./solver", c.Command.Name)
	}
	return nil
}

// newPool returns a pool whose warnings reach the user.
func (in *invocation) newPool() *fanout.Pool {
	pool := fanout.NewPool()
	pool.Warn = func(line string) { in.printer.Say("warning: %s", line) }
	return pool
}

// delayCollections spares a command's first second most of Go's garbage collections, which its few megabytes are not worth.
func delayCollections() {
	usual := debug.SetGCPercent(400)
	time.AfterFunc(time.Second, func() { debug.SetGCPercent(usual) })
}

// readTablesAhead shortens the time until the launcher starts. These decode their
// tables at first use, which another core can do while the command line is read.
func readTablesAhead(env job.Env) {
	schedulers.Current(env)
	lint.Relevant(env)
	ranks.Inherited(env)
}

func (in *invocation) run(c *cli.Context) error {
	if err := in.needCommand(c); err != nil {
		return err
	}
	env := environment()
	if ranks.MarkOf(env) != "" || env[ranks.OwnProcessVariable] != "" {
		return child.Exec(in.command)
	}
	child.Protect(in.command)
	delayCollections()
	loaded, err := in.load(c)
	if err != nil {
		return err
	}
	loaded.signatures.Prepare()
	pool := in.newPool()
	defer pool.Close()
	prepared, err := loaded.prepare(in.command, env, pool)
	if err != nil {
		return err
	}
	if prepared.Launch.Interactive {
		// A shell is no job, and the jobs that are started from it should be watched in their own right.
		pool.Close()
		return child.Exec(in.command)
	}
	watch := prepared.Watch
	console := child.Open(in.printer, watch.PTY, watch.Retries > 0 || watch.OnHang == settings.Hold)
	defer console.Close()
	supervisor := supervise.Supervisor{Version: version(), Printer: in.printer, Console: console, Pool: pool, Signatures: loaded.signatures}
	run, err := supervisor.Run(prepared)
	pool.Close()
	_, commandsFault := errors.AsType[*child.StartError](err)
	if err != nil && !commandsFault && len(run.Attempts) == 0 {
		// A tight limit on files or processes may leave room for the job, and none for rankwatch.
		console.Close()
		in.printer.Say("warning: the job cannot be watched (%v); it starts without rankwatch, and without its profiles", err)
		return child.Exec(in.command)
	}
	if err != nil {
		return err
	}
	in.status = *run.ExitCode
	console.PassOnInterrupt(in.status)
	return nil
}
