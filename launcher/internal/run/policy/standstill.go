package policy

import (
	"time"

	"rankwatch.example/rankwatch/launcher/internal/judge"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/settings"
)

// maxAfterTry is short enough that no pause puts off the end at the default --hang-after.
const maxAfterTry = time.Minute

// streak is a run of samples of which something was true.
type streak struct {
	since   time.Time
	samples int
}

// note takes a sample that covers the time since from.
func (s *streak) note(holds bool, from time.Time) {
	switch {
	case !holds:
		*s = streak{}
	case s.samples == 0:
		*s = streak{from, 1}
	default:
		s.samples++
	}
}

func (s streak) lasted(until time.Time) time.Duration {
	if s.samples == 0 {
		return 0
	}
	return until.Sub(s.since)
}

// standstill is the time since a job last moved. Its zero value is a job that moves.
type standstill struct {
	// In unhealthy samples no rank was seen to move. In stuck ones, the job was at least likely
	// to hang. In still ones it did not even poll, which every proof needs.
	unhealthy, stuck, still streak
	// provenUntil is when a sample last proved the hang, if none since has shown anything but ranks out of sight.
	provenUntil time.Time
	// pause is the longest that a rank may have rested between tries, and paused is when one last did.
	pause  time.Duration
	paused time.Time
	// A dump can show more than a sample, or less. proven and refuted hold what the latest one showed.
	proven, refuted bool
	// dumped is set once it has had its early dump, and reported once the user has been told.
	dumped, reported bool
	// decisions counts the dumps that were taken to decide, and decided is the time of the latest.
	decisions int
	decided   time.Time
}

func (s *standstill) note(before, status judge.Status, from, now time.Time) {
	s.unhealthy.note(true, from)
	s.stuck.note(status.Certainty != "", from)
	still := status.Certainty != "" && status.Verdict != job.Polling
	// A rank that is stopped in the middle of a long, healthy wait has only been stopped since then.
	newlyProven := status.Certainty == job.Proven && before.Certainty == job.Likely
	if newlyProven && !s.provenUntil.IsZero() {
		// Among thousands of nodes, one may miss a sample in every --hang-after. So the wait goes on, less the time that was not seen.
		s.still.since, newlyProven = s.still.since.Add(now.Sub(s.provenUntil)), false
		s.refuted = false // a dump in that time could not show the proof
	}
	switch {
	case status.Certainty == job.Proven:
		s.provenUntil = now
	case !still || status.Verdict != job.Unknown:
		s.provenUntil = time.Time{}
	}
	if !still || newlyProven {
		s.still, s.proven, s.refuted = streak{}, false, false
		s.pause = 0
	}
	if newlyProven {
		s.dumped, s.reported, from = false, false, now
	}
	s.still.note(still, from)
	if status.Pause > 0 {
		s.pause, s.paused = max(s.pause, status.Pause), now
	}
}

// givesUpOn reports whether the settings let rankwatch give up on a job with this status, once it has lasted.
func (w *Watch) givesUpOn(status judge.Status) bool {
	if status.Certainty != job.Likely {
		return status.Certainty == job.Proven
	}
	// Holding a job for a debugger takes nothing from it.
	return w.settings.EndOn == job.Likely || w.settings.OnHang == settings.Hold && status.Verdict.Stuck()
}

// mayGiveUp reports whether the next dump is expected to show enough.
func (w *Watch) mayGiveUp() bool {
	s := w.standstill
	saysItHangs := w.alarm.raised() && w.alarm.hang && s.still.samples > 0
	return !s.refuted && (w.givesUpOn(w.status) || s.proven || saysItHangs)
}

// counted returns the samples that count towards giving up.
func (w *Watch) counted() streak {
	counted := w.standstill.still
	if w.settings.EndOn == job.Likely {
		counted = w.standstill.stuck
	}
	// A glance brings the report forward, but not the end.
	counted.since = latest(counted.since, w.samplingStarts())
	return counted
}

// alarmIsBorneOut reports whether the samples show the hang, or the death, that the output told of.
func (w *Watch) alarmIsBorneOut() bool {
	verdict := w.status.Verdict
	return w.alarm.raised() && verdict.Stuck() && (w.alarm.hang || verdict == job.Lost)
}

// allowed returns for how long a job may stand still.
func (w *Watch) allowed() time.Duration {
	switch {
	case w.alarmIsBorneOut():
		return w.alarmWindow()
	case w.status.Verdict == job.Stalled && w.settings.EndOn != job.Likely:
		return 2 * w.settings.HangAfter
	case w.standstill.pause > 0 && w.settings.EndOn != job.Likely:
		// The ranks get their next try, and then time to finish the call, which no sample shows as movement.
		untilTry := min(w.standstill.pause, w.standstill.paused.Sub(w.counted().since))
		return max(w.settings.HangAfter, untilTry+min(w.settings.HangAfter, maxAfterTry))
	}
	return w.settings.HangAfter
}

// remaining returns how much longer a stuck job must stand still before it is given up.
func (w *Watch) remaining() time.Duration { return w.allowed() - w.counted().lasted(w.lastSample) }

// due reports whether the job has stood still, or been silent, for long enough to be given up.
func (w *Watch) due(now time.Time) bool {
	// With no rank waiting in communication, any output speaks for the job, even after an alarm.
	quiet := w.status.Verdict.Stuck() || w.Quiet(now) >= w.allowed()
	return w.Silenced(now) || w.counted().samples >= minSamples && w.remaining() <= 0 && quiet
}

// StillSince returns since when no rank has been seen to move, or zero if one moves.
func (w *Watch) StillSince() time.Time { return w.standstill.unhealthy.since }

// StillFor returns for how long the job has been seen to stand still, without even polling.
func (w *Watch) StillFor() time.Duration { return w.standstill.still.lasted(w.lastSample) }

// decisionIsDue is true when a job has stood still for long enough to be given up or warned of.
// One that is kept is looked at again, ever more rarely, since proof may yet turn up.
func (w *Watch) decisionIsDue(now time.Time) bool {
	s, hangAfter := w.standstill, w.settings.HangAfter
	switch {
	case w.mayGiveUp():
		return w.due(now) && w.lastSample.After(s.decided)
	case s.decisions == 0:
		return s.unhealthy.samples >= minSamples && w.lastSample.Sub(latest(s.unhealthy.since, w.samplingStarts())) >= hangAfter
	}
	return w.lastSample.Sub(s.decided) >= hangAfter<<min(s.decisions-1, 3)
}

func (w *Watch) earlyDumpIsDue() bool {
	s := w.standstill
	after := min(w.settings.HangAfter/3, reportAfter) << min(w.earlyDumps, 10)
	if w.status.Pause > 0 && !w.alarmIsBorneOut() {
		after = max(after, s.pause) // until then there is no proof to report
	}
	return !s.dumped && !s.reported && w.status.Verdict.Stuck() && s.still.samples > 1 && s.still.lasted(w.lastSample) >= after
}
