package ranks

import (
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
)

// Programs set variables such as RANK for themselves too, and a rank may show no number at all. Going
// by the variables alone would then leave a rank out, and the job would seem to hang while that one works.

// dropMisleadingNumbers forgets the numbers that do not number the whole job.
func (s *search) dropMisleadingNumbers() {
	for _, by := range rules().Numbering {
		for _, process := range s.programs {
			if !by.SetByPrograms || !s.has(process, by) || !s.misleads(process, by) {
				continue
			}
			for _, holder := range append(s.Table.Descendants(process.PID), process) {
				delete(s.envs[holder.PID], by.Rank)
			}
		}
	}
}

func (s *search) misleads(process proc.Process, by scheme) bool {
	parent := s.Table.ByPID[process.Parent]
	// Only a process with a title shows the variables that it has set for itself.
	titled := s.readings[process.PID] == currentVariables
	if s.runsPython(parent.PID) {
		// Its fellow workers may have no title. The order of their start numbers them all.
		return titled && slices.Contains(s.programs, parent)
	}
	env, schemes := s.envs[process.PID], rules().Numbering
	ofLauncher := slices.IndexFunc(schemes, func(other scheme) bool { return !other.SetByPrograms && s.has(process, other) })
	if ofLauncher < 0 {
		return false
	}
	// A few of a launcher's ranks may form a group of their own.
	size := firstNumber(env, by.Size...)
	isPart := size > 0 && size < firstNumber(env, schemes[ofLauncher].Size...)
	return isPart && (titled || !schemes[ofLauncher].MayStartRanks && s.LoadsMPI(process.PID))
}

// areLeftByRanks reports whether processes have their numbers only from ranks that have set these for
// themselves, and have then left them in the background.
func (s *search) areLeftByRanks(numbered []Rank, by scheme) bool {
	if !by.SetByPrograms || slices.ContainsFunc(numbered, func(rank Rank) bool { return s.Communicates(rank.PID) || s.holdsGroup(rank.PID) }) {
		return false
	}
	return slices.ContainsFunc(s.programs, func(p proc.Process) bool {
		return !s.has(p, by) && s.holdsGroup(p.PID) && !s.isKinOf(p, numbered)
	})
}

// possibleRanks returns the programs that may be ranks, though they show no number.
func (s *search) possibleRanks(found Found) (possible []proc.Process) {
	for _, p := range withoutWrappers(s.programs) {
		if s.has(p, rules().Numbering...) {
			continue
		}
		read := s.readings[p.PID]
		likeARank := read == noVariables || read == currentVariables && s.Communicates(p.PID) || s.holdsGroup(p.PID)
		if likeARank && (found.Numbering == NotNumbered || !s.isKinOf(p, found.Ranks)) {
			possible = append(possible, p)
		}
	}
	return possible
}

// Groups says which of a node's programs are in one of PyTorch's process groups.
type Groups struct {
	// BesideRanks is for one that is neither a rank, nor above or below one.
	InRanks, BesideRanks bool
}

func (s *search) groups(found Found) (groups Groups) {
	for _, p := range s.programs {
		if s.holdsGroup(p.PID) {
			isKin := s.isKinOf(p, found.Ranks)
			groups.InRanks, groups.BesideRanks = groups.InRanks || isKin, groups.BesideRanks || !isKin
		}
	}
	return groups
}
