package observe

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/cluster"
	"rankwatch.example/rankwatch/launcher/internal/cluster/fanout"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/node/agent"
	"rankwatch.example/rankwatch/launcher/internal/node/reach"
)

// SilentNode is a node whose agent gave no answer.
type SilentNode struct {
	Name string
	Life Life
	evidence.Silence
}

const (
	// maxPingers is how many of the answering nodes ping the silent ones.
	maxPingers   = 4
	reachTimeout = 10 * time.Second
	// silenceLifetime lets the samples of one dump share an examination.
	silenceLifetime = 5 * time.Second
)

// examination is the latest look at the nodes that were silent.
type examination struct {
	at    time.Time
	nodes map[string]SilentNode
}

// silentNodes says of each node that failed a question whether it still lives.
func (j *Job) silentNodes(ctx context.Context, place Place, replies map[string]agent.Reply, failures map[string]fanout.Failure) []SilentNode {
	names := slices.Sorted(maps.Keys(failures))
	// A route that refuses every command says nothing about the nodes behind it.
	doubtful := slices.DeleteFunc(slices.Clone(place.Nodes), func(node cluster.Node) bool {
		failure, failed := failures[node.Name]
		return !failed || failure.Refused || node.Local()
	})
	unexamined := slices.ContainsFunc(doubtful, func(node cluster.Node) bool { return j.examined.nodes[node.Name].Name == "" })
	if len(doubtful) == 0 {
		j.examined = examination{}
	} else if unexamined || time.Since(j.examined.at) > silenceLifetime {
		facts := j.gatherSigns(ctx, place, doubtful, replies)
		j.examined = examination{at: time.Now(), nodes: map[string]SilentNode{}}
		for _, node := range doubtful {
			life, sign := facts.lifeOf(node.Name, failures[node.Name].Down)
			found := SilentNode{Name: node.Name, Life: life, Silence: evidence.Silence{Sign: sign}}
			if sign == evidence.SchedulerGaveUp {
				found.SchedulersReason = facts.down[node.Name]
			}
			j.examined.nodes[node.Name] = found
		}
	}
	silent := make([]SilentNode, len(names))
	for i, name := range names {
		silent[i] = j.examined.nodes[name]
		silent[i].Name, silent[i].Error = name, failures[name].Reason
	}
	return silent
}

// gatherSigns asks the answering nodes for the job's connections, and then some of them to ping the far ends.
func (j *Job) gatherSigns(ctx context.Context, place Place, silent []cluster.Node, replies map[string]agent.Reply) signs {
	var names []string
	for _, node := range silent {
		names = append(names, node.Name)
	}
	down := make(chan map[string]string, 1)
	go func() {
		ctx, cancel := context.WithTimeout(ctx, silenceLifetime)
		defer cancel()
		if len(place.Jobs) == 0 {
			down <- nil
			return
		}
		down <- place.Scheduler.Down(ctx, names)
	}()

	answering := slices.DeleteFunc(slices.Clone(place.Nodes), func(node cluster.Node) bool {
		_, answered := replies[node.Name]
		return !answered
	})
	request := j.request()
	request.Reach = &reach.Question{}
	connected, unheard := j.pool.Ask(ctx, answering, request, reachTimeout)
	port := silent[0].Route.Traits().Port
	facts := signs{
		peers: unknownPeers(connected),
		pings: map[string]reach.Ping{},
		// Only launchers that go through a daemon's port keep a connection to every node.
		needsConnection: j.target.LauncherOn != "" && port != 0 && len(unheard) == 0,
		inSteps:         place.submitted,
		networkIsUp:     place.submitted && place.Problem == nil,
	}
	for _, node := range answering {
		if !node.Local() {
			facts.control, facts.networkIsUp = node.Name, true
		} else if len(silent) == 1 && len(replies[node.Name].Processes) > 0 {
			facts.networkIsUp = true // one end of the job is as cut off as the other
		}
	}

	targets := slices.Clone(names)
	if facts.control != "" {
		targets = append(targets, facts.control)
	}
	for address, peer := range facts.peers {
		if peer.Near {
			targets = append(targets, address.String())
		}
	}
	request.Reach = &reach.Question{Ping: targets, Port: port}
	pingers := choosePingers(answering, connected, facts.peers)
	pinged, _ := j.pool.Ask(ctx, pingers, request, reachTimeout)
	for pinger, reply := range pinged {
		for target, ping := range reply.Reach.Pings {
			known := facts.pings[target]
			// A node that reaches itself shows nothing about the network.
			if target != pinger {
				facts.pings[target] = reach.Ping{Addresses: append(known.Addresses, ping.Addresses...), Answered: known.Answered || ping.Answered}
			}
		}
	}
	if len(pingers) == 1 && pingers[0].Name == facts.control {
		facts.control = "" // no other node was there to ping it
	}
	facts.silent, facts.down = names, <-down
	return facts
}

// unknownPeers returns the job's peers that are not among the nodes that answered.
func unknownPeers(replies map[string]agent.Reply) map[netip.Addr]reach.Peer {
	peers := map[netip.Addr]reach.Peer{}
	for _, reply := range replies {
		for _, peer := range reply.Reach.Peers {
			peer.OfRank = peer.OfRank || peers[peer.Address].OfRank
			peers[peer.Address] = peer
		}
	}
	for _, reply := range replies {
		for _, address := range reply.Reach.Own {
			delete(peers, address)
		}
	}
	return peers
}

// choosePingers takes this machine and the nodes that are connected to an unknown peer, or else any.
func choosePingers(nodes []cluster.Node, replies map[string]agent.Reply, unknownPeers map[netip.Addr]reach.Peer) []cluster.Node {
	var first, others []cluster.Node
	for _, node := range nodes {
		involved := slices.ContainsFunc(replies[node.Name].Reach.Peers, func(peer reach.Peer) bool { return unknownPeers[peer.Address].Near })
		if node.Local() || involved {
			first = append(first, node)
		} else {
			others = append(others, node)
		}
	}
	chosen := append(first, others...)
	return chosen[:min(len(chosen), maxPingers)]
}
