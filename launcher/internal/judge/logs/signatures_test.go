package logs_test

import (
	"slices"
	"strings"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/evidence/logscan"
	"rankwatch.example/rankwatch/launcher/internal/judge/logs"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/report"
)

func TestOwnSignatures(t *testing.T) {
	for pattern, line := range map[string]string{
		`halo exchange timed out on rank (?P<rank>\d+)`: "[rank0]: RuntimeError: halo exchange timed out on rank 5",
		`(?i)GAVE UP WAITING for (?P<culprit>\d+)`:      "Gave up waiting for 5",
		`^E(?P<rank>\d)$`:  "12:00:01 E5",
		`(?P<rank>\d)\W\d`: "5 5",
		`ça bloque`:        "5: ça bloque",
	} {
		set, err := logscan.NewSet(map[string]logscan.Spec{"mine": {Pattern: pattern, Class: job.Hang}})
		if err != nil {
			t.Fatal(err)
		}
		var events []logscan.Event
		log := set.NewLog(func(e logscan.Event) { events = append(events, e) })
		add(log, "job.out", "starting\n"+line+"\n")
		if len(events) != 1 || events[0].Kind != evidence.EventHang || events[0].Ranks.String() != "5" {
			t.Errorf("%s: events are %+v", pattern, events)
		}
		c := conclude(log, logs.Failed, 0)
		if c.Class != job.Hang || !slices.Equal(c.Signatures, []string{"mine"}) {
			t.Errorf("%s: %+v", pattern, c)
		}
	}
}

func TestOwnSignatureReplacesABuiltInOne(t *testing.T) {
	set, err := logscan.NewSet(map[string]logscan.Spec{"nccl-sockets": {Pattern: "Using network Socket", Class: job.None}})
	if err != nil {
		t.Fatal(err)
	}
	expect(t, conclude(read(set, sockets), logs.Succeeded, 0), job.None, "")
}

// classOfExample is the signature's own, except for a clue, whose example is another signature's error.
func classOfExample(spec logscan.Spec) job.Class {
	if spec.Clue {
		return diagnose(spec.Example).Class
	}
	return spec.Class
}

func TestEachBuiltInExampleHasItsClass(t *testing.T) {
	for name, spec := range logscan.BuiltIn() {
		r := diagnose(spec.Example)
		if r.Class != classOfExample(spec) || strings.ContainsAny(report.OutputSummary(r), "?{") {
			t.Errorf("%s: the example is %s: %s", name, r.Class, report.OutputSummary(r))
		}
		if r := diagnose(spec.Harmless); r.Class != job.None {
			t.Errorf("%s: the harmless line is %s: %s", name, r.Class, report.OutputSummary(r))
		}
	}
}
