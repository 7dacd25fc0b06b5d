package observe

import (
	"context"
	"maps"
	"slices"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/cluster"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/node/collect"
)

// readingPause parts the two readings of the libraries' records.
const readingPause = 3 * time.Second

// Collect runs the collectors on the nodes of a job that is still there. It follows a dump,
// and does not wait a second time for the nodes that did not answer that.
func (j *Job) Collect(ctx context.Context, question collect.Question) []evidence.Observation {
	place := j.place
	if question.Occasion == collect.BeforeEnd {
		place = withHere(place)
		question.Writes.NodesGo = len(j.lasting(ctx, place)) < len(place.Nodes)
	}
	var nodes []cluster.Node
	var silent []string
	for _, node := range place.Nodes {
		if _, unreachable := j.unreachable[node.Name]; unreachable {
			silent = append(silent, node.Name)
		} else {
			nodes = append(nodes, node)
		}
	}
	return j.collect(ctx, nodes, silent, question)
}

// CollectAfter runs the collectors where a launch that has ended ran or, unless everywhere is set,
// on this machine alone. The nodes then remove what the ranks were told to leave there.
func (j *Job) CollectAfter(ctx context.Context, env job.Env, question collect.Question, everywhere bool) []evidence.Observation {
	var place Place
	if everywhere {
		place = j.lastPlace(ctx, env)
	}
	var nodes []cluster.Node
	var silent []string
	for _, node := range j.lasting(ctx, withHere(place)) {
		if slices.Contains(j.down, node.Name) {
			silent = append(silent, node.Name)
		} else {
			nodes = append(nodes, node)
		}
	}
	return j.collect(ctx, nodes, silent, question)
}

// withHere adds this machine, which searches the shared file systems for all.
func withHere(place Place) Place {
	if !slices.ContainsFunc(place.Nodes, cluster.Node.Local) {
		place.Nodes = append(slices.Clone(place.Nodes), Here())
	}
	return place
}

// RemoveScratch removes the files that start with scratch from the nodes of a launch that has ended.
func (j *Job) RemoveScratch(ctx context.Context, env job.Env, scratch string) {
	request := j.request()
	request.RemoveScratch = scratch
	j.pool.Ask(ctx, j.lasting(ctx, j.lastPlace(ctx, env)), request, sampleTimeout)
}

func (j *Job) collect(ctx context.Context, nodes []cluster.Node, silent []string, question collect.Question) []evidence.Observation {
	request := j.request()
	question.Tools, question.FirstRank = request.Tools, j.firstRank
	request.Collect = &question
	if question.Occasion == collect.AfterFailure {
		request.RemoveScratch = question.Scratch
	}
	replies, failures := j.pool.Ask(ctx, nodes, request, sampleTimeout)

	answers := map[string]collect.Answer{}
	whole := collect.Job{WorldSize: j.worldSize, Layout: map[string]nodeset.Set{}, Silent: slices.AppendSeq(silent, maps.Keys(failures))}
	slices.Sort(whole.Silent)
	for name, reply := range distinct(nodes, replies) {
		answers[name] = reply.Collected
		ranks := make([]int, len(reply.Processes))
		for i, process := range reply.Processes {
			ranks[i] = process.Rank
		}
		whole.Layout[name] = nodeset.Of(ranks...)
	}
	if question.Occasion == collect.WhenStuck {
		whole.Later = j.collectAgain(ctx, nodes, collect.ToAskAgain(answers), question)
	}
	j.addHiddenGPUs(ctx, nodes, answers, question)
	return collect.Read(answers, whole, time.Now())
}

// collectAgain asks the named nodes a second time, once all have given their first answer.
func (j *Job) collectAgain(ctx context.Context, nodes []cluster.Node, names []string, question collect.Question) map[string]collect.Answer {
	answers := map[string]collect.Answer{}
	if len(names) == 0 || !pause(ctx, readingPause) {
		return answers
	}
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(node cluster.Node) bool { return !slices.Contains(names, node.Name) })
	request := j.request()
	question.Occasion, request.Collect = collect.Again, &question
	replies, _ := j.pool.Ask(ctx, nodes, request, sampleTimeout)
	for name, reply := range replies {
		answers[name] = reply.Collected
	}
	return answers
}

// pause reports false if the context has ended first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
