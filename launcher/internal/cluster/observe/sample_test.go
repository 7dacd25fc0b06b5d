package observe

import (
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/cluster"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
	"rankwatch.example/rankwatch/launcher/internal/node/agent"
	"rankwatch.example/rankwatch/launcher/internal/node/ranks"
)

func TestANodeIsStartingUntilItShowsThatItsTasksHaveBegun(t *testing.T) {
	type stages = map[string]ranks.StepStage
	steps, aRank := []cluster.Step{{Job: "7", Number: "0", Hosts: []string{"n1", "n2"}}}, make(evidence.Processes, 1)
	for name, c := range map[string]struct {
		second agent.Reply
		want   bool
	}{
		"it has ranks":               {agent.Reply{Processes: aRank, Steps: stages{"7.0": ranks.StepPresent}}, false},
		"and a task in set-up":       {agent.Reply{Processes: aRank, Steps: stages{"7.0": ranks.StepSettingUp}}, true},
		"it has only the daemon":     {agent.Reply{Steps: stages{"7.0": ranks.StepPresent}}, true},
		"it shows nothing":           {agent.Reply{}, true},
		"the step has come and gone": {agent.Reply{Steps: stages{"7.1": ranks.StepPresent}}, false},
	} {
		if got := isStarting(steps, map[string]agent.Reply{"n1": {Processes: aRank}, "n2": c.second}); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestADumpEndsEarlyOnlyIfNothingMoreCanShow(t *testing.T) {
	blocked := &stack.Position{Wait: stack.Blocked}
	if needsAnotherLook(stack.Process{Position: blocked, Movement: stack.Still}) {
		t.Error("a rank that stands still in a call needs another look")
	}
	for name, rank := range map[string]stack.Process{
		"unread":          {Movement: stack.Still},
		"outside a call":  {Position: &stack.Position{}, Movement: stack.Still},
		"polling":         {Position: blocked, Movement: stack.Polled},
		"with blind spot": {Position: blocked, Movement: stack.Still, BlindSpot: &stack.BlindSpot{Kind: stack.UnseenTraffic}},
		"between bursts":  {Position: blocked, Movement: stack.Still, MayBeBetweenBursts: true},
	} {
		if !needsAnotherLook(rank) {
			t.Errorf("%s: it needs no other look", name)
		}
	}
}

func TestRanksMayBeWaitingForAGroupOnAnotherNode(t *testing.T) {
	inRanks := ranks.Groups{InRanks: true}
	for name, c := range map[string]struct {
		call   string
		second agent.Reply
		want   bool
	}{
		"more ranks":                {"barrier", agent.Reply{Numbering: "RANK", Groups: inRanks}, false},
		"a task without a group":    {"barrier", agent.Reply{Numbering: "SLURM_PROCID"}, false},
		"a task with one":           {"barrier", agent.Reply{Numbering: "SLURM_PROCID", Groups: inRanks}, true},
		"an engine beside ranks":    {"barrier", agent.Reply{Numbering: "RANK", Groups: ranks.Groups{BesideRanks: true}}, true},
		"the rank is in MPI's call": {"MPI_Recv", agent.Reply{Numbering: "SLURM_PROCID", Groups: inRanks}, false},
	} {
		waiting := evidence.Processes{{Position: &stack.Position{Wait: stack.Blocked, Call: c.call}, Movement: stack.Still}}
		sample, _ := join(map[string]agent.Reply{"n1": {Numbering: "RANK", Processes: waiting}, "n2": c.second}, 0)
		if got := sample.Processes[0].MayGoOn; got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
