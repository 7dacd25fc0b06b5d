package shield

import (
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Some failures cannot be recovered from: a panic on a goroutine without Run,
// or the runtime's running out of threads or memory. The runtime then freezes
// all goroutines, prints their stacks and exits, which would take the job along.
//
// So one thread waits outside the runtime's control, on a pipe that gets a copy
// of those stacks. It lets the first lines through, leaves the dying thread
// blocked on the pipe, and execs a successor. That keeps the pid, so the
// successor is still the launcher's parent and the shell's child.
//
// The functions marked nosplit run while the runtime is frozen. They must not
// allocate, grow the stack or call anything that does.

//go:linkname enterSyscall runtime.entersyscall
func enterSyscall()

//go:linkname enterLongSyscall runtime.entersyscallblock
func enterLongSyscall()

//go:linkname exitSyscall runtime.exitsyscall
func exitSyscall()

// shownWrites is how much of the runtime's report gets out: the cause and a few frames.
const shownWrites = 160

// Successor is this same program, as it is started again after a crash.
type Successor struct {
	Args []string
	// Keep holds the descriptors that stay open for it.
	Keep []int
	// Copiers finish their step first.
	Copiers []*Copier
	// Note, if set, is added to Args in hexadecimal, with the value that it has at the crash.
	Note *Note
}

// Note is a number that changes too often to call OnCrash each time.
type Note struct{ value uint32 }

// Set changes the number.
func (n *Note) Set(value uint32) { n.value = value }

// successorCall is a Successor in the form that the kernel takes.
type successorCall struct {
	Successor
	path      *byte
	args, env []*byte
	noteText  [9]byte
}

var (
	successor *successorCall
	// awaiting is set once the thread is out of the runtime's hands, and crashed once it has seen a crash.
	awaiting, crashed bool
)

// OnCrash replaces the process with s should it crash. The latest call counts.
func OnCrash(s Successor) error {
	call := &successorCall{Successor: s}
	var err error
	if call.args, err = syscall.SlicePtrFromStrings(s.Args); err != nil {
		return err
	}
	if call.env, err = syscall.SlicePtrFromStrings(os.Environ()); err != nil {
		return err
	}
	if s.Note != nil {
		call.args = append(call.args[:len(s.Args)], &call.noteText[0], nil)
	}
	call.path, _ = syscall.BytePtrFromString("/proc/self/exe")
	successor = call
	return watchForCrash()
}

var watchForCrash = sync.OnceValue(func() error {
	// Such a pipe holds one write, however short.
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_DIRECT); err != nil {
		return err
	}
	report := os.NewFile(uintptr(ends[1]), "crash")
	defer report.Close()
	if _, err := unix.FcntlInt(uintptr(ends[1]), unix.F_SETPIPE_SZ, os.Getpagesize()); err != nil {
		return err
	}
	// At this level the report is always longer than shownWrites.
	debug.SetTraceback("system")
	startAwaiting(uintptr(ends[0]))
	return debug.SetCrashOutput(report, debug.CrashOptions{})
})

// startAwaiting keeps the main thread, which a signal from outside may crash, from being the one that waits.
// The caller need not be on it, so a goroutine that finds itself there holds it while the next one starts.
func startAwaiting(report uintptr) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		if unix.Gettid() == unix.Getpid() {
			startAwaiting(report)
		} else {
			awaitCrash(report)
		}
	}()
	for !isAwaiting() {
		runtime.Gosched()
	}
}

//go:noinline
//go:norace
func isAwaiting() bool { return awaiting }

//go:nosplit
//go:norace
func awaitCrash(report uintptr) {
	enterLongSyscall()
	awaiting = true
	var discarded byte
	for writes := 0; writes < shownWrites; {
		n, _, errno := syscall.RawSyscall6(unix.SYS_READ, report, uintptr(unsafe.Pointer(&discarded)), 1, 0, 0, 0)
		if errno == syscall.EINTR {
			continue
		}
		if n != 1 {
			exitSyscall()
			return
		}
		writes++
	}
	crashed = true
	nap()
	call := successor
	for _, copier := range call.Copiers {
		for copier.busy {
			nap()
		}
	}
	for _, fd := range call.Keep {
		_, _, _ = syscall.RawSyscall6(unix.SYS_FCNTL, uintptr(fd), unix.F_SETFD, 0, 0, 0, 0)
	}
	if call.Note != nil {
		for digit := range 8 {
			call.noteText[digit] = "0123456789abcdef"[call.Note.value>>(28-4*digit)&15]
		}
	}
	_, _, _ = syscall.RawSyscall6(unix.SYS_EXECVE,
		uintptr(unsafe.Pointer(call.path)), uintptr(unsafe.Pointer(&call.args[0])), uintptr(unsafe.Pointer(&call.env[0])), 0, 0, 0)
	_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 2, 0, 0, 0, 0, 0)
}

//go:nosplit
//go:norace
func nap() {
	pause := unix.Timespec{Nsec: 20e6}
	_, _, _ = syscall.RawSyscall6(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&pause)), 0, 0, 0, 0, 0)
}

// Copier copies in steps that a crash does not cut short, so that no byte is
// lost between the read and the write. It serves one goroutine.
type Copier struct{ busy bool }

// Step reads once from a non-blocking descriptor, and writes all of that.
//
//go:nosplit
//go:norace
func (c *Copier) Step(from, to int, buffer []byte) (read, written int, readError, writeError syscall.Errno) {
	c.busy = true
	for crashed {
		c.busy = false
		nap()
	}
	n, _, readError := syscall.RawSyscall6(unix.SYS_READ, uintptr(from), uintptr(unsafe.Pointer(&buffer[0])), uintptr(len(buffer)), 0, 0, 0)
	if readError == 0 {
		read = int(n)
	}
	// Only the write can block. Were the runtime told of the read too, its monitor would wake thousands of times a second.
	enterSyscall()
	for written < read && writeError == 0 {
		n, _, errno := syscall.RawSyscall6(unix.SYS_WRITE, uintptr(to), uintptr(unsafe.Pointer(&buffer[written])), uintptr(read-written), 0, 0, 0)
		switch errno {
		case 0:
			written += int(n)
		case syscall.EINTR:
		case syscall.EAGAIN:
			// Another user of the file has made it non-blocking.
			room := unix.PollFd{Fd: int32(to), Events: unix.POLLOUT}
			_, _, _ = syscall.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&room)), 1, 0, 0, 0, 0)
		default:
			writeError = errno
		}
	}
	c.busy = false
	exitSyscall()
	return read, written, readError, writeError
}

// ReserveThreads makes the runtime start threads now, which it keeps for later.
// It dies if it needs a thread while the job has used up the user's limit.
func ReserveThreads(count int) {
	var started, released sync.WaitGroup
	started.Add(count)
	for range count {
		released.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			started.Done()
			started.Wait()
		})
	}
	released.Wait()
}
