package probe

import (
	"errors"
	"iter"
	"slices"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
	"rankwatch.example/rankwatch/launcher/internal/node/capture"
	"rankwatch.example/rankwatch/launcher/internal/node/motion"
	"rankwatch.example/rankwatch/launcher/internal/node/unwind"
)

const (
	// maxRetakes bounds the readings of a rank that was caught between two polls or sleeps.
	maxRetakes = 3
	// betweenReadings lets a thread get on.
	betweenReadings = time.Millisecond
)

var errNoMainThread = errors.New("its main thread has ended, and its other threads cannot be read without it")

// view is one rank at one moment.
type view struct {
	process proc.Process
	at      time.Time
	space   *unwind.Space
	// uses has all threads, by id.
	uses map[int]motion.Use
	// threads are those that were read, the main one first.
	threads    []*thread
	runsPython bool
	python     *pythonDump

	descriptors []proc.Descriptor
	// unseenNetworks names those that it uses and whose traffic cannot be read.
	unseenNetworks []string
}

// thread is a sample with its frames.
type thread struct {
	proc.Process
	capture.Sample
	unwound []unwind.Frame
	frames  []stack.Frame
	cut     stack.Cut
	call    systemCall
}

// readView reads the main thread, and those of the others that can matter.
func (r *rank) readView(this *sampling) (*view, error) {
	if !r.process.Alive() {
		return nil, capture.ErrGone
	}
	threads := proc.Threads(r.process.PID)
	mainAt := slices.IndexFunc(threads, func(t proc.Process) bool { return t.PID == r.process.PID })
	if mainAt < 0 {
		return nil, capture.ErrGone
	}
	if threads[mainAt].State == stack.Zombie {
		return nil, errNoMainThread
	}
	space, err := r.readSpace(this)
	if err != nil {
		return nil, err
	}
	v := &view{process: r.process, at: time.Now(), space: space, uses: map[int]motion.Use{}}
	for _, thread := range threads {
		v.uses[thread.PID] = threadUse(r.process.PID, thread)
	}
	last := r.tracker.Last()
	main, err := v.readMain(threads[mainAt], last)
	if err != nil {
		return nil, err
	}
	v.threads, v.descriptors = []*thread{main}, proc.Descriptors(r.process.PID)
	// The stack may break off in a numerical kernel, short of the interpreter.
	executable := proc.Executable(r.process.PID)
	v.runsPython = stack.Frame{Module: executable}.IsInterpreter() || slices.ContainsFunc(main.frames, stack.Frame.IsInterpreter)

	others := slices.DeleteFunc(threads, func(t proc.Process) bool {
		active := last != nil && wasActive(v.uses[t.PID], last.Helpers[t.PID].Use)
		matters := this.Full || main.sleepsOutside() || active
		return t.PID == r.process.PID || !matters
	})
	read, _ := v.readThreads(others...)
	v.threads = append(v.threads, read...)
	return v, nil
}

// readSpace lets the samples of one dump share the rank's mappings, which are the largest thing to read,
// for as long as its addresses add up to the same size.
func (r *rank) readSpace(this *sampling) (*unwind.Space, error) {
	pid := r.process.PID
	if this.followsUp() && r.dumped.space != nil && r.dumped.size == proc.AddressPages(pid) {
		return r.dumped.space, nil
	}
	r.dumped = sizedSpace{}
	if !this.Full {
		return this.cache.Space(pid)
	}
	size := proc.AddressPages(pid)
	space, err := this.cache.Space(pid)
	r.dumped = sizedSpace{space, size}
	return space, err
}

type sizedSpace struct {
	space *unwind.Space
	size  uint64
}

// wasActive reports whether a thread did more than wake up.
func wasActive(now, before motion.Use) bool {
	used := now.Since(before)
	return used.CPU > 0 || used.Bytes > 0 || now.State != stack.Sleeping
}

// readMain prefers a sample that is comparable with the last. A waiting loop
// is now and then caught in its own few instructions, with registers full of
// what the last call left there.
func (v *view) readMain(main proc.Process, last *motion.Fingerprint) (*thread, error) {
	waited := last != nil && last.Wait != stack.Blocked && (last.Wait == stack.Polling || !last.Running)
	for retakes := 0; ; retakes++ {
		read, err := v.readThreads(main)
		if err != nil {
			return nil, err
		}
		t := read[0]
		if !waited || retakes == maxRetakes || t.cut.Wait != stack.Outside || !t.Running {
			return t, nil
		}
		time.Sleep(betweenReadings)
	}
}

// readThreads returns the threads that could be read, and why one could not.
func (v *view) readThreads(wanted ...proc.Process) (threads []*thread, err error) {
	targets := make([]capture.Target, len(wanted))
	calls := make([]systemCall, len(wanted))
	for i, t := range wanted {
		targets[i] = capture.Target{Space: v.space, PID: v.process.PID, TID: t.PID}
		calls[i] = readSystemCall(v.process.PID, t.PID)
	}
	for i, result := range capture.Threads(targets) {
		if result.Err != nil {
			err = result.Err
			continue
		}
		t := v.unwind(wanted[i], result.Sample)
		t.call = calls[i]
		threads = append(threads, t)
	}
	return threads, err
}

func (v *view) unwind(of proc.Process, sample capture.Sample) *thread {
	t := &thread{Process: of, Sample: sample}
	t.unwound, _ = v.space.Unwind(sample.Thread)
	for _, frame := range t.unwound {
		t.frames = append(t.frames, frame.Frame)
	}
	t.cut = stack.CutFrames(t.frames)
	return t
}

// readAgain yields further samples of a thread, a moment apart.
func (v *view) readAgain(t *thread, times int) iter.Seq[capture.Sample] {
	return func(yield func(capture.Sample) bool) {
		for range times {
			time.Sleep(betweenReadings)
			sample, err := capture.Thread(v.space, v.process.PID, t.PID)
			if err != nil || !yield(sample) {
				return
			}
		}
	}
}

// isFound reports whether a thread is found doing something in enough of some further samples.
func (v *view) isFound(t *thread, doing func(*thread) bool, enough, times int) bool {
	found := 0
	for sample := range v.readAgain(t, times) {
		if doing(v.unwind(t.Process, sample)) {
			found++
		}
		if found == enough {
			return true
		}
	}
	return false
}

func (t *thread) native() stack.Thread {
	return stack.Thread{ID: t.PID, Name: t.Name, Frames: t.frames}
}

func (t *thread) yields() bool { return len(t.frames) > 0 && t.frames[0].Yields() }

func (t *thread) spins() bool { return t.Running || t.yields() }

func (t *thread) sleepsOutside() bool { return t.cut.Wait == stack.Outside && !t.spins() }

func (v *view) hasThreadIn(state stack.State) bool {
	for _, use := range v.uses {
		if use.State == state {
			return true
		}
	}
	return false
}

func (v *view) acting() *thread { return v.threads[v.stack().Acting()] }

func (v *view) stack() *stack.Stack {
	var s stack.Stack
	for _, t := range v.threads {
		s.Native = append(s.Native, t.native())
	}
	if v.python != nil {
		s.Python = v.python.threads
	}
	return &s
}
