package child

import (
	"errors"
	"os"
	"sync"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// wiring is the files between rankwatch and one launch.
type wiring struct {
	owner *Console
	// These are the launcher's. launchersEnds holds those that rankwatch has no use for once it has started.
	stdin, stdout, stderr *os.File
	launchersEnds         []*os.File
	attributes            syscall.SysProcAttr

	relays   []*relay
	feedPipe int // takes piped input; -1 for none
	// keys takes what is typed, through keysFD.
	keys          *keyInput
	keysFD        int
	master, slave *os.File

	launcherEnded, released *event
	copying                 sync.WaitGroup
}

func isTerminal(file *os.File) bool {
	conn, err := file.SyscallConn()
	is := false
	if err == nil {
		_ = conn.Control(func(fd uintptr) { is = term.IsTerminal(int(fd)) })
	}
	return is
}

func sameFile(a, b *os.File) bool {
	first, _ := a.Stat()
	second, _ := b.Stat()
	return os.SameFile(first, second)
}

func (c *Console) newWiring() (w *wiring, err error) {
	w = &wiring{owner: c, stdin: os.Stdin, feedPipe: -1}
	if w.launcherEnded, err = newEvent(); err != nil {
		return nil, err
	}
	w.released, err = newEvent()
	return w, err
}

func (w *wiring) hasOwnGroup() bool { return w.attributes.Setpgid || w.attributes.Setsid }

func (c *Console) wire() (*wiring, error) {
	w, err := c.newWiring()
	if err != nil {
		return nil, err
	}
	// On a terminal, rankwatch must be alone in the foreground to read the keyboard.
	w.attributes.Setpgid = c.terminal != nil
	if err = w.wireOutput(); err == nil {
		err = w.wireInput()
	}
	if err != nil {
		w.closeLaunchersEnds()
		w.closeTerminal()
		w.release()
		return nil, err
	}
	return w, nil
}

func (w *wiring) wireOutput() (err error) {
	c := w.owner
	if c.usesPTY {
		if err = w.wirePTY(); err != nil {
			return err
		}
	}
	if w.stdout == nil {
		if w.stdout, err = w.pipeTo("stdout", c.stdout); err != nil {
			return err
		}
	}
	switch {
	case sameFile(c.stdout, c.stderr):
		// Streams that share a file share a pipe, which keeps their order.
		w.stderr = w.stdout
	case w.stderr == nil:
		w.stderr, err = w.pipeTo("stderr", c.stderr)
	}
	return err
}

// wirePTY puts on a pseudo-terminal each stream that is a terminal itself, or
// standard output in any case if the user asked for one.
func (w *wiring) wirePTY() error {
	c := w.owner
	master, slave, err := pty.Open()
	if err != nil {
		return err
	}
	w.master, w.slave = master, slave
	w.attributes.Setpgid, w.attributes.Setsid, w.attributes.Setctty = false, true, true
	shown := os.Stdout
	switch {
	case isTerminal(os.Stdout) || c.forcesPTY:
		w.stdout, w.attributes.Ctty = slave, 1
	case isTerminal(os.Stderr):
		w.stderr, w.attributes.Ctty, shown = slave, 2, os.Stderr
	default:
		shown = os.Stdin // for what is written to /dev/tty
	}
	if isTerminal(os.Stdin) {
		w.stdin = slave
	}
	keys := &keyInput{to: int(master.Fd()), slave: int(slave.Fd()), shown: isTerminal(shown)}
	r := &relay{name: "terminal", from: keys.to, to: shown, pty: true}
	if keys.shown {
		r.screen = c.terminal
	}
	w.addRelay(r)
	if err := errors.Join(c.terminal.imitate(keys), unix.SetNonblock(keys.to, true)); err != nil {
		return err
	}
	w.connectKeys(keys)
	return nil
}

func (w *wiring) addRelay(r *relay) {
	r.console, r.besideMessages = w.owner, sameFile(r.to, os.Stderr)
	w.relays = append(w.relays, r)
}

func (w *wiring) connectKeys(keys *keyInput) {
	w.keys, w.keysFD = keys, keys.to
	w.owner.terminal.connect(keys)
}

// refusesWrites reports whether a stream fails even before anything is written to it.
func refusesWrites(file *os.File) bool {
	info, err := file.Stat()
	// To a socket or a terminal, even an empty write means something.
	if err != nil || info.Mode()&os.ModeSocket != 0 || isTerminal(file) {
		return false
	}
	_, err = unix.Write(int(file.Fd()), nil)
	return err != nil
}

func (w *wiring) pipeTo(name string, to *os.File) (*os.File, error) {
	if refusesWrites(to) {
		// Nothing could be relayed, and this way the job sees the true error.
		return to, nil
	}
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	_, _ = unix.FcntlInt(uintptr(ends[0]), unix.F_SETPIPE_SZ, chunkSize)
	w.addRelay(&relay{name: name, from: ends[0], to: to})
	end := os.NewFile(uintptr(ends[1]), name)
	w.launchersEnds = append(w.launchersEnds, end)
	return end, unix.SetNonblock(ends[0], true)
}

func (w *wiring) wireInput() error {
	// A launcher outside the terminal's foreground group may not read it.
	typed := isTerminal(os.Stdin) && w.stdin == os.Stdin
	if !typed && !w.owner.input.spools {
		return nil
	}
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return err
	}
	w.stdin = os.NewFile(uintptr(ends[0]), "stdin")
	w.launchersEnds = append(w.launchersEnds, w.stdin)
	if typed {
		err := unix.SetNonblock(ends[1], true)
		w.connectKeys(&keyInput{to: ends[1], slave: -1})
		return err
	}
	w.feedPipe = ends[1]
	_, err := unix.FcntlInt(uintptr(ends[1]), unix.F_SETPIPE_SZ, os.Getpagesize())
	return err
}

func (w *wiring) closeLaunchersEnds() {
	for _, file := range w.launchersEnds {
		_ = file.Close()
	}
}

func (w *wiring) closeTerminal() {
	w.owner.terminal.disconnect()
	if w.master != nil {
		_, _ = w.master.Close(), w.slave.Close()
	}
}

// release stops the copying, and leaves the streams that are still in use to processes of their own.
func (w *wiring) release() {
	w.launcherEnded.raise()
	w.released.raise()
	w.copying.Wait()
	for _, r := range w.relays {
		if r.from >= 0 && pollIn(r.from, 0) != unix.POLLHUP {
			r.handOver()
		}
		r.close()
	}
	if w.feedPipe >= 0 {
		if servesHelpers && hasReader(w.feedPipe) {
			startCopier("/proc/self/exe", []string{"rankwatch", feedCommand}, os.Stdin.Fd(), uintptr(w.feedPipe))
		}
		_ = unix.Close(w.feedPipe)
	}
	_, _ = unix.Close(w.launcherEnded.fd), unix.Close(w.released.fd)
}
