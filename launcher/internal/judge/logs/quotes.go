package logs

import (
	"cmp"
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
)

// Quote is a line of the output that a reading rests on.
type Quote struct {
	Kind   QuoteKind
	Stream string
	Line   int
	Text   string
	// Ranks are all that printed such a line. They are left empty for the cause, whose place the summary tells.
	Ranks nodeset.Set
	// Frames are the backtrace of a crash that is the cause, innermost first.
	Frames []string
}

// QuoteKind is how a quoted line bears on the summary.
type QuoteKind int

// The kinds of quote.
const (
	Grounds     QuoteKind = iota // what the summary tells
	Consequence                  // follows from the cause
	OtherError
	Survived
)

const maxOtherQuotes = 6

// quote falls back on the signature's name, since only the first messages of a signature keep their text.
func (c *clue) quote(kind QuoteKind) Quote {
	return Quote{Kind: kind, Stream: c.Stream, Line: c.Line, Text: cmp.Or(c.Quote, c.Signature)}
}

// quoteOthers quotes the first of each other kind of message, the weightiest first. The cause may be nil.
func quoteOthers(cause *clue, errors []*clue) []Quote {
	var others []*clue
	ranks := map[string][]nodeset.Set{} // by signature
	for _, c := range errors {
		if c.kind.Opening || cause != nil && (c.Signature == cause.Signature || c.sameLine(cause)) {
			continue
		}
		if ranks[c.Signature] == nil && !slices.ContainsFunc(others, c.sameLine) {
			others = append(others, c)
		}
		ranks[c.Signature] = append(ranks[c.Signature], c.Ranks)
	}
	slices.SortStableFunc(others, func(a, b *clue) int { return cmp.Compare(b.weight, a.weight) })
	var quotes []Quote
	for _, c := range others[:min(len(others), maxOtherQuotes)] {
		quote := c.quote(OtherError)
		if cause != nil && c.isConsequenceOf(cause) {
			quote.Kind = Consequence
		}
		quote.Ranks = nodeset.Union(ranks[c.Signature]...)
		quotes = append(quotes, quote)
	}
	return quotes
}

func (c *clue) isConsequenceOf(cause *clue) bool {
	return cause.weight > vague && degraded < c.weight && c.weight < cause.weight && !c.kind.Survivable && !c.kind.Crash
}
