package proc

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/model/job"
)

const memoryLockTimeout = 5 * time.Second

// blocked holds the pids on which a read has been waiting for too long.
var blocked sync.Map

// readLocked reads a file that needs the process's memory lock. A process that
// is stuck in a driver or a file system may hold that for ever, as it hangs ps.
func readLocked(pid int, name string) ([]byte, error) {
	if _, is := blocked.Load(pid); is {
		return nil, os.ErrDeadlineExceeded
	}
	var data []byte
	var err error
	done := make(chan struct{})
	go func() {
		data, err = os.ReadFile(Path(pid, name))
		close(done)
	}()
	select {
	case <-done:
		return data, err
	case <-time.After(memoryLockTimeout):
	}
	blocked.Store(pid, true)
	go func() {
		<-done
		blocked.Delete(pid)
	}()
	return nil, os.ErrDeadlineExceeded
}

func readList(pid int, name string) ([]string, error) {
	data, err := readLocked(pid, name)
	if len(data) == 0 {
		return nil, err
	}
	return strings.Split(strings.TrimSuffix(string(data), "\x00"), "\x00"), nil
}

// Environ returns the environment that a process started with.
func Environ(pid int) job.Env {
	entries, _ := readList(pid, "environ")
	return job.ParseEnv(entries)
}

// IntactEnviron also reports whether that is all of it. It is not if the process refuses the reading or holds it up,
// has lost its main thread, or has used the room for something else. That of a process which is ending is empty, and intact.
func IntactEnviron(pid int) (env job.Env, intact bool) {
	entries, err := readList(pid, "environ")
	if err != nil || len(entries) == 0 && AddressPages(pid) == 0 {
		// One that is ending has no memory any more. One whose main thread has left still has it in the others.
		return job.Env{}, !slices.ContainsFunc(Threads(pid), func(thread Process) bool { return AddressPages(thread.PID) > 0 })
	}
	overwritten := slices.ContainsFunc(entries, func(entry string) bool { return !strings.Contains(entry, "=") })
	return job.ParseEnv(entries), !overwritten
}

// Executable returns the path of a process's program, or "".
func Executable(pid int) string {
	program, _ := os.Readlink(Path(pid, "exe"))
	return program
}

// Args returns a process's command line.
func Args(pid int) []string {
	args, _ := readList(pid, "cmdline")
	return args
}

// AddressPages returns the size of a process's address space, or zero.
func AddressPages(pid int) uint64 {
	data, _ := os.ReadFile(Path(pid, "statm"))
	first, _, _ := strings.Cut(string(data), " ")
	pages, _ := strconv.ParseUint(first, 10, 64)
	return pages
}

// Mapping is one line of /proc/PID/maps.
type Mapping struct {
	Start, End, Offset, Inode uint64
	Perms, Device, Path       string
}

// Maps reads a process's address space, in rising order.
func Maps(pid int) ([]Mapping, error) {
	data, err := readLocked(pid, "maps")
	lines := string(data)
	mappings := make([]Mapping, 0, strings.Count(lines, "\n"))
	for line := range strings.Lines(lines) {
		next := func(separator string) (field string) {
			field, line, _ = strings.Cut(line, separator)
			return field
		}
		var mapping Mapping
		mapping.Start, _ = strconv.ParseUint(next("-"), 16, 64)
		mapping.End, _ = strconv.ParseUint(next(" "), 16, 64)
		mapping.Perms = next(" ")
		mapping.Offset, _ = strconv.ParseUint(next(" "), 16, 64)
		mapping.Device = next(" ")
		mapping.Inode, _ = strconv.ParseUint(next(" "), 10, 64)
		mapping.Path = strings.TrimLeft(next("\n"), " ")
		mappings = append(mappings, mapping)
	}
	return mappings, err
}
