package report

import (
	"fmt"
	"strings"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/model/record"
)

// This file words what rankwatch adds to a launch, and what it could not add.

// Purpose is why rankwatch sets a variable of its own accord.
type Purpose int

// The purposes.
const (
	AskLibraries Purpose = iota
	AllowDumps
	RecordCalls
)

var purposeWords = map[Purpose]string{
	AskLibraries: "ask NCCL and PyTorch at a hang",
	AllowDumps:   "allow stack dumps under Yama",
	RecordCalls:  "record MPI calls",
}

func inWords(purposes []Purpose) string {
	var words []string
	for _, purpose := range purposes {
		words = append(words, purposeWords[purpose])
	}
	return strings.Join(words, " and ")
}

// Origin says where such a variable comes from.
func Origin(purposes ...Purpose) string { return "rankwatch, to " + inWords(purposes) }

const (
	shareCache   = "; point XDG_CACHE_HOME at a folder that every node sees"
	timeoutsStay = "PyTorch's timeouts stay as they are: "
)

// CannotPreload says that the libraries for some purposes could not be written.
func CannotPreload(purposes []Purpose, err error) string {
	return "cannot " + inWords(purposes) + ": " + err.Error() + shareCache
}

// TimeoutHookNotWritten says that the hook which sets PyTorch's timeouts could not be written.
func TimeoutHookNotWritten(err error) string { return timeoutsStay + err.Error() + shareCache }

// TimeoutHookDefeated says that the command keeps that hook from running.
func TimeoutHookDefeated(reason string) string { return timeoutsStay + reason }

// NoRetryAhead warns at the launch of what will stand in the way of a retry.
func NoRetryAhead(obstacle error) string { return "there will be no retry: " + obstacle.Error() }

// RememberedCure is what a run tells of the cure that it starts with.
type RememberedCure struct {
	ID       string
	Fallback record.Fallback
	// History, Cost and Warning are as rankwatch cures list shows them.
	History, Cost, Warning string
	Lapses                 time.Time
}

// StartingWithCure says that the job starts with a remembered cure, what that costs, and how to undo it.
func StartingWithCure(cure RememberedCure) string {
	line := fmt.Sprintf("starting with the remembered cure %s: %s (cost: %s; %s; until %s); to undo, run rankwatch cures forget %s, or use --no-cures",
		cure.Fallback.Name, cure.Fallback.Effect(), cure.Cost, cure.History, cure.Lapses.Format(time.DateOnly), cure.ID)
	if cure.Fallback.Warning != "" {
		line += "; " + Warning(cure.Fallback.Warning)
	}
	if cure.Warning != "" {
		line += "; " + Warning("without it, "+cure.Warning)
	}
	return line
}
