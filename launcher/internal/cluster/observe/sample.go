package observe

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/cluster"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/settings"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
	"rankwatch.example/rankwatch/launcher/internal/node/agent"
	"rankwatch.example/rankwatch/launcher/internal/node/ranks"
)

const (
	// sampleTimeout outlasts the 20 s after which a scheduler gives up on a frozen node.
	sampleTimeout = 30 * time.Second
	dumpTimeout   = time.Minute
	// gdb takes about ten seconds over one PyTorch rank.
	gdbTimeout = 5 * time.Minute
	maxNotes   = 8
)

// Sample is one look at every rank, and where the job ran at the time.
type Sample struct {
	evidence.Sample
	Place Place
	// LauncherRestarts is set if the launcher has restarts of its own left.
	LauncherRestarts bool
	// Survey is filled in by Dump and Survey.
	Survey Survey
}

// Sample finds where the ranks stand, and what they did since the last sample.
func (j *Job) Sample(ctx context.Context) Sample { return j.sample(ctx, j.sampling()) }

// Glance samples one node's ranks as if they were the whole job. They are this machine's, which
// costs the scheduler nothing. Where it has none, as on a login node, they are the first node's.
func (j *Job) Glance(ctx context.Context) evidence.Sample {
	sample := j.sampleOnly(ctx, Here())
	if len(sample.Processes) > 0 {
		return sample
	}
	place := j.Locate(ctx)
	first := slices.IndexFunc(place.Nodes, func(node cluster.Node) bool { return !node.Local() })
	if place.Waiting || first < 0 {
		return sample
	}
	return j.sampleOnly(ctx, place.Nodes[first])
}

func (j *Job) sampleOnly(ctx context.Context, node cluster.Node) evidence.Sample {
	replies, _ := j.pool.Ask(ctx, []cluster.Node{node}, j.sampling(), sampleTimeout)
	sample, _ := join(replies, 0)
	return sample
}

func (j *Job) sampling() agent.Request {
	request := j.request()
	request.Sample = &agent.Sampling{Dumper: j.options.Dumper}
	return request
}

func timeoutOf(request agent.Request) time.Duration {
	switch {
	case request.Sample == nil:
	case request.Sample.Dumper == settings.GDB:
		return gdbTimeout
	case request.Sample.Full:
		return dumpTimeout
	}
	return sampleTimeout
}

func (j *Job) sample(ctx context.Context, request agent.Request) Sample {
	place := j.Locate(ctx)
	if place.Waiting {
		return Sample{Sample: evidence.Sample{Time: time.Now()}, Place: place}
	}
	// Finding the nodes also shows what marks the job's processes there.
	request.Target = j.target
	all, failures := j.pool.Ask(ctx, place.Nodes, request, timeoutOf(request))
	replies := distinct(place.Nodes, all)
	if j.learnWorlds(replies) {
		request.Target = j.target
		all, failures = j.pool.Ask(ctx, place.Nodes, request, timeoutOf(request))
		replies = distinct(place.Nodes, all)
	}
	for name, reply := range replies {
		j.held[name] = j.held[name] || reply.Members > 0
	}
	sample, search := join(replies, int(j.launch.Scale.Ranks))
	for _, node := range j.silentNodes(ctx, place, all, failures) {
		sample.Unreachable[node.Name] = node.Silence
		if node.Life == Dead {
			sample.Down = append(sample.Down, node.Name)
		}
	}
	if place.Problem != nil {
		sample.SchedulerError = place.Problem.Error()
	}
	search.Died = j.takeDeaths()
	search.Complete = holdsEveryRank(place, replies, sample.WorldSize)
	search.Starting = isStarting(place.Steps, replies)
	j.roster.Account(&sample, search)
	j.worldSize, j.unreachable, j.down = sample.WorldSize, sample.Unreachable, sample.Down

	whole := Sample{Sample: sample, Place: place, LauncherRestarts: len(failures) == 0 && launcherRestarts(replies)}
	if request.Survey != nil {
		whole.Survey = newSurvey(sample, replies)
	}
	return whole
}

// learnWorlds reports whether the job has spawned ranks since the last sample, which the nodes must then number anew.
func (j *Job) learnWorlds(replies map[string]agent.Reply) bool {
	var seen []ranks.Worlds
	for _, reply := range replies {
		seen = append(seen, reply.Worlds)
	}
	worlds := ranks.JoinWorlds(seen...)
	changed := !maps.Equal(worlds, j.target.Worlds)
	j.target.Worlds = worlds
	return changed
}

// launcherRestarts reports whether the launchers of all ranks would start them again if they were killed.
func launcherRestarts(replies map[string]agent.Reply) bool {
	some := false
	for _, reply := range replies {
		if len(reply.Processes) > 0 && reply.RestartsLeft == 0 {
			return false
		}
		some = some || reply.RestartsLeft > 0
	}
	return some
}

// distinct drops the replies of machines that have answered under an earlier name.
func distinct(nodes []cluster.Node, replies map[string]agent.Reply) map[string]agent.Reply {
	kept, seen := make(map[string]agent.Reply, len(replies)), map[string]bool{}
	for _, node := range nodes {
		if reply, ok := replies[node.Name]; ok && !seen[reply.Identity] {
			kept[node.Name], seen[reply.Identity] = reply, true
		}
	}
	return kept
}

// join makes one sample of the nodes' replies. Only the strongest numbering counts: a wrapper
// has the launcher's rank before its program has the framework's.
func join(replies map[string]agent.Reply, launched int) (evidence.Sample, evidence.Search) {
	numbering, count := ranks.NotNumbered, 0
	for _, reply := range replies {
		numbering, count = numbering.Best(reply.Numbering), count+len(reply.Processes)
	}
	sample := evidence.Sample{
		Time: time.Now(), Processes: make(evidence.Processes, 0, count),
		Unnumbered: numbering == ranks.NotNumbered, Unreachable: map[string]evidence.Silence{},
	}
	search := evidence.Search{Answered: map[string]bool{}}
	// The launch line counts the launcher's tasks, and not the workers that they start.
	if numbering != ranks.ByStartOrder {
		search.Launched = launched
	}
	for _, name := range slices.Sorted(maps.Keys(replies)) {
		reply := replies[name]
		search.Answered[name] = true
		search.Candidates = search.Candidates || reply.MayHideRanks
		if reply.Numbering != numbering {
			search.Candidates = search.Candidates || reply.Numbering != ranks.NotNumbered
			continue
		}
		for _, process := range reply.Processes {
			process.Host = name
			if sample.Unnumbered {
				process.Rank = len(sample.Processes)
			}
			sample.Processes, sample.WorldSize = append(sample.Processes, process), max(sample.WorldSize, process.WorldSize)
		}
		for _, note := range reply.Notes {
			if len(sample.Notes) < maxNotes && !slices.Contains(sample.Notes, note) {
				sample.Notes = append(sample.Notes, note)
			}
		}
	}
	stack.DiscountPolling(sample.Processes)
	if hasOtherGroup(replies, numbering) {
		allowForOtherGroup(sample.Processes)
	}
	slices.SortStableFunc(sample.Processes, func(a, b stack.Process) int { return cmp.Compare(a.Rank, b.Rank) })
	return sample, search
}

// holdsEveryRank reports whether the nodes that were asked account for every rank that the job should have.
func holdsEveryRank(place Place, replies map[string]agent.Reply, worldSize int) bool {
	tasks, hosts, local, fullest := 0, 0, 0, 0
	for _, step := range place.Steps {
		tasks, hosts = tasks+step.Tasks, hosts+len(step.Hosts)
	}
	for _, reply := range replies {
		local, fullest = local+reply.LocalSize, max(fullest, reply.LocalSize)
	}
	return worldSize > 0 && (worldSize == tasks || worldSize == local || worldSize == hosts*fullest)
}

// isStarting reports whether a node of the steps may have yet to start its tasks, as while it imports an image.
func isStarting(steps []cluster.Step, replies map[string]agent.Reply) bool {
	for _, step := range steps {
		for _, host := range step.Hosts {
			reply, answered := replies[host]
			stage := reply.Steps[step.ID()]
			// An agent comes after the step. If it sees daemons, but not the step's, that one has come and gone.
			over := stage == ranks.StepOver && len(reply.Steps) > 0
			if stage == ranks.StepSettingUp || answered && len(reply.Processes) == 0 && !over {
				return true
			}
		}
	}
	return false
}
