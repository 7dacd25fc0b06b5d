// Package lint finds mistakes in the variables that a user gives to the
// communication libraries. It is pure, and warns only where it is sure.
package lint

import (
	"slices"
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
)

const maxWarningLength = 400

// Mistake is one thing that is wrong with a variable. Each part is one short, plain line.
type Mistake struct {
	// Fix is empty if there is nothing to say but what was found.
	Found, Fix string
}

func newMistake(found, fix string) Mistake {
	return Mistake{Found: shortLine(found), Fix: shortLine(fix)}
}

func shortLine(s string) string { return text.Shorten(text.Printable(s), maxWarningLength) }

// Mistakes returns those in env: a name that nothing reads, a typo, a name for another
// version, or an adapter that is not usable.
func Mistakes(env job.Env, facts job.Facts) []Mistake {
	if len(Relevant(env)) == 0 {
		return typos(env)
	}
	return slices.Concat(unread(env, facts.Libraries), typos(env), adapters(env, facts.Network))
}

// Check returns one warning for each of the Mistakes.
func Check(env job.Env, facts job.Facts) []string {
	var warnings []string
	for _, mistake := range Mistakes(env, facts) {
		warnings = append(warnings, shortLine(joinClauses(mistake.Found, mistake.Fix)))
	}
	return warnings
}

func joinClauses(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + "; " + second
}

// Relevant returns the variables in env that are settings of a communication library.
func Relevant(env job.Env) job.Env {
	relevant := job.Env{}
	for name, value := range env {
		if isSetting(name) {
			relevant[name] = value
		}
	}
	return relevant
}

func isSetting(name string) bool {
	for _, prefix := range families().prefixes {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			return !families().NotSettings.Match(rest)
		}
	}
	return false
}
