package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/judge"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
	"rankwatch.example/rankwatch/launcher/internal/report/phrase"
	"rankwatch.example/rankwatch/launcher/internal/run/policy"
)

// sampleLine says in one line what a sample saw, and the status that follows from it.
func sampleLine(sample evidence.Sample, status judge.Status) string {
	alike := map[string][]int{}
	for _, p := range sample.Processes {
		did := cmp.Or(string(p.Movement), "unmeasured") + " " + where(p)
		if p.State == stack.Stopped || p.State == stack.Uninterruptible {
			did += " (state " + string(p.State) + ")"
		}
		if p.BlindSpot != nil {
			did += " (not watched: " + phrase.BlindSpot(p.BlindSpot) + ")"
		}
		alike[did] = append(alike[did], p.Rank)
	}
	const maxParts = 6
	parts := []string{statusWords(status)}
	largestFirst := slices.SortedFunc(maps.Keys(alike), func(a, b string) int { return cmp.Or(len(alike[b])-len(alike[a]), alike[a][0]-alike[b][0]) })
	for _, did := range largestFirst[:min(len(largestFirst), maxParts)] {
		parts = append(parts, nodeset.Of(alike[did]...).Named()+" "+did)
	}
	for _, missing := range []struct {
		ranks nodeset.Set
		fate  string
	}{{sample.Gone, "gone"}, {sample.Stranded, "on a node that is down"}, {sample.Unseen, "out of sight"}} {
		if !missing.ranks.Empty() {
			parts = append(parts, missing.ranks.Named()+" "+missing.fate)
		}
	}
	if len(sample.Unreachable) > 0 {
		parts = append(parts, "no answer from "+nodeset.CompressHosts(slices.Collect(maps.Keys(sample.Unreachable))))
	}
	return "sample: " + strings.Join(parts, "; ")
}

var proofs = map[judge.Proof]string{
	judge.RankGone:    "a rank is gone",
	judge.RankStopped: "a rank is stopped",
	judge.AllWait:     "every rank waits in communication, and nothing moves on any channel",
	judge.HangMessage: "a library has said that it waited too long",
	judge.NoRelease:   "a rank waits for a lock that nothing can release",
	judge.Broken:      "a link, a device or a peer does not work",
	judge.CallsDiffer: "the ranks' calls do not match",
	judge.AllHeld:     "every rank waits for another",
}

func statusWords(status judge.Status) string {
	words := string(status.Verdict)
	if status.Certainty != "" {
		words += ", " + string(status.Certainty)
	}
	if status.Proof != "" {
		words += " (" + cmp.Or(proofs[status.Proof], string(status.Proof)) + ")"
	}
	return words
}

// Reasoning says in one line which rule decided a finding, and on which grounds.
func Reasoning(f judge.Finding) string {
	parts := []string{fmt.Sprintf("judged: the rule %q gives the class %s", f.Rule, f.Class), statusWords(f.Status)}
	if suspects := f.Blame.Ranks(); !suspects.Empty() {
		parts = append(parts, fmt.Sprintf("%s blamed as %q by %s", suspects.Named(), f.Blame.Basis, phrase.Source(f.Blame.Suspects[0].Source)))
	}
	if f.Evidence.Dump != nil && f.Dump != f.Evidence.Dump {
		parts = append(parts, "the last dump is out of date")
	}
	if f.Outlived {
		parts = append(parts, "the error in the output is out of date")
	}
	for _, observation := range f.Observations {
		parts = append(parts, fmt.Sprintf("%s: %d waits, %d groups, %d faults, %d dead links", phrase.Source(observation.Source),
			len(observation.Waits), len(observation.Collectives), len(observation.Faults), len(observation.DeadLinks)))
	}
	return strings.Join(parts, "; ")
}

// Queued is what a sample says of a job that has not started.
const Queued = "the launcher waits for the scheduler"

// Glance says what a look at one node saw.
func Glance(sample evidence.Sample, status judge.Status) string {
	return "one node: " + sampleLine(sample, status)
}

// Round says what a sample of the whole job saw, and the state in which it leaves the watch.
func Round(sample evidence.Sample, status judge.Status, state policy.State) string {
	return sampleLine(sample, status) + "; the watch is " + string(state)
}

var dumpReasons = map[policy.Action]string{
	policy.DumpAtAlarm:    "as the output says that the job hangs",
	policy.DumpEarly:      "as the job looks stuck",
	policy.DumpToDecide:   "to decide whether to give up",
	policy.DumpAtDeadline: "as the allocation is about to end",
	policy.DumpNoProgress: "as the job moves but shows no progress",
	policy.DumpLongAtWork: "as some ranks have long kept the others waiting",
}

// WhyDump says why the watch takes a dump.
func WhyDump(dump policy.Action) string { return "dump, " + dumpReasons[dump] }

// Response says what the policy has made of a dump.
func Response(response policy.Response) string { return "response: " + string(response) }
