package fanout

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/cluster/ssh"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
	"rankwatch.example/rankwatch/launcher/internal/node/agent"
)

// site simulates srun: a step with a dead node passes no input on, and is aborted.
type site struct {
	mu sync.Mutex
	// dead nodes cannot be launched on, blind ones lack the binary, and mute ones never answer.
	dead, blind, mute map[string]bool
	// refusal is set if no task of such a step even starts.
	refusal bool
	// refuses, if set, gives the complaint with which a command fails at once, or "".
	refuses func([]Node) string
	// hangs is set if a step with a dead node never ends.
	hangs                bool
	open, most, launches int
}

type step struct {
	*site
	nodes []Node
	heard func(line)
}

func (c *site) dial(nodes []Node, ship bool, heard func(line), ended func(string)) channel {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open, c.launches = c.open+1, c.launches+1
	c.most = max(c.most, c.open)
	doomed := slices.ContainsFunc(nodes, func(n Node) bool { return c.dead[n.Name] })
	complaint := ""
	if c.refuses != nil {
		complaint = c.refuses(nodes)
	}
	go func() {
		if complaint != "" {
			ended(complaint)
			return
		}
		for _, node := range nodes {
			switch {
			case c.dead[node.Name] || doomed && c.refusal:
			case c.blind[node.Name] && !ship:
				heard(line{node.Name, absent, ""})
			default:
				heard(line{node.Name, hello, build()})
			}
		}
		if doomed && !c.hangs {
			ended("srun: error: Task launch failed: Communication connection failure")
		}
	}()
	return step{c, nodes, heard}
}

func (s step) send(encoded []byte) {
	var q question
	_ = json.Unmarshal(encoded, &q)
	reply := encodeAnswer("", answer{q.Number, agent.Reply{Members: q.Number}})[0].payload
	go func() {
		for _, node := range s.nodes {
			if s.mute[node.Name] {
				s.heard(line{node.Name, last, "rubbish"})
			} else if len(q.Nodes) == 0 || slices.Contains(q.Nodes, node.Name) {
				s.heard(line{node.Name, last, reply})
			}
		}
	}()
}

func (s step) close(bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open--
}

func (c *site) pool(t *testing.T, count int) (*Pool, []Node) {
	pool := NewPool()
	pool.dial, pool.stragglerTimeout, pool.pingDelay, pool.ping = c.dial, time.Hour, time.Hour, nil
	t.Cleanup(func() {
		pool.Close()
		if c.open != 0 {
			t.Errorf("%d channels are left open", c.open)
		}
	})
	nodes := make([]Node, count)
	for i := range nodes {
		nodes[i] = Node{Name: fmt.Sprint("n", i), Route: ssh.Route{"ssh"}}
	}
	return pool, nodes
}

func TestAFewDeadNodesOf4000CostOnlyTheirOwnAnswers(t *testing.T) {
	for _, refusal := range []bool{false, true} {
		c := &site{refusal: refusal, dead: map[string]bool{"n0": true, "n777": true, "n778": true, "n2500": true, "n3999": true}}
		pool, nodes := c.pool(t, 4000)
		for question := 1; question <= 3; question++ {
			replies, failures := pool.Ask(context.Background(), nodes, agent.Request{}, time.Hour)
			if len(replies) != 3995 || replies["n779"].Members != question || !failures["n777"].Down {
				t.Fatalf("%d replies; failures: %v", len(replies), failures)
			}
		}
		c.mu.Lock()
		t.Logf("%d launches, at most %d at once", c.launches, c.most)
		if c.most > maxChannels || c.launches > 200 {
			t.Error("too many")
		}
		c.mu.Unlock()
	}
}

func TestAgentsAreStartedOnceAndShippedWhereNeeded(t *testing.T) {
	c := &site{blind: map[string]bool{"n1": true}}
	pool, nodes := c.pool(t, 3)
	for _, asked := range [][]Node{nodes, nodes[1:2], nodes} {
		replies, failures := pool.Ask(context.Background(), asked, agent.Request{}, time.Minute)
		if len(replies) != len(asked) {
			t.Fatal(failures)
		}
	}
	if c.launches != 4 {
		t.Errorf("%d launches", c.launches)
	}
}

func TestAnAgentThatPrintsRubbishIsNotWaitedForTwiceNorTakenForADeadNode(t *testing.T) {
	pool, nodes := (&site{mute: map[string]bool{"n1": true}}).pool(t, 3)
	pool.Ask(context.Background(), nodes[:1], agent.Request{}, time.Minute)
	pool.Ask(context.Background(), nodes[1:2], agent.Request{}, 50*time.Millisecond)
	_, failures := pool.Ask(context.Background(), nodes, agent.Request{}, time.Hour)
	got := slices.Collect(maps.Keys(failures))
	if !slices.Equal(got, []string{"n1"}) || failures["n1"].Down {
		t.Error(failures)
	}
}

func TestAnswersCrossTheWireInShortLinesAndShareTheirStacks(t *testing.T) {
	var reply agent.Reply
	for rank := range 500 {
		reply.Processes = append(reply.Processes, stack.Process{Rank: rank, PID: rank * 7919, Position: &stack.Position{Call: fmt.Sprint("call", rank%2)}})
	}
	var text []byte
	for _, sent := range encodeAnswer("n1", answer{7, reply}) {
		l, ok := parseLine("motd with no newline" + sent.String())
		if !ok || l != sent || len(sent.String()) > 1000 {
			t.Fatalf("%q came as %+v", sent, l)
		}
		text = append(text, l.payload...)
	}
	got, err := decodeAnswer(text)
	p := got.Reply.Processes
	if err != nil || len(p) != 500 || p[1].Position != p[499].Position || p[2].Position.Call != "call0" {
		t.Errorf("%v, %d processes", err, len(p))
	}
}

func TestAHostsNameReachesNoShellUnquoted(t *testing.T) {
	args := launch([]Node{{Name: "-oProxyCommand=$(x)", Route: ssh.Route{"ssh"}}}, false).Args
	at := len(args) - 2
	if args[at-1] != "--" || !strings.HasSuffix(args[at+1], ` '-oProxyCommand=$(x)'`) {
		t.Errorf("%q", args)
	}
}

func FuzzAnswer(f *testing.F) {
	f.Add(encodeAnswer("n", answer{1, agent.Reply{Processes: evidence.Processes{{Position: &stack.Position{}}}}})[0].String())
	f.Fuzz(func(t *testing.T, text string) {
		l, _ := parseLine(text)
		if a, err := decodeAnswer([]byte(l.payload)); err == nil && len(encodeAnswer("n", a)) == 0 {
			t.Error("an answer that was read cannot be written")
		}
	})
}
