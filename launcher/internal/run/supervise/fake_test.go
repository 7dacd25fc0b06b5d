package supervise

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/cluster"
	"rankwatch.example/rankwatch/launcher/internal/cluster/observe"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/evidence/logscan"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/model/record"
	"rankwatch.example/rankwatch/launcher/internal/model/settings"
	"rankwatch.example/rankwatch/launcher/internal/node/collect"
	"rankwatch.example/rankwatch/launcher/internal/plan/profile"
	"rankwatch.example/rankwatch/launcher/internal/run/child"
	"rankwatch.example/rankwatch/launcher/internal/run/cures"
	"rankwatch.example/rankwatch/launcher/internal/run/prepare"
	"rankwatch.example/rankwatch/launcher/internal/testkit/madeup"
)

// phase is a stretch of a made-up job's life.
type phase struct {
	lasts time.Duration
	// ranks are words for madeup.Sample. Without any, the job waits in the scheduler's queue.
	ranks string
	// says is printed as the phase starts, and chatter every second of it.
	says, chatter string
	// seen is what the collectors find.
	seen []evidence.Observation
	// mute is a node that lives, and does not answer.
	mute string
	// suspended is set if rankwatch itself was stopped until the phase starts.
	suspended bool
}

// story is a run that takes no real time. Each attempt goes through its phases and then exits
// with its status. The last attempt's story is that of all further ones.
type story struct {
	attempts [][]phase
	statuses []int
	watch    func(*settings.Watch)
	toml     string
	deadline time.Duration
	written  []string
	restarts bool
	// cure is a remembered one that the job starts with, or nil.
	cure *record.Fallback
	// savedWhenCleared is what ranks that outlive a crash write when they are ended.
	savedWhenCleared []string
	// panics is set if sampling has a bug.
	panics bool
}

// outcome is what came of a story. Times count from its start.
type outcome struct {
	record.Run
	lines                 []line
	samples, glances      []time.Duration
	dumps, ends, restarts []time.Duration
	launches              []prepare.Attempt
	folder                string
}

type line struct {
	at   time.Duration
	text string
}

type fakeMachine struct {
	story
	outcome
	mutex   sync.Mutex
	began   time.Time
	resumed chan struct{}
}

func (s story) play(t *testing.T) (result outcome) {
	t.Helper()
	folder := t.TempDir()
	t.Setenv("XDG_STATE_HOME", folder)
	t.Setenv("XDG_CACHE_HOME", folder)
	watch := settings.Defaults()
	watch.RunDir, watch.RecordCalls, watch.PtraceOptIn = filepath.Join(folder, "run"), settings.Off, settings.Off
	watch.Libraries = []job.Library{{Name: "openmpi", Version: "4.1.4"}}
	if s.watch != nil {
		s.watch(&watch)
	}
	catalog, err := profile.Load([]profile.File{{Name: "test.toml", Data: []byte(s.toml)}})
	if err != nil {
		t.Fatal(err)
	}
	prepared, err := prepare.New([]string{"mpirun", "-n", "2", "./solver"}, job.Env{}, catalog, watch, nil)
	if err != nil {
		t.Fatal(err)
	}
	if s.cure != nil {
		prepared.Cure = &cures.Cure{Fallback: *s.cure, Upfront: true}
	}
	if s.deadline > 0 {
		prepared.Launch.JobID = "7"
	}
	synctest.Test(t, func(t *testing.T) {
		signatures, err := logscan.NewSet(nil)
		if err != nil {
			t.Fatal(err)
		}
		m := &fakeMachine{story: s, began: time.Now(), resumed: make(chan struct{}, 1)}
		supervisor := Supervisor{Printer: m, Signatures: signatures}
		if m.Run, err = supervisor.runOn(m, prepared); err != nil {
			t.Fatal(err)
		}
		result, result.folder = m.outcome, watch.RunDir
	})
	t.Cleanup(func() {
		for _, each := range result.lines {
			if t.Failed() {
				t.Log(each.at, each.text)
			}
		}
	})
	return result
}

func (m *fakeMachine) now() time.Duration { return time.Since(m.began) }

func (m *fakeMachine) Lines(texts ...string) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for _, text := range texts {
		m.lines = append(m.lines, line{m.now(), text})
	}
}

func (m *fakeMachine) allocation(*prepare.Job) observe.Place {
	if m.deadline == 0 {
		return observe.Place{}
	}
	return observe.Place{Jobs: []cluster.Job{{End: m.began.Add(m.deadline)}}}
}

func (m *fakeMachine) learnNetwork(*prepare.Job) {}
func (m *fakeMachine) networkOf(context.Context, observe.Place) job.Network {
	return job.Network{Known: true}
}
func (m *fakeMachine) keys() keys                { return keys{resumed: m.resumed} }
func (m *fakeMachine) Cause() syscall.Signal     { return 0 }
func (m *fakeMachine) RerunObstacle() error      { return nil }
func (m *fakeMachine) RewindOutput(string) error { return nil }
func (m *fakeMachine) OutputPaths() []string     { return nil }
func (m *fakeMachine) HasKeyboard() bool         { return false }
func (m *fakeMachine) Divert(chan<- string)      {}
func (m *fakeMachine) Lend(func())               {}

func (m *fakeMachine) start(launch prepare.Attempt, _ *prepare.Job, command child.Command) (launched, error) {
	number := len(m.launches)
	m.launches = append(m.launches, launch)
	j := &fakeJob{fakeMachine: m, phases: m.attempts[min(number, len(m.attempts)-1)], killed: make(chan struct{}), skip: make(chan struct{}, 1)}
	if len(m.statuses) > 0 {
		j.status = m.statuses[min(number, len(m.statuses)-1)]
	}
	j.current = j.phases[0]
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		stream := command.Scan("stderr")
		defer stream.Close()
		j.live(stream)
	}()
	return launched{exited: exited, drained: exited, process: j, observer: j}, nil
}

type fakeJob struct {
	*fakeMachine
	phases       []phase
	status       int
	killed, skip chan struct{}

	// The machine's mutex guards these. moved holds the ranks of a phase that moved since the last sample.
	current phase
	moved   string
	wrote   time.Time
	sampled bool
}

func (j *fakeJob) live(stream child.Scanner) {
	say := func(text string) {
		if text != "" {
			j.mutex.Lock()
			j.wrote = time.Now()
			j.mutex.Unlock()
			stream.Scan([]byte(text+"\n"), 0)
		}
	}
	for _, each := range j.phases {
		j.mutex.Lock()
		if strings.Contains(j.current.ranks, "+") {
			j.moved = j.current.ranks
		}
		j.current = each
		j.mutex.Unlock()
		if each.suspended {
			j.resumed <- struct{}{}
		}
		say(each.says)
		var tick <-chan time.Time
		if each.chatter != "" {
			tick = time.Tick(time.Second)
		}
		for over, end := false, time.After(each.lasts); !over; {
			select {
			case <-tick:
				say(each.chatter)
			case <-end:
				over = true
			case <-j.skip:
				over = true
			case <-j.killed:
				return
			}
		}
	}
}

func (j *fakeJob) Status() int      { return j.status }
func (j *fakeJob) ReaderLeft() bool { return false }
func (j *fakeJob) NoteEnding()      {}

func (j *fakeJob) LastOutput() (wrote, heldUp time.Time) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	return j.wrote, time.Time{}
}

func (j *fakeJob) look() observe.Sample {
	if j.panics {
		panic("planted")
	}
	time.Sleep(100 * time.Millisecond)
	j.mutex.Lock()
	defer j.mutex.Unlock()
	words := j.current.ranks
	if j.moved != "" {
		words, j.moved = j.moved, ""
	}
	sample := observe.Sample{Sample: madeup.Sample(words), Place: j.allocation(nil), LauncherRestarts: j.story.restarts}
	sample.Place.Waiting = j.current.ranks == ""
	for i := range sample.Processes {
		if !j.sampled {
			sample.Processes[i].Movement = ""
		}
	}
	j.sampled = true
	if j.current.mute != "" {
		sample.Unreachable = map[string]evidence.Silence{j.current.mute: {}}
	}
	new(evidence.Roster).Account(&sample.Sample, evidence.Search{Complete: true})
	return sample
}

func (j *fakeJob) Glance(context.Context) evidence.Sample {
	j.glances = append(j.glances, j.now())
	return j.look().Sample
}

func (j *fakeJob) Sample(context.Context) observe.Sample {
	j.samples = append(j.samples, j.now())
	return j.look()
}

func (j *fakeJob) Dump(context.Context) observe.Dump {
	j.dumps = append(j.dumps, j.now())
	return observe.Dump{Stacks: j.look(), FollowUps: []observe.Sample{j.look(), j.look()}}
}

func (j *fakeJob) Collect(_ context.Context, question collect.Question) []evidence.Observation {
	if question.Occasion == collect.BeforeEnd {
		return nil
	}
	j.mutex.Lock()
	defer j.mutex.Unlock()
	return slices.Clone(j.current.seen)
}

func (j *fakeJob) CollectAfter(context.Context, job.Env, collect.Question, bool) []evidence.Observation {
	return []evidence.Observation{{Source: evidence.Files, Written: &evidence.Written{Files: j.written}}}
}

func (j *fakeJob) Clear(context.Context, job.Env) observe.Survivors {
	j.written = append(j.written, j.savedWhenCleared...)
	return observe.Survivors{}
}

func (j *fakeJob) End(_ context.Context, exited <-chan struct{}) observe.Survivors {
	j.ends = append(j.ends, j.now())
	close(j.killed)
	<-exited
	return observe.Survivors{}
}

func (j *fakeJob) EndRanks(context.Context) {
	j.outcome.restarts = append(j.outcome.restarts, j.now())
	j.skip <- struct{}{}
}

func (j *fakeJob) Locate(context.Context) observe.Place           { return observe.Place{} }
func (j *fakeJob) NoteDeath(nodeset.Set)                          {}
func (j *fakeJob) Survey(context.Context) observe.Survey          { return observe.Survey{} }
func (j *fakeJob) RemoveScratch(context.Context, job.Env, string) {}

func (j *fakeJob) Debugger(context.Context, int) (observe.Debugger, error) {
	return observe.Debugger{}, errors.ErrUnsupported
}

// said returns the times of the lines that hold some text.
func (o outcome) said(text string) []time.Duration {
	var times []time.Duration
	for _, each := range o.lines {
		if strings.Contains(each.text, text) {
			times = append(times, each.at)
		}
	}
	return times
}

func once(t *testing.T, what string, times []time.Duration, from, to time.Duration) {
	t.Helper()
	if len(times) != 1 || times[0] < from || times[0] > to {
		t.Errorf("%s came at %v, want once between %v and %v", what, times, from, to)
	}
}

func never(t *testing.T, what string, times []time.Duration) {
	t.Helper()
	if len(times) > 0 {
		t.Errorf("%s came at %v", what, times)
	}
}
