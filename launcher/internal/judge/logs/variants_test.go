package logs_test

import (
	"io"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode"

	"rankwatch.example/rankwatch/launcher/internal/evidence/logscan"
	"rankwatch.example/rankwatch/launcher/internal/judge/logs"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/report"
)

func eachLine(change func(string) string) func(string) string {
	return func(text string) string {
		var out strings.Builder
		for line := range strings.Lines(text) {
			out.WriteString(change(strings.TrimSuffix(line, "\n")) + "\n")
		}
		return out.String()
	}
}

func prefixed(prefix string) func(string) string {
	return eachLine(func(line string) string { return prefix + line })
}

// wrapped breaks lines at spaces, as mail does, except rankwatch's own.
func wrapped(width int) func(string) string {
	return eachLine(func(line string) (out string) {
		for len(line) > width && !strings.HasPrefix(line, "rankwatch:") {
			cut := strings.LastIndexByte(line[:width], ' ')
			if cut <= 0 {
				break
			}
			out, line = out+line[:cut]+"\n", line[cut+1:]
		}
		return out + line
	})
}

var variants = map[string]func(string) string{
	"CRLF":             eachLine(func(line string) string { return line + "\r" }),
	"no final newline": func(text string) string { return strings.TrimSuffix(text, "\n") },
	"trailing spaces":  eachLine(func(line string) string { return line + "   " }),
	"blank lines":      eachLine(func(line string) string { return line + "\n" }),
	"colour":           eachLine(func(line string) string { return "\x1b[1;31m" + line + "\x1b[0m" }),
	"colour in words":  strings.NewReplacer("Error", "Error\x1b[0m", "error", "\x1b[31merror\x1b[0m").Replace,
	"ISO time":         prefixed("2025-02-03T04:05:06.789Z "),
	"syslog time":      prefixed("Feb  3 04:05:06 "),
	"Ray":              prefixed("\x1b[36m(Worker pid=700)\x1b[0m "),
	"quoted":           prefixed("> > "),
	"indented":         prefixed("    "),
	"progress bar":     func(text string) string { return " 30%|███       | 3/10\r 40%|████      | 4/10\r" + text },
	"overwritten bar":  strings.NewReplacer("\n[rank", "\n 40%|████      | 4/10\r[rank").Replace,
	"no-break spaces":  strings.NewReplacer(" ", "\u00a0").Replace,
	"Latin-1":          func(text string) string { return "caf\xe9 \xff\x00\n" + text },
	"wrapped":          wrapped(72),
	"wrapped, quoted":  func(text string) string { return prefixed("> ")(wrapped(76)(text)) },
}

func TestVariantsOfStories(t *testing.T) {
	for name, vary := range variants {
		for _, story := range stories {
			t.Run(name+"/"+story.name, func(t *testing.T) { expect(t, diagnose(vary(story.log)), story.class, story.suspects) })
		}
	}
}

func TestVariantsOfExamples(t *testing.T) {
	for name, vary := range variants {
		for signature, spec := range logscan.BuiltIn() {
			if got := diagnose(vary(spec.Example + "\n")).Class; got != classOfExample(spec) {
				t.Errorf("%s, %s: the example is %s", signature, name, got)
			}
		}
	}
}

func readInPieces(text string, size func() int) *logscan.Log {
	log := standard().NewLog(nil)
	stream := log.Stream("job.out")
	for text != "" {
		n := min(len(text), size())
		_, _ = io.WriteString(stream, text[:n])
		text = text[n:]
	}
	stream.Close()
	return log
}

func TestHowWritesAreCutDoesNotMatter(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 150 {
		var text string
		for range 1 + random.IntN(3) {
			text += stories[random.IntN(len(stories))].log
		}
		if random.IntN(2) == 0 {
			text = variants["CRLF"](wrapped(60 + random.IntN(40))(text))
		}
		most := 1 + random.IntN(300)
		got := conclude(readInPieces(text, func() int { return 1 + random.IntN(most) }), logs.Unknown, 0)
		if want := diagnose(text); !reflect.DeepEqual(got, want) {
			t.Fatalf("in pieces of up to %d:\n%+v\nwhole:\n%+v", most, got, want)
		}
	}
}

func TestMessageAnywhereInAnEndlessLine(t *testing.T) {
	const maxLineBytes = 8 << 10 // that are matched in one piece
	random := rand.New(rand.NewPCG(3, 4))
	for range 100 {
		text := strings.Repeat(".", random.IntN(3*maxLineBytes)) + strings.TrimSpace(watchdogs(3)) + strings.Repeat(".", random.IntN(3*maxLineBytes))
		size := 1 + random.IntN(4*maxLineBytes)
		c := conclude(readInPieces(text, func() int { return size }), logs.Unknown, 0)
		if c.Class != job.CollectiveTimeout || !strings.Contains(report.OutputEvidence(c)[0], "Watchdog") {
			t.Fatalf("missed in a line of %d bytes, written %d at a time", len(text), size)
		}
	}
}

func TestStreamsInParallel(t *testing.T) {
	log := standard().NewLog(func(logscan.Event) {})
	var writers sync.WaitGroup
	for rank := range 7 {
		writers.Go(func() {
			add(log, "stream", training(50)+watchdogs(rank))
			conclude(log, logs.Running, 8)
		})
	}
	writers.Wait()
	expect(t, conclude(log, logs.Running, 8), job.CollectiveTimeout, "7")
}

func FuzzLog(f *testing.F) {
	for _, story := range stories {
		f.Add(story.log[:min(len(story.log), 1500)], uint8(7))
	}
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		log := readInPieces(text, func() int { return 1 + int(size) })
		for _, ending := range []logs.Ending{logs.Unknown, logs.Running, logs.Succeeded, logs.Failed} {
			d := conclude(log, ending, int(size%9))
			shown := report.OutputSummary(d) + strings.Join(slices.Concat(report.OutputEvidence(d), report.OutputAdvice(d), d.LastLines), "")
			if !slices.Contains(job.Classes, d.Class) || report.OutputSummary(d) == "" || strings.ContainsFunc(shown, unicode.IsControl) {
				t.Fatalf("%+v", d)
			}
		}
	})
}
