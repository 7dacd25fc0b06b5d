package observe

import (
	"context"
	"maps"
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/node/agent"
	"rankwatch.example/rankwatch/launcher/internal/plan/detect"
)

// Survey is what /proc and /sys show of the ranks and their nodes.
type Survey struct {
	Libraries []job.Library
	Scale     job.Scale
	Network   job.Network
	// Loaded holds the base names of the files that the ranks have mapped.
	Loaded    []string
	UsesVerbs bool
	// Missing maps each variable that did not arrive to the nodes that lack it.
	Missing    map[string][]string
	HookMissed bool
}

// Survey touches no rank.
func (j *Job) Survey(ctx context.Context) Survey {
	request := j.request()
	request.Survey = j.surveying()
	return j.sample(ctx, request).Survey
}

func (j *Job) surveying() *agent.Survey {
	return &agent.Survey{Expected: j.options.Expected, Hooked: j.options.Hooked}
}

func newSurvey(sample evidence.Sample, replies map[string]agent.Reply) Survey {
	survey := Survey{Missing: map[string][]string{}}
	loaded, ranksOn := map[string]bool{}, map[string]int{}
	for _, process := range sample.Processes {
		ranksOn[process.Host]++
	}
	for _, name := range slices.Sorted(maps.Keys(ranksOn)) {
		reply := replies[name]
		if !survey.Network.Known {
			survey.Network = reply.Network
		}
		if !slices.Equal(survey.Libraries, reply.Libraries) {
			survey.Libraries = detect.Merge(survey.Libraries, reply.Libraries)
		}
		survey.UsesVerbs, survey.HookMissed = survey.UsesVerbs || reply.UsesVerbs, survey.HookMissed || reply.HookMissed
		for _, file := range reply.Loaded {
			loaded[file] = true
		}
		for _, variable := range reply.Missing {
			survey.Missing[variable] = append(survey.Missing[variable], name)
		}
	}
	survey.Loaded = slices.Sorted(maps.Keys(loaded))
	survey.Scale.Ranks = job.Count(sample.WorldSize)
	if len(sample.Processes) == sample.WorldSize && sample.WorldSize > 0 {
		survey.Scale.Nodes = job.Count(len(ranksOn))
		survey.Scale.RanksPerNode = job.Count(slices.Max(slices.Collect(maps.Values(ranksOn))))
	}
	return survey
}
