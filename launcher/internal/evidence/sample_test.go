package evidence

import (
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/model/stack"
)

func TestADumpKeepsOnePositionForRanksThatStandExactlyAlike(t *testing.T) {
	at := func(wait stack.Wait, call string, line int) stack.Process {
		return stack.Process{Position: &stack.Position{Wait: wait, Call: call, Frames: []stack.Frame{{Function: "main", Line: line}}}}
	}
	ranks := NewDump(Sample{Processes: Processes{
		at(stack.Blocked, "MPI_Recv", 7), {}, at(stack.Blocked, "MPI_Recv", 7),
		at(stack.Blocked, "MPI_Recv", 8), at(stack.Blocked, "MPI_Send", 7), at(stack.Polling, "MPI_Recv", 7),
	}}).Processes
	for i, rank := range ranks {
		if shares := rank.Position == ranks[0].Position; shares != (i == 0 || i == 2) {
			t.Errorf("rank %d stands at %+v, and shares the first one's position: %v", i, rank.Position, shares)
		}
	}
}
