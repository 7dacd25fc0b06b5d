package phrase

import (
	"fmt"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
)

// Link names the ends of a dead link, and what shows it to be dead.
func Link(l evidence.Link) string {
	return text.Printable("from " + l.From + around(" to ", l.To, "") + ": " + linkSign(l))
}

func linkSign(l evidence.Link) string {
	switch l.Sign {
	case evidence.DataUnacknowledged:
		return fmt.Sprintf("%s to %s unacknowledged after %d tries", text.Count(l.Bytes, "byte"), l.Address, l.Tries)
	case evidence.ProbesUnanswered:
		return fmt.Sprintf("no answer from %s to %d probes", l.Address, l.Tries)
	case evidence.ConnectUnanswered:
		return fmt.Sprintf("no answer from %s after %d tries to connect", l.Address, l.Tries)
	case evidence.QueuePairFailed:
		return fmt.Sprintf("a queue pair on %s has failed, and the port has counted %s", l.Port, l.Counter)
	case evidence.QueuePairFrozen:
		return fmt.Sprintf("a queue pair on %s is frozen, and %s rises", l.Port, l.Counter)
	}
	return unknown(l.Sign)
}
