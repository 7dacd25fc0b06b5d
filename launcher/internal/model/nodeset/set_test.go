package nodeset

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"": "", " ": "", "7": "7", "0-3,7": "0-3,7", "7, 0 - 3\r": "0-3,7", "1,2,3": "1-3", "1-5,2-9,10": "1-10",
		"34-62,128-": "34-62,128-", "128-,200": "128-", "007": "7",
	} {
		if set, err := Parse(text); err != nil || set.String() != want {
			t.Errorf("%q: got %q, %v; want %q", text, set, err, want)
		}
	}
	for _, text := range []string{"-1", "3-1", "1,,2", "1,", "a", "1-2-3", "1.5", "+1", "1 2", "2147483648", "-"} {
		if set, err := Parse(text); err == nil {
			t.Errorf("%q is read as %q", text, set)
		}
	}
}

func TestSetsAgreeWithLists(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	draw := func() []int { return random.Perm(40)[:random.IntN(41)] }
	for range 2000 {
		a, b := draw(), draw()
		inB := func(n int) bool { return slices.Contains(b, n) }
		few := a[:min(len(a), 3)]
		if Overlap(Of(few...), Of(b...)) != slices.ContainsFunc(few, inB) {
			t.Fatalf("Overlap is wrong for %v and %v", few, b)
		}
		for name, c := range map[string]struct {
			set  Set
			list []int
		}{
			"Of":    {Of(append(a, -1)...), a},
			"Union": {Union(Of(a...), Of(b...)), slices.Concat(a, b)},
			"Minus": {Of(a...).Minus(Of(b...)), slices.DeleteFunc(slices.Clone(a), inB)},
		} {
			want := slices.Compact(slices.Sorted(slices.Values(c.list)))
			n := random.IntN(42) - 1
			reread, err := Parse(c.set.String())
			if !slices.Equal(slices.Collect(c.set.All()), want) || c.set.Len() != len(want) || c.set.Empty() != (len(want) == 0) ||
				c.set.Contains(n) != slices.Contains(want, n) || c.set.First() != append(want, -1)[0] || err != nil || !reread.Equal(c.set) {
				t.Fatalf("%s of %v and %v is %s", name, a, b, c.set)
			}
		}
	}
}

func TestForms(t *testing.T) {
	for _, c := range [][2]string{
		{Of(3).Named(), "rank 3"}, {Range(0, 2).Named(), "ranks 0-2"}, {Range(2, 1).String(), ""}, {Range(-2, 1).String(), "0-1"},
		{Of(0, 2, 4, 6, 8, 10, 12, 14, 16).Brief(), "0,2,4,6,8,10,12,14,... (9 in all)"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
	var sets []Set
	err := json.Unmarshal([]byte(`["3,0-2", ""]`), &sets)
	if data, _ := json.Marshal(sets); err != nil || string(data) != `["0-3",""]` {
		t.Errorf("%s, %v", data, err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("0-3,7,128-")
	f.Fuzz(func(t *testing.T, text string) {
		set, err := Parse(text)
		if err != nil {
			return
		}
		if again, err := Parse(set.String()); err != nil || !again.Equal(set) || !set.Minus(again).Empty() {
			t.Errorf("%q is written as %q, which reads as %q, %v", text, set, again, err)
		}
	})
}
