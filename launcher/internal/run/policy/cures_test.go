package policy

import (
	"strings"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/judge"
	"rankwatch.example/rankwatch/launcher/internal/judge/logs"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/record"
)

func TestCuresForUser(t *testing.T) {
	failure := Failure{Cures: []record.Cure{
		{Fallback: record.Fallback{Name: "cause"}, ForCause: true},
		{Fallback: record.Fallback{Name: "guess"}},
		{Fallback: record.Fallback{Name: "hand-guess"}, ByHand: "update the driver"},
		{Fallback: record.Fallback{Name: "fourth"}, ForCause: true},
		{Fallback: record.Fallback{Name: "hand-cause"}, ByHand: "raise the limit", ForCause: true},
	}}
	for refusal, want := range map[Refusal]string{
		"":            "hand-cause",
		NoRetriesLeft: "cause guess hand-guess hand-cause",
		Pointless:     "cause hand-cause",
		WasCancelled:  "",
		WasFinishing:  "",
		ProgramBug:    "",
	} {
		var names []string
		for _, cure := range CuresForUser(failure, Decision{Refusal: refusal}) {
			names = append(names, cure.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("refusal %q: got %q, want %q", refusal, got, want)
		}
	}
}

func TestLessonOf(t *testing.T) {
	success := judge.Finding{Rule: judge.Succeeded, Class: job.None}
	hang := func(rerun judge.Rerun) judge.Finding {
		return judge.Finding{Rule: judge.ByStacks, Class: job.Hang, Rerun: rerun}
	}
	for name, c := range map[string]struct {
		finding  judge.Finding
		trial    bool
		excluded []string
		want     Lesson
	}{
		"a success":           {finding: success, want: SettingsWork},
		"on sockets":          {finding: judge.Finding{Rule: judge.SlowTransport, Class: job.DegradedTransport}, want: SettingsWork},
		"without a node":      {finding: success, excluded: []string{"n2"}},
		"in a trial":          {finding: success, trial: true},
		"a hang":              {finding: hang(judge.Rerun{}), want: SettingsFailed},
		"that was cancelled":  {finding: hang(judge.Rerun{Cancelled: true})},
		"in the shutdown":     {finding: hang(judge.Rerun{Finishing: true})},
		"of a test suite":     {finding: hang(judge.Rerun{Pointless: logs.TestFailed})},
		"a dead link":         {finding: judge.Finding{Rule: judge.DeadLink, Class: job.Fabric}},
		"the program's error": {finding: judge.Finding{Rule: judge.ByMessage, Class: job.Application}},
	} {
		if got := LessonOf(c.finding, c.trial, c.excluded); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
