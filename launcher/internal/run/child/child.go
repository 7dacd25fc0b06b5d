// Package child runs the launcher so that bytes, streams, signals and exit
// status behave as they would without rankwatch in between.
//
// A Console holds what rankwatch got from its caller. Each Start wires one
// launcher to it: relays copy the output, and a feed copies piped input.
// docs/internals/launcher-process.md says how signals and crashes are handled.
package child

import (
	"errors"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"rankwatch.example/rankwatch/launcher/internal/base/shield"
)

// Exit statuses that child gives in place of the launcher's.
const (
	// statusOutputLost is what most programs return when they cannot write.
	statusOutputLost = 1
	// StatusHung is the status of a job that rankwatch has ended.
	StatusHung = 124
	// StatusError is a failure of rankwatch's own.
	StatusError = 125
)

// Command is one launch.
type Command struct {
	Args, Env []string
	// Mark is the value in Env by which the launch's processes are known.
	Mark string
	// Scan returns the reader of a copy of the named stream. It is called, and
	// written to, only after the bytes have gone on their way.
	Scan func(stream string) Scanner
}

// Process is a running launcher.
type Process struct {
	PID int
	// Exited is closed when the launcher has ended, and Drained when its output is out too.
	Exited, Drained chan struct{}

	*wiring
	console *Console
	mark    string
	// witness is in rankwatch's process group, and guard in a session of its own. Either may be nil.
	witness, guard *witness
	// witnessed is closed once their shells have started.
	witnessed chan struct{}
	// groupHadCause is set once the signal that cancelled the run has reached more than the launcher.
	groupHadCause atomic.Bool

	mu     sync.Mutex
	status *int // nil while the launcher runs
	ending bool
	// handover and successor are what a crash leaves to the stand-in.
	handover  handover
	successor shield.Successor
}

// Start launches a command on the console.
func (c *Console) Start(command Command) (*Process, error) {
	c.releaseLast()
	if err := c.rewindInput(); err != nil {
		return nil, err
	}
	wiring, err := c.wire()
	if err != nil {
		return nil, err
	}
	p := c.newProcess(wiring, command.Mark)
	c.args = command.Args
	c.launching.Lock()
	defer c.launching.Unlock()
	c.noteLaunching()
	err = runAsShell(command.Args, c.ignored, func(path string, args []string) (err error) {
		files := []uintptr{wiring.stdin.Fd(), wiring.stdout.Fd(), wiring.stderr.Fd()}
		p.PID, err = syscall.ForkExec(path, args, &syscall.ProcAttr{Env: command.Env, Files: files, Sys: &wiring.attributes})
		return err
	})
	wiring.closeLaunchersEnds()
	if err != nil {
		wiring.closeTerminal()
		wiring.release()
		return nil, err
	}
	p.startWitnesses()
	p.run(command.Scan)
	return p, nil
}

func (c *Console) newProcess(w *wiring, mark string) *Process {
	return &Process{
		wiring: w, console: c, mark: mark,
		Exited: make(chan struct{}), Drained: make(chan struct{}), witnessed: make(chan struct{}),
	}
}

// run serves a launcher that has started.
func (p *Process) run(scan func(stream string) Scanner) {
	c := p.console
	p.prepareStandIn()
	c.setCurrent(p)
	var draining sync.WaitGroup
	for _, r := range p.relays {
		draining.Add(1)
		p.copying.Go(func() {
			p.awaitWitnesses()
			r.run(p.launcherEnded, p.released, scan, draining.Done)
		})
	}
	if p.feedPipe >= 0 {
		p.copying.Go(func() { p.feedPipe = c.input.feed(p.feedPipe, p.released) })
	}
	go func() {
		p.awaitExit()
		p.launcherEnded.raise()
		close(p.Exited)
		draining.Wait()
		p.closeTerminal()
		close(p.Drained)
	}()
}

func (p *Process) awaitExit() {
	if p.status != nil {
		return
	}
	// This leaves the status where a stand-in would find it, should rankwatch have crashed meanwhile.
	for errors.Is(unix.Waitid(unix.P_PID, p.PID, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil), unix.EINTR) {
	}
	status := StatusError
	p.mu.Lock()
	if state, err := reap(p.PID); err == nil {
		status = shellStatus(state)
	}
	p.status = &status
	p.mu.Unlock()
	p.prepareStandIn()
	p.guard.tell(launcherGone)
	if status != 0 {
		p.awaitCancellation()
	}
}

// Status is valid once Drained is closed. A job whose standard output could not
// be written has failed, as it would have found out by itself without rankwatch.
func (p *Process) Status() int {
	status := *p.status
	for _, r := range p.relays {
		switch {
		case r.tooLarge.Load() && (status == 0 || status == killedBy(syscall.SIGPIPE)):
			return killedBy(syscall.SIGXFSZ)
		case status == 0 && r.to == p.console.stdout && r.lost.Load():
			return statusOutputLost
		}
	}
	return status
}

// NoteEnding says that rankwatch is about to end the job. Should it crash
// meanwhile, the job then does not count as a success.
func (p *Process) NoteEnding() {
	p.mu.Lock()
	p.ending = true
	p.mu.Unlock()
	p.prepareStandIn()
}

// send signals the launcher or, with a negative number, a process group. It
// reports false if the launcher has ended, since its pid may then be another's.
func (p *Process) send(target int, signal syscall.Signal) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.status == nil {
		_ = syscall.Kill(target, signal)
	}
	return p.status == nil
}

// Signal signals the launcher alone.
func (p *Process) Signal(signal syscall.Signal) { p.send(p.PID, signal) }
