package phrase

import (
	"fmt"
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
)

// differentCollectives words a call on which a group disagrees. most is that of the largest party, and odd that of the next.
func differentCollectives(f evidence.Fault, most, odd evidence.Operation) string {
	which := fmt.Sprintf("collective #%d of %s", f.Operation.Number, group(f.Operation.Group))
	outvoted, undecided, count := "differs from most on ", "ranks disagree on ", f.Count
	if ofMPI(f.Operation.Group) {
		which = fmt.Sprintf("collective call #%d on %s", f.Operation.Number, group(f.Operation.Group))
		outvoted, undecided = "differs from most in ", "the ranks disagree in "
	}
	if !f.Ranks.Empty() && count == 2 {
		return fmt.Sprintf("called %s where the others called %s, as %s", against(odd, most), against(most, odd), which)
	}
	calls := list(f.Parties, count, func(party evidence.Party) string {
		if party.Operation == most {
			return against(most, odd)
		}
		return against(party.Operation, most)
	})
	if f.Ranks.Empty() {
		return undecided + which + ": " + calls
	}
	return outvoted + which + ": " + calls
}

// against describes a call with just enough to tell it from another.
func against(o, other evidence.Operation) string {
	switch {
	case o.Name == other.Name && o.Root != other.Root:
		return fmt.Sprintf("%s with root %d", o.Name, o.Root)
	case o.Name == other.Name && o.Count != other.Count:
		return fmt.Sprintf("%s with a count of %d", o.Name, o.Count)
	}
	return o.Name + around(" of ", o.Input, "")
}

func circle(steps []evidence.Party, count int) string {
	const maxShown = 3
	var parts []string
	for _, step := range steps[:min(len(steps), maxShown)] {
		parts = append(parts, step.Ranks.Named()+" for "+peersPart(step))
	}
	if count > len(parts) {
		parts = append(parts, fmt.Sprintf("and %d more", count-len(parts)))
	}
	return strings.Join(parts, "; ")
}

// peersPart follows "waits for": "rank 2 to send tag 7 on MPI_COMM_WORLD".
func peersPart(p evidence.Party) string {
	if p.Operation.Direction == "" {
		return peer(p) + " to enter " + operation(p.Operation)
	}
	return peer(p) + " to " + peersVerb(p.Operation) + " " + label(p.Operation)
}

func peersVerb(o evidence.Operation) string {
	if o.Direction == evidence.Sending {
		return "receive"
	}
	return "send"
}

func peer(p evidence.Party) string {
	if p.AnyPeer {
		return "any rank"
	}
	return fmt.Sprint("rank ", p.Peer)
}

func sent(p evidence.Party) string { return "sent " + label(p.Operation) + " to " + peer(p) }

func awaits(p evidence.Party) string { return "waits for " + label(p.Operation) + " from " + peer(p) }

func unreceived(send *evidence.Party) string {
	if send == nil {
		return ""
	}
	return fmt.Sprintf("; %s has no receive for %s, which %s sent", peer(*send), label(send.Operation), send.Ranks.Named())
}
