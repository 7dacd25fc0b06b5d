package written

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/node/ranks"
)

// openFile is a file that a process can write to, through a descriptor or a mapping.
type openFile struct {
	// via reaches the file even if the process has other mounts than rankwatch.
	via     string
	streams stream
	// mapped is set for shared memory, and ofLauncher if a launcher is among those that map it.
	mapped, ofLauncher bool
}

// addOpenFiles adds a process's files to those in open, by path. It touches no file system but /proc.
func addOpenFiles(open map[string]openFile, pid int, isLauncher bool) {
	isFile := func(path string) bool { return filepath.IsAbs(path) && !strings.HasSuffix(path, " (deleted)") }
	for _, descriptor := range proc.Descriptors(pid) {
		if isFile(descriptor.Target) && descriptor.OpenFor(proc.Writing) {
			file := open[descriptor.Target]
			file.via = proc.Path(pid, "fd/"+strconv.Itoa(descriptor.Number))
			file.streams |= map[int]stream{1: standardOutput, 2: standardError}[descriptor.Number]
			open[descriptor.Target] = file
		}
	}
	mappings, _ := proc.Maps(pid)
	for _, mapping := range mappings {
		if isFile(mapping.Path) && strings.HasPrefix(mapping.Perms, "rw") && strings.HasSuffix(mapping.Perms, "s") {
			file := open[mapping.Path]
			file.mapped, file.ofLauncher = true, file.ofLauncher || isLauncher
			if file.via == "" {
				file.via = proc.Path(pid, "root") + mapping.Path
			}
			open[mapping.Path] = file
		}
	}
}

// unlinkedMappings returns the size of the shared memory that processes keep in deleted files on a disk whose writes are counted.
func unlinkedMappings(members []proc.Process, table mounts) (size int64) {
	sizes := map[string]uint64{}
	for _, process := range members {
		mappings, _ := proc.Maps(process.PID)
		for _, m := range mappings {
			// The kernel names its own shared memory /SYSV1234 and /memfd:name.
			onDisk := filepath.IsAbs(m.Path) && filepath.Dir(m.Path) != "/" && !isSystem(m.Path) && table.counted(m.Path)
			if onDisk && strings.HasSuffix(m.Path, " (deleted)") && strings.HasSuffix(m.Perms, "s") {
				sizes[m.Path] = max(sizes[m.Path], m.Offset+m.End-m.Start)
			}
		}
	}
	for _, bytes := range sizes {
		size += int64(bytes)
	}
	return size
}

func isDaemon(process proc.Process) bool { return ranks.IsDaemon(process.Name, proc.Args(process.PID)) }

// isLauncher reports whether a process is part of a launcher, and not a rank with such a name.
// Where no process has a number, a launcher that has yet to start its ranks stands in for them.
func isLauncher(found ranks.Found, process proc.Process) bool {
	return isDaemon(process) && (found.Numbering == ranks.NotNumbered || !slices.Contains(found.Processes(), process))
}

// usageOf adds up the job's processes. What a launcher writes itself is the job's output, or its own affair.
func usageOf(found ranks.Found) (total Usage, known bool) {
	for _, process := range found.Members {
		usage, ok := readUsage(proc.Path(process.PID, "io"))
		if isLauncher(found, process) {
			usage, ok = usageOfChildren(process.PID)
		}
		if !ok && process.Alive() {
			return Usage{}, false
		}
		total = total.plus(usage)
	}
	return total, true
}

// canWriteOnSignal reports whether any of the job's programs lives on when it is told to end.
func canWriteOnSignal(found ranks.Found) bool {
	return slices.ContainsFunc(found.Members, func(p proc.Process) bool { return !isLauncher(found, p) && proc.Handles(p.PID, syscall.SIGTERM) })
}

// outsiders is what the user's other processes on this node show.
type outsiders struct {
	// open returns the files that they can write to. It takes time, and is seldom needed.
	open func() map[string]openFile
	// working is set if any of them is more than a shell or a launcher.
	working bool
	// hidden is set inside a container, from which the node's other processes cannot be seen.
	hidden bool
}

// firstPIDNamespace is the name that every Linux gives the namespace which holds all processes.
const firstPIDNamespace = "pid:[4026531836]"

func readOutsiders(members []proc.Process) outsiders {
	table := proc.Own()
	others := maps.Clone(table.ByPID)
	delete(others, os.Getpid())
	for _, member := range members {
		delete(others, member.PID)
		for _, child := range table.Descendants(member.PID) {
			delete(others, child.PID)
		}
	}
	// Another job under rankwatch may consist of shells alone.
	relatives := slices.Concat(table.Ancestors(os.Getpid()), table.Descendants(os.Getpid()))
	isWorking := func(process proc.Process) bool {
		if process.Name == "rankwatch" {
			return !slices.Contains(relatives, process) && proc.Environ(process.PID)[ranks.OwnProcessVariable] == ""
		}
		return !isIdle(process)
	}
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	return outsiders{
		open:    sync.OnceValue(func() map[string]openFile { return openOutside(others) }),
		working: slices.ContainsFunc(slices.Collect(maps.Values(others)), isWorking),
		hidden:  namespace != firstPIDNamespace,
	}
}

func isIdle(process proc.Process) bool {
	return ranks.IsWrapper(process.Name) || knowledge().Places.IdlePrograms.Match(process.Name) || isDaemon(process)
}

func openOutside(others map[int]proc.Process) map[string]openFile {
	open, own := map[string]openFile{}, map[string]openFile{}
	for pid := range others {
		addOpenFiles(open, pid, false)
	}
	// The job's output passes through rankwatch. Any other descriptor of rankwatch's, the job inherits.
	addOpenFiles(own, os.Getpid(), false)
	for path, file := range own {
		if file.streams != 0 {
			open[path] = file
		} else {
			delete(open, path)
		}
	}
	return open
}

// startOf returns when a process started.
func startOf(process proc.Process) time.Time {
	const tick = 10 * time.Millisecond
	var uptime unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime) // It fails only for an unknown clock.
	return time.Now().Add(time.Duration(process.Started)*tick - time.Duration(uptime.Nano()))
}

// workingDirectory returns a path that leads rankwatch to a process's working directory, or "".
func workingDirectory(pid int) string {
	folder, err := os.Readlink(proc.Path(pid, "cwd"))
	own, _ := os.Readlink("/proc/self/ns/mnt")
	theirs, _ := os.Readlink(proc.Path(pid, "ns/mnt"))
	if err == nil && theirs != own {
		return proc.Path(pid, "root") + folder
	}
	return folder
}
