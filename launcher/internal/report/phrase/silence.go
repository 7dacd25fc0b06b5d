package phrase

import (
	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
)

var lifeSigns = map[evidence.LifeSign]string{
	evidence.ConnectionsOpen:   "answers on the network, and the job's connections to it are open",
	evidence.AnswersRanks:      "still answers on the network that the ranks use",
	evidence.AnswersPings:      "answers on the network",
	evidence.SchedulerGaveUp:   "is down, says the scheduler",
	evidence.ConnectionsClosed: "has closed all of the job's connections, and its daemon is gone",
	evidence.AnswersNothing:    "does not answer on the network",
}

// Silence says why a node gave no answer, and what shows it to be dead or alive.
func Silence(s evidence.Silence) string {
	words := s.Error
	if s.Sign != "" {
		words += "; it " + lookUp(lifeSigns, s.Sign) + around(": ", s.SchedulersReason, "")
	}
	return text.Printable(words)
}
