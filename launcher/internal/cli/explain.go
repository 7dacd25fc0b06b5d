package cli

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/urfave/cli/v2"

	"rankwatch.example/rankwatch/launcher/internal/base/secret"
	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/record"
	"rankwatch.example/rankwatch/launcher/internal/plan/profile"
	"rankwatch.example/rankwatch/launcher/internal/report"
	"rankwatch.example/rankwatch/launcher/internal/run/prepare"
)

// explanation is the document that explain prints.
type explanation struct {
	Schema    int               `json:"schema"`
	Launcher  string            `json:"launcher"`
	Program   string            `json:"program"`
	Libraries []job.Library     `json:"libraries"`
	Platforms []string          `json:"platforms"`
	Scale     job.Scale         `json:"scale"`
	Profiles  []string          `json:"profiles"`
	Env       job.Env           `json:"env"`
	Unset     []string          `json:"unset"`
	Origins   map[string]string `json:"origins"`
	// Kept holds the user's exported values that beat a profile.
	Kept    job.Env           `json:"kept"`
	Command []string          `json:"command"`
	Ladder  []record.Fallback `json:"ladder"`
	Options []explainedOption `json:"options"`
	// Watch holds every option that differs from its default, whatever set it.
	Watch    []assignment    `json:"watch"`
	Hooks    []explainedHook `json:"hooks"`
	Warnings []string        `json:"warnings"`
}

// explainedOption is an option of run that a profile sets.
type explainedOption struct {
	Key     string `json:"key"`
	Value   any    `json:"value"`
	Profile string `json:"profile"`
	// Applies is false where a variable or a flag beats it.
	Applies bool `json:"applies"`
}

type explainedHook struct {
	Key     string   `json:"key"`
	Command []string `json:"command"`
	Source  string   `json:"source"`
	Trusted bool     `json:"trusted"`
}

func (loaded config) explainOptions(plan profile.Plan) []explainedOption {
	options := []explainedOption{}
	for _, key := range slices.Sorted(maps.Keys(plan.Watch)) {
		setting := plan.Watch[key]
		options = append(options, explainedOption{key, setting.Value, setting.Profile, !loaded.isGiven(key)})
	}
	return options
}

func (loaded config) explainHooks() []explainedHook {
	all := []explainedHook{}
	for _, key := range profile.HookKeys {
		hook := loaded.Hooks.ByKey(key)
		all = append(all, explainedHook{key, hook.Trusted.Args, hook.Trusted.Source, true},
			explainedHook{key, hook.Untrusted.Args, hook.Untrusted.Source, false})
	}
	return slices.DeleteFunc(all, func(hook explainedHook) bool { return len(hook.Command) == 0 })
}

// optionLines also has the profiles' options that change nothing, since a user may expect them to.
func (e explanation) optionLines() []string {
	all := slices.Clone(e.Watch)
	for _, option := range e.Options {
		a := assignment{option.Key, option.Value, "profile " + option.Profile}
		if !option.Applies {
			a.Source += ", which your flag or variable beats"
		}
		if !slices.ContainsFunc(e.Watch, func(shown assignment) bool { return shown.Key == a.Key && shown.Source == a.Source }) {
			all = append(all, a)
		}
	}
	slices.SortStableFunc(all, byKey)
	return asLines(all)
}

func (h explainedHook) String() string {
	origin := h.Source
	if !h.Trusted {
		origin += "; not trusted, so it will not run"
	}
	return fmt.Sprintf("%s: %s  (%s)", h.Key, shellescape.QuoteCommand(h.Command), origin)
}

func asLines[T fmt.Stringer](items []T) []string {
	var lines []string
	for _, item := range items {
		lines = append(lines, item.String())
	}
	return lines
}

func (in *invocation) explain(c *cli.Context) error {
	if err := in.needCommand(c); err != nil {
		return err
	}
	loaded, err := in.load(c)
	if err != nil {
		return err
	}
	j, err := loaded.prepare(in.command, environment(), nil)
	if err != nil {
		return err
	}
	var tried []string
	if first := j.First(); first != nil {
		tried = []string{first.Name}
	}
	attempt := j.Attempt(prepare.Turn{Number: 1, Fallback: j.First()})
	e := explanation{
		Schema: record.Schema, Launcher: j.Launch.Name, Program: j.Launch.Program(), Libraries: j.Facts.Libraries, Scale: j.Facts.Scale,
		Platforms: j.Facts.Platforms, Profiles: attempt.Plan.Profiles, Env: attempt.Plan.Env, Unset: attempt.Plan.Unset, Origins: attempt.Plan.Origins,
		Kept: attempt.Plan.Kept, Command: attempt.Args,
		Ladder: j.Ladder(tried), Warnings: slices.Concat(attempt.Warnings, j.Lint()),
		Options: loaded.explainOptions(j.Plan), Watch: loaded.changedOptions(j.Plan), Hooks: loaded.explainHooks(),
	}
	if loaded.distrust != "" {
		e.Warnings = append(e.Warnings, loaded.distrust)
	}
	commandChanged := !slices.Equal(e.Command, j.Args)
	e = secret.Value(e)
	if c.Bool("json") {
		return report.JSON(os.Stdout, e)
	}
	return text.WriteLines(os.Stdout, e.lines(j, commandChanged))
}

func (e explanation) lines(j *prepare.Job, commandChanged bool) []string {
	lines := []string{
		"launcher:  " + cmp.Or(e.Launcher, "none recognised"),
		"program:   " + cmp.Or(e.Program, "unknown"),
		"libraries: " + cmp.Or(job.ListLibraries(e.Libraries), "none detected; name them with --library, or a dump will find them"),
		fmt.Sprintf("scale:     ranks %s, nodes %s, ranks per node %s", e.Scale.Ranks, e.Scale.Nodes, e.Scale.RanksPerNode),
		"profiles:  " + cmp.Or(strings.Join(e.Profiles, ", "), "none"),
	}
	if len(e.Platforms) > 0 {
		lines = append(lines, "platforms: "+strings.Join(e.Platforms, ", "))
	}
	for _, port := range j.Facts.Network.ActivePorts() {
		lines = append(lines, fmt.Sprintf("adapter:   %s:%d %s %s", port.Device, port.Number, port.LinkLayer, port.Interface))
	}
	section := func(title string, items []string) {
		if len(items) > 0 {
			lines = append(lines, "", title)
		}
		for _, item := range items {
			lines = append(lines, "  "+item)
		}
	}
	var variables, fallbacks []string
	for _, name := range e.Env.Names() {
		variables = append(variables, fmt.Sprintf("%s=%s  (%s)", name, shellescape.Quote(e.Env[name]), e.Origins[name]))
	}
	for _, name := range e.Unset {
		variables = append(variables, fmt.Sprintf("unset %s  (%s)", name, e.Origins[name]))
	}
	for _, name := range e.Kept.Names() {
		variables = append(variables, fmt.Sprintf("%s=%s  (yours, which beats a profile)", name, shellescape.Quote(e.Kept[name])))
	}
	for i, fallback := range e.Ladder {
		fallbacks = append(fallbacks, fmt.Sprintf("%d. %s", i+1, report.FallbackInFull(fallback)))
	}
	section("variables:", variables)
	section("options:", e.optionLines())
	section("hooks:", asLines(e.Hooks))
	if j.First() != nil {
		section("cure:", []string{report.StartingWithCure(j.StartingCure())})
	}
	if commandChanged {
		section("command, changed so that variables reach the ranks:", []string{shellescape.QuoteCommand(e.Command)})
	}
	section("fallbacks (the evidence of a hang may pick others):", fallbacks)
	section("warnings:", e.Warnings)
	return lines
}
