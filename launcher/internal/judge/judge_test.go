package judge

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/evidence/logscan"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/testkit/madeup"
)

func running(sample evidence.Sample, observations ...evidence.Observation) evidence.Evidence {
	dump := evidence.NewDump(sample, sample)
	dump.Observations = observations
	return evidence.Evidence{Stage: evidence.Running, Dump: dump}
}

// seen is a running job of which every node has answered.
func seen(words string, observations ...evidence.Observation) evidence.Evidence {
	sample := madeup.Sample(words)
	new(evidence.Roster).Account(&sample, evidence.Search{Complete: true})
	return running(sample, observations...)
}

func printed(t *testing.T, e evidence.Evidence, output string) evidence.Evidence {
	t.Helper()
	signatures, err := logscan.NewSet(nil)
	if err != nil {
		t.Fatal(err)
	}
	log := signatures.NewLog(func(logscan.Event) {})
	_, _ = log.Stream("stderr").Write([]byte(output))
	e.Log = log.Facts()
	return e
}

func givenUp(e evidence.Evidence) evidence.Evidence {
	e.Stage = evidence.GivenUp
	return e
}

func exited(e evidence.Evidence, status int) evidence.Evidence {
	e.Stage, e.Exit = evidence.Exited, evidence.Exit{Time: time.Now(), Status: status}
	return e
}

func expect(t *testing.T, name string, e evidence.Evidence, want string) Finding {
	t.Helper()
	f := Judge(e)
	got := strings.Join(strings.Fields(fmt.Sprintf("%s %s %s [%s]", f.Verdict, f.Certainty, f.Class, f.Blame.Ranks())), " ")
	if got != want {
		t.Errorf("%s: got %s by the rule %s, want %s", name, got, f.Rule, want)
	}
	return f
}

func TestStacksAlone(t *testing.T) {
	for words, want := range map[string]string{
		"Recv Recv Recv":                   "deadlock proven hang []",
		"Allreduce Barrier Allreduce":      "deadlock proven hang [1]",
		"Allreduce Barrier":                "deadlock proven hang []",
		"Bcast Bcast Send Recv Wait":       "deadlock proven hang []",
		"Recv Recv!":                       "deadlock likely hang []",
		"gpu gpu copy":                     "deadlock likely hang []",
		"gpu Barrier":                      "deadlock likely hang []",
		"Barrier user Barrier":             "stalled likely application [1]",
		"Barrier user Barrier/T":           "stalled proven application [2]",
		"Barrier ?/D Barrier":              "stalled likely application [1]",
		"Barrier - Barrier!":               "lost proven application [1]",
		"Barrier - user":                   "lost likely application [1]",
		"Barrier - ?/D":                    "lost likely application [1]",
		"Barrier - Recv!!":                 "lost likely application [1]",
		"Barrier - user/T":                 "lost proven application [1]",
		"gpu - gpu":                        "lost likely application [1]",
		"Finalize - Finalize":              "deadlock proven hang []",
		"Testany+polled Recv/T":            "stalled proven application [1]",
		"Testany+polled Testany+polled":    "polling likely none []",
		"Testany+polled user":              "polling likely none [1]",
		"Barrier user/S+polled":            "polling likely none [1]",
		"Barrier user/R+polled":            "polling likely none []",
		"Barrier user+worked Barrier":      "busy none [1]",
		"Barrier user/D+worked":            "busy none [1]",
		"user+worked user+worked":          "busy none []",
		"Recv Send+advanced user":          "progress none []",
		"user user":                        "idle likely none []",
		"user - -":                         "idle likely none []",
		"Barrier/T Barrier/T":              "idle none []",
		"Barrier ?":                        "unknown none []",
		"Barrier Barrier+":                 "unknown none []",
		"Barrier Barrier/t":                "unknown none []",
		"Barrier pdb":                      "unknown none [1]",
		"Barrier Barrier Barrier+advanced": "progress none []",
	} {
		expect(t, words, seen(words), want)
	}
}

func TestARankThatPausesBetweenTriesIsProofOnlyOnceItHasHadItsNextTry(t *testing.T) {
	waitsForLock := func(wait evidence.Wait) evidence.Observation {
		wait.Ranks, wait.Kind = nodeset.Of(0), job.WaitLock
		return evidence.Observation{Source: evidence.Kernel, Waits: []evidence.Wait{wait}}
	}
	for name, c := range map[string]struct {
		seen          evidence.Evidence
		before, after job.Certainty
	}{
		"all wait":              {seen("Init Init Init~"), job.Likely, job.Proven},
		"one has left quietly":  {seen("Init - Init~"), job.Likely, job.Proven},
		"it holds a lock":       {seen("user Init~", waitsForLock(evidence.Wait{NeedsThem: true, For: nodeset.Of(1)})), job.Likely, job.Proven},
		"its peer is late":      {seen("user Init~"), job.Likely, job.Likely},
		"its peer cannot go on": {seen("user Init~", waitsForLock(evidence.Wait{Hopeless: true})), job.Proven, job.Proven},
		"its peer is stopped":   {seen("Init/T Init~"), job.Proven, job.Proven},
		"its peer has failed":   {printed(t, seen("Init - Init~"), "srun: error: n1: task 1: Exited with exit code 3\n"), job.Proven, job.Proven},
		"none pauses":           {seen("Init Init"), job.Proven, job.Proven},
	} {
		for stillFor, want := range map[time.Duration]job.Certainty{0: c.before, 89 * time.Second: c.before, 90 * time.Second: c.after} {
			c.seen.Dump.StillFor = stillFor
			if got := Judge(c.seen).Certainty; got != want {
				t.Errorf("%s, after %v: got %s, want %s", name, stillFor, got, want)
			}
		}
	}
}

func TestAPauseInAnySampleOfADumpCounts(t *testing.T) {
	pausing, trying := madeup.Sample("Init Init~"), madeup.Sample("Init Init")
	for _, dump := range []*evidence.Dump{evidence.NewDump(pausing, trying), evidence.NewDump(trying, pausing, trying)} {
		f := expect(t, "one look", evidence.Evidence{Stage: evidence.Running, Dump: dump, OneLook: true}, "deadlock likely hang []")
		if f.Pausing().String() != "1" {
			t.Errorf("the ranks that pause are %q", f.Pausing())
		}
	}
}

func TestAMissingRankIsGoneOnlyOnEvidence(t *testing.T) {
	const unproven = "unknown likely none []"
	for name, c := range map[string]struct {
		seenBefore, blackout bool
		search               evidence.Search
		silent, down         []string
		unasked              bool
		want                 string
	}{
		"out of sight":               {want: unproven},
		"seen before":                {seenBefore: true, want: "lost proven application [1]"},
		"seen before a blackout":     {seenBefore: true, blackout: true, want: "lost proven application [1]"},
		"reported dead":              {search: evidence.Search{Died: nodeset.Of(1)}, want: "lost proven application [1]"},
		"its agent is silent":        {seenBefore: true, search: evidence.Search{Complete: true}, silent: []string{"n1"}, want: unproven},
		"its node was not asked":     {seenBefore: true, unasked: true, want: unproven},
		"an old death, a slow agent": {search: evidence.Search{Died: nodeset.Of(1)}, silent: []string{"n1"}, want: unproven},
		"it may not be numbered yet": {seenBefore: true, search: evidence.Search{Complete: true, Candidates: true}, want: unproven},
		"its node is down":           {seenBefore: true, silent: []string{"n1"}, down: []string{"n1"}, want: "lost proven node [1]"},
		"some node is down":          {silent: []string{"n1"}, down: []string{"n1"}, want: "lost proven node [1]"},
		"either of two nodes":        {silent: []string{"n1", "n9"}, down: []string{"n9"}, want: unproven},
	} {
		var roster evidence.Roster
		if c.seenBefore {
			roster.Account(new(madeup.Sample("Recv Recv Recv")), evidence.Search{})
		}
		if c.blackout {
			roster.Account(&evidence.Sample{}, evidence.Search{})
		}
		sample := madeup.Sample("Recv - Recv")
		sample.Down, sample.Unreachable = c.down, map[string]evidence.Silence{}
		for _, host := range c.silent {
			sample.Unreachable[host] = evidence.Silence{Error: "no answer"}
		}
		c.search.Answered = map[string]bool{"n1": !c.unasked && c.silent == nil}
		roster.Account(&sample, c.search)
		expect(t, name, running(sample), c.want)
	}
}

func TestARankThatHasYetToStartIsNotGone(t *testing.T) {
	const unproven, gone = "unknown likely none []", "lost proven application [1]"
	starting := evidence.Search{Complete: true, Starting: true}
	for name, c := range map[string]struct {
		words  string
		search evidence.Search
		want   string
	}{
		"its node is setting up":   {"Init - Init", starting, unproven},
		"some peers need not wait": {"Init - Barrier", starting, unproven},
		"every node has started":   {"Init - Init", evidence.Search{Complete: true}, gone},
		"start-up is over":         {"Barrier - Barrier", starting, gone},
		"the launcher saw it go":   {"Init - Init", evidence.Search{Complete: true, Starting: true, Died: nodeset.Of(1)}, gone},
	} {
		sample := madeup.Sample(c.words)
		new(evidence.Roster).Account(&sample, c.search)
		expect(t, name, running(sample), c.want)
	}
}

func TestTheRanksOfAnEarlierLaunchAreNotMissed(t *testing.T) {
	var roster evidence.Roster
	second := madeup.Sample("Recv -")
	second.Processes[0].PID = 999
	roster.Account(new(madeup.Sample("Recv Recv")), evidence.Search{})
	roster.Account(&second, evidence.Search{Answered: map[string]bool{"n0": true, "n1": true}})
	if !second.Gone.Empty() {
		t.Errorf("gone: %s", second.Gone)
	}
}

func TestADeadlockIsProvenOnlyIfTheJobsSizeIsKnown(t *testing.T) {
	for launched, want := range map[int]string{0: "deadlock likely hang []", 2: "deadlock proven hang []", 3: "unknown likely none []"} {
		sample := madeup.Sample("Recv Recv")
		sample.WorldSize = 0
		new(evidence.Roster).Account(&sample, evidence.Search{Launched: launched})
		expect(t, fmt.Sprint("-n ", launched), running(sample), want)
	}
	unnumbered := madeup.Sample("Recv Recv")
	unnumbered.Unnumbered = true
	expect(t, "no known launcher", running(unnumbered), "unknown likely none []")
}

func TestADumpGoesByTheSamplesAfterItsStacks(t *testing.T) {
	stacks := madeup.Sample("Recv+advanced Recv+advanced")
	for later, want := range map[string]job.Verdict{"Recv Recv": job.Deadlock, "Recv user+worked": job.Busy, "- -": job.Unknown} {
		dump := evidence.NewDump(stacks, madeup.Sample(later), madeup.Sample(strings.ReplaceAll(later, "+worked", "")))
		if got := StatusOf(dump.Sample).Verdict; got != want {
			t.Errorf("%s: got %s, want %s", later, got, want)
		}
	}
}

func TestTheRanksOfAnotherProgramAreNotOdd(t *testing.T) {
	e := seen("Allreduce Barrier Allreduce Allreduce Probe")
	e.Dump.Processes[4].Program = "ioserver"
	expect(t, "coupled", e, "deadlock proven hang [1]")
}

func kernel(wait evidence.Wait) evidence.Observation {
	wait.Ranks = nodeset.Of(1)
	return evidence.Observation{Source: evidence.Kernel, Waits: []evidence.Wait{wait}}
}

// flight is a group in which some ranks wait in collective 5, and the others have not entered it.
func flight(inside, absent nodeset.Set) evidence.Observation {
	return evidence.Observation{Source: evidence.FlightRecorder, Collectives: []evidence.Collectives{{Places: []evidence.Place{
		{Ranks: inside, Entered: 5, Calls: []evidence.Call{{Number: 5, Name: "all_reduce", Unfinished: true}}},
		{Ranks: absent, Entered: 4},
	}}}}
}

func TestWhatTheCollectorsProve(t *testing.T) {
	lockOfRank0 := evidence.Wait{Kind: job.WaitLock, For: nodeset.Of(0)}
	ownLockOfRank0 := evidence.Wait{Kind: job.WaitLock, For: nodeset.Of(0), NeedsThem: true}
	absent := flight(nodeset.Of(0, 1), nodeset.Of(2))
	allIn := flight(nodeset.Of(0, 1, 2), nodeset.Set{})
	matched := allIn
	matched.Matched = true
	for name, c := range map[string]struct {
		words       string
		observation evidence.Observation
		want        string
	}{
		"a timer":                       {"Barrier user", kernel(evidence.Wait{Kind: job.WaitTimer}), "stalled likely application [1]"},
		"a lock that nobody holds":      {"Barrier user", kernel(evidence.Wait{Kind: job.WaitLock, Hopeless: true}), "stalled proven application [1]"},
		"such a lock, and a rank left":  {"Barrier user -", kernel(evidence.Wait{Kind: job.WaitLock, Hopeless: true}), "lost proven application [2]"},
		"a lock of a waiting rank":      {"Barrier user Barrier", kernel(ownLockOfRank0), "stalled proven application [1]"},
		"a lock of that rank's child":   {"Barrier user Barrier", kernel(lockOfRank0), "stalled likely application [1]"},
		"a lock of a rank that sleeps":  {"user user Barrier", kernel(ownLockOfRank0), "stalled likely application [0]"},
		"a thread that is in MPI":       {"Barrier user", kernel(evidence.Wait{Kind: job.WaitThread, BehindCommunication: true}), "deadlock proven hang []"},
		"a file inside MPI-IO":          {"Barrier File_write", kernel(evidence.Wait{Kind: job.WaitFile}), "deadlock likely hang []"},
		"a kernel before a collective":  {"gpu gpu gpu", absent, "deadlock likely hang [2]"},
		"a collective that is queued":   {"gpu gpu gpu", allIn, "deadlock likely hang []"},
		"a collective that has begun":   {"gpu gpu gpu", matched, "deadlock proven hang []"},
		"a rank that waits elsewhere":   {"gpu copy Recv", absent, "deadlock proven hang [2]"},
		"records outrank the odd one":   {"Recv Send Recv", absent, "deadlock proven hang [2]"},
		"records outrank a blind spot":  {"Recv! Send Recv", absent, "deadlock proven hang [2]"},
		"but not a thread that is free": {"Recv!! Send Recv", absent, "deadlock likely hang [2]"},
		"a rank that loads its data":    {"gpu gpu user", absent, "stalled likely application [2]"},
	} {
		expect(t, name, seen(c.words, c.observation), c.want)
	}
}

func TestADeadLinkBlamesItsEndsAndNoRank(t *testing.T) {
	for want, links := range map[string][]evidence.Link{
		"[n1 n2]":       {{From: "n2", To: "n1"}, {From: "n1", To: "n2"}},
		"[n2]":          {{From: "n0", To: "n2"}, {From: "n2", To: "n1"}},
		"[n0]":          {{From: "n0"}},
		"[n0 n1 n2 n3]": {{From: "n0", To: "n1"}, {From: "n2", To: "n3"}},
	} {
		f := expect(t, want, seen("Allreduce Barrier Allreduce", evidence.Observation{DeadLinks: links}), "deadlock proven fabric []")
		if fmt.Sprint(f.SuspectNodes) != want || f.Rerun.Bug != NoBug {
			t.Errorf("got %v and bug %v, want %s", f.SuspectNodes, f.Rerun.Bug, want)
		}
	}
}

const (
	refused   = "WARNING: Open MPI failed to TCP connect to a peer MPI process.\n"
	exit1     = "srun: error: n1: task 1: Exited with exit code 3\n"
	traceback = "Traceback (most recent call last):\n  File \"a.py\", line 3, in <module>\nValueError: bad mesh\n"
	watchdog  = "[rank0]:[E ProcessGroupNCCL.cpp:563] [Rank 0] Watchdog caught collective operation timeout: " +
		"WorkNCCL(SeqNum=5, OpType=ALLREDUCE, NumelIn=1, NumelOut=1, Timeout(ms)=600000) ran for 600003 milliseconds before timing out.\n"
	oomKill = "slurmstepd: error: Detected 1 oom_kill event in StepId=5.0. Some of the step tasks have been OOM Killed.\n"
)

func TestTheOutputGivesTheClassOnlyWhereItExplainsTheStacks(t *testing.T) {
	for _, c := range []struct{ words, output, want string }{
		{"Recv Recv", refused, "deadlock proven fabric []"},
		{"Recv Recv", traceback, "deadlock proven hang []"},
		{"Recv Finalize", traceback, "deadlock proven application [1]"},
		{"Recv Finalize Finalize", traceback, "deadlock proven application []"},
		{"Recv Finalize Finalize", strings.ReplaceAll("\n"+traceback, "\n", "\n[1,2]<stderr>:") + "\n", "deadlock proven application [2]"},
		{"Finalize Finalize", traceback, "deadlock proven hang []"},
		{"Recv Finalize", "", "deadlock proven hang []"},
		{"Recv user", watchdog, "stalled proven application [1]"},
		{"gpu gpu", watchdog, "deadlock proven collective-timeout [1]"},
		{"user user", watchdog, "idle proven collective-timeout [1]"},
		{"Recv -", oomKill, "lost proven out-of-memory [1]"},
		{"Recv -", watchdog, "lost proven application [1]"},
		{"Recv -", refused, "lost proven application [1]"},
		{"Recv -", exit1 + refused, "lost proven application [1]"},
		{"Recv -", refused + exit1, "lost proven fabric [1]"},
		{"Recv - user", exit1, "lost proven application [1]"},
		{"gpu -", exit1, "lost proven application [1]"},
		{"user+worked user+worked", "", "busy hang []"},
	} {
		expect(t, c.words+" after "+c.output, givenUp(printed(t, seen(c.words), c.output)), c.want)
	}
}

func TestOldFactsDoNotDecide(t *testing.T) {
	paused := seen("Allreduce user")
	expect(t, "a timeout while a rank is late", exited(printed(t, paused, watchdog), 1), "stalled proven application [1]")
	expect(t, "no dump and no message", exited(evidence.Evidence{}, 1), "unknown application []")

	paused.Dump.Time = time.Now().Add(-time.Hour)
	paused.Life.Woke = paused.Dump.Time.Add(time.Second)
	expect(t, "a pause long before the error", exited(printed(t, paused, refused), 1), "unknown fabric []")
	expect(t, "a pause long before the exit", exited(paused, 1), "unknown application []")

	later := printed(t, seen("Recv Recv"), refused)
	later.Life.Advanced = time.Now().Add(time.Hour)
	expect(t, "an error long before the hang", givenUp(later), "deadlock proven hang []")

	outlived := printed(t, seen("Recv user"), watchdog)
	outlived.Life.Worked = time.Now().Add(time.Minute)
	expect(t, "a timeout before more work", outlived, "stalled likely application [1]")
}

func TestASuccessKeepsNoBlame(t *testing.T) {
	expect(t, "a stopped rank that went on", exited(seen("Barrier Barrier/T"), 0), "stalled likely none []")
}

func TestWhatSpeaksAgainstARerun(t *testing.T) {
	circle := evidence.Observation{Source: evidence.MPICalls, Waits: []evidence.Wait{
		{Ranks: nodeset.Of(0), Kind: job.WaitMessage, For: nodeset.Of(1)}, {Ranks: nodeset.Of(1), Kind: job.WaitMessage, For: nodeset.Of(0)},
	}}
	past := Rerun{PastStartUp: true}
	with := func(change func(*Rerun)) Rerun {
		rerun := past
		change(&rerun)
		return rerun
	}
	for name, c := range map[string]struct {
		seen evidence.Evidence
		want Rerun
	}{
		"a hang in start-up":    {seen("Init Init"), Rerun{}},
		"a hang in one call":    {seen("Alltoall Alltoall"), past},
		"a message that is due": {seen("Allreduce Wait Allreduce"), past},
		"a hang in shutdown":    {seen("Finalize Finalize"), with(func(r *Rerun) { r.Finishing = true })},
		"different collectives": {seen("Allreduce Bcast Allreduce"), with(func(r *Rerun) { r.Bug = BugInStacks })},
		"a root that is ahead":  {seen("Allreduce Bcast Bcast"), with(func(r *Rerun) { r.Bug, r.MayBeAhead = BugInStacks, true })},
		"none can be ahead":     {seen("Barrier Allreduce Allreduce"), with(func(r *Rerun) { r.Bug = BugInStacks })},
		"a skipped collective":  {seen("Barrier Finalize"), with(func(r *Rerun) { r.Bug = BugInStacks })},
		"but all are matched":   {seen("Allreduce Bcast", evidence.Observation{Matched: true}), past},
		"a circle of receives":  {seen("Recv Recv", circle), with(func(r *Rerun) { r.Bug = BugInRecords })},
		"a circle of sends":     {seen("Send Send", circle), with(func(r *Rerun) { r.OnlyBuffered = true })},
	} {
		got := Judge(givenUp(c.seen)).Rerun
		got.Written = evidence.Written{}
		if fmt.Sprint(got) != fmt.Sprint(c.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestFilesAreInDoubtUnlessSomeoneLooked(t *testing.T) {
	e := givenUp(seen("Recv Recv"))
	if Judge(e).Rerun.Written.Doubt == nil {
		t.Error("no doubt without a look")
	}
	e.AtEnd = []evidence.Observation{
		{Source: evidence.Files, Written: &evidence.Written{Files: []string{"b", "c"}}}, {Source: evidence.Files, Written: &evidence.Written{Files: []string{"a", "b"}}},
	}
	if got := Judge(e).Rerun.Written; fmt.Sprint(got.Files) != "[a b c]" || got.Doubt != nil {
		t.Errorf("got %+v", got)
	}
}
