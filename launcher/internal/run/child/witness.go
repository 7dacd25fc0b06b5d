package child

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"rankwatch.example/rankwatch/launcher/internal/run/child/trap"
)

const (
	// usualSpread and schedulerSpread bound the time between the copies of one signal.
	// timeout signals its command and then its group; a scheduler, one process after another.
	usualSpread     = 50 * time.Millisecond
	schedulerSpread = 250 * time.Millisecond
	// witnessTimeout is how long a witness may take to report on a busy machine.
	witnessTimeout = time.Second
)

// The lines that a witness is told.
const (
	ping         = ""
	launcherGone = "gone"
	dismissal    = "done"
)

// witnessScript prints the number of each signal that it gets, and 0 for a ping.
// It is sh, which starts in a fraction of rankwatch's time, takes one thread of
// the user's limit, and is not hit when someone signals rankwatch by name.
const witnessScript = `for n in %s; do command trap "got=1; echo $n" $n; done; trap '' PIPE
while got=; do
  if read -r line; then case $line in '') echo 0;; gone) launcher=;; done) exit;; esac
  elif [ -z "$got" ]; then break; fi
done
`

// guardScript follows it in the guard. The input ends undismissed only if rankwatch was killed.
const guardScript = `[ -z "$launcher" ] || kill "$launcher"
[ -z "$mark" ] || exec /proc/self/fd/3 ` + guardCommand + ` "$mark"`

// witness is a process that reports the signals that it gets. All methods take nil for none.
type witness struct {
	// in and out are the pipes to it and from it. Both stay open until it is dismissed.
	in, out int
	reports *os.File // reads out
	// shellsIn and shellsOut are the other ends of those, until its shell has them.
	shellsIn, shellsOut int
	answers             chan struct{}

	mu sync.Mutex
	// got is when it last reported each signal, and matched when rankwatch got the copy of that.
	got, matched map[syscall.Signal]time.Time
	dismissed    bool
}

// startWitnesses starts the witness, and the guard, which also ends the job should rankwatch be killed. Their shells start in
// the background, so that a launcher which returns at once is not kept waiting. What they are told meanwhile stays in their pipes.
func (p *Process) startWitnesses() {
	p.witness, p.guard = openWitness(), openWitness()
	go func() {
		defer close(p.witnessed)
		p.witness.start("", nil, &syscall.SysProcAttr{})
		p.guard.startAsGuard(p.PID, p.mark)
	}()
	// The launcher runs unguarded until then, so they go first even on a single core.
	runtime.Gosched()
}

// awaitWitnesses holds back the output of a running launcher, since whoever sees it may answer with a signal.
func (p *Process) awaitWitnesses() {
	select {
	case <-p.witnessed:
	case <-p.Exited:
	}
}

// openWitness returns a witness whose shell is yet to start.
func openWitness() *witness {
	var in, out [2]int
	if unix.Pipe2(in[:], unix.O_CLOEXEC) != nil {
		return nil
	}
	if unix.Pipe2(out[:], unix.O_CLOEXEC) != nil {
		_, _ = unix.Close(in[0]), unix.Close(in[1])
		return nil
	}
	w := newWitness(in[1], out[0])
	w.shellsIn, w.shellsOut = in[0], out[1]
	return w
}

func newWitness(in, out int) *witness {
	_, _ = unix.SetNonblock(in, true), unix.SetNonblock(out, true)
	return &witness{
		in: in, out: out, reports: os.NewFile(uintptr(out), "witness"), answers: make(chan struct{}, 1),
		got: map[syscall.Signal]time.Time{}, matched: map[syscall.Signal]time.Time{},
	}
}

func (w *witness) startAsGuard(launcher int, mark string) {
	env := []string{"launcher=" + strconv.Itoa(launcher)}
	// The path of the program may be gone by the time that it is needed.
	program, err := unix.Open("/proc/self/exe", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err == nil {
		defer unix.Close(program)
		if servesHelpers {
			env = append(env, "mark="+mark)
		}
	}
	w.start(guardScript, env, &syscall.SysProcAttr{Setsid: true}, uintptr(program))
}

// start starts the shell. If that fails, the witness is like one that has died: it reports nothing.
func (w *witness) start(atEnd string, env []string, attributes *syscall.SysProcAttr, extra ...uintptr) {
	if w == nil {
		return
	}
	var numbers []string
	for _, s := range trap.Signals() {
		numbers = append(numbers, strconv.Itoa(int(s)))
	}
	// In a variable, the script stays out of ps and of the reach of pkill -f.
	env = append(env, "script="+fmt.Sprintf(witnessScript, strings.Join(numbers, " "))+atEnd)
	files := append([]uintptr{uintptr(w.shellsIn), uintptr(w.shellsOut), uintptr(w.shellsOut)}, extra...)
	pid, _ := syscall.ForkExec("/bin/sh", []string{"sh", "-c", `eval "$script"`, "signal-witness"},
		&syscall.ProcAttr{Dir: "/", Env: env, Files: files, Sys: attributes})
	_, _ = unix.Close(w.shellsIn), unix.Close(w.shellsOut)
	go w.listen(pid)
}

// listen reads the reports until the shell has ended or is dismissed. A pid of zero is not waited for.
func (w *witness) listen(pid int) {
	defer close(w.answers)
	for lines := bufio.NewScanner(w.reports); lines.Scan(); {
		number, err := strconv.Atoi(lines.Text())
		switch {
		case err != nil:
		case number == 0:
			notify(w.answers)
		default:
			w.note(syscall.Signal(number))
		}
	}
	if pid == 0 {
		return
	}
	// A signal kills it in the moment before its traps are set.
	if state, err := reap(pid); err == nil && state.Signaled() {
		w.note(state.Signal())
	}
}

func (w *witness) note(s syscall.Signal) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.got[s] = time.Now()
	delete(w.matched, s)
}

func (w *witness) tell(line string) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.dismissed {
		return
	}
	_, _ = unix.Write(w.in, []byte(line+"\n"))
	if line == dismissal {
		w.dismissed = true
		_, _ = unix.Close(w.in), w.reports.Close()
	}
}

func (w *witness) dismiss() { w.tell(dismissal) }

// catchUp returns once the witness has reported all that it has got.
func (w *witness) catchUp() {
	select {
	case <-w.answers:
	default:
	}
	w.tell(ping)
	select {
	case <-w.answers:
	case <-time.After(witnessTimeout):
	}
}

// alsoGot reports whether the sender of a signal sent it to the witness too.
func (w *witness) alsoGot(caught trap.Caught) bool {
	if w == nil {
		return false
	}
	spread := usualSpread
	if caught.FromRoot {
		spread = schedulerSpread
	}
	for !w.match(caught, spread) {
		if time.Since(caught.At) > spread {
			w.catchUp()
			return w.match(caught, spread)
		}
		time.Sleep(2 * time.Millisecond)
	}
	return true
}

// match lets one report stand for the copies of one signal, and for no later signal.
func (w *witness) match(caught trap.Caught, spread time.Duration) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if first, used := w.matched[caught.Signal]; used {
		return caught.At.Sub(first) < spread
	}
	got, reported := w.got[caught.Signal]
	if !reported || caught.At.Sub(got) > witnessTimeout {
		return false
	}
	w.matched[caught.Signal] = caught.At
	return true
}

// gotLately reports whether the witness has just got any of the signals.
func (w *witness) gotLately(signals []syscall.Signal) bool {
	if w == nil {
		return false
	}
	w.catchUp()
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.ContainsFunc(signals, func(s syscall.Signal) bool { return time.Since(w.got[s]) < witnessTimeout })
}

func (w *witness) gotEver(s syscall.Signal) bool {
	if w == nil {
		return false
	}
	w.catchUp()
	w.mu.Lock()
	defer w.mu.Unlock()
	return !w.got[s].IsZero()
}
