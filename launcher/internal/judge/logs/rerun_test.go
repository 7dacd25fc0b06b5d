package logs_test

import (
	"io"
	"strings"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/evidence/logscan"
	"rankwatch.example/rankwatch/launcher/internal/judge/logs"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/report"
)

const (
	sshTimeout = "ssh: connect to host archive port 22: Connection timed out\n"
	noDaemons  = "ORTE was unable to reliably start one or more daemons.\n"
	ucxWarning = "[1700000000.1] [a1:700:0] sys.c:140 UCX  ERROR mlx5_0: could not read file\n"
	rankExit   = "--------\nmpirun detected that one or more processes exited with non-zero status, thus causing\n"
	initFailed = "*** An error occurred in MPI_Init\n"
	storeFrame = "  File \"/env/torch/distributed/rendezvous.py\", line 9, in _create_c10d_store\n"
)

// live reads the text as a running job's, and returns the events that it raised.
func live(text string) (*logscan.Log, []logscan.Event) {
	var events []logscan.Event
	log := standard().NewLog(func(event logscan.Event) { events = append(events, event) })
	add(log, "stderr", text)
	return log, events
}

// curable reports whether the cause is a failure of communication, and nothing in the log speaks against a rerun.
func curable(r logs.Reading) bool {
	return r.Clarity == logs.Named && r.NoRerun == "" && r.Class.IsCurable()
}

func TestWhatARerunCanCure(t *testing.T) {
	for name, row := range map[string]struct {
		log     string
		class   job.Class
		curable bool
	}{
		"a fabric error":                 {retries, job.Fabric, true},
		"the launcher's ssh":             {sshTimeout + noDaemons, job.Bootstrap, true},
		"a script's ssh":                 {sshTimeout, job.Application, false},
		"git's ssh":                      {"git@forge: Permission denied (publickey).\n" + rankExit, job.Application, false},
		"a download without DNS":         {traceback("", "socket.gaierror: [Errno -2] Name or service not known") + rankExit, job.Application, false},
		"a web server's port":            {traceback("", "OSError: [Errno 98] Address already in use"), job.Application, false},
		"the store's port":               {storeFrame + "RuntimeError: Address already in use\n", job.Bootstrap, true},
		"a warning, then a plain exit":   {ucxWarning + "did not converge\n" + rankExit, job.Application, false},
		"a warning, then MPI gives up":   {ucxWarning + "rank 3 starts\n" + initFailed + rankExit, job.Fabric, true},
		"an error after the solver":      {training(5) + "Total wall time: 0:10:00\n" + retries + rankExit, job.Fabric, false},
		"an error in the next stage":     {"Total wall time: 0:10:00\n" + training(250) + retries, job.Fabric, true},
		"a failed test":                  {retries + "FAILED (failures=1)\n", job.Fabric, false},
		"a message that a test expects":  {"test_pin: wants \"Failed to bind rank 3 to core 99\" ... ok\n", job.Application, false},
		"a message that a test asserts":  {"E  AssertionError: assert \"Watchdog caught collective operation timeout\" in log\n", job.Application, false},
		"an exception after a lost port": {sshTimeout + traceback("", "KeyError: 'x'"), job.Application, false},
	} {
		log, _ := live(row.log)
		if r := conclude(log, logs.Failed, 0); r.Class != row.class || curable(r) != row.curable {
			t.Errorf("%s: %s, curable: %v (%s); %s", name, r.Class, curable(r), r.NoRerun, report.OutputSummary(r))
		}
	}
}

func TestAHangAfterTheWorkOrInAFailedSuiteIsNotRerun(t *testing.T) {
	for text, barred := range map[string]bool{"JOB DONE.\n": true, "[  FAILED  ] Halo.Wraps\n": true, sshTimeout: false, training(5): false} {
		log, _ := live(text)
		if r := conclude(log, logs.Running, 0); (r.NoRerun != "") != barred {
			t.Errorf("%q: %q", text, r.NoRerun)
		}
	}
}

func TestPhase(t *testing.T) {
	const settings = "max_steps: 100\nepochs: 3\nloss scale: 2\n"
	for text, want := range map[string]logs.Phase{
		initFailed:            logs.StartingUp,
		settings + initFailed: logs.StartingUp,
		retries:               logs.PhaseUnknown,
		training(3) + retries: logs.Working,
		training(900) + strings.Repeat("reading\n", 100) + initFailed: logs.Working,
	} {
		log := standard().NewLog(func(logscan.Event) {})
		stream := log.Stream("stdout")
		for line := range strings.Lines(text) {
			_, _ = io.WriteString(stream, line)
		}
		if got := conclude(log, logs.Failed, 0).Phase; got != want {
			t.Errorf("%.60q: phase %d, want %d", text, got, want)
		}
	}
}

func TestOnlyALibrarysOwnHangMessageStands(t *testing.T) {
	for lead, stands := range map[string]bool{
		"":                             true,
		" 40%|####   | 4/10 [00:09<?]": true,
		"Loading the next shard...":    true,
		"  what():  [Rank 1] NCCL watchdog thread terminated with exception: ": true,
		"the last run ended with: ":  false,
		"job 4711 died with: ":       false,
		"Note: this is what we saw ": false,
		"history says \"":            false,
		"old.log:":                   false,
		"> ":                         false,
	} {
		log, events := live(lead + watchdogs(1))
		r := conclude(log, logs.Running, 2)
		if r.HangReported.IsZero() == stands || (len(events) > 0) != stands {
			t.Errorf("%q: reported at %v, with the events %v", lead, r.HangReported, events)
		}
	}
	log, _ := live(watchdogs(1) + training(3))
	if at := conclude(log, logs.Running, 2).HangReported; !at.IsZero() {
		t.Errorf("a timeout that progress followed stands, from %v", at)
	}
}
