package observe

import (
	"net/netip"
	"strings"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/node/reach"
)

// signsOf reads words about the silent node n2, whose name gives the address eth; ib is its other one.
func signsOf(words string) (s signs, blamed bool) {
	has := func(word string) bool { return strings.Contains(" "+words+" ", " "+word+" ") }
	addresses := map[string]netip.Addr{"eth": netip.MustParseAddr("10.0.0.2"), "ib": netip.MustParseAddr("10.1.0.2")}
	s = signs{
		silent: []string{"n2"}, peers: map[netip.Addr]reach.Peer{}, control: "n1", needsConnection: !has("no-connection-needed"), networkIsUp: !has("alone"), inSteps: has("step"),
		pings: map[string]reach.Ping{
			"n1": {Addresses: []netip.Addr{{}}, Answered: !has("firewall")},
			"n2": {Addresses: []netip.Addr{addresses["eth"]}, Answered: has("eth-answers")},
		},
	}
	if has("unresolved") {
		s.pings["n1"], s.pings["n2"] = reach.Ping{}, reach.Ping{}
	}
	if has("held-up") || has("no-control") {
		delete(s.pings, "n1")
	}
	if has("no-control") {
		s.control = ""
	}
	if has("down") {
		s.down = map[string]string{"n2": "Not responding"}
	}
	for name, address := range addresses {
		if has("rank-on-"+name) || has("launcher-on-"+name) {
			s.peers[address] = reach.Peer{Address: address, OfRank: has("rank-on-" + name), Near: true}
			s.pings[address.String()] = reach.Ping{Answered: has(name + "-answers")}
		}
	}
	return s, has("blamed")
}

func TestWhenASilentNodeIsDead(t *testing.T) {
	for what, c := range map[string]struct {
		words string
		want  Life
	}{
		"its daemon is stopped":                {"blamed eth-answers launcher-on-eth", Alive},
		"and the scheduler has given it up":    {"blamed eth-answers rank-on-eth down", Alive},
		"only the management network is cut":   {"blamed launcher-on-eth rank-on-ib ib-answers", Alive},
		"an alias whose ranks answer":          {"blamed unresolved rank-on-ib ib-answers", Alive},
		"it has no power":                      {"blamed launcher-on-eth rank-on-ib", Dead},
		"a step is cut off from its launcher":  {"blamed step launcher-on-eth rank-on-ib ib-answers", Dead},
		"it died under a running agent":        {"launcher-on-eth", Dead},
		"one of the ranks' networks is cut":    {"blamed rank-on-eth rank-on-ib ib-answers", Dead},
		"all its processes were killed":        {"blamed eth-answers", Dead},
		"an alias whose connections are dead":  {"blamed unresolved launcher-on-eth", Dead},
		"only the scheduler can tell":          {"blamed firewall down", Dead},
		"no connection was to be expected":     {"blamed eth-answers no-connection-needed", Unsure},
		"its agent is slow":                    {"eth-answers", Unsure},
		"no ping gets through to any node":     {"blamed firewall launcher-on-eth", Unsure},
		"the control's ping was held up":       {"blamed held-up launcher-on-eth", Unsure},
		"no other node can be the control":     {"blamed no-control launcher-on-eth", Dead},
		"this machine may be the one cut off":  {"blamed alone launcher-on-eth", Unsure},
		"an alias of which nothing else shows": {"blamed unresolved", Unsure},
	} {
		s, blamed := signsOf(c.words)
		if got, detail := s.lifeOf("n2", blamed); got != c.want {
			t.Errorf("%s: got %v (%s), want %v", what, got, detail, c.want)
		}
	}
}
