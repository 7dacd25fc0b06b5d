package probe

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/base/shield"
	"rankwatch.example/rankwatch/launcher/internal/model/settings"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
	"rankwatch.example/rankwatch/launcher/internal/report/phrase"
	"rankwatch.example/rankwatch/launcher/internal/testkit/testlab"
)

// sleepingPython returns a process that sleeps, with a secret in a local, after the given statement.
func sleepingPython(t *testing.T, statement string) proc.Process {
	script := "import ctypes, os, subprocess, time\n" + statement + "\n" +
		"def wait():\n token = os.environ['TOKEN']; os.write(1, b'ready'); time.sleep(600)\nwait()"
	process := start(t, "ready", []string{"TOKEN=hunter2"}, testlab.DebianPython(t), "-c", script)
	awaitState(t, process, "S")
	return process
}

func awaitState(t *testing.T, process proc.Process, state stack.State) {
	t.Helper()
	testlab.Await(t, "state "+string(state), func() bool {
		now, _ := proc.Stat(process.PID)
		return now.State == state
	})
}

func stop(t *testing.T, process proc.Process) {
	if err := process.Signal(syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	awaitState(t, process, "T")
}

func script(t *testing.T, body string) string {
	path := filepath.Join(t.TempDir(), "tool")
	if err := os.WriteFile(path, []byte("#!/bin/bash\n"+body+"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestADumpHasEverythingButLocals(t *testing.T) {
	rank, sampler := sleepingPython(t, "subprocess.Popen(['sleep', '600'])"), newSampler(t)
	options := Options{Full: true, PySpy: testlab.PySpy(t)}
	got, notes := sampleOne(sampler, rank, options)
	if got.PID != rank.PID || got.State != "S" || got.Wchan == "" || got.Problem+notes != "" || got.Movement != stack.Unmeasured ||
		!slices.Equal(got.Children, []string{"sleep"}) || got.Position.Frames[0].Function != "wait" ||
		len(got.Stack.Native) == 0 || len(got.Stack.Python) != 1 {
		t.Errorf("got %+v; %s", got, notes)
	}
	if sent, _ := json.Marshal(got); strings.Contains(string(sent), "hunter2") {
		t.Errorf("a local leaves the node: %s", sent)
	}
	options.Full = false
	if got, _ := sampleOne(sampler, rank, options); got.Stack != nil || got.Position == nil {
		t.Errorf("a light sample is %+v", got)
	}
}

func TestAWaitOnAPipeHasABlindSpotUnlessTheRankHoldsTheOtherEnd(t *testing.T) {
	for name, c := range map[string]struct {
		around, wait string
		blind        bool
	}{
		"fed by a neighbour":     {"sleep 600 | RANK", "os.read(0, 1)", true},
		"read by a neighbour":    {"RANK 3>&1 >&2 | sleep 600", "os.write(3, bytes(1 << 22))", true},
		"fed through a FIFO":     {"mkfifo $TMPDIR/f; sleep 600 >$TMPDIR/f & RANK 3<$TMPDIR/f", "os.read(3, 1)", true},
		"at a terminal":          {"RANK", "os.dup2(os.openpty()[1], 0); os.read(0, 1)", true},
		"in poll":                {"sleep 600 | RANK", "p = select.poll(); p.register(0); p.poll()", true},
		"in select":              {"sleep 600 | RANK", "select.select([0], [], [])", true},
		"in epoll":               {"sleep 600 | RANK", "p = select.epoll(); p.register(0); p.poll()", true},
		"in select, on its own":  {"sleep 600 | RANK", "select.select(os.pipe()[:1], [], [])", false},
		"on its own pipe":        {"RANK", "os.read(os.pipe()[0], 1)", false},
		"fed by a child, asleep": {"RANK", "p = subprocess.Popen(['sleep', '600'], stdout=-1); p.stdout.read()", false},
	} {
		t.Run(name, func(t *testing.T) {
			program := "import os, select, subprocess; os.write(2, b'ready'); " + c.wait
			shell := start(t, "ready", nil, "bash", "-c", strings.Replace(c.around, "RANK", `RANK=0 "$0" -c "$1"`, 1)+"; exit", testlab.DebianPython(t), program)
			rank, sampler := ranksOf(t, shell, 1)[0], newSampler(t)
			testlab.Await(t, "the rank to stand still", func() bool {
				got, _ := sampleOne(sampler, rank, Options{})
				return got.Movement == stack.Still && strings.Contains(phrase.BlindSpot(got.BlindSpot), "pipe") == c.blind
			})
		})
	}
}

func TestAMissingOrBrokenDumperCostsOnlyItsFrames(t *testing.T) {
	rank := sleepingPython(t, "")
	broken := script(t, `printf 'no \033]0;luck\n' >&2; exit 1`)
	for want, options := range map[string]Options{
		"pip install py-spy":                     {},
		`Python's frames: no \x1b]0;luck`:        {PySpy: broken},
		"cannot read py-spy's output":            {PySpy: script(t, "echo '[{'")},
		"no such file":                           {PySpy: filepath.Join(t.TempDir(), "gone")},
		"install the package gdb":                {Dumper: settings.GDB},
		`gdb failed (no \x1b]0;luck), so stacks`: {Dumper: settings.GDB, GDB: broken},
	} {
		options.Full = true
		got, notes := sampleOne(newSampler(t), rank, options)
		if !strings.Contains(notes, want) || got.Position == nil || len(got.Stack.Native) == 0 {
			t.Errorf("want native frames and a note with %q, got %+v and %q", want, got, notes)
		}
	}
}

func TestPySpyIsTriedAgain(t *testing.T) {
	failsOnce := script(t, `mkdir "$0.failed" && exit 1; exec `+testlab.PySpy(t)+` "$@"`)
	if got, notes := sampleOne(newSampler(t), sleepingPython(t, ""), Options{Full: true, PySpy: failsOnce}); len(got.Stack.Python) == 0 {
		t.Errorf("no Python frames: %s", notes)
	}
}

func TestADumpDoesNotInterruptACallOfAPythonRank(t *testing.T) {
	rank := start(t, "ready", nil, testlab.DebianPython(t), "-c", `import ctypes, os
libc = ctypes.CDLL(None)
os.write(1, b'ready')
libc.epoll_wait(libc.epoll_create1(0), ctypes.create_string_buffer(64), 1, -1)`)
	awaitState(t, rank, "S")
	sampler := newSampler(t)
	for range 3 {
		if got, notes := sampleOne(sampler, rank, Options{Full: true, PySpy: testlab.PySpy(t)}); got.Stack == nil || len(got.Stack.Python) == 0 {
			t.Fatalf("the rank has left its call: %+v; %s", got, notes)
		}
	}
}

func TestAStoppedRankIsReadAndStaysStopped(t *testing.T) {
	rank := sleepingPython(t, "")
	stop(t, rank)
	got, notes := sampleOne(newSampler(t), rank, Options{Full: true, PySpy: testlab.PySpy(t), Dumper: settings.GDB, GDB: testlab.Need(t, "gdb")})
	if got.State != "T" || notes != "" || len(got.Stack.Python) == 0 {
		t.Errorf("got %+v; %s", got, notes)
	}
	awaitState(t, rank, "T")
}

func TestALateGDBIsKilledAndTheRankLeftAsItWas(t *testing.T) {
	for _, state := range []stack.State{stack.Sleeping, stack.Stopped} {
		rank := sleepingPython(t, "")
		if state == "T" {
			stop(t, rank)
		}
		trace := filepath.Join(t.TempDir(), "trace")
		gdb := script(t, `trap 'echo warned >>`+trace+`' TERM INT; kill -STOP "${@: -1}"; echo attached >`+trace+`; sleep 600 & wait`)
		ctx, cancel := context.WithCancel(context.Background())
		notes := make(chan []string)
		go func() {
			_, said := newSampler(t).Sample(ctx, []proc.Process{rank}, Options{Full: true, Dumper: settings.GDB, GDB: gdb})
			notes <- said
		}()
		traced := func() string { data, _ := os.ReadFile(trace); return string(data) }
		testlab.Await(t, "gdb to attach", func() bool { return traced() != "" })
		awaitState(t, rank, "T")
		cancel()
		if said := strings.Join(<-notes, "\n"); !strings.Contains(said, shield.ErrStuck.Error()) || traced() != "attached\n" {
			t.Errorf("the notes are %q, and gdb saw %q", said, traced())
		}
		awaitState(t, rank, state)
	}
}

func TestGDBAgreesOnWhereAnMPIRankStands(t *testing.T) {
	gdb := testlab.Need(t, "gdb")
	trial := mpiTrial(t, quick, testlab.OpenMPI4, testlab.OpenMPI4.Compile(t, scenarioFile("scenarios.c"), t.TempDir()), "recv-cycle")
	rank, sampler := ranksOf(t, start(t, "world 2", trial.env, trial.command...), 2)[0], newSampler(t)
	var builtin stack.Process
	testlab.Await(t, "the rank to stand still", func() bool {
		builtin, _ = sampleOne(sampler, rank, Options{})
		return builtin.Movement == stack.Still && builtin.Position.Call == "MPI_Recv"
	})

	site := Lines(context.Background(), rank.PID, builtin.Position.Frames)[0]
	source, _ := os.ReadFile(scenarioFile("scenarios.c"))
	if site.Line == 0 || !strings.Contains(strings.Split(string(source), "\n")[site.Line-1], "MPI_Recv(") {
		t.Errorf("the call is put at %s", site)
	}
	if builtin.Position.Frames[0].Line != 0 {
		t.Error("the caller's frames were changed")
	}

	got, notes := sampleOne(sampler, rank, Options{Full: true, Dumper: settings.GDB, GDB: gdb})
	if notes != "" || got.Position.Call != "MPI_Recv" || got.Position.Frames[0].Source() != site.Source() {
		t.Errorf("gdb puts it at %+v, not at %s; %s", got.Position, site, notes)
	}
	if after, _ := sampleOne(sampler, rank, Options{}); after.Movement != stack.Still || after.State == "T" {
		t.Errorf("after gdb the rank is %+v", after)
	}
}

func TestARankThatCannotBeReadIsNeverStill(t *testing.T) {
	ended, held, reused := sleepingPython(t, ""), sleepingPython(t, ""), sleepingPython(t, "")
	reused.Started++
	_ = ended.Signal(syscall.SIGKILL)
	awaitState(t, ended, "Z")
	seized := make(chan error)
	go func() {
		runtime.LockOSThread() // the thread ends with the goroutine, which lets the rank go
		seized <- unix.PtraceSeize(held.PID)
		<-t.Context().Done()
	}()
	if err := <-seized; err != nil {
		t.Fatal(err)
	}
	sampler := newSampler(t)
	for range 2 {
		processes, _ := sampler.Sample(context.Background(), []proc.Process{ended, held, reused}, Options{})
		for i, want := range []string{"it has ended", "a debugger is attached to it", "it has ended"} {
			if got := processes[i]; got.Problem != want || got.Movement != stack.Unmeasured || got.Position != nil {
				t.Errorf("want only the problem %q, got %+v", want, got)
			}
		}
	}
}

func TestAReadingThatIsStuckCostsOnlyItsRank(t *testing.T) {
	ranks, sampler := []proc.Process{sleepingPython(t, ""), sleepingPython(t, "")}, newSampler(t)
	sampler.remember(ranks)
	stuck := sampler.ranks[identity{ranks[0].PID, ranks[0].Started}]
	stuck.busy.Lock()
	defer stuck.busy.Unlock()
	got, _ := sampler.Sample(context.Background(), ranks, Options{})
	if !strings.Contains(got[0].Problem, "stuck") || got[0].State != "S" || got[1].Position == nil {
		t.Errorf("got %+v", got)
	}
}

func TestARefusalNamesItsCause(t *testing.T) {
	if os.Geteuid() == 0 {
		const nobody = 65534
		again := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$", "-test.v")
		again.Dir, again.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		again.Env = append(os.Environ(), "TMPDIR=/tmp")
		if output, err := again.CombinedOutput(); err != nil {
			t.Fatalf("without privileges: %v\n%s", err, output)
		}
		return
	}
	const setDumpable = "4"
	got, notes := sampleOne(newSampler(t), sleepingPython(t, "ctypes.CDLL(None).prctl("+setDumpable+", 0)"), Options{Full: true})
	if got.State != "S" || got.Position != nil || !strings.Contains(got.Problem, "does not allow") || !strings.Contains(notes, "--max-silence") {
		t.Errorf("got %+v; %s", got, notes)
	}
	for _, scope := range []string{"", "0", "1", "2", "3"} {
		if note := refusalNote(scope); strings.Contains(note, "ptrace_scope is "+scope) != (scope > "0") {
			t.Errorf("at scope %q: %s", scope, note)
		}
	}
}
