package probe

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
	"rankwatch.example/rankwatch/launcher/internal/testkit/testlab"
)

// As a rank does that loads its libraries from a slow file server.
func TestAWaitInTheKernelThatIsOverLeavesNoTrace(t *testing.T) {
	gate := filepath.Join(t.TempDir(), "gate")
	if err := syscall.Mkfifo(gate, 0o600); err != nil {
		t.Fatal(err)
	}
	// The parent of posix_spawn is in state D until its child has opened the file.
	const program = `import os, sys
os.write(1, b'ready')
os.waitpid(os.posix_spawn('/bin/true', ['true'], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, sys.argv[1], os.O_RDONLY, 0)]), 0)
exec(compile('import signal\ndef barrier(): signal.pause()\nbarrier()', 'distributed_c10d.py', 'exec'))`
	rank, sampler := start(t, "ready", nil, testlab.DebianPython(t), "-c", program, gate), newSampler(t)
	testlab.Await(t, "the child", func() bool { return len(proc.Own().Descendants(rank.PID)) > 0 })
	awaitState(t, rank, stack.Uninterruptible)
	sample := func() stack.Process {
		now, _ := proc.Stat(rank.PID)
		got, _ := sampleOne(sampler, now, Options{PySpy: testlab.PySpy(t)})
		return got
	}
	if got := sample(); got.State != stack.Uninterruptible {
		t.Errorf("a rank that stays in the kernel is in state %s", got.State)
	}
	if err := os.WriteFile(gate, nil, 0); err != nil {
		t.Fatal(err)
	}
	var got stack.Process
	testlab.Await(t, "the rank to stand still in its call", func() bool {
		got = sample()
		return got.Movement == stack.Still && got.Position != nil && got.Position.Wait == stack.Blocked
	})
	if got.BlindSpot != nil {
		t.Errorf("it has the blind spot %+v", *got.BlindSpot)
	}
}

func TestOnlyARareMomentInTheKernelIsOverlooked(t *testing.T) {
	var waits kernelWaits
	// This process has left the state by the time that it is looked at again.
	counts := func(state stack.State) bool {
		caught := &thread{Process: proc.Process{PID: os.Getpid(), State: state}}
		waits.overlookChance(caught)
		return caught.State == stack.Uninterruptible
	}
	if counts(stack.Uninterruptible) {
		t.Error("the first time counts")
	}
	if counts(stack.Running) || !counts(stack.Uninterruptible) {
		t.Error("a second time soon after does not count")
	}
	for range habitSamples {
		counts(stack.Running)
	}
	if counts(stack.Uninterruptible) {
		t.Error("a time long after counts")
	}
}
