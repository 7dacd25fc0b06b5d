package judge

import (
	"path"
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
)

// Ranks sorts the ranks that a sample found.
type Ranks struct {
	All nodeset.Set
	// By where it stands, each rank is in exactly one of these.
	Stopped, InKernel, Unreadable, Outside, Waiting nodeset.Set
	// By what it did, each is in at most one of these. The rest stood still.
	InDebugger, Advanced, Worked, Polled, Unmeasured nodeset.Set
	// OnDevice are those of Waiting that wait for a GPU. Unwatched have a way to move that could not be seen.
	OnDevice, Unwatched nodeset.Set
	// MayGoOn are those of Unwatched that need no other rank to set them going.
	MayGoOn nodeset.Set
	// Finishing are those of Waiting that shut communication down.
	Finishing nodeset.Set
}

func sortRanks(processes []stack.Process) Ranks {
	those := func(wanted func(stack.Process) bool) nodeset.Set {
		var ranks nodeset.Builder
		for _, p := range processes {
			if wanted(p) {
				ranks.Add(p.Rank)
			}
		}
		return ranks.Set()
	}
	places, activities := ranksBy(processes, placeOf), ranksBy(processes, activityOf)
	return Ranks{
		All: those(func(stack.Process) bool { return true }),

		Stopped:    places[stopped],
		InKernel:   places[inKernel],
		Unreadable: places[unreadable],
		Outside:    places[outside],
		Waiting:    places[waiting],

		InDebugger: activities[debugged],
		Advanced:   activities[advanced],
		Worked:     activities[worked],
		Polled:     activities[polled],
		Unmeasured: activities[unmeasured],

		OnDevice:  those(func(p stack.Process) bool { return placeOf(p) == waiting && p.Position.Wait == stack.Device }),
		Unwatched: those(func(p stack.Process) bool { return p.BlindSpot != nil }),
		MayGoOn:   those(func(p stack.Process) bool { return p.MayGoOn }),
		Finishing: finishing(processes),
	}
}

// ranksBy puts together the ranks that have the same key.
func ranksBy[Key comparable](processes []stack.Process, keyOf func(stack.Process) Key) map[Key]nodeset.Set {
	members := map[Key]*nodeset.Builder{}
	for _, p := range processes {
		key := keyOf(p)
		ranks := members[key]
		if ranks == nil {
			ranks = new(nodeset.Builder)
			members[key] = ranks
		}
		ranks.Add(p.Rank)
	}
	sets := map[Key]nodeset.Set{}
	for key, ranks := range members {
		sets[key] = ranks.Set()
	}
	return sets
}

// finishing matches each call's name only once, since that is slow and a large job waits in few calls.
func finishing(processes []stack.Process) nodeset.Set {
	byCall := ranksBy(processes, func(p stack.Process) string {
		if placeOf(p) != waiting {
			return ""
		}
		return p.Position.Call
	})
	var sets []nodeset.Set
	for call, ranks := range byCall {
		if call != "" && stack.IsFinal(call) {
			sets = append(sets, ranks)
		}
	}
	return nodeset.Union(sets...)
}

// countAsWaiting is for ranks whose main thread only waits for another that is in communication.
func (r *Ranks) countAsWaiting(ranks nodeset.Set) {
	r.Waiting, r.Outside = nodeset.Union(r.Waiting, r.Outside.Within(ranks)), r.Outside.Minus(ranks)
}

// place is where a rank stands.
type place int

const (
	stopped place = iota
	inKernel
	unreadable
	outside
	waiting
)

func placeOf(p stack.Process) place {
	moved := p.Movement == stack.Worked || p.Movement == stack.Advanced
	// A loop round a call that returns at once is often caught between two calls.
	betweenPolls := p.Movement == stack.Polled && p.State != stack.Sleeping
	switch {
	case p.State == stack.Stopped:
		return stopped
	case p.State == stack.Uninterruptible && !moved:
		return inKernel
	case p.Position == nil:
		return unreadable
	case p.Position.Wait == stack.Outside && !betweenPolls:
		return outside
	}
	return waiting
}

// activity is what a rank did since the sample before.
type activity int

const (
	still activity = iota
	debugged
	advanced
	worked
	polled
	unmeasured
)

func activityOf(p stack.Process) activity {
	switch {
	case inDebugger(p):
		return debugged
	case p.Movement == stack.Advanced:
		return advanced
	case p.Movement == stack.Worked:
		return worked
	case p.Movement == stack.Polled:
		return polled
	case p.Movement == stack.Unmeasured && p.State != stack.Stopped:
		return unmeasured
	}
	return still
}

// inDebugger reports whether a person has the rank at a prompt.
func inDebugger(p stack.Process) bool {
	if p.State == stack.Traced {
		return true
	}
	return p.Position != nil && slices.ContainsFunc(p.Position.Frames, func(f stack.Frame) bool {
		return f.Module == "" && path.Base(f.File) == "bdb.py"
	})
}
