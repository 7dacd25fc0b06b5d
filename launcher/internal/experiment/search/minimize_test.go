package search

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

func variables(n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprintf("V%02d", i)
	}
	return names
}

func holds(set []string, members ...string) bool {
	return !slices.ContainsFunc(members, func(name string) bool { return !slices.Contains(set, name) })
}

func finish(t *testing.T, names []string, repeat int, passes func([]string) bool) (Step, []Trial) {
	t.Helper()
	var history []Trial
	for len(history) < 2000 {
		step := Next(names, repeat, history)
		if step.State != Try {
			return step, history
		}
		history = append(history, Trial{step.Set, passes(step.Set)})
	}
	t.Fatal("the search does not end")
	return Step{}, nil
}

func TestOneOfTwelveTakesSevenTrialsAtMost(t *testing.T) {
	names := variables(12)
	for _, cure := range names {
		step, history := finish(t, names, 1, func(set []string) bool { return holds(set, cure) })
		if step.State != Found || !slices.Equal(step.Set, []string{cure}) || len(history) > 7 {
			t.Errorf("%s: got %+v after %d trials", cure, step, len(history))
		}
		if len(history[0].Set) != 0 || len(history[1].Set) != 12 {
			t.Errorf("the first trials are %v, want none of the variables and then all", history[:2])
		}
	}
}

func TestEveryCureOfUpToEightVariablesIsFound(t *testing.T) {
	names := variables(8)
	for bits := 1; bits < 1<<len(names); bits++ {
		var cure []string
		for i, name := range names {
			if bits>>i&1 == 1 {
				cure = append(cure, name)
			}
		}
		step, _ := finish(t, names, 2, func(set []string) bool { return holds(set, cure...) })
		if step.State != Found || !slices.Equal(step.Set, cure) {
			t.Errorf("%v: got %+v", cure, step)
		}
	}
}

func TestVariableThatOnlyOffsetsAnotherIsDropped(t *testing.T) {
	names := variables(6)
	for _, cure := range names {
		for _, harm := range names {
			for _, offset := range names {
				if harm == cure {
					continue
				}
				step, _ := finish(t, names, 1, func(set []string) bool {
					return holds(set, cure) && (!holds(set, harm) || holds(set, offset))
				})
				if !slices.Equal(step.Set, []string{cure}) {
					t.Errorf("cure %s, harm %s, offset %s: got %v", cure, harm, offset, step.Set)
				}
			}
		}
	}
}

func TestPremisesAreChecked(t *testing.T) {
	step, history := finish(t, variables(4), 5, func([]string) bool { return true })
	if step.State != NeverFailed || len(history) != 5 {
		t.Errorf("a healthy job: %+v after %d trials", step, len(history))
	}
	step, history = finish(t, variables(4), 5, func([]string) bool { return false })
	if step.State != NoCure || len(history) != 2 {
		t.Errorf("an incurable job: %+v after %d trials", step, len(history))
	}
}

func TestUselessVariablesAreRarelyTakenForACure(t *testing.T) {
	random, fooled := rand.New(rand.NewPCG(1, 2)), 0
	for range 1000 {
		step, _ := finish(t, variables(12), DefaultRepeat, func([]string) bool { return random.Float64() >= 0.3 })
		if step.State == Found {
			fooled++
		}
	}
	t.Logf("no cure, hang rate 30%%: one is claimed in %d of 1000", fooled)
	if fooled > 10 {
		t.Error("want at most 1%")
	}
}

// The figures in docs/experiments.md are the log of this test and the last.
func TestIntermittentHangs(t *testing.T) {
	const searches = 1000
	names := variables(12)
	for _, c := range []struct {
		parts    int
		hangRate float64
	}{{1, 1}, {1, 0.3}, {2, 1}, {2, 0.3}} {
		random := rand.New(rand.NewPCG(1, 2))
		right, undecided := 0, 0
		var trials []int
		for range searches {
			var cure []string
			for _, i := range random.Perm(len(names))[:c.parts] {
				cure = append(cure, names[i])
			}
			slices.Sort(cure)
			step, history := finish(t, names, DefaultRepeat, func(set []string) bool {
				return holds(set, cure...) || random.Float64() >= c.hangRate
			})
			if step.State != Found {
				undecided++
			} else if slices.Equal(step.Set, cure) {
				right++
			}
			trials = append(trials, len(history))
		}
		slices.Sort(trials)
		t.Logf("%d of 12, hang rate %.0f%%: right in %d of %d, no hang seen in %d; median %d trials",
			c.parts, c.hangRate*100, right, searches, undecided, trials[searches/2])
		if right < searches*95/100 {
			t.Error("want at least 95% right")
		}
	}
}
