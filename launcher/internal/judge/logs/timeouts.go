package logs

import (
	"cmp"
	"maps"
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
)

// observeTimeouts describes who waited for whom. The ranks that report a timeout are usually
// the ones that were kept waiting.
func observeTimeouts(errors []*clue, world int, incomplete bool) evidence.Observation {
	var named, reporters []nodeset.Set
	anonymous := false
	for _, c := range errors {
		if c.weight == timeout || c.weight == consequence {
			named = append(named, c.Culprits)
		}
		if c.weight == timeout || c.Collective.Number > 0 {
			reporters = append(reporters, c.Ranks)
		}
		anonymous = anonymous || c.weight == timeout && c.Ranks.Empty()
	}
	if absent := nodeset.Union(named...); !absent.Empty() {
		fault := evidence.Fault{Kind: evidence.Silent, Ranks: absent, Reason: evidence.NamedAsSilent}
		return evidence.Observation{Faults: []evidence.Fault{fault}}
	}
	waiting := nodeset.Union(reporters...)
	if waiting.Empty() {
		return evidence.Observation{}
	}

	places := placesOf(errors)
	wait := evidence.Wait{Ranks: waiting, Kind: job.WaitCollective, Target: &evidence.Target{Kind: evidence.ForTimedOutCall}, Guessed: true}
	note := evidence.Note{Kind: evidence.SomeTimedOut, Ranks: waiting, Count: world}
	if !incomplete && !anonymous {
		wait.For, note.Kind = silentRanks(waiting, slices.Max(append(slices.Collect(maps.Keys(places)), last(waiting))), world)
		note.Others = wait.For
	}
	return evidence.Observation{Waits: []evidence.Wait{wait}, Collectives: collectives(places), Notes: []evidence.Note{note}}
}

func last(ranks nodeset.Set) (highest int) {
	for rank := range ranks.All() {
		highest = rank
	}
	return highest
}

// silentRanks returns the few ranks that reported no timeout when all others did, and what
// is to be said of them. If many are silent, the log is more likely to be incomplete.
func silentRanks(waiting nodeset.Set, highestSeen, world int) (nodeset.Set, evidence.NoteKind) {
	const convincingRun = 7 // of ranks around one gap, where the job's size is unknown
	silent := nodeset.Range(0, max(world-1, highestSeen)).Minus(waiting)
	sizeKnown := world > highestSeen
	switch {
	case !sizeKnown && (silent.Len() != 1 || waiting.Len() < convincingRun):
		return nodeset.Set{}, evidence.TimedOutOfUnknownSize
	case silent.Empty():
		return nodeset.Set{}, evidence.AllTimedOut
	case silent.Len() > 1 && 4*silent.Len() > world:
		return nodeset.Set{}, evidence.FewTimedOut
	}
	return silent, evidence.MostTimedOut
}

// placesOf gathers what each rank says of the first process group in which it timed out.
func placesOf(errors []*clue) map[int]evidence.CollectiveNote {
	const maxRanks = 1 << 20 // of one message; a damaged log can name any number
	places := map[int]evidence.CollectiveNote{}
	for _, c := range errors {
		said := c.Collective
		if said.Number == 0 && !said.TellsStarted || c.Ranks.Len() > maxRanks {
			continue
		}
		for rank := range c.Ranks.All() {
			place := places[rank]
			otherGroup := place.Group != "" && said.Group != "" && place.Group != said.Group
			if otherGroup && place.Number > 0 {
				continue
			}
			if otherGroup {
				place = evidence.CollectiveNote{}
			}
			place.Group = cmp.Or(said.Group, place.Group)
			if said.TellsStarted {
				place.Started, place.TellsStarted = said.Started, true
			}
			if said.Number > 0 && (place.Number == 0 || said.Number < place.Number) {
				place.Number, place.Op = said.Number, said.Op
			}
			places[rank] = place
		}
	}
	return places
}

// defaultGroup is the name of PyTorch's process group that holds every rank.
const defaultGroup = "0"

// pairwiseOps are numbered apart from the collectives, and differ between ranks by design.
var pairwiseOps = []string{"SEND", "RECV", "COALESCED"}

// collectives sorts the ranks' places by process group.
func collectives(places map[int]evidence.CollectiveNote) []evidence.Collectives {
	assumed, safe := assumedGroup(places)
	groups := map[string]map[evidence.CollectiveNote][]int{}
	for rank, place := range places {
		if slices.Contains(pairwiseOps, place.Op) || place.Group == "" && !safe {
			continue
		}
		name := cmp.Or(place.Group, assumed)
		if groups[name] == nil {
			groups[name] = map[evidence.CollectiveNote][]int{}
		}
		groups[name][place] = append(groups[name][place], rank)
	}
	var all []evidence.Collectives
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		group := evidence.Collectives{Group: evidence.Group{Kind: evidence.ProcessGroup, Name: name}}
		for note, ranks := range groups[name] {
			place := evidence.Place{Ranks: nodeset.Of(ranks...), Entered: int64(max(note.Started, note.Number))}
			if note.Number > 0 {
				place.Calls = []evidence.Call{{Number: int64(note.Number), Name: note.Op, Unfinished: true}}
			}
			group.Places = append(group.Places, place)
		}
		slices.SortFunc(group.Places, func(a, b evidence.Place) int { return a.Ranks.First() - b.Ranks.First() })
		all = append(all, group)
	}
	return all
}

// assumedGroup returns the group of the messages that name none, as those of older releases do
// not. That is unsafe if several groups timed out, or if the numbers lie too far apart for one group.
func assumedGroup(places map[int]evidence.CollectiveNote) (name string, safe bool) {
	const plausibleLead = 100
	var numbers []int
	for _, place := range places {
		if place.Number == 0 {
			continue
		}
		if name != "" && place.Group != "" && place.Group != name {
			return "", false
		}
		name, numbers = cmp.Or(place.Group, name), append(numbers, place.Number)
	}
	return cmp.Or(name, defaultGroup), len(numbers) > 0 && slices.Max(numbers)-slices.Min(numbers) <= plausibleLead
}
