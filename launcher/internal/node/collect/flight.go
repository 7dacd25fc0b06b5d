package collect

import (
	"context"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/evidence/flight"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/node/ranks"
)

// maxRecordSpread is how far apart the records of one failure can be written. An
// older one is of workers that the launcher has since restarted.
const maxRecordSpread = 2 * time.Minute

// flightFacts is the records of one node's ranks.
type flightFacts struct {
	Records []flight.Record
	// Written holds the time of each record.
	Written []time.Time
	// KeptIn is the folder to which the files were copied.
	KeptIn string
	// LeftAt is the path of one of the files that had to stay on the node.
	LeftAt string
}

func flightRecords() Collector {
	return define(evidence.FlightRecorder, []Occasion{WhenStuck, Again, AfterFailure}, gatherFlight, readFlight)
}

func gatherFlight(ctx context.Context, node Node) *flightFacts {
	var files []flight.File
	if node.Occasion == AfterFailure {
		// The ranks are gone, but this process has inherited the variables that the user exported.
		env := job.ParseEnv(os.Environ())
		files = flight.Left(node.Scratch, env, node.Started)
		if node.DefaultRecords {
			// Every node sees the home folder, so the launcher's reads it for all.
			files = append(files, flight.LeftByDefault(env, node.Started, node.Writes.LauncherOn == ranks.Identity())...)
		}
	} else {
		var asked []flight.Rank
		for _, rank := range node.Found.Ranks {
			asked = append(asked, flight.Rank{PID: rank.PID, Number: rank.Number, Env: rank.Env})
		}
		files = flight.Ask(ctx, node.Scratch, asked)
	}
	if len(files) == 0 {
		return nil
	}
	var facts flightFacts
	for _, file := range files {
		if file.Record != nil {
			facts.Records, facts.Written = append(facts.Records, *file.Record), append(facts.Written, file.Written)
		}
		facts.keep(file, node.Question)
	}
	return &facts
}

// keep puts a file into the run folder. Where this node cannot see that folder, a record that
// PyTorch wrote by itself stays on the node, as it would have without rankwatch.
func (f *flightFacts) keep(file flight.File, question Question) {
	kept := question.Keep != "" && file.Keep(question.Keep) == nil
	if kept {
		f.KeptIn = question.Keep
	}
	switch {
	case !file.Temporary:
	case kept || question.Occasion != AfterFailure:
		os.Remove(file.Path)
	default:
		if path, err := file.SetAside(); err == nil {
			f.LeftAt = path
		}
	}
}

func readFlight(byNode map[string]flightFacts, whole Job) evidence.Observation {
	var newest time.Time
	for _, facts := range byNode {
		for _, written := range facts.Written {
			if written.After(newest) {
				newest = written
			}
		}
	}
	var records []flight.Record
	var keptIn, leftAt string
	var leftOn []string
	for _, name := range slices.Sorted(maps.Keys(byNode)) {
		facts := byNode[name]
		for i := range min(len(facts.Records), len(facts.Written)) {
			if newest.Sub(facts.Written[i]) <= maxRecordSpread {
				records = append(records, facts.Records[i])
			}
		}
		if facts.KeptIn != "" {
			keptIn = facts.KeptIn
		}
		if facts.LeftAt != "" {
			leftAt, leftOn = facts.LeftAt, append(leftOn, name)
		}
	}
	moved := false
	if whole.Later != nil {
		var later []flight.Record
		for _, facts := range factsOf[flightFacts](evidence.FlightRecorder, whole.Later) {
			later = append(later, facts.Records...)
		}
		records, moved = flight.Confirm(records, later)
	}
	observation := flight.Observe(records, whole.WorldSize)
	observation.Moved = moved
	if keptIn != "" {
		observation.Notes = append(observation.Notes, evidence.Note{Kind: evidence.RecordsKept, Name: keptIn})
	}
	if leftAt != "" {
		observation.Notes = append(observation.Notes, evidence.Note{Kind: evidence.RecordsLeft, Nodes: leftOn, Name: strings.TrimRight(leftAt, "0123456789")})
	}
	return observation
}
