package waits

import (
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/node/network"
)

// maxPolled bounds the descriptors that are read of one poll or select.
const maxPolled = 1024

// streamWait is for a thread that waits for one of some sockets, pipes or terminals.
func (f *family) streamWait(t *thread) cause {
	numbers, timed := awaitedDescriptors(t)
	var streams []cause
	var wakers []*thread
	for _, number := range numbers {
		stream := f.oneStream(t, proc.ReadDescriptor(t.PID, number))
		if stream.kind != "" {
			streams = append(streams, stream)
		}
		if stream.needs == nil {
			wakers = append(wakers, anyoneElse)
		}
		wakers = append(wakers, slices.Concat(stream.needs...)...)
	}
	switch {
	case len(streams) > 0:
	case timed:
		return timer
	case len(numbers) == 0 && t.callKind() != epollCall:
		return f.signalWait(t)
	default:
		return unnamedWait(t)
	}
	// Of several streams, the one that was opened last is the likeliest to be the one that matters.
	found := streams[len(streams)-1]
	found.needs = nil
	if !timed && len(numbers) < maxPolled && !t.process.mayRingAlarm() {
		found.needs = [][]*thread{wakers}
	}
	return found
}

// awaitedDescriptors returns, in rising order, those that a thread's call waits for.
func awaitedDescriptors(t *thread) (numbers []int, timed bool) {
	c := t.call
	switch t.callKind() {
	case pollCall:
		numbers, timed = polledDescriptors(c), c.integer(2) >= 0
	case ppollCall:
		numbers, timed = polledDescriptors(c), c.arguments[2] != 0
	case selectCall:
		numbers, timed = selectedDescriptors(c), c.arguments[4] != 0
	case epollCall:
		// Other threads can add to the set, so the wait counts as one that may end by itself.
		numbers, timed = epolledDescriptors(c), true
	default:
		numbers = []int{c.integer(0)}
	}
	slices.Sort(numbers)
	return slices.Compact(numbers), timed
}

func polledDescriptors(c call) (numbers []int) {
	entries := make([]unix.PollFd, min(c.arguments[1], maxPolled))
	if !c.read(c.arguments[0], entries) {
		return nil
	}
	for _, entry := range entries {
		if entry.Fd >= 0 {
			numbers = append(numbers, int(entry.Fd))
		}
	}
	return numbers
}

func selectedDescriptors(c call) (numbers []int) {
	count := min(max(c.integer(0), 0), maxPolled)
	// The sets are those for reading, for writing and for exceptions.
	for _, address := range c.arguments[1:4] {
		set := make([]uint64, (count+63)/64)
		if address == 0 || !c.read(address, set) {
			continue
		}
		for number := range count {
			if set[number/64]>>(number%64)&1 == 1 {
				numbers = append(numbers, number)
			}
		}
	}
	return numbers
}

func epolledDescriptors(c call) (numbers []int) {
	for _, entry := range c.descriptor().Info("tfd") {
		field, _, _ := strings.Cut(entry, " ")
		if number, err := strconv.Atoi(field); err == nil && len(numbers) < maxPolled {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// oneStream describes a wait for one descriptor. It has no kind for those by which a program only wakes itself.
func (f *family) oneStream(t *thread, d proc.Descriptor) cause {
	switch {
	case d.Socket() != 0:
		return f.socketWait(t, d.Socket())
	case strings.HasPrefix(d.Target, "pipe:"):
		return f.pipeWait(t, d)
	case strings.HasPrefix(d.Target, "/dev/pts/"), strings.HasPrefix(d.Target, "/dev/tty"):
		return cause{kind: job.WaitSocket, target: evidence.Target{Kind: evidence.ForTerminal, Stream: standardStreams[d.Number]}}
	case d.Target == "anon_inode:[timerfd]":
		return timer
	case d.Target == "anon_inode:inotify":
		return cause{kind: job.WaitFile, target: evidence.Target{Kind: evidence.ForFileToChange}}
	case d.Target == "anon_inode:[pidfd]":
		return cause{kind: job.WaitChild, target: evidence.Target{Kind: evidence.ForProcessEnd}}
	case strings.HasPrefix(d.Target, "/") && strings.Contains(t.wchan, "pipe"):
		found := f.pipeWait(t, d)
		found.needs = nil // anyone may open it
		return found
	case strings.HasPrefix(d.Target, "/"):
		return cause{kind: job.WaitFile, target: evidence.Target{Kind: evidence.ForFile, Name: shortPath(t.PID, d.Target)}}
	}
	return cause{}
}

var standardStreams = map[int]evidence.Stream{unix.Stdin: evidence.Stdin, unix.Stdout: evidence.Stdout, unix.Stderr: evidence.Stderr}

func (f *family) pipeWait(t *thread, d proc.Descriptor) cause {
	found := cause{kind: job.WaitSocket, target: evidence.Target{Kind: evidence.ForPipe, Stream: standardStreams[d.Number]}}
	otherAccess := proc.Writing
	if !d.OpenFor(proc.Reading) {
		found.target.Kind, otherAccess = evidence.ForFullPipe, proc.Reading
	}
	if strings.HasPrefix(d.Target, "/") {
		found.target.Name = shortPath(t.PID, d.Target)
	}
	ends := f.node.holders(d.Target, func(other proc.Descriptor) bool { return other.OpenFor(otherAccess) })
	others := slices.DeleteFunc(slices.Clone(ends), func(pid int) bool { return pid == t.process.PID })
	if len(others) == 0 {
		if len(ends) > 0 {
			found.target.By.Kind = evidence.BySameProcess
		}
		return found
	}
	found = f.withOtherEnd(found, t, others[0])
	if !f.hasHiddenMember() {
		found.needs = [][]*thread{f.wakers(t, ends...)}
	}
	return found
}

// hasHiddenMember reports whether some child's descriptors cannot be seen, as those of sudo cannot.
func (f *family) hasHiddenMember() bool {
	return slices.ContainsFunc(f.children(), func(child proc.Process) bool {
		return proc.Executable(child.PID) == ""
	})
}

// withOtherEnd adds the process at the other end of a pipe or socket.
func (f *family) withOtherEnd(found cause, t *thread, pid int) cause {
	if pid == t.process.PID {
		found.target.By.Kind = evidence.BySameProcess
		return found
	}
	if p := f.member(pid); p != nil {
		found.next = p.threads[0]
		found.target.By = f.actor(found.next, t)
		return found
	}
	if rank, isRank := f.node.rankAbove(pid); isRank {
		found.ranks = nodeset.Of(rank.Number)
	}
	found.target.By = f.node.actor(pid)
	return found
}

func (f *family) socketWait(t *thread, inode uint64) cause {
	if connection, isTCP := f.node.connections()[inode]; isTCP {
		return f.connectionWait(t, connection)
	}
	found := cause{kind: job.WaitSocket, target: evidence.Target{Kind: evidence.ForSocket}}
	local, isLocal := f.node.localSockets()[inode]
	if !isLocal {
		return found
	}
	if local.Listening {
		found.target = evidence.Target{Kind: evidence.ForLocalClient, Name: shortPath(t.PID, local.Path)}
		return found
	}
	found.target.Name = shortPath(t.PID, f.node.localSockets()[local.Peer].Path)
	peers := f.node.socketHolders(local.Peer)
	if slices.Equal(peers, []int{t.process.PID}) && t.callKind() == epollCall {
		return cause{} // an event loop's means of waking itself
	}
	if len(peers) > 0 {
		return f.withOtherEnd(found, t, peers[len(peers)-1])
	}
	return found
}

func (f *family) connectionWait(t *thread, connection network.Connection) cause {
	found := cause{kind: job.WaitSocket, target: evidence.Target{Kind: evidence.ForConnection, Name: connection.Remote.String()}}
	switch {
	case connection.Listening:
		found.target = evidence.Target{Kind: evidence.ForClient, Number: int(connection.Local.Port())}
		return found
	case connection.Connecting:
		found.target.Kind = evidence.ForConnectionOpen
	}
	for _, other := range f.node.connections() {
		if other.Local != connection.Remote || other.Remote != connection.Local {
			continue
		}
		if peers := f.node.socketHolders(other.Inode); len(peers) > 0 {
			return f.withOtherEnd(found, t, peers[0])
		}
	}
	found.peer = connection.Remote
	return found
}
