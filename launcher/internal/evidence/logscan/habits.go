package logscan

import "math"

// The search slows wherever the output has a word that some literal starts with, and each new signature
// brings more such words. A job that prints much repeats a few words, though. So after a while those are
// counted, and a literal that starts with one is looked for from a later place on.
const (
	// firstCountAfter is the output, in bytes, from which on the time to count and to index again pays off.
	firstCountAfter = 4 << 20
	// countAgainAfter is a factor. It lets the counts follow a job whose output changes.
	countAgainAfter = 32
	countedBytes    = 16 << 10
	// A gram is common if it comes up once in commonEvery bytes.
	commonEvery = 4 << 10
)

// habits is what a job keeps printing.
type habits struct {
	bytes, nextCount int
	common           *commonGrams // nil until counted
	// filter avoids the common grams.
	filter *prefilter
}

// commonGrams is a set of grams' hashes. A nil one is empty.
type commonGrams [1 << gramBits]bool

// note looks at a block of a flood, if it is time to.
func (h *habits) note(block []byte, patterns []*pattern) {
	h.bytes += len(block)
	if h.bytes >= max(h.nextCount, firstCountAfter) {
		h.nextCount = h.bytes * countAgainAfter
		h.common = commonGramsOf(block[:min(len(block), countedBytes)])
		h.filter = newPrefilter(patterns, true, h.common)
	}
}

func commonGramsOf(block []byte) *commonGrams {
	counts, common := new([1 << gramBits]uint8), new(commonGrams)
	for at := 0; at+windowBytes <= len(block); at++ {
		hash := gramHash(wordAt(block, at))
		counts[hash] = min(counts[hash], math.MaxUint8-1) + 1
		common[hash] = int(counts[hash]) > 1+len(block)/commonEvery
	}
	return common
}

// avoidedBy returns the longest end of a literal that is looked for by the fewest common grams.
// With wrapping, an end has at least two windows, so that one of them is whole wherever its line is broken.
func (c *commonGrams) avoidedBy(literal string, wrapping bool) string {
	if c == nil {
		return literal
	}
	least := windowBytes
	if wrapping {
		least *= 2
	}
	best, fewest := literal, c.countIn(literal)
	for end := literal[1:]; fewest > 0 && len(end) >= least; end = end[1:] {
		if count := c.countIn(end); count < fewest {
			best, fewest = end, count
		}
	}
	return best
}

// countIn returns how many common grams a text is looked for by.
func (c *commonGrams) countIn(text string) (count int) {
	for start := range searchStarts(text) {
		window := wordAt([]byte(text[start:start+windowBytes]), 0)
		for offset := range stride {
			if c[gramHash(window>>(8*offset))] {
				count++
			}
		}
	}
	return count
}
