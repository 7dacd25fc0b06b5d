package fanout

import (
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/cluster"
)

func TestEachJobHasOneBudgetForAllItsComponents(t *testing.T) {
	for secondJob, want := range map[string]int{"5": 6, "50": 8} {
		c := &site{}
		pool, nodes := c.pool(t, 8)
		ask(pool, over(&routeWith{traits: cluster.Traits{Key: "one route", Job: "5", NameVariable: "N", MaxStarts: 6}}, nodes[:4]))
		ask(pool, over(&routeWith{traits: cluster.Traits{Key: "another", Job: secondJob, NameVariable: "N", MaxStarts: 6}}, nodes[4:]))
		if c.launches != want {
			t.Errorf("after job 5, job %s: %d launches, want %d", secondJob, c.launches, want)
		}
	}
}
