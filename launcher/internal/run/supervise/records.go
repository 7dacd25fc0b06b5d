package supervise

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/base/shield"
	"rankwatch.example/rankwatch/launcher/internal/plan/lint"
	"rankwatch.example/rankwatch/launcher/internal/report"
	"rankwatch.example/rankwatch/launcher/internal/report/store"
)

const saveTimeout = time.Minute

// records is the run folder, and how writing to it has gone.
type records struct {
	folder *store.Folder
	// kept is set once there is a reason to leave files.
	kept                  bool
	saveFailed, saveStuck bool
}

// keep writes to the run folder. Failing to is no reason to trouble the job.
func (r *run) keep(write func() error) {
	r.kept = true
	if r.saveStuck {
		return
	}
	// The file system that hangs the job may be the one that holds the folder.
	err := shield.Within(saveTimeout, write)
	if errors.Is(err, shield.ErrStuck) {
		r.saveStuck, err = true, errors.New("the file system does not answer")
	}
	if err != nil && !r.saveFailed {
		r.saveFailed = true
		r.Printer.Lines(report.Warning(report.RecordsNotSaved(err)))
	}
}

func (r *run) release() {
	if !r.saveStuck {
		r.folder.Release()
	}
}

// save brings run.json up to date, if the run is one that leaves files.
func (r *run) save() {
	facts := r.job.Facts
	r.record.Libraries, r.record.Scale, r.record.Network = slices.Clone(facts.Libraries), facts.Scale, facts.Network
	r.record.Launcher, r.record.Partition, r.record.Platforms = facts.Launcher, facts.Partition, facts.Platforms
	if r.kept {
		r.record.UserEnv = lint.Relevant(facts.Configured)
		maps.Copy(r.record.UserEnv, lint.Relevant(facts.Env))
		r.keep(func() error { return r.folder.SaveRun(r.record) })
	}
}

// ownFolder is the attempt's part of the run folder.
func (a *attempt) ownFolder() string {
	path, _ := filepath.Abs(filepath.Join(a.folder.Path(), fmt.Sprint("attempt-", a.turn.Number)))
	return path
}

// saveAttempt writes the attempt's report, its evidence, and the stacks of a dump that is not yet saved.
func (a *attempt) saveAttempt() {
	stacks := a.unsavedStacks
	if stacks != nil && len(a.finding.Dump.Processes) > 0 {
		a.unsavedStacks = nil
		a.keep(func() error { return a.folder.SaveStacks(a.turn.Number, *stacks) })
	}
	a.keep(func() error {
		return errors.Join(a.folder.SaveAttempt(*a.entry(), a.follower.Tail()), a.folder.SaveEvidence(a.turn.Number, a.finding.Evidence))
	})
	a.save()
}
