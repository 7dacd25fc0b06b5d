package ranks

import (
	"maps"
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

// reading is which of a process's variables could be read.
type reading int

const (
	initialVariables reading = iota
	currentVariables
	noVariables
)

// Environ returns the variables that a process started with or, if they are overwritten, those that it has now.
func Environ(pid int) job.Env {
	env, intact := proc.IntactEnviron(pid)
	if !intact {
		maps.Copy(env, currentEnviron(pid))
	}
	return env
}

// complete adds a process's current variables to what is left of those that it started with.
func (n Node) complete(env job.Env, pid int) reading {
	current := n.CurrentEnviron(pid)
	if len(current) == 0 {
		return noVariables
	}
	maps.Copy(env, current)
	return currentVariables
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

// runsPython also sees through a title.
func (s *search) runsPython(pid int) bool {
	return isPython(s.Args(pid)) || s.readings[pid] != initialVariables && isPython([]string{s.Executable(pid)})
}
