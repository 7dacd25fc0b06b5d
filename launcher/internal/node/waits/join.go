package waits

import (
	"encoding/json"
	"maps"
	"net/netip"
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/node/network"
)

// Join finds the locks and connections that lead from one node to another, and gives ranks that
// wait for the same thing one entry. It does no I/O.
func Join(byNode map[string]Facts) []evidence.Wait {
	addresses, locks := map[string][]netip.Addr{}, map[string][]HeldLock{}
	outsiders := map[string][]OutsidersLock{}
	names := slices.Sorted(maps.Keys(byNode))
	for _, name := range names {
		facts := byNode[name]
		addresses[name] = facts.Addresses
		for _, held := range facts.OutsidersLocks {
			held.Holder.Host = name
			outsiders[held.Path] = append(outsiders[held.Path], held)
		}
		for _, held := range facts.Locks {
			locks[held.Path] = append(locks[held.Path], held)
		}
	}
	nodeAt := network.NodeByAddress(addresses)
	var all []Wait
	for _, name := range names {
		for _, wait := range byNode[name].Waits {
			wait.Chain = slices.Clone(wait.Chain)
			if wait.Lock != nil {
				wait.findHolders(locks[wait.Lock.Path], outsiders[wait.Lock.Path])
			}
			if peerNode := nodeAt[wait.Peer.Addr()]; peerNode != "" {
				wait.findPeer(peerNode, byNode[peerNode].Ports)
			}
			all = append(all, wait)
		}
	}
	return group(all)
}

// end returns the target that may lie on another node.
func (w *Wait) end() *evidence.Target { return &w.Chain[len(w.Chain)-1] }

func (w *Wait) findHolders(ofRanks []HeldLock, ofOutsiders []OutsidersLock) {
	var holders []int
	alone := true
	for _, held := range ofRanks {
		if w.Lock.waitsFor(held.Lock) && !w.Ranks.Contains(held.Rank) {
			holders, alone = append(holders, held.Rank), alone && held.Alone
		}
	}
	outsider := slices.IndexFunc(ofOutsiders, func(held OutsidersLock) bool { return w.Lock.waitsFor(held.Lock) })
	switch {
	case len(holders) > 0:
		w.For, w.NeedsThem = nodeset.Of(holders...), alone && w.Lock.Untimed
		w.end().By = evidence.Actor{Kind: evidence.ByRanks, Ranks: w.For}
	case outsider >= 0:
		w.end().By = ofOutsiders[outsider].Holder
	default:
		w.end().By = evidence.Actor{Kind: evidence.ByUnseen}
	}
}

func (w *Wait) findPeer(node string, ports map[int][]uint16) {
	var peers []int
	for rank, own := range ports {
		if slices.Contains(own, w.Peer.Port()) {
			peers = append(peers, rank)
		}
	}
	if len(peers) != 1 || w.Ranks.Contains(peers[0]) {
		w.end().Server = node
		return
	}
	w.For = nodeset.Of(peers...)
	w.end().By = evidence.Actor{Kind: evidence.ByRanks, Ranks: w.For, Host: node}
}

// group merges the waits that differ in nothing but the ids of threads and children.
func group(waits []Wait) []evidence.Wait {
	alike := map[string][]Wait{}
	for _, wait := range waits {
		key := wait.withoutIDs().key()
		alike[key] = append(alike[key], wait)
	}
	var merged []evidence.Wait
	// Ranks that no launcher has numbered may share a number, so the order of the keys must not be by chance.
	for _, key := range slices.Sorted(maps.Keys(alike)) {
		members := alike[key]
		entry := slices.MinFunc(members, func(a, b Wait) int { return a.Ranks.First() - b.Ranks.First() })
		exact := entry.key()
		if slices.ContainsFunc(members, func(member Wait) bool { return member.key() != exact }) {
			entry = entry.withoutIDs()
		}
		ranks := make([]nodeset.Set, len(members))
		for i, member := range members {
			ranks[i] = member.Ranks
		}
		entry.Ranks, entry.Target = nodeset.Union(ranks...), link(entry.Chain)
		merged = append(merged, entry.Wait)
	}
	slices.SortStableFunc(merged, func(a, b evidence.Wait) int { return a.Ranks.First() - b.Ranks.First() })
	return merged
}

// withoutIDs returns the wait as it fits all ranks that wait alike, each for a thread or child of its own.
func (w Wait) withoutIDs() Wait {
	w.Chain = slices.Clone(w.Chain)
	for i, target := range w.Chain {
		switch target.By.Kind {
		case evidence.ByThread, evidence.ByChild, evidence.ByLoaderWorker:
			w.Chain[i].By.ID = 0
		}
	}
	return w
}

// key is equal for waits that are, apart from who waits and the holder's frames.
func (w Wait) key() string {
	w.Ranks, w.Lock, w.Peer, w.Chain = nodeset.Set{}, nil, netip.AddrPort{}, slices.Clone(w.Chain)
	w.Chain[0].Holder = nil
	encoded, _ := json.Marshal(w) // it has come here as JSON
	return string(encoded)
}

// link makes each target of a chain lead to the next, and returns the first.
func link(chain []evidence.Target) *evidence.Target {
	for i := range chain[1:] {
		chain[i].Then = &chain[i+1]
	}
	return &chain[0]
}
