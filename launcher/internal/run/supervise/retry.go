package supervise

import (
	"cmp"
	"context"
	"slices"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/cluster/observe"
	"rankwatch.example/rankwatch/launcher/internal/node/collect"
	"rankwatch.example/rankwatch/launcher/internal/plan/argv"
	"rankwatch.example/rankwatch/launcher/internal/report"
	"rankwatch.example/rankwatch/launcher/internal/run/hooks"
	"rankwatch.example/rankwatch/launcher/internal/run/policy"
	"rankwatch.example/rankwatch/launcher/internal/run/prepare"
)

// failure is what is known of a failed attempt without asking anyone.
func (a *attempt) failure() policy.Failure {
	entry := a.entry()
	return policy.Failure{
		Number: entry.Number, Finding: a.finding, Watch: a.job.Watch, Chosen: a.chosen, Trial: a.Trial, Cancelled: a.cancelled(),
		HasLibrary:  len(a.job.Facts.Libraries) > 0,
		LeavesFiles: a.launch.LeavesScratch || a.job.Uses("nccl", "rccl", "nvshmem", "pytorch"),
		WithCure:    a.keepsCure, AfterDeadlock: a.turn.AfterDeadlock,
		Worked: cmp.Or(a.stillSince, a.facts.Exit.Time).Sub(entry.Started),
	}
}

// gather adds the facts that the policy needs to decide on another attempt.
func (a *attempt) gather(failure policy.Failure) policy.Failure {
	needs := failure.Needs()
	if needs.Network {
		a.machine.learnNetwork(a.job)
	}
	if needs.Cures {
		failure.Cures = a.job.Offers(prepare.Failure{
			Finding: a.finding, Number: failure.Number, Tried: a.tried, Insisted: a.chosen != policy.NoChoice,
		})
	}
	if needs.Allocation {
		allocation := a.machine.allocation(a.job)
		failure.Nodes = a.nodesOf(allocation)
		end := cmp.Or(allocation.End(), a.policy.Ends())
		// An allocation that the launcher made itself is made anew for the next attempt.
		if !end.IsZero() && a.record.JobID != "" {
			failure.HasDeadline, failure.TimeLeft = true, time.Until(end)
		}
	}
	failure.Obstacle = cmp.Or(a.leftOver(), a.machine.RerunObstacle(), a.job.ResumeObstacle())
	failure.Cancelled = a.cancelled()
	return failure
}

func (a *attempt) nodesOf(allocation observe.Place) policy.Nodes {
	nodes := policy.Nodes{
		CanExclude:    a.job.Launch.Deliver(argv.Delivery{Exclude: slices.Concat(a.turn.Exclude, a.finding.BadNodes)}).Excluded,
		AllocatesAnew: a.record.JobID == "" && a.job.Launch.Allocates(),
		Excluded:      a.turn.Exclude,
		Needed:        int(a.job.Facts.Scale.Nodes),
	}
	for _, node := range allocation.Nodes {
		nodes.Allocated = append(nodes.Allocated, node.Name)
	}
	return nodes
}

// leftOver says that processes of the attempt may have outlived it.
func (a *attempt) leftOver() error {
	a.survivors.Silent = policy.MayStillRun(a.survivors.Silent, a.finding)
	err := a.survivors.Err()
	if err != nil {
		a.warn(err.Error())
	}
	return err
}

// clearTheWay takes the steps before a retry, any of which may yet stop it. The job's output is
// taken back last, so that a retry that does not happen leaves it as it is.
func (a *attempt) clearTheWay(failure policy.Failure, decision policy.Decision) (policy.Failure, policy.Decision) {
	if !a.entry().Ended {
		a.clearSurvivors()
		failure.Finding, failure.Cancelled = a.finding, a.cancelled()
		decision = policy.Decide(failure)
		if decision.Refusal != "" {
			return failure, decision
		}
	}
	steps := []func() error{
		a.leftOver,
		func() error {
			a.entry().Next = report.Decision(failure, decision)
			a.saveAttempt()
			return a.runHook(hooks.Retry, *a.entry(), decision.Next(a.turn.Fallback))
		},
		func() error { return a.files.Rewind(a.ownFolder(), a.job.Launch.Outputs) },
		func() error { return a.machine.RewindOutput(a.ownFolder()) },
	}
	for _, step := range steps {
		failure.Obstacle = step()
		switch {
		case a.cancelled():
			return failure, policy.Decision{Refusal: policy.WasCancelled}
		case failure.Obstacle != nil:
			return failure, policy.Decision{Refusal: policy.Obstructed}
		}
	}
	return failure, decision
}

// clearSurvivors ends the processes that outlived a crashed attempt, and looks for what they saved as they ended.
func (a *attempt) clearSurvivors() {
	a.survivors = a.observer.Clear(context.Background(), a.job.Facts.Env)
	for _, observation := range a.observer.CollectAfter(context.Background(), a.job.Facts.Env, a.question(collect.AfterFailure), true) {
		if observation.Written != nil {
			a.facts.AtEnd = append(a.facts.AtEnd, observation)
		}
	}
	a.entry().FilesWritten = a.judge().Rerun.Written.Files
}
