package judge

import (
	"time"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
)

// Status is whether a job is stuck, and how sure that is.
type Status struct {
	Verdict   job.Verdict
	Certainty job.Certainty
	// Proof is empty unless the certainty is proven.
	Proof Proof
	// Pause is set where a sample's proof holds only once the job has stood still for this long,
	// since a rank rests between tries and its next one may succeed.
	Pause time.Duration
}

// StatusOf gives the status that one sample shows by itself. The watch goes by it between dumps.
func StatusOf(sample evidence.Sample) Status { return sortRanks(sample.Processes).status(sample) }

// outOfSight reports whether some ranks may be at work where the sample could not look.
func outOfSight(s evidence.Sample) bool {
	silentNodes := len(s.Unreachable) > len(s.Down) || s.SchedulerError != ""
	return !s.Unseen.Empty() || s.WorldSize == 0 && silentNodes
}

// status takes the first case that fits: one rank that moves keeps the whole job.
func (r Ranks) status(s evidence.Sample) Status {
	likely := func(verdict job.Verdict) Status { return Status{Verdict: verdict, Certainty: job.Likely} }
	proven := func(verdict job.Verdict, proof Proof) Status {
		return Status{Verdict: verdict, Certainty: job.Proven, Proof: proof}
	}
	afterPause := func(status Status) Status {
		for _, p := range s.Processes {
			status.Pause = max(status.Pause, p.Pause)
		}
		return status
	}
	// A rank may leave MPI_Finalize before the others do.
	lost := !s.Stranded.Empty() || !s.Gone.Empty() && !r.Finishing.Equal(r.All)
	// Polling may be healthy, but not for a peer that cannot answer.
	peerIsSilent := !s.Gone.Empty() || !s.Stranded.Empty() || !r.Stopped.Empty()
	switch {
	case !r.Advanced.Empty():
		return Status{Verdict: job.Progress}
	case !r.Worked.Empty():
		return Status{Verdict: job.Busy}
	case r.All.Empty(), !r.InDebugger.Empty(), !r.Unmeasured.Empty(), !r.Unreadable.Empty():
		return Status{Verdict: job.Unknown}
	case !r.Polled.Empty() && (outOfSight(s) || !peerIsSilent):
		return likely(job.Polling)
	case outOfSight(s) && r.Waiting.Empty():
		return Status{Verdict: job.Unknown}
	case outOfSight(s):
		return likely(job.Unknown)
	case r.Stopped.Equal(r.All):
		return Status{Verdict: job.Idle} // suspended as a whole, and not of its own accord
	case r.Waiting.Empty():
		return likely(job.Idle)
	case s.Unnumbered:
		return likely(job.Unknown)
	// Ranks that never communicate end one by one, while the last of them run long kernels.
	case lost && s.Stranded.Empty() && r.OnDevice.Equal(r.Waiting):
		return likely(job.Lost)
	// A rank may have left because its work was done, while the others wait for one that is only late.
	case lost && s.Stranded.Empty() && r.Stopped.Empty() && !nodeset.Union(r.Outside, r.InKernel, r.MayGoOn).Empty():
		return likely(job.Lost)
	case lost && s.Stranded.Empty() && r.Stopped.Empty():
		return afterPause(proven(job.Lost, RankGone))
	case lost:
		return proven(job.Lost, RankGone)
	case !r.Stopped.Empty():
		return proven(job.Stalled, RankStopped)
	case !r.Outside.Empty() || !r.InKernel.Empty():
		return likely(job.Stalled)
	case s.WorldSize == 0 || !r.OnDevice.Empty() || !r.Unwatched.Empty():
		return likely(job.Deadlock)
	}
	return afterPause(proven(job.Deadlock, AllWait))
}
