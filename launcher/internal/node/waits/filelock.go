package waits

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
)

// Lock is a lock on a file, held or wanted.
type Lock struct {
	Path string
	// Inode is zero where the kernel does not show it.
	Inode uint64 `json:",omitempty"`
	// Flock is set for a lock of flock(), which locks of fcntl() do not get in the way of.
	Flock     bool `json:",omitempty"`
	Exclusive bool `json:",omitempty"`
	// First and Last are bytes of the file.
	First, Last int64
}

// blocks reports whether the two locks cannot be held together, if they are on the same file.
func (l Lock) blocks(other Lock) bool {
	return l.Flock == other.Flock && (l.Exclusive || other.Exclusive) && l.First <= other.Last && other.First <= l.Last
}

// LockRequest is a lock whose holder was not found on the node that waits for it.
type LockRequest struct {
	Lock
	// Untimed is set if the wait has no end but the lock.
	Untimed bool `json:",omitempty"`
}

// waitsFor reports whether a lock of another node is in the way of the request.
func (r LockRequest) waitsFor(held Lock) bool {
	// Nodes have files of their own under the same path, as in /tmp.
	sameFile := held.Path == r.Path && (held.Inode == r.Inode || r.Inode == 0)
	return sameFile && held.blocks(r.Lock)
}

// listedLock is a line of /proc/locks, or of a descriptor's fdinfo.
type listedLock struct {
	Lock
	device string
	// pid took the lock, and may have ended since. It is not positive if it is unknown.
	pid int
	// ofProcess is set for a POSIX lock, which never gets in the way of the process that holds it.
	ofProcess bool
}

// parseLock reads "1: POSIX ADVISORY WRITE 812 fd:01:4711 0 EOF". It skips leases, and locks that are only wanted.
func parseLock(line string) (listedLock, bool) {
	fields := strings.Fields(line)
	if len(fields) != 8 || !slices.Contains([]string{"POSIX", "OFDLCK", "FLOCK"}, fields[1]) {
		return listedLock{}, false
	}
	lock := listedLock{ofProcess: fields[1] == "POSIX"}
	lock.Flock, lock.Exclusive, lock.Last = fields[1] == "FLOCK", fields[3] == "WRITE", math.MaxInt64
	lock.pid, _ = strconv.Atoi(fields[4])
	colon := strings.LastIndex(fields[5], ":")
	lock.device = fields[5][:max(colon, 0)]
	lock.Inode, _ = strconv.ParseUint(fields[5][colon+1:], 10, 64)
	lock.First, _ = strconv.ParseInt(fields[6], 10, 64)
	if last, err := strconv.ParseInt(fields[7], 10, 64); err == nil {
		lock.Last = last
	}
	return lock, true
}

func parseLocks(lines []string) []listedLock {
	var locks []listedLock
	for _, line := range lines {
		if lock, isHeld := parseLock(line); isHeld {
			locks = append(locks, lock)
		}
	}
	return locks
}

// wantedLock is what a call asks for.
type wantedLock struct {
	listedLock
	descriptor int
}

// lockWantedBy reads a call of flock or fcntl, and reports whether it asks for a lock.
func lockWantedBy(c call) (wantedLock, bool) {
	d := c.descriptor()
	wanted := wantedLock{descriptor: d.Number}
	wanted.Path, wanted.Inode, wanted.Last = d.Target, uint64(infoNumber(d, "ino")), math.MaxInt64
	wanted.device = mountWithID(c.tid, infoNumber(d, "mnt_id")).device
	if c.kind == flockCall {
		wanted.Flock, wanted.Exclusive = true, c.integer(1)&unix.LOCK_EX != 0
		return wanted, c.integer(1)&unix.LOCK_UN == 0
	}
	var request struct {
		Type, Whence  int16
		_             int32
		Start, Length int64
	}
	command := c.integer(1)
	wanted.ofProcess = command == unix.F_SETLK || command == unix.F_SETLKW
	if !wanted.ofProcess && command != unix.F_OFD_SETLK && command != unix.F_OFD_SETLKW || !c.read(c.arguments[2], &request) {
		return wanted, false
	}
	wanted.Exclusive = request.Type == unix.F_WRLCK
	if request.Whence == unix.SEEK_CUR {
		request.Start += infoNumber(d, "pos")
	}
	// A range that counts from the end is taken for the whole file, whose size only its server knows.
	if request.Whence != unix.SEEK_END && request.Length >= 0 {
		wanted.First = request.Start
		if request.Length > 0 {
			wanted.Last = request.Start + request.Length - 1
		}
	}
	return wanted, request.Type != unix.F_UNLCK
}

func infoNumber(d proc.Descriptor, field string) int64 {
	number, _ := strconv.ParseInt(strings.Join(d.Info(field), ""), 10, 64)
	return number
}

// lockWait describes the wait for a lock on a file. It is untimed if the thread sleeps in the call.
func (f *family) lockWait(t *thread, wanted wantedLock, untimed bool) cause {
	untimed = untimed && !t.process.mayRingAlarm()
	found := cause{kind: job.WaitLock, target: evidence.Target{Kind: evidence.ForFileLock, Name: shortPath(t.PID, wanted.Path)}}
	holders := f.node.lockHolders(t.process.PID, wanted)
	if len(holders) == 0 {
		found.lock = &LockRequest{wanted.Lock, untimed}
		return found
	}
	var ranks []int
	for _, pid := range holders {
		rank, isRank := f.node.rankAbove(pid)
		if isRank && rank.PID != f.rank.PID {
			ranks = append(ranks, rank.Number)
		}
	}
	found.ranks = nodeset.Of(ranks...)
	found.needsThem = untimed && len(ranks) > 0 && !slices.ContainsFunc(ranks, func(number int) bool {
		rank := f.node.rankNumbered(number)
		return !slices.Contains(holders, rank.PID) || !f.node.newFamily(rank).actsAlone()
	})
	if found.ranks.Len() > 1 {
		found.target.By = evidence.Actor{Kind: evidence.ByRanks, Ranks: found.ranks}
	} else {
		found = f.withOtherEnd(found, t, holders[0])
	}
	if untimed {
		found.needs = [][]*thread{f.wakers(t, holders...)}
	}
	return found
}

// lockHolders returns the processes that hold a lock which is in the way of the wanted one, oldest first.
func (n *node) lockHolders(waiter int, wanted wantedLock) []int {
	inTheWay := func(held listedLock) bool {
		ownLock := wanted.ofProcess && held.ofProcess && held.pid == waiter
		return held.blocks(wanted.Lock) && (wanted.Inode == 0 || held.Inode == wanted.Inode) && !ownLock
	}
	// A lock stays with its descriptor, also where the process that took it has ended, as in a shell's "flock 9".
	holders := n.holders(wanted.Path, func(d proc.Descriptor) bool {
		ownDescriptor := d.PID == waiter && d.Number == wanted.descriptor && !wanted.ofProcess
		return !ownDescriptor && slices.ContainsFunc(parseLocks(d.Info("lock")), inTheWay)
	})
	// Only the list of all locks shows those of other users, and those taken under another name of the file.
	for _, held := range n.locks() {
		_, alive := n.table().ByPID[held.pid]
		sameFile := held.Inode == wanted.Inode && held.device == wanted.device
		if alive && sameFile && inTheWay(held) && held.pid != waiter && !slices.Contains(holders, held.pid) {
			holders = append(holders, held.pid)
		}
	}
	return holders
}

// HeldLock is a lock that a rank or one of its children holds, for which ranks of other nodes may wait.
type HeldLock struct {
	Lock
	Rank int
	// Alone is set if the lock is released only when the rank itself goes on.
	Alone bool `json:",omitempty"`
}

// maxHeldLocks bounds the locks that are reported of one rank.
const maxHeldLocks = 16

func (f *family) heldLocks() []HeldLock {
	if len(f.node.locks()) == 0 {
		return nil
	}
	var held []HeldLock
	for _, each := range distinctLocks(f.descriptors(), maxHeldLocks) {
		held = append(held, HeldLock{each.Lock, f.rank.Number, each.pid == f.rank.PID && f.actsAlone()})
	}
	return held
}

// OutsidersLock is a lock that a process holds which is neither a rank nor below one.
type OutsidersLock struct {
	Lock
	Holder evidence.Actor
}

// maxOutsidersLocks bounds those that are reported of one node.
const maxOutsidersLocks = 64

// outsidersLocks returns the locks of the user's other processes, each under its oldest holder.
func (n *node) outsidersLocks() []OutsidersLock {
	if len(n.locks()) == 0 {
		return nil
	}
	own := proc.Own().ByPID
	var descriptors []proc.Descriptor
	for _, process := range slices.SortedFunc(maps.Values(own), oldestFirst) {
		if _, isRank := n.rankAbove(process.PID); !isRank {
			descriptors = append(descriptors, proc.Descriptors(process.PID)...)
		}
	}
	var held []OutsidersLock
	for _, each := range distinctLocks(descriptors, maxOutsidersLocks) {
		held = append(held, OutsidersLock{each.Lock, outsiderActor(own[each.pid])})
	}
	return held
}

// distinctLocks returns the first locks on files that are held through some descriptors. Each has the pid of the first that holds it.
func distinctLocks(descriptors []proc.Descriptor, most int) []listedLock {
	var locks []listedLock
	for _, d := range descriptors {
		if !strings.HasPrefix(d.Target, "/") || strings.HasPrefix(d.Target, "/dev/") {
			continue
		}
		for _, lock := range parseLocks(d.Info("lock")) {
			lock.Path, lock.pid = d.Target, d.PID
			seen := slices.ContainsFunc(locks, func(other listedLock) bool { return other.Lock == lock.Lock })
			if !seen && len(locks) < most {
				locks = append(locks, lock)
			}
		}
	}
	return locks
}
