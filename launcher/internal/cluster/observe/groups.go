package observe

import (
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
	"rankwatch.example/rankwatch/launcher/internal/node/agent"
	"rankwatch.example/rankwatch/launcher/internal/node/ranks"
)

// hasOtherGroup reports whether the job has a program that is in a process group, and is not sampled as a rank.
// Trainers may share a group with an inference server, and wait for it there.
func hasOtherGroup(replies map[string]agent.Reply, numbering ranks.Numbering) bool {
	for _, reply := range replies {
		if reply.Groups.BesideRanks || reply.Groups.InRanks && reply.Numbering != numbering {
			return true
		}
	}
	return false
}

// allowForOtherGroup gives a blind spot to the ranks that may be waiting for such a program.
func allowForOtherGroup(processes []stack.Process) {
	for i, p := range processes {
		if p.Movement == stack.Still && !p.MayGoOn && p.Position.MayAwaitGroup() {
			processes[i].BlindSpot, processes[i].MayGoOn = &stack.BlindSpot{Kind: stack.UnseenGroup}, true
		}
	}
}
