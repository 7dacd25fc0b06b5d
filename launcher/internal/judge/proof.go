package judge

import (
	"slices"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/judge/graph"
	"rankwatch.example/rankwatch/launcher/internal/judge/logs"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
)

// Proof is why a job that stands still cannot go on.
type Proof string

// The proofs. One sample can show the first three; the others take a dump or the job's output.
const (
	RankGone    Proof = "rank-gone"
	RankStopped Proof = "rank-stopped"
	AllWait     Proof = "all-wait"
	HangMessage Proof = "hang-message"
	NoRelease   Proof = "no-release"
	Broken      Proof = "broken"
	CallsDiffer Proof = "calls-differ"
	AllHeld     Proof = "all-held"
)

// prove raises a likely hang to a proven one where the dump or the output rules out that it goes on.
func (f *Finding) prove() Status {
	status := f.Status
	// A rank in MPI-IO is in communication by its stack, but the kernel shows that it waits for a file.
	notAllHeld := status.Proof == AllWait && !f.free().Empty()
	if notAllHeld || status.Pause > f.stillFor() {
		status.Certainty, status.Proof = job.Likely, ""
	}
	switch {
	case f.Rule == Succeeded || f.Rule == SlowTransport:
		if status.Certainty != "" {
			status.Certainty, status.Proof = job.Likely, "" // it did go on
		}
	case status.Certainty == job.Likely:
		status.Proof = f.proof()
		if status.Proof != "" {
			status.Certainty = job.Proven
		}
	case status.Certainty == "" && !status.Verdict.Healthy():
		// Stacks from one moment, or a timeout, show a hang without showing that it would have lasted.
		pasted := f.Evidence.Stage == evidence.FromFiles && !f.Ranks.Waiting.Empty()
		if pasted || f.Class.IsHang() && f.Evidence.Stage != evidence.GivenUp {
			status.Certainty = job.Likely
		}
	}
	return status
}

func (f *Finding) proof() Proof {
	faults := func(kinds ...evidence.FaultKind) bool {
		return slices.ContainsFunc(f.Graph.FaultsOf(kinds...), func(fault graph.Fault) bool {
			// A rank that has finished its work and exited does not answer either.
			hasLeft := fault.Kind == evidence.Silent && !nodeset.Overlap(fault.Ranks, f.Ranks.All)
			return !fault.Undated && !fault.MaybeUnused && !hasLeft
		})
	}
	hopeless := f.Graph.Waiting(func(w graph.Wait) bool { return w.Hopeless })
	switch {
	case f.Verdict == job.Polling || outOfSight(f.Dump.Sample):
		return ""
	case f.saysItHangs():
		return HangMessage
	case !f.Verdict.Stuck():
		return ""
	case f.Verdict == job.Lost && f.Log.Death != logs.NoDeath:
		return RankGone
	case f.Verdict == job.Lost && graph.Abandoned(f.Dump.Observations, f.Dump.Gone):
		return RankGone
	case !hopeless.Empty():
		return NoRelease
	case len(f.DeadLinks) > 0 || faults(evidence.Silent, evidence.LibraryError, evidence.BrokenGPU, evidence.BrokenNode):
		return Broken
	case f.Verdict == job.Deadlock && faults(evidence.Mismatch):
		return CallsDiffer
	case f.Dump.WorldSize > 0 && f.free().Empty():
		return AllHeld
	}
	return ""
}

// free returns the ranks that something outside the job's own ranks may yet set going.
func (f *Finding) free() nodeset.Set {
	inKernel := f.Graph.Waiting(func(w graph.Wait) bool { return w.Source == evidence.Kernel && !w.BehindCommunication })
	inCommunication := f.Ranks.Waiting.Minus(nodeset.Union(f.Ranks.OnDevice, f.Ranks.Unwatched, inKernel))
	// A rank that only enqueued a collective on its GPU and now sleeps is not held by it.
	forPeers := f.awaitPeers().Within(f.Ranks.Waiting).Minus(inKernel)
	forLocks := f.Graph.Waiting(func(w graph.Wait) bool { return w.NeedsThem && !w.For.Empty() })
	free := f.Ranks.All.Minus(nodeset.Union(inCommunication, forPeers, forLocks))
	if f.matched() {
		// Every GPU is known to have reached the collective, so it is no long kernel that holds them.
		free = free.Minus(f.Ranks.OnDevice.Minus(f.Ranks.Unwatched))
	}
	return nodeset.Union(free, f.Ranks.MayGoOn, f.Pausing())
}

// Pausing returns the ranks that may not have had their next try since the job came to stand still.
func (f *Finding) Pausing() nodeset.Set {
	return ranksBy(f.Dump.Processes, func(p stack.Process) bool { return p.Pause > f.stillFor() })[true]
}

func (f *Finding) stillFor() time.Duration { return max(f.Dump.StillFor, f.Dump.Watched) }

// awaitPeers returns the ranks whose library records that they wait for a call that a peer has not made.
func (f *Finding) awaitPeers() nodeset.Set {
	return f.Graph.Waiting(func(w graph.Wait) bool {
		return w.Recorded() && w.Source != evidence.Output && w.Kind.Communicates() && !w.For.Empty()
	})
}

// matched reports whether a source shows that every call has its counterpart.
func (f *Finding) matched() bool {
	return slices.ContainsFunc(f.Observations, func(o evidence.Observation) bool { return o.Matched })
}
