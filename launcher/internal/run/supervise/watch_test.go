package supervise

import (
	"math/rand/v2"
	"regexp"
	"testing"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/model/record"
	"rankwatch.example/rankwatch/launcher/internal/model/settings"
)

const (
	second    = time.Second
	minute    = time.Minute
	hour      = time.Hour
	hangAfter = 5 * minute

	deadlock = "Recv Recv"
	stalled  = "Barrier user"
	stopped  = "Barrier Barrier/T"
	moving   = "Recv+advanced Send+advanced"
	idle     = "user user"

	timeout = "[rank0]:[E ProcessGroupNCCL.cpp:563] [Rank 0] Watchdog caught collective operation timeout: " +
		"WorkNCCL(SeqNum=5, OpType=ALLREDUCE, NumelIn=1, NumelOut=1, Timeout(ms)=600000) ran for 600003 milliseconds before timing out."
	death = "srun: error: n1: task 1: Exited with exit code 3"
)

// single is one attempt, with no retry.
func single(change func(*settings.Watch), phases ...phase) story {
	return story{attempts: [][]phase{phases}, watch: func(w *settings.Watch) {
		w.Retries = 0
		if change != nil {
			change(w)
		}
	}}
}

func TestADeadlockIsReportedAtOnceAndEndedAfterHangAfter(t *testing.T) {
	o := single(nil, phase{lasts: hour, ranks: deadlock}).play(t)
	once(t, "the report", o.said("this attempt ends"), 5*second, 15*second)
	once(t, "the end", o.ends, hangAfter+30*second, hangAfter+40*second)
	got := o.Attempts[0]
	if o.Outcome != record.Hung || *o.ExitCode != 124 || got.Certainty != job.Proven {
		t.Errorf("%s with status %d and certainty %q", o.Outcome, *o.ExitCode, got.Certainty)
	}
}

func TestAStalledJobGetsTwiceAsLong(t *testing.T) {
	hopeless := []evidence.Observation{{Source: evidence.Kernel, Waits: []evidence.Wait{{Ranks: nodeset.Of(1), Kind: job.WaitLock, Hopeless: true}}}}
	for _, stuck := range []phase{{lasts: hour, ranks: stopped}, {lasts: hour, ranks: stalled, seen: hopeless}} {
		o := single(nil, stuck).play(t)
		once(t, "the end", o.ends, 2*hangAfter, 2*hangAfter+minute)
		never(t, "a warning", o.said("warning"))
	}
}

func TestAJobThatPrintsIsNeverSampled(t *testing.T) {
	o := single(nil, phase{lasts: hour, ranks: deadlock, chatter: "working"}).play(t)
	never(t, "a sample", append(o.samples, o.glances...))
}

func TestAQuietHealthyJobIsSampledEverMoreRarely(t *testing.T) {
	o := single(nil, phase{lasts: hour, ranks: moving}).play(t)
	if len(o.samples) > 32 || len(o.glances) > 6 || o.samples[0] < 30*second || len(o.lines)+len(o.dumps) > 0 {
		t.Errorf("samples at %v, glances at %v, dumps at %v", o.samples, o.glances, o.dumps)
	}
}

func TestAJobThatPrintsRarelyIsRarelyGlancedAt(t *testing.T) {
	var phases []phase
	for range 360 {
		phases = append(phases, phase{lasts: 10 * second, ranks: moving, says: "a step"})
	}
	o := single(nil, phases...).play(t)
	if len(o.glances) > 80 || len(o.samples) > 0 {
		t.Errorf("%d glances and %d samples in an hour", len(o.glances), len(o.samples))
	}
}

func TestWhatIsOnlyLikelyIsWarnedOfOnceAndKept(t *testing.T) {
	for _, ranks := range []string{stalled, "gpu gpu", "Recv Recv!", "Test+polled Test+polled", idle, "Barrier ?"} {
		o := single(nil, phase{lasts: 3 * hour, ranks: ranks}, phase{lasts: minute, ranks: moving}, phase{lasts: hour, ranks: ranks}).play(t)
		once(t, "the warning for "+ranks, o.said("warning"), hangAfter, 2*hangAfter)
		never(t, "the end of "+ranks, o.ends)
		never(t, "advice that would end it", append(o.said("--max-silence"), o.said("--end-on")...))
		if o.Outcome != record.Succeeded || o.Attempts[0].Class != job.None || len(o.Attempts[0].Advice) > 0 || len(o.dumps) > 16 {
			t.Errorf("%s: %s as %s after %d dumps, with advice %q", ranks, o.Outcome, o.Attempts[0].Class, len(o.dumps), o.Attempts[0].Advice)
		}
	}
}

func TestEndOnLikelyEndsAfterHangAfter(t *testing.T) {
	endOnLikely := func(w *settings.Watch) { w.EndOn = job.Likely }
	for _, ranks := range []string{stalled, "gpu gpu", "Barrier user/S+polled", idle} {
		once(t, "the end of "+ranks, single(endOnLikely, phase{lasts: hour, ranks: ranks}).play(t).ends, hangAfter, hangAfter+minute)
	}
	never(t, "the end of a job in a debugger", single(endOnLikely, phase{lasts: hour, ranks: "Barrier pdb"}).play(t).ends)
}

func TestARankThatIsStoppedDuringAHealthyWaitGetsItsWholeTime(t *testing.T) {
	o := single(nil, phase{lasts: hour, ranks: stalled}, phase{lasts: hour, ranks: "Barrier user/T"}).play(t)
	once(t, "the end", o.ends, hour+2*hangAfter, hour+3*hangAfter)
}

func TestANodeThatMissesSamplesPutsOffTheEndOnlyByThatLong(t *testing.T) {
	seen, unseen := phase{lasts: 2 * minute, ranks: deadlock}, phase{lasts: minute, ranks: "Recv -", mute: "n1"}
	o := single(nil, seen, unseen, seen, unseen, seen, unseen, seen, unseen).play(t)
	once(t, "the end", o.ends, hangAfter+2*minute, hangAfter+3*minute)
}

func TestADumpThatLacksANodeDoesNotPutOffTheEndAnyFurther(t *testing.T) {
	seen, unseen := phase{lasts: hangAfter - 20*time.Second, ranks: deadlock}, phase{lasts: minute, ranks: "Recv -", mute: "n1"}
	o := single(nil, seen, unseen, phase{lasts: hour, ranks: deadlock}).play(t)
	once(t, "the end", o.ends, hangAfter+minute, hangAfter+3*minute)
}

func TestTimeOutOfSightDoesNotCountTowardsAProof(t *testing.T) {
	unseen := phase{lasts: hour, ranks: "Recv -", mute: "n1"}
	o := single(nil, unseen, phase{lasts: hour, ranks: deadlock}).play(t)
	once(t, "the end", o.ends, hour+hangAfter, hour+2*hangAfter)
}

func TestProofThatTurnsUpLaterEndsAJobThatWasKept(t *testing.T) {
	deadLink := []evidence.Observation{{DeadLinks: []evidence.Link{{From: "n0", To: "n1"}}}}
	o := single(nil, phase{lasts: 20 * minute, ranks: "gpu gpu"}, phase{lasts: 5 * hour, ranks: "gpu gpu", seen: deadLink}).play(t)
	once(t, "the end", o.ends, 20*minute, hour)
}

func TestMaxSilenceEndsWhateverTheVerdict(t *testing.T) {
	for _, limit := range []time.Duration{5 * second, 20 * minute} {
		o := single(func(w *settings.Watch) { w.MaxSilence = limit }, phase{lasts: hour, ranks: moving}).play(t)
		once(t, "the end", o.ends, limit, limit+second)
	}
}

func TestTheQueueIsNotSilence(t *testing.T) {
	o := single(func(w *settings.Watch) { w.MaxSilence = minute }, phase{lasts: hour}, phase{lasts: hour, ranks: moving}).play(t)
	once(t, "the end", o.ends, hour+minute, hour+2*minute)
}

func TestAHangMessageDumpsAtOnceAndEndsOnlyAJobThatStandsStill(t *testing.T) {
	for _, c := range []struct {
		ranks, chatter string
		endsAfter      time.Duration
	}{
		{deadlock, "", minute}, {deadlock, "still here", minute}, {stalled, "", minute}, {"gpu gpu", "", minute}, {idle, "", hangAfter},
		{idle, "still here", 0}, {moving, "", 0}, {"user+worked user", "still here", 0}, {"Barrier ?", "", 0},
	} {
		o := single(nil, phase{lasts: 10 * minute, ranks: moving, chatter: "working"}, phase{lasts: hour, ranks: c.ranks, says: timeout, chatter: c.chatter}).play(t)
		once(t, "the dump of "+c.ranks, o.said("the output says that the job hangs"), 10*minute, 10*minute+second)
		if c.endsAfter == 0 {
			never(t, "the end of "+c.ranks, o.ends)
		} else {
			once(t, "the end of "+c.ranks, o.ends, 10*minute+c.endsAfter, 10*minute+c.endsAfter+10*second)
		}
	}
}

func TestAHangMessageIsNotLostAmongOthers(t *testing.T) {
	flood := ""
	for range 200 {
		flood += death + "\n"
	}
	o := single(nil, phase{lasts: hour, ranks: deadlock, says: flood + timeout}).play(t)
	once(t, "the end", o.ends, minute, minute+10*second)
}

func TestAHangMessageThatTheJobOutlivedDoesNotEndItsNextPause(t *testing.T) {
	o := single(nil, phase{lasts: 10 * minute, ranks: "user+worked user+worked", says: timeout}, phase{lasts: 2 * hour, ranks: stalled}).play(t)
	never(t, "the end", o.ends)
}

func TestAHangMessageThatAHealthyJobKeepsPrintingCausesFewDumps(t *testing.T) {
	o := single(nil, phase{lasts: 2 * hour, ranks: moving, chatter: timeout}).play(t)
	if len(o.dumps) > 8 || len(o.ends) > 0 {
		t.Errorf("dumps at %v, ends at %v", o.dumps, o.ends)
	}
}

func TestADeathShortensOnlyTheWaitForALostJob(t *testing.T) {
	once(t, "the end", single(nil, phase{lasts: hour, ranks: "Recv -", says: death}).play(t).ends, minute, minute+15*second)
	never(t, "the end", single(nil, phase{lasts: hour, ranks: "user -", says: death}).play(t).ends)
}

func TestAQuietJobIsDumpedBeforeTheAllocationEnds(t *testing.T) {
	s := single(nil, phase{lasts: hour, ranks: "Test+polled Test+polled"})
	s.deadline = hour
	once(t, "the dump", s.play(t).said("the allocation ends within a minute"), 59*minute, 59*minute+second)
}

func TestAJobThatIsLeftRunningIsGivenUpOnce(t *testing.T) {
	o := single(func(w *settings.Watch) { w.OnHang = settings.Report }, phase{lasts: 3 * hour, ranks: deadlock}).play(t)
	once(t, "the report", o.said("left running"), hangAfter, hangAfter+minute)
	o = single(func(w *settings.Watch) { w.OnHang, w.MaxSilence = settings.Report, minute }, phase{lasts: hour, ranks: moving}).play(t)
	once(t, "the report", o.said("left running"), minute, minute+second)
	never(t, "the end", o.ends)
}

func TestALikelyHangIsHeldSinceThatTakesNothingFromIt(t *testing.T) {
	o := single(func(w *settings.Watch) { w.OnHang = settings.Hold }, phase{lasts: hour, ranks: stalled}).play(t)
	once(t, "the hold", o.said("rankwatch attach"), 2*hangAfter, 2*hangAfter+minute)
	never(t, "the end", o.ends)
}

func TestASuspensionRestartsTheClock(t *testing.T) {
	o := single(nil, phase{lasts: 4 * minute, ranks: deadlock}, phase{lasts: hour, ranks: deadlock, suspended: true}).play(t)
	once(t, "the end", o.ends, 9*minute, 10*minute)
}

func TestAJobThatMovesWithoutProgressIsWarnedOf(t *testing.T) {
	progress := func(w *settings.Watch) { w.Progress = regexp.MustCompile("^step") }
	o := single(progress, phase{lasts: hour, ranks: "Barrier user+worked", says: "step 1", chatter: "waiting"}).play(t)
	once(t, "the warning", o.said("warning: no progress"), hangAfter, 2*hangAfter)
	never(t, "the end", o.ends)
}

func TestARankThatLongWorksAloneIsNamedOnce(t *testing.T) {
	once(t, "the note", single(nil, phase{lasts: 3 * hour, ranks: "Barrier user+worked"}).play(t).said("rank 1 is in solve"), 2*hangAfter, 3*hangAfter)
}

func TestALauncherWithRestartsLeftGetsToUseThem(t *testing.T) {
	s := single(nil, phase{lasts: hour, ranks: deadlock}, phase{lasts: hour, ranks: moving, says: death})
	s.restarts = true
	o := s.play(t)
	once(t, "the restart", o.restarts, hangAfter, hangAfter+minute)
	if o.Outcome != record.Succeeded || len(o.Attempts) != 1 {
		t.Errorf("%s after %d attempts", o.Outcome, len(o.Attempts))
	}
}

func TestAJobThatMovesWithinEveryHangAfterIsNeverEnded(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var phases []phase
	for range 300 {
		pause := time.Duration(random.Int64N(int64(hangAfter)))
		phases = append(phases, phase{lasts: pause, ranks: deadlock}, phase{lasts: time.Millisecond, ranks: moving})
	}
	o := single(nil, phases...).play(t)
	never(t, "the end", o.ends)
	if reports := o.said("this attempt ends"); len(reports) > 7 {
		t.Errorf("reports at %v", reports)
	}
}

func TestAHangMessageThatTheJobSurvivedProvesNoLaterWait(t *testing.T) {
	for _, afterwards := range []string{"user+worked user", idle} {
		o := single(nil, phase{lasts: 10 * minute, ranks: afterwards, says: timeout, chatter: "a shard"}, phase{lasts: hour, ranks: stalled}).play(t)
		never(t, "the end after "+afterwards, o.ends)
		once(t, "the warning", o.said("warning"), 10*minute+hangAfter, 10*minute+3*hangAfter)
	}
}

func TestARankThatLeftQuietlyDoesNotEndThoseThatMayGoOn(t *testing.T) {
	const oneWaitsOutside = "user - Barrier"
	never(t, "the end", single(nil, phase{lasts: hour, ranks: oneWaitsOutside}).play(t).ends)
	once(t, "the end after a death", single(nil, phase{lasts: hour, ranks: oneWaitsOutside, says: death}).play(t).ends, minute, minute+15*second)
	o := single(nil, phase{lasts: hour, ranks: oneWaitsOutside}, phase{lasts: hour, ranks: "Barrier - Barrier"}).play(t)
	once(t, "the end once all wait", o.ends, hour+hangAfter, hour+2*hangAfter)
}

func TestRanksThatPauseBetweenTriesGetTheirNextTry(t *testing.T) {
	const pausing, connected = "Init Init~", "Init Init"
	short := func(w *settings.Watch) { w.HangAfter = 5 * second }
	late := phase{lasts: 10 * minute, ranks: "user Init~"}

	o := single(short, late, phase{lasts: 89 * second, ranks: pausing}, phase{lasts: 3 * second, ranks: connected}, phase{lasts: minute, ranks: moving}).play(t)
	never(t, "the end of a healthy job", o.ends)

	o = single(short, phase{lasts: hour, ranks: pausing}).play(t)
	once(t, "the report", o.said("this attempt ends"), 90*second, 95*second)
	once(t, "the end of tries that fail", o.ends, 95*second, 100*second)
	if got := o.Attempts[0].Certainty; got != job.Proven {
		t.Errorf("the certainty is %q", got)
	}

	o = single(short, phase{lasts: 20 * second, ranks: pausing}, phase{lasts: hour, ranks: connected}).play(t)
	once(t, "the end of a hang after the last try", o.ends, 24*second, 27*second)

	likely := func(w *settings.Watch) { w.HangAfter, w.EndOn = 5*second, job.Likely }
	once(t, "the end with --end-on likely", single(likely, phase{lasts: hour, ranks: pausing}).play(t).ends, 5*second, 10*second)
}

func TestAPauseDoesNotPutOffTheEndByDefault(t *testing.T) {
	once(t, "the end", single(nil, phase{lasts: hour, ranks: "Init Init~"}).play(t).ends, hangAfter+30*second, hangAfter+40*second)
	once(t, "the end after a death", single(nil, phase{lasts: hour, ranks: "Init~ -", says: death}).play(t).ends, minute, minute+15*second)
}

func TestAPauseDoesNotPutOffTheReportOfADeath(t *testing.T) {
	o := single(nil, phase{lasts: hour, ranks: "- Init~", says: death}).play(t)
	once(t, "the report", o.said("this attempt ends"), 0, 15*second)
}
