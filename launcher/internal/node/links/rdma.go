package links

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/node/rdma"
)

// maxPairs bounds the queue pairs that are reported of one port.
const maxPairs = 1024

// Adapter is one RDMA port, with those of the job's connections on it that carried nothing while it was watched.
type Adapter struct {
	Name string
	// Rising names an error counter that rose meanwhile, and Counted one that has ever risen.
	Rising, Counted string `json:",omitempty"`
	Pairs           []Pair
}

// Pair is one end of an RDMA connection. Its fields are short in JSON, because there are many.
type Pair struct {
	Number uint32 `json:"n"`
	Remote uint32 `json:"r"`
	// Sent and Received are the numbers of the next packet each way. The two ends agree on them once all has arrived.
	Sent     uint32 `json:"s"`
	Received uint32 `json:"a"`
	// Failed is set if the adapter has given the connection up.
	Failed bool `json:"f,omitempty"`
}

// rdmaReading is the job's queue pairs and the node's ports at one moment.
type rdmaReading struct {
	pairs []rdma.QueuePair
	ports []rdma.Port
}

func inspectAdapters(ctx context.Context, processes []proc.Process) []Adapter {
	before := rdmaReading{ports: rdma.System.Ports()}
	if len(before.ports) == 0 {
		return nil
	}
	// The kernel knows a pair by the thread that made it.
	threads := map[int]bool{}
	for _, process := range processes {
		for _, thread := range proc.Threads(process.PID) {
			threads[thread.PID] = true
		}
	}
	ownPairs := func() []rdma.QueuePair {
		pairs, _ := rdma.QueuePairs()
		return slices.DeleteFunc(pairs, func(q rdma.QueuePair) bool { return !threads[q.PID] || q.Type != rdma.ReliableConnection })
	}
	before.pairs = ownPairs()
	if len(before.pairs) == 0 {
		return nil
	}
	// An adapter can wait for seconds before it counts a lost packet.
	<-ctx.Done()
	return frozenPairs(before, rdmaReading{ownPairs(), rdma.System.Ports()})
}

// frozenPairs returns, by port, the pairs whose packet numbers are the same in both readings.
func frozenPairs(before, after rdmaReading) []Adapter {
	earlier := map[rdma.QueuePair]bool{}
	for _, pair := range before.pairs {
		pair.State = 0
		earlier[pair] = true
	}
	var adapters []Adapter
	for _, port := range after.ports {
		adapter := Adapter{Name: fmt.Sprintf("%s:%d", port.Device, port.Number)}
		adapter.Rising, adapter.Counted = errorsOf(port, before.ports)
		var live []Pair
		for _, q := range after.pairs {
			state := q.State
			q.State = 0
			pair := Pair{q.Number, q.RemoteNumber, q.SendPSN, q.ReceivePSN, state == rdma.Failed}
			switch {
			case q.Device != port.Device || q.Port != port.Number:
			case pair.Failed:
				adapter.Pairs = append(adapter.Pairs, pair)
			case state == rdma.ReadyToSend && earlier[q]:
				live = append(live, pair)
			}
		}
		adapter.Pairs = append(adapter.Pairs, live...)
		adapter.Pairs = adapter.Pairs[:min(len(adapter.Pairs), maxPairs)]
		if len(adapter.Pairs) > 0 {
			adapters = append(adapters, adapter)
		}
	}
	return adapters
}

func errorsOf(port rdma.Port, earlier []rdma.Port) (rising, counted string) {
	at := slices.IndexFunc(earlier, func(p rdma.Port) bool { return p.Device == port.Device && p.Number == port.Number })
	for _, name := range slices.Sorted(maps.Keys(port.Errors)) {
		if port.Errors[name] > 0 {
			counted = name
		}
		if at >= 0 && port.Errors[name] > earlier[at].Errors[name] {
			rising = name
		}
	}
	return rising, counted
}

// farEnd is a pair, with the place where it was seen.
type farEnd struct {
	node, adapter string
	Pair
}

// deadPairs returns the RDMA connections that have lost packets. A port's counters also count other
// jobs' losses, so they are not enough: the pair must have failed, or its far end must lack packets.
func deadPairs(byNode map[string]Facts, silent []string) []evidence.Link {
	// The kernel does not tell where a pair leads, but the two ends name each other's numbers.
	ends := map[[2]uint32][]farEnd{}
	for node, facts := range byNode {
		for _, adapter := range facts.Adapters {
			for _, pair := range adapter.Pairs {
				key := [2]uint32{pair.Number, pair.Remote}
				ends[key] = append(ends[key], farEnd{node, adapter.Name, pair})
			}
		}
	}
	var links []evidence.Link
	for node, facts := range byNode {
		for _, adapter := range facts.Adapters {
			for _, pair := range adapter.Pairs {
				sign, counter := adapter.trouble(pair)
				if sign == "" {
					continue
				}
				near := farEnd{node, adapter.Name, pair}
				if far, dead := near.deadEnd(ends[[2]uint32{pair.Remote, pair.Number}], silent); dead {
					links = append(links, evidence.Link{From: node, To: far, Sign: sign, Port: adapter.Name, Counter: counter})
				}
			}
		}
	}
	return links
}

// trouble returns what speaks against a pair on its own node, if anything does.
func (a Adapter) trouble(pair Pair) (sign evidence.LinkSign, counter string) {
	switch {
	case pair.Failed && a.Counted != "":
		return evidence.QueuePairFailed, a.Counted
	case a.Rising != "":
		return evidence.QueuePairFrozen, a.Rising
	}
	return "", ""
}

// deadEnd picks the node at which a troubled pair's packets do not arrive. Every adapter hands out
// the same numbers, so there may be several candidates; the node is "" if it cannot be told.
func (near farEnd) deadEnd(candidates []farEnd, silent []string) (node string, dead bool) {
	var nodes []string
	for _, far := range candidates {
		switch {
		case far == near, !isClose(near.Sent, far.Received), !isClose(far.Sent, near.Received):
		// Two ends that have closed the connection both show it as failed.
		case far.Received == near.Sent && (!near.Failed || far.Failed):
			return "", false
		case !slices.Contains(nodes, far.node):
			nodes = append(nodes, far.node)
		}
	}
	if len(nodes) == 0 {
		// If every node has answered, the far end has ended or is at work, and the network is not at fault.
		return onlyOne(silent), len(silent) > 0
	}
	node = onlyOne(nodes)
	return node, node != near.node
}

// isClose reports whether two packet numbers, which wrap at 24 bits, can belong to one connection.
func isClose(a, b uint32) bool {
	const mask, maxUnderWay = 1<<24 - 1, 1 << 18
	return min((a-b)&mask, (b-a)&mask) <= maxUnderWay
}
