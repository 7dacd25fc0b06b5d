package logscan

import (
	"strings"
	"unicode"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
)

const (
	// habitualRecoveries later, a long gap between two errors is taken for work without a look at it.
	habitualRecoveries = 20
	linesSampled       = 12
)

// health tracks whether a stream's job went on after its latest error.
type health struct {
	lastError  *hit // or nil
	failedAt   int  // the stream's line
	failedAtOf int  // the log's count of lines
	recoveries int
	aftermath  evidence.Aftermath
	// bytesRead and nextSample space out the looks for progress.
	bytesRead, nextSample int
}

// noteFailure marks the stream's earlier errors as outlived if work was done
// between them and this one.
func (s *stream) noteFailure(h *hit) {
	now := h.signature
	switch {
	case s.lastError == nil:
		s.lookForProgress()
	case s.lastError.signature.Survivable && s.lines > s.failedAt:
		after := s.readAftermath()
		s.lastError.followed = after.Ordinary > after.Continued
	}
	role := now.kind.Role
	gap := s.log.lines - s.failedAtOf
	independent := (role == evidence.RoleCause || role == evidence.RoleDecisive) && !now.Generic && !now.Survivable && !now.Crash
	if s.lastError != nil && (gap >= evidence.BufferLines || independent && gap >= evidence.ProgressLines) {
		if gap >= evidence.BufferLines && s.recoveries >= habitualRecoveries || s.readAftermath().Progress >= evidence.ProgressLines {
			s.outlive(gap >= evidence.BufferLines)
		}
	}
	// Slurm announces a cancelled step before it gives the reason.
	if s.lastError != nil && role == evidence.RoleConsequence && now.Class == job.Scheduler {
		return
	}
	s.lastError, s.failedAt, s.failedAtOf = h, s.lines+1, s.log.lines+1
}

// outlive marks the stream's errors so far, and keeps only a few of a kind.
func (s *stream) outlive(evenFatal bool) {
	s.recoveries++
	for i := len(s.log.hits) - 1; i >= 0; i-- {
		h := s.log.hits[i]
		if h.stream != s || !h.signature.isError() || h.signature.kind.FromRankwatch || h.signature.kind.Fatal() && !evenFatal {
			continue
		}
		if h.outlived {
			return
		}
		h.outlived = true
		if s.log.kept[h.signature] > maxRepeats {
			s.log.forget(h)
		}
		delete(s.log.repeats, h.source())
	}
}

// readAftermath samples what followed the stream's latest error: in the stream
// itself and, since errors and results often go different ways, in the other
// open streams if much has been written to them.
func (s *stream) readAftermath() evidence.Aftermath {
	if s.closed || s.lastError == nil {
		return s.aftermath
	}
	own := s.lines - s.failedAt
	all := s.log.lines - s.failedAtOf
	lines := s.lastLines(min(own, linesSampled)+1, false)
	var before *line
	if len(lines) > 0 && lines[0].number <= max(s.failedAt, s.lines-linesSampled) {
		before, lines = lines[0], lines[1:]
	}
	if s.log.live() {
		before = nil // nothing wraps the lines of a running job
	}
	for _, other := range s.log.streams {
		if other != s && !other.closed && all-own >= evidence.BufferLines {
			lines = append(lines, other.lastLines(linesSampled, false)...)
		}
	}
	sum := sumUp(before, lines, s.lastError.signature)
	sum.Lines = all
	return sum
}

// sumUp counts the kinds of line that followed an error. Before is the line before them, and failure
// the error's signature; either may be nil.
func sumUp(before *line, lines []*line, failure *signature) evidence.Aftermath {
	var a evidence.Aftermath
	known := vocabulary()
	for _, l := range lines {
		wrapped := before != nil && a.Ordinary == a.Continued && before.wrapsInto(l)
		before = l
		lower := strings.ToLower(l.text)
		if known.Trouble.in(lower) || !strings.ContainsFunc(lower, isAlphanumeric) {
			continue
		}
		a.Ordinary++
		if wrapped || failure != nil && failure.ContinuedBy != "" && failure.continuedBy.matches(l.text) {
			a.Continued++
		}
		a.Finished = a.Finished || known.Finished.in(lower)
		if known.Progress.in(lower) && strings.ContainsAny(lower, "0123456789") {
			a.Progress++
		}
	}
	return a
}

func isAlphanumeric(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

// sampleProgress looks for progress now and then: each time that the stream has grown by a quarter.
func (s *stream) sampleProgress(added int) {
	const firstSample = 4 << 10
	s.bytesRead += added
	if s.bytesRead >= max(s.nextSample, firstSample) {
		s.nextSample = s.bytesRead + s.bytesRead/4
		s.lookForProgress()
	}
}

// lookForProgress notes whether the latest lines count steps: some of them have a word of
// progress, and differ only in their numbers. A list of settings has the words, but not that form.
func (s *stream) lookForProgress() {
	const linesLookedAt = 40
	if s.log.progress || s.lines < evidence.ProgressLines {
		return
	}
	wordings := map[uint64]map[string]bool{}
	for _, l := range s.lastLines(linesLookedAt, true) {
		lower := strings.ToLower(l.text)
		if !vocabulary().Progress.in(lower) || vocabulary().Trouble.in(lower) {
			continue
		}
		_, body := l.split()
		shape := shapeOf([]byte(body))
		if wordings[shape] == nil {
			wordings[shape] = map[string]bool{}
		}
		wordings[shape][body] = true
		if len(wordings[shape]) >= evidence.ProgressLines {
			s.log.progress = true
			return
		}
	}
}
