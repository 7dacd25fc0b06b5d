package report

import (
	"cmp"
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/judge"
	"rankwatch.example/rankwatch/launcher/internal/judge/graph"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/record"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
	"rankwatch.example/rankwatch/launcher/internal/report/phrase"
)

// suspectDetails says of the first suspects where they ran, and why they are blamed.
func suspectDetails(f judge.Finding) []record.Suspect {
	var details []record.Suspect
	for _, suspect := range f.Blame.Suspects {
		for rank := range suspect.Ranks.All() {
			if len(details) == record.MaxSuspectDetails {
				return details
			}
			process := processOf(f, rank)
			details = append(details, record.Suspect{
				Rank: rank, Host: process.Host, PID: job.Count(process.PID), Reason: reason(f, suspect, process),
			})
		}
	}
	return details
}

// processOf returns a rank as the dump found it or, failing that, where it was last known to be.
func processOf(f judge.Finding, rank int) stack.Process {
	at, found := slices.BinarySearchFunc(f.Dump.Processes, rank, func(p stack.Process, rank int) int { return p.Rank - rank })
	if found {
		return f.Dump.Processes[at]
	}
	last := cmp.Or(f.Dump.LastSeen[rank], f.Log.Processes[rank])
	if last.Host == "" && len(f.Dump.Down) == 1 && f.Dump.Stranded.Contains(rank) {
		last.Host = f.Dump.Down[0]
	}
	return stack.Process{Rank: rank, Host: last.Host, PID: last.PID}
}

// reason follows "rank 3 on n2". Where a rank is blamed for where it stands, that is what the user has to look at.
func reason(f judge.Finding, suspect graph.Suspect, p stack.Process) string {
	ranks, byPlace := f.Ranks, suspect.Source == evidence.Stacks || f.Blame.Basis == graph.WaitedFor
	switch {
	case !byPlace:
		return phrase.Suspect(suspect)
	case f.Dump.Stranded.Contains(p.Rank):
		return "is on a node that does not answer"
	case f.Dump.Gone.Contains(p.Rank):
		return "is gone"
	case ranks.Stopped.Contains(p.Rank):
		return "is stopped"
	case ranks.InKernel.Contains(p.Rank) && (p.Wchan == "" || p.Wchan == "0"):
		return "is blocked in the kernel (state D)"
	case ranks.InKernel.Contains(p.Rank):
		return "is blocked in the kernel (state D, in " + p.Wchan + ")"
	case ranks.Worked.Contains(p.Rank) && p.State == stack.Sleeping:
		return "is " + where(p) + "; it, or a thread or program beside it, works while others wait"
	case ranks.Worked.Contains(p.Rank):
		return "works " + where(p) + " while others wait"
	case ranks.Outside.Contains(p.Rank):
		return "is outside communication, " + where(p)
	case suspect.Source == evidence.Stacks && f.Blame.Basis == graph.Basis(evidence.Odd):
		return oddReason(f, p)
	}
	return phrase.Suspect(suspect)
}

func oddReason(f judge.Finding, odd stack.Process) string {
	usual, _ := judge.UsualPlace(f.Dump.Groups, f.Programs[odd.Program])
	if where(odd) == usual.Where() {
		return "is " + usual.Where() + " like most, but got there by other calls"
	}
	return "is " + where(odd) + ", while most are " + usual.Where()
}

func where(p stack.Process) string {
	if p.Position == nil {
		return "in an unknown place"
	}
	return stack.Group{Call: p.Position.Call, Frames: p.Position.Frames}.Where()
}
