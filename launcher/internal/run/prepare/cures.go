package prepare

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/model/record"
	"rankwatch.example/rankwatch/launcher/internal/plan/profile"
	"rankwatch.example/rankwatch/launcher/internal/report"
	"rankwatch.example/rankwatch/launcher/internal/run/cures"
)

// cureMemory is what one run adds to the store's history.
type cureMemory struct {
	started  time.Time
	failures int
}

// Cures opens the user's remembered cures.
func Cures() *cures.Store { return cures.Open(StateFolder()) }

// recall gives the job its key, and the cure that applies to it.
func (j *Job) recall(key cures.Key) {
	j.Key, j.Cure = key, nil
	if j.memory.started.IsZero() {
		j.memory.started = time.Now()
	}
	if j.Watch.NoCures || !j.tieKeyIfKnown() {
		return
	}
	if cure, ok := Cures().Best(j.Key, time.Now()); ok && !j.isHarmful(cure) {
		cure.Fallback = j.asFallback(cure)
		cure.Fallback.PointedBy = record.ByCure
		j.Cure = &cure
	}
}

// isHarmful reports whether a remembered cure breaks a rule that holds for this job, and is not the user's own choice.
func (j *Job) isHarmful(cure cures.Cure) bool {
	p, err := j.Catalog.Lookup(cure.Fallback.Name)
	isUsers := err == nil && !p.BuiltIn || cure.Fallback.PointedBy == record.ByUser || cure.Minimized > 0
	return !isUsers && profile.Harms(cure.Fallback, j.Facts, j.Plan)
}

func (j *Job) asFallback(cure cures.Cure) record.Fallback {
	fallback := cure.Fallback
	fallback.Overrode = fallback.Overriding(j.Plan.Over(j.Facts.Env))
	return fallback
}

// tieKeyIfKnown is tieKey for a job that has not failed. It reads the program only if the store may have something on it.
func (j *Job) tieKeyIfKnown() bool {
	if j.Key.Binary != "" {
		return true
	}
	store := Cures()
	return !store.IsEmpty() && store.MayKnow(j.Key, cures.FindProgram(j.Args, j.Launch)) && j.tieKey()
}

// tieKey ties the job's key to its binary. That fails if the binary is no longer the one that was started.
func (j *Job) tieKey() bool {
	if j.Key.Binary != "" {
		return true
	}
	program := cures.FindProgram(j.Args, j.Launch)
	if program.ChangedSince(j.memory.started) {
		return false
	}
	j.Key = j.Key.For(program)
	return true
}

// awaitsPlacement reports whether the scheduler chooses the number of nodes. It may choose
// another each time, and what cures one node can keep two from connecting.
func (j *Job) awaitsPlacement() bool { return j.Launch.Allocates() && j.Key.Nodes == 0 }

// First returns the cure to start with, or nil. What the user has set is overridden only after a hang.
func (j *Job) First() *record.Fallback {
	if j.Cure == nil || !j.Cure.Upfront || j.awaitsPlacement() && j.Cure.Minimized == 0 {
		return nil
	}
	for name := range j.Cure.Fallback.Overrode {
		_, exported := j.Facts.Env[name]
		if exported || j.Watch.Env[name] != "" {
			return nil
		}
	}
	return &j.Cure.Fallback
}

// remembered returns the job's cure. Failing that, and once luck is ruled out, it returns
// what worked for a program of the same name, which can so earn its tie to this binary.
func (j *Job) remembered() *record.Fallback {
	if j.Cure != nil {
		return &j.Cure.Fallback
	}
	if j.Watch.NoCures || j.memory.failures < 2 {
		return nil
	}
	namesakes := slices.DeleteFunc(Cures().Namesakes(j.Key, time.Now()), j.isHarmful)
	if len(namesakes) == 0 {
		return nil
	}
	return new(j.asFallback(namesakes[0]))
}

// NoteFailure records an attempt that failed in a way that a setting might cure. The fallback is nil if it had none.
func (j *Job) NoteFailure(fallback *record.Fallback) error {
	j.memory.failures++
	err := j.record(cures.Outcome{Event: cures.Failed, Fallback: *cmp.Or(fallback, &record.Fallback{})})
	// This failure may be the one that proves a cure, or renews one that had lapsed.
	j.recall(j.Key)
	return err
}

// NotePass records an attempt that succeeded. The warning is said whenever its fallback is used as a cure.
func (j *Job) NotePass(fallback *record.Fallback, warning string) error {
	switch {
	case fallback != nil && j.memory.failures > 0:
		return j.record(cures.Outcome{Event: cures.Recovered, Fallback: *fallback, Warning: warning})
	case fallback == nil && !j.Watch.NoCures && j.tieKeyIfKnown():
		return j.record(cures.Outcome{Event: cures.Passed})
	}
	// A job that starts with its cure and passes shows nothing new.
	return nil
}

// Remember records what an experiment found out about a fallback.
func (j *Job) Remember(fallback record.Fallback, event cures.Event) error {
	return j.record(cures.Outcome{Event: event, Fallback: fallback})
}

func (j *Job) record(outcome cures.Outcome) error {
	if j.Watch.NoCures || !j.tieKey() {
		return nil
	}
	outcome.Time = time.Now()
	return Cures().Record(j.Key, outcome)
}

// CureWarning returns the warning that goes with a fallback if it is the job's cure, or "".
func (j *Job) CureWarning(fallback *record.Fallback) string {
	if j.Cure == nil || fallback == nil || !maps.Equal(fallback.Env, j.Cure.Fallback.Env) {
		return ""
	}
	return j.Cure.Warning
}

// StartingCure is what there is to tell of the job's cure, which must not be nil.
func (j *Job) StartingCure() report.RememberedCure {
	cure := j.Cure
	return report.RememberedCure{
		ID: cure.ID, Fallback: cure.Fallback, History: cure.Evidence(), Cost: cure.Cost(), Warning: cure.Warning, Lapses: cure.Lapses,
	}
}
