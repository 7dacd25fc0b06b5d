package ras

import (
	"cmp"
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
)

const (
	maxNotes       = 8
	maxPlacesNamed = 3
)

// Process is a rank as RAS names it.
type Process struct {
	Address string
	PID     int
}

// Job is what rankwatch knows of the ranks by itself.
type Job struct {
	WorldSize int // zero if unknown
	Ranks     map[Process]int
}

// Observe says which ranks do not answer or have failed, and how far the others have got where they differ.
// It is meaningful only for a job that stands still.
//
// RAS counts what each host has queued, and not what a GPU has finished. Ranks that are ahead
// wait for those behind; equal counts say nothing, so the observation is never Matched.
func (s Status) Observe(job Job) evidence.Observation {
	observation := evidence.Observation{Source: evidence.NCCL}
	ranks := s.numbering(job)
	var notes []evidence.Note
	// Where the answer does not name the ranks that are ahead, any rank but those behind may be waiting there.
	var mayWait []nodeset.Set
	for _, c := range s.Communicators {
		if silent := ranks.of(c, c.Silent); !silent.Empty() {
			observation.Faults = append(observation.Faults, evidence.Fault{Kind: evidence.Silent, Ranks: silent, Reason: evidence.SilentToNCCL})
		} else if len(c.Silent) > 0 {
			note := ranks.noteOn(c, c.Silent, len(c.Silent))
			note.Kind = evidence.SilentInGroup
			notes = append(notes, note)
		}
		if c.Error != "" {
			fault := c.failure(ranks.of(c, c.Failed))
			// A job may have gone on without a communicator of some of its ranks.
			fault.MaybeUnused = c.Size < s.GPUs && len(c.Counts) == 0
			observation.Faults = append(observation.Faults, fault)
		}
		for _, count := range c.Counts {
			levels := slices.SortedFunc(slices.Values(count.Levels), func(a, b Level) int { return cmp.Compare(a.Launched, b.Launched) })
			if len(levels) < 2 {
				continue
			}
			note := ranks.noteOn(c, levels[0].Peers, levels[0].Size)
			note.Kind, note.Most = evidence.LaunchedFewer, levels[len(levels)-1].Launched
			note.Operation.Name, note.Operation.Number = count.Operation, levels[0].Launched
			notes = append(notes, note)
			members, named := ranks.ofLevels(c, levels)
			if !named {
				mayWait = append(mayWait, nodeset.Range(0, max(s.GPUs, job.WorldSize)-1).Minus(members[0]))
			}
			observation.Collectives = append(observation.Collectives, collectives(c, count.Operation, levels, members))
		}
	}
	leaveOutLaggards(observation.Collectives, nodeset.Union(mayWait...))
	observation.Notes = notes[:min(len(notes), maxNotes)]
	return observation
}

func (c *Communicator) group() evidence.Group {
	return evidence.Group{Kind: evidence.NCCLCommunicator, Name: c.Hash}
}

func (c *Communicator) failure(ranks nodeset.Set) evidence.Fault {
	return evidence.Fault{
		Kind: evidence.LibraryError, Ranks: ranks, Reason: evidence.ErrorInGroup, Name: c.Error, Operation: evidence.Operation{Group: c.group()},
	}
}

// collectives takes the first call that some rank has not launched for the one that the others wait in.
func collectives(c *Communicator, operation string, levels []Level, members []nodeset.Set) evidence.Collectives {
	group := evidence.Collectives{Group: c.group()}
	awaited := evidence.Call{Number: levels[0].Launched + 1, Name: operation, Unfinished: true}
	for i, level := range levels {
		place := evidence.Place{Ranks: members[i], Entered: level.Launched}
		if level.Launched >= awaited.Number {
			place.Calls = []evidence.Call{awaited}
		}
		if !place.Ranks.Empty() {
			group.Places = append(group.Places, place)
		}
	}
	return group
}

// leaveOutLaggards keeps ranks from being waited for. They may be behind only because they wait elsewhere.
func leaveOutLaggards(groups []evidence.Collectives, ranks nodeset.Set) {
	for _, group := range groups {
		for i, place := range group.Places {
			if len(place.Calls) == 0 {
				group.Places[i].Ranks = place.Ranks.Minus(ranks)
			}
		}
	}
}

// numbering turns a communicator's ranks into the job's.
type numbering struct {
	job Job
	// worldSize is that of a communicator that numbers ranks as the job does, or zero if none can.
	worldSize int
	byPlace   map[Place]int // -1 where such communicators disagree
}

// numbering trusts the ranks' own addresses and pids first. A container may hide those, so it
// also learns from the communicators that span the whole job.
func (s Status) numbering(job Job) numbering {
	n := numbering{job: job, byPlace: map[Place]int{}}
	// Where a rank drives several GPUs, NCCL's numbers are not the job's.
	if job.WorldSize == 0 || job.WorldSize == s.GPUs {
		n.worldSize = s.GPUs
	}
	for _, c := range s.Communicators {
		for _, peer := range c.Peers {
			if !n.spansJob(c) || peer.PID == 0 {
				continue
			}
			known, seen := n.byPlace[peer.Place]
			if seen && known != peer.Rank {
				peer.Rank = -1
			}
			n.byPlace[peer.Place] = peer.Rank
		}
	}
	return n
}

func (n numbering) spansJob(c *Communicator) bool { return c.Size > 0 && c.Size == n.worldSize }

// of returns the job's ranks of those peers whose rank can be told.
func (n numbering) of(c *Communicator, peers []Peer) nodeset.Set {
	var ranks []int
	for _, peer := range peers {
		if rank, found := n.job.Ranks[Process{peer.Host, peer.PID}]; found {
			ranks = append(ranks, rank)
		} else if rank, found := n.byPlace[peer.Place]; found {
			ranks = append(ranks, rank)
		} else if n.spansJob(c) {
			ranks = append(ranks, peer.Rank)
		}
	}
	return nodeset.Of(ranks...)
}

// ofLevels returns the ranks of each level, and whether all that are ahead of the first could be told.
func (n numbering) ofLevels(c *Communicator, levels []Level) (members []nodeset.Set, named bool) {
	var unlisted []int
	for i, level := range levels {
		members = append(members, n.of(c, level.Peers))
		if len(level.Peers) < level.Size {
			unlisted = append(unlisted, i)
		}
	}
	// The text does not list a large level. In a communicator of the whole job, it is all the rest.
	if len(unlisted) == 1 && n.spansJob(c) {
		rest := nodeset.Range(0, c.Size-1).Minus(nodeset.Union(members...)).Minus(n.of(c, c.Silent))
		if i := unlisted[0]; rest.Len()+len(levels[i].Peers) == levels[i].Size {
			members[i], unlisted = nodeset.Union(members[i], rest), nil
		}
	}
	named = !slices.ContainsFunc(unlisted, func(i int) bool { return i > 0 })
	return members, named && !slices.ContainsFunc(members[1:], nodeset.Set.Empty)
}

// noteOn begins a note on count ranks, of which the answer names peers.
func (n numbering) noteOn(c *Communicator, peers []Peer, count int) evidence.Note {
	note := evidence.Note{Operation: evidence.Operation{Group: c.group()}, Count: count}
	if ranks := n.of(c, peers); ranks.Len() == count {
		note.Ranks = ranks
		return note
	}
	for _, peer := range peers[:min(len(peers), maxPlacesNamed)] {
		if peer.PID != 0 {
			note.Processes = append(note.Processes, evidence.Process{Host: text.Shorten(peer.Host, 64), PID: peer.PID})
		}
	}
	return note
}
