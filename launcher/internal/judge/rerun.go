package judge

import (
	"cmp"
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/judge/graph"
	"rankwatch.example/rankwatch/launcher/internal/judge/logs"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
)

// Rerun is what the evidence says on running the job again. The policy decides.
type Rerun struct {
	// Cancelled is set if a person or the scheduler ended the job.
	Cancelled bool
	// Finishing is set if it hung while it shut communication down, so that its work may be complete.
	Finishing bool
	// Pointless says why the output shows that no rerun can help, or is empty.
	Pointless logs.NoRerun
	Bug       Bug
	// MayBeAhead is set if the ranks that differ may only have left the collective that most still wait in.
	MayBeAhead bool
	// OnlyBuffered is set if all ranks block in sends, as in a program that works only while its messages are buffered.
	OnlyBuffered bool
	PastStartUp  bool
	Written      evidence.Written
}

// Bug is how well a hang is known to be the program's own fault.
type Bug int

// The degrees.
const (
	NoBug Bug = iota
	// BugInStacks is ranks that wait in different collectives. A lost message can leave them so too.
	BugInStacks
	// BugInRecords is calls that, by the libraries' own records, can never meet.
	BugInRecords
)

func (f *Finding) rerun() Rerun {
	return Rerun{
		Cancelled:    f.wasCancelled(),
		Finishing:    f.Evidence.Stage == evidence.GivenUp && f.allIn(stack.IsFinal),
		Pointless:    f.pointless(),
		Bug:          f.bug(),
		MayBeAhead:   f.bug() == BugInStacks && f.mostInRootedCall(),
		OnlyBuffered: f.Ranks.All.Len() > 1 && f.Rule != DeadLink && !f.matched() && f.allIn(stack.IsBuffered),
		PastStartUp:  f.pastStartUp(),
		Written:      f.written(),
	}
}

func (f *Finding) pointless() logs.NoRerun {
	if f.Rule == Unexplained {
		return cmp.Or(f.Log.NoRerun, logs.NoLibraryError)
	}
	return f.Log.NoRerun
}

// wasCancelled leaves out what the scheduler says of rankwatch's own teardown, and of a failed node.
func (f *Finding) wasCancelled() bool {
	exit := f.Evidence.Exit
	// A job that only hangs does not end its own step.
	stepWasEnded := exit.StepEnded && (f.Class.IsHang() || f.Class == job.Scheduler)
	return f.exited() && (exit.Signal != "" || f.Class != job.Node && (exit.Cancelled || stepWasEnded))
}

func (f *Finding) bug() Bug {
	// A send that waits for its receiver may go through with a larger buffer.
	anySend := slices.ContainsFunc(f.Dump.Groups, func(g stack.Group) bool { return stack.IsBuffered(g.Call) })
	deadlocked := f.Verdict == job.Deadlock && !anySend
	switch {
	case !f.Class.IsHang() || f.matched():
		return NoBug
	case len(f.Graph.FaultsOf(evidence.Mismatch)) > 0:
		return BugInRecords
	case deadlocked && f.Ranks.All.Minus(f.awaitPeers()).Empty():
		return BugInRecords
	case deadlocked && f.inDifferentCollectives():
		return BugInStacks
	}
	return NoBug
}

// inDifferentCollectives reports whether the ranks of one program wait in two collectives, or a few in others than the rest.
func (f *Finding) inDifferentCollectives() bool {
	calls := map[string]bool{}
	for _, group := range f.Dump.Groups {
		calls[group.Call] = true
	}
	split := len(calls) == 2 && len(f.Programs) == 1 || len(calls) > 1 && f.Blame.Basis == graph.Basis(evidence.Odd)
	return split && f.Ranks.OnDevice.Empty() && f.allIn(stack.IsCollective)
}

func (f *Finding) mostInRootedCall() bool {
	usual, clear := UsualPlace(f.Dump.Groups, f.Ranks.All)
	return clear && stack.IsRooted(usual.Call)
}

func (f *Finding) pastStartUp() bool {
	switch {
	case f.allIn(stack.IsInitial):
		return false
	case f.Log.Phase != logs.PhaseUnknown:
		return f.Log.Phase == logs.Working
	}
	return !f.Evidence.Life.Advanced.IsZero() || f.Class != job.Bootstrap && f.Class != job.Binding
}

// written joins what was seen before and after the ranks ended.
func (f *Finding) written() evidence.Written {
	var all evidence.Written
	looked := false
	for _, observation := range f.Evidence.AtEnd {
		if observation.Written != nil {
			looked = true
			all.Files, all.Doubt = append(all.Files, observation.Written.Files...), cmp.Or(all.Doubt, observation.Written.Doubt)
			all.Unfound = all.Unfound || observation.Written.Unfound
		}
	}
	if !looked {
		all.Doubt = &evidence.Doubt{Kind: evidence.NodesNotAsked}
	}
	all.Files = slices.Compact(slices.Sorted(slices.Values(all.Files)))
	all.Files = all.Files[:min(len(all.Files), evidence.MaxFilesWritten)]
	return all
}
