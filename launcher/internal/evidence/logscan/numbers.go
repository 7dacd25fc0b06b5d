package logscan

import (
	"cmp"
	"strconv"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
)

// leadingNumbers matches the "7: ", "7: 3: " or "7: [3] " that starts a line.
var leadingNumbers = text.LazyPattern(`^ *(\d{1,7}):(?:$| +(?:(?:(\d{1,7}):|\[(\d{1,7})\])(?: |$))?)`)

// numbersBefore returns those that start a line. bracketed is set if the inner one has Hydra's form.
func numbersBefore(l *line) (outer, inner string, bracketed bool) {
	numbers := leadingNumbers().FindStringSubmatch(l.text)
	if numbers == nil {
		return "", "", false
	}
	// NCCL writes a GPU's number in the same way.
	prefix, _ := l.split()
	if prefix.get("inner_label") == "" {
		return numbers[1], "", false
	}
	return numbers[1], cmp.Or(numbers[2], numbers[3]), numbers[3] != ""
}

// weighNumbers decides which is the rank where an error has two numbers before it. They may be ctest's and then
// the launcher's, or srun's and then a step's. ctest counts from 1, and puts its number before every line.
func (s *stream) weighNumbers(h *hit, own *line) {
	const linesLookedAt = 12
	outer, inner, bracketed := numbersBefore(own)
	if inner == "" || inner == outer || outer == "0" || s.tests[outer] || len(s.tests) >= maxProcesses {
		return
	}
	counting, varies, previous := true, false, -1
	for _, l := range append(linesBefore(own, s.lastLines(linesLookedAt, false)), own) {
		first, second, _ := numbersBefore(l)
		if first != outer {
			return
		}
		n, err := strconv.Atoi(second)
		if err == nil {
			counting, varies, previous = counting && n > previous, varies || second != inner, n
		}
	}
	// Programs put a thread's or a GPU's number in brackets too, and that stays the same.
	if counting || bracketed && !varies {
		h.labelInDoubt = true
		return
	}
	s.tests[outer] = true
}
