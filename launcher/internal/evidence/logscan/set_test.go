package logscan

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/model/job"
)

func TestBadSignaturesAreRefused(t *testing.T) {
	for want, spec := range map[string]Spec{
		"class is missing":            {Pattern: "x"},
		`did you mean "hang"`:         {Pattern: "x", Class: "hung"},
		"pattern is missing":          {Class: job.Hang},
		"not a regular expression":    {Pattern: "f(x", Class: job.Hang},
		"matches an empty line":       {Pattern: "x*", Class: job.Hang},
		"too complex":                 {Pattern: "(abc){1000}", Class: job.Hang},
		"longer than 1000 bytes":      {Pattern: strings.Repeat("x", 1001), Class: job.Hang},
		"more than 64 patterns":       {Pattern: "x", Also: make([]string, 64), Class: job.Hang},
		`unknown role "main"`:         {Pattern: "x", Class: job.Hang, Role: "main"},
		"unless is not a regular exp": {Pattern: "x", Class: job.Hang, Unless: "["},
	} {
		_, err := NewSet(map[string]Spec{"mine": spec})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// checkPrefilter fails if the pattern matches the line but is no candidate for it.
func checkPrefilter(t *testing.T, source, line string) (matches bool) {
	re, err := regexp.Compile(source)
	if err != nil || !re.MatchString(line) {
		return false
	}
	p := &pattern{literals: requiredLiterals(source)}
	filter := newPrefilter([]*pattern{p}, true, nil)
	if !p.literals.in(line) || len(filter.blind) == 0 && len(filter.find(nil, []byte(line))) == 0 {
		t.Fatalf("`%s` matches %q, which the literals %+v miss", source, line, p.literals)
	}
	return true
}

func TestPrefilterMissesNoMatch(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	words := []string{"a", "bc", "rank ", "Timed out", "ERROR:", "completion"}
	// generate returns a pattern and a text that it matches.
	var generate func(depth int) (string, string)
	generate = func(depth int) (string, string) {
		if depth == 0 {
			word := words[random.IntN(len(words))]
			return word, word
		}
		a, textA := generate(depth - 1)
		b, textB := generate(random.IntN(depth))
		choices := [][2]string{
			{a + b, textA + textB}, {fmt.Sprintf("(?:%s|%s)", a, b), textB}, {fmt.Sprintf("(%s)?%s", a, b), textB},
			{fmt.Sprintf("(%s)+%s", a, b), textA + textA + textB}, {a + `\d+` + b, textA + "42" + textB}, {a + "[Xx]" + b, textA + "X" + textB},
			{fmt.Sprintf("(?i:%s)%s", a, b), strings.ToUpper(textA) + textB}, {a + ".*" + b, textA + "?" + textB}, {fmt.Sprintf("(%s)*%s", a, b), textB},
		}
		choice := choices[random.IntN(len(choices))]
		return choice[0], choice[1]
	}
	for range 1500 {
		source, text := generate(1 + random.IntN(4))
		if !checkPrefilter(t, source, strings.Repeat("-", random.IntN(30))+text+strings.Repeat("-", random.IntN(30))) {
			t.Fatalf("`%s` was meant to match %q", source, text)
		}
	}
}

func TestPrefilterFindsLiteralsAtEveryPlace(t *testing.T) {
	const literal, size = "Timedout", batch*groupBytes + 3*groupSpan
	filter := newPrefilter([]*pattern{{literals: requiredLiterals(literal)}}, true, nil)
	for at := range size {
		data := strings.Repeat("-", at) + literal + literal + strings.Repeat("-", size-1-at)
		found := filter.find(nil, []byte(data))
		if len(found) != 2 || found[0].at != at || found[1].at != at+len(literal) {
			t.Fatalf("two literals from %d on were found as %+v", at, found)
		}
	}
}

func FuzzPrefilter(f *testing.F) {
	f.Add(`(?:timed out|gave up) after \d+`, "it gave up after 3 tries")
	f.Add(`(?i)out of memory`, "Out Of Memory")
	f.Fuzz(func(t *testing.T, source, line string) {
		// Case is folded in ASCII only.
		if len(source) < 100 && !strings.ContainsAny(line, "\r\n\u017f\u212a") {
			checkPrefilter(t, source, line)
		}
	})
}

func TestEveryExpressionOfTheFormatsCompiles(t *testing.T) {
	compiled := 0
	for _, section := range reflect.ValueOf(formats()).Elem().Fields() {
		for field, value := range section.Fields() {
			if !field.IsExported() {
				continue
			}
			all, _ := value.Interface().([]*expression)
			if one, is := value.Interface().(*expression); is {
				all = append(all, one)
			}
			for _, each := range all {
				each.regexp() // panics on a mistake
				compiled++
			}
		}
	}
	if compiled == 0 {
		t.Error("the formats have no expressions")
	}
}
