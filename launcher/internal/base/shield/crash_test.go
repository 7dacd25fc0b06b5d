package shield

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// The kernel gives a signal from outside to the main thread, and a thread that crashes cannot be the one that waits for that.
func TestTheMainThreadNeverWaitsForTheCrash(t *testing.T) {
	const inChild = "SHIELD_TEST_CHILD"
	if os.Getenv(inChild) == "" {
		// A process has one watcher, and which idle thread takes it up is chance.
		for range 20 {
			child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=1m")
			child.Env = append(os.Environ(), inChild+"=1")
			if output, err := child.CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, output)
			}
		}
		return
	}
	offMainThread(func() {
		if err := watchForCrash(); err != nil {
			t.Error(err)
		}
	})
	if !t.Failed() && threadThatReadsOneByte() == os.Getpid() {
		t.Error("the main thread waits for the crash")
	}
}

// offMainThread leaves the main thread idle while the work is done.
func offMainThread(work func()) {
	elsewhere, done := make(chan struct{}), make(chan struct{})
	var try func()
	try = func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		if unix.Gettid() == os.Getpid() {
			go try()
			<-elsewhere
			return
		}
		close(elsewhere)
		work()
		close(done)
	}
	go try()
	<-done
}

func threadThatReadsOneByte() int {
	for {
		threads, _ := filepath.Glob("/proc/self/task/*")
		for _, thread := range threads {
			call, _ := os.ReadFile(thread + "/syscall")
			fields := strings.Fields(string(call))
			if len(fields) > 3 && fields[0] == strconv.Itoa(unix.SYS_READ) && fields[3] == "0x1" {
				id, _ := strconv.Atoi(filepath.Base(thread))
				return id
			}
		}
	}
}
