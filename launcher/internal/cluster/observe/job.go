// Package observe looks at a whole running job: it finds its nodes, samples and
// dumps its ranks, and ends it.
package observe

import (
	"os"
	"path/filepath"
	"sync"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/cluster/fanout"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/model/settings"
	"rankwatch.example/rankwatch/launcher/internal/node/agent"
	"rankwatch.example/rankwatch/launcher/internal/node/ranks"
	"rankwatch.example/rankwatch/launcher/internal/plan/argv"
)

// Options say how a job is sampled, and what rankwatch gave it.
type Options struct {
	Dumper   settings.Dumper
	Expected job.Env
	Hooked   bool
}

// Job is one launch. Apart from NoteDeath, its methods run one at a time.
type Job struct {
	pool    *fanout.Pool
	options Options
	target  ranks.Target
	launch  argv.Launch
	roster  evidence.Roster
	location
	// These are as the latest sample found them.
	worldSize   int
	unreachable map[string]evidence.Silence
	down        []string
	// firstRank is the lowest that the latest dump found, and that was not stopped.
	firstRank int

	mu   sync.Mutex
	died nodeset.Set
}

// OfLauncher returns the job below a process of this machine. launch holds what
// is known of its command line, and env is the environment that it started with.
func OfLauncher(pool *fanout.Pool, launcher proc.Process, launch argv.Launch, env job.Env, options Options) *Job {
	target := ranks.Target{Mark: ranks.MarkOf(env), Launcher: launcher, LauncherOn: ranks.Identity(), Inherited: ranks.Inherited(env)}
	return &Job{pool: pool, options: options, target: target, launch: launch, location: newLocation(env)}
}

// OfMark returns a job of which only ClearHere can be asked.
func OfMark(mark string) *Job { return &Job{target: ranks.Target{Mark: mark}} }

// NoteDeath takes the launcher's word that ranks have ended.
func (j *Job) NoteDeath(dead nodeset.Set) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.died = nodeset.Union(j.died, dead)
}

func (j *Job) takeDeaths() (died nodeset.Set) {
	j.mu.Lock()
	defer j.mu.Unlock()
	died, j.died = j.died, died
	return died
}

func (j *Job) request() agent.Request { return agent.Request{Target: j.target, Tools: Tools()} }

// Tools returns the folders in which agents look for dumpers; ssh does not pass PATH on.
func Tools() []string { return filepath.SplitList(os.Getenv("PATH")) }
