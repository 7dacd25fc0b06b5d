package settings

import (
	"fmt"
	"strconv"
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
)

// Option describes one option.
type Option struct {
	Key        string // as in [watch]
	Value      string // its placeholder in help; empty for a switch
	Help       string
	Default    string
	Repeatable bool
	set        func(w *Watch, values []string) error
}

// Flag is the option's name on the command line, without dashes.
func (o Option) Flag() string { return strings.ReplaceAll(o.Key, "_", "-") }

// Variable is the option's name in the environment.
func (o Option) Variable() string { return "RANKWATCH_" + strings.ToUpper(o.Key) }

// Options lists every option of a run.
var Options = []Option{
	{"profile", "NAME", "also apply this profile", "", true,
		func(w *Watch, v []string) error { w.Profiles = commaList(v); return nil }},
	{"config", "FILE", "read this TOML file last", "", false,
		func(w *Watch, v []string) error { w.Config = v[0]; return nil }},
	{"library", "NAME[@VERSION]", "the job's library, in place of the detected ones", "", true,
		func(w *Watch, v []string) (err error) { w.Libraries, err = libraries(commaList(v)); return }},
	{"env", "NAME=VALUE", "set this variable on every rank", "", true,
		func(w *Watch, v []string) error { return addVariables(w, v) }},
	{"hang_after", "DURATION", "how long a job must stand still before it is ended, or warned of", "5m", false,
		func(w *Watch, v []string) (err error) { w.HangAfter, err = Duration(v[0]); return }},
	{"end_on", "CERTAINTY", "proven, or likely to also end a job that has only stood still", string(job.Proven), false,
		func(w *Watch, v []string) (err error) { w.EndOn, err = oneOf(v[0], job.Proven, job.Likely); return }},
	{"max_silence", "DURATION", "end the attempt after this much silence, whatever the verdict", "off", false,
		func(w *Watch, v []string) (err error) { w.MaxSilence, err = durationOrOff(v[0], 0); return }},
	{"progress", "REGEX", "only matching lines count as signs of life", "", false,
		func(w *Watch, v []string) (err error) { w.Progress, err = pattern(v[0]); return }},
	{"watch_file", "GLOB", "these files count as output too", "", true,
		func(w *Watch, v []string) (err error) { w.WatchFiles, err = globs(v); return }},
	{"on_hang", "ACTION", "retry, stop, hold (keep the job for a debugger) or report (never end it)", string(Retry), false,
		func(w *Watch, v []string) (err error) { w.OnHang, err = oneOf(v[0], Retry, Stop, Hold, Report); return }},
	{"retries", "N", "attempts after the first", "4", false,
		func(w *Watch, v []string) (err error) { w.Retries, err = retries(v[0]); return }},
	{"retry_on", "CLASS,...", "which failures get a retry", "those that a setting can cure", true,
		func(w *Watch, v []string) (err error) { w.RetryOn, err = classes(commaList(v)); return }},
	{"restartable", "", "the job resumes by itself, or may start over: rerun it whatever it wrote", "", false,
		func(w *Watch, v []string) (err error) { w.Restartable, err = boolean(v[0]); return }},
	{"resume_args", "'ARGS'", "add these to the program's arguments from attempt 2; implies --restartable", "", false,
		func(w *Watch, v []string) (err error) { w.ResumeArgs, err = words(v[0]); return }},
	{"record_calls", "WHEN", "auto, on or off: count MPI calls in the ranks; auto does after a deadlock", string(Auto), false,
		func(w *Watch, v []string) (err error) { w.RecordCalls, err = autoOnOff(v[0]); return }},
	{"collective_timeout", "DURATION", "PyTorch's timeout for every process group; off is one year", "", false,
		func(w *Watch, v []string) (err error) { w.CollectiveTimeout, err = durationOrOff(v[0], Year); return }},
	{"dumper", "NAME", "auto, builtin or gdb; Python frames come from py-spy", string(WithLines), false,
		func(w *Watch, v []string) (err error) { w.Dumper, err = oneOf(v[0], WithLines, Builtin, GDB); return }},
	{"pty", "", "run the launcher on a pseudo-terminal", "if on a terminal", false,
		func(w *Watch, v []string) (err error) { w.PTY, err = autoOnOff(v[0]); return }},
	{"run_dir", "DIR", "this run's folder", "under ./rankwatch-runs/", false,
		func(w *Watch, v []string) error { w.RunDir = v[0]; return nil }},
	{"no_cures", "", "neither use nor record remembered cures", "", false,
		func(w *Watch, v []string) (err error) { w.NoCures, err = boolean(v[0]); return }},
	{"ptrace_opt_in", "WHEN", "auto, on or off: have the ranks allow stack dumps where Yama forbids them", string(Auto), false,
		func(w *Watch, v []string) (err error) { w.PtraceOptIn, err = autoOnOff(v[0]); return }},
	{"debug", "", "say what each sample saw, and which rule decided", "", false,
		func(w *Watch, v []string) (err error) { w.Debug, err = boolean(v[0]); return }},
}

// Set gives the option named key a value as flags and TOML produce them: a
// string, an int64, a bool or a list of strings. It replaces the earlier
// value, except that env adds to it. The error does not repeat the key.
func (w *Watch) Set(key string, value any) error {
	var keys []string
	for _, option := range Options {
		if option.Key != key {
			keys = append(keys, option.Key)
			continue
		}
		values, err := flatten(value)
		if err != nil {
			return err
		}
		if !option.Repeatable && len(values) != 1 {
			return fmt.Errorf("takes one value, not a list")
		}
		changed := *w
		if err := option.set(&changed, values); err != nil {
			return err
		}
		*w = changed
		return nil
	}
	return fmt.Errorf("unknown key; %s", text.Suggest(key, keys))
}

func flatten(value any) ([]string, error) {
	switch value := value.(type) {
	case string:
		return []string{value}, nil
	case []string:
		return value, nil
	case bool:
		return []string{strconv.FormatBool(value)}, nil
	case int64:
		return []string{strconv.FormatInt(value, 10)}, nil
	case []any:
		var all []string
		for _, item := range value {
			values, err := flatten(item)
			if err != nil {
				return nil, err
			}
			all = append(all, values...)
		}
		return all, nil
	case map[string]any:
		env := job.Env{}
		for name, item := range value {
			values, err := flatten(item)
			if err != nil || len(values) != 1 {
				return nil, fmt.Errorf("put the value of %s in quotes", name)
			}
			env[name] = values[0]
		}
		return env.Entries(), nil
	}
	return nil, fmt.Errorf("put the value %v in quotes", value)
}
