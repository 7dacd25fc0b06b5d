package job

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestUnknownCountIsNull(t *testing.T) {
	data, err := json.Marshal(Scale{Ranks: 8, Nodes: -1})
	if want := `{"ranks":8,"nodes":null,"ranks_per_node":null}`; err != nil || string(data) != want {
		t.Errorf("got %s, %v", data, err)
	}
	var scale Scale
	if err := json.Unmarshal(data, &scale); err != nil || scale != (Scale{Ranks: 8}) || scale.Nodes.String() != "?" || scale.Ranks.String() != "8" {
		t.Errorf("got %v, %v", scale, err)
	}
}

func TestEnv(t *testing.T) {
	got := ParseEnv([]string{"B=x=y", "A=1", "junk", "C=", "A=2"}).Entries()
	if !slices.Equal(got, []string{"A=2", "B=x=y", "C="}) {
		t.Errorf("got %q", got)
	}
}

func TestOnlyProvenHangsEndAnAttempt(t *testing.T) {
	all := []Verdict{"", Progress, Busy, Polling, Idle, Unknown, Deadlock, Stalled, Lost}
	got := slices.DeleteFunc(all, func(v Verdict) bool { return !v.Stuck() })
	if !slices.Equal(got, []Verdict{"deadlock", "stalled", "lost"}) {
		t.Errorf("got %v", got)
	}
}

func TestNamesOfClassesNeverChange(t *testing.T) {
	want := []Class{
		"hang", "collective-timeout", "bootstrap", "fabric", "shared-memory", "binding",
		"application", "out-of-memory", "scheduler", "gpu", "node", "degraded-transport", "none",
	}
	if !slices.Equal(Classes, want) || !slices.Equal(Curable, want[:6]) {
		t.Errorf("got %v and %v", Classes, Curable)
	}
}

func TestActivePorts(t *testing.T) {
	ports := []Port{{Device: "mlx5_0"}, {Device: "mlx5_1", Active: true}}
	if got := (Network{Ports: ports}).ActivePorts(); !slices.Equal(got, ports[1:]) {
		t.Errorf("got %v", got)
	}
}

func FuzzEnv(f *testing.F) {
	for _, seed := range []string{"", "_a1", "1a", "a-b", "é", "a\n", "A=1\x00B==\x00=x"} {
		f.Add(seed)
	}
	name := regexp.MustCompile(`^[A-Za-z_]\w*$`)
	f.Fuzz(func(t *testing.T, s string) {
		if IsVariableName(s) != name.MatchString(s) {
			t.Errorf("IsVariableName(%q) is %t", s, IsVariableName(s))
		}
		if env := ParseEnv(strings.Split(s, "\x00")); !maps.Equal(ParseEnv(env.Entries()), env) {
			t.Errorf("%q does not survive", env)
		}
	})
}
