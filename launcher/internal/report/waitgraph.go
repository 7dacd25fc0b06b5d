package report

import (
	"fmt"
	"slices"
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/model/record"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
)

// The graph of waits is drawn as one row for each wait, with arrows in the margin on the left. That
// stays readable at any size of job, since ranks that wait alike share a row, and rows are bounded.
const (
	maxGraphRows = 12
	// maxArrowsOfRow bounds the rows that one wait points to.
	maxArrowsOfRow = 3
	maxRowLines    = 4
	// The rest are pixels.
	graphWidth, boxWidth, boxHeight = 1000, 190, 30
	laneWidth, lineHeight, rowGap   = 12, 18, 14
	characterWidth                  = 8
)

// waitGraph is what page.html draws.
type waitGraph struct {
	Width, Height, BoxWidth, BoxHeight int
	// Left is the width of the margin, and TextLeft counts from there.
	Left, TextLeft int
	Rows           []graphRow
	Arrows         []arrow
	HasGuess       bool
	// Omitted sums up the waits that there is no room for.
	Omitted string
}

// graphRow is some ranks, and what they wait for.
type graphRow struct {
	Who, Title, Class string
	Top               int
	Lines             []graphLine
	Holder            []stack.Frame

	ranks, waitsFor nodeset.Set
	what, source    string
	guessed         bool
}

type graphLine struct {
	Text     string
	Baseline int
	Dim      bool
}

// arrow leads from one row to another, down one of the margin's lanes.
type arrow struct {
	Line, Head string
	Guessed    bool

	from, to, lane int
}

// newWaitGraph returns nil where the stacks alone say it all.
func newWaitGraph(d record.Diagnosis) *waitGraph {
	if !slices.ContainsFunc(d.Waits, func(w record.Wait) bool { return !w.WaitsFor.Empty() || !isFrom(&w, evidence.Stacks) }) {
		return nil
	}
	g := &waitGraph{Width: graphWidth, BoxWidth: boxWidth, BoxHeight: boxHeight, TextLeft: boxWidth + 14}
	g.Rows, g.Omitted = chooseRows(d)
	g.Arrows = arrowsBetween(g.Rows)
	for _, each := range g.Arrows {
		g.Left, g.HasGuess = max(g.Left, (each.lane+2)*laneWidth), g.HasGuess || each.Guessed
	}
	g.Left += 2 // room for a box's outline
	g.placeRows(d.Suspects)
	g.placeArrows()
	return g
}

// chooseRows puts the chain of waits first, then the ranks at its end, and then the other waits while there is room.
func chooseRows(d record.Diagnosis) (rows []graphRow, omitted string) {
	chain, _ := chainOf(d.Waits)
	rows = rowsOfChain(chain)
	shown := nodeset.UnionOf(rows, func(row graphRow) nodeset.Set { return row.ranks })

	// A suspect's wait must not be crowded out.
	var rest nodeset.Builder
	more := 0
	for _, ofSuspects := range []bool{true, false} {
		for i, wait := range d.Waits {
			switch {
			case nodeset.Overlap(wait.Ranks, d.Suspects) != ofSuspects || wait.Ranks.Minus(shown).Empty():
			case len(rows) < maxGraphRows-1:
				rows = append(rows, rowOf(&d.Waits[i]))
			default:
				rest.AddSet(wait.Ranks)
				more++
			}
		}
	}
	if more > 0 {
		omitted = text.Count(more, "more wait") + ", of " + rest.Set().Named()
	}

	awaited := nodeset.UnionOf(rows, func(row graphRow) nodeset.Set { return row.waitsFor })
	waiting := nodeset.UnionOf(d.Waits, func(w record.Wait) nodeset.Set { return w.Ranks })
	ends := awaited.Minus(waiting)
	if !ends.Empty() {
		rows = append(rows, graphRow{ranks: ends, what: whereabouts(ends, d.Groups)})
	}
	return rows, omitted
}

func rowOf(wait *record.Wait) graphRow {
	what := "waits for "
	if wait.Ranks.Len() > 1 {
		what = "wait for "
	}
	return graphRow{
		ranks: wait.Ranks, waitsFor: wait.WaitsFor, what: what + wait.Target, Holder: wait.Holder,
		source: "from " + wait.Source, guessed: isFrom(wait, evidence.Stacks),
	}
}

// whereabouts describes ranks that are waited for, and have no wait of their own.
func whereabouts(ranks nodeset.Set, groups []stack.Group) string {
	for _, group := range groups {
		if ranks.Minus(group.Ranks).Empty() {
			return "stood " + group.Where()
		}
	}
	return "no wait of theirs is known"
}

// arrowsBetween gives each arrow the innermost lane that is free, the short ones first, so that few cross.
func arrowsBetween(rows []graphRow) []arrow {
	var arrows []arrow
	for from, row := range rows {
		before := len(arrows)
		for to, other := range rows {
			if to != from && nodeset.Overlap(row.waitsFor, other.ranks) && len(arrows)-before < maxArrowsOfRow {
				arrows = append(arrows, arrow{from: from, to: to, Guessed: row.guessed})
			}
		}
	}
	slices.SortStableFunc(arrows, func(a, b arrow) int { return a.length() - b.length() })
	for i := range arrows {
		for slices.ContainsFunc(arrows[:i], arrows[i].collides) {
			arrows[i].lane++
		}
	}
	return arrows
}

// extent returns the top and bottom of an arrow in half rows: it leaves a row low, and arrives high.
func (a arrow) extent() (top, bottom int) {
	start, end := 2*a.from+1, 2*a.to
	return min(start, end), max(start, end)
}

func (a arrow) length() int {
	top, bottom := a.extent()
	return bottom - top
}

// collides reports whether two arrows would run over each other. Those to the same row may.
func (a arrow) collides(other arrow) bool {
	top, bottom := a.extent()
	otherTop, otherBottom := other.extent()
	return a.lane == other.lane && a.to != other.to && top <= otherBottom && otherTop <= bottom
}

func (g *waitGraph) placeRows(suspects nodeset.Set) {
	top, columns := 2, (graphWidth-g.Left-g.TextLeft)/characterWidth
	for i := range g.Rows {
		row := &g.Rows[i]
		row.Top, row.Who, row.Title = top, row.ranks.Named(), row.ranks.Named()+" "+row.what
		if len(row.Who)*characterWidth > boxWidth-10 {
			row.Who = text.Count(row.ranks.Len(), "rank")
		}
		if row.Class == "" && nodeset.Overlap(row.ranks, suspects) {
			row.Class = "suspect"
		}
		for _, line := range wrap(text.Printable(row.what), columns, maxRowLines) {
			row.Lines = append(row.Lines, graphLine{Text: line})
		}
		if row.source != "" {
			row.Lines = append(row.Lines, graphLine{Text: text.Shorten(text.Printable(row.source), columns), Dim: true})
		}
		for n := range row.Lines {
			row.Lines[n].Baseline = 20 + n*lineHeight
		}
		top += max(boxHeight, 6+len(row.Lines)*lineHeight) + rowGap
	}
	g.Height = top - rowGap + 2
}

// placeArrows lets arrows leave a box low and arrive high.
func (g *waitGraph) placeArrows() {
	const headLength, headWidth = 8, 4
	for i := range g.Arrows {
		a := &g.Arrows[i]
		start, end := g.Rows[a.from].Top+boxHeight-7, g.Rows[a.to].Top+8
		lane, base := g.Left-(a.lane+2)*laneWidth+2, g.Left-headLength
		a.Line = fmt.Sprintf("M%d %dH%dV%dH%d", g.Left, start, lane, end, base)
		a.Head = fmt.Sprintf("%d,%d %d,%d %d,%d", g.Left, end, base, end-headWidth, base, end+headWidth)
	}
}

// wrap breaks text at spaces where it can, and cuts it short after maxLines.
func wrap(s string, columns, maxLines int) []string {
	var lines []string
	rest := []rune(s)
	for len(rest) > columns && len(lines) < maxLines-1 {
		line := string(rest[:columns])
		if space := strings.LastIndex(line, " "); space > 0 {
			line = line[:space+1]
		}
		lines, rest = append(lines, line), rest[len([]rune(line)):]
	}
	return append(lines, text.Shorten(string(rest), columns))
}

// rowsOfChain puts one row in place of the middle of a long chain.
func rowsOfChain(chain []*record.Wait) (rows []graphRow) {
	const head = maxGraphRows/2 - 2
	if len(chain) <= maxGraphRows/2+1 {
		for _, wait := range chain {
			rows = append(rows, rowOf(wait))
		}
		return rows
	}
	skipped, last := chain[head:len(chain)-1], chain[len(chain)-1]
	gap := graphRow{
		Class: "gap", ranks: ranksOfWaits(skipped),
		waitsFor: skipped[len(skipped)-1].WaitsFor, what: "and so on, through " + text.Count(len(skipped), "more wait"),
	}
	return append(rowsOfChain(chain[:head]), gap, rowOf(last))
}
