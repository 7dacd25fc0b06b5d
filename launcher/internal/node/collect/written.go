package collect

import (
	"context"
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/node/written"
)

// filesWritten lists the files that a rerun would overwrite or append to.
func filesWritten() Collector {
	return define(evidence.Files, []Occasion{BeforeEnd, AfterFailure}, gatherWritten, readWritten)
}

func gatherWritten(ctx context.Context, node Node) *written.Facts {
	if node.Writes.Started.IsZero() {
		return nil
	}
	return written.Gather(ctx, written.Attempt{
		Account: node.Writes, Directory: node.Directory, Command: node.Command, Ignored: node.Ignored,
		Scratch: node.Scratch, Found: node.Found, Alive: node.Occasion == BeforeEnd,
	})
}

func readWritten(byNode map[string]written.Facts, job Job) evidence.Observation {
	// A node may have answered without these facts, if they took too long.
	silent := slices.Clone(job.Silent)
	for node := range job.Layout {
		if _, answered := byNode[node]; !answered {
			silent = append(silent, node)
		}
	}
	slices.Sort(silent)
	return evidence.Observation{Written: new(written.Decide(byNode, job.WorldSize, slices.Compact(silent)))}
}
