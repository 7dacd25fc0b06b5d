package prepare

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"slices"
	"strconv"

	"rankwatch.example/rankwatch/launcher/internal/cluster/observe"
	"rankwatch.example/rankwatch/launcher/internal/cluster/schedulers"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/record"
	"rankwatch.example/rankwatch/launcher/internal/model/settings"
	"rankwatch.example/rankwatch/launcher/internal/node/ranks"
	"rankwatch.example/rankwatch/launcher/internal/node/torchhook"
	"rankwatch.example/rankwatch/launcher/internal/plan/argv"
	"rankwatch.example/rankwatch/launcher/internal/plan/lint"
	"rankwatch.example/rankwatch/launcher/internal/plan/profile"
	"rankwatch.example/rankwatch/launcher/internal/report"
)

// Turn says which attempt of a run is to be prepared, and what it takes over from those before it.
type Turn struct {
	Number int
	// Fallback is nil for the job's own settings.
	Fallback *record.Fallback
	Exclude  []string
	// AfterDeadlock is set once an attempt has deadlocked.
	AfterDeadlock bool
}

// Attempt is one launch, ready to start.
type Attempt struct {
	argv.Command
	// Plan holds the profiles' variables and rankwatch's own, but not the mark.
	Plan    profile.Plan
	Mark    string
	Options observe.Options
	// Scratch starts the paths of the files that the ranks are told to leave on their nodes.
	// LeavesScratch is set if even a healthy job does so.
	Scratch       string
	LeavesScratch bool
}

// Attempt prepares a launch.
func (j *Job) Attempt(turn Turn) Attempt {
	a := Attempt{Plan: j.Plan, Options: observe.Options{Dumper: j.Watch.Dumper}}
	name := ""
	if turn.Fallback != nil {
		a.Plan, name = j.Plan.With(*turn.Fallback), turn.Fallback.Name
	}
	a.Plan.Env, a.Plan.Origins = merged(a.Plan.Env), merged(a.Plan.Origins)
	mark, marks := ranks.NewMark(j.Facts.Env)
	a.Mark, a.Scratch = mark, "/tmp/rankwatch-"+mark+"-"
	j.offer(&a, j.CollectiveRecordsEnv(a.Scratch), report.Origin(report.AskLibraries))
	a.LeavesScratch = j.Uses("pytorch") && j.Uses("nccl", "rccl")
	timeoutWarnings := j.timeouts(&a)
	preloads, preloadWarnings := j.preload(&a, turn)
	warnings := slices.Concat(a.Plan.Warnings, timeoutWarnings, preloadWarnings)
	a.Options.Expected = a.Plan.Env

	delivery := argv.Delivery{
		Set:   merged(a.Plan.Env, marks, job.Env{"RANKWATCH_ATTEMPT": strconv.Itoa(turn.Number), "RANKWATCH_FALLBACK": name}),
		Unset: a.Plan.Unset, Forward: j.forwarded(a.Plan), Exclude: turn.Exclude, RankOnly: preloads,
	}
	maps.DeleteFunc(delivery.Set, func(name, _ string) bool { return preloads[name] != "" })
	current := schedulers.Current(j.Facts.Env)
	if len(turn.Exclude) > 0 && current.JobID != "" {
		set, unset := current.Scheduler.RetryWithoutNode()
		delivery.Set, delivery.Unset = merged(delivery.Set, set), slices.Concat(delivery.Unset, unset)
	}
	// Plan.Env holds only what has already won against the user's values.
	delivery.Force = delivery.Set.Names()
	if turn.Number > 1 {
		delivery.Arguments = j.Watch.ResumeArgs
	} else if err := j.ResumeObstacle(); err != nil {
		warnings = append(warnings, report.NoRetryAhead(err))
	}
	a.Command = j.Launch.Deliver(delivery)
	a.Warnings = append(warnings, a.Warnings...)
	return a
}

// ResumeObstacle says why --resume-args cannot reach the program, or returns nil.
func (j *Job) ResumeObstacle() error {
	if len(j.Watch.ResumeArgs) == 0 {
		return nil
	}
	why := j.Launch.Deliver(argv.Delivery{Arguments: j.Watch.ResumeArgs}).ArgumentsRefused
	if why != "" {
		return errors.New(why)
	}
	return nil
}

// OwnFolders are those in which rankwatch itself writes, apart from the run folder.
func (j *Job) OwnFolders() []string {
	return slices.DeleteFunc([]string{cacheFolder(), StateFolder()}, func(folder string) bool { return folder == "" })
}

// forwarded names the user's own variables that rankwatch sees through to the ranks: those that
// took the place of a profile's and, under the launcher that passes on nothing, every library setting.
func (j *Job) forwarded(plan profile.Plan) []string {
	if j.Launch.DropsEnvironment() {
		return merged(plan.Kept, lint.Relevant(j.Facts.Env)).Names()
	}
	return plan.Kept.Names()
}

func merged[M ~map[string]string](layers ...M) M {
	all := M{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}

func (a *Attempt) set(env job.Env, origin string) {
	for name, value := range env {
		a.Plan.Env[name], a.Plan.Origins[name] = value, origin
	}
}

// offer sets those of the variables that nobody else has a say on.
func (j *Job) offer(a *Attempt, env job.Env, origin string) {
	maps.DeleteFunc(env, func(name, _ string) bool {
		_, exported := j.Facts.Env[name]
		return exported || j.Facts.Configured[name] != "" || a.Plan.Origins[name] != ""
	})
	a.set(env, origin)
}

func (j *Job) timeouts(a *Attempt) (warnings []string) {
	timeout, origin := j.Watch.CollectiveTimeout, "--collective-timeout"
	// A script may hide PyTorch from detection, but MPI alone has no use for the hook.
	if j.Watch.OnHang == settings.Hold && (j.Uses("pytorch") || len(j.Facts.Libraries) == 0) {
		a.set(torchhook.HoldEnv(), "--on-hang hold")
		if timeout == 0 {
			timeout, origin = settings.Year, "--on-hang hold"
		}
	}
	if timeout == 0 {
		return nil
	}
	dir, err := torchhook.Install(sharedFolder())
	if err != nil {
		return []string{report.TimeoutHookNotWritten(err)}
	}
	if reason := torchhook.Defeated(j.Args); reason != "" {
		warnings = []string{report.TimeoutHookDefeated(reason)}
	}
	a.set(torchhook.Env(dir, timeout, a.Plan.Over(j.Facts.Env)), origin)
	a.Options.Hooked = true
	return warnings
}

// sharedFolder holds files that the ranks load. Without a home, it is one that cannot be made.
func sharedFolder() string { return cmp.Or(cacheFolder(), os.DevNull) }
