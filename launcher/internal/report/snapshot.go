package report

import (
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
	"rankwatch.example/rankwatch/launcher/internal/report/phrase"
)

// Snapshot returns the stacks of a sample in the form in which they are saved for people.
func Snapshot(sample evidence.Sample) stack.Snapshot {
	return stack.Snapshot{Processes: sample.Processes, Unreachable: Silences(sample.Unreachable), Notes: sample.Notes, Unnumbered: sample.Unnumbered}
}

// Silences says of each node why it gave no answer.
func Silences(byNode map[string]evidence.Silence) map[string]string {
	reasons := map[string]string{}
	for node, silence := range byNode {
		reasons[node] = phrase.Silence(silence)
	}
	return reasons
}
