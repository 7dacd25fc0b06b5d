package logscan

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"rankwatch.example/rankwatch/launcher/internal/base/builtin"
	"rankwatch.example/rankwatch/launcher/internal/base/text"
)

const formatsFile = "signatures/formats.toml"

// formatTable is formatsFile, which explains each key.
type formatTable struct {
	Line struct {
		Prefixes  []string
		prefix    *regexp.Regexp
		RankTag   *expression   `toml:"rank_tag"`
		Origins   []*expression `toml:"origins"`
		NotHosts  text.Globs    `toml:"not_hosts"`
		FileRanks []*expression `toml:"file_ranks"`
	}
	Vicinity struct {
		Ranks, Hosts, Headings, Fields []*expression
		OtherRank                      *expression `toml:"other_rank"`
		OtherHost                      *expression `toml:"other_host"`
		Measuring                      *expression
		Reporting, Bystanding, Shared  words
	}
	Backtrace struct {
		Frames       []*expression
		NoCrash      words `toml:"no_crash"`
		Handlers     text.Globs
		SharedMemory text.Globs `toml:"shared_memory"`
		Fabric       text.Globs
		Bootstrap    text.Globs
	}
}

// formats is first needed when a line looks like a known message.
var formats = sync.OnceValue(func() *formatTable {
	table := builtin.Decode[formatTable](formatsFile)
	table.Line.prefix = regexp.MustCompile("^(?:" + strings.Join(table.Line.Prefixes, "|") + ")")
	return table
})

const wordsFile = "signatures/words.toml"

// wordTable is wordsFile, which explains each key.
type wordTable struct {
	Communicating, Dying                                words
	Trouble, Progress, Finished, Quoting, Failure, Mild words
	Refusing, Mistakes                                  words
	Area                                                []area
}

// vocabulary is apart from the formats, since every run that prints much needs it.
var vocabulary = sync.OnceValue(func() *wordTable { return builtin.Decode[wordTable](wordsFile) })

// words are texts in lower case.
type words []string

func (w words) in(lower string) bool {
	return slices.ContainsFunc(w, func(word string) bool { return strings.Contains(lower, word) })
}

// startWordIn is like in, but a word must not follow a letter: "orted" is not in "aborted".
func (w words) startWordIn(lower string) bool {
	return slices.ContainsFunc(w, func(word string) bool {
		pieces := strings.Split(lower, word)
		return slices.ContainsFunc(pieces[:len(pieces)-1], func(before string) bool {
			return before == "" || !unicode.IsLetter(rune(before[len(before)-1]))
		})
	})
}

// fields are the values of named groups.
type fields []field

type field struct{ name, value string }

func (f fields) get(name string) string {
	for _, each := range f {
		if each.name == name {
			return each.value
		}
	}
	return ""
}

// with adds the groups of a match that have no value yet.
func (f fields) with(re *regexp.Regexp, line string, match []int) fields {
	const maxLength = 300
	host := re.SubexpIndex("host")
	if host >= 0 && match != nil && match[2*host] >= 0 {
		if formats().Line.NotHosts.Match(line[match[2*host]:match[2*host+1]]) {
			return f // "[train.py:12]" has the form of a host and a pid
		}
	}
	for i, name := range re.SubexpNames() {
		if name != "" && match != nil && match[2*i] < match[2*i+1] && f.get(name) == "" {
			value := text.Shorten(strings.TrimSpace(line[match[2*i]:match[2*i+1]]), maxLength)
			f = append(f, field{name, text.Printable(value)})
		}
	}
	return f
}

// lack reports whether one of the expression's groups has no value yet.
func (f fields) lack(e *expression) bool {
	return slices.ContainsFunc(e.regexp().SubexpNames(), func(name string) bool { return name != "" && f.get(name) == "" })
}

// search adds the groups of the first match in line, if there is one.
func (f fields) search(e *expression, line string) fields {
	if !e.literals().in(line) || !f.lack(e) {
		return f
	}
	return f.with(e.regexp(), line, e.regexp().FindStringSubmatchIndex(line))
}

// withOrigin adds what the text says of the process that wrote it.
func (f fields) withOrigin(line string) fields {
	for _, origin := range formats().Line.Origins {
		f = f.search(origin, line)
	}
	return f
}

// expression is a regular expression that first looks for its literals. Most are never needed, so each is compiled at first use.
type expression struct {
	regexp   func() *regexp.Regexp
	literals func() literals
}

func newExpression(source string) *expression {
	return &expression{text.LazyPattern(source), sync.OnceValue(func() literals { return requiredLiterals(source) })}
}

func (e *expression) UnmarshalText(source []byte) error {
	*e = *newExpression(string(source))
	return nil
}

func (e *expression) matches(line string) bool {
	return e.literals().in(line) && e.regexp().MatchString(line)
}
