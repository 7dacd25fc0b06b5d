package waits

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
)

// answerTimeout is how long a thread must sleep in one request before its server counts as silent.
const answerTimeout = time.Second

// mount is a line of /proc/PID/mountinfo, which the kernel writes without asking any server.
type mount struct {
	id int64
	// device is written as in /proc/locks.
	device              string
	point, kind, source string
}

func parseMounts(table string) []mount {
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace
	var mounts []mount
	for line := range strings.Lines(table) {
		before, after, _ := strings.Cut(line, " - ")
		place, system := strings.Fields(before), strings.Fields(after)
		if len(place) < 5 || len(system) < 2 {
			continue
		}
		var major, minor int
		_, _ = fmt.Sscanf(place[2], "%d:%d", &major, &minor)
		id, _ := strconv.ParseInt(place[0], 10, 64)
		mounts = append(mounts, mount{id, fmt.Sprintf("%02x:%02x", major, minor), unescape(place[4]), system[0], unescape(system[1])})
	}
	return mounts
}

func mountWithID(pid int, id int64) mount {
	for _, each := range parseMounts(readProc(pid, "mountinfo")) {
		if each.id == id {
			return each
		}
	}
	return mount{}
}

// mountOf returns the mount that a path lies on. Links are not followed, since that would ask the server.
func mountOf(mounts []mount, file string) mount {
	var found mount
	for _, each := range mounts {
		if strings.HasPrefix(file+"/", strings.TrimSuffix(each.point, "/")+"/") && len(each.point) >= len(found.point) {
			found = each
		}
	}
	return found
}

// fileWait is for a thread that sleeps on a file: for its lock, its server or its disk.
func (f *family) fileWait(t *thread) (cause, bool) {
	if t.call.kind == flockCall || t.call.kind == fcntlCall {
		wanted, isLock := lockWantedBy(t.call)
		if isLock && t.State != stack.Uninterruptible {
			return f.lockWait(t, wanted, true), true
		}
	}
	file, inServerWait := t.call.file(), known().ServerWaits.Match(t.wchan)
	switch {
	case strings.HasPrefix(file, "/"):
	case inServerWait:
		return cause{kind: job.WaitFile, target: evidence.Target{Kind: evidence.ForFile, NoAnswer: t.staysInRequest()}}, true
	default:
		return cause{}, false
	}
	found := cause{kind: job.WaitFile, target: evidence.Target{Kind: evidence.ForFile, Name: shortPath(t.PID, file)}}
	on := mountOf(parseMounts(readProc(t.PID, "mountinfo")), file)
	switch {
	case t.wchan == "wait_for_partner" || t.wchan == "fifo_open":
		found.kind, found.target.Kind = job.WaitSocket, evidence.ForPipeToOpen
		return found, true
	case strings.Contains(t.wchan, "pipe"):
		return cause{}, false
	case known().RemoteFileSystems.Match(on.kind):
		found.target.Server, found.target.FileSystem, found.target.NoAnswer = on.source, on.kind, t.staysInRequest()
		return found, true
	case inServerWait:
		found.target.NoAnswer = t.staysInRequest()
		return found, true
	}
	return found, t.State == stack.Uninterruptible
}

// staysInRequest reports whether the thread's server leaves it without an answer.
func (t *thread) staysInRequest() bool {
	time.Sleep(time.Until(t.readAt.Add(answerTimeout)))
	return t.hasNotRun()
}
