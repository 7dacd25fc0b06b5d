package lint

import (
	"io/fs"
	"maps"
	"slices"
	"sync"

	"rankwatch.example/rankwatch/launcher/internal/base/builtin"
	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/profiles"
)

const (
	familiesFile  = "knowledge/families.toml"
	knowledgeFile = "knowledge/variables.toml"
)

// familyTable is the content of familiesFile, whose comments explain the keys. Every launch reads it.
type familyTable struct {
	NotSettings   text.Globs `toml:"not_settings"`
	OtherPrefixes []string   `toml:"other_prefixes"`
	Family        map[string]family

	prefixes []string
}

var families = sync.OnceValue(func() *familyTable {
	table := builtin.Decode[familyTable](familiesFile)
	table.prefixes = append(sortedKeys(table.Family), table.OtherPrefixes...)
	return table
})

// knowledge is the content of knowledgeFile, whose comments explain the keys. A launch reads it only if a setting is given.
type knowledge struct {
	AdaptersWithoutVerbs text.Globs `toml:"adapters_without_verbs"`
	Unread               map[string]unreadRule
	Adapters             map[string]listSyntax
	Sockets              []socketCause
}

var known = sync.OnceValue(func() *knowledge { return builtin.Decode[knowledge](knowledgeFile) })

// checked holds the variables that were looked up in a library's source or manual. A launch
// reads them only when it is about to warn of a typo.
var checked = sync.OnceValue(func() map[string]bool {
	names := map[string]bool{}
	files, _ := fs.Glob(profiles.FS(), "knowledge/variables-*.toml")
	for _, file := range files {
		for _, list := range builtin.Decode[struct{ Checked map[string][]string }](file).Checked {
			for _, name := range list {
				names[name] = true
			}
		}
	}
	return names
})

// IsChecked reports whether a library is known to read the variable.
func IsChecked(name string) bool { return checked()[name] }

func sortedKeys[V any](table map[string]V) []string { return slices.Sorted(maps.Keys(table)) }
