// Package links finds connections between a job's nodes on which sent data never arrives.
//
// Inspect runs on each node, and reports what goes unanswered there, over TCP and over RDMA. No
// node can tell by itself whose the far end is. Join does that, from all nodes' answers.
package links

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/node/network"
)

// readInterval is the time between two readings of something that may be dead.
const readInterval = 250 * time.Millisecond

// Facts is what one node shows.
type Facts struct {
	Addresses  []netip.Addr `json:",omitempty"`
	Unanswered []Unanswered `json:",omitempty"`
	// Overflowing are the ports that drop new connections because their program is slow to accept them.
	Overflowing []uint16  `json:",omitempty"`
	Adapters    []Adapter `json:",omitempty"`
}

// Inspect reads the connections of some processes. It watches those that look dead for at most the given time.
func Inspect(ctx context.Context, processes []proc.Process, watch time.Duration) Facts {
	ctx, cancel := context.WithTimeout(ctx, watch)
	defer cancel()
	facts := Facts{Addresses: network.Addresses()}
	var both sync.WaitGroup
	both.Go(func() { facts.Adapters = inspectAdapters(ctx, processes) })
	facts.Unanswered, facts.Overflowing = inspectConnections(ctx, processes)
	both.Wait()
	return facts
}

// pause waits for the next reading, and reports whether there is time for one.
func pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(readInterval):
		return true
	}
}

// bestSigns is in the order in which one is chosen for two nodes that show several.
var bestSigns = []evidence.LinkSign{
	evidence.DataUnacknowledged, evidence.QueuePairFailed, evidence.QueuePairFrozen, evidence.ProbesUnanswered, evidence.ConnectUnanswered,
}

// Join returns one link for each node and far end, sorted. The silent nodes are those of the job that did not answer.
func Join(byNode map[string]Facts, silent []string) []evidence.Link {
	links := slices.Concat(deadConnections(byNode, silent), deadPairs(byNode, silent))
	slices.SortFunc(links, func(a, b evidence.Link) int {
		return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To), slices.Index(bestSigns, a.Sign)-slices.Index(bestSigns, b.Sign),
			cmp.Compare(a.Address, b.Address), cmp.Compare(a.Port, b.Port))
	})
	return slices.CompactFunc(links, func(a, b evidence.Link) bool { return a.From == b.From && a.To == b.To })
}
