package lint

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/plan/profile"
)

type unreadRule struct {
	Names, Values    text.Globs
	Library, Version string
	Rename           []string
	Reason, Fix      string
}

// unread gives one mistake for each rule, however many names it covers.
func unread(env job.Env, libraries []job.Library) []Mistake {
	var mistakes []Mistake
	names := Relevant(env).Names()
	for _, key := range sortedKeys(known().Unread) {
		rule := known().Unread[key]
		var found, replacements []string
		for _, name := range names {
			if !rule.Names.Match(name) || rule.Values != nil && !rule.Values.Match(env[name]) {
				continue
			}
			if rule.Rename != nil {
				replacement := strings.Replace(name, rule.Rename[0], rule.Rename[1], 1)
				if _, both := env[replacement]; both {
					continue // a script that serves both versions
				}
				replacements = append(replacements, replacement)
			}
			if rule.Values != nil {
				name += "=" + env[name]
			}
			found = append(found, name)
		}
		if found == nil {
			continue
		}
		if where, applies := rule.scope(libraries); applies {
			mistakes = append(mistakes, rule.mistake(found, where, replacements))
		}
	}
	return mistakes
}

func (r unreadRule) mistake(found []string, where string, replacements []string) Mistake {
	verb := "has"
	if len(found) > 1 {
		verb = "have"
	}
	fix := r.Fix
	if replacements != nil {
		fix = joinClauses(fix, "use "+text.Brief(replacements))
	}
	return newMistake(fmt.Sprintf("%s %s no effect%s: %s", text.Brief(found), verb, where, r.Reason), fix)
}

// scope reports whether the rule is known to apply, and to what. It does not
// if the job has a second copy of the library, which may read the name.
func (r unreadRule) scope(libraries []job.Library) (where string, applies bool) {
	for _, library := range libraries {
		if library.Name != r.Library {
			continue
		}
		if within, _ := profile.VersionWithin(library.Version, r.Version); !within {
			return "", false
		}
		where = " on " + library.String()
	}
	return where, where != "" || r.Library == ""
}

type family struct{ Slips, Names []string }

// shortestGuess is the length under which real names are too close to tell from slips.
const shortestGuess = 6

func typos(env job.Env) []Mistake {
	var mistakes []Mistake
	prefixes := sortedKeys(families().Family)
	for _, name := range env.Names() {
		for _, prefix := range prefixes {
			meant := families().Family[prefix].meant(prefix, name)
			// With both set, the odd one is probably a script's own variable.
			_, both := env[meant]
			if meant != "" && !both && !IsChecked(name) {
				mistakes = append(mistakes, newMistake(name+" looks like a typo", "did you mean "+meant+"?"))
				break
			}
		}
	}
	return mistakes
}

// meant returns the family's variable that name is a slip for, or "".
func (f family) meant(prefix, name string) string {
	for _, slip := range f.Slips {
		if rest, ok := strings.CutPrefix(name, slip); ok && slices.Contains(f.Names, rest) {
			return prefix + rest
		}
	}
	if len(name) <= len(prefix) || !strings.EqualFold(name[:len(prefix)], prefix) {
		return ""
	}
	rest, ours := strings.CutPrefix(name, prefix)
	if ours && slices.Contains(f.Names, rest) {
		return ""
	}
	for _, right := range f.Names {
		if strings.EqualFold(name, prefix+right) || ours && len(right) >= shortestGuess && oneSlipApart(rest, right) {
			return prefix + right
		}
	}
	return ""
}

// oneSlipApart reports whether typed is right, but with one character added, dropped,
// changed or swapped with its neighbour. A mark at the end, as in NAME2 or
// NAME_, is how people set a variable aside on purpose.
func oneSlipApart(typed, right string) bool {
	if mark, ok := strings.CutPrefix(typed, right); ok {
		return len(mark) == 1 && !strings.ContainsAny(mark, "_0123456789")
	}
	if len(typed) == len(right) {
		for i := 1; i < len(right); i++ {
			if typed[i-1] != right[i-1] && typed == right[:i-1]+right[i:i+1]+right[i-1:i]+right[i+1:] {
				return true
			}
		}
	}
	return len(typed) <= len(right)+1 && levenshtein.ComputeDistance(typed, right) == 1
}
