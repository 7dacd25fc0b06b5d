package report

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/model/record"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
	"rankwatch.example/rankwatch/launcher/internal/report/phrase"
)

func waitFor(ranks, others nodeset.Set, source evidence.Source, target string) record.Wait {
	return record.Wait{Ranks: ranks, WaitsFor: others, Source: phrase.Source(source), Target: target}
}

func lockChain() record.Diagnosis {
	held := waitFor(nodeset.Of(1), nodeset.Of(), evidence.Kernel,
		"a mutex held by thread 812 (writer) in flush_buffers at solver.c:31, which waits for restart/mesh.lock, held by pid 77 (rsync)")
	held.Holder = []stack.Frame{frame("flush_buffers", 31), frame("writer", 12)}
	return record.Diagnosis{Suspects: nodeset.Of(1), Waits: []record.Wait{
		waitFor(nodeset.Of(0, 3), nodeset.Of(2), evidence.Stacks, "MPI_Allreduce at solver.c:88"), held,
		waitFor(nodeset.Of(2), nodeset.Of(1), evidence.MPICalls, "tag 7 on MPI_COMM_WORLD"),
	}}
}

func ring(ranks int) (d record.Diagnosis) {
	for rank := range ranks {
		d.Waits = append(d.Waits, waitFor(nodeset.Of(rank), nodeset.Of((rank+1)%ranks), evidence.MPICalls, "tag 7 on MPI_COMM_WORLD"))
	}
	return d
}

// star has every rank wait in a way of its own for the last, which does not wait.
func star(ranks int) record.Diagnosis {
	d := record.Diagnosis{Suspects: nodeset.Of(ranks - 1)}
	d.Groups = []stack.Group{{Ranks: d.Suspects, Frames: []stack.Frame{frame("relax", 20)}}}
	for rank := range ranks - 1 {
		d.Waits = append(d.Waits, waitFor(nodeset.Of(rank), d.Suspects, evidence.MPICalls, fmt.Sprint("tag ", rank)))
	}
	return d
}

// drawn lists each row, with the rows that its arrows lead to.
func drawn(g *waitGraph) []string {
	var rows []string
	for _, row := range g.Rows {
		rows = append(rows, strings.TrimSpace(row.Who+" "+row.Class))
	}
	for _, each := range g.Arrows {
		rows[each.from] += fmt.Sprint(" > ", each.to)
	}
	return rows
}

func TestTheGraphFollowsTheChainAtAnySize(t *testing.T) {
	if diff := cmp.Diff([]string{"ranks 0,3 > 1", "rank 2 > 2", "rank 1 suspect"}, drawn(newWaitGraph(lockChain()))); diff != "" {
		t.Error(diff)
	}
	want := []string{"rank 0 > 1", "rank 1 > 2", "rank 2 > 3", "rank 3 > 4", "ranks 4-3998 gap > 5", "rank 3999 > 0"}
	if diff := cmp.Diff(want, drawn(newWaitGraph(ring(4000)))); diff != "" {
		t.Error(diff)
	}
	g := newWaitGraph(star(4000))
	last := g.Rows[len(g.Rows)-1]
	if len(g.Rows) != maxGraphRows || last.Class != "suspect" || last.what != "stood in relax at solver.c:20" || g.Omitted != "3988 more waits, of ranks 11-3998" {
		t.Errorf("got %q, and %q", drawn(g), g.Omitted)
	}
}

func TestTextInTheGraphStaysText(t *testing.T) {
	d := lockChain()
	d.Waits[1].Target = "</svg><script>\x1b]0;" + strings.Repeat("é", 5000)
	d.Waits[1].Holder[0].Function = "<img>"
	var page strings.Builder
	if err := AnswerHTML(&page, record.Answer{Diagnosis: d}); err != nil {
		t.Fatal(err)
	}
	for bad, most := range map[string]int{"</svg>": 1, "<script": 0, "<img": 0, "\x1b": 0} {
		if got := strings.Count(page.String(), bad); got != most {
			t.Errorf("the page has %q %d times", bad, got)
		}
	}
}
