package profile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/record"
)

// Plan is what rankwatch does to the environment of one attempt.
type Plan struct {
	Profiles []string
	Env      job.Env
	Unset    []string
	// Origins says of each name in Env and Unset where it comes from:
	// "profile x", "fallback x", or the Source of an Assignment to env.
	Origins map[string]string
	// Kept holds the user's exported values that beat a profile.
	Kept job.Env
	// Watch holds the options that the profiles set, by their keys in [watch].
	Watch    map[string]Setting
	Warnings []string
	// NeedsNetwork is set if a profile was left out because facts.Network is
	// not Known. Planning again after a look at a compute node brings it in.
	NeedsNetwork bool
}

// Plan chooses the variables of a job. From weakest to strongest: the profiles
// that match, what the user exported, the named profiles, and the option env.
func (c *Catalog) Plan(facts job.Facts, named []string, optionEnv job.Env) (Plan, error) {
	plan := Plan{Profiles: []string{}, Env: job.Env{}, Origins: map[string]string{}, Kept: job.Env{}, Watch: map[string]Setting{}}
	s := situation{Facts: facts, present: facts.Env}
	files := slices.DeleteFunc(libraryFiles(), func(file string) bool {
		if file == libraryFile("sites") {
			return len(facts.Platforms) == 0
		}
		return !slices.ContainsFunc(facts.Libraries, func(library job.Library) bool { return libraryFile(library.Name) == file })
	})
	for _, p := range c.layered(files) {
		if !p.enabled() || slices.Contains(named, p.Name) || !p.definition.Only.allow(s) {
			continue
		}
		if p.definition.Match.match(s) {
			plan.applyMatching(p, c.resolve(p, s), facts)
		} else if !p.BuiltIn && p.definition.Match.awaitNetwork(s) {
			plan.NeedsNetwork = true
		}
	}
	for _, name := range named {
		p, err := c.usable(name)
		if err != nil {
			return Plan{}, err
		}
		if !slices.Contains(plan.Profiles, name) {
			plan.applyNamed(p, c.resolve(p, s), facts)
		}
	}
	sources := c.variableSources()
	for name, value := range optionEnv {
		plan.set(name, value, cmp.Or(sources[name], "--env"))
	}
	return plan, nil
}

func (plan *Plan) applyMatching(p *Profile, c change, facts job.Facts) {
	if !plan.admit(p, c, facts) {
		return
	}
	for _, name := range slices.Concat(c.unset, c.env.Names()) {
		exported, isExported := facts.Env[name]
		value, sets := c.env[name]
		switch {
		case isExported:
			plan.Kept[name] = exported
		case p.BuiltIn && facts.Configured[name] != "":
			// The library's own file has a value, which one in the environment would beat.
		case sets:
			plan.set(name, value, "profile "+p.Name)
		default:
			plan.remove(name, "profile "+p.Name)
		}
	}
}

func (plan *Plan) applyNamed(p *Profile, c change, facts job.Facts) {
	if !plan.admit(p, c, facts) {
		return
	}
	if len(c.env)+len(c.unset)+len(c.watch)+len(c.fallbacks) == 0 && len(p.definition.Extends) > 0 {
		plan.warn("profile %s sets nothing for this job; if its library was not detected, name it with --library", p.Name)
	}
	for _, name := range c.unset {
		plan.remove(name, "profile "+p.Name)
	}
	for _, name := range c.env.Names() {
		if exported, ok := facts.Env[name]; ok && exported != c.env[name] {
			plan.warn("profile %s overrides your %s=%s with %s", p.Name, name, exported, c.env[name])
		}
		plan.set(name, c.env[name], "profile "+p.Name)
	}
}

// admit lists p as used, unless it lacks a value: half a profile could do harm.
func (plan *Plan) admit(p *Profile, c change, facts job.Facts) bool {
	switch {
	case c.unfilled == "":
		plan.Profiles = append(plan.Profiles, p.Name)
		for key, value := range c.watch {
			plan.Watch[key] = Setting{Value: value, Profile: p.Name}
		}
		return true
	case facts.Network.Known:
		plan.warn("profile %s is left out: the compute nodes have no value for %s", p.Name, c.unfilled)
	default:
		plan.NeedsNetwork = true
		plan.warn("profile %s is left out until a compute node has been looked at: it uses %s", p.Name, c.unfilled)
	}
	return false
}

func (plan *Plan) warn(format string, args ...any) {
	plan.Warnings = append(plan.Warnings, text.Printable(fmt.Sprintf(format, args...)))
}

// unsets reports whether name is in Unset, without a search of that list.
func (plan *Plan) unsets(name string) bool {
	_, isSet := plan.Env[name]
	return !isSet && plan.Origins[name] != ""
}

func (plan *Plan) set(name, value, origin string) {
	if plan.unsets(name) {
		plan.Unset = slices.DeleteFunc(plan.Unset, func(other string) bool { return other == name })
	}
	plan.Env[name], plan.Origins[name] = value, origin
	delete(plan.Kept, name)
}

func (plan *Plan) remove(name, origin string) {
	if !plan.unsets(name) {
		plan.Unset = append(plan.Unset, name)
	}
	plan.Origins[name] = origin
	delete(plan.Env, name)
	delete(plan.Kept, name)
}

// With returns the plan with a fallback on top, which beats all else in it.
func (plan Plan) With(fallback record.Fallback) Plan {
	plan.Profiles = append(slices.Clone(plan.Profiles), fallback.Name)
	plan.Env, plan.Origins, plan.Kept = writable(plan.Env), writable(plan.Origins), writable(plan.Kept)
	plan.Unset = slices.Clone(plan.Unset)
	for _, name := range fallback.Unset {
		plan.remove(name, "fallback "+fallback.Name)
	}
	for name, value := range fallback.Env {
		plan.set(name, value, "fallback "+fallback.Name)
	}
	return plan
}

// writable copies a map, even a nil one.
func writable[M ~map[string]string](original M) M {
	copied := M{}
	maps.Copy(copied, original)
	return copied
}

// Over returns the environment that the job has under the plan.
func (plan Plan) Over(exported job.Env) job.Env {
	env := writable(exported)
	for _, name := range plan.Unset {
		delete(env, name)
	}
	maps.Copy(env, plan.Env)
	return env
}
