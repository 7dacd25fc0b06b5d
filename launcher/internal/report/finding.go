package report

import (
	"fmt"
	"maps"
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/judge"
	"rankwatch.example/rankwatch/launcher/internal/judge/logs"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/model/record"
	"rankwatch.example/rankwatch/launcher/internal/report/phrase"
)

// Describe puts a finding into words, in the form that is stored and printed. It decides nothing.
func Describe(f judge.Finding) record.Diagnosis {
	d := record.Diagnosis{
		Class: f.Class, Verdict: f.Verdict, Certainty: f.Certainty, Summary: summary(f),
		Suspects: f.Blame.Ranks(), SuspectDetails: suspectDetails(f), SuspectNodes: f.SuspectNodes, Waits: waitsOf(f),
		RanksDumped: f.Ranks.All.Len(), WorldSize: job.Count(f.WorldSize),
		UnreachableNodes: slices.Sorted(maps.Keys(f.Dump.Unreachable)), Groups: f.Dump.Groups,
		Evidence: evidenceLines(f), Advice: advice(f),
	}
	byHost := map[string][]int{}
	for _, process := range f.Dump.Processes {
		if process.Host != "" {
			byHost[process.Host] = append(byHost[process.Host], process.Rank)
		}
		if process.Position == nil {
			d.RanksDumped--
		}
	}
	d.Layout = make(map[string]nodeset.Set, len(byHost))
	for host, ranks := range byHost {
		d.Layout[host] = nodeset.Of(ranks...)
	}
	// Pasted stacks are no output of the job's.
	if f.Evidence.Stage != evidence.FromFiles || f.Ranks.All.Empty() {
		d.LastLines = f.Log.LastLines
	}
	return d
}

// summary is the finding in one sentence.
func summary(f judge.Finding) string {
	recorded := leadingRecord(f)
	switch {
	case recorded.sentence == "":
		return summaryByRule(f)
	case f.Rule == judge.ByRecords || f.Evidence.Stage == evidence.FromFiles:
		return recorded.sentence
	}
	return withVerdict(f, recorded.sentence)
}

// summaryByRule is the summary of a finding that no record of a library leads.
func summaryByRule(f judge.Finding) string {
	exit := f.Evidence.Exit
	switch f.Rule {
	case judge.SlowTransport:
		if f.Evidence.Job.UnusedAdapter != nil {
			return UnusedAdapter(*f.Evidence.Job.UnusedAdapter)
		}
		return OutputSummary(f.Log)
	case judge.Succeeded:
		if f.Certainty != "" {
			return "the job looked stuck for a while, then went on and succeeded"
		}
		return ""
	case judge.Cancelled:
		return "cancelled by a signal (" + exit.Signal + ")"
	case judge.ReaderLeft:
		return "the reader of the job's output went away"
	case judge.StepCancelled:
		return "the scheduler cancelled the job"
	case judge.BrokenHardware:
		return withVerdict(f, phrase.Fault(f.Hardware()[0].Fault))
	case judge.DeadLink:
		return withVerdict(f, deadLinkSummary(f))
	case judge.LeftAfterError:
		return withVerdict(f, "the output has an error, and "+verb(f.LeftEarly(), "is", "are")+" shutting down while the others wait")
	case judge.ByRecords:
		return "the flight records show a rank that waits, but not for whom"
	case judge.Unexplained:
		return unexplainedSummary(f)
	case judge.ByMessage:
		if !toldByStacks(f) {
			return OutputSummary(f.Log)
		}
	}
	if f.Evidence.Stage == evidence.FromFiles {
		return pastedSummary(f)
	}
	return string(f.Verdict) + ": " + movementSummary(f)
}

// toldByStacks reports whether the summary of a job whose output names the cause is still that of its stacks.
func toldByStacks(f judge.Finding) bool {
	return f.Verdict.Stuck() && (f.Evidence.Stage != evidence.Exited || f.Class.IsCurable())
}

func withVerdict(f judge.Finding, sentence string) string {
	if f.Verdict.Stuck() {
		return string(f.Verdict) + ": " + sentence
	}
	return sentence
}

func unexplainedSummary(f judge.Finding) string {
	switch {
	case hasOnlyRecords(f):
		return "the flight records show no rank that waits"
	case f.Evidence.Stage == evidence.FromFiles:
		return OutputSummary(f.Log)
	case f.Log.Clarity == logs.Narrowed:
		return fmt.Sprintf("the job exited with status %d: %s", f.Evidence.Exit.Status, OutputSummary(f.Log))
	}
	return fmt.Sprintf("the job exited with status %d, and its output shows no known cause", f.Evidence.Exit.Status)
}

func deadLinkSummary(f judge.Finding) string {
	if len(f.SuspectNodes) == 2 {
		return "the network between " + f.SuspectNodes[0] + " and " + f.SuspectNodes[1] + " delivers nothing"
	}
	if len(f.SuspectNodes) == 1 {
		return "the network to " + f.SuspectNodes[0] + " delivers nothing"
	}
	return "links among " + nodeset.CompressHosts(f.SuspectNodes) + " deliver nothing"
}

func pastedSummary(f judge.Finding) string {
	processes := fmt.Sprintf("all %d processes are", f.Ranks.All.Len())
	if f.Ranks.All.Len() == 1 {
		processes = "the one process is"
	}
	switch {
	case f.Ranks.Waiting.Empty():
		return "no process is in a communication call"
	case !f.Ranks.Outside.Empty():
		return verb(f.Ranks.Outside, "is", "are") + " outside communication while the others wait"
	case len(f.Dump.Groups) == 1:
		return processes + " " + f.Dump.Groups[0].Where()
	}
	return processes + " in communication calls"
}

func movementSummary(f judge.Finding) string {
	ranks, suspects := f.Ranks, f.Blame.Ranks()
	switch f.Verdict {
	case job.Progress:
		return "ranks move through communication calls"
	case job.Busy:
		if ranks.Worked.Equal(ranks.All) {
			return "every rank works"
		}
		return verb(ranks.Worked, "works", "work") + " and the others do not move"
	case job.Polling:
		if !suspects.Empty() {
			return "nothing gets further, and the others wait for " + suspects.Named() + whichWaitsFor(f)
		}
		return "ranks only poll, which a healthy job may do too"
	case job.Idle:
		if ranks.Outside.Empty() {
			return "every rank is stopped or blocked in the kernel"
		}
		return "nothing moves, but no rank waits in communication"
	case job.Deadlock:
		return deadlockSummary(f)
	case job.Stalled:
		if suspects.Empty() {
			return "nothing moves, and some ranks wait in communication"
		}
		return "nothing moves, and the others wait for " + suspects.Named() + whichWaitsFor(f)
	case job.Lost:
		if !f.Dump.Stranded.Empty() {
			return nodeset.CompressHosts(f.Dump.Down) + " does not answer, and the other nodes wait for " + suspects.Named()
		}
		return verb(suspects, "is", "are") + " gone and the others wait"
	}
	return whyUnknown(f)
}

func deadlockSummary(f judge.Finding) string {
	all := "every rank waits in communication and nothing moves; "
	if !f.Ranks.OnDevice.Empty() {
		all = "every rank waits for its GPU or in communication, and nothing moves; "
	}
	switch {
	case !f.Blame.Ranks().Empty():
		return all + verb(f.Blame.Ranks(), "differs", "differ") + " from the rest"
	case slices.ContainsFunc(f.Observations, func(o evidence.Observation) bool { return o.Matched }):
		return all + "every call has its counterpart, so the library or the network holds it"
	}
	return all + "the stacks single out no rank"
}

// whichWaitsFor ends a sentence on the suspects with what they wait for themselves, if the kernel shows that.
func whichWaitsFor(f judge.Finding) string {
	suspects := f.Blame.Ranks()
	for _, wait := range f.Graph.Waits {
		if wait.Recorded() && !wait.Kind.Communicates() && suspects.Minus(wait.Ranks).Empty() {
			return ", which " + verbFor(suspects, "waits", "wait") + " for " + phrase.Target(wait.Target)
		}
	}
	return ""
}

func whyUnknown(f judge.Finding) string {
	ranks := f.Ranks
	switch {
	case ranks.All.Empty():
		return "no process of the job was found"
	case !ranks.InDebugger.Empty():
		return verb(ranks.InDebugger, "is", "are") + " held by a debugger"
	case !ranks.Unreadable.Empty():
		return "no stack could be read from " + ranks.Unreadable.Named()
	case !f.Dump.Unseen.Empty():
		return verb(f.Dump.Unseen, "was", "were") + " not found, and may be at work"
	case !ranks.Unmeasured.Empty():
		return "it is not known whether " + verb(ranks.Unmeasured, "moves", "move")
	case f.Dump.Unnumbered:
		return "nothing moves here, but these processes are not the ranks of a known launcher"
	}
	return "some nodes did not answer"
}

// verb makes ranks the subject of a verb: "rank 3 is", "ranks 0-2 are".
func verb(ranks nodeset.Set, one, many string) string {
	return ranks.Named() + " " + verbFor(ranks, one, many)
}

func verbFor(ranks nodeset.Set, one, many string) string {
	if ranks.Len() == 1 {
		return one
	}
	return many
}
