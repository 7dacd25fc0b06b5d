package links

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/node/network"
)

const (
	// A busy network loses a packet now and then, and even its repeat. After deadTries in a row, which
	// take at least three seconds, the link is dead. One that has reached suspectTries is watched.
	suspectTries, deadTries = 2, 4
	// maxFarEnds bounds the addresses that one node reports.
	maxFarEnds = 64
)

// Unanswered is the connection to one address that has been tried most often.
type Unanswered struct {
	Local  netip.Addr
	Remote netip.AddrPort
	// Names are those that this node has for the remote address.
	Names      []string `json:",omitempty"`
	Connecting bool     `json:",omitempty"`
	Bytes      uint32
	Tries      int
}

func inspectConnections(ctx context.Context, processes []proc.Process) (dead []Unanswered, overflowing []uint16) {
	connections, _ := network.Connections()
	suspects := ownSuspects(connections, processes)
	undecided := func(inode uint64) bool {
		tries := connections[inode].Unanswered
		return suspectTries <= tries && tries < deadTries
	}
	for slices.ContainsFunc(suspects, undecided) && pause(ctx) {
		connections, _ = network.Connections()
	}

	worst := map[netip.Addr]network.Connection{}
	for _, inode := range suspects {
		connection := connections[inode]
		address := connection.Remote.Addr()
		if connection.Unanswered >= max(deadTries, worst[address].Unanswered) {
			worst[address] = connection
		}
	}
	addresses := slices.SortedFunc(maps.Keys(worst), netip.Addr.Compare)
	for _, address := range addresses[:min(len(addresses), maxFarEnds)] {
		c := worst[address]
		dead = append(dead, Unanswered{c.Local.Addr(), c.Remote, network.NamesOf(address), c.Connecting, c.Unacknowledged, c.Unanswered})
	}
	for _, connection := range connections {
		if connection.Overflowing {
			overflowing = append(overflowing, connection.Local.Port())
		}
	}
	return dead, overflowing
}

// ownSuspects returns the inodes of the processes' connections that go unanswered.
func ownSuspects(connections map[uint64]network.Connection, processes []proc.Process) (inodes []uint64) {
	suspect := func(c network.Connection) bool { return c.Unanswered >= suspectTries }
	if !slices.ContainsFunc(slices.Collect(maps.Values(connections)), suspect) {
		return nil
	}
	for _, process := range processes {
		for _, d := range proc.Descriptors(process.PID) {
			if suspect(connections[d.Socket()]) {
				inodes = append(inodes, d.Socket())
			}
		}
	}
	return inodes
}

// deadConnections returns the unanswered connections that lead to another node of the job.
func deadConnections(byNode map[string]Facts, silent []string) []evidence.Link {
	addresses := map[string][]netip.Addr{}
	for name, facts := range byNode {
		addresses[name] = facts.Addresses
	}
	nodeAt := network.NodeByAddress(addresses)
	var links []evidence.Link
	for name, facts := range byNode {
		for _, each := range facts.Unanswered {
			far, answered := nodeAt[each.Remote.Addr()]
			inJob := far != "" && far != name && !slices.Contains(byNode[far].Overflowing, each.Remote.Port())
			if !answered {
				far, inJob = each.silentEnd(silent)
			}
			if inJob {
				links = append(links, each.link(name, far))
			}
		}
	}
	return links
}

// silentEnd looks for the far end among the nodes that did not tell their addresses. It may find
// that it is one of them, but not which.
func (u Unanswered) silentEnd(silent []string) (node string, found bool) {
	for _, node := range silent {
		if slices.ContainsFunc(u.Names, func(name string) bool { return isNameOf(node, name) }) {
			return node, true
		}
	}
	// A cluster's nodes have neighbouring addresses.
	neighbourhood, _ := u.Local.Prefix(u.Local.BitLen() / 2)
	if len(silent) == 0 || len(u.Names) > 0 || !neighbourhood.Contains(u.Remote.Addr()) || u.Local.IsLoopback() {
		return "", false
	}
	return onlyOne(silent), true
}

// isNameOf reports whether a name is the node's own or that of one of its interfaces, as "n3-ib0.cluster" is.
func isNameOf(node, name string) bool {
	node, _, _ = strings.Cut(node, ".")
	name, _, _ = strings.Cut(name, ".")
	suffix, found := strings.CutPrefix(name, node+"-")
	return name == node || found && strings.Trim(suffix, "0123456789") != ""
}

// onlyOne returns the one node of a list, and "" if there are several.
func onlyOne(nodes []string) string {
	if len(nodes) != 1 {
		return ""
	}
	return nodes[0]
}

func (u Unanswered) link(from, to string) evidence.Link {
	link := evidence.Link{From: from, To: to, Address: u.Remote.Addr().String(), Tries: u.Tries}
	switch {
	case u.Connecting:
		link.Sign, link.Address = evidence.ConnectUnanswered, u.Remote.String()
	case u.Bytes == 0:
		link.Sign = evidence.ProbesUnanswered
	default:
		link.Sign, link.Bytes = evidence.DataUnacknowledged, int(u.Bytes)
	}
	return link
}
