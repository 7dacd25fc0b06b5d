package child

import (
	"encoding/json"
	"errors"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"rankwatch.example/rankwatch/launcher/internal/base/shield"
	"rankwatch.example/rankwatch/launcher/internal/report/ui"
	"rankwatch.example/rankwatch/launcher/internal/run/child/trap"
)

// If rankwatch crashes, shield starts it again in the same process. Before the
// first launch it then runs the command bare. After that it is a stand-in,
// which passes on output, input, signals and the status, and watches nothing.

// Protect sees that the command runs even if rankwatch crashes before it is launched.
func Protect(command []string) {
	ignored, _ := json.Marshal(trap.IgnoredAtStart())
	_ = shield.OnCrash(shield.Successor{Args: append([]string{"rankwatch", bareCommand, string(ignored)}, command...)})
	respectProcessLimit()
}

func runBare(printer *ui.Printer, ignoredSignals string, command []string) int {
	var ignored []syscall.Signal
	_ = json.Unmarshal([]byte(ignoredSignals), &ignored)
	printer.MidLine.Store(true)
	printer.Say("warning: rankwatch has crashed; the job starts without it, and without its profiles; please report the lines above")
	err := execIgnoring(command, ignored)
	printer.Error(err)
	if failed, is := errors.AsType[*StartError](err); is {
		return failed.Status
	}
	return StatusError
}

// descriptor is an open file that the stand-in inherits. The inode tells it from
// a later file with the same number.
type descriptor struct {
	Number int
	Inode  uint64
}

// open returns the number if the file is still open, and otherwise -1.
func (d descriptor) open() int {
	var info unix.Stat_t
	if d.Inode == 0 || unix.Fstat(d.Number, &info) != nil || info.Ino != d.Inode {
		return -1
	}
	unix.CloseOnExec(d.Number)
	return d.Number
}

// handover is what the stand-in needs to know of a launch.
type handover struct {
	Launcher         int
	Mark             string
	Status           *int
	Ending, OwnGroup bool
	Ignored          []syscall.Signal
	Relays           []relayHandover
	Feed             descriptor
	Witness, Guard   [2]descriptor
	// Keys takes what is typed. With a Slave it is a pseudo-terminal, which started with KeysSettings.
	Keys, Slave      descriptor
	KeysSettings     unix.Termios
	Shown            bool
	TerminalSettings *unix.Termios
}

type relayHandover struct {
	From descriptor
	To   int
	PTY  bool
}

func (c *Console) hasStandIn() bool { return servesHelpers && c.stdout == os.Stdout }

// noteLaunching sees that a crash from here on does not start the command a second time. There is nothing to hand over yet.
func (c *Console) noteLaunching() {
	if c.hasStandIn() {
		_ = shield.OnCrash(shield.Successor{Args: []string{"rankwatch", standInCommand, ""}, Note: &c.input.progress})
	}
}

// prepareStandIn notes the launch's present state for a crash.
func (p *Process) prepareStandIn() {
	if !p.console.hasStandIn() {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.status == nil && !p.ending {
		p.describe()
	}
	p.handover.Status, p.handover.Ending = p.status, p.ending
	encoded, _ := json.Marshal(p.handover)
	p.successor.Args = []string{"rankwatch", standInCommand, string(encoded)}
	_ = shield.OnCrash(p.successor)
}

// describe runs before the relays do, while all descriptors are open.
func (p *Process) describe() {
	c := p.console
	successor := shield.Successor{Note: &c.input.progress}
	keep := func(number int) descriptor {
		var info unix.Stat_t
		if unix.Fstat(number, &info) != nil {
			return descriptor{}
		}
		successor.Keep = append(successor.Keep, number)
		return descriptor{number, info.Ino}
	}
	h := handover{Launcher: p.PID, Mark: p.mark, OwnGroup: p.hasOwnGroup(), Ignored: c.ignored, Feed: keep(p.feedPipe)}
	for _, r := range p.relays {
		h.Relays = append(h.Relays, relayHandover{keep(r.from), int(r.to.Fd()), r.pty})
		successor.Copiers = append(successor.Copiers, &r.copier)
	}
	if p.witness != nil {
		h.Witness = [2]descriptor{keep(p.witness.in), keep(p.witness.out)}
	}
	if p.guard != nil {
		h.Guard = [2]descriptor{keep(p.guard.in), keep(p.guard.out)}
	}
	if keys := p.keys; keys != nil {
		c.terminal.change(func() { h.TerminalSettings = c.terminal.atStart })
		h.Keys, h.Slave, h.KeysSettings, h.Shown = keep(p.keysFD), keep(keys.slave), keys.initial, keys.shown
	}
	p.handover, p.successor = h, successor
}

// standIn takes over a launch from the rankwatch that crashed, and returns its exit status.
func standIn(printer *ui.Printer, encoded, feedProgress string) int {
	var h handover
	printer.MidLine.Store(true)
	if json.Unmarshal([]byte(encoded), &h) != nil {
		printer.Say("rankwatch has crashed while it launched the job; please report the lines above")
		return StatusError
	}
	c := newConsole(printer, h.Ignored)
	defer c.Close()
	if c.terminal != nil && h.TerminalSettings != nil && c.terminal.foreground() {
		_ = unix.IoctlSetTermios(c.terminal.fd, unix.TCSETS, h.TerminalSettings)
		c.terminal.atStart = h.TerminalSettings
	}
	printer.Say("warning: rankwatch has crashed; the job runs on unwatched, and is not retried; please report the lines above")
	p, err := c.adopt(h)
	if err != nil {
		printer.Error(err)
		return StatusError
	}
	progress, _ := strconv.ParseUint(feedProgress, 16, 32)
	inputCut := p.feedPipe >= 0 && !c.input.resume(p.feedPipe, uint32(progress))
	if inputCut {
		printer.Say("warning: the job's standard input ends early, so it will count as failed")
		_ = unix.Close(p.feedPipe)
		p.feedPipe = -1
	}
	p.run(nil)
	go c.handleSignals()
	<-p.Drained
	status := p.Status()
	switch {
	case h.Ending:
		return StatusHung
	case inputCut && status == 0:
		return StatusError
	default:
		c.PassOnInterrupt(status)
		return status
	}
}

func (c *Console) adopt(h handover) (*Process, error) {
	w, err := c.newWiring()
	if err != nil {
		return nil, err
	}
	c.input = newInput(os.Stdin, false)
	w.attributes.Setpgid, w.feedPipe = h.OwnGroup, h.Feed.open()
	for _, handed := range h.Relays {
		r := &relay{from: handed.From.open(), to: []*os.File{os.Stdin, os.Stdout, os.Stderr}[handed.To], pty: handed.PTY}
		if handed.PTY && h.Shown {
			r.screen = c.terminal
		}
		if r.from >= 0 {
			w.addRelay(r)
		}
	}
	if keys := h.Keys.open(); keys >= 0 {
		w.connectKeys(&keyInput{to: keys, slave: h.Slave.open(), shown: h.Shown, initial: h.KeysSettings})
		c.usesPTY = w.keys.isPTY()
	}
	p := c.newProcess(w, h.Mark)
	p.PID, p.status, p.ending = h.Launcher, h.Status, h.Ending
	p.witness, p.guard = adoptWitness(h.Witness), adoptWitness(h.Guard)
	close(p.witnessed)
	p.describe()
	return p, nil
}

func adoptWitness(pipes [2]descriptor) *witness {
	in, out := pipes[0].open(), pipes[1].open()
	if in < 0 || out < 0 {
		return nil
	}
	w := newWitness(in, out)
	go w.listen(0)
	return w
}
