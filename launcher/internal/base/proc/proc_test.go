package proc

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"syscall"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/testkit/testlab"
)

// start runs a command until the test ends, and returns once it has its name.
func start(t *testing.T, name string, command *exec.Cmd) Process {
	t.Helper()
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = command.Process.Kill(); _ = command.Wait() })
	var process Process
	testlab.Await(t, name, func() bool {
		process, _ = Stat(command.Process.Pid)
		return process.Name == name && process.State == "S"
	})
	return process
}

func TestReadsAProcessWithAnAwkwardName(t *testing.T) {
	const name = "a) R 1 (b"
	dir := t.TempDir()
	program := filepath.Join(dir, name)
	testlab.Run(t, "cp", testlab.Need(t, "sh"), program)
	command := exec.Command(program, "-c", "trap : USR1; trap '' USR2; exec 5<\"$1\"; echo >&2; read line", "", program)
	command.Env = []string{"RANK=3", "ODD=a=b\nc"}
	if _, err := command.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	p := start(t, name, command)
	testlab.Await(t, "the file to be open", func() bool { return slices.Contains(OpenFiles(p.PID), program) })

	if p.Parent != os.Getpid() || p.Group != syscall.Getpgrp() || p.Started == 0 || Own().ByPID[p.PID].Name != name {
		t.Errorf("%+v", p)
	}
	if got := Args(p.PID); !slices.Equal(got, command.Args) {
		t.Errorf("arguments %q", got)
	}
	if got := Environ(p.PID); got["RANK"] != "3" || got["ODD"] != "a=b\nc" {
		t.Errorf("environment %q", got)
	}
	if threads := Threads(p.PID); len(threads) != 1 || threads[0].PID != p.PID {
		t.Errorf("threads %+v", threads)
	}
	if !Handles(p.PID, syscall.SIGUSR1) || !Handles(p.PID, syscall.SIGUSR2) || Handles(p.PID, syscall.SIGTERM) {
		t.Error("want USR1 and USR2 handled, and TERM not")
	}
	maps, err := Maps(p.PID)
	if err != nil || !slices.ContainsFunc(maps, func(m Mapping) bool { return m.Path == program && m.Perms == "r-xp" && m.Start < m.End && m.Inode > 0 }) {
		t.Errorf("%+v, %v", maps, err)
	}
}

func TestSignalSparesALaterProcessWithTheSamePID(t *testing.T) {
	command := exec.Command("sleep", "600")
	p := start(t, "sleep", command)
	earlier := p
	earlier.Started--
	if err := earlier.Signal(syscall.SIGKILL); err != nil || earlier.Alive() {
		t.Fatalf("%v, alive: %t", err, earlier.Alive())
	}
	if err := p.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	testlab.Await(t, "a zombie to count as dead", func() bool { return !p.Alive() })
	if _, listed := Own().ByPID[p.PID]; listed {
		t.Error("a zombie is listed")
	}
	if err := command.Wait(); fmt.Sprint(err) != "signal: terminated" {
		t.Errorf("it ended with %v", err)
	}
	if err := p.Signal(syscall.SIGKILL); err != nil || Args(p.PID) != nil || Threads(p.PID) != nil {
		t.Errorf("once it has gone: %v", err)
	}
}

// The kernel shows such a process as a zombie, though it runs and must be ended.
func TestProcessWhoseMainThreadHasExitedIsAlive(t *testing.T) {
	program := filepath.Join(t.TempDir(), "headless")
	source := "#include <pthread.h>\n#include <unistd.h>\nvoid *idle(void *a) { for (;;) pause(); }\n" +
		"int main(void) { pthread_t t; pthread_create(&t, 0, idle, 0); pthread_exit(0); }\n"
	if err := os.WriteFile(program+".c", []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
	testlab.Run(t, testlab.Need(t, "gcc"), "-pthread", "-o", program, program+".c")
	p := start(t, "headless", exec.Command(program))
	testlab.Await(t, "main to exit", func() bool {
		return slices.ContainsFunc(Threads(p.PID), func(p Process) bool { return p.State == "Z" })
	})
	if _, listed := Own().ByPID[p.PID]; !listed || !p.Alive() {
		t.Errorf("listed: %t, alive: %t", listed, p.Alive())
	}
}

func TestDescendants(t *testing.T) {
	// /proc is not read in one instant, so a reused pid can close a circle.
	table := NewTable([]Process{{PID: 1, Parent: 4}, {PID: 2, Parent: 1}, {PID: 3, Parent: 1}, {PID: 4, Parent: 2}, {PID: 5, Parent: 9}})
	var got []int
	for _, process := range table.Descendants(1) {
		got = append(got, process.PID)
	}
	if !reflect.DeepEqual(got, []int{2, 4, 3}) || len(table.Children(1)) != 2 || table.Descendants(3) != nil {
		t.Errorf("got %v", got)
	}
}

func FuzzStat(f *testing.F) {
	f.Add("a) R 1 (b\n")
	f.Fuzz(func(t *testing.T, name string) {
		got, ok := parseStat(7, []byte("7 ("+name+") S 5 6 0 0 -1 0 0 0 0 0 10 20 1 2 20 0 1 0 99 0 0\n"))
		want := Process{PID: 7, Parent: 5, Group: 6, Name: name, State: "S", Started: 99, Ticks: 30, ReapedTicks: 3}
		if !ok || got != want {
			t.Errorf("got %+v", got)
		}
		if got, ok := parseStat(7, []byte(name)); ok && got.State == "" {
			t.Errorf("%q is read as %+v", name, got)
		}
	})
}
