package collect

import (
	"context"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/node/links"
)

// These are how long a connection that looks dead is watched. With NCCL's usual setting, an
// adapter counts a lost packet every 4.3 seconds. A person waits for a dump.
const linkWatchAtDump, linkWatchWhenStuck = 2 * time.Second, 5 * time.Second

// deadLinks finds connections between the job's nodes on which sent data never arrives.
func deadLinks() Collector {
	return define(evidence.Network, []Occasion{AtDump, WhenStuck}, gatherLinks,
		func(byNode map[string]links.Facts, job Job) evidence.Observation {
			return evidence.Observation{DeadLinks: links.Join(byNode, job.Silent)}
		})
}

func gatherLinks(ctx context.Context, node Node) *links.Facts {
	if len(node.Found.Ranks) == 0 {
		return nil
	}
	watch := linkWatchAtDump
	if node.Occasion == WhenStuck {
		watch = linkWatchWhenStuck
	}
	return new(links.Inspect(ctx, node.Found.Processes(), watch))
}
