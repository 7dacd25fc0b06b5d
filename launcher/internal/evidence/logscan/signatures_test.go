package logscan

import (
	"io"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/BurntSushi/toml"
	"rankwatch.example/rankwatch/profiles"

	"rankwatch.example/rankwatch/launcher/internal/model/job"
)

var standard = sync.OnceValue(func() *Set {
	set, err := NewSet(nil)
	if err != nil {
		panic(err)
	}
	return set
})

func read(set *Set, text string) *Log {
	log := set.NewLog(nil)
	add(log, "job.out", text)
	return log
}

func add(log *Log, name, text string) {
	stream := log.Stream(name)
	_, _ = io.WriteString(stream, text)
	stream.Close()
}

func matched(log *Log) []string {
	var names []string
	for _, h := range log.hits {
		names = append(names, h.signature.name)
	}
	return names
}

func TestFilesHoldOnlyKnownKeysAndDistinctNames(t *testing.T) {
	names, _ := fs.Glob(profiles.FS(), "signatures/*.toml")
	count := 0
	for _, name := range names {
		var file struct{ Signature map[string]Spec }
		var into any = &file
		switch name {
		case formatsFile:
			into = &formatTable{}
		case wordsFile:
			into = &wordTable{}
		}
		meta, err := toml.DecodeFS(profiles.FS(), name, into)
		if err != nil || len(meta.Undecoded()) > 0 {
			t.Errorf("%s: error %v, unknown keys %v", name, err, meta.Undecoded())
		}
		count += len(file.Signature)
	}
	if count != len(BuiltIn()) {
		t.Errorf("%d signatures are written, but only %d have distinct names", count, len(BuiltIn()))
	}
}

func TestEveryClassHasASignature(t *testing.T) {
	missing := slices.Clone(job.Classes)
	for _, spec := range BuiltIn() {
		missing = slices.DeleteFunc(missing, func(class job.Class) bool { return class == spec.Class })
	}
	if len(missing) > 0 {
		t.Errorf("no signature for %v", missing)
	}
}

func TestBuiltInSignatures(t *testing.T) {
	for name, spec := range BuiltIn() {
		t.Run(name, func(t *testing.T) {
			if err := spec.Check(); err != nil {
				t.Fatal(err)
			}
			if spec.Example == "" || spec.Harmless == "" || spec.Summary == "" && spec.Class != job.None {
				t.Error("needs an example, a harmless look-alike and a summary")
			}
			log := read(standard(), spec.Example)
			if !slices.Contains(matched(log), name) {
				t.Errorf("the example matches only %v", matched(log))
			}
			log = read(standard(), spec.Harmless)
			if slices.Contains(matched(log), name) {
				t.Errorf("the harmless line matches %v", matched(log))
			}
			for _, excuse := range spec.ExcusedBy {
				if _, exists := BuiltIn()[excuse]; !exists {
					t.Errorf("excused by %q, which does not exist", excuse)
				}
			}
		})
	}
}

// One pattern without a long literal would slow down all output.
func TestBuiltInPatternsSuitThePrefilter(t *testing.T) {
	for _, p := range standard().index().patterns {
		p.load()
		if len(p.literals.texts) == 0 || shortest(p.literals.texts) < windowBytes {
			t.Errorf("%s: `%s` has the literals %q", p.signature.name, p.regexp(), p.literals.texts)
		}
	}
}

func TestSummariesUseOnlyGroupsThatExist(t *testing.T) {
	for name, spec := range BuiltIn() {
		sources := strings.Join(append(spec.patterns(), spec.Details...), " ")
		for _, used := range regexp.MustCompile(`\{(\w+)\}`).FindAllStringSubmatch(spec.Summary+strings.Join(spec.Advice, " "), -1) {
			if !strings.Contains(sources, "(?P<"+used[1]+">") {
				t.Errorf("%s: no group for %s", name, used[0])
			}
		}
	}
}
