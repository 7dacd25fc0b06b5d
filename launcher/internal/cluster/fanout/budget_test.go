package fanout

import (
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/cluster"
)

func TestEachJobHasOneBudgetForAllItsComponents(t *testing.T) {
	for second, want := range map[string]int{"srun 5+1 ": 6, "srun 5+0 --gpus=1": 6, "srun 50+0 ": 8} {
		c := &site{}
		pool, nodes := c.pool(t, 8)
		ask(pool, over(&routeWith{traits: cluster.Traits{Key: "srun 5+0 ", NameVariable: "N", MaxStarts: 6}}, nodes[:4]))
		ask(pool, over(&routeWith{traits: cluster.Traits{Key: second, NameVariable: "N", MaxStarts: 6}}, nodes[4:]))
		if c.launches != want {
			t.Errorf("with %q: %d launches, want %d", second, c.launches, want)
		}
	}
}
