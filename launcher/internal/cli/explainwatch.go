package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/settings"
	"rankwatch.example/rankwatch/launcher/internal/plan/profile"
)

// assignment is one as explain shows it.
type assignment profile.Assignment

// plainValue writes a variable as NAME=VALUE. Until then it is a job.Env, so that a credential is hidden by its name.
func (a assignment) plainValue() any {
	if env, ok := a.Value.(job.Env); ok {
		return env.Entries()[0]
	}
	return a.Value
}

func (a assignment) String() string {
	return fmt.Sprintf("%s = %v  (%s)", a.Key, a.plainValue(), a.Source)
}

func byKey(a, b assignment) int { return cmp.Compare(a.Key, b.Key) }

// changes reports whether the assignment would make a difference to these options.
func (a assignment) changes(watch settings.Watch) bool {
	after, value := watch, a.plainValue()
	// As printed, an empty list equals none, and a pattern is its text.
	return after.Set(a.Key, value) == nil && fmt.Sprintf("%+v", after) != fmt.Sprintf("%+v", watch)
}

// parts splits env into its variables, since each may come from another place. They are named by what they set.
func (a assignment) parts() map[string]assignment {
	if a.Key != "env" {
		return map[string]assignment{a.Key: a}
	}
	parts := map[string]assignment{}
	for name, value := range profile.Assignment(a).Variables() {
		parts["env "+name] = assignment{a.Key, job.Env{name: value}, a.Source}
	}
	return parts
}

// changedOptions returns the assignments that hold for a job and differ from the defaults, sorted by key.
func (loaded config) changedOptions(plan profile.Plan) []assignment {
	last := map[string]assignment{}
	for _, a := range loaded.Assignments {
		maps.Copy(last, assignment(a).parts())
	}
	for key, setting := range plan.Watch {
		if !loaded.isGiven(key) {
			last[key] = assignment{key, setting.Value, "profile " + setting.Profile}
		}
	}
	changed := []assignment{}
	for _, name := range slices.Sorted(maps.Keys(last)) {
		if last[name].changes(settings.Defaults()) {
			changed = append(changed, last[name])
		}
	}
	return changed
}
