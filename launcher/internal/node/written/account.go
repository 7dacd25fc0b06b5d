package written

import (
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/node/ranks"
)

// Usage is the kernel's count of what some processes, and the children that they have waited for, wrote.
type Usage struct {
	// Stored is the bytes of file pages that they changed, and Cancelled the part that was deleted before it reached a disk.
	Stored, Cancelled int64
	// Sent is the bytes that they gave to write calls, be it for a file, a pipe or a socket.
	Sent int64
	// Reads is the number of their read calls.
	Reads int64
}

func (u Usage) plus(other Usage) Usage {
	return Usage{u.Stored + other.Stored, u.Cancelled + other.Cancelled, u.Sent + other.Sent, u.Reads + other.Reads}
}

func (u Usage) minus(other Usage) Usage {
	return u.plus(Usage{-other.Stored, -other.Cancelled, -other.Sent, -other.Reads})
}

func readUsage(path string) (Usage, bool) {
	data, err := os.ReadFile(path)
	counts := map[string]int64{}
	for line := range strings.Lines(string(data)) {
		name, value, _ := strings.Cut(line, ":")
		counts[name], _ = strconv.ParseInt(strings.TrimSpace(value), 10, 64)
	}
	return Usage{counts["write_bytes"], counts["cancelled_write_bytes"], counts["wchar"], counts["syscr"]}, err == nil
}

// usageOfChildren is the part of a process's usage that none of its living threads caused.
func usageOfChildren(pid int) (Usage, bool) {
	usage, known := readUsage(proc.Path(pid, "io"))
	threads, _ := os.ReadDir(proc.Path(pid, "task"))
	for _, thread := range threads {
		own, _ := readUsage(proc.Path(pid, "task/"+thread.Name()+"/io"))
		usage = usage.minus(own)
	}
	return usage, known
}

// Account is what the launcher's side knows of an attempt, and the nodes need to tell what it wrote.
type Account struct {
	// Started and Asked are the start of the attempt and the time of this question, by the clock of the machine LauncherOn.
	Started, Asked time.Time
	LauncherOn     string
	// Reaped is the usage of those of the attempt's processes that rankwatch has waited for, or nil if the kernel keeps none.
	Reaped *Usage

	// The caller fills in the rest.

	// StillSince is when a hung job last moved. It is zero for any other.
	StillSince time.Time
	// Printed is the number of bytes that the attempt wrote to its output.
	Printed int64
	// Local is set if every rank descends from the launcher.
	Local bool
	// NodesGo is set if the other nodes are given back with the launcher, and cannot be asked again.
	NodesGo bool
	// Python is set if the job is known to run Python.
	Python bool
	// Outputs are the files to which the command itself sends the job's output.
	Outputs []Output
}

// Meter follows one attempt from the launcher's side.
type Meter struct {
	started time.Time
	before  Usage
}

// Start is called just before the launcher starts.
func Start() Meter {
	var before Usage
	if hasReapedChildren() {
		before, _ = usageOfChildren(os.Getpid())
	}
	return Meter{fileClockAfter(stampAtStart), before}
}

// hasReapedChildren spares the first launch a file for each thread.
func hasReapedChildren() bool {
	var children unix.Rusage
	return unix.Getrusage(unix.RUSAGE_CHILDREN, &children) != nil || children != unix.Rusage{}
}

// Read returns the account up to now.
func (m Meter) Read() Account {
	account := Account{Started: m.started, Asked: time.Now(), LauncherOn: ranks.Identity()}
	if usage, known := usageOfChildren(os.Getpid()); known {
		account.Reaped = new(usage.minus(m.before))
	}
	return account
}

// fileClock returns the stamp that a file gets now, which lags time.Now by some milliseconds.
// A new pipe shows it. Since Linux 6.13 it can be ahead of the coarse clock.
func fileClock() time.Time {
	var now unix.Stat_t
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now.Ctim) // for a process that may open no more files
	var ends [2]int
	if unix.Pipe2(ends[:], unix.O_CLOEXEC) == nil {
		_ = unix.Fstat(ends[0], &now)
		_, _ = unix.Close(ends[0]), unix.Close(ends[1])
	}
	return time.Unix(now.Ctim.Unix())
}

var stampAtStart = fileClock()

// fileClockAfter waits until fileClock has moved on from a stamp. Until then, an input file
// that was written just before would have the same stamp as one that the job writes.
func fileClockAfter(stamp time.Time) time.Time {
	const longestTick = 20 * time.Millisecond
	for began := time.Now(); fileClock().Equal(stamp) && time.Since(began) < longestTick; {
		_ = unix.Nanosleep(&unix.Timespec{Nsec: 100e3}, nil)
	}
	return fileClock()
}

// maxQuestionDelay is how long a question may take to reach a node.
const maxQuestionDelay = 5 * time.Second

// clockLead estimates how far this node's clock is ahead of the launcher's. It errs low, so that the attempt seems longer.
func (a Account) clockLead(now time.Time) time.Duration {
	lead := now.Sub(a.Asked)
	switch {
	case lead < 0:
		return lead - time.Second
	case lead > maxQuestionDelay && a.LauncherOn != ranks.Identity():
		return lead - maxQuestionDelay
	}
	return 0
}
