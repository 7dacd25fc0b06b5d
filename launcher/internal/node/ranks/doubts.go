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
	if s.runsPython(parent.PID) {
		// Workers that set the number for themselves show it only if they have a title. The order of their start numbers them all.
		return s.readings[process.PID] == currentVariables && slices.Contains(s.programs, parent)
	}
	// A few ranks of an MPI job may form a group of their own.
	env, schemes := s.envs[process.PID], rules().Numbering
	ofLauncher := slices.IndexFunc(schemes, func(other scheme) bool { return !other.SetByPrograms && s.has(process, other) })
	if ofLauncher < 0 || schemes[ofLauncher].MayStartRanks {
		return false
	}
	size := firstNumber(env, by.Size...)
	return size > 0 && size < firstNumber(env, schemes[ofLauncher].Size...) && s.LoadsMPI(process.PID)
}

// areLeftByRanks reports whether processes have their numbers only from ranks that have set these for
// themselves, and have then left them in the background.
func (s *search) areLeftByRanks(numbered []Rank, by scheme) bool {
	if !by.SetByPrograms || slices.ContainsFunc(numbered, func(rank Rank) bool { return s.Communicates(rank.PID) }) {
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
