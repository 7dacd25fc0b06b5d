package supervise

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/cluster/observe"
	"rankwatch.example/rankwatch/launcher/internal/report"
	"rankwatch.example/rankwatch/launcher/internal/run/policy"
)

// echoTime covers what a launcher prints on its own account, such as srun's "got SIGCONT" after fg.
const echoTime = 2 * time.Second

// hold returns the user's choice. With none, the job is left running.
func (a *attempt) hold(ctx context.Context) policy.Choice {
	rank := max(a.entry().Suspects.First(), 0)
	if steps := a.observer.Locate(ctx).Steps; len(steps) > 0 {
		a.say(report.AttachByStep(rank, steps[0].ID()))
	} else {
		a.say(report.AttachByLauncher(rank, observe.Here().Name, a.pid))
	}
	if !a.machine.HasKeyboard() {
		return policy.NoChoice
	}
	if files := a.finding.Rerun.Written.Files; len(files) > 0 {
		a.say(report.RetryWouldOverwrite(files))
	}
	// Whole lines, so that a stray key or a pasted command cannot end the job.
	answers := make(chan string, 16)
	a.machine.Divert(answers)
	defer a.machine.Divert(nil)
	for {
		a.say(report.HoldMenu)
		answer, given := a.nextAnswer(ctx, answers, time.Now().Add(echoTime))
		if !given {
			return policy.NoChoice
		}
		answer = strings.ToLower(strings.TrimSpace(answer))
		word := strings.TrimRight(answer, "0123456789 ")
		switch {
		case word == "a" || word == "attach":
			a.attach(ctx, cmp.Or(strings.TrimSpace(answer[len(word):]), strconv.Itoa(rank)))
		case answer == "d" || answer == "dump":
			a.dumpOnDemand(ctx)
			rank = max(a.entry().Suspects.First(), 0)
		case answer == "r" || answer == "retry":
			return policy.ChoseRetry
		case answer == "q" || answer == "quit":
			return policy.ChoseToQuit
		case answer == "w" || answer == "wait":
			a.say(report.WaitingOn(a.job.Watch.HangAfter))
			a.policy.Restart(time.Now())
			return policy.NoChoice
		}
	}
}

// nextAnswer reports false if the job has ended, or has shown life since the given time.
func (a *attempt) nextAnswer(ctx context.Context, answers <-chan string, since time.Time) (string, bool) {
	for tick := time.Tick(200 * time.Millisecond); ; {
		select {
		case answer := <-answers:
			return answer, true
		case <-a.machine.keys().dumpWanted:
			return "dump", true
		case <-a.machine.keys().resumed:
			return "", true // the question is asked again
		case <-ctx.Done():
			return "", false
		case <-tick:
			life, _ := a.lastLife()
			if life.After(since) && !a.cancelled() {
				a.say(report.WokeFromHold)
				a.noteLife()
				return "", false
			}
		}
	}
}

func (a *attempt) attach(ctx context.Context, typed string) {
	rank, err := strconv.Atoi(typed)
	if err != nil {
		a.say(report.NotARank(typed))
		return
	}
	debugger, err := a.observer.Debugger(ctx, rank)
	if err != nil {
		a.say(strings.Split(err.Error(), "\n")...)
		return
	}
	a.say(debugger.Banner)
	a.machine.Lend(func() {
		cmd := exec.Command(debugger.Path, debugger.Args[1:]...)
		cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = debugger.Env, os.Stdin, os.Stderr, os.Stderr
		err = cmd.Run()
	})
	if err != nil {
		a.say(report.DebuggerFailed(err))
	}
}
