package supervise

import (
	"maps"
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/cluster/observe"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
	"rankwatch.example/rankwatch/launcher/internal/plan/lint"
)

// setup returns what is amiss in the ranks' surroundings.
func (a *attempt) setup(survey observe.Survey, dump *evidence.Dump) evidence.Setup {
	amiss := evidence.Setup{
		MissingVariables: slices.Sorted(maps.Keys(survey.Missing)),
		MissingOn:        nodeset.CompressHosts(slices.Concat(slices.Collect(maps.Values(survey.Missing))...)),
		HookMissed:       survey.HookMissed,
	}
	for _, glob := range a.job.Watch.WatchFiles {
		if !a.files.Matched(glob) {
			amiss.UnmatchedGlobs = append(amiss.UnmatchedGlobs, glob)
		}
	}
	// Until a job is past its start, it may not have opened the adapter yet.
	started := slices.ContainsFunc(dump.Groups, func(g stack.Group) bool { return g.Call != "" && !stack.IsInitial(g.Call) })
	if started {
		amiss.UnusedAdapter = a.unusedAdapter(survey)
	}
	return amiss
}

// unusedAdapter is nil unless the job runs on sockets beside an active adapter.
func (a *attempt) unusedAdapter(survey observe.Survey) *job.UnusedAdapter {
	facts := a.job.Facts
	facts.Env = a.launch.Env
	return lint.Degraded(facts, survey.UsesVerbs)
}
