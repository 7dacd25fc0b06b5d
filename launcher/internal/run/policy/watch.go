// Package policy turns findings into actions. It is pure: every event carries its time.
//
//	watch.go     when to sample and dump, with alarm.go and standstill.go
//	survey.go    when to look for an adapter that the job leaves unused
//	response.go  whether a dump is reported or warned of, or the job given up
//	onhang.go    what becomes of a job that is given up
//	failure.go   which facts to gather after a failure
//	retry.go     whether to run the job again, and how
//	cures.go     which cures are tried or left to the user, and what is remembered
//	outcome.go   how the run ended
//
// The watch over one attempt is in one of these states:
//
//	Printing     The job shows life. Nothing touches it.
//	Queued       The launcher waits for the scheduler. That is not silence.
//	Glancing     The job has been quiet for a few seconds. Only one node's ranks are sampled.
//	Moving       It is quiet, but its ranks move. They are sampled ever more rarely.
//	Standing     No rank is seen to move. The job is dumped, and then reported, warned of or given up.
//	LeftRunning  It was given up, and --on-hang keeps it. Nothing more is said until it moves.
//
//	Printing -> Glancing     after 5 s without output; back again unless those ranks are stuck
//	Printing -> Moving       after 30 s without output, or at an alarm
//	Moving  <-> Standing     by each sample
//	Standing -> LeftRunning  by Fate
//	any      -> Printing     at a sign of life, unless there is an alarm
//	any      -> Queued       when a sample finds that the job has not started
//
// An alarm is a library's hang message, or the launcher's word that a rank has died. It starts
// the sampling at once, and shortens the wait for a job that is then stuck.
package policy

import (
	"time"

	"rankwatch.example/rankwatch/launcher/internal/judge"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/settings"
)

// State is where the watch stands.
type State string

// The states.
const (
	Printing    State = "printing"
	Queued      State = "queued"
	Glancing    State = "glancing"
	Moving      State = "moving"
	Standing    State = "standing"
	LeftRunning State = "left running"
)

// Action is what to do now.
type Action string

// The actions. After a dump, Respond says what follows.
const (
	Wait           Action = "wait"
	Glance         Action = "glance"
	Sample         Action = "sample"
	DumpAtAlarm    Action = "dump-at-alarm"
	DumpEarly      Action = "dump-early"
	DumpToDecide   Action = "dump-to-decide"
	DumpAtDeadline Action = "dump-at-deadline"
	DumpNoProgress Action = "dump-no-progress"
	DumpLongAtWork Action = "dump-long-at-work"
)

const (
	glanceAfter    = 5 * time.Second
	glanceLength   = time.Second
	maxQuiet       = 30 * time.Second
	reportAfter    = 4 * time.Second
	deadlineMargin = time.Minute
	// The first samples of a standstill come quickly, so that the report does.
	firstInterval = 2 * time.Second
	minInterval   = 200 * time.Millisecond
	maxInterval   = 5 * time.Second
	// minSamples keeps two samples that are far apart from ending a job.
	minSamples = 3
)

// Watch follows one attempt.
type Watch struct {
	settings settings.Watch
	state    State

	quietSince, restarted, lastSample time.Time
	interval                          time.Duration
	// status is that of the latest sample.
	status     judge.Status
	standstill standstill
	busy       streak
	alarm      alarm

	// Each glance puts the next one further off, for the healthy job that pauses again and again.
	nextGlance time.Time
	glances    int
	// Each early dump does the same.
	earlyDumps int

	deadline time.Time
	// done holds the dumps that are taken only once.
	done map[Action]bool
}

// NewWatch starts to follow an attempt.
func NewWatch(now time.Time, watch settings.Watch) *Watch {
	w := &Watch{settings: watch, state: Printing, done: map[Action]bool{}}
	w.Restart(now)
	return w
}

// State returns where the watch stands.
func (w *Watch) State() State { return w.state }

// Restart forgets how long the job has been quiet or still, as after a suspension.
func (w *Watch) Restart(now time.Time) {
	if !now.After(w.restarted) {
		return
	}
	w.restarted, w.alarm.since = now, time.Time{}
	w.Life(now)
	w.startOver()
}

// Life notes a sign of life. After an alarm the stacks decide, since a dying job may go on printing.
func (w *Watch) Life(at time.Time) {
	if !at.After(w.quietSince) {
		return
	}
	w.quietSince = at
	if !w.alarm.raised() {
		w.startOver()
	}
}

func (w *Watch) startOver() {
	w.standstill, w.busy, w.status = standstill{}, streak{}, judge.Status{}
	w.interval = w.shortInterval()
	if w.state != Queued {
		w.state = Printing
	}
}

// Alarm notes a hang message or, if hang is false, the death of a rank.
func (w *Watch) Alarm(now time.Time, hang bool) {
	if w.alarm.raise(now, hang, w.alarmWindow()) && w.state != LeftRunning {
		w.startOver()
	}
}

// dismissAlarm takes the alarm for a false one. Whatever the job has printed since is life after all.
func (w *Watch) dismissAlarm(now time.Time) {
	if !w.alarm.raised() {
		return
	}
	w.alarm.dismiss(now)
	if w.state == Standing && w.quietSince.After(w.standstill.unhealthy.since) {
		w.startOver()
	}
}

// Deadline notes when the allocation ends.
func (w *Watch) Deadline(at time.Time) {
	if !at.Equal(w.deadline) {
		w.deadline, w.done[DumpAtDeadline] = at, false
	}
}

// Ends returns the last deadline noted, or zero.
func (w *Watch) Ends() time.Time { return w.deadline }

// Queue notes that the launcher was found waiting for an allocation or a step.
func (w *Watch) Queue(now time.Time) {
	w.Restart(now)
	w.state, w.lastSample = Queued, now
}

// Glanced notes a sample of one node's ranks. The first of two only gives the second something to compare with.
func (w *Watch) Glanced(now time.Time, status judge.Status) {
	switch {
	case now.Sub(w.quietSince) < glanceAfter:
	case w.state == Printing:
		w.state, w.nextGlance = Glancing, now.Add(glanceLength)
	case w.state == Glancing:
		w.nextGlance = now.Add(min(reportAfter<<min(w.glances, 10), w.settings.HangAfter/2))
		w.glances++
		w.state = Printing
		if status.Verdict.Stuck() {
			w.state, w.lastSample = Moving, time.Time{}
		}
	}
}

// Sampled notes a sample of the whole job, whose movements are those since the one before.
func (w *Watch) Sampled(now time.Time, status judge.Status) {
	if w.state == Queued {
		w.state = Printing
		w.Life(now)
	}
	from := w.lastSample
	w.lastSample = now
	if from.Before(w.watchedSince()) {
		return // it may show what the job did before it fell quiet
	}
	w.busy.note(status.Verdict == job.Busy, from)
	if status.Verdict.Healthy() {
		w.standstill = standstill{}
		if w.state != LeftRunning || !w.Silenced(now) {
			w.state = Moving
		}
	} else {
		w.standstill.note(w.status, status, from, now)
		if w.state != LeftRunning {
			w.state = Standing
		}
	}
	w.status = status
	if status.Verdict.Healthy() || w.alarmIsStale(now) {
		w.dismissAlarm(now)
	}
	w.interval = w.nextInterval()
}

func (w *Watch) watchedSince() time.Time {
	if w.alarm.raised() {
		return w.alarm.since
	}
	return w.quietSince
}

// alarmIsStale reports whether a job that is not stuck has long outlived the alarm, or goes on printing.
func (w *Watch) alarmIsStale(now time.Time) bool {
	mute := w.alarm.hang && w.standstill.still.samples > 0 && now.Sub(w.quietSince) >= w.alarmWindow()
	return !w.status.Verdict.Stuck() && !mute && now.Sub(w.alarm.since) > 2*w.alarmWindow()
}

func (w *Watch) shortInterval() time.Duration {
	longest := maxInterval
	if w.standstill.unhealthy.samples < minSamples {
		longest = firstInterval
	}
	return max(min(w.settings.HangAfter/10, longest), minInterval)
}

// nextInterval is short while the samples may lead to a decision, and grows otherwise.
func (w *Watch) nextInterval() time.Duration {
	s := w.standstill
	undecided := s.decisions == 0 && (s.stuck.samples > 0 || s.unhealthy.samples <= minSamples)
	if w.state == Standing && (w.alarm.raised() || undecided || w.mayGiveUp()) {
		return w.shortInterval()
	}
	return max(min(2*w.interval, w.settings.HangAfter/2), w.shortInterval())
}

// Quiet returns how long the job has shown no sign of life.
func (w *Watch) Quiet(now time.Time) time.Duration { return now.Sub(w.quietSince) }

// Silenced reports whether the job has been quiet for longer than --max-silence allows.
func (w *Watch) Silenced(now time.Time) bool {
	return w.settings.MaxSilence > 0 && w.state != Queued && w.Quiet(now) >= w.settings.MaxSilence
}

// samplingStarts returns when the whole job is first sampled, unless a glance brings that forward.
func (w *Watch) samplingStarts() time.Time {
	quiet := min(w.settings.HangAfter/3, maxQuiet)
	if w.state == Queued && w.settings.MaxSilence > 0 {
		quiet = min(quiet, w.settings.MaxSilence/3)
	}
	switch {
	case !w.alarm.raised():
		return w.quietSince.Add(quiet)
	case w.alarm.hang:
		return w.alarm.since
	}
	return w.alarm.since.Add(min(deathGrace, quiet))
}

// Next returns what to do now, and takes it as done. With Wait, it also says until when.
func (w *Watch) Next(now time.Time) (Action, time.Time) {
	if w.state == Printing && !now.Before(w.samplingStarts()) {
		w.state = Moving
	}
	if dump := w.dumpDue(now); dump != Wait {
		return dump, now
	}
	action, at := w.nextSample()
	if !at.After(now) {
		return action, now
	}
	for _, other := range []time.Time{w.quietSince.Add(w.settings.MaxSilence), w.deadline.Add(-deadlineMargin)} {
		if other.After(now) && other.Before(at) {
			at = other
		}
	}
	return Wait, at
}

func (w *Watch) nextSample() (Action, time.Time) {
	usual := w.lastSample.Add(w.interval)
	switch w.state {
	case Glancing:
		return Glance, w.nextGlance
	case Queued:
		return Sample, latest(usual, w.samplingStarts())
	case Printing:
		glance := latest(w.quietSince.Add(glanceAfter), w.nextGlance)
		if glance.Add(glanceAfter).Before(w.samplingStarts()) {
			return Glance, glance
		}
		return Sample, w.samplingStarts()
	}
	return Sample, usual
}

// dumpDue returns the dump that is due, or Wait.
func (w *Watch) dumpDue(now time.Time) Action {
	s, hangAfter := &w.standstill, w.settings.HangAfter
	once := func(action Action) bool {
		first := !w.done[action]
		w.done[action] = true
		return first
	}
	sampled := w.state == Moving || w.state == Standing
	switch {
	case w.state != LeftRunning && w.Silenced(now):
		return DumpToDecide
	case w.alarm.raised() && w.alarm.hang && !w.alarm.dumped:
		w.alarm.dumped = true
		return DumpAtAlarm
	case w.state == Standing && w.decisionIsDue(now):
		s.decisions, s.decided = s.decisions+1, now
		return DumpToDecide
	case w.state == Standing && w.earlyDumpIsDue():
		s.dumped, w.earlyDumps = true, w.earlyDumps+1
		return DumpEarly
	case sampled && now.Before(w.deadline) && w.deadline.Sub(now) <= deadlineMargin && once(DumpAtDeadline):
		return DumpAtDeadline
	case w.state == Moving && w.settings.Progress != nil && w.lastSample.Sub(w.samplingStarts()) >= hangAfter && once(DumpNoProgress):
		return DumpNoProgress
	case w.state == Moving && w.busy.lasted(w.lastSample) >= 2*hangAfter && once(DumpLongAtWork):
		return DumpLongAtWork
	}
	return Wait
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
