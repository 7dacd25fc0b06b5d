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
	loader   *loader

	// load fills in the rest.
	signature           *signature
	anchored, ambiguous bool
	regexp              func() *regexp.Regexp
}

// loader reads one signature for its patterns, from among the user's own or else from the built-in files.
type loader struct {
	name     string
	own      map[string]Spec
	patterns []pattern
	once     sync.Once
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
	// One allocation holds them all, since fresh memory is most of what the index costs.
	patterns := make([]pattern, 0, strings.Count(builtInLiterals, "\n"))
	var latest *loader
	add := func(name string, needed literals) {
		if latest == nil || latest.name != name {
			latest = &loader{name: name, own: own}
		}
		patterns = append(patterns, pattern{literals: needed, loader: latest})
	}
	for name, needed := range readLiteralTable(builtInLiterals) {
		if _, replaced := own[name]; !replaced {
			add(name, needed)
		}
	}
	for name, needed := range literalsOf(own) {
		add(name, needed)
	}
	if len(own) > 0 {
		slices.SortStableFunc(patterns, func(a, b pattern) int { return strings.Compare(a.loader.name, b.loader.name) })
	}
	x := &index{patterns: make([]*pattern, len(patterns))}
	for id := range patterns {
		p := &patterns[id]
		p.id, x.patterns[id] = id, p
		p.loader.patterns = patterns[id-len(p.loader.patterns) : id+1]
	}
	x.filter = newPrefilter(x.patterns, true, nil)
	return x
}

// load gives the pattern, and the others of its signature, all that matching needs.
func (p *pattern) load() { p.loader.once.Do(p.loader.read) }

func (l *loader) read() {
	spec, isOwn := l.own[l.name]
	if !isOwn {
		spec = readOne(l.name)
	}
	s := &signature{
		Spec: spec, name: l.name, kind: spec.describe(),
		unless: newExpression(spec.Unless), continuedBy: newExpression(spec.ContinuedBy), lists: newExpression(spec.Lists),
	}
	s.kind.FromUser = isOwn
	for _, detail := range spec.Details {
		s.details = append(s.details, newExpression(detail))
	}
	for i, wording := range spec.patterns() {
		p := &l.patterns[i]
		p.signature, p.regexp = s, text.LazyPattern(wording)
		p.ambiguous = i > len(spec.Also)
		p.anchored = strings.Contains(strings.ReplaceAll(wording, "[^", ""), "^")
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
