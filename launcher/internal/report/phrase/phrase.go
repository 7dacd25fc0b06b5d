// Package phrase has the words for the facts in the package evidence: one file for each family of
// facts, with one table or switch from its constants to English. All that it returns is printable.
package phrase

import (
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
)

// unknown words a constant that a later version has saved. Its name is the best that there is.
func unknown[Kind ~string](kind Kind) string {
	return `"` + text.Shorten(text.Printable(string(kind)), 60) + `" (unknown to this version of rankwatch)`
}

func lookUp[Kind ~string](words map[Kind]string, kind Kind) string {
	if found, known := words[kind]; known {
		return found
	}
	return unknown(kind)
}

// around puts words around a name, and gives nothing if there is no name.
func around(before, name, after string) string {
	if name == "" {
		return ""
	}
	return before + name + after
}

// list words each party, and says so if count shows that there were more.
func list(parties []evidence.Party, count int, each func(evidence.Party) string) string {
	var parts []string
	for _, party := range parties {
		parts = append(parts, each(party)+" on "+party.Ranks.Named())
	}
	if count > len(parties) {
		parts = append(parts, "and others")
	}
	return strings.Join(parts, "; ")
}
