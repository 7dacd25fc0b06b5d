package logscan

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"rankwatch.example/rankwatch/profiles"

	"rankwatch.example/rankwatch/launcher/internal/base/builtin"
	"rankwatch.example/rankwatch/launcher/internal/base/shield"
	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
)

// Set is the built-in signatures and the user's own. It is safe for concurrent use.
type Set struct {
	index func() *index
}

// index is what scanning needs. Every launch pays for it, so at first it has only the
// patterns' literals. A signature is read when output holds one of its own, and
// a regular expression is compiled on first use, which for most of them is never.
type index struct {
	patterns []*pattern
	filter   *prefilter
}

type signature struct {
	Spec
	name                       string
	kind                       evidence.Signature
	unless, continuedBy, lists *expression
	details                    []*expression
}

func (s *signature) isError() bool { return s.kind.Role.IsError() }

// pattern is one wording of a signature's message.
type pattern struct {
	id       int
	literals literals
	// load fills in the fields below.
	load func()

	signature           *signature
	anchored, ambiguous bool
	regexp              func() *regexp.Regexp
}

// NewSet checks the user's signatures and adds them to the built-in ones, which
// they replace if they have the same name.
func NewSet(own map[string]Spec) (*Set, error) {
	if len(own) > maxSignatures {
		return nil, fmt.Errorf("there are more than %d signatures: remove some", maxSignatures)
	}
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(own)) {
		if err := own[name].Check(); err != nil {
			problems = append(problems, fmt.Errorf("signature %q: %w", name, err))
		}
	}
	if len(problems) > 0 {
		return nil, errors.Join(problems...)
	}
	own = maps.Clone(own)
	return &Set{sync.OnceValue(func() *index { return newIndex(own) })}, nil
}

// Prepare builds in the background the index that the first output would otherwise wait for.
// A panic there is raised again for each scanner, whose caller reports it.
func (s *Set) Prepare() {
	go func() { _ = shield.Run(func() { s.index() }) }()
}

func newIndex(own map[string]Spec) *index {
	table := slices.DeleteFunc(readLiteralTable(builtInLiterals), func(entry literalEntry) bool {
		_, replaced := own[entry.name]
		return replaced
	})
	table = append(table, literalsOf(own)...)
	slices.SortFunc(table, func(a, b literalEntry) int { return strings.Compare(a.name, b.name) })
	x := &index{}
	for _, entry := range table {
		wordings := make([]pattern, len(entry.patterns))
		load := sync.OnceFunc(func() {
			spec, isOwn := own[entry.name]
			if !isOwn {
				spec = readOne(entry.name)
			}
			complete(wordings, entry.name, spec, isOwn)
		})
		for i, each := range entry.patterns {
			wordings[i] = pattern{id: len(x.patterns), literals: each, load: load}
			x.patterns = append(x.patterns, &wordings[i])
		}
	}
	x.filter = newPrefilter(x.patterns, true, nil)
	return x
}

// complete gives a signature's patterns all that matching needs.
func complete(patterns []pattern, name string, spec Spec, own bool) {
	s := &signature{
		Spec: spec, name: name, kind: spec.describe(),
		unless: newExpression(spec.Unless), continuedBy: newExpression(spec.ContinuedBy), lists: newExpression(spec.Lists),
	}
	s.kind.FromUser = own
	for _, detail := range spec.Details {
		s.details = append(s.details, newExpression(detail))
	}
	for i, source := range spec.patterns() {
		p := &patterns[i]
		p.signature, p.regexp = s, text.LazyPattern(source)
		p.ambiguous = i > len(spec.Also)
		p.anchored = strings.Contains(strings.ReplaceAll(source, "[^", ""), "^")
	}
}

var builtInFiles = sync.OnceValue(func() []string {
	names, _ := fs.Glob(profiles.FS(), "signatures/*.toml")
	return names
})

// readOne decodes a single built-in signature, so that a job pays only for those that its output comes near.
func readOne(name string) Spec {
	const header = "\n[signature."
	// The files share one buffer, since fresh memory costs more than the search.
	var content bytes.Buffer
	for _, path := range builtInFiles() {
		file, _ := profiles.FS().Open(path)
		content.Reset()
		_, _ = content.ReadFrom(file)
		_, rest, found := bytes.Cut(content.Bytes(), []byte(header+name+"]"))
		if !found {
			continue
		}
		keys, _, _ := bytes.Cut(rest, []byte(header))
		return *builtin.DecodePart[Spec](path, keys)
	}
	panic("there is no signature " + name)
}

// BuiltIn returns the built-in signatures by name. The caller must not change them.
var BuiltIn = sync.OnceValue(readBuiltIn)

// readBuiltIn reads the embedded signatures, which the tests have checked.
func readBuiltIn() map[string]Spec {
	names := builtInFiles()
	type file struct{ Signature map[string]Spec }
	files := make([]file, len(names))
	shield.Each(names, func(i int, name string) {
		if name != formatsFile && name != wordsFile {
			files[i] = *builtin.Decode[file](name)
		}
	})
	specs := map[string]Spec{}
	for _, file := range files {
		maps.Copy(specs, file.Signature)
	}
	return specs
}
