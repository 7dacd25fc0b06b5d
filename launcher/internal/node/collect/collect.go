// Package collect lists the sources of evidence other than stacks and output. Each source is one
// file here, and one line in All. It has two halves: one gathers facts on every node, and the
// other reads all nodes' facts together, beside the launcher.
package collect

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/base/shield"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
	"rankwatch.example/rankwatch/launcher/internal/node/ranks"
	"rankwatch.example/rankwatch/launcher/internal/node/written"
)

// All returns every collector. The hardware comes after the libraries, on whose records it draws.
func All() []Collector {
	return []Collector{
		kernelWaits(),
		deadLinks(),
		mpiCalls(),
		flightRecords(),
		ncclStatus(),
		hardwareHealth(),
		filesWritten(),
	}
}

// Occasion is a moment at which collectors run.
type Occasion string

// The occasions.
const (
	// AtDump is any dump. The job may be healthy, and must not be disturbed.
	AtDump Occasion = "dump"
	// WhenStuck is a dump of a job that has stood still, whose libraries may be asked.
	WhenStuck Occasion = "stuck"
	// Again follows WhenStuck after a pause, for the libraries' records.
	Again Occasion = "again"
	// BeforeEnd is the last moment at which the ranks of a hung attempt are alive.
	BeforeEnd Occasion = "end"
	// AfterFailure follows every attempt that failed or was ended. Its ranks are gone.
	AfterFailure Occasion = "failure"
)

// Question is what the nodes are told of the attempt. Only Occasion is set for a job that rankwatch did not start.
type Question struct {
	Occasion Occasion
	// OnlyHardware leaves out every other collector.
	OnlyHardware bool
	// Scratch starts the paths of the files that the attempt's ranks were told to leave on their nodes.
	Scratch string
	// Keep is a folder in the run folder, not yet made, to which the nodes may move files that are worth keeping.
	Keep    string
	Started time.Time
	// Libraries are those that the job is known to use.
	Libraries []job.Library
	// FirstRank is the lowest that is there and not stopped. Its node asks what only one node need ask.
	FirstRank int
	// DefaultRecords is set if PyTorch was left to choose where it writes its flight records.
	DefaultRecords bool
	// Directory is where the launcher was started, and Command its whole command line.
	Directory string
	Command   []string
	// Ignored are the files and folders that hold the job's output and rankwatch's own records.
	Ignored []string
	// Tools are the folders in which to look for dumpers.
	Tools []string
	// Writes is set at BeforeEnd and AfterFailure.
	Writes written.Account
}

// Node is what a collector has to work with on one node.
type Node struct {
	Question
	Found ranks.Found
	// Processes are the ranks as the latest dump saw them, with all their threads. They are missing after a failure.
	Processes []stack.Process
}

// Job is what is known of the whole job when the nodes' facts are read.
type Job struct {
	WorldSize int // zero if unknown
	// Layout maps each node to its ranks.
	Layout map[string]nodeset.Set
	// Silent are the nodes that did not answer.
	Silent []string
	// Later holds the answers at Again. It is nil unless the occasion calls for them.
	Later map[string]Answer
	// unfinished are the ranks that the sources read so far show in a collective that has not finished.
	unfinished nodeset.Set
}

// Collector is one source of evidence.
type Collector struct {
	Source    evidence.Source
	occasions []Occasion
	gather    func(context.Context, Node) (json.RawMessage, error)
	read      func(map[string]Answer, Job) evidence.Observation
}

// define makes a collector of its two halves. gather runs on every node, and returns nil if it has
// nothing to say there. read gets the others' facts by the name of their node, and does no I/O.
func define[Facts any](
	source evidence.Source, occasions []Occasion,
	gather func(context.Context, Node) *Facts, read func(map[string]Facts, Job) evidence.Observation,
) Collector {
	return Collector{
		Source:    source,
		occasions: occasions,
		gather: func(ctx context.Context, node Node) (json.RawMessage, error) {
			facts := gather(ctx, node)
			if facts == nil {
				return nil, nil
			}
			return json.Marshal(facts)
		},
		read: func(answers map[string]Answer, job Job) evidence.Observation {
			return read(factsOf[Facts](source, answers), job)
		},
	}
}

// factsOf returns one source's facts by the name of their node.
func factsOf[Facts any](source evidence.Source, answers map[string]Answer) map[string]Facts {
	byNode := map[string]Facts{}
	for name, answer := range answers {
		var facts Facts
		if json.Unmarshal(answer[source], &facts) == nil {
			byNode[name] = facts
		}
	}
	return byNode
}

// ToAskAgain returns the nodes whose answers hold records of a library. Ranks write those at different
// moments, so they show nothing of a job that still runs until a second reading has found them unchanged.
func ToAskAgain(answers map[string]Answer) []string {
	nodes := slices.Collect(maps.Keys(factsOf[flightFacts](evidence.FlightRecorder, answers)))
	for name, facts := range factsOf[ncclFacts](evidence.NCCL, answers) {
		if facts.Status != nil {
			nodes = append(nodes, name)
		}
	}
	return nodes
}

// Answer is one node's facts, by their source.
type Answer map[evidence.Source]json.RawMessage

// gatherTimeout bounds a node's collectors. One that is stuck in the kernel is left behind.
const gatherTimeout = 15 * time.Second

// Gather runs the collectors of an occasion on this node, side by side.
func Gather(ctx context.Context, node Node) Answer {
	ctx, cancel := context.WithTimeout(ctx, gatherTimeout)
	defer cancel()
	type result struct {
		source evidence.Source
		facts  json.RawMessage
	}
	due := slices.DeleteFunc(All(), func(c Collector) bool {
		return !slices.Contains(c.occasions, node.Occasion) || node.OnlyHardware && c.Source != evidence.Hardware
	})
	results := make(chan result, len(due))
	for _, collector := range due {
		go func() {
			var facts json.RawMessage
			// A collector that fails adds nothing, and the others go on.
			_ = shield.Run(func() { facts, _ = collector.gather(ctx, node) })
			results <- result{collector.Source, facts}
		}()
	}
	answer := Answer{}
	for range due {
		select {
		case done := <-results:
			if done.facts != nil {
				answer[done.source] = done.facts
			}
		case <-ctx.Done():
			return answer
		}
	}
	return answer
}

// Read turns the nodes' answers into one observation for each source that had something to say.
func Read(answers map[string]Answer, job Job, now time.Time) []evidence.Observation {
	var observations []evidence.Observation
	all := slices.Collect(maps.Values(answers))
	for _, collector := range All() {
		if slices.ContainsFunc(all, func(answer Answer) bool { return answer[collector.Source] != nil }) {
			observation := collector.read(answers, job)
			job.unfinished = nodeset.Union(job.unfinished, inCollectives(observation))
			observation.Source, observation.Time = collector.Source, now
			observations = append(observations, observation)
		}
	}
	return observations
}

func inCollectives(observation evidence.Observation) nodeset.Set {
	var sets []nodeset.Set
	for _, group := range observation.Collectives {
		for _, place := range group.Places {
			if slices.ContainsFunc(place.Calls, func(call evidence.Call) bool { return call.Unfinished }) {
				sets = append(sets, place.Ranks)
			}
		}
	}
	return nodeset.Union(sets...)
}
