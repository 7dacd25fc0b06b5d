package fanout

import (
	"context"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/cluster"
	"rankwatch.example/rankwatch/launcher/internal/cluster/ssh"
	"rankwatch.example/rankwatch/launcher/internal/node/agent"
	"rankwatch.example/rankwatch/launcher/internal/node/reach"
)

// routeWith is a route that is never run.
type routeWith struct {
	ssh.Route
	traits cluster.Traits
}

func (r *routeWith) Traits() cluster.Traits { return r.traits }

func over(route cluster.Route, nodes []Node) []Node {
	var moved []Node
	for _, node := range nodes {
		moved = append(moved, Node{Name: node.Name, Route: route})
	}
	return moved
}

func ask(pool *Pool, nodes []Node) (map[string]agent.Reply, map[string]Failure) {
	return pool.Ask(context.Background(), nodes, agent.Request{}, time.Hour)
}

// clock gives a pool a time that moves only when the test says so.
func clock(pool *Pool) (advance func(time.Duration)) {
	now := time.Now()
	pool.now = func() time.Time { return now }
	return func(d time.Duration) { pool.update(func() { now = now.Add(d) }) }
}

func TestARouteThatRefusesEverythingIsOnlyProbedUntilItWorksAgain(t *testing.T) {
	for name, traits := range map[string]cluster.Traits{"many at once": {NameVariable: "N"}, "one by one": {}} {
		complaint := "Error configuring interconnect"
		c := &site{refuses: func([]Node) string { return complaint }}
		pool, nodes := c.pool(t, 512)
		nodes = over(&routeWith{traits: traits}, nodes)
		advance := clock(pool)
		for range 8 {
			_, failures := ask(pool, nodes)
			if len(failures) != 512 || !failures["n9"].Refused || !strings.HasSuffix(failures["n9"].Reason, complaint) {
				t.Fatalf("%s: %d failures, such as %+v", name, len(failures), failures["n9"])
			}
		}
		if c.launches > firstGroups+maxProbes {
			t.Errorf("%s: %d launches for one dump", name, c.launches)
		}
		for range 100 {
			advance(36 * time.Second)
			ask(pool, nodes)
		}
		if c.launches > 120 {
			t.Errorf("%s: %d launches in an hour", name, c.launches)
		}
		complaint = ""
		advance(maxPause)
		if replies, _ := ask(pool, nodes); len(replies) != 512 {
			t.Errorf("%s: %d replies once it works", name, len(replies))
		}
	}
}

func TestAClusterWhoseNodesAreAllDeadIsNotFlooded(t *testing.T) {
	c := &site{refuses: func([]Node) string { return "Communication connection failure" }}
	pool, nodes := c.pool(t, 4000)
	if _, failures := ask(pool, nodes); len(failures) != 4000 || c.launches > firstGroups+maxProbes {
		t.Errorf("%d failures after %d launches", len(failures), c.launches)
	}
}

func TestAFallbackTakesOverFromARouteThatIsRefused(t *testing.T) {
	for _, count := range []int{1, 100} {
		first := &routeWith{traits: cluster.Traits{Key: "first", NameVariable: "N", Fallback: ssh.Route{"second"}}}
		c := &site{refuses: func(nodes []Node) string {
			return map[string]string{"first": "invalid option"}[routeKey(nodes[0])]
		}}
		pool, nodes := c.pool(t, count)
		replies, failures := ask(pool, over(first, nodes))
		if len(replies) != count {
			t.Error(failures)
		}
	}
}

func TestARunKeepsToItsBudgetOfSteps(t *testing.T) {
	c := &site{dead: map[string]bool{"n1": true}}
	pool, nodes := c.pool(t, 2)
	nodes = over(&routeWith{traits: cluster.Traits{NameVariable: "N", MaxStarts: 10}}, nodes)
	advance := clock(pool)
	for range 30 {
		advance(time.Hour)
		if replies, _ := ask(pool, nodes[:1]); len(replies) != 1 {
			t.Fatal("the agent that runs was lost")
		}
		ask(pool, nodes[1:2])
	}
	_, failures := ask(pool, append(nodes, Node{Name: "n2", Route: nodes[0].Route}))
	if c.launches != 10 || !strings.Contains(failures["n2"].Reason, "all the steps") {
		t.Errorf("%d launches, and %v", c.launches, failures)
	}
}

func TestSecondAgentsComeOutOfTheSameBudget(t *testing.T) {
	c := &site{}
	pool, nodes := c.pool(t, 4)
	pool.Second().dial = c.dial
	ask(pool.Second(), over(&routeWith{traits: cluster.Traits{NameVariable: "N", MaxStarts: 6}}, nodes))
	ask(pool, over(&routeWith{traits: cluster.Traits{NameVariable: "N", MaxStarts: 6}}, nodes))
	if c.launches != 6 {
		t.Errorf("%d launches", c.launches)
	}
}

func TestAgentsThatCannotBeReplacedAreKept(t *testing.T) {
	c := &site{mute: map[string]bool{"n0": true}}
	pool, nodes := c.pool(t, 2*firstGroups)
	nodes = over(&routeWith{traits: cluster.Traits{NameVariable: "N", MaxStarts: firstGroups}}, nodes)
	for range maxMisses + 1 {
		pool.Ask(t.Context(), nodes, agent.Request{}, 50*time.Millisecond)
	}
	// n1 shares its step with the mute node.
	if replies, failures := ask(pool, nodes[1:2]); len(replies) != 1 {
		t.Error(failures)
	}
}

func TestAnAgentThatCameByAnOldRouteIsClosed(t *testing.T) {
	c := &site{}
	pool, nodes := c.pool(t, 1)
	ask(pool, nodes)
	ask(pool, over(ssh.Route{"other"}, nodes))
	pool.closing.Wait()
	if c.launches != 2 || c.open != 1 {
		t.Errorf("%d launches, %d open", c.launches, c.open)
	}
}

func TestNodesThatAreCutOffAreFoundByPingAndNotWaitedFor(t *testing.T) {
	c := &site{hangs: true, dead: map[string]bool{"n3": true, "n40": true, "n95": true}}
	pool, nodes := c.pool(t, 96)
	pool.pingDelay = 0
	pool.ping = func(_ context.Context, hosts []string, _ int) map[string]reach.Ping {
		pings := map[string]reach.Ping{}
		for _, host := range hosts {
			pings[host] = reach.Ping{Addresses: []netip.Addr{{}}, Answered: !c.dead[host]}
		}
		return pings
	}
	replies, failures := ask(pool, nodes)
	if len(replies) != 93 || !failures["n40"].Down {
		t.Errorf("%d replies, and %v", len(replies), failures)
	}

	later := &site{mute: map[string]bool{"n3": true}}
	running, nodes := later.pool(t, 4)
	running.pingDelay, running.ping = 0, pool.ping
	replies, failures = ask(running, nodes)
	if len(replies) != 3 || !failures["n3"].Down {
		t.Errorf("with an agent that runs: %d replies, and %v", len(replies), failures)
	}
}

func TestBuildsOfOneSizeAreToldApart(t *testing.T) {
	binary, err := os.ReadFile(self)
	if err != nil {
		t.Fatal(err)
	}
	save := func(content []byte) string {
		file := filepath.Join(t.TempDir(), "binary")
		if err := os.WriteFile(file, content, 0o600); err != nil {
			t.Fatal(err)
		}
		return buildOf(file)
	}
	if save(binary) != build() {
		t.Error("a copy is another build")
	}
	binary[strings.Index(string(binary), "Go\x00\x00")+10] ^= 1
	if save(binary) == build() || save([]byte("one")) == save([]byte("two")) {
		t.Error("two builds are alike")
	}
}
