package report

import (
	"slices"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/judge/logs"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
)

func TestOutputSummary(t *testing.T) {
	for want, summary := range map[string]logs.Summary{
		"the disk is full (ranks 1-2 on a7)":                                             {Kind: logs.KnownMessage, Text: "the disk is full", Ranks: nodeset.Of(1, 2), Host: "a7"},
		"the output matches the signature mine (on a7)":                                  {Kind: logs.KnownMessage, Signature: "mine", Host: "a7"},
		"a process crashed inside the program, in main":                                  {Kind: logs.CrashInside, Part: job.Application, Site: "main"},
		"a process crashed inside the code that starts the ranks, in PMIx_Init":          {Kind: logs.CrashInside, Part: job.Bootstrap, Site: "PMIx_Init"},
		"a rank crashed, beside an error in the fabric transport":                        {Kind: logs.CrashBesideDamage, Text: "a rank crashed", Part: job.Fabric},
		"the program stopped at an error about GPUs: {x} [[y]]":                          {Kind: logs.LibraryException, Area: "GPUs", Error: "{x} [[y]]"},
		"no known message names the cause, but the output ends with an error":            {Kind: logs.UnknownError},
		"no known message names the cause, but the output ends with an error about GPUs": {Kind: logs.UnknownError, Area: "GPUs"},
	} {
		if got := OutputSummary(logs.Reading{Summary: summary}); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestOutputEvidence(t *testing.T) {
	got := OutputEvidence(logs.Reading{Quotes: []logs.Quote{
		{Kind: logs.Grounds, Stream: "err", Line: 1, Text: "a", Frames: []string{"inner", "main"}},
		{Kind: logs.Consequence, Stream: "err", Line: 2, Text: "b", Ranks: nodeset.Of(0, 1)},
		{Kind: logs.OtherError, Stream: "err", Line: 3, Text: "c", Ranks: nodeset.Of(4)},
		{Kind: logs.Survived, Stream: "out", Line: 4, Text: "d"},
	}})
	want := []string{"err:1: a", "backtrace: inner < main", "consequence, on ranks 0-1: err:2: b", "also: err:3: c", "survived: out:4: d"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
