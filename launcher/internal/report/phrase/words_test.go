package phrase

import (
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
)

// These are the sentences that are put together from parts. The collectors' own tests check more of them, on real jobs.

var world = evidence.Group{Kind: evidence.MPIPredefined, Name: "MPI_COMM_WORLD"}

func TestTargets(t *testing.T) {
	writer := evidence.Actor{Kind: evidence.ByThread, ID: 812, Name: "writer", Site: stack.Frame{Function: "flush", File: "/src/io.c", Line: 31}}
	rsync := evidence.Actor{Kind: evidence.ByRanksChild, ID: 77, Name: "rsync", Ranks: nodeset.Of(2)}
	split := evidence.Group{Kind: evidence.MPICommunicator, Ordinals: "2.1", MadeBy: "MPI_Comm_split"}
	for want, target := range map[string]evidence.Target{
		"a mutex held by thread 812 (writer) in flush at io.c:31, which waits for mesh.lock, held by pid 77 (rsync), a child of rank 2": {
			Kind: evidence.ForMutex, By: writer, Then: &evidence.Target{Kind: evidence.ForFileLock, Name: "mesh.lock", By: rsync},
		},
		"another thread, which waits for a mutex held by the main thread, which closes the circle": {
			Kind: evidence.ForThread, By: evidence.Actor{Kind: evidence.ByThread},
			Then: &evidence.Target{Kind: evidence.ForMutex, By: evidence.Actor{Kind: evidence.ByMainThread}, Circular: true},
		},
		"a Python queue, and so for thread feeder, which is in MPI_Recv": {
			Kind: evidence.ForUnowned, Name: "a Python queue", By: evidence.Actor{Kind: evidence.ByThread, Name: "feeder", Call: "MPI_Recv"},
		},
		"one of 3 children, such as a child (gzip), which is stopped": {
			Kind: evidence.ForChild, Number: 3, By: evidence.Actor{Kind: evidence.ByChild, Name: "gzip", State: stack.Stopped},
		},
		"a mutex whose owner, thread 9, is gone": {Kind: evidence.ForAbandonedMutex, By: evidence.Actor{Kind: evidence.ByThread, ID: 9}},
		"a mutex whose owner is gone":            {Kind: evidence.ForAbandonedMutex, By: evidence.Actor{Kind: evidence.ByThread}},
		"its standard output, a full pipe (log) whose other end it holds itself": {
			Kind: evidence.ForFullPipe, Name: "log", Stream: evidence.Stdout, By: evidence.Actor{Kind: evidence.BySameProcess},
		},
		"a file system, whose server does not answer":      {Kind: evidence.ForFile, NoAnswer: true},
		"a connection to 10.0.0.2:80 to be accepted on n2": {Kind: evidence.ForConnectionOpen, Name: "10.0.0.2:80", Server: "n2"},
		"a message with any tag on communicator 2.1 (from MPI_Comm_split), or another request of MPI_Waitany": {
			Kind: evidence.ForCall, Name: "MPI_Waitany", Operation: evidence.Operation{Direction: evidence.Receiving, Tag: evidence.Any, Group: split},
		},
		"the delivery of tag 0 on MPI_COMM_WORLD, whose receive is posted": {
			Kind: evidence.ForMatchedCall, Operation: evidence.Operation{Direction: evidence.Sending, Group: world},
		},
		"MPI_Finalize, which all its ranks have entered": {Kind: evidence.ForMatchedCall, Operation: evidence.Operation{Name: "MPI_Finalize"}},
	} {
		if got := Target(&target); got != want {
			t.Errorf("\n got %s\nwant %s", got, want)
		}
	}
}

func TestMismatches(t *testing.T) {
	type party = nodeset.Party[evidence.Operation]
	bcast := func(root int, count int64, ranks ...int) party {
		return party{Call: evidence.Operation{Name: "MPI_Bcast", Root: root, Count: count}, Ranks: nodeset.Of(ranks...)}
	}
	reduce := func(input string, ranks ...int) party {
		return party{Call: evidence.Operation{Name: "reduce", Input: input}, Ranks: nodeset.Of(ranks...)}
	}
	message := func(direction evidence.Direction, tag, rank, peer int) evidence.Party {
		return evidence.Party{Ranks: nodeset.Of(rank), Operation: evidence.Operation{Direction: direction, Tag: tag, Group: world}, Peer: peer}
	}
	torch := evidence.Group{Kind: evidence.ProcessGroup, Name: "1", Description: "mesh"}
	receive, send := message(evidence.Receiving, 7, 0, 1), message(evidence.Sending, 8, 1, 0)
	for want, fault := range map[string]evidence.Fault{
		"rank 2 called MPI_Bcast with root 1 where the others called MPI_Bcast with root 0, as collective call #3 on MPI_COMM_WORLD": evidence.Disagreement(
			world, 3, []party{bcast(1, 4, 2), bcast(0, 4, 0, 1)}),
		"the ranks disagree in collective call #3 on MPI_COMM_WORLD: MPI_Bcast with a count of 4 on rank 0; MPI_Bcast with a count of 5 on rank 1": evidence.Disagreement(
			world, 3, []party{bcast(0, 4, 0), bcast(0, 5, 1)}),
		"ranks disagree on collective #3 of process group 1 [mesh]: reduce of a on rank 0; reduce of b on rank 1; reduce of c on rank 2; reduce on rank 3; and others": evidence.Disagreement(
			torch, 3, []party{reduce("a", 0), reduce("b", 1), reduce("c", 2), reduce("", 3), reduce("e", 4)}),
		"rank 0 waits for tag 7 on MPI_COMM_WORLD from rank 1, but rank 1 sent tag 8 on MPI_COMM_WORLD to rank 0": {
			Reason: evidence.StrayBoth, Parties: []evidence.Party{receive, send},
		},
		"rank 0 waits for rank 1 to send tag 7 on MPI_COMM_WORLD, but rank 1 has called MPI_Finalize; rank 0 has no receive for tag 8 on MPI_COMM_WORLD, which rank 1 sent": {
			Reason: evidence.PeerFinalized, Parties: []evidence.Party{receive}, Unreceived: &send,
		},
	} {
		if got := Fault(fault); got != want {
			t.Errorf("\n got %s\nwant %s", got, want)
		}
	}
}
