package prepare

import (
	"os"
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/settings"
	"rankwatch.example/rankwatch/launcher/internal/node/calls"
	"rankwatch.example/rankwatch/launcher/internal/node/preload"
	"rankwatch.example/rankwatch/launcher/internal/node/yama"
	"rankwatch.example/rankwatch/launcher/internal/report"
)

// preload adds rankwatch's libraries to the attempt's plan, and returns the variables that load them, which are for the ranks alone.
func (j *Job) preload(a *Attempt, turn Turn) (env job.Env, warnings []string) {
	var purposes []report.Purpose
	var libraries []preload.Library
	optIn := j.chooses(j.Watch.PtraceOptIn, yama.Scope() == 1)
	if optIn {
		purposes = append(purposes, report.AllowDumps)
	}
	if j.chooses(j.Watch.RecordCalls, turn.AfterDeadlock && j.Uses("openmpi", "mpich", "mvapich", "intelmpi", "cray-mpich")) {
		purposes = append(purposes, report.RecordCalls)
		libraries = append(libraries, preload.Library{Name: "calls", Content: calls.Library()})
	}
	if len(purposes) == 0 {
		return nil, nil
	}
	env, err := preload.Prepare(sharedFolder(), a.Plan.Over(j.Facts.Env), optIn, libraries...)
	if err != nil {
		return nil, []string{report.CannotPreload(purposes, err)}
	}
	a.set(env, report.Origin(purposes...))
	return env, nil
}

// chooses reads a setting of auto, on or off. Auto loads a library that is useful, and only if the ranks
// are likely to see it: the loader complains, on the job's standard error, of one that it cannot find.
func (j *Job) chooses(setting settings.When, useful bool) bool {
	if setting != settings.Auto {
		return setting != settings.Off
	}
	nodeLocal := strings.HasPrefix(sharedFolder(), os.TempDir()+"/") && (j.Facts.Scale.Nodes > 1 || !j.runsHere())
	return useful && !j.Launch.Container && !nodeLocal
}
