package cli

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/cluster/observe"
	"rankwatch.example/rankwatch/launcher/internal/judge/slow"
	"rankwatch.example/rankwatch/launcher/internal/model/settings"
	"rankwatch.example/rankwatch/launcher/internal/report"
	"rankwatch.example/rankwatch/launcher/internal/report/ui"
)

const (
	usualSampling = 12 * time.Second
	minSampling   = time.Second
	maxSampling   = 10 * time.Minute
)

func (in *invocation) slowCommand() *cli.Command {
	length := &cli.StringFlag{Name: "for", Usage: "DURATION: how long to sample", DefaultText: text.Duration(usualSampling)}
	return &cli.Command{
		Name: "slow", Category: lookingAtJobs, Usage: "name the ranks that the others wait for in a running job", Action: in.slow,
		Flags: slices.Concat(jobFlags(), []cli.Flag{length, jsonFlag()}),
		Description: "With neither --job nor --pid, it takes your only running job. The job runs on.\n\n" +
			examples("  rankwatch slow --job 4711\n  rankwatch slow --pid 20817 --for 1m"),
	}
}

func samplingTime(c *cli.Context) (time.Duration, error) {
	if !c.IsSet("for") {
		return usualSampling, nil
	}
	length, err := settings.Duration(c.String("for"))
	if err != nil {
		return 0, fmt.Errorf("--for: %w", err)
	}
	if length < minSampling || length > maxSampling {
		return 0, fmt.Errorf("--for: give a time from %s to %s", text.Duration(minSampling), text.Duration(maxSampling))
	}
	return length, nil
}

func (in *invocation) slow(c *cli.Context) error {
	if c.Args().Present() {
		return fmt.Errorf("slow takes no argument; did you mean --job %s?", c.Args().First())
	}
	length, err := samplingTime(c)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(c.Context, syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	pool := in.newPool()
	defer pool.Close()
	running, err := in.findJob(ctx, c, pool, observe.Options{})
	if err != nil {
		return err
	}
	found := running.FindRanks(ctx)
	switch {
	case found.Place.Waiting:
		return fmt.Errorf("the job waits for %s to start it; try again later", found.Place.Scheduler.Name())
	case len(found.Processes) == 0 && ctx.Err() == nil:
		lines := slices.Concat([]string{"no process of the job was found; try again once it has started"}, report.UnreachableNodes(report.Silences(found.Unreachable)))
		return errors.New(strings.Join(lines, "\n"))
	}
	endProgress := showProgress("sampling "+text.Count(len(found.Processes), "rank"), length)
	timelines := running.Timelines(ctx, found, length)
	endProgress()
	if ctx.Err() != nil {
		return errors.New("interrupted; the job runs on")
	}
	answer := report.NewSlowAnswer(slow.Judge(timelines), timelines, length)
	if c.Bool("json") {
		return report.JSON(os.Stdout, answer)
	}
	return text.WriteLines(os.Stdout, answer.Lines())
}

// showProgress counts the seconds on a terminal, until end is called.
func showProgress(activity string, length time.Duration) (end func()) {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return func() {}
	}
	ending, ended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		for second, total := 0, int(length.Seconds()); ; second++ {
			line := fmt.Sprintf("%s %s, %d of %d s", ui.Prefix, activity, min(second, total), total)
			fmt.Fprint(os.Stderr, "\r", line)
			select {
			case <-time.After(time.Second):
			case <-ending:
				fmt.Fprint(os.Stderr, "\r", strings.Repeat(" ", len(line)+2), "\r")
				return
			}
		}
	}()
	return func() {
		close(ending)
		<-ended
	}
}
