package report

import (
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/judge"
	"rankwatch.example/rankwatch/launcher/internal/judge/graph"
	"rankwatch.example/rankwatch/launcher/internal/judge/logs"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/report/phrase"
)

// recordSummary is what the libraries' own records show.
type recordSummary struct {
	sentence string
	// fault or firstNote is set if the sentence tells that part of the graph, which the evidence then need not repeat.
	fault     *graph.Fault
	firstNote bool
}

// leadingRecord returns what the records show, if that is the finding's summary. Otherwise it is empty.
func leadingRecord(f judge.Finding) recordSummary {
	if !recordsMayLead(f) {
		return recordSummary{}
	}
	for _, suspect := range f.Blame.Suspects {
		if suspect.Source != evidence.Stacks && suspect.Source != evidence.Kernel && suspect.Source != evidence.Output {
			return recordSummary{sentence: suspect.Ranks.Named() + " " + phrase.Suspect(suspect)}
		}
	}
	mismatches := f.Graph.FaultsOf(evidence.Mismatch)
	switch {
	case len(mismatches) > 0:
		return recordSummary{sentence: phrase.Fault(mismatches[0].Fault), fault: &mismatches[0]}
	case f.Rule == judge.ByRecords && len(f.Graph.Notes) > 0:
		return recordSummary{sentence: phrase.Note(f.Graph.Notes[0]), firstNote: true}
	case f.Blame.Ranks().Empty() && f.Graph.Circular():
		return recordSummary{sentence: "the ranks wait for each other in a circle"}
	}
	return recordSummary{}
}

// recordsMayLead reports whether the finding has nothing to say that goes before the records.
func recordsMayLead(f judge.Finding) bool {
	switch f.Rule {
	case judge.SlowTransport, judge.Succeeded, judge.Cancelled, judge.ReaderLeft, judge.StepCancelled,
		judge.BrokenHardware, judge.DeadLink, judge.LeftAfterError:
		return false
	case judge.ByRecords:
		return true
	case judge.Unexplained:
		return hasOnlyRecords(f)
	case judge.ByMessage:
		if !toldByStacks(f) {
			return false
		}
	}
	stalledOnNobody := f.Verdict == job.Stalled && f.Blame.Ranks().Empty()
	return f.Evidence.Stage == evidence.FromFiles || f.Verdict == job.Deadlock || stalledOnNobody
}

// hasOnlyRecords reports whether the files that were given hold records, and no output that names a cause.
func hasOnlyRecords(f judge.Finding) bool {
	return f.Evidence.Stage == evidence.FromFiles && len(f.Observations) > 0 && f.Log.Clarity != logs.Named
}
