package policy

import (
	"cmp"
	"slices"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/judge"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/record"
	"rankwatch.example/rankwatch/launcher/internal/model/settings"
)

// Decision is what follows a failure.
type Decision struct {
	// Refusal is empty if the job runs again.
	Refusal Refusal
	// Fallback is nil where the attempt is repeated with the settings that it had.
	Fallback *record.Fallback
	// WithoutCure is set where it goes back to the job's own settings instead.
	WithoutCure bool
	Exclude     []string
}

// Next returns the fallback of the attempt to come, given that of the one that failed.
func (d Decision) Next(last *record.Fallback) *record.Fallback {
	if d.WithoutCure {
		return nil
	}
	return cmp.Or(d.Fallback, last)
}

// Refusal is why a job is not run again.
type Refusal string

// The refusals.
const (
	WasCancelled   Refusal = "cancelled"
	UserQuit       Refusal = "quit"
	WasFinishing   Refusal = "finishing"
	NoSpareNode    Refusal = "no spare node"
	ClassLeftOut   Refusal = "class left out"
	Incurable      Refusal = "incurable"
	OnHangForbids  Refusal = "on-hang"
	NoRetriesLeft  Refusal = "no retries left"
	Pointless      Refusal = "pointless"
	NeedsHand      Refusal = "needs a cure by hand"
	ProgramBug     Refusal = "bug"
	WouldLoseFiles Refusal = "files written"
	MayLoseFiles   Refusal = "files unknown"
	TooLittleTime  Refusal = "too little time"
	Obstructed     Refusal = "obstructed"
	NoFallback     Refusal = "no fallback"
	NoLibrary      Refusal = "no library"
)

// Decide says whether to run the job again, and how. The first refusal that applies holds.
func Decide(f Failure) Decision {
	class, rerun, watch := f.Finding.Class, f.Finding.Rerun, f.Watch
	// A person who asks for a retry at a held job has seen the report, and overrules what it would guard against.
	unasked := f.Chosen != ChoseRetry
	curable, wanted := class.IsCurable(), slices.Contains(watch.RetryOn, class)
	hung := f.wasGivenUp() || class.IsHang()
	ladder, spare := f.Ladder(), f.hasSpare()
	// A dead link may heal, so it needs no spare node.
	needsSpare := len(f.Finding.BadNodes) > 0 && (class == job.Node || class == job.GPU)
	guardsFiles := unasked && !f.restartable()
	mayRepeat := f.Number == 1 && f.HasLibrary || f.WithCure || f.awaitsRecords() || !unasked || !curable

	for _, row := range []struct {
		applies bool
		refusal Refusal
	}{
		{f.Cancelled || rerun.Cancelled, WasCancelled},
		{f.Chosen == ChoseToQuit, UserQuit},
		{unasked && rerun.Finishing, WasFinishing},
		{needsSpare && !spare, NoSpareNode},
		{unasked && !spare && wanted && !f.WithCure && len(ladder) == 0 && record.NeedsHand(f.Cures), NeedsHand},
		{unasked && !needsSpare && !wanted && curable, ClassLeftOut},
		{unasked && !needsSpare && !wanted, Incurable},
		{unasked && hung && watch.OnHang != settings.Retry, OnHangForbids},
		{unasked && f.Number > watch.Retries, NoRetriesLeft},
		{unasked && curable && rerun.Pointless != "", Pointless},
		{unasked && f.isBug(), ProgramBug},
		{guardsFiles && len(rerun.Written.Files) > 0, WouldLoseFiles},
		{guardsFiles && rerun.Written.Doubt != nil && (rerun.PastStartUp || rerun.Written.Unfound), MayLoseFiles},
		{f.HasDeadline && (f.TimeLeft <= 0 || unasked && f.TimeLeft < f.TimeNeeded()), TooLittleTime},
		{f.Obstacle != nil, Obstructed},
		{len(ladder) == 0 && !mayRepeat && !spare && (f.HasLibrary || f.Number > 1), NoFallback},
		{len(ladder) == 0 && !mayRepeat && !spare, NoLibrary},
	} {
		if row.applies {
			return Decision{Refusal: row.refusal}
		}
	}

	switch {
	case spare:
		return Decision{Exclude: f.Finding.BadNodes}
	// A cure may have begun to break the job, which must then do no worse than bare.
	case f.WithCure:
		return Decision{WithoutCure: true}
	case len(ladder) == 0, unasked && f.awaitsRecords() && f.looksLikeBug():
		return Decision{}
	// One success after one failure would credit a fallback that nothing spoke for.
	case f.Number == 1 && unasked && ladder[0].PointedBy == "":
		return Decision{}
	}
	return Decision{Fallback: &ladder[0]}
}

func (f Failure) restartable() bool { return f.Watch.Restartable || len(f.Watch.ResumeArgs) > 0 }

// isBug reports whether the hang is the program's own, and no fallback can be expected to change it.
func (f Failure) isBug() bool { return f.looksLikeBug() && !f.awaitsRecords() }

// awaitsRecords reports whether the stacks cannot tell a bug from a lost message, and a rerun with the recorder can.
func (f Failure) awaitsRecords() bool {
	return f.Finding.Rerun.MayBeAhead && f.Watch.RecordCalls == settings.Auto && !f.AfterDeadlock
}

func (f Failure) looksLikeBug() bool {
	bug, ladder := f.Finding.Rerun.Bug, f.Ladder()
	switch {
	case bug == judge.NoBug:
		return false
	case len(ladder) == 0:
		return true
	case changesProgram(ladder[0]):
		return false
	}
	// A known fault of the library outweighs what the ranks' places alone suggest.
	knownFault := slices.Contains([]record.Pointer{record.ByFrame, record.ByMessage, record.ByCure}, ladder[0].PointedBy)
	return bug == judge.BugInRecords || !knownFault
}

const (
	// launchTime is what starting and ending an attempt takes at the least.
	launchTime = 10 * time.Second
	// usefulStretch is enough for a job that resumes to add something to its work.
	usefulStretch = 5 * time.Minute
)

// TimeNeeded is the least that makes a rerun worth while: one that starts over must get further than the last.
func (f Failure) TimeNeeded() time.Duration {
	if f.restartable() {
		return min(f.Worked, usefulStretch) + launchTime
	}
	return f.Worked + launchTime
}
