package profile

import (
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/settings"
)

// watchTable holds options of run as TOML gives them, by their keys.
type watchTable map[string]any

// Setting is the value that a profile gives to an option of run, for settings.Watch.Set.
type Setting struct {
	Value   any
	Profile string
}

// Assignment is the value that one place gives to an option of run, for settings.Watch.Set.
type Assignment struct {
	Key   string `json:"key"`
	Value any    `json:"value"`
	// Source is a file's name, "profile NAME", a variable's name or a flag.
	Source string `json:"source"`
}

// Variables returns what an assignment to env sets, and nothing for any other option.
func (a Assignment) Variables() job.Env {
	var watch settings.Watch
	if a.Key != "env" || watch.Set(a.Key, a.Value) != nil {
		return nil
	}
	return watch.Env
}

// variableSources names the place that last set each variable of the option env.
func (c *Catalog) variableSources() map[string]string {
	sources := map[string]string{}
	for _, a := range c.Assignments {
		for name := range a.Variables() {
			sources[name] = a.Source
		}
	}
	return sources
}

// notInProfiles are the options that decide which profiles apply, or that a profile has a key of its own for.
var notInProfiles = map[string]string{
	"config":  "put it under [watch]",
	"library": "put it under [watch]",
	"profile": "name those profiles in extends",
	"env":     "put env beside watch, not inside it",
}

func isOption(key string) bool {
	return slices.ContainsFunc(settings.Options, func(option settings.Option) bool { return option.Key == key })
}

// readWatch reads a file's [watch] table.
func (c *Catalog) readWatch(p place, table map[string]any) {
	for _, key := range sortedKeys(table) {
		value := table[key]
		_, isTable := value.(map[string]any)
		if isTable && key == "env" {
			value = p.at(key).env(value).Entries()
		}
		value, allowed := c.restrictOption(p, key, value)
		if !allowed {
			continue
		}
		if err := c.Watch.Set(key, value); err != nil {
			p.at(key).fail("%v", err)
		}
		c.Assignments = append(c.Assignments, Assignment{key, value, p.file})
		if key == "config" && c.Watch.Config != "" {
			c.ConfigNamedIn = p.file
		}
	}
}

// profileWatch reads a profile's watch table. Its values are checked now, and set once the job is known.
func (p place) profileWatch(value any) watchTable {
	table := p.table(value)
	for _, key := range sortedKeys(table) {
		_, isTable := table[key].(map[string]any)
		if advice := notInProfiles[key]; advice != "" {
			p.at(key).fail("cannot be set by a profile; %s", advice)
		} else if err := new(settings.Watch).Set(key, table[key]); err != nil {
			p.at(key).fail("%v", err)
		} else if isTable {
			p.at(key).fail("must be a value or a list, not a table")
		}
	}
	return table
}
