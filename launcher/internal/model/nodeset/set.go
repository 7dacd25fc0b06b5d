// Package nodeset holds sets of ranks ("0-3,7") and lists of hosts ("n[01-04]").
package nodeset

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"slices"
	"sort"
	"strconv"
	"strings"
)

// unbounded is the upper end of an open range such as "128-".
const unbounded = math.MaxInt32

type span struct{ low, high int }

// Set is an immutable set of non-negative integers. The zero value is empty.
type Set struct{ spans []span }

// Of returns the set of the given numbers, leaving out negative ones.
func Of(numbers ...int) Set {
	var all Builder
	for _, n := range numbers {
		all.Add(n)
	}
	return all.Set()
}

// Range returns the numbers from low to high, both included, leaving out negative ones.
func Range(low, high int) Set {
	low = max(low, 0)
	if high < low {
		return Set{}
	}
	return Set{[]span{{low, high}}}
}

// Parse reads a set such as "0-3,7" or "34-62,128-".
func Parse(text string) (Set, error) {
	if strings.TrimSpace(text) == "" {
		return Set{}, nil
	}
	var spans []span
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		} else if strings.TrimSpace(to) == "" {
			to = strconv.Itoa(unbounded)
		}
		low, lowErr := strconv.ParseUint(strings.TrimSpace(from), 10, 31)
		high, highErr := strconv.ParseUint(strings.TrimSpace(to), 10, 31)
		if lowErr != nil || highErr != nil || high < low {
			return Set{}, fmt.Errorf("%q is not a number or a rising range; write it like \"4\", \"34-62\" or \"128-\"", part)
		}
		spans = append(spans, span{int(low), int(high)})
	}
	return normalise(spans), nil
}

// normalise sorts and joins the spans in place.
func normalise(spans []span) Set {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.low, b.low) })
	merged := spans[:0]
	for _, s := range spans {
		merged = add(merged, s)
	}
	return Set{merged}
}

// add appends a span, or joins it to the last one if it starts in or right after that.
// Ranks mostly come in order, so a large job's set stays small while it is built.
func add(spans []span, s span) []span {
	if last := len(spans) - 1; last >= 0 && spans[last].low <= s.low && s.low <= spans[last].high+1 {
		spans[last].high = max(spans[last].high, s.high)
		return spans
	}
	return append(spans, s)
}

// Union returns the numbers that are in any of the sets.
func Union(sets ...Set) Set { return UnionOf(sets, func(s Set) Set { return s }) }

// UnionOf returns the numbers that are in the set of any item.
func UnionOf[Item any](items []Item, setOf func(Item) Set) Set {
	var all Builder
	for _, item := range items {
		all.AddSet(setOf(item))
	}
	return all.Set()
}

// Builder collects the members of a set. The zero value is ready.
type Builder struct{ spans []span }

// Add adds a number, unless it is negative.
func (b *Builder) Add(n int) {
	if n >= 0 {
		b.spans = add(b.spans, span{n, n})
	}
}

// AddSet adds the members of a set.
func (b *Builder) AddSet(s Set) {
	for _, each := range s.spans {
		b.spans = add(b.spans, each)
	}
}

// Set returns what was added, and empties the builder.
func (b *Builder) Set() Set {
	spans := b.spans
	b.spans = nil
	return normalise(spans)
}

// Minus returns the numbers of s that are not in other.
func (s Set) Minus(other Set) Set {
	var kept []span
	for _, rest := range s.spans {
		for _, hole := range other.spans[other.reaching(rest.low):] {
			if hole.low > rest.high {
				break
			}
			if hole.low > rest.low {
				kept = append(kept, span{rest.low, hole.low - 1})
			}
			rest.low = hole.high + 1
		}
		if rest.low <= rest.high {
			kept = append(kept, rest)
		}
	}
	return Set{kept}
}

// Within returns the numbers of s that are also in other.
func (s Set) Within(other Set) Set { return s.Minus(s.Minus(other)) }

// reaching returns the index of the first span that ends at n or later.
func (s Set) reaching(n int) int {
	return sort.Search(len(s.spans), func(i int) bool { return s.spans[i].high >= n })
}

// Contains reports whether n is in the set.
func (s Set) Contains(n int) bool {
	i := s.reaching(n)
	return i < len(s.spans) && s.spans[i].low <= n
}

// Empty reports whether the set has no members.
func (s Set) Empty() bool { return len(s.spans) == 0 }

// IsZero lets JSON leave an empty set out.
func (s Set) IsZero() bool { return s.Empty() }

// Equal reports whether both sets have the same members.
func (s Set) Equal(other Set) bool { return slices.Equal(s.spans, other.spans) }

// Len counts the members.
func (s Set) Len() int {
	count := 0
	for _, each := range s.spans {
		count += each.high - each.low + 1
	}
	return count
}

// First returns the lowest member, or -1 for the empty set.
func (s Set) First() int {
	if s.Empty() {
		return -1
	}
	return s.spans[0].low
}

// All yields the members in rising order.
func (s Set) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for _, each := range s.spans {
			for n := each.low; n <= each.high; n++ {
				if !yield(n) {
					return
				}
			}
		}
	}
}

func (s Set) String() string { return string(s.text()) }

func (s Set) text() []byte {
	text := []byte{} // a TOML encoder refuses nil
	for i, each := range s.spans {
		if i > 0 {
			text = append(text, ',')
		}
		text = strconv.AppendInt(text, int64(each.low), 10)
		if each.high == unbounded {
			text = append(text, '-')
		} else if each.high > each.low {
			text = strconv.AppendInt(append(text, '-'), int64(each.high), 10)
		}
	}
	return text
}

// Brief is String, cut after a few ranges so that it fits in a sentence.
func (s Set) Brief() string {
	const most = 8
	if len(s.spans) <= most {
		return s.String()
	}
	return fmt.Sprintf("%s,... (%d in all)", Set{s.spans[:most]}, s.Len())
}

// Named is Brief with its noun: "rank 3" or "ranks 0-2".
func (s Set) Named() string {
	if s.Len() == 1 {
		return "rank " + s.String()
	}
	return "ranks " + s.Brief()
}

// MarshalText writes the set as String does.
func (s Set) MarshalText() ([]byte, error) { return s.text(), nil }

// UnmarshalText reads the set as Parse does.
func (s *Set) UnmarshalText(text []byte) (err error) {
	*s, err = Parse(string(text))
	return err
}

// Overlap reports whether two sets have a member in common.
func Overlap(a, b Set) bool {
	return slices.ContainsFunc(a.spans, func(each span) bool {
		i := b.reaching(each.low)
		return i < len(b.spans) && b.spans[i].low <= each.high
	})
}
