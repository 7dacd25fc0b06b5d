package supervise

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/base/shield"
	"rankwatch.example/rankwatch/launcher/internal/cluster/observe"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/evidence/logscan"
	"rankwatch.example/rankwatch/launcher/internal/judge"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/record"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
	"rankwatch.example/rankwatch/launcher/internal/node/written"
	"rankwatch.example/rankwatch/launcher/internal/report"
	"rankwatch.example/rankwatch/launcher/internal/run/child"
	"rankwatch.example/rankwatch/launcher/internal/run/output"
	"rankwatch.example/rankwatch/launcher/internal/run/policy"
	"rankwatch.example/rankwatch/launcher/internal/run/prepare"
)

// attempt is one launch. While the launcher runs, the watch owns it and its run.
type attempt struct {
	*run
	turn   prepare.Turn
	launch prepare.Attempt
	launched

	log      *logscan.Log
	follower *output.Follower
	files    *output.Files
	printed  atomic.Int64 // bytes
	events   *events
	writes   written.Meter
	policy   *policy.Watch
	surveys  []time.Time

	// facts grow as the attempt goes on, and finding is what the judge last made of them.
	facts   evidence.Evidence
	finding judge.Finding
	// lastSample is when the whole job was last sampled, and stillSince when a job that was given up last moved.
	lastSample, stillSince time.Time
	launcherRestarts       bool
	unsavedStacks          *stack.Snapshot

	// reported is set once a finding has been printed and saved. shown is the last that was printed.
	reported bool
	shown    *judge.Finding
	warnedOf []judge.Finding

	chosen    policy.Choice
	survivors observe.Survivors
}

func (a *attempt) entry() *record.Attempt { return &a.record.Attempts[len(a.record.Attempts)-1] }

func (r *run) start(turn prepare.Turn) (*attempt, error) {
	watch := r.job.Watch
	a := &attempt{run: r, turn: turn, launch: r.job.Attempt(turn), events: newEvents()}
	a.facts = evidence.Evidence{Stage: evidence.Running}
	a.log = r.Signatures.NewLog(a.events.note)
	a.follower = output.NewFollower(a.log.Stream, watch.Progress, a.broken)
	a.files = a.follower.Files(watch.WatchFiles, r.job.Launch.OutputFiles...)
	a.withFiles(a.files.SkipPresent)
	if turn.Fallback != nil && !slices.Contains(r.tried, turn.Fallback.Name) {
		r.tried = append(r.tried, turn.Fallback.Name)
	}
	lead := ""
	if turn.Fallback != nil && turn.Number == 1 {
		lead = report.StartingWithCure(r.job.StartingCure())
	}
	r.warnAfter(lead, slices.Concat(a.launch.Warnings, r.job.Lint()))

	started := time.Now()
	a.writes = written.Start()
	var err error
	a.launched, err = r.machine.start(a.launch, r.job, child.Command{
		Args: a.launch.Args, Env: a.launch.Env.Entries(), Mark: a.launch.Mark,
		Scan: func(name string) child.Scanner { return counted{a.follower.Stream(name), &a.printed} },
	})
	if err != nil {
		return nil, err
	}
	a.policy = policy.NewWatch(started, watch)
	r.record.Attempts = append(r.record.Attempts, record.Attempt{
		Number: turn.Number, Started: started, Profiles: a.launch.Plan.Profiles, Env: a.launch.Plan.Env,
		Unset: a.launch.Plan.Unset, Fallback: turn.Fallback, Excluded: turn.Exclude,
		Diagnosis: record.Diagnosis{Class: job.None, Verdict: job.Unknown},
	})
	return a, nil
}

// counted adds up the bytes that pass.
type counted struct {
	child.Scanner
	bytes *atomic.Int64
}

func (c counted) Scan(data []byte, waiting int) {
	c.bytes.Add(int64(len(data)))
	c.Scanner.Scan(data, waiting)
}

func (a *attempt) broken(cause error) {
	a.Printer.Lines(report.Warning(report.WatchBroken(cause)))
}

// shield keeps a bug in the watching from taking the job down.
func (a *attempt) shield(work func()) {
	if err := shield.Run(work); err != nil {
		a.broken(err)
	}
}

// wait watches the launcher until it has ended and its output is out.
func (a *attempt) wait() {
	ctx, cancel := context.WithCancel(context.Background())
	var watcher sync.WaitGroup
	watcher.Go(func() { a.shield(func() { a.watch(ctx) }) })
	go a.shield(func() { a.files.Follow(a.pollInterval(), ctx.Done()) })
	<-a.exited
	exit := evidence.Exit{Time: time.Now()}
	if signal := a.machine.Cause(); signal != 0 {
		exit.Signal = signal.String()
	}
	cancel()
	watcher.Wait()
	a.drain()
	a.withFiles(a.files.Close)

	a.entry().Seconds = exit.Time.Sub(a.entry().Started).Seconds()
	exit.Status, exit.ReaderLeft = a.process.Status(), a.process.ReaderLeft()
	exit.Cancelled, exit.StepEnded = a.events.schedulerSaid()
	if a.entry().Ended {
		exit = evidence.Exit{Time: exit.Time, Status: child.StatusHung}
	} else {
		a.facts.Stage = evidence.Exited
	}
	a.facts.Exit, a.entry().ExitCode = exit, &exit.Status
}

// fileTimeout is how long a job's start or end waits for the files that count as its output.
const fileTimeout = 5 * time.Second

func (a *attempt) withFiles(work func()) {
	err := shield.Within(fileTimeout, func() error {
		a.shield(work)
		return nil
	})
	if err != nil {
		a.warn(report.OutputFilesUnread(fileTimeout))
	}
}

// drain waits for a slow reader as the bare launcher would, unless the run is cancelled.
func (a *attempt) drain() {
	select {
	case <-a.drained:
	case <-a.machine.keys().cancelled:
		select {
		case <-a.drained:
		case <-time.After(2 * time.Second):
		}
	}
}

// pollInterval is how often files and output are looked at for signs of life.
func (a *attempt) pollInterval() time.Duration {
	shortest := a.job.Watch.HangAfter
	if silence := a.job.Watch.MaxSilence; silence > 0 {
		shortest = min(shortest, silence)
	}
	return max(min(shortest/10, 5*time.Second), 50*time.Millisecond)
}
