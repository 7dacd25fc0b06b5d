package probe

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
	"rankwatch.example/rankwatch/launcher/internal/report/phrase"
	"rankwatch.example/rankwatch/launcher/internal/testkit/testlab"
)

// expectation is what samples must come to say of one rank.
type expectation struct {
	waits     []stack.Wait
	movements []stack.Movement
	// call and blindSpot are parts of those fields. Without the second, there may be no blind spot.
	call, blindSpot string
}

func expect(wait stack.Wait, movements ...stack.Movement) expectation {
	return expectation{waits: []stack.Wait{wait}, movements: movements}
}

func (e expectation) in(call string) expectation { e.call = call; return e }

func (e expectation) blindTo(part string) expectation { e.blindSpot = part; return e }

func (e expectation) or(wait stack.Wait) expectation { e.waits = append(e.waits, wait); return e }

func (e expectation) fits(p stack.Process) bool {
	if p.Position == nil || !slices.Contains(e.waits, p.Position.Wait) || !slices.Contains(e.movements, p.Movement) {
		return false
	}
	return strings.Contains(p.Position.Call, e.call) && strings.Contains(phrase.BlindSpot(p.BlindSpot), e.blindSpot) && (p.BlindSpot == nil) == (e.blindSpot == "")
}

// settle samples until the ranks fit their expectations for some rounds in a row, with breakpoints and without.
func settle(t *testing.T, p pace, ranks []proc.Process, options Options, want ...expectation) {
	t.Helper()
	for _, watches := range []bool{true, false} {
		sampler := newSampler(t)
		sampler.watches = watches
		var history []string
		for streak := 0; streak < p.streak; time.Sleep(p.pause) {
			processes, _ := sampler.Sample(t.Context(), ranks, options)
			streak++
			var round []string
			for i, e := range want {
				round = append(round, string(processes[i].Movement))
				if !e.fits(processes[i]) {
					streak = 0
				}
			}
			history = append(history, strings.Join(round, "/"))
			if len(history) > 40+4*p.streak {
				t.Fatalf("with breakpoints %t, want %+v, got %v and at last\n%s", watches, want, history, describe(processes))
			}
		}
	}
}

var (
	deadlocked = expect(stack.Blocked, stack.Still)
	// oneCall has the cases of testdata/calls.c, with what rank 0 and perhaps rank 1 must show.
	oneCall = map[string][]expectation{
		"cycle":                {deadlocked.in("MPI_Recv"), deadlocked},
		"transfer":             {expect(stack.Blocked, stack.Worked)},
		"local-copy":           {expect(stack.Blocked, stack.Worked), deadlocked},
		"sleeping-operation":   {expect(stack.Outside, stack.Still)},
		"callback-cycle":       {deadlocked.in("MPI_Finalize"), deadlocked},
		"server":               {deadlocked.blindTo("MPI_Comm_accept")},
		"thread-waits-outside": {deadlocked.blindTo("another of its threads")},
		"worker-awaits-child":  {deadlocked.blindTo("another of its threads"), deadlocked},
		"worker-sleeps":        {deadlocked.blindTo("another of its threads"), deadlocked},
		"worker-is-timer":      {deadlocked.blindTo("another of its threads")},
		"worker-monitors":      {deadlocked},
		"worker-awaits-rank":   {deadlocked},
		"prints-and-sleeps":    {expect(stack.Outside, stack.Polled), deadlocked},
		"remote-lock":          {expect(stack.Polling, stack.Polled, stack.Still), expect(stack.Blocked, stack.Polled, stack.Still)},
	}
)

func startTwoRanks(t *testing.T, mpi testlab.MPI, command ...string) []proc.Process {
	return ranksOf(t, start(t, "ready 0", mpi.Env(), append([]string{mpi.Mpirun(t), "-n", "2"}, command...)...), 2)
}

func runOneCall(t *testing.T, p pace, mpi testlab.MPI, cases ...string) {
	program := mpi.Compile(t, "testdata/calls.c", t.TempDir())
	for _, name := range cases {
		t.Run(name, func(t *testing.T) { settle(t, p, startTwoRanks(t, mpi, program, name), Options{}, oneCall[name]...) })
	}
}

func TestWhatGoesOnInsideOneCall(t *testing.T) {
	runOneCall(t, quick, testlab.OpenMPI4, "local-copy", "sleeping-operation", "prints-and-sleeps")
}

func TestWaitsForAStandInGPU(t *testing.T) {
	folder := t.TempDir()
	driver, named, stripped := filepath.Join(folder, "libcuda.so.1"), filepath.Join(folder, "named"), filepath.Join(folder, "stripped")
	testlab.Run(t, testlab.Need(t, "gcc"), "-O1", "-s", "-shared", "-fPIC", "-o", driver, "testdata/gpu/driver.c")
	testlab.Run(t, testlab.Need(t, "g++"), "-O1", "-std=c++17", "-pthread", "-o", named, "testdata/gpu/rank.cc", driver)
	testlab.Run(t, "strip", "-o", stripped, named)
	for _, c := range []struct {
		program, name string
		want          expectation
	}{
		{stripped, "proxy", expect(stack.Device, stack.Still)},
		{stripped, "worker", expect(stack.Device, stack.Worked)},
		{stripped, "query", expect(stack.Device, stack.Still)},
		{stripped, "kernels", expect(stack.Device, stack.Advanced, stack.Still)},
		{named, "backward", deadlocked.in("ncclGroupEnd")},
		{named, "kernel-beside-call", deadlocked.blindTo("GPU")},
	} {
		t.Run(c.name, func(t *testing.T) {
			settle(t, quick, []proc.Process{start(t, "ready", nil, c.program, c.name)}, Options{}, c.want)
		})
	}
}

func TestAChildsDownloadIsMovement(t *testing.T) {
	// The data comes through recv, which /proc does not count, from a process that is not the rank's.
	port := freePort(t)
	start(t, "ready", nil, testlab.DebianPython(t), "-c", fmt.Sprintf(`import os, socket, time
server = socket.create_server(('127.0.0.1', %d)); os.write(1, b'ready'); client, _ = server.accept()
while True: client.send(bytes(4096)); time.sleep(0.02)`, port))
	rank := start(t, "ready", nil, testlab.DebianPython(t), "-c", fmt.Sprintf(`import os, socket
if os.fork(): os.wait()
server = socket.create_connection(('127.0.0.1', %d)); os.write(1, b'ready')
while server.recv(4096): pass`, port))
	settle(t, quick, []proc.Process{rank}, Options{}, expect(stack.Outside, stack.Worked))
}

func TestARankBelowAnotherIsNotItsHelper(t *testing.T) {
	top := start(t, "ready", nil, testlab.Need(t, "bash"), "-c", "bash -c 'echo ready; while :; do :; done' & wait")
	below := proc.Own().Children(top.PID)[0]
	settle(t, quick, []proc.Process{top}, Options{}, expect(stack.Outside, stack.Worked))
	settle(t, quick, []proc.Process{top, below}, Options{}, expect(stack.Outside, stack.Still))
}
