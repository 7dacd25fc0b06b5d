package search

import (
	"fmt"
	"strings"
	"testing"
)

func TestValues(t *testing.T) {
	for argument, want := range map[string]string{
		"n=2,4,8": "2 4 8", " n = 2, 4 ,\r": "2 4", "n=30-33": "30 31 32 33", "n=30..31": "30 31", "n=30–31": "30 31",
		"n=32-41:4,1": "32 36 40 1", "n=2-20:x2": "2 4 8 16", "n=1-3,2-4": "1 2 3 4", "n=08-10": "08 09 10",
		`tls=rc\,sm,tcp`: "rc,sm tcp", "per-node=no-shm,1e-3,a=b,-1": "no-shm 1e-3 a=b -1",
	} {
		axes, err := ParseAxes([]string{argument})
		if err != nil || strings.Join(axes[0].Values, " ") != want {
			t.Errorf("%q: got %v, %v", argument, axes, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	for over, want := range map[string]string{
		"": "nothing to sweep", "2,4": "NAME=VALUES", "{n}=2": "NAME=VALUES", "n=": "no values", "n=1 n=2": "twice",
		"n=8-2": "rising", "n=8-": "rising", "n=0.1-0.5": "whole numbers", "n=1-8:0": "step", "n=0-8:x2": "step", "n=1-8:": "step",
		"n=1-99999999999": "at most 1000", "a=1-40 b=1-40": "at most 1000",
	} {
		if _, err := ParseAxes(strings.Fields(over)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %q", over, err, want)
		}
	}
}

func TestLastAxisChangesFastest(t *testing.T) {
	got := fmt.Sprint(Cells([]Axis{{"a", []string{"1", "2"}}, {"b", []string{"x"}}, {"c", []string{"p", "q"}}}))
	if got != "[[1 x p] [1 x q] [2 x p] [2 x q]]" {
		t.Errorf("got %s", got)
	}
}

func FuzzAxes(f *testing.F) {
	f.Add("n=1-64:x2,7", `m=a\,b,3-9:3`)
	f.Fuzz(func(t *testing.T, a, b string) {
		axes, err := ParseAxes([]string{a, b})
		if cells := len(Cells(axes)); err == nil && (cells == 0 || cells > MaxCells) {
			t.Errorf("%d cells", cells)
		}
	})
}
