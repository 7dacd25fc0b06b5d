package probe

import (
	"debug/elf"
	"maps"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
)

// errandTime is how long a thread that wakes at intervals may wait for something else, as a monitor does for nvidia-smi.
const errandTime = 10 * time.Second

// workers follows the program's own threads beside one that waits in a call. Any of them may
// yet make the call that the job lacks, unless it only goes round, as a logger does.
type workers struct {
	byID map[int]*worker
	// oneCaller is nil until the program's file has been read.
	oneCaller *bool
}

type worker struct {
	// seen is the thread as it was last read, and sleeps its count of sleeps afterwards.
	seen   *thread
	sleeps uint64
	// paused is set once it has been found in a pause, and periodic once in a later one.
	paused, periodic bool
	// errandBegan is when it was first found waiting for something else since its last pause.
	errandBegan time.Time
}

// threadWait is what a thread beside the acting one sleeps on.
type threadWait int

const (
	// onNothing is a thread that runs, or that only another of the rank's can wake.
	onNothing threadWait = iota
	// onPause is a timer, or a server's wait for clients.
	onPause
	// onStream is a socket, pipe or terminal with someone else at its other end.
	onStream
	onChildOrFile
)

// forgetHabits is for a rank that has moved: a thread that woke may have been the reason.
func (w *workers) forgetHabits() {
	for _, each := range w.byID {
		each.paused, each.periodic = false, false
	}
}

// noteSleepers keeps the readings that did not wake their threads. They hold until the thread wakes by itself.
func (w *workers) noteSleepers(v *view) {
	if w.byID == nil {
		w.byID = map[int]*worker{}
	}
	maps.DeleteFunc(w.byID, func(id int, _ *worker) bool {
		_, exists := v.uses[id]
		return !exists
	})
	for _, t := range v.threads[1:] {
		if w.byID[t.PID] == nil && t.Passive && t.sleepsOutside() {
			w.byID[t.PID] = &worker{seen: t, sleeps: v.uses[t.PID].Sleeps}
		}
	}
}

// mayMakeCall reports whether one of the threads waits for something outside the rank, and could communicate afterwards.
func (w *workers) mayMakeCall(v *view, sockets nodeSockets, inMPI bool) bool {
	if len(v.uses) == 1 || inMPI && w.hasOneCaller(v) {
		return false
	}
	found, acting, timerThread := false, v.acting(), timerThreadOf(v.process.PID)
	current := map[int]*worker{}
	for id, use := range v.uses {
		each := w.byID[id]
		if each == nil {
			each = &worker{}
		}
		current[id] = each
		woke := each.seen == nil || use.Sleeps != each.sleeps
		if id == acting.PID || id == v.process.PID || !each.refresh(v, id, woke) {
			continue
		}
		own, sure := v.owns(each.seen, acting)
		var wait threadWait
		switch {
		case id == timerThread:
			wait, sure = onPause, true
		case own:
			wait = v.waitOf(each.seen, sockets)
		}
		switch {
		case wait == onPause:
			each.periodic, each.paused, each.errandBegan = each.periodic || each.paused && woke, true, time.Time{}
			// A thread that has printed is taken for a logger at once. Outside MPI, nearly all that pause are.
			found = found || sure && inMPI && !each.periodic && sumFields(taskFile(v.process.PID, id, "io"), "wchar") == 0
		case wait == onChildOrFile, wait == onStream && sure:
			if each.errandBegan.IsZero() {
				each.errandBegan = v.at
			}
			found = found || !each.periodic || v.at.Sub(each.errandBegan) > errandTime
		}
	}
	w.byID = current
	return found
}

// callbackTimer is how the kernel lists a timer with SIGEV_THREAD: it sends the C library's own signal to a thread of that library.
var callbackTimer = text.LazyPattern(`(?m)^signal: 32/.*\nnotify: signal/tid\.(\d+)$`)

// timerThreadOf returns the thread that starts the program's callbacks when their timers expire, or zero.
func timerThreadOf(pid int) (id int) {
	timers, _ := os.ReadFile(proc.Path(pid, "timers"))
	if found := callbackTimer().FindSubmatch(timers); found != nil {
		id, _ = strconv.Atoi(string(found[1]))
	}
	return id
}

// refresh reads the thread again if it may be the program's and has run. It reports whether there is such a reading.
func (w *worker) refresh(v *view, id int, woke bool) bool {
	at := slices.IndexFunc(v.threads, func(t *thread) bool { return t.PID == id })
	switch {
	case at >= 0:
		w.seen = v.threads[at]
	case w.seen != nil && w.seen.native().IsService():
		return false
	case !woke:
		return true
	// A pool's idle threads are many, and need not be disturbed.
	case readSystemCall(v.process.PID, id).parks(id):
		w.seen = nil
		return false
	default:
		process, _ := proc.Stat(id)
		read, _ := v.readThreads(process)
		if len(read) == 0 {
			return false
		}
		w.seen = read[0]
	}
	if !w.seen.sleepsOutside() {
		return false
	}
	// The reading has woken it too.
	w.sleeps, _ = sleepsOnceSettled(v.process.PID, id)
	return true
}

// hasOneCaller reports whether the program starts MPI in the way that lets only its main thread call it.
func (w *workers) hasOneCaller(v *view) bool {
	if w.oneCaller == nil {
		calls := importedMPICalls(proc.Path(v.process.PID, "exe"))
		w.oneCaller = new(calls["MPI_Init"] && !calls["MPI_Init_thread"])
	}
	return *w.oneCaller
}

func importedMPICalls(program string) map[string]bool {
	file, err := elf.Open(program)
	if err != nil {
		return nil
	}
	defer file.Close()
	symbols, _ := file.ImportedSymbols()
	calls := map[string]bool{}
	for _, symbol := range symbols {
		calls[stack.MPICall(symbol.Name)] = true
	}
	return calls
}

// owns reports whether a thread runs the program's own code. It is not sure where a library's thread would look the same.
func (v *view) owns(t, acting *thread) (own, sure bool) {
	if t.native().Serves() || !t.sleepsOutside() {
		return false, false
	}
	isOwn := func(f stack.Frame) bool { return !f.IsLibrary() }
	if !slices.ContainsFunc(t.frames, stack.Frame.IsInterpreter) {
		// The program is whatever made the call, and a library may be linked into it.
		callers := acting.frames[acting.cut.Caller:]
		inProgram := func(f stack.Frame) bool {
			return isOwn(f) && slices.ContainsFunc(callers, func(caller stack.Frame) bool { return caller.Module == f.Module })
		}
		linkedIn := acting.cut.Caller > 0 && len(callers) > 0 && acting.frames[acting.cut.Caller-1].Module == callers[0].Module
		return !v.runsPython && slices.ContainsFunc(t.frames, inProgram), !linkedIn
	}
	if v.python == nil {
		return true, false
	}
	// Before 3.11, Python does not tell which of its threads this is.
	sure = true
	for _, candidate := range v.python.threads[1:] {
		if candidate.ID == t.PID || candidate.ID == 0 {
			hasOwn := slices.ContainsFunc(candidate.Frames, isOwn)
			own, sure = own || hasOwn, sure && hasOwn
		}
	}
	return own, sure
}

func (v *view) waitOf(t *thread, sockets nodeSockets) threadWait {
	switch {
	case len(t.call.arguments) == 0 || t.call.parks(t.PID):
		return onNothing
	case t.call.number == unix.SYS_WAIT4, t.call.number == unix.SYS_WAITID, t.awaitsFile(), v.awaitsChildInPython(t):
		return onChildOrFile
	}
	descriptors, otherEnd := t.awaitedStreams()
	if len(descriptors) == 0 {
		if t.sleepsIn("sleep") || t.sleepsIn("select") || t.sleepsIn("poll") || t.sleepsIn("timedwait") || t.sleepsIn("clockwait") {
			return onPause
		}
		return onNothing
	}
	wait := onNothing
	for _, descriptor := range descriptors {
		inode := proc.ReadDescriptor(v.process.PID, int(descriptor)).Socket()
		listens, leadsOut := v.describeSocket(inode, sockets)
		if listens {
			return onPause
		}
		if leadsOut || v.leadsBeyond([]proc.Process{v.process}, descriptor, otherEnd) {
			wait = onStream
		}
	}
	return wait
}

func (v *view) awaitsChildInPython(t *thread) bool {
	return v.python != nil && slices.ContainsFunc(v.python.threads, func(each stack.Thread) bool {
		return each.ID == t.PID && slices.ContainsFunc(each.Frames, stack.Frame.AwaitsChild)
	})
}

// describeSocket says whether a socket listens, or else leads out of the process. Inode zero is no socket.
func (v *view) describeSocket(inode uint64, sockets nodeSockets) (listens, leadsOut bool) {
	connection, isTCP := sockets.connections[inode]
	if isTCP || inode == 0 {
		return connection.Listening, isTCP
	}
	local, _ := sockets.local()
	peer := local[inode].Peer
	ownPeer := peer != 0 && slices.ContainsFunc(v.descriptors, func(d proc.Descriptor) bool { return d.Socket() == peer })
	return local[inode].Listening, !ownPeer
}
