package probe

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/base/shield"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
	"rankwatch.example/rankwatch/launcher/internal/node/ranks"
	"rankwatch.example/rankwatch/launcher/internal/node/unwind"
)

// linesTimeout bounds the search for source lines, which reads files that may be on a dead server.
const linesTimeout = 10 * time.Second

// Stacks reads all threads of any process, such as a rank's child, with source lines. Python's
// frames are missing if pySpy is empty.
func Stacks(ctx context.Context, pid int, pySpy string) (*stack.Stack, error) {
	process, err := proc.Stat(pid)
	if err != nil {
		return nil, err
	}
	cache := unwind.NewCache()
	// A reading that is stuck in the kernel may still be using the files.
	defer func() { go cache.Close() }()
	this := &sampling{Options: Options{Full: true, PySpy: pySpy}, cache: cache}
	view, err := (&rank{process: process}).readView(this)
	if err != nil {
		return nil, err
	}
	if view.runsPython {
		view.python, _ = readPython(ctx, this, view)
	}
	seen := view.stack()
	// In Python, native frames are the interpreter's and the libraries', and their lines help nobody.
	if len(seen.Python) == 0 {
		ctx, cancel := context.WithTimeout(ctx, linesTimeout)
		defer cancel()
		for i, thread := range seen.Native {
			seen.Native[i].Frames = linesInTime(ctx, view.space, thread.Frames)
		}
	}
	return seen, nil
}

// Lines returns the frames of a process with their source lines and inlined calls, where
// its files have debug information. It reads those files, and does not touch the process.
func Lines(ctx context.Context, pid int, frames []stack.Frame) []stack.Frame {
	cache := unwind.NewCache()
	defer func() { go cache.Close() }()
	space, err := cache.Space(pid)
	if err != nil {
		return frames
	}
	ctx, cancel := context.WithTimeout(ctx, linesTimeout)
	defer cancel()
	return linesInTime(ctx, space, frames)
}

// linesInTime leaves the frames as they are once the time is up. Those of the program
// come first, so that a huge library cannot cost them their lines.
func linesInTime(ctx context.Context, space *unwind.Space, frames []stack.Frame) []stack.Frame {
	calls := make([][]stack.Frame, len(frames))
	var own, libraries []int
	for i, frame := range frames {
		calls[i] = []stack.Frame{frame}
		if frame.IsLibrary() {
			libraries = append(libraries, i)
		} else {
			own = append(own, i)
		}
	}
	for _, i := range append(own, libraries...) {
		if ctx.Err() != nil {
			break
		}
		found := make(chan []stack.Frame, 1)
		go func() {
			defer close(found)
			_ = shield.Run(func() { found <- space.WithLines(frames[i : i+1]) })
		}()
		select {
		case located, ok := <-found:
			if ok {
				calls[i] = located
			}
		case <-ctx.Done():
		}
	}
	return slices.Concat(calls...)
}

// FindTool returns the path of py-spy or gdb, or "". It looks in the given folders, then where
// a process of the job would, then on this program's PATH, and last inside the process's container.
func FindTool(name string, folders []string, pid int) string {
	ofJob := append([]string{filepath.Dir(proc.Executable(pid))}, filepath.SplitList(ranks.Environ(pid)["PATH"])...)
	ofJob = slices.DeleteFunc(ofJob, func(folder string) bool { return !filepath.IsAbs(folder) })
	folders = slices.Concat(folders, ofJob, filepath.SplitList(os.Getenv("PATH")))
	for _, folder := range ofJob {
		folders = append(folders, proc.Path(pid, "root")+folder)
	}
	for _, folder := range folders {
		if path, err := exec.LookPath(filepath.Join(folder, name)); err == nil && filepath.IsAbs(folder) {
			return path
		}
	}
	return ""
}
