package logscan

import (
	"cmp"
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
)

// A job may print a known message, or a look-alike of one, in every step or without end. Matching
// each such line would hold the job to the pace of the regular expressions, so there are two defences.
//
// A line that differs only in its numbers from one that a pattern did not match is not tried again.
// That loses nothing. And a pattern that keeps telling nothing new is muted: it is not looked for
// until the output slows down, another error appears, or muteBytes have passed.
const (
	missesBeforeLearning = 50
	maxShapes            = 4096
	// maxWaste is what a pattern may waste before it is muted, where a line that was matched costs
	// matchCost and one that was passed over for its shape costs 1.
	maxWaste  = 200 * matchCost
	matchCost = 50
	// floodBytes in one write show that the job prints faster than it is read.
	floodBytes = 4 << 10
	muteBytes  = 2 << 20
)

// floodGuard is one stream's defence against floods.
type floodGuard struct {
	misses int
	shapes map[shape]bool
	waste  []int // by the pattern's id; nil until there is some
	// muting is set while the patterns that have wasted too much are muted.
	muting bool
	// mutedFilter is the prefilter without those patterns, or nil if it has to be built anew.
	mutedFilter *prefilter
	// avoided are the common grams that it was built for. They may be counted after the muting has begun.
	avoided *commonGrams
	// behind is set while the writes are large.
	behind bool
	// mutedFor counts the bytes since the muting began.
	mutedFor int
}

// shape stands for the lines of one form that a pattern does not match.
type shape struct {
	pattern int
	hash    uint64
}

// shapeOf is equal for lines that differ only in digits and punctuation.
func shapeOf(raw []byte) uint64 {
	hash := uint64(0)
	for _, c := range raw {
		if c > '9' {
			hash = hash*0x100000001b3 + uint64(c)
		}
	}
	return hash
}

// startBlock ends the muting if its time is up. An old file has no pace to keep, so it is read more closely.
func (s *stream) startBlock(block []byte, writeSize int) {
	s.mutedFor += len(block)
	s.behind = writeSize >= floodBytes
	if len(block) >= floodBytes {
		s.log.habits.note(block, s.log.set.index().patterns)
	}
	if !s.behind || s.mutedFor > muteBytes || !s.log.live() {
		s.unmute()
	}
}

func (g *floodGuard) unmute() { g.muting, g.mutedFor = false, 0 }

func (g *floodGuard) isMuted(p *pattern) bool { return g.muting && g.waste[p.id] > maxWaste }

// filter returns the prefilter to search with now.
func (s *stream) filter() *prefilter {
	x := s.log.set.index()
	switch {
	case s.muting:
		if s.mutedFilter == nil || s.avoided != s.log.habits.common {
			s.avoided = s.log.habits.common
			s.mutedFilter = newPrefilter(slices.DeleteFunc(slices.Clone(x.patterns), s.isMuted), !s.log.live(), s.avoided)
		}
		return s.mutedFilter
	case s.behind:
		return cmp.Or(s.log.habits.filter, x.filter)
	}
	return x.filter
}

// knownMiss reports whether the pattern has missed a line of this shape before.
func (s *stream) knownMiss(p *pattern, hash uint64) bool {
	known := s.shapes[shape{p.id, hash}]
	if known && s.log.live() {
		s.addWaste(p, 1)
	}
	return known
}

// noteMiss records that the pattern did not match a line that has its fixed text.
func (s *stream) noteMiss(p *pattern, raw []byte) {
	// In a user's pattern, the numbers may be the very point.
	if p.signature.kind.FromUser {
		return
	}
	if s.log.live() {
		s.addWaste(p, matchCost)
	}
	s.misses++
	if s.misses < missesBeforeLearning {
		return
	}
	if s.shapes == nil || len(s.shapes) == maxShapes {
		s.shapes = map[shape]bool{}
	}
	s.shapes[shape{p.id, shapeOf(raw)}] = true
}

// noteRepeat records that the pattern's match told nothing new.
func (s *stream) noteRepeat(p *pattern) {
	s.addWaste(p, matchCost)
	if s.isMuted(p) && p.signature.kind.Role == evidence.RoleTimeout {
		s.log.incomplete = true
	}
}

// shareWaste is for a line that has the fixed text of two wordings of one signature. Only one is
// matched, and the other would keep every line of a flood from being passed over.
func (s *stream) shareWaste(matched, other *pattern) {
	if s.waste != nil && s.waste[matched.id] > s.waste[other.id] {
		s.addWaste(other, s.waste[matched.id]-s.waste[other.id])
	}
}

func (s *stream) addWaste(p *pattern, cost int) {
	if s.waste == nil {
		s.waste = make([]int, len(s.log.set.index().patterns))
	}
	if s.waste[p.id] <= maxWaste && s.waste[p.id]+cost > maxWaste {
		s.mutedFilter = nil
	}
	s.waste[p.id] += cost
	if s.waste[p.id] > maxWaste && s.behind {
		s.muting = true
	}
}
