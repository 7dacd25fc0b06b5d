package dumptext

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/model/stack"
	"rankwatch.example/rankwatch/launcher/internal/testkit/testlab"
)

// start runs a command until the test ends, and returns the pids of two ranks.
func start(t *testing.T, env []string, args ...string) (pids [2]string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), testlab.Patience)
	command := exec.CommandContext(ctx, args[0], args[1:]...)
	command.Env = append(os.Environ(), env...)
	command.Stderr = t.Output()
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	output, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	t.Cleanup(func() { cancel(); _ = command.Wait() })
	if err != nil {
		t.Fatal(err)
	}
	for lines := bufio.NewScanner(output); slices.Contains(pids[:], ""); {
		if !lines.Scan() {
			t.Fatalf("%q ended before both ranks had said their pids", args)
		}
		t.Log(lines.Text())
		rank, pid, _ := strings.Cut(lines.Text(), " ")
		if rank == "0" || rank == "1" {
			pids[number(rank)] = pid
		}
	}
	return pids
}

// awaitPlaces dumps both ranks until they have settled in the given places.
func awaitPlaces(t *testing.T, pids [2]string, want string, tool ...string) {
	t.Helper()
	testlab.Await(t, fmt.Sprintf("%q to show %s", tool, want), func() bool {
		var text []byte
		for _, pid := range pids {
			output, _ := exec.Command(tool[0], append(tool[1:], "-p", pid)...).CombinedOutput()
			text = append(text, output...)
		}
		dump := Parse("-", text)
		t.Log(places(dump))
		return Looks(text) && strings.ReplaceAll(places(dump), "__", "") == want && fmt.Sprint(dump.Processes[1].PID) == pids[1]
	})
}

func TestGdbAndEuStackOnOpenMPI(t *testing.T) {
	gdb, eu, mpi := testlab.Need(t, "gdb"), testlab.Need(t, "eu-stack"), testlab.OpenMPI4
	program := mpi.Compile(t, "testdata/stuck.c", t.TempDir())
	pids := start(t, mpi.Env(), mpi.Mpirun(t), "-n", "2", program)
	const want = "in MPI_Barrier at stuck.c:21|in sleep called from load_mesh at stuck.c:9"
	awaitPlaces(t, pids, want, eu, "-v")
	awaitPlaces(t, pids, want, gdb, "-nx", "-batch", "-ex", "thread apply all bt")

	threads := Threads(testlab.Run(t, gdb, "-nx", "-batch", "-ex", "thread apply all bt", "-p", pids[0]))
	if len(threads) < 2 || stack.CutFrames(threads[0].Frames).Call != "MPI_Barrier" {
		t.Errorf("the main thread is not the first of several: %v", threads)
	}
}

func TestPySpyOnPyTorch(t *testing.T) {
	spy, python := testlab.PySpy(t), testlab.CurrentPython(t)
	const both = `RANK=0 "$0" testdata/stuck.py & a=$!; RANK=1 "$0" testdata/stuck.py & trap "kill $a $!" TERM; wait`
	pids := start(t, []string{"STORE=file://" + filepath.Join(t.TempDir(), "store"), "GLOO_SOCKET_IFNAME=lo", "PYTHONUNBUFFERED=1"}, "sh", "-c", both, python)
	const want = "in all_reduce at stuck.py:27|in load_batch at stuck.py:15"
	awaitPlaces(t, pids, want, spy, "dump", "--locals")
	awaitPlaces(t, pids, want, spy, "dump", "--json")

	threads, err := PySpy([]byte(testlab.Run(t, spy, "dump", "--json", "--locals", "-p", pids[1])))
	if err != nil || len(threads) != 2 || threads[0].Name != "MainThread" || threads[1].Name != "logger" {
		t.Fatal(threads, err)
	}
}
