// Package judge turns evidence into a finding. It is pure, and it is the only code that decides
// a class, a verdict, suspects or certainty. It has no words: the report makes the sentences.
//
// Judge takes these steps, each in a file of its own:
//
//	age.go      leaves out the facts that the job has outlived
//	ranks.go    sorts the ranks by where they stand, and by what they did
//	verdict.go  says what the ranks' movement shows
//	stacks.go   adds the stacks' waits to those of the other sources, in the graph
//	proof.go    says whether the job can still go on
//	class.go    takes the first rule that explains the evidence
//	rerun.go    says what speaks against running the job again
package judge

import (
	"cmp"
	"maps"
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/judge/graph"
	"rankwatch.example/rankwatch/launcher/internal/judge/logs"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
)

// Finding is what the evidence shows.
type Finding struct {
	Status
	Class job.Class
	// Rule is the one that gave the class.
	Rule  Rule
	Blame graph.Blame
	// BadNodes have a fault of their own. SuspectNodes add those that an old log names in place of ranks.
	BadNodes, SuspectNodes []string
	Rerun                  Rerun

	// The rest is what the finding rests on.
	Evidence evidence.Evidence
	// Dump is the evidence's, unless the job has gone on since. It is never nil, but may hold no ranks.
	Dump  *evidence.Dump
	Ranks Ranks
	// Programs maps the name of each program to the ranks that run it.
	Programs map[string]nodeset.Set
	Log      logs.Reading
	// Outlived is set if the job got well past the error that Log names.
	Outlived     bool
	Observations []evidence.Observation
	Graph        graph.Graph
	DeadLinks    []evidence.Link
	WorldSize    int
}

// Judge weighs all the evidence.
func Judge(e evidence.Evidence) Finding {
	f := Finding{Evidence: e}
	f.WorldSize = e.Job.WorldSize
	if e.Dump != nil {
		f.WorldSize = cmp.Or(e.Dump.WorldSize, f.WorldSize)
	}
	f.Log = logs.Read(currentLog(e), endingOf(e), f.WorldSize)
	f.WorldSize = cmp.Or(f.WorldSize, f.Log.WorldSize)
	f.Dump, f.Outlived = currentDump(e, f.Log), outlived(e, f.Log)

	f.Observations = latestOfEachSource(f.Dump.Observations, e.AtEnd)
	f.Ranks = sortRanks(f.Dump.Processes)
	f.Programs = ranksBy(f.Dump.Processes, func(p stack.Process) string { return p.Program })
	f.Ranks.countAsWaiting(behindCommunication(f.Observations))
	f.Status = Status{Verdict: job.Unknown}
	if e.Stage != evidence.FromFiles {
		f.Status = f.Ranks.status(f.Dump.Sample)
	}
	for _, observation := range f.Observations {
		if observation.Moved {
			f.Status = Status{Verdict: job.Progress}
		}
		f.DeadLinks = append(f.DeadLinks, observation.DeadLinks...)
	}
	seen := append([]evidence.Observation{f.stackWaits()}, f.Observations...)
	f.Graph = graph.New(seen...)

	f.Rule, f.Class = f.classify()
	// The output names suspects only where it is what explains the job.
	if f.Rule == ByMessage || f.Rule == LeftAfterError || f.Rule == Unexplained {
		f.Graph = graph.New(append(seen, f.Log.Observation)...)
	}
	f.Status = f.prove()
	f.Blame, f.BadNodes = f.blame(), f.badNodes()
	f.SuspectNodes = f.suspectNodes()
	f.Rerun = f.rerun()
	return f
}

// behindCommunication returns the ranks whose main thread only waits for another that communicates.
func behindCommunication(observations []evidence.Observation) nodeset.Set {
	var sets []nodeset.Set
	for _, observation := range observations {
		for _, wait := range observation.Waits {
			if wait.BehindCommunication {
				sets = append(sets, wait.Ranks)
			}
		}
	}
	return nodeset.Union(sets...)
}

func endingOf(e evidence.Evidence) logs.Ending {
	switch {
	case e.Stage == evidence.FromFiles:
		return logs.Unknown
	case e.Stage != evidence.Exited:
		return logs.Running
	case e.Exit.Status == 0:
		return logs.Succeeded
	}
	return logs.Failed
}

// latestOfEachSource prefers what a source saw while the ranks were alive, since ending them changes what it shows.
func latestOfEachSource(atDump, atEnd []evidence.Observation) []evidence.Observation {
	all := slices.Clone(atDump)
	for _, later := range atEnd {
		said := slices.ContainsFunc(atDump, func(earlier evidence.Observation) bool {
			return earlier.Source == later.Source && len(earlier.Waits)+len(earlier.Collectives)+len(earlier.Faults) > 0
		})
		if !said {
			all = append(all, later)
		}
	}
	return all
}

func (f *Finding) blame() graph.Blame {
	switch {
	case f.Rule == Succeeded || f.Rule == SlowTransport || f.Rule == ReaderLeft:
		return graph.Blame{}
	case f.Rule == DeadLink:
		return graph.Blame{} // the ranks only wait where the lost data leaves them
	case f.Verdict == job.Progress && f.Rule == ByStacks:
		return graph.Blame{} // its waits last a moment
	case f.Verdict == job.Idle && f.Rule == ByStacks && f.Dump.Unnumbered:
		return graph.Blame{} // a script waits for its commands
	case f.Rule == LeftAfterError && len(f.Graph.FaultsOf(evidence.Failed)) == 0:
		// Ranks that have finished wait in MPI_Finalize too, so it takes the output to tell several apart.
		if f.LeftEarly().Len() > 1 {
			return graph.Blame{}
		}
		left := evidence.Fault{Kind: evidence.Failed, Ranks: f.LeftEarly(), Reason: evidence.ShutsDownEarly}
		return graph.New(evidence.Observation{Source: evidence.Output, Faults: []evidence.Fault{left}}).Blame()
	}
	return f.Graph.Blame()
}

func (f *Finding) suspectNodes() []string {
	nodes := slices.Clone(f.BadNodes)
	if f.Evidence.Stage == evidence.FromFiles && len(nodes) == 0 {
		for _, fault := range f.Graph.FaultsOf(evidence.Failed) {
			nodes = append(nodes, fault.Nodes...)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(nodes)))
}

// badNodes leaves out the host of a rank with a bug, which is innocent.
func (f *Finding) badNodes() []string {
	var nodes []string
	switch f.Rule {
	case NodeDown:
		nodes = f.Dump.Down
	case DeadLink:
		nodes = endsOf(f.DeadLinks, slices.Collect(maps.Keys(f.Dump.Unreachable)))
	case BrokenHardware:
		for _, fault := range f.Hardware() {
			nodes = append(nodes, fault.Nodes...)
		}
	case ByMessage, Unexplained:
		nodes = f.Log.BadNodes
	}
	return slices.Compact(slices.Sorted(slices.Values(nodes)))
}

// endsOf returns the one node that all dead links share, or else all their ends.
// Where the far end of a link is not known, it is one of the nodes that do not answer.
func endsOf(links []evidence.Link, silent []string) []string {
	if len(silent) > 0 && slices.ContainsFunc(links, func(link evidence.Link) bool { return link.To == "" }) {
		return silent
	}
	var ends []string
	linksAt := map[string]int{}
	for _, link := range links {
		for _, end := range []string{link.From, link.To} {
			if end != "" {
				ends = append(ends, end)
				linksAt[end]++
			}
		}
	}
	shared := slices.DeleteFunc([]string{links[0].From, links[0].To}, func(end string) bool { return linksAt[end] < len(links) })
	if len(shared) == 1 {
		return shared
	}
	return ends
}
