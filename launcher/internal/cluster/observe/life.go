package observe

import (
	"net/netip"
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/node/reach"
)

// Life says whether a silent node's part of the job still runs.
type Life int

// Only Dead is proof.
const (
	Unsure Life = iota
	Alive
	Dead
)

// signs are what the rest of the job and the scheduler show of the silent nodes.
type signs struct {
	silent []string
	// peers are the far ends of the job's open connections, but for the nodes that answered.
	peers map[netip.Addr]reach.Peer
	// pings holds the silent nodes, the near peers and the control.
	pings map[string]reach.Ping
	// control is a node that answered, and so shows whether pings get through at all. There may be none.
	control string
	// down holds the nodes that the scheduler has given up, with its reason.
	down map[string]string
	// needsConnection is set if a node's part of the job cannot live without a connection in peers.
	needsConnection bool
	// inSteps is set if the scheduler runs the ranks, and so ends a job whose launcher cannot reach them.
	inSteps bool
	// networkIsUp is set unless this machine may be the one that is cut off.
	networkIsUp bool
}

// lifeOf decides on one node. blamed is set if its route said that the node did not answer.
func (s signs) lifeOf(name string, blamed bool) (Life, evidence.LifeSign) {
	ping, pinged := s.pings[name]
	_, givenUp := s.down[name]
	peers := s.peersOf(name)
	unanswered := func(peer reach.Peer) bool {
		ping, pinged := s.pings[peer.Address.String()]
		return pinged && !ping.Answered
	}
	vital := slices.DeleteFunc(slices.Clone(peers), func(peer reach.Peer) bool {
		_, pinged := s.pings[peer.Address.String()]
		return !pinged || !peer.OfRank && !s.inSteps
	})
	// A ping of the control whose end was not seen is missing from pings, and vouches for nothing.
	control, pingedControl := s.pings[s.control]
	noControl := s.control == "" || pingedControl && len(control.Addresses) == 0
	silenceCounts := s.networkIsUp && (control.Answered || blamed && noControl)

	switch {
	case ping.Answered && len(peers) > 0:
		return Alive, evidence.ConnectionsOpen
	case slices.ContainsFunc(vital, func(peer reach.Peer) bool { return peer.OfRank }) && !slices.ContainsFunc(vital, unanswered):
		return Alive, evidence.AnswersRanks
	case givenUp:
		return Dead, evidence.SchedulerGaveUp
	case ping.Answered && blamed && s.needsConnection:
		return Dead, evidence.ConnectionsClosed
	case ping.Answered:
		return Unsure, evidence.AnswersPings
	case !pinged || !silenceCounts:
		return Unsure, ""
	case len(ping.Addresses) > 0 || blamed && slices.ContainsFunc(peers, unanswered):
		return Dead, evidence.AnswersNothing
	}
	return Unsure, ""
}

// peersOf returns the peers that may be a node: all but those known to be another silent one.
// A node has no name for its address on a second network.
func (s signs) peersOf(name string) []reach.Peer {
	var peers []reach.Peer
	for address, peer := range s.peers {
		has := func(node string) bool { return slices.Contains(s.pings[node].Addresses, address) }
		if has(name) || !slices.ContainsFunc(s.silent, has) {
			peers = append(peers, peer)
		}
	}
	return peers
}
