package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/BurntSushi/toml"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/settings"
	"rankwatch.example/rankwatch/launcher/internal/plan/profile"
)

// assignment is the value that one place gives to an option of run, as it is written there.
type assignment struct {
	Key   string `json:"key"`
	Value any    `json:"value"`
	// Source is a file's name, "profile NAME", a variable's name or a flag.
	Source string `json:"source"`
}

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
	var watch settings.Watch
	_ = watch.Set(a.Key, a.Value) // load has checked it
	parts := map[string]assignment{}
	for name, value := range watch.Env {
		parts["env "+name] = assignment{a.Key, job.Env{name: value}, a.Source}
	}
	return parts
}

// changedOptions returns the assignments that hold for a job and differ from the defaults, sorted by key.
func (loaded config) changedOptions(plan profile.Plan) []assignment {
	last := map[string]assignment{}
	for _, file := range loaded.files.files {
		for key, value := range watchTableOf(file) {
			parts := assignment{key, value, file.Name}.parts()
			// What the catalog lacks was beaten by a later file, or withheld from an untrusted one.
			maps.DeleteFunc(parts, func(_ string, a assignment) bool { return a.changes(loaded.Watch) })
			maps.Copy(last, parts)
		}
	}
	for key, setting := range plan.Watch {
		last[key] = assignment{key, setting.Value, "profile " + setting.Profile}
	}
	for _, given := range loaded.given {
		maps.Copy(last, given.parts())
	}
	changed := []assignment{}
	for _, name := range slices.Sorted(maps.Keys(last)) {
		if last[name].changes(settings.Defaults()) {
			changed = append(changed, last[name])
		}
	}
	return changed
}

func watchTableOf(file profile.File) map[string]any {
	var document struct{ Watch map[string]any }
	_, _ = toml.NewDecoder(text.Decode(bytes.NewReader(file.Data))).Decode(&document) // load has checked it
	return document.Watch
}
