package phrase

import (
	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/judge/graph"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
)

// Suspect follows "rank 3 on n2" with why it is blamed.
func Suspect(suspect graph.Suspect) string {
	switch {
	case suspect.Fault != nil:
		return Reason(*suspect.Fault)
	case suspect.Wait == nil:
		return "is at fault in a like way"
	case suspect.InCircle:
		return "waits for " + Target(suspect.Wait.Target) + ", while the others wait for it"
	}
	return waitedFor(*suspect.Wait)
}

// waitedFor says what the ranks that a wait is for have failed to do.
func waitedFor(wait evidence.Wait) string {
	var awaited evidence.Target
	if wait.Target != nil {
		awaited = *wait.Target
	}
	switch {
	case awaited.Kind == evidence.ForTimedOutCall:
		return "reported no timeout, so it probably never reached the call"
	case wait.Kind == job.WaitCollective:
		return "never entered " + Target(wait.Target)
	case wait.Unmatched && awaited.Operation.Direction == evidence.Sending:
		return "has posted no receive for " + text.Printable(label(awaited.Operation))
	case wait.Unmatched:
		return "has not sent the message with " + text.Printable(label(awaited.Operation))
	}
	return "keeps " + wait.Ranks.Named() + " waiting for " + Target(wait.Target)
}
