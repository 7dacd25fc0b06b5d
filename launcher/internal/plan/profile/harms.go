package profile

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	"rankwatch.example/rankwatch/launcher/internal/base/builtin"
	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/record"
)

// harms is knowledge/harms.toml, whose comments explain the keys.
type harms struct {
	Harm  map[string]harm
	Amend []amendment
}

type harm struct {
	Only           *conditions
	Sets, Present  settingGlobs
	UnlessPresent  settingGlobs `toml:"unless_present"`
	Warning, Doubt string
}

type amendment struct {
	Only            *conditions
	Sets, Unless    settingGlobs
	Append, Replace string
}

var knownHarms = sync.OnceValue(func() *harms { return builtin.Decode[harms]("knowledge/harms.toml") })

// settingGlobs match NAME=VALUE, whatever the case of the value.
type settingGlobs []string

func (g settingGlobs) matchAny(settings ...string) bool {
	return slices.ContainsFunc(settings, func(setting string) bool {
		name, _, _ := strings.Cut(setting, "=")
		return slices.ContainsFunc(g, func(pattern string) bool {
			return strings.HasPrefix(pattern, name) && text.Globs{strings.ToLower(pattern)}.Match(strings.ToLower(setting))
		})
	})
}

// settings lists a change as NAME=VALUE, and a removed variable as NAME=.
func (c change) settings() []string {
	settings := c.env.Entries()
	for _, name := range c.unset {
		settings = append(settings, name+"=")
	}
	return settings
}

// assess says whether a change may be offered, and with what warning. asked is set if the job's error points at it.
func (h *harms) assess(c change, s situation, asked bool) (allowed bool, warning string) {
	// What a cure removes on the side does no harm to a job that is not known to have it.
	s.bareLog = s.bareLog && len(c.env) == 0
	effect, present := s.effectOf(c).settings(), s.present.Entries()
	// A job that had one node may get several for its retry.
	if s.NodesMayChange {
		s = s.anyScale()
	}
	for _, name := range sortedKeys(h.Harm) {
		rule := h.Harm[name]
		if !rule.Sets.matchAny(effect...) || rule.Present != nil && !rule.Present.matchAny(present...) || rule.UnlessPresent.matchAny(present...) {
			continue
		}
		suspected, _ := rule.Only.assume(s)
		if rule.Only.allow(s) {
			if !asked || rule.Warning == "" {
				return false, ""
			}
			warning = rule.Warning
		} else if warning == "" && !s.Network.Known && rule.Only.allow(suspected) {
			warning = rule.Doubt
		}
	}
	return true, warning
}

// amend keeps the transports for GPU buffers in the lists that a change sets.
func (h *harms) amend(c change, s situation) change {
	c.env = maps.Clone(c.env)
	for _, rule := range h.Amend {
		for name, value := range c.env {
			setting := name + "=" + value
			if !rule.Sets.matchAny(setting) || rule.Unless.matchAny(setting) || !rule.Only.allow(s) {
				continue
			}
			c.env[name] = value + rule.Append
			if rule.Replace != "" {
				c.env[name] = rule.Replace
			}
		}
	}
	return c
}

// harmless drops the built-in candidates that would do harm, and mends those that can be mended.
func harmless(candidates []candidate, s situation) []candidate {
	var kept []candidate
	for _, r := range candidates {
		if r.byUser {
			kept = append(kept, r)
		} else if allowed, warning := knownHarms().assess(r.change, s, r.support >= byCause); allowed {
			r.change, r.warning = knownHarms().amend(r.change, s), cmp.Or(warning, r.warning)
			kept = append(kept, r)
		}
	}
	return kept
}

// Harms reports whether a fallback from an earlier run is one that this job would no longer be offered.
func Harms(fallback record.Fallback, facts job.Facts, plan Plan) bool {
	allowed, _ := knownHarms().assess(change{env: fallback.Env, unset: fallback.Unset}, afterFailure(facts, plan, Evidence{}), fallback.Warning != "")
	return !allowed
}
