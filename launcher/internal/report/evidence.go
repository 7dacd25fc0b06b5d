package report

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/judge"
	"rankwatch.example/rankwatch/launcher/internal/judge/graph"
	"rankwatch.example/rankwatch/launcher/internal/judge/logs"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/report/phrase"
)

// maxOfOneSort bounds the lines of evidence that say the same of different nodes or ranks.
const maxOfOneSort = 3

func firstFew[T any](all []T) []T { return all[:min(len(all), maxOfOneSort)] }

// evidenceLines are the facts behind a finding, the weightiest first.
func evidenceLines(f judge.Finding) []string {
	switch f.Rule {
	case judge.Succeeded, judge.ReaderLeft:
		return nil
	case judge.SlowTransport:
		return OutputEvidence(f.Log)
	}
	fromOutput := slices.Concat(OutputEvidence(f.Log), phrase.Notes(f.Log.Observation.Notes))
	var lines []string
	switch {
	case f.Rule == judge.LeftAfterError || f.Rule == judge.ByMessage && toldByStacks(f):
		lines, fromOutput = append([]string{OutputSummary(f.Log)}, fromOutput...), nil
	case f.Rule == judge.ByMessage || f.Rule == judge.Unexplained:
		lines, fromOutput = fromOutput, nil
	case f.Log.Clarity != logs.Named || f.Evidence.Stage == evidence.FromFiles:
		fromOutput = nil
	}
	if f.Outlived {
		fromOutput = append(fromOutput, "the job went on communicating long after that error")
	}
	return slices.Concat(lines, faultLines(f), setupLines(f.Evidence.Setup), limitLines(f), fromOutput, recordLines(f))
}

// faultInSummary returns the fault that the summary tells, or nil.
func faultInSummary(f judge.Finding) *graph.Fault {
	if f.Rule == judge.BrokenHardware {
		return &f.Hardware()[0]
	}
	return leadingRecord(f).fault
}

// sameFault ignores the source, since two collectors may see one fault.
func sameFault(a, b graph.Fault) bool {
	return reflect.DeepEqual(a.Fault, b.Fault)
}

func faultLines(f judge.Finding) []string {
	var lines []string
	for _, link := range firstFew(f.DeadLinks) {
		lines = append(lines, phrase.Link(link))
	}
	told := faultInSummary(f)
	for _, fault := range firstFew(f.Graph.FaultsOf(evidence.BrokenGPU, evidence.BrokenNode, evidence.Silent, evidence.LibraryError, evidence.Mismatch)) {
		inSummary := told != nil && sameFault(fault, *told)
		amongSuspects := !fault.Ranks.Empty() && f.Blame.Basis == graph.Basis(fault.Kind)
		if !inSummary && !amongSuspects {
			lines = append(lines, phrase.Fault(fault.Fault))
		}
	}
	if len(f.Programs) > 1 && !f.Dump.Unnumbered {
		var parts []string
		for _, program := range firstFew(slices.Sorted(maps.Keys(f.Programs))) {
			parts = append(parts, verb(f.Programs[program], "runs", "run")+" "+program)
		}
		lines = append(lines, "the job has several programs: "+strings.Join(parts, "; "))
	}
	return lines
}

// limitLines say what the dump could not see.
func limitLines(f judge.Finding) []string {
	var lines []string
	dump := f.Dump
	if f.Evidence.OneLook && judge.StatusOf(dump.Sample).Verdict.Stuck() {
		lines = append(lines, "this is a look of "+text.Duration(dump.Watched)+"; a healthy job may pause for that long")
	}
	if dump.SchedulerError != "" {
		lines = append(lines, "the scheduler did not list the job's nodes: "+dump.SchedulerError)
	}
	for _, host := range firstFew(slices.Sorted(maps.Keys(dump.Unreachable))) {
		lines = append(lines, host+": "+phrase.Silence(dump.Unreachable[host]))
	}
	if dump.Unnumbered && len(dump.Processes) > 1 {
		lines = append(lines, "nothing gives these processes ranks, so they are numbered in the order found")
	}
	if !f.Ranks.Unreadable.Empty() {
		p := processOf(f, f.Ranks.Unreadable.First())
		seen := fmt.Sprint("rank ", p.Rank)
		if p.State != "" {
			seen += " is in state " + string(p.State)
		}
		if p.Wchan != "" && p.Wchan != "0" {
			seen += " (" + p.Wchan + ")"
		}
		lines = append(lines, seen+": "+p.Problem)
	}
	if f.Evidence.Stage == evidence.FromFiles && !f.Ranks.All.Empty() {
		lines = append(lines, "stacks from one moment cannot show whether the job still moves")
	}
	if f.Verdict == job.Deadlock && f.Certainty == job.Likely {
		lines = append(lines, whyUnproven(f))
	}
	return lines
}

// whyUnproven says what keeps ranks that all wait from being a proven deadlock.
func whyUnproven(f judge.Finding) string {
	switch {
	case !f.Ranks.OnDevice.Empty():
		return "a wait for the GPU may be a long kernel, and no record of NCCL or PyTorch shows otherwise"
	case !f.Ranks.Unwatched.Empty():
		return phrase.BlindSpot(processOf(f, f.Ranks.Unwatched.First()).BlindSpot) + " could not be watched on " + f.Ranks.Unwatched.Named()
	case f.Dump.WorldSize == 0:
		return "the size of the job is not known, so other ranks may be at work"
	case !f.Pausing().Empty():
		return verb(f.Pausing(), "pauses", "pause") + " inside the call, for longer than the job was watched; the next try may succeed"
	}
	return "inside its call, a rank waits for a file, which may yet answer"
}

func recordLines(f judge.Finding) []string {
	notes := slices.Clone(firstFew(f.Graph.Notes))
	if leadingRecord(f).firstNote {
		// Several groups of ranks may have the same note.
		notes = slices.DeleteFunc(notes, func(note evidence.Note) bool { return reflect.DeepEqual(note, f.Graph.Notes[0]) })
	}
	for _, observation := range f.Observations {
		notes = append(notes, firstFew(observation.Notes)...)
	}
	return phrase.Notes(notes)
}
