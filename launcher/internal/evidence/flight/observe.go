package flight

import (
	"fmt"
	"maps"
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
)

const maxNotes = 8

// needEveryMember are the collectives that finish on no rank before all have begun them.
var needEveryMember = []string{
	"all_reduce", "all_reduce_barrier", "allreduce_coalesced", "all_gather", "_all_gather_base", "all_gather_into_tensor_coalesced",
	"reduce_scatter", "_reduce_scatter_base", "reduce_scatter_tensor_coalesced",
}

// Observe says where the ranks stand in their process groups. A worldSize of zero means unknown.
//
// The records tell what each host has queued for its GPU. A rank that has not queued a call
// keeps the others waiting for certain. A call that all have queued may only be waiting behind
// a long kernel, so the observation is Matched only if every GPU is known to have reached it.
func Observe(records []Record, worldSize int) evidence.Observation {
	observation := evidence.Observation{Source: evidence.FlightRecorder}
	for _, group := range joinGroups(records, worldSize) {
		paired, faults := group.pairTransfers()
		observation.Waits = slices.Concat(observation.Waits, paired, group.unnumberedWaits(paired))
		observation.Faults = append(observation.Faults, faults...)
		switch {
		case group.uneven:
		case group.earliestUnfinished() != nil:
			observation.Collectives = append(observation.Collectives, group.collectives())
			observation.Matched = observation.Matched || group.heldByLibrary()
		case len(observation.Notes) < maxNotes:
			observation.Notes = append(observation.Notes, group.differentEnds()...)
		}
	}
	return observation
}

// processGroup is all ranks' views of one process group.
type processGroup struct {
	name    evidence.Group
	members nodeset.Set
	// views has an entry for each member with a record. It is zero for one that has made no call in the group.
	views  map[int]Group
	uneven bool
}

// joinGroups matches the ranks' groups up. Groups that were split off in one call can
// share a name, so the members are part of the key.
func joinGroups(records []Record, worldSize int) []*processGroup {
	byRank := map[int]Record{}
	for _, record := range records {
		byRank[record.Rank] = record
	}
	recorded := nodeset.Of(slices.Collect(maps.Keys(byRank))...)
	world := nodeset.Union(recorded, nodeset.Range(0, worldSize-1))

	type key struct{ name, members string }
	var all []*processGroup
	byKey := map[key]*processGroup{}
	for rank := range recorded.All() {
		for _, view := range byRank[rank].Groups {
			id := key{name: view.Name}
			if !view.isDefault() {
				id.members = view.Members.String()
			}
			group := byKey[id]
			if group == nil {
				group = newProcessGroup(view, world, recorded)
				byKey[id], all = group, append(all, group)
			}
			group.views[rank] = view
			group.uneven = group.uneven || view.Uneven
		}
	}
	return all
}

func newProcessGroup(view Group, world, recorded nodeset.Set) *processGroup {
	group := &processGroup{name: evidence.Group{Kind: evidence.ProcessGroup, Name: view.Name}, members: view.Members, views: map[int]Group{}}
	switch {
	case view.isDefault():
		group.name = evidence.Group{Kind: evidence.DefaultProcessGroup}
		// Each member of an ensemble has a world of its own, which is smaller than the job.
		if view.Members.Empty() {
			group.members = world
		}
	case view.Description != "undefined":
		group.name.Description = view.Description
	}
	for rank := range group.members.Within(recorded).All() {
		group.views[rank] = Group{}
	}
	return group
}

func (g Group) isDefault() bool {
	return g.Description == "default_pg" || (g.Name == "0" && g.Description == "")
}

// unfinished returns the rank's first collective that is not done, or nil.
func (g Group) unfinished() *Operation {
	at := slices.IndexFunc(g.Collectives, func(o Operation) bool { return !o.Done })
	if at < 0 {
		return nil
	}
	return &g.Collectives[at]
}

func (g *processGroup) earliestUnfinished() *Operation {
	var earliest *Operation
	for _, rank := range slices.Sorted(maps.Keys(g.views)) {
		call := g.views[rank].unfinished()
		if call != nil && (earliest == nil || call.Number < earliest.Number) {
			earliest = call
		}
	}
	return earliest
}

// alike is ranks that have something in common, with the view of the first.
type alike struct {
	ranks nodeset.Set
	view  Group
}

// sortRanks puts together the ranks whose views have the same key.
func sortRanks[Key comparable](views map[int]Group, keyOf func(Group) Key) []alike {
	byKey := map[Key][]int{}
	for rank, view := range views {
		key := keyOf(view)
		byKey[key] = append(byKey[key], rank)
	}
	var all []alike
	for _, members := range byKey {
		ranks := nodeset.Of(members...)
		all = append(all, alike{ranks, views[ranks.First()]})
	}
	slices.SortFunc(all, func(a, b alike) int { return a.ranks.First() - b.ranks.First() })
	return all
}

func (g *processGroup) collectives() evidence.Collectives {
	collectives := evidence.Collectives{Group: g.name, Members: g.members}
	for _, same := range sortRanks(g.views, func(view Group) string { return fmt.Sprint(view.Last, view.Collectives) }) {
		place := evidence.Place{Ranks: same.ranks, Entered: same.view.Last}
		for _, call := range same.view.Collectives {
			place.Calls = append(place.Calls, evidence.Call{
				Number: call.Number, Unfinished: !call.Done, NeedsAll: slices.Contains(needEveryMember, call.Name),
				Name: call.Name, Input: call.Input, Site: call.Site,
			})
		}
		collectives.Places = append(collectives.Places, place)
	}
	return collectives
}

// heldByLibrary reports whether every member's GPU has reached the earliest unfinished
// collective, and all made the same call.
func (g *processGroup) heldByLibrary() bool {
	stuck := g.earliestUnfinished()
	if len(g.views) != g.members.Len() {
		return false
	}
	allReached, oneFinished := true, false
	for _, view := range g.views {
		at := slices.IndexFunc(view.Collectives, func(o Operation) bool { return o.Number == stuck.Number })
		if at < 0 {
			return false
		}
		call := view.Collectives[at]
		if call.Name != stuck.Name || call.Input != stuck.Input {
			return false
		}
		allReached = allReached && call.Reached
		oneFinished = oneFinished || (call.Reached && call.Done)
	}
	return allReached || (oneFinished && slices.Contains(needEveryMember, stuck.Name))
}

// unnumberedWaits returns the unfinished calls that cannot be compared by their numbers, and are not among paired.
func (g *processGroup) unnumberedWaits(paired []evidence.Wait) []evidence.Wait {
	var waits []evidence.Wait
	add := func(kind job.WaitKind, unfinished func(Group) *Operation, except nodeset.Set) {
		for _, same := range sortRanks(g.views, func(view Group) evidence.Operation { return g.operation(unfinished(view)) }) {
			ranks, call := same.ranks.Minus(except), unfinished(same.view)
			if call != nil && !ranks.Empty() {
				waits = append(waits, evidence.Wait{Ranks: ranks, Kind: kind, Target: g.target(call)})
			}
		}
	}
	var told []nodeset.Set
	for _, wait := range paired {
		told = append(told, wait.Ranks)
	}
	add(job.WaitMessage, func(view Group) *Operation { return view.Transfer }, nodeset.Union(told...))
	if g.uneven {
		add(job.WaitCollective, Group.unfinished, nodeset.Set{})
	}
	return waits
}

// operation leaves out the number of a call, which cannot be compared with the other ranks'. It is zero for no call.
func (g *processGroup) operation(call *Operation) evidence.Operation {
	if call == nil {
		return evidence.Operation{}
	}
	return evidence.Operation{Name: call.Name, Group: g.name, Site: call.Site}
}

func (g *processGroup) target(call *Operation) *evidence.Target {
	return &evidence.Target{Kind: evidence.ForCall, Operation: g.operation(call)}
}

// differentEnds describes a group in which nothing is unfinished, if its ranks have got differently far. That is
// only a note: records may be written at different moments, and Gloo marks a collective that timed out as done.
func (g *processGroup) differentEnds() []evidence.Note {
	ends := sortRanks(g.views, func(view Group) int64 { return view.Last })
	if len(ends) < 2 {
		return nil
	}
	note := evidence.Note{Kind: evidence.DifferentEnds, Operation: evidence.Operation{Group: g.name}, Count: len(ends)}
	for _, same := range ends[:min(len(ends), evidence.MaxParties)] {
		note.Parties = append(note.Parties, evidence.Party{Ranks: same.ranks, Operation: evidence.Operation{Number: same.view.Last}})
	}
	return []evidence.Note{note}
}

// Confirm compares two readings, of which the second began after the first had ended. It returns the records
// that both have alike, which were all true at one moment, or else reports that a rank has got further.
func Confirm(first, second []Record) (steady []Record, moved bool) {
	// Processes may share a number, as the members of an ensemble do.
	digests := map[int][]uint32{}
	for _, record := range second {
		digests[record.Rank] = append(digests[record.Rank], record.Digest)
	}
	for _, record := range first {
		later, answered := digests[record.Rank]
		switch {
		case slices.Contains(later, record.Digest):
			steady = append(steady, record)
		case answered:
			return nil, true
		}
	}
	return steady, false
}
