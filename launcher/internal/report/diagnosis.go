// Package report writes records for people, as text and HTML, and for
// programs, as JSON. Whatever came from the job stays text.
package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/model/record"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
)

// limits say how much of a diagnosis one form of report shows. The groups
// share the frames between them.
type limits struct{ groups, frames, waits, suspects, evidence, advice, lastLines, width int }

var (
	oneScreen = limits{groups: 6, waits: 4, suspects: 3, evidence: 3, advice: 3, width: 400}
	inRun     = limits{groups: 4, waits: 3, suspects: 2, evidence: 2, advice: 2, lastLines: 5, width: 400}
	inAnswer  = limits{groups: 6, frames: 18, waits: 6, suspects: 4, evidence: 6, advice: 12, lastLines: 15, width: 1000}
	inFull    = limits{groups: 40, frames: 1000, waits: 40, suspects: 16, evidence: 40, advice: 20, lastLines: 40, width: 2000}
)

// Brief returns the report that fits one screen, as lines.
func Brief(d record.Diagnosis) []string { return describe(d, oneScreen) }

// Diagnosis writes the answer of dump or diagnose, with each group's inner frames.
func Diagnosis(w io.Writer, answer record.Answer) error {
	lines := describe(answer.Diagnosis, inAnswer)
	if labels := labels(answer.Diagnosis, answer.Libraries); labels != "" {
		lines = slices.Insert(lines, min(1, len(lines)), labels)
	}
	return text.WriteLines(w, lines)
}

func labels(d record.Diagnosis, libraries []job.Library) string {
	var parts []string
	if d.Class != "" {
		parts = append(parts, "class: "+string(d.Class))
	}
	// Without stacks there was nothing to pass a verdict on.
	if d.Verdict != "" && (d.Verdict != job.Unknown || len(d.Groups) > 0) {
		parts = append(parts, "verdict: "+string(d.Verdict))
	}
	if d.Certainty != "" {
		parts = append(parts, "certainty: "+string(d.Certainty))
	}
	if len(libraries) > 0 {
		parts = append(parts, "libraries: "+libraryList(libraries))
	}
	return strings.Join(parts, "; ")
}

func describe(d record.Diagnosis, most limits) []string {
	var lines []string
	if d.Summary != "" {
		lines = append(lines, d.Summary)
	}
	lines = append(lines, groupLines(d, most)...)
	lines = append(lines, labelled("wait: ", waitLines(d, most.waits), most.waits)...)
	lines = append(lines, labelled("suspect: ", suspects(d, most.suspects), most.suspects+1)...)
	if reached := coverage(d); reached != "" {
		lines = append(lines, reached)
	}
	lines = append(lines, labelled("evidence: ", d.Evidence, most.evidence)...)
	lines = append(lines, labelled("advice: ", d.Advice, most.advice)...)
	if last := d.LastLines[max(0, len(d.LastLines)-most.lastLines):]; len(last) > 0 {
		lines = append(append(lines, "the output ends with:"), labelled("  | ", last, len(last))...)
	}
	for i, line := range lines {
		lines[i] = text.Shorten(text.Printable(line), most.width)
	}
	return lines
}

func labelled(label string, items []string, most int) []string {
	var lines []string
	for _, item := range items[:min(most, len(items))] {
		lines = append(lines, label+item)
	}
	if len(items) > most {
		lines[most-1] += fmt.Sprintf(" (and %d more)", len(items)-most)
	}
	return lines
}

func groupLines(d record.Diagnosis, most limits) []string {
	shown, rest := chooseGroups(d, most.groups)
	// Aligned to the right, so that each line reads as a sentence.
	width := 0
	for _, group := range shown {
		n := len(group.Ranks.Brief())
		if n <= 24 && most.frames == 0 {
			width = max(width, n)
		}
	}
	var lines []string
	for _, group := range shown {
		line := fmt.Sprintf("  %*s %s", width, group.Ranks.Brief(), text.Shorten(group.Where(), most.width/2))
		if group.Hosts != "" && (most.frames > 0 || group.Count < d.Groups[0].Count || holdsSuspect(d, group)) {
			line += " (on " + text.Shorten(group.Hosts, 60) + ")"
		}
		lines = append(lines, line)
		if most.frames > 0 {
			lines = append(lines, labelled("      ", frameLines(group), most.frames/len(shown))...)
		}
	}
	if len(rest) > 0 {
		lines = append(lines, "  and "+elsewhere(rest))
	}
	return lines
}

// chooseGroups keeps, in their order, the largest group, then those with
// suspects, then the next largest, and returns the others apart.
func chooseGroups(d record.Diagnosis, most int) (shown, rest []stack.Group) {
	chosen := map[int]bool{0: true}
	for i := 1; i < len(d.Groups) && len(chosen) < most; i++ {
		if holdsSuspect(d, d.Groups[i]) {
			chosen[i] = true
		}
	}
	for i, group := range d.Groups {
		if chosen[i] || len(chosen) < most {
			chosen[i] = true
			shown = append(shown, group)
		} else {
			rest = append(rest, group)
		}
	}
	return shown, rest
}

func holdsSuspect(d record.Diagnosis, group stack.Group) bool {
	return nodeset.Overlap(group.Ranks, d.Suspects)
}

func ranksOf(groups []stack.Group) nodeset.Set {
	return nodeset.UnionOf(groups, func(g stack.Group) nodeset.Set { return g.Ranks })
}

func elsewhere(groups []stack.Group) string {
	return text.Count(ranksOf(groups).Len(), "more rank") + " in " + text.Count(len(groups), "other place")
}

// frameLines is a group's stack, innermost first.
func frameLines(group stack.Group) []string {
	var lines []string
	if group.Call != "" {
		lines = append(lines, group.Call)
	}
	for _, frame := range group.Frames {
		lines = append(lines, frame.String())
	}
	return lines
}

// suspects describes the first suspects one by one, and the others together.
func suspects(d record.Diagnosis, most int) []string {
	var lines []string
	var named []int
	for _, suspect := range d.SuspectDetails[:min(most, len(d.SuspectDetails))] {
		line := fmt.Sprintf("rank %d", suspect.Rank)
		if suspect.Host != "" {
			line += " on " + suspect.Host
		}
		line = strings.TrimSpace(line + " " + suspect.Reason)
		if suspect.PID > 0 {
			line += fmt.Sprintf(" (pid %d)", suspect.PID)
		}
		lines, named = append(lines, line), append(named, suspect.Rank)
	}
	if others := d.Suspects.Minus(nodeset.Of(named...)); !others.Empty() {
		line := others.Named() + hostsOf(others, d.Layout)
		if len(lines) > 0 {
			line = "also " + line
		}
		lines = append(lines, line)
	}
	return lines
}

func hostsOf(ranks nodeset.Set, layout map[string]nodeset.Set) string {
	var hosts []string
	for host, there := range layout {
		if nodeset.Overlap(there, ranks) {
			hosts = append(hosts, host)
		}
	}
	if len(hosts) == 0 {
		return ""
	}
	return " on " + text.Shorten(nodeset.CompressHosts(hosts), 80)
}

// coverage says how much of the job the stacks speak for; it is empty where none were sought.
func coverage(d record.Diagnosis) string {
	if d.RanksDumped == 0 && len(d.UnreachableNodes) == 0 && len(d.Layout) == 0 {
		return ""
	}
	line := "stacks from " + text.Count(d.RanksDumped, "rank")
	if d.WorldSize > 0 {
		line = fmt.Sprintf("stacks from %d of %s", d.RanksDumped, text.Count(int(d.WorldSize), "rank"))
	}
	if len(d.Layout) > 0 {
		line += " on " + text.Count(len(d.Layout), "node")
	}
	if len(d.UnreachableNodes) > 0 {
		line += "; no answer from " + text.Shorten(nodeset.CompressHosts(d.UnreachableNodes), 80)
	}
	return line
}

func libraryList(libraries []job.Library) string {
	return cmp.Or(job.ListLibraries(libraries), "none detected")
}
