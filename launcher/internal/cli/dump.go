package cli

import (
	"context"
	"errors"
	"fmt"
	"os/signal"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/urfave/cli/v2"

	"rankwatch.example/rankwatch/launcher/internal/cluster/fanout"
	"rankwatch.example/rankwatch/launcher/internal/cluster/observe"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/node/collect"
	"rankwatch.example/rankwatch/launcher/internal/plan/profile"
	"rankwatch.example/rankwatch/launcher/internal/report"
	"rankwatch.example/rankwatch/launcher/internal/run/prepare"
)

// findJob returns the job that --job or --pid names, or else the user's only one.
func (in *invocation) findJob(ctx context.Context, c *cli.Context, pool *fanout.Pool, options observe.Options) (*observe.Job, error) {
	if c.String("job") != "" && c.IsSet("pid") {
		return nil, errors.New("give either --job or --pid, not both")
	}
	if c.IsSet("pid") && c.Int("pid") <= 0 {
		return nil, fmt.Errorf("you have no process %d on this machine; give the launcher's process id", c.Int("pid"))
	}
	found, remark, err := observe.Find(ctx, pool, observe.Choice{Job: c.String("job"), PID: c.Int("pid")}, options)
	if remark != "" {
		in.printer.Say("%s", remark)
	}
	return found, err
}

func (in *invocation) dump(c *cli.Context) error {
	if c.Args().Present() {
		return fmt.Errorf("dump takes no argument; did you mean --job %s?", c.Args().First())
	}
	delayCollections()
	loaded, err := in.load(c)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(c.Context, syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	pool := in.newPool()
	closePool := sync.OnceFunc(pool.Close)
	defer closePool()
	running, err := in.findJob(ctx, c, pool, observe.Options{Dumper: loaded.watch.Dumper})
	if err != nil {
		return err
	}
	// The wait for the agents to start leaves time for this.
	go loaded.ReadCures()
	var observations []evidence.Observation
	dump := running.DumpAnd(ctx, func() {
		observations = running.Collect(ctx, collect.Question{Occasion: collect.AtDump})
	})
	// The agents end while the answer is worked out.
	go closePool()
	stacks, survey := dump.Stacks, dump.Stacks.Survey
	if stacks.Place.Waiting {
		return fmt.Errorf("the job waits for %s to start it; try again later", stacks.Place.Scheduler.Name())
	}
	seen := evidence.Evidence{Stage: evidence.Running, Dump: dump.Evidence(), OneLook: true}
	seen.Dump.Observations, seen.Job.Loaded = observations, survey.Loaded
	if len(stacks.Place.Jobs) > 0 {
		seen.Job.Exclusion = stacks.Place.Scheduler.Exclusion()
	}
	finding := in.judge(loaded, seen)
	switch {
	case ctx.Err() != nil:
		return errors.New("interrupted; the job runs on")
	case len(stacks.Processes) == 0:
		why := "no process of the job was found; try again once it has started"
		if len(stacks.Unreachable) > 0 {
			why = "the job's nodes could not be reached, so no rank was read"
		}
		return errors.New(strings.Join(append([]string{why}, report.Describe(finding).Evidence...), "\n"))
	}
	facts := job.Facts{Libraries: survey.Libraries, Scale: survey.Scale, Network: survey.Network}
	return printAnswer(c, loaded.answer(prepare.Failure{Finding: finding, Number: 1}, facts, profile.Plan{}))
}

func (in *invocation) attach(c *cli.Context) error {
	rank, err := strconv.Atoi(c.Args().First())
	if err != nil || c.NArg() != 1 {
		return errors.New("attach needs one rank, as in rankwatch attach --job 4711 17")
	}
	pool := in.newPool()
	defer pool.Close()
	running, err := in.findJob(c.Context, c, pool, observe.Options{})
	if err != nil {
		return err
	}
	debugger, err := running.Debugger(c.Context, rank)
	if err != nil {
		return err
	}
	pool.Close()
	in.printer.Say("%s", debugger.Banner)
	return syscall.Exec(debugger.Path, debugger.Args, debugger.Env)
}
