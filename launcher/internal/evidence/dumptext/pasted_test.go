package dumptext

import (
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
)

func eachLine(text string, change func(string) string) string {
	var out strings.Builder
	for l := range strings.Lines(text) {
		out.WriteString(change(strings.TrimSuffix(l, "\n")) + "\n")
	}
	return out.String()
}

func wrapWords(l string, width int) string {
	for at := width; at < len(l); at++ {
		if cut := strings.LastIndexByte(l[:at+1], ' '); cut > 0 && strings.TrimSpace(l[:cut]) != "" {
			return l[:cut] + "\n" + wrapWords(l[cut+1:], width)
		}
	}
	return l
}

func wrapColumns(l string, width int) string {
	if len(l) <= width {
		return l
	}
	return l[:width] + "\n" + wrapColumns(l[width:], width)
}

// paste does to text a random choice of what happens on the way to a mailbox.
func paste(random *rand.Rand, text string) (pasted string, steps []string) {
	width := 70 + random.IntN(60)
	prefix := func(p string) func(string) string {
		return func(s string) string { return eachLine(s, func(l string) string { return p + l }) }
	}
	for _, choices := range []map[string]func(string) string{
		{
			"srun": prefix(" 3: "), "openmpi": prefix("[1,3]<stdout>:"), "hydra": prefix("[3] "), "pdsh": prefix("n01: "),
			"clock": prefix("2025-03-04T05:06:07.123Z "),
		},
		{
			fmt.Sprint("words at ", width):   func(s string) string { return eachLine(s, func(l string) string { return wrapWords(l, width) }) },
			fmt.Sprint("columns at ", width): func(s string) string { return eachLine(s, func(l string) string { return wrapColumns(l, width) }) },
			"unindented":                     func(s string) string { return eachLine(s, strings.TrimSpace) },
			"colours":                        func(s string) string { return strings.ReplaceAll(s, "main", "\x1b[33mmain\x1b[m") },
			"mailman":                        func(s string) string { return strings.ReplaceAll(s, "@entry", " at entry") },
		},
		{
			"prose":  func(s string) string { return "Hello,\n\nit hangs (again).\n\n" + s + "\nAny ideas?\n" },
			"fenced": func(s string) string { return "```\n" + s + "```\n" },
			"prompt": func(s string) string { return "me@login:~$ ./stacks.sh\n" + s + "me@login:~$ \n" },
		},
		{"quoted": prefix("> "), "quoted twice": prefix("> > "), "quoted tightly": prefix(">>")},
		{"nbsp": func(s string) string { return strings.ReplaceAll(s, "  ", "\u00a0 ") }},
		{"crlf": func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") }},
		{
			"bom": func(s string) string { return "\ufeff" + s },
			"utf16": func(s string) string {
				s, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
				return s
			},
		},
	} {
		names := slices.Sorted(maps.Keys(choices))
		if at := random.IntN(len(names) + 1); at < len(names) {
			text, steps = choices[names[at]](text), append(steps, names[at])
		}
	}
	return text, steps
}

func opened(t *testing.T, saved string) []byte {
	decoded, err := io.ReadAll(text.Decode(strings.NewReader(saved)))
	if err != nil {
		t.Fatal(err)
	}
	return decoded
}

func TestPastingChangesNothing(t *testing.T) {
	for name := range fixtures {
		t.Run(name, func(t *testing.T) {
			text := fixture(t, name)
			clean := Parse("-", []byte(text))
			random := rand.New(rand.NewPCG(1, 2))
			for range 60 {
				pasted, steps := paste(random, text)
				decoded := opened(t, pasted)
				dump := Parse("-", decoded)
				if len(dump.Processes) != len(clean.Processes) || !Looks(decoded) {
					t.Errorf("%q: %d processes; looks like a dump: %v", steps, len(dump.Processes), Looks(decoded))
					continue
				}
				for i, process := range dump.Processes {
					diff := cmp.Diff(clean.Processes[i].Stack, process.Stack, cmp.AllowUnexported(stack.Stack{}))
					if diff != "" {
						t.Errorf("%q:\n%s", steps, diff)
					}
				}
			}
		})
	}
}

func TestInterleavedRanksAreSortedOut(t *testing.T) {
	first, second, _ := strings.Cut(fixture(t, "gdb.txt"), "detached]\n")
	random := rand.New(rand.NewPCG(3, 4))
	for _, label := range []string{"%2d: ", "[1,%d]<stdout>:", "[prterun-n01-77@1,%d]<stderr>: ", "[%d] ", "[rank%d]: "} {
		pending := [][]string{strings.Split(first+"detached]", "\n"), strings.Split(second, "\n")}
		var mixed strings.Builder
		for len(pending[0])+len(pending[1]) > 0 {
			if rank := random.IntN(2); len(pending[rank]) > 0 {
				mixed.WriteString(fmt.Sprintf(label, rank*10) + pending[rank][0] + "\n")
				pending[rank] = pending[rank][1:]
			}
		}
		dump := Parse("-", []byte(mixed.String()))
		if places(dump) != fixtures["gdb.txt"].places || !dump.Numbered || dump.Processes[1].Rank != 10 {
			t.Errorf("%s: got %s in %+v", label, places(dump), dump)
		}
	}
}

func FuzzParse(f *testing.F) {
	for name := range fixtures {
		text := fixture(f, name)
		f.Add(text[:min(len(text), 1500)])
	}
	f.Add(`[{"pid":1,"frames":[{"name":"f","filename":"a.py","line":1}]}]`)
	f.Fuzz(func(t *testing.T, text string) {
		Looks([]byte(text))
		Threads(text)
		if threads, err := PySpy([]byte(text)); err == nil && len(threads) == 0 {
			t.Error("PySpy gave neither threads nor an error")
		}
		dump := Parse("-", []byte(text))
		for _, p := range dump.Processes {
			if p.Stack == nil || p.Position == nil || p.Rank < -1 || p.PID < 0 || dump.Numbered && p.Rank < 0 {
				t.Errorf("incomplete process %+v", p)
			}
		}
	})
}

func BenchmarkParse(b *testing.B) {
	data := []byte(strings.Repeat(fixture(b, "gdb.txt"), 500))
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		Parse("-", data)
	}
}
