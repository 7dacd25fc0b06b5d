// Package text has the small pieces that messages are made of.
package text

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"

	"rankwatch.example/rankwatch/launcher/internal/base/secret"
)

// Printable makes outside text safe on one line of a terminal: colour codes
// go, and whatever else a terminal would obey is spelt out.
func Printable(s string) string {
	if !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' }) {
		return s
	}
	var out strings.Builder
	for _, r := range Plain(s) {
		switch {
		case r == '\t':
			out.WriteByte(' ')
		case unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r):
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		default:
			out.WriteRune(r)
		}
	}
	return out.String()
}

// WriteLines writes lines in one piece, each made Printable and redacted.
func WriteLines(w io.Writer, lines []string) error {
	var out strings.Builder
	for _, line := range lines {
		out.WriteString(strings.TrimRight(secret.Text(Printable(line)), " ") + "\n")
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// Shorten cuts s to at most limit characters, marking the cut. It redacts s before it cuts,
// since half of a credential can no longer be recognised.
func Shorten(s string, limit int) string {
	limit = max(limit, 0)
	if utf8.RuneCountInString(s) <= limit {
		return s
	}
	runes := []rune(secret.Text(s))
	if len(runes) <= limit {
		return string(runes)
	}
	return string(runes[:max(limit-3, 0)]) + "..."[:min(limit, 3)]
}

// Brief lists the first few words, and counts the rest.
func Brief(words []string) string {
	const shown = 3
	if len(words) > shown {
		return strings.Join(words[:shown], ", ") + " and " + Count(len(words)-shown, "other")
	}
	return strings.Join(words, ", ")
}

// Closest returns the candidate that word is probably a slip for, or "".
func Closest[S ~string](word string, candidates []S) string {
	best, least := "", min(len(word)/3+1, 3)+1
	for _, candidate := range candidates {
		d := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(string(candidate)))
		if d < least {
			best, least = string(candidate), d
		}
	}
	return best
}

// Suggest is the end of an error message about an unknown word: the probable
// intention, or else the choices.
func Suggest[S ~string](word string, candidates []S) string {
	if closest := Closest(word, candidates); closest != "" {
		return fmt.Sprintf("did you mean %q?", closest)
	}
	names := make([]string, len(candidates))
	for i, candidate := range candidates {
		names[i] = string(candidate)
	}
	return "use one of " + Shorten(strings.Join(names, ", "), 240)
}

// Count writes a number with its noun: "1 rank", "3 ranks".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Duration writes a duration as one would type it: "5m", "1m30s", "2.5s".
func Duration(d time.Duration) string {
	precision := time.Second
	if d < 10*time.Second {
		precision = 100 * time.Millisecond
	}
	s := d.Round(precision).String()
	if strings.HasSuffix(s, "m0s") {
		s = strings.TrimSuffix(s, "0s")
	}
	if strings.HasSuffix(s, "h0m") {
		s = strings.TrimSuffix(s, "0m")
	}
	return s
}

// Globs are patterns in which * stands for any text and nothing else is special.
type Globs []string

// Match reports whether any of the patterns matches the whole of s.
func (g Globs) Match(s string) bool {
	return slices.ContainsFunc(g, func(pattern string) bool { return matchGlob(pattern, s) })
}

func matchGlob(pattern, s string) bool {
	// Every frame of every stack meets hundreds of patterns, and nearly all fail here.
	if pattern != "" && s != "" && pattern[0] != '*' && pattern[0] != s[0] {
		return false
	}
	head, pattern, starred := strings.Cut(pattern, "*")
	s, ok := strings.CutPrefix(s, head)
	if !ok || !starred {
		return ok && s == ""
	}
	for {
		head, pattern, starred = strings.Cut(pattern, "*")
		if !starred {
			return strings.HasSuffix(s, head)
		}
		if _, s, ok = strings.Cut(s, head); !ok {
			return false
		}
	}
}
