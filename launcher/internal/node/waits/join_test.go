package waits

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/report/phrase"
)

func waitOf(rank int, kind job.WaitKind, target evidence.Target) Wait {
	return Wait{Wait: evidence.Wait{Ranks: nodeset.Of(rank), Kind: kind}, Chain: []evidence.Target{target}}
}

func brief(waits []evidence.Wait) (lines []string) {
	for _, wait := range waits {
		lines = append(lines, fmt.Sprintf("%s: %s [%s] %v", wait.Ranks, phrase.Target(wait.Target), wait.For, wait.NeedsThem))
	}
	return lines
}

func TestALockIsFollowedToAnotherNode(t *testing.T) {
	wanted := Lock{Path: "/work/mesh.lock", Inode: 7, First: 10, Last: 19}
	const unknown = "0: mesh.lock, held by a process on another node or out of sight [] false"
	for name, c := range map[string]struct {
		change func(*HeldLock)
		want   string
	}{
		"held by the rank":              {func(*HeldLock) {}, "0: mesh.lock, held by rank 5 [5] true"},
		"held by its child":             {func(h *HeldLock) { h.Alone = false }, "0: mesh.lock, held by rank 5 [5] false"},
		"other bytes":                   {func(h *HeldLock) { h.First = 20 }, unknown},
		"only for reading":              {func(h *HeldLock) { h.Exclusive = false }, unknown},
		"another sort of lock":          {func(h *HeldLock) { h.Flock = true }, unknown},
		"a local file of the same name": {func(h *HeldLock) { h.Inode = 8 }, unknown},
	} {
		held := HeldLock{Lock{Path: wanted.Path, Inode: 7, Exclusive: true, First: 19, Last: 99}, 5, true}
		c.change(&held)
		wait := waitOf(0, job.WaitLock, evidence.Target{Kind: evidence.ForFileLock, Name: "mesh.lock"})
		wait.Lock = &LockRequest{wanted, true}
		got := brief(Join(map[string]Facts{"n1": {Waits: []Wait{wait}}, "n2": {Locks: []HeldLock{held}}}))
		if diff := cmp.Diff([]string{c.want}, got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestALockIsFollowedToAProcessOnAnotherNodeThatIsNoRank(t *testing.T) {
	folder, _ := filepath.EvalSymlinks(t.TempDir())
	file, err := os.Create(filepath.Join(folder, "mesh.lock"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	var status unix.Stat_t
	if err := errors.Join(unix.Flock(int(file.Fd()), unix.LOCK_SH), unix.Fstat(int(file.Fd()), &status)); err != nil {
		t.Fatal(err)
	}
	holder := proc.Own().ByPID[os.Getpid()]
	asOutsider := Inspect(t.Context(), nil, Options{})
	if locks := newNode([]Rank{{Process: holder}}, Options{}).outsidersLocks(); slices.ContainsFunc(locks, func(l OutsidersLock) bool { return l.Path == file.Name() }) {
		t.Errorf("a rank's lock is among %v", locks)
	}

	const unknown = "a process on another node or out of sight"
	for name, c := range map[string]struct {
		change func(*Lock)
		want   string
	}{
		"in the way":                    {func(*Lock) {}, fmt.Sprintf("pid %d (%s) on n2", holder.PID, holder.Name)},
		"both only read":                {func(l *Lock) { l.Exclusive = false }, unknown},
		"a local file of the same name": {func(l *Lock) { l.Inode++ }, unknown},
	} {
		wait := waitOf(0, job.WaitLock, evidence.Target{Kind: evidence.ForFileLock, Name: "mesh.lock"})
		wait.Lock = &LockRequest{Lock{Path: file.Name(), Inode: status.Ino, Flock: true, Exclusive: true, Last: math.MaxInt64}, true}
		c.change(&wait.Lock.Lock)
		got := brief(Join(map[string]Facts{"n1": {Waits: []Wait{wait}}, "n2": asOutsider}))
		if diff := cmp.Diff([]string{"0: mesh.lock, held by " + c.want + " [] false"}, got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestAConnectionIsFollowedToAnotherNode(t *testing.T) {
	var waits []Wait
	for rank, peer := range []string{"10.0.0.2:80", "10.0.0.2:80", "10.0.0.2:22", "10.9.9.9:80"} {
		wait := waitOf(rank, job.WaitSocket, evidence.Target{Kind: evidence.ForConnection, Name: peer})
		wait.Peer = netip.MustParseAddrPort(peer)
		waits = append(waits, wait)
	}
	server := Facts{Addresses: []netip.Addr{netip.MustParseAddr("10.0.0.2")}, Ports: map[int][]uint16{4: {1024}, 5: {80}}}
	want := []string{"0-1: a connection to 10.0.0.2:80, served by rank 5 on n2 [5] false", "2: a connection to 10.0.0.2:22 on n2 [] false", "3: a connection to 10.9.9.9:80 [] false"}
	if diff := cmp.Diff(want, brief(Join(map[string]Facts{"n1": {Waits: waits}, "n2": server}))); diff != "" {
		t.Error(diff)
	}
}

func TestThousandsOfRanksThatWaitAlikeShareOneEntry(t *testing.T) {
	byNode := map[string]Facts{}
	for rank := range 4000 {
		node := fmt.Sprint("n", rank/8)
		wait := waitOf(rank, job.WaitChild, evidence.Target{Kind: evidence.ForChild, By: evidence.Actor{Kind: evidence.ByChild, ID: 100 + rank}})
		wait.Hopeless = rank == 17
		byNode[node] = Facts{Waits: append(byNode[node].Waits, wait)}
	}
	if diff := cmp.Diff([]string{"0-16,18-3999: a child [] false", "17: child 117 [] false"}, brief(Join(byNode))); diff != "" {
		t.Error(diff)
	}
}
