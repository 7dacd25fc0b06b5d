package logscan

import (
	_ "embed"
	"iter"
	"maps"
	"slices"
	"strings"
)

//go:generate go test -run ^TestLiteralTableIsCurrent$ -update

// builtInLiterals spares each launch the decoding and parsing of every pattern. After a heading, it has a
// line for each: its signature's name, "exact" or "fold", the literals, and a full stop, which keeps
// an editor from trimming the last literal's spaces.
//
//go:embed literals.tsv
var builtInLiterals string

// literalsOf yields each pattern's literals with the name of its signature, in the order of the names.
func literalsOf(specs map[string]Spec) iter.Seq2[string, literals] {
	return func(yield func(string, literals) bool) {
		for _, name := range slices.Sorted(maps.Keys(specs)) {
			for _, wording := range specs[name].patterns() {
				if !yield(name, requiredLiterals(wording)) {
					return
				}
			}
		}
	}
}

// readLiteralTable yields what literalsOf did when the table was written.
func readLiteralTable(table string) iter.Seq2[string, literals] {
	return func(yield func(string, literals) bool) {
		_, rows, _ := strings.Cut(table, "\n")
		// All rows share one allocation. A row has a tab after each literal, and two more.
		texts := make([]string, 0, strings.Count(rows, "\t")-2*strings.Count(rows, "\n"))
		for row := range strings.Lines(rows) {
			name, rest, _ := strings.Cut(strings.TrimSuffix(row, "\t.\n"), "\t")
			kind, rest, _ := strings.Cut(rest, "\t")
			first := len(texts)
			texts = slices.AppendSeq(texts, strings.SplitSeq(rest, "\t"))
			if !yield(name, literals{texts: slices.Clip(texts[first:]), fold: kind == "fold"}) {
				return
			}
		}
	}
}
