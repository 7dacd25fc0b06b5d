package logscan

import (
	"maps"
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/base/secret"
	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
)

const maxLastLines = 20

// Facts returns what has been read so far. It may be called at any time, and again.
func (l *Log) Facts() evidence.Log {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for _, s := range l.streams {
		s.lookForProgress()
	}
	facts := l.knownMessages()
	facts.LastLines = l.lastLines()
	facts.WaitingFrame, facts.Unknown = l.readEnd()
	return facts
}

// KnownMessages is Facts without a look at the last lines, which can only explain a failure.
func (l *Log) KnownMessages() evidence.Log {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.knownMessages()
}

func (l *Log) knownMessages() evidence.Log {
	facts := evidence.Log{
		Incomplete: l.incomplete, Lines: l.lines, Progress: l.progress,
		WorldSize: l.layout.world, Processes: maps.Clone(l.layout.processes), Libraries: l.layout.libraryList(),
	}
	list := messageList{facts: &facts, merged: map[likeness]*merger{}}
	aftermaths := map[*stream]evidence.Aftermath{}
	for _, h := range l.hits {
		// A plain note has told all that it has to tell through the layout, or by excusing others.
		role := h.signature.kind.Role
		if role == evidence.RoleHarmless || role == evidence.RoleNote && !h.signature.Clue {
			continue
		}
		if _, read := aftermaths[h.stream]; !read {
			aftermaths[h.stream] = h.stream.readAftermath()
		}
		list.add(l.message(h, aftermaths[h.stream]), h.signature, l)
	}
	list.finish()
	return facts
}

func (l *Log) message(h *hit, after evidence.Aftermath) evidence.Message {
	m := evidence.Message{
		Signature: h.signature.name, Stream: text.Printable(h.stream.name), Line: h.line, Position: h.position, Time: h.time, Quote: h.quote,
		Ranks: h.ranks(), Tagged: h.fields.get("rank") != "", Process: h.process(), Nearby: h.vicinity.origin(h.stream.labelsAreRanks()),
		Culprits: h.culprits(), Node: h.fields.get("node"), Status: h.fields.get("status"),
		Collective: h.collective(), Backtrace: h.describeBacktrace(),
		Ambiguous: h.ambiguous, Secondhand: h.secondhand, Followed: h.followed, Outlived: h.outlived, After: after,
	}
	if h == h.stream.lastError && h.signature.Survivable {
		m.Followed = after.Ordinary > after.Continued
	}
	if h.signature.carriesAnyText() {
		m.Area = areaByMarks(h.quote)
	}
	rank, known := l.layout.ranks[m.Process]
	if known && !m.Tagged {
		m.Ranks = nodeset.Of(rank)
	}
	for _, name := range h.signature.placeholders() {
		if value := h.fields.get(name); value != "" {
			if m.Values == nil {
				m.Values = map[string]string{}
			}
			m.Values[name] = value
		}
	}
	return m
}

// placeholders lists the named groups that the summary and the advice use, and those that the judge reads.
func (s *signature) placeholders() []string {
	names := evidence.Placeholder().FindAllString(s.Summary+strings.Join(s.Advice, " "), -1)
	for i, name := range names {
		names[i] = strings.Trim(name, "{}")
	}
	return append(names, "have", "need", "local_rank", "failed_at", "damage")
}

func (h *hit) collective() evidence.CollectiveNote {
	note := evidence.CollectiveNote{Op: h.fields.get("op")}
	note.Number, _ = h.number("seq")
	note.Started, note.TellsStarted = h.number("enqueued")
	note.Started = max(note.Started, 0)
	if note.Number > 0 || note.TellsStarted {
		note.Group = h.fields.get("group")
	}
	return note
}

// messageList keeps a log's messages within bounds. Beyond the first of a signature, which keep
// their quotes, those that differ only in their ranks become one.
type messageList struct {
	facts  *evidence.Log
	merged map[likeness]*merger
}

// likeness is all that the judge tells messages apart by, other than their ranks and their order.
type likeness struct {
	signature, node, status, culprits  string
	collective                         evidence.CollectiveNote
	ranked, doubtful, outlived, worked bool
}

// merger is a message that stands for many.
type merger struct {
	index int
	ranks []nodeset.Set
}

func (list *messageList) add(m evidence.Message, s *signature, l *Log) {
	facts := list.facts
	like := likeness{m.Signature, m.Node, m.Status, m.Culprits.String(), m.Collective, !m.Ranks.Empty(), m.Secondhand || m.Ambiguous, m.Outlived, m.After.Worked()}
	earlier := list.merged[like]
	if earlier != nil && m.Quote == "" {
		earlier.ranks = append(earlier.ranks, m.Ranks)
		return
	}
	// The last places are kept for the first message of each signature.
	_, seen := facts.Signatures[s.name]
	if len(facts.Messages) == evidence.MaxMessages || seen && len(facts.Messages) >= evidence.MaxMessages-maxSignatures {
		facts.Incomplete = true
		return
	}
	if !seen {
		if facts.Signatures == nil {
			facts.Signatures = map[string]evidence.Signature{}
		}
		kind := s.kind
		kind.Excused = l.excused(s)
		facts.Signatures[s.name] = kind
	}
	if m.Quote == "" {
		m.Process = evidence.Process{}
		list.merged[like] = &merger{len(facts.Messages), []nodeset.Set{m.Ranks}}
	}
	facts.Messages = append(facts.Messages, m)
}

func (list *messageList) finish() {
	for _, each := range list.merged {
		list.facts.Messages[each.index].Ranks = nodeset.Union(each.ranks...)
	}
}

// lastLines shares the room between the streams that were written last.
func (l *Log) lastLines() []string {
	var lines []string
	streams := l.streams[max(0, len(l.streams)-closedTails):]
	for _, s := range streams {
		for _, each := range s.lastLines(maxLastLines/len(streams), true) {
			lines = append(lines, shorten(secret.Text(each.text)))
		}
	}
	return lines
}
