// Package supervise runs a job: one attempt after another, each of them watched, until one
// succeeds or the policy says to stop. It gathers evidence, and carries out what the judge and
// the policy make of it. It decides nothing itself.
package supervise

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/cluster"
	"rankwatch.example/rankwatch/launcher/internal/cluster/fanout"
	"rankwatch.example/rankwatch/launcher/internal/cluster/schedulers"
	"rankwatch.example/rankwatch/launcher/internal/evidence/logscan"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/record"
	"rankwatch.example/rankwatch/launcher/internal/report"
	"rankwatch.example/rankwatch/launcher/internal/report/store"
	"rankwatch.example/rankwatch/launcher/internal/run/child"
	"rankwatch.example/rankwatch/launcher/internal/run/hooks"
	"rankwatch.example/rankwatch/launcher/internal/run/policy"
	"rankwatch.example/rankwatch/launcher/internal/run/prepare"
)

// Printer tells the user, as ui.Printer does.
type Printer interface {
	Lines(lines ...string)
}

// Supervisor holds what outlasts one run.
type Supervisor struct {
	Version    string
	Printer    Printer
	Console    *child.Console
	Pool       *fanout.Pool
	Signatures *logscan.Set
	// Trial is set for the runs of an experiment, which reports on them itself.
	// They leave nothing behind on the nodes, and run no hooks.
	Trial bool
}

// run is one command, with all its attempts.
type run struct {
	*Supervisor
	machine    machine
	job        *prepare.Job
	allocation cluster.Allocation
	record     record.Run
	records
	// spoke is set once a line has been printed.
	spoke bool
	// tried names the fallbacks that have had their attempt.
	tried []string
	// keepsCure is set until an attempt has gone without the remembered cure that the run may have started with.
	keepsCure bool
	// maskedBug warns that the first attempt's hang was likely a bug, or is empty.
	maskedBug string
}

// Run supervises a job. The record's exit status is rankwatch's own, unless there is an error.
func (s *Supervisor) Run(j *prepare.Job) (record.Run, error) {
	return s.runOn(realMachine{s.Console, s.Pool}, j)
}

func (s *Supervisor) runOn(m machine, j *prepare.Job) (record.Run, error) {
	r := &run{Supervisor: s, machine: m, job: j, allocation: schedulers.Current(j.Facts.Env)}
	r.begin()
	defer r.release()
	turn := prepare.Turn{Number: 1, Fallback: j.First()}
	r.keepsCure = turn.Fallback != nil
	for {
		a, err := r.start(turn)
		if err != nil {
			r.abandon(err)
			return r.record, err
		}
		a.wait()
		decision, again := a.conclude()
		if !again {
			r.finish(a)
			return r.record, nil
		}
		if decision.WithoutCure {
			// Should the job fail without its cure too, the first failure may have been chance.
			r.keepsCure, r.tried = false, nil
		}
		turn = prepare.Turn{
			Number:   turn.Number + 1,
			Fallback: decision.Next(turn.Fallback),
			Exclude:  slices.Concat(turn.Exclude, decision.Exclude),

			AfterDeadlock: turn.AfterDeadlock || a.finding.Verdict == job.Deadlock,
		}
	}
}

func (r *run) begin() {
	facts, now := r.job.Facts, time.Now()
	directory, _ := os.Getwd()
	host, _ := os.Hostname()
	r.record = record.Run{
		Schema: record.Schema, Version: r.Version, Outcome: record.Running, Started: now,
		Command: r.job.Args, Program: r.job.Launch.Program(), Directory: directory, Host: host,
		Cluster: facts.Cluster, JobID: cmp.Or(r.job.Launch.JobID, r.allocation.JobID),
	}
	if r.allocation.ShownID != r.allocation.JobID {
		r.record.ArrayTask = r.allocation.ShownID
	}
	r.folder = store.New(cmp.Or(r.job.Watch.RunDir, store.DefaultDir(now, r.record.JobID)), facts.Env)
	if !r.Trial {
		r.folder.ListIn(prepare.StateFolder())
	}
	if r.job.Watch.RunDir != "" {
		r.keep(r.folder.Claim)
	}
}

func (r *run) cancelled() bool { return r.machine.Cause() != 0 }

// abandon ends a run whose launcher could not be started.
func (r *run) abandon(err error) {
	status := child.StatusError
	if failed, ok := errors.AsType[*child.StartError](err); ok {
		status = failed.Status
	}
	r.record.Outcome, r.record.ExitCode = record.Failed, &status
	r.record.Warnings = append(r.record.Warnings, err.Error())
	r.save()
}

func (r *run) finish(last *attempt) {
	entry := last.entry()
	outcome, status := policy.Outcome(policy.End{
		Number: entry.Number, Exit: last.facts.Exit, Rerun: last.finding.Rerun, Hung: entry.Ended, Signal: int(r.machine.Cause()),
	})
	r.record.Outcome, r.record.ExitCode = outcome, &status
	if outcome == record.Recovered {
		r.say(report.Recovery(r.record.Attempts[0], *entry, r.maskedBug)...)
	}
	r.save()
	if r.kept {
		r.keep(func() error { return r.folder.SaveReports(r.record) })
		if r.spoke && !r.saveFailed && (r.record.Outcome != record.Succeeded || last.reported) {
			r.say(report.Closing(r.record.Outcome, r.folder.Path()))
		}
	}
	r.notify(hooks.Finish, *entry)
}
