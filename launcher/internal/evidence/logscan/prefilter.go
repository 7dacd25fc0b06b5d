package logscan

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"iter"
	"math/bits"
	"slices"
)

// The prefilter hashes gramBytes of the input at every stride-th position.
// Any run of windowBytes holds one such gram whole, so a table of the grams at
// the start of each literal finds them all, however many literals there are.
const (
	gramBytes   = 5
	stride      = 4
	windowBytes = gramBytes + stride - 1
	group       = 16 // grams read in one step, which span one byte for each bit of a word
	groupBytes  = group * stride
	groupSpan   = groupBytes - 1 + 8
	batch       = 64 // groups sampled at a time, one for each bit of a word
	startBits   = 19
	gramBits    = 17
	windowBits  = 13
	caseBits    = 0x2020202020202020
)

// prefilter finds the places where a pattern may match, without splitting lines.
type prefilter struct {
	// grams holds, at the hash of a known gram, a bit for each place where its window may start:
	// the lowest for stride-1 bytes before the gram.
	grams [1 << gramBits]uint8
	// starts has a bit for the hash of each known window.
	starts [1 << startBits / 64]uint64
	// A literal of at least two windows is listed in long, by both, and a shorter one in brief. So
	// the many that start alike, as with "NCCL WARN", are not tried one by one. All are listed
	// in nearEnd too, which serves where the end of a line may have cut a literal short.
	long, brief, nearEnd chains
	probes               []probe
	links                []link
	// short literals are searched for one by one.
	short []probe
	// blind patterns have no usable literal, and are tried on every line.
	blind []*pattern
}

type probe struct {
	text   string
	window uint64 // the start of text
	// wrapped marks the later part of a literal, which counts only at the start of a line.
	wrapped bool
	pattern *pattern
}

// chains holds, for each hash, one more than the index of its first link.
type chains [1 << windowBits]uint32

// link leads to a probe, and to the next link as in chains.
type link struct{ probe, next uint32 }

// candidate is a place where a pattern's literal starts.
type candidate struct {
	at      int
	pattern *pattern
}

// newPrefilter indexes the patterns' literals and, if wrapping is set, their parts that a wrapped line may start with.
// Where it can, it avoids the common grams.
func newPrefilter(patterns []*pattern, wrapping bool, common *commonGrams) *prefilter {
	f := &prefilter{probes: make([]probe, 0, 4*len(patterns)), links: make([]link, 0, 8*len(patterns))}
	f.touchTables()
	for _, p := range patterns {
		if len(p.literals.texts) == 0 || p.literals.fold && shortest(p.literals.texts) < windowBytes {
			f.blind = append(f.blind, p)
			continue
		}
		for _, text := range p.literals.texts {
			if len(text) < windowBytes {
				f.short = append(f.short, probe{text: text, pattern: p})
				continue
			}
			text = common.avoidedBy(text, wrapping)
			for start := range searchStarts(text) {
				if start == 0 || wrapping {
					f.add(text[start:], p, start > 0)
				}
			}
		}
	}
	return f
}

// touchTables writes them before add reads them. A fresh page that is read first faults twice, and the second time stalls the other cores.
func (f *prefilter) touchTables() {
	clear(f.grams[:])
	clear(f.starts[:])
	clear(f.long[:])
	clear(f.brief[:])
	clear(f.nearEnd[:])
}

// searchStarts yields the places from which a literal is looked for: its start and, for
// a line that is wrapped inside the first window, the place after each space there.
func searchStarts(text string) iter.Seq[int] {
	return func(yield func(int) bool) {
		for start := range min(windowBytes, len(text)-windowBytes) + 1 {
			if (start == 0 || text[start-1] == ' ') && !yield(start) {
				return
			}
		}
	}
}

func (f *prefilter) add(text string, p *pattern, wrapped bool) {
	window := wordAt([]byte(text[:windowBytes]), 0)
	for offset := range stride {
		f.grams[gramHash(window>>(8*offset))] |= 1 << (stride - 1 - offset)
	}
	f.starts[startHash(window)/64] |= 1 << (startHash(window) % 64)
	f.link(&f.nearEnd[windowHash(window)])
	if len(text) >= 2*windowBytes {
		f.link(&f.long[pairHash(window, wordAt([]byte(text[:2*windowBytes]), windowBytes))])
	} else {
		f.link(&f.brief[windowHash(window)])
	}
	f.probes = append(f.probes, probe{text, window, wrapped, p})
}

// link puts the next probe at the head of a chain.
func (f *prefilter) link(head *uint32) {
	f.links = append(f.links, link{uint32(len(f.probes)), *head})
	*head = uint32(len(f.links))
}

// wordAt reads a window, blind to case.
func wordAt(data []byte, at int) uint64 { return binary.LittleEndian.Uint64(data[at:]) | caseBits }

// gramHash depends only on the first gramBytes: the multiplier shifts the rest out.
func gramHash(word uint64) uint64 {
	return word * (0x9E3779B97F << (64 - 8*gramBytes)) >> (64 - gramBits)
}

func startHash(word uint64) uint64 { return word * 0x9E3779B97F4A7C15 >> (64 - startBits) }

func windowHash(word uint64) uint64 { return startHash(word) >> (startBits - windowBits) }

func pairHash(first, second uint64) uint64 { return windowHash(first*31 + second) }

// find appends the candidates in data, in order.
func (f *prefilter) find(found []candidate, data []byte) []candidate {
	var places [batch]uint64
	at := 0
	for at+groupSpan <= len(data) {
		count := min(batch, (len(data)-at-groupSpan)/groupBytes+1)
		// Each round takes one place of every group. A loop over a group's own places would end unpredictably, which stalls the processor.
		for groups := f.sample(places[:count], data[at:]); groups != 0; {
			round := groups
			for groups = 0; round != 0; round &= round - 1 {
				i := bits.TrailingZeros64(round) & (batch - 1)
				start := at + i*groupBytes + bits.TrailingZeros64(places[i])
				places[i] &= places[i] - 1
				groups |= oneIfAny(places[i]) << i
				if f.knownStart(wordAt(data[start:start+windowBytes], 0)) {
					found = f.verify(found, data, start)
				}
			}
		}
		at += count * groupBytes
	}
	for ; at+windowBytes <= len(data); at++ {
		if f.knownStart(wordAt(data, at)) {
			found = f.verify(found, data, at)
		}
	}
	for _, p := range f.short {
		for at, text := 0, []byte(p.text); ; at += len(text) {
			next := bytes.Index(data[at:], text)
			if next < 0 {
				break
			}
			at += next
			found = append(found, candidate{at, p.pattern})
		}
	}
	slices.SortStableFunc(found, func(a, b candidate) int { return cmp.Compare(a.at, b.at) })
	return found
}

// sample sets, for each of the first groups in data, a bit for every place where a window may start.
// It returns a bit for each group that has any.
// All output goes through this loop, which is why a group is written out. Ordinary words keep turning
// up as grams, so neither a branch nor the address of a store depends on them: both stall the processor.
func (f *prefilter) sample(places []uint64, data []byte) (groups uint64) {
	grams := &f.grams
	for i := range places {
		span := (*[groupSpan]byte)(data[i*groupBytes:])
		look := func(gram int) uint64 { return uint64(grams[gramHash(wordAt(span[:], gram*stride+stride-1))]) }
		hits := look(15)<<(3*stride) | look(14)<<(2*stride) | look(13)<<stride | look(12)
		hits = hits<<(4*stride) | look(11)<<(3*stride) | look(10)<<(2*stride) | look(9)<<stride | look(8)
		hits = hits<<(4*stride) | look(7)<<(3*stride) | look(6)<<(2*stride) | look(5)<<stride | look(4)
		hits = hits<<(4*stride) | look(3)<<(3*stride) | look(2)<<(2*stride) | look(1)<<stride | look(0)
		places[i] = hits
		groups |= oneIfAny(hits) << (i & (batch - 1))
	}
	return groups
}

// knownStart reports whether a literal may start with the window.
func (f *prefilter) knownStart(window uint64) bool {
	hash := startHash(window)
	return f.starts[hash/64]>>(hash%64)&1 != 0
}

func oneIfAny(places uint64) uint64 {
	if places != 0 {
		return 1
	}
	return 0
}

// verify appends the literals that do start at data[start].
func (f *prefilter) verify(found []candidate, data []byte, start int) []candidate {
	window, rest := wordAt(data, start), data[start+windowBytes:]
	heads := [2]uint32{f.nearEnd[windowHash(window)]}
	if len(rest) >= windowBytes && !hasControl(binary.LittleEndian.Uint64(rest)) {
		heads = [2]uint32{f.brief[windowHash(window)], f.long[pairHash(window, wordAt(rest, 0))]}
	}
	for _, i := range heads {
		for ; i != 0; i = f.links[i-1].next {
			p := &f.probes[f.links[i-1].probe]
			if p.window == window && p.starts(data[start:]) && (!p.wrapped || endsInBreak(data[:start])) {
				found = append(found, candidate{start, p.pattern})
			}
		}
	}
	return found
}

// hasControl reports whether one of the word's bytes is below a space, as a line's end is.
func hasControl(word uint64) bool {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	return (word-ones*' ')&^word&tops != 0
}

// endsInBreak reports whether data ends in a line break and some indentation.
func endsInBreak(data []byte) bool {
	const maxIndentation = 16
	data = bytes.TrimRight(data[max(0, len(data)-maxIndentation):], " ")
	return len(data) == 0 || data[len(data)-1] == '\n' || data[len(data)-1] == '\r'
}

// starts reports whether data, whose window is the probe's but for case, starts
// with the probe's text, or with a part of it that is cut short by the end of a line.
func (p *probe) starts(data []byte) bool {
	if len(data) >= len(p.text) && string(data[:len(p.text)]) == p.text {
		return true
	}
	fold := p.pattern.literals.fold
	if !fold && string(data[:windowBytes]) != p.text[:windowBytes] {
		return false
	}
	for i := windowBytes; i < len(p.text); i++ {
		if i == len(data) {
			return false
		}
		c := data[i]
		if fold && 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		if c != p.text[i] {
			return c == '\n' || c == '\r'
		}
	}
	return true
}
