package collect

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
	"rankwatch.example/rankwatch/launcher/internal/node/probe"
	"rankwatch.example/rankwatch/launcher/internal/node/ranks"
	"rankwatch.example/rankwatch/launcher/internal/node/waits"
	"rankwatch.example/rankwatch/launcher/internal/report/phrase"
	"rankwatch.example/rankwatch/launcher/internal/testkit/testlab"
)

// startWaiter starts a process that stands in for a rank, and ends all that it has started with the test.
func startWaiter(t *testing.T, number int, folder string, args ...string) ranks.Rank {
	t.Helper()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.SysProcAttr = folder, &syscall.SysProcAttr{Setpgid: true}
	// The collector looks for py-spy on the rank's PATH.
	cmd.Env = []string{"PATH=/usr/bin:/bin:" + testlab.Tools("py-spy", "bin")}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
	})
	process, err := proc.Stat(cmd.Process.Pid)
	if err != nil {
		t.Fatal(err)
	}
	return ranks.Rank{Process: process, Number: number}
}

// readWaits dumps the ranks of one node, and runs both halves of the collector on them.
func readWaits(sampler *probe.Sampler, own []ranks.Rank) []evidence.Wait {
	node := Node{Question: Question{Occasion: AtDump}, Found: ranks.Found{Ranks: own}}
	options := probe.Options{Full: true, PySpy: probe.FindTool("py-spy", nil, own[0].PID)}
	node.Processes, _ = sampler.Sample(context.Background(), node.Found.Processes(), options)
	return waits.Join(map[string]waits.Facts{"n1": *gatherWaits(context.Background(), node)})
}

// awaitWaits reads the waits until they are as wanted, since a process takes a moment to reach its wait.
func awaitWaits(t *testing.T, wanted func([]evidence.Wait) bool, own []ranks.Rank) []evidence.Wait {
	t.Helper()
	sampler := probe.NewSampler()
	defer sampler.Close()
	for deadline := time.Now().Add(testlab.Patience); ; time.Sleep(50 * time.Millisecond) {
		found := readWaits(sampler, own)
		if wanted(found) {
			return found
		}
		if time.Now().After(deadline) {
			t.Fatalf("the waits are %+v", found)
		}
	}
}

func matches(pattern, text string) bool { return regexp.MustCompile(pattern).MatchString(text) }

func TestEachWaitIsNamedAndOnlyEndlessOnesAreHopeless(t *testing.T) {
	program := filepath.Join(t.TempDir(), "waits")
	testlab.Run(t, append([]string{testlab.Need(t, "gcc"), "-g", "-O1", "-o", program, testlab.WaitFile("waits.c")}, testlab.WaitFlags()...)...)
	testlab.PySpy(t)
	commands := map[string][]string{
		"c":       {program},
		"python":  {testlab.DebianPython(t), testlab.WaitFile("waits.py")},
		"pytorch": {testlab.CurrentPython(t), testlab.WaitFile("waits.py")},
	}
	for _, want := range testlab.WaitCases(t) {
		t.Run(want.Program+","+want.Name+","+want.OpenMP, func(t *testing.T) {
			t.Parallel()
			rank := startWaiter(t, 0, t.TempDir(), want.Command("600", commands[want.Program]...)...)
			awaitWaits(t, func(found []evidence.Wait) bool {
				if len(found) != 1 {
					return false
				}
				got := found[0]
				if got.Hopeless && !want.Hopeless {
					t.Fatalf("a healthy wait is hopeless: %+v", got)
				}
				holder := want.Holder == "" || stack.Site(got.Target.Holder).Function == want.Holder
				return got.Hopeless == want.Hopeless && want.Fits(string(got.Kind), phrase.Target(got.Target)) && holder
			}, []ranks.Rank{rank})
		})
	}
}

// startPython starts a rank that runs a script, with the usual modules imported.
func startPython(t *testing.T, number int, folder, script string) ranks.Rank {
	const imports = "import fcntl, os, socket, subprocess, threading, time\n"
	return startWaiter(t, number, folder, testlab.DebianPython(t), "-c", imports+script)
}

func TestALockLeadsToTheRankThatHoldsIt(t *testing.T) {
	const take = "lock = open('mesh.lock', 'w'); fcntl.flock(lock, fcntl.LOCK_EX); open('held', 'w')\n"
	const want = "while not os.path.exists('held'): time.sleep(0.01)\nfcntl.flock(open('mesh.lock'), fcntl.LOCK_EX)"
	for name, c := range map[string]struct {
		holder, target string
		needsThem      bool
	}{
		"the rank itself": {take + "time.sleep(600)", "^mesh.lock, held by rank 0$", true},
		"a thread that will let go": {
			take + "threading.Timer(600, lock.close).start(); time.sleep(600)", "^mesh.lock, held by rank 0$", false,
		},
		"its child": {
			"subprocess.Popen('flock mesh.lock sh -c \"touch held; sleep 600\"', shell=True); time.sleep(600)",
			`^mesh.lock, held by pid \d+ \(flock\), a child of rank 0$`, false,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			folder := t.TempDir()
			node := []ranks.Rank{startPython(t, 0, folder, c.holder), startPython(t, 1, folder, want), startPython(t, 2, folder, want)}
			found := awaitWaits(t, func(found []evidence.Wait) bool {
				return len(found) == 2 && found[0].Kind == job.WaitTimer && found[1].Ranks.String() == "1-2" && found[1].Kind == job.WaitLock && !found[1].For.Empty()
			}, node)[1]
			if !matches(c.target, phrase.Target(found.Target)) || found.For.String() != "0" || found.NeedsThem != c.needsThem || found.Hopeless {
				t.Errorf("got %+v", found)
			}
		})
	}
}

func TestASocketLeadsToTheRankThatServesIt(t *testing.T) {
	folder := t.TempDir()
	node := []ranks.Rank{
		startPython(t, 0, folder, "s = socket.socket(socket.AF_UNIX); s.bind('s'); s.listen(); c = s.accept(); time.sleep(600)"),
		startPython(t, 1, folder, "s = socket.socket(socket.AF_UNIX)\nwhile s.connect_ex('s'): time.sleep(0.01)\ns.recv(1)"),
	}
	found := awaitWaits(t, func(found []evidence.Wait) bool { return len(found) == 2 && !found[1].For.Empty() }, node)[1]
	if phrase.Target(found.Target) != "the socket s, served by rank 0" || found.For.String() != "0" || found.NeedsThem || found.Hopeless {
		t.Errorf("got %+v", found)
	}
}

func TestThreadsThatHandALockToAndFroAreNeverHopeless(t *testing.T) {
	rank := startPython(t, 0, t.TempDir(), `
def relay(mine, next):
    while True:
        mine.acquire()
        next.release()
locks = [threading.Lock() for _ in range(8)]
for lock in locks[1:]: lock.acquire()
for i in range(1, 8): threading.Thread(target=relay, args=(locks[i], locks[(i + 1) % 8])).start()
relay(locks[0], locks[1])`)
	asleep := 0
	awaitWaits(t, func(found []evidence.Wait) bool {
		if len(found) == 1 && found[0].Hopeless {
			t.Fatalf("got %+v", found)
		}
		asleep += len(found)
		return asleep == 8
	}, []ranks.Rank{rank})
}

func TestAFileServerThatNeverAnswersIsNamed(t *testing.T) {
	testlab.Need(t, "unshare")
	if _, err := os.Stat("/dev/fuse"); err != nil || os.Geteuid() != 0 {
		testlab.Unavailable(t, "a file system without a server needs root and /dev/fuse")
	}
	// Nobody reads the requests of this file system, which is mounted for the rank alone.
	rank := startWaiter(t, 0, t.TempDir(), "unshare", "--mount", "sh", "-ec", `
mkdir "the data"
exec 3<>/dev/fuse
mount -c -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 store:/export "$PWD/the data"
exec cat "the data/mesh.h5"`)
	awaitWaits(t, func(found []evidence.Wait) bool {
		return len(found) == 1 && found[0].Kind == job.WaitFile && !found[0].Hopeless &&
			phrase.Target(found[0].Target) == "the data/mesh.h5 on store:/export (fuse), whose server does not answer"
	}, []ranks.Rank{rank})
}
