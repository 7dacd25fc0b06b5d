package phrase

import (
	"fmt"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
)

// Fault is a whole sentence: who is at fault, and why.
func Fault(f evidence.Fault) string {
	subject := nodeset.CompressHosts(f.Nodes)
	if !f.Ranks.Empty() {
		subject = f.Ranks.Named() + around(" on ", subject, "")
	}
	return around("", text.Printable(subject), " ") + Reason(f)
}

// Reason follows "rank 3 on n2" or, without ranks, "n2". With neither ranks nor nodes it is a sentence of its own.
func Reason(f evidence.Fault) string { return text.Printable(reason(f) + unreceived(f.Unreceived)) }

// plainReasons need no more than their constant.
var plainReasons = map[evidence.Reason]string{
	"":                            "",
	evidence.NamedInError:         "is named in the error",
	evidence.NamedNearError:       "is named in or next to this error",
	evidence.NamedAsSilent:        "is named as the rank that did not answer",
	evidence.FailedWithError:      "failed with this error",
	evidence.ReportedError:        "reported this error",
	evidence.EndedAfterError:      "ended after this error, while the launcher had to stop the others",
	evidence.FailedFirst:          "failed first, by the launcher's account",
	evidence.FailedFirstOnItsNode: "failed first, by the launcher's account; this is its local rank, as the log shows no second node",
	evidence.AloneToFail:          "is the only rank that reports a failure of its own",
	evidence.AloneToGiveUp:        "is the only rank that gave up, and its node reported this error",
	evidence.OnlyNodeToFail:       "is the only node on which a process is reported to have failed",
	evidence.ShutsDownEarly:       "is shutting down while the others still communicate",
	evidence.ShortOfFence:         "has not reached the launcher's fence, in which the others wait",
	evidence.SilentToNCCL:         "does not answer NCCL",
}

func reason(f evidence.Fault) string {
	// A damaged file may lack the parties that its reason should have.
	var parties [2]evidence.Party
	copy(parties[:], f.Parties)
	first, second := parties[0], parties[1]

	switch f.Reason {
	case evidence.AheadOfOthers:
		return "is ahead of the other ranks, which wait in " + operation(f.Operation)
	case evidence.BehindOthers:
		return "is behind the other ranks, in " + operation(f.Operation)
	case evidence.CollectivesDiffer:
		return differentCollectives(f, first.Operation, second.Operation)
	case evidence.CalledInstead:
		return "called " + operation(first.Operation) + " where the others called " + operation(second.Operation)
	case evidence.WaitForEachOther:
		return fmt.Sprintf("ranks %s and %s wait for each other: one in %s, the other in %s",
			first.Ranks, second.Ranks, operation(first.Operation), operation(second.Operation))
	case evidence.WaitInCircle:
		return "the ranks wait for each other in a circle: " + circle(f.Parties, f.Count)
	case evidence.PeerFinalized:
		return fmt.Sprintf("%s waits for %s, but rank %d has called MPI_Finalize", first.Ranks.Named(), peersPart(first), first.Peer)
	case evidence.OneMessageTooMany:
		return fmt.Sprintf("waits in %s for %s, one message more than the program's other ranks exchange", first.Operation.Name, peersPart(first))
	case evidence.LeftMessageOut:
		return fmt.Sprintf("went on and did not %s the message with %s for which %s waits",
			peersVerb(first.Operation), label(first.Operation), first.Ranks.Named())
	case evidence.StraySend:
		return sent(second) + ", which nobody receives, while " + first.Ranks.Named() + " " + awaits(first)
	case evidence.StrayReceive:
		return awaits(first) + ", which nobody sends, while " + second.Ranks.Named() + " " + sent(second)
	case evidence.StrayBoth:
		return first.Ranks.Named() + " " + awaits(first) + ", but " + second.Ranks.Named() + " " + sent(second)
	case evidence.ErrorInGroup:
		words := fmt.Sprintf("had %q in %s, which finishes no call after that", f.Name, group(f.Operation.Group))
		if f.Ranks.Empty() {
			return "some ranks " + words
		}
		return words
	case evidence.GPUInTrouble:
		return gpuFault(f)
	case evidence.PortDown:
		return "has connections on the adapter port " + f.Name + ", which is down"
	}
	if words, known := plainReasons[f.Reason]; known {
		return words
	}
	return "is at fault, for the reason " + unknown(f.Reason)
}
