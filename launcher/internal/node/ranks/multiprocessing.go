package ranks

import (
	"encoding/binary"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/node/capture"
	"rankwatch.example/rankwatch/launcher/internal/node/network"
)

// Started is the children that Python's multiprocessing has started for a process, by pid.
type Started struct {
	// InOrder has a zero for each that has ended.
	InOrder []int
	// Awaited are those that the process waits for without a timeout, if that is what it does.
	Awaited []int
}

// startedByMultiprocessing reads the pipes by which multiprocessing learns of a child's end: the
// parent keeps the reading end of one for each child, and only that child can write to it.
func startedByMultiprocessing(pid int, children []proc.Process) Started {
	own := pipesOf(pid)
	writers := map[string][]int{}
	for _, d := range own {
		if d.OpenFor(proc.Writing) {
			writers[d.Target] = append(writers[d.Target], pid)
		}
	}
	for _, child := range children {
		for _, d := range pipesOf(child.PID) {
			if d.OpenFor(proc.Writing) {
				writers[d.Target] = append(writers[d.Target], child.PID)
			}
		}
	}
	var started Started
	childOfDescriptor := map[int]int{}
	for _, d := range own {
		// Python's own pipes close on exec, unlike those that it inherited.
		if !d.OpenFor(proc.Reading) || !d.ClosesOnExec() {
			continue
		}
		// A child that was forked after another one inherits none of its sibling's writing ends.
		holders := slices.Compact(writers[d.Target])
		switch {
		case len(holders) == 0:
			started.InOrder = append(started.InOrder, 0)
		case len(holders) == 1 && holders[0] != pid && !slices.Contains(started.InOrder, holders[0]):
			started.InOrder, childOfDescriptor[d.Number] = append(started.InOrder, holders[0]), holders[0]
		}
	}
	started.Awaited = awaited(pid, childOfDescriptor)
	return started
}

// pipesOf returns a process's pipes by rising number, which is the order in which it made them.
func pipesOf(pid int) []proc.Descriptor {
	pipes := slices.DeleteFunc(proc.Descriptors(pid), func(d proc.Descriptor) bool { return !strings.HasPrefix(d.Target, "pipe:") })
	slices.SortFunc(pipes, func(a, b proc.Descriptor) int { return a.Number - b.Number })
	return pipes
}

// maxAwaited bounds the descriptors that are read from a call to poll.
const maxAwaited = 4096

// awaited returns the children for whose end the main thread waits with no timeout.
func awaited(pid int, childOfDescriptor map[int]int) []int {
	line, _ := os.ReadFile(proc.Path(pid, "syscall"))
	var call [4]uint64 // its number and first arguments
	fields := strings.Fields(string(line))
	if len(fields) < len(call) {
		return nil
	}
	for i := range call {
		call[i], _ = strconv.ParseUint(fields[i], 0, 64)
	}
	var children []int
	const pollOnAMD64 = 7
	isPoll := call[0] == unix.SYS_RESTART_SYSCALL || (call[0] == pollOnAMD64 && runtime.GOARCH == "amd64")
	switch {
	case call[0] == unix.SYS_WAIT4:
		// Process.join waits for one child, and its caller then for the next.
		for _, child := range childOfDescriptor {
			children = append(children, child)
		}
		if !slices.Contains(children, int(int32(call[1]))) {
			return nil
		}
	case isPoll && int32(call[3]) < 0, call[0] == unix.SYS_PPOLL && call[3] == 0:
		polled := make([]unix.PollFd, min(call[2], maxAwaited))
		data := make([]byte, binary.Size(polled))
		n, _ := capture.ReadMemory(pid, call[1], data)
		if _, err := binary.Decode(data[:max(n, 0)], binary.NativeEndian, polled); err != nil {
			return nil
		}
		for _, each := range polled {
			child, isChild := childOfDescriptor[int(each.Fd)]
			if !isChild {
				return nil
			}
			children = append(children, child)
		}
	}
	return children
}

// connectionReader returns a Node.Connections that asks the kernel at most once.
// It leaves out the sockets that another user opened: Slurm's PMIx plugin leaves one of root's in every task.
func connectionReader() func(pid int) []network.Connection {
	all := sync.OnceValues(network.Connections)
	return func(pid int) []network.Connection {
		byInode, _ := all()
		var connections []network.Connection
		for _, d := range proc.Descriptors(pid) {
			if connection, found := byInode[d.Socket()]; found && connection.User == os.Geteuid() {
				connections = append(connections, connection)
			}
		}
		return connections
	}
}
