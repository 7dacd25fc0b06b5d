package ranks

import (
	"slices"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/base/shield"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/node/unwind"
)

// memoryTimeout bounds the reading of a process's variables, for which its program's file must answer.
const memoryTimeout = 2 * time.Second

// Environ returns a process's variables. hidden is set if the kernel does not show those that it started with, and env may
// then lack any of them. A title, as from Python's setproctitle, overwrites them, but the C library keeps a copy.
func Environ(pid int) (env job.Env, hidden bool) {
	env, intact := proc.IntactEnviron(pid)
	if intact {
		return env, false
	}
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
	if err != nil || len(entries) == 0 {
		return env, true
	}
	return job.ParseEnv(entries), true
}

// hiddenPrograms returns those that may be ranks, though no variable shows it.
func (s *search) hiddenPrograms(found Found) []proc.Process {
	return slices.DeleteFunc(withoutWrappers(s.programs), func(p proc.Process) bool {
		return !s.hidden[p.PID] || found.Numbering != NotNumbered && s.isKinOf(p, found.Ranks)
	})
}
