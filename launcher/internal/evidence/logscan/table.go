package logscan

import (
	_ "embed"
	"maps"
	"slices"
	"strings"
)

//go:generate go test -run ^TestLiteralTableIsCurrent$ -update

// builtInLiterals spares each launch the decoding and parsing of every pattern. It has a line
// for each: its signature's name, "exact" or "fold", the literals, and a full stop, which keeps
// an editor from trimming the last literal's spaces.
//
//go:embed literals.tsv
var builtInLiterals string

// literalEntry holds the literals of one signature's patterns, in their order.
type literalEntry struct {
	name     string
	patterns []literals
}

// literalsOf returns the entries in the order of their names.
func literalsOf(specs map[string]Spec) []literalEntry {
	var table []literalEntry
	for _, name := range slices.Sorted(maps.Keys(specs)) {
		entry := literalEntry{name: name}
		for _, source := range specs[name].patterns() {
			entry.patterns = append(entry.patterns, requiredLiterals(source))
		}
		table = append(table, entry)
	}
	return table
}

func readLiteralTable(text string) []literalEntry {
	var table []literalEntry
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		name, rest, _ := strings.Cut(strings.TrimSuffix(line, "\t.\n"), "\t")
		kind, texts, _ := strings.Cut(rest, "\t")
		if len(table) == 0 || table[len(table)-1].name != name {
			table = append(table, literalEntry{name: name})
		}
		entry := &table[len(table)-1]
		entry.patterns = append(entry.patterns, literals{texts: strings.Split(texts, "\t"), fold: kind == "fold"})
	}
	return table
}
