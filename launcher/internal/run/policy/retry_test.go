package policy

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/judge"
	"rankwatch.example/rankwatch/launcher/internal/judge/logs"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/record"
	"rankwatch.example/rankwatch/launcher/internal/model/settings"
)

// A hang that wrote nothing, in a job with time to spare and a fallback that the evidence points at.
func curableHang() Failure {
	f := Failure{Number: 1, Watch: settings.Defaults(), HasLibrary: true, Worked: time.Hour, HasDeadline: true, TimeLeft: 5 * time.Hour}
	f.Finding.Class, f.Finding.Evidence.Stage, f.Finding.Rerun.PastStartUp = job.Hang, evidence.GivenUp, true
	f.Cures = []record.Cure{{Fallback: record.Fallback{Name: "first", PointedBy: record.ByCall}}}
	return f
}

func TestDecide(t *testing.T) {
	const withFallback, unchanged, bare = "first", "unchanged", "bare"
	type change = func(*Failure)
	wrote := func(f *Failure) { f.Finding.Rerun.Written.Files = []string{"state.cpt"} }
	unsure := func(f *Failure) { f.Finding.Rerun.Written.Doubt = &evidence.Doubt{Kind: evidence.NodesSilent} }
	restartable := func(f *Failure) { f.Watch.Restartable = true }
	resumes := func(f *Failure) { f.Watch.ResumeArgs = []string{"-cpi"} }
	second := func(f *Failure) { f.Number = 2 }
	asked := func(f *Failure) { f.Chosen = ChoseRetry }
	noLadder := func(f *Failure) { f.Cures = nil }
	spare := func(f *Failure) { f.Nodes = Nodes{CanExclude: true, AllocatesAnew: true} }
	ahead := func(f *Failure) { f.Finding.Rerun.Bug, f.Finding.Rerun.MayBeAhead = judge.BugInStacks, true }
	cured := func(f *Failure) { f.WithCure = true }
	pointedBy := func(by record.Pointer) change { return func(f *Failure) { f.Cures[0].PointedBy = by } }
	bug := func(bug judge.Bug) change { return func(f *Failure) { f.Finding.Rerun.Bug = bug } }
	left := func(d time.Duration) change { return func(f *Failure) { f.TimeLeft = d } }
	class := func(class job.Class, nodes ...string) change {
		return func(f *Failure) { f.Finding.Class, f.Finding.BadNodes = class, nodes }
	}
	needsHand := func(f *Failure) { f.Cures = append(f.Cures, record.Cure{ByHand: "raise the limit", ForCause: true}) }
	sets := func(name string) change { return func(f *Failure) { f.Cures[0].Env = job.Env{name: "1"} } }
	for name, c := range map[string]struct {
		changes []change
		want    any
	}{
		"the evidence points at a fallback": {nil, withFallback},
		"only a person can cure it":         {[]change{noLadder, needsHand}, NeedsHand},
		"but a fallback works around it":    {[]change{needsHand}, withFallback},
		"nothing points at one":             {[]change{pointedBy("")}, unchanged},
		"and it failed again":               {[]change{pointedBy(""), second}, withFallback},
		"there is none, the first time":     {[]change{noLadder}, unchanged},
		"there is none, the second time":    {[]change{noLadder, second}, NoFallback},
		"no library is known":               {[]change{noLadder, func(f *Failure) { f.HasLibrary = false }}, NoLibrary},

		"it started with a cure":    {[]change{cured}, bare},
		"and nothing else is known": {[]change{cured, noLadder, func(f *Failure) { f.HasLibrary = false }}, bare},
		"and has written":           {[]change{cured, wrote}, WouldLoseFiles},
		"and only a node failed":    {[]change{cured, class(job.Node, "n2"), spare}, "[n2]"},

		"it wrote a checkpoint":          {[]change{wrote}, WouldLoseFiles},
		"and may start over":             {[]change{wrote, restartable}, withFallback},
		"and resumes":                    {[]change{wrote, resumes}, withFallback},
		"and the user asks for a retry":  {[]change{wrote, asked}, withFallback},
		"it may have written":            {[]change{unsure}, MayLoseFiles},
		"but it never got past start-up": {[]change{unsure, func(f *Failure) { f.Finding.Rerun.PastStartUp = false }}, withFallback},
		"though an earlier step stored much": {[]change{unsure, func(f *Failure) {
			f.Finding.Rerun.PastStartUp, f.Finding.Rerun.Written.Unfound = false, true
		}}, MayLoseFiles},

		"it could not get as far again": {[]change{left(50 * time.Minute)}, TooLittleTime},
		"but it resumes":                {[]change{left(50 * time.Minute), resumes}, withFallback},
		"and has only seconds":          {[]change{left(8 * time.Second), resumes}, TooLittleTime},

		"different collectives":          {[]change{bug(judge.BugInStacks)}, ProgramBug},
		"in a library known to do that":  {[]change{bug(judge.BugInStacks), pointedBy(record.ByFrame)}, withFallback},
		"a root may be ahead":            {[]change{ahead}, unchanged},
		"and a known fault does that":    {[]change{ahead, pointedBy(record.ByFrame)}, withFallback},
		"the recorder has had its turn":  {[]change{ahead, second, func(f *Failure) { f.AfterDeadlock = true }}, ProgramBug},
		"the recorder is off":            {[]change{ahead, func(f *Failure) { f.Watch.RecordCalls = settings.Off }}, ProgramBug},
		"calls that can never meet":      {[]change{bug(judge.BugInRecords), pointedBy(record.ByFrame)}, ProgramBug},
		"unless the program will change": {[]change{bug(judge.BugInRecords), pointedBy(record.ByUser), sets("SOLVER_SAFE")}, withFallback},
		"but not just its library":       {[]change{bug(judge.BugInRecords), pointedBy(record.ByUser), sets("NCCL_P2P_DISABLE")}, ProgramBug},
		"a test suite":                   {[]change{func(f *Failure) { f.Finding.Rerun.Pointless = logs.TestFailed }}, Pointless},
		"a hang in shutdown":             {[]change{func(f *Failure) { f.Finding.Rerun.Finishing = true }}, WasFinishing},

		"a node is down":               {[]change{class(job.Node, "n2"), noLadder}, NoSpareNode},
		"and there is a spare":         {[]change{class(job.Node, "n2"), noLadder, spare}, "[n2]"},
		"but the job has written":      {[]change{class(job.Node, "n2"), spare, wrote}, WouldLoseFiles},
		"a GPU is off the bus":         {[]change{class(job.GPU, "n2"), spare}, "[n2]"},
		"a link is dead, and no spare": {[]change{class(job.Fabric, "n2", "n3"), pointedBy("")}, unchanged},

		"the program's own error":   {[]change{class(job.Application)}, Incurable},
		"that the user wants rerun": {[]change{class(job.Application), noLadder, second, func(f *Failure) { f.Watch.RetryOn = job.Classes }}, unchanged},
		"a class that is left out":  {[]change{func(f *Failure) { f.Watch.RetryOn = nil }}, ClassLeftOut},
		"--on-hang stop":            {[]change{func(f *Failure) { f.Watch.OnHang = settings.Stop }}, OnHangForbids},
		"no retries left":           {[]change{func(f *Failure) { f.Number = 5 }}, NoRetriesLeft},
		"the input is gone":         {[]change{asked, func(f *Failure) { f.Obstacle = errors.New("gone") }}, Obstructed},
		"cancelled":                 {[]change{asked, func(f *Failure) { f.Cancelled = true }}, WasCancelled},
		"the user quits":            {[]change{func(f *Failure) { f.Chosen = ChoseToQuit }}, UserQuit},
	} {
		failure := curableHang()
		for _, change := range c.changes {
			change(&failure)
		}
		var got any = unchanged
		decision := Decide(failure)
		switch {
		case decision.Refusal != "":
			got = decision.Refusal
		case decision.Fallback != nil:
			got = decision.Fallback.Name
		case decision.WithoutCure:
			got = bare
		case decision.Exclude != nil:
			got = fmt.Sprint(decision.Exclude)
		}
		if got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
