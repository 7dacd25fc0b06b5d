// Package prepare works out what a job is and what each attempt at it gets.
// run acts on the result, and explain shows it.
package prepare

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/cluster/fanout"
	"rankwatch.example/rankwatch/launcher/internal/cluster/observe"
	"rankwatch.example/rankwatch/launcher/internal/cluster/schedulers"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/record"
	"rankwatch.example/rankwatch/launcher/internal/model/settings"
	"rankwatch.example/rankwatch/launcher/internal/node/network"
	"rankwatch.example/rankwatch/launcher/internal/plan/argv"
	"rankwatch.example/rankwatch/launcher/internal/plan/detect"
	"rankwatch.example/rankwatch/launcher/internal/plan/lint"
	"rankwatch.example/rankwatch/launcher/internal/plan/profile"
	"rankwatch.example/rankwatch/launcher/internal/run/cures"
)

// Job is a command with all that is known of it.
type Job struct {
	Args    []string
	Watch   settings.Watch
	Catalog *profile.Catalog
	Launch  argv.Launch
	// Facts improve as the job is seen to run. Plan stays as it was before it.
	Facts job.Facts
	Plan  profile.Plan
	Key   cures.Key
	// Cure is the remembered one that applies, or nil.
	Cure   *cures.Cure
	memory cureMemory
	// seesOurFiles is set if the job is known to read the same library settings as this process can.
	seesOurFiles bool
}

// Folder returns rankwatch's folder below an XDG base folder, or "" for a user with no home.
func Folder(variable, belowHome string) string {
	if base := os.Getenv(variable); filepath.IsAbs(base) {
		return filepath.Join(base, "rankwatch")
	}
	if home, err := os.UserHomeDir(); err == nil {
		return filepath.Join(home, belowHome, "rankwatch")
	}
	return ""
}

// StateFolder holds the user's cures, trusted files and list of runs.
func StateFolder() string { return Folder("XDG_STATE_HOME", ".local/state") }

func cacheFolder() string { return Folder("XDG_CACHE_HOME", ".cache") }

// New inspects a command. With a pool, it looks at a compute node if a profile depends on one.
func New(args []string, env job.Env, catalog *profile.Catalog, watch settings.Watch, pool *fanout.Pool) (*Job, error) {
	found := detect.Inspect(args, env, cacheFolder())
	j := &Job{Args: args, Watch: watch, Catalog: catalog, Launch: found.Launch}
	j.Facts = job.Facts{
		Libraries: found.Libraries, Scale: found.Launch.Scale, Launcher: found.Launch.Name,
		Cluster: schedulers.ClusterName(env), Partition: cmp.Or(schedulers.Current(env).Partition, found.Launch.Partition),
		Programs: found.Launch.Programs, Env: maps.Clone(env),
	}
	maps.Copy(j.Facts.Env, found.Launch.Env)
	ownAllocation := j.Launch.Allocates() && j.Launch.JobID == "" && schedulers.Current(env).JobID == ""
	j.Facts.NodesMayChange = ownAllocation && j.Launch.Scale.Nodes == 0
	if len(watch.Libraries) > 0 {
		j.Facts.Libraries = slices.Clone(watch.Libraries)
	}
	if j.runsHere() {
		j.Facts.Network = network.Read("/sys")
	}
	if j.Launch.Container {
		j.Facts.Platforms = []string{"container"}
	} else {
		j.seesOurFiles = true
		j.Facts.Configured = detect.Configured(j.Facts.Libraries, env)
	}
	j.Facts.Platforms = detect.Platforms(j.Facts, nil)
	var err error
	j.Plan, err = catalog.Plan(j.Facts, watch.Profiles, watch.Env)
	if err == nil && j.Plan.NeedsNetwork && pool != nil {
		j.LearnNetwork(pool)
		j.Plan, err = catalog.Plan(j.Facts, watch.Profiles, watch.Env)
	}
	j.recall(cures.KeyOf(j.Facts))
	return j, err
}

// SetWatch changes the options that do not decide the plan, as the job's profiles may.
func (j *Job) SetWatch(watch settings.Watch) {
	changed := watch.NoCures != j.Watch.NoCures
	j.Watch = watch
	if changed {
		j.recall(j.Key)
	}
}

// runsHere reports whether this machine is one of the job's nodes, as far as that shows without asking.
func (j *Job) runsHere() bool { return observe.RunsHere(j.Launch, j.Facts.Env) }

// LearnNetwork looks at a compute node, unless one has been seen.
func (j *Job) LearnNetwork(pool *fanout.Pool) {
	if !j.Facts.Network.Known {
		ctx := context.Background()
		j.Facts.Network = observe.Available(ctx, j.Launch, j.Facts.Env).Network(ctx, pool)
		j.Facts.Platforms = detect.Platforms(j.Facts, nil)
	}
}

// Learn corrects the facts with what the running job showed.
func (j *Job) Learn(libraries []job.Library, scale job.Scale, seen job.Network) {
	if len(j.Watch.Libraries) == 0 {
		j.Facts.Libraries = detect.Merge(j.Facts.Libraries, libraries)
	}
	known := j.Facts.Scale
	j.Facts.Scale = job.Scale{
		Ranks: cmp.Or(scale.Ranks, known.Ranks), Nodes: cmp.Or(scale.Nodes, known.Nodes), RanksPerNode: cmp.Or(scale.RanksPerNode, known.RanksPerNode),
	}
	if j.awaitsPlacement() && j.Facts.Scale.Nodes > 0 {
		j.recall(j.Key.At(j.Facts.Scale))
	}
	if seen.Known {
		j.Facts.Network = seen
	}
}

// LearnFromOutput corrects the libraries with those that the job's messages name.
func (j *Job) LearnFromOutput(printed []job.Library) {
	if len(j.Watch.Libraries) == 0 {
		j.Facts.Libraries = detect.WithPrinted(j.Facts.Libraries, printed)
	}
}

// Lint returns the mistakes in the variables that the user gives the job.
func (j *Job) Lint() []string {
	env := maps.Clone(j.Facts.Env)
	maps.Copy(env, j.Watch.Env)
	return append(lint.Check(env, j.Facts), settings.Misspelt(j.Facts.Env)...)
}

// Uses reports whether the job has any of the libraries.
func (j *Job) Uses(names ...string) bool {
	return slices.ContainsFunc(j.Facts.Libraries, func(l job.Library) bool { return slices.Contains(names, l.Name) })
}

// Withhold keeps variables from the job, whoever would set them.
func (j *Job) Withhold(names []string) {
	j.Plan = j.Plan.With(record.Fallback{Name: "trial", Unset: names})
	j.Plan.Profiles = slices.DeleteFunc(j.Plan.Profiles, func(name string) bool { return name == "trial" })
}
