package logscan

import (
	"cmp"
	"slices"
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/base/secret"
	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
)

// unknownErrorLines at the end of a stream are searched.
const unknownErrorLines = 60

// closingLines is how long an error that ends the output may be, with its explanation.
const closingLines = 6

// area is a part of the machine or its software, known by the words that its errors use.
type area struct {
	evidence.Area
	Words, Marks words
}

// readEnd looks at the last lines of the streams, the latest first, until one ends in a debugger's
// stack or an error that no signature has. At most one of the results is not nil.
func (l *Log) readEnd() (waiting *evidence.Message, unknown *evidence.UnknownError) {
	for _, s := range slices.Backward(l.streams) {
		lines := s.lastLines(unknownErrorLines, false)
		if frame := s.waitingFrame(lines); frame != nil {
			return frame, nil
		}
		if found := s.unknownError(lines); found != nil {
			return nil, found
		}
	}
	return nil, nil
}

// unknownError returns a boxed message, or the first error that no signature matched and whose words
// tell its area. Failing that, it returns one of the closing lines that calls itself an error, or nil.
func (s *stream) unknownError(lines []*line) *evidence.UnknownError {
	if boxed := s.boxedError(lines); boxed != nil {
		return boxed
	}
	warned := inBoxedWarnings(lines)
	for i, each := range lines {
		found := areaOf(each.text)
		if found != nil && !s.isKnown(each) && !warned[i] {
			return s.describeUnknown(lines[:i], lines[i:], found)
		}
	}
	for i := len(lines) - 1; i >= max(0, len(lines)-closingLines); i-- {
		wentOn := i < len(lines)-1 && loggerRecord().MatchString(lines[i].text)
		if callsItselfAnError(lines[i]) && !wentOn && !warned[i] && !s.isKnown(lines[i]) {
			return s.describeUnknown(lines[:i], lines[i:], &area{})
		}
	}
	return nil
}

// boxedError reads a message between two rules of dashes, as Open MPI prints them, as one sentence.
// It counts if the output ends with it.
func (s *stream) boxedError(lines []*line) *evidence.UnknownError {
	end := len(lines) - 1
	if end < 0 || !isRule(lines[end]) {
		return nil
	}
	start := end
	for start > 0 && !isRule(lines[start-1]) {
		start--
	}
	box := lines[start:end]
	earlier := slices.ContainsFunc(lines[:start], func(l *line) bool { return areaOf(l.text) != nil })
	if start == 0 || len(box) == 0 || earlier || slices.ContainsFunc(box, s.isKnown) {
		return nil
	}
	var parts []string
	for _, each := range box {
		parts = append(parts, strings.TrimSpace(each.text))
	}
	whole := strings.Join(parts, " ")
	found := areaOfBox(whole)
	if found == nil {
		return nil
	}
	unknown := s.describeUnknown(nil, box[:1], found)
	if host := boxHost().FindStringSubmatch(whole); host != nil {
		unknown.Process.Host = host[1]
	}
	return unknown
}

func isRule(l *line) bool { return strings.HasSuffix(l.text, "--------------------") }

// inBoxedWarnings marks the lines of each box that opens as a warning, whose details often read like errors.
func inBoxedWarnings(lines []*line) []bool {
	warned := make([]bool, len(lines))
	start := -1
	for i, each := range lines {
		if !isRule(each) {
			continue
		}
		if start >= 0 && strings.Contains(lines[start].text, "WARNING:") {
			for j := start; j < i; j++ {
				warned[j] = true
			}
		}
		start = i + 1
	}
	return warned
}

// areaOfBox is like areaOf, but also takes a refusal for a failure.
func areaOfBox(message string) *area {
	known, lower := vocabulary(), " "+strings.ToLower(message)+" "
	if !known.Refusing.in(lower) || known.Mild.in(lower) {
		return areaOf(message)
	}
	return cmp.Or(areaByWords(lower), &area{})
}

var boxHost = text.LazyPattern(`\b(?:Local host|Node): +([A-Za-z][\w.-]*)`)

func (s *stream) markKnown(l *line) { s.knownLines[l.number%len(s.knownLines)] = l.number }

func (s *stream) isKnown(l *line) bool { return s.knownLines[l.number%len(s.knownLines)] == l.number }

// describeUnknown describes the first of the lines.
func (s *stream) describeUnknown(before, lines []*line, found *area) *evidence.UnknownError {
	first := lines[0]
	h := &hit{stream: s, fields: writerOf(first)}
	message := evidence.Message{
		Stream: text.Printable(s.name), Line: first.number, Quote: shorten(secret.Text(strings.TrimSpace(first.text))),
		Ranks: h.ranks(), Process: h.process(), After: sumUp(first, lines[1:], nil), Area: found.Area,
	}
	around := newVicinity(before, first)
	for _, l := range lines[1:] {
		around.add(l)
	}
	repeated := slices.ContainsFunc(lines[1:], func(l *line) bool { return areaOf(l.text) == found && l.startsLike(first) })
	if !repeated {
		message.Nearby = around.origin(s.labelsAreRanks())
	}
	return &evidence.UnknownError{Message: message, Repeated: repeated}
}

func callsItselfAnError(l *line) bool {
	known, lower := vocabulary(), strings.ToLower(l.text)
	if !known.Failure.in(lower) || known.Mild.in(lower) {
		return false
	}
	_, body := l.split()
	return errorHeading().MatchString(body) || exception().MatchString(body) || failedCall().MatchString(body)
}

// errorHeading matches "ERROR: the mesh" and "solver: error: the mesh", but not "Error: 1e-7" or a row of a table.
var errorHeading = text.LazyPattern(`^(?:[\[*! ]*(?:ERROR|Error|FATAL|Fatal|ABORT)\b[\]*!:]* ?|(?:[\w./-]+: (?:[Ee]rror|[Ff]atal)|[\w./-]+:? (?:ERROR|FATAL)): +)[A-Za-z]\S* \S+ \S`)

// exception matches the last line of a traceback whose class has a module, as in "pkg.SolveError: the mesh is".
var exception = text.LazyPattern(`^(?:(?:\w+\.)+\w+|Runtime)Error: +[A-Za-z\[]\S* \S+ \S`)

// failedCall matches a line that ends in the system's reason for a failure, as in "bind failed: Permission denied".
var failedCall = text.LazyPattern(`(?:[Ff]ailed|[Ee]rror|[Cc]annot|[Uu]nable to|[Cc]ould not)\b.*: (?:Too many open files|Permission denied|No space left on device|` +
	`Cannot allocate memory|Operation not permitted|Connection (?:refused|timed out)|No route to host|Network is unreachable|Address already in use|` +
	`Resource temporarily unavailable|Input/output error|Disk quota exceeded|Bad address)\.?$`)

// loggerRecord matches what Python's logging prints, which by itself ends no program.
var loggerRecord = text.LazyPattern(`\bERROR:[\w.]+:`)

func areaOf(line string) *area {
	known, lower := vocabulary(), " "+strings.ToLower(line)+" "
	if !known.Failure.in(lower) || known.Mild.in(lower) {
		return nil
	}
	return areaByWords(lower)
}

func areaByWords(lower string) *area {
	known := vocabulary()
	for i := range known.Area {
		if known.Area[i].Words.startWordIn(lower) {
			return &known.Area[i]
		}
	}
	return nil
}

// areaByMarks returns the area whose own names are in an exception or an assertion, if there is one.
func areaByMarks(line string) evidence.Area {
	known, lower := vocabulary(), strings.ToLower(line)
	if known.Mistakes.in(lower) {
		return evidence.Area{}
	}
	for _, each := range known.Area {
		if each.Marks.startWordIn(lower) {
			return each.Area
		}
	}
	return evidence.Area{}
}
