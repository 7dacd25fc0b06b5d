package ranks

import (
	"slices"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/base/shield"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/node/unwind"
)

// A rank is known by the variables that it started with. A title, as from Python's setproctitle, overwrites
// those. The C library keeps a copy, but that also has whatever the process has set since.

// memoryTimeout bounds the reading of that copy, for which the program's file must answer.
const memoryTimeout = 2 * time.Second

// Environ returns the variables that a process started with or, if they are hidden, those that it has now.
func Environ(pid int) job.Env {
	env, intact := proc.IntactEnviron(pid)
	if intact {
		return env
	}
	return currentEnviron(pid)
}

// currentEnviron is empty if the process's memory cannot be read.
func currentEnviron(pid int) job.Env {
	var entries []string
	err := shield.Within(memoryTimeout, func() error {
		cache := unwind.NewCache()
		defer cache.Close()
		space, err := cache.Space(pid)
		if err == nil {
			entries = space.Environ()
		}
		return err
	})
	if err != nil {
		return job.Env{}
	}
	return job.ParseEnv(entries)
}

// dropOwnNumbers forgets the numbers that programs have set for a library's sake, and that do not number the job.
func (s *search) dropOwnNumbers() {
	for pid, env := range s.envs {
		for _, by := range rules().Numbering {
			if !by.SetByPrograms || env[by.Rank] == "" {
				continue
			}
			size := firstNumber(env, by.Size...)
			inLargerWorld := size > 0 && slices.ContainsFunc(rules().Numbering, func(other scheme) bool {
				return !other.SetByPrograms && !other.MayStartRanks && env[other.Rank] != "" && firstNumber(env, other.Size...) > size
			})
			if (s.hidden[pid] || inLargerWorld) && !slices.ContainsFunc(s.Table.Ancestors(pid), s.isPythonLauncher) {
				delete(env, by.Rank)
			}
		}
	}
}

func (s *search) isPythonLauncher(process proc.Process) bool {
	return s.runsPython(process.PID) && IsDaemon(process.Name, s.Args(process.PID))
}

// runsPython also sees through a title.
func (s *search) runsPython(pid int) bool {
	return isPython(s.Args(pid)) || s.hidden[pid] && isPython([]string{s.Executable(pid)})
}

// unnumberedPrograms returns those that may be ranks, though no variable shows it.
func (s *search) unnumberedPrograms(found Found) []proc.Process {
	return slices.DeleteFunc(withoutWrappers(s.programs), func(p proc.Process) bool {
		if s.has(p, rules().Numbering...) || !s.hidden[p.PID] && !s.holdsGroup(p.PID) {
			return true
		}
		return found.Numbering != NotNumbered && s.isKinOf(p, found.Ranks)
	})
}

// areBystanders reports whether processes have their numbers only from ranks that have set these for
// themselves, and have then left them in the background.
func (s *search) areBystanders(numbered []Rank, by scheme) bool {
	if !by.SetByPrograms || slices.ContainsFunc(numbered, func(rank Rank) bool { return s.Communicates(rank.PID) }) {
		return false
	}
	return slices.ContainsFunc(s.programs, func(p proc.Process) bool {
		return !s.has(p, by) && s.holdsGroup(p.PID) && !s.isKinOf(p, numbered)
	})
}
