//go:build long

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/model/record"
	"rankwatch.example/rankwatch/launcher/internal/report/store"
	"rankwatch.example/rankwatch/launcher/internal/testkit/rig"
	"rankwatch.example/rankwatch/launcher/internal/testkit/testlab"
)

// threeNFSClients starts a script in the kernel lab. `on CLIENT LINE` then runs a line in that client's view of one home folder.
// Each client has a network and a name of its own, and trusts its cache for longer than the test takes.
const threeNFSClients = `#!/bin/sh -e
export HOME=/tmp/home PATH=$PWD/bin:$PATH
modprobe -a nfsd nfsv4 veth
mkdir /tmp/export /tmp/home
mount -t tmpfs -o uid=65534,mode=755 export /tmp/export
mount -t tmpfs state /var/lib/nfs
mkdir /var/lib/nfs/v4recovery
touch /var/lib/nfs/etab /var/lib/nfs/rmtab
mount -t nfsd nfsd /proc/fs/nfsd
exportfs -i -o rw,fsid=0,no_subtree_check '*:/tmp/export'
rpc.mountd -N 2 -N 3
rpc.nfsd -N 3 --grace-time 10 4
for n in 1 2 3; do
	mkdir /tmp/client$n
	ip netns add client$n
	ip link add to$n up type veth peer name eth0 netns client$n
	ip address add 10.0.$n.1/24 dev to$n
	nsenter --net=/run/netns/client$n unshare --uts sh -ec "hostname client$n
		ip address add 10.0.$n.2/24 dev eth0
		ip link set eth0 up
		mount -t nfs4 -o nosharecache,actimeo=3600 10.0.$n.1:/ /tmp/client$n"
done
on() {
	unshare --mount sh -ec 'mount --bind /tmp/client$0 $HOME; cd; exec setpriv --reuid 65534 --regid 65534 --clear-groups sh -c "$1"' "$@"
}
`

func TestKernelRunsOnNFSAreRightFromEveryClient(t *testing.T) {
	for _, tool := range []string{"qemu-system-x86_64", "rpc.nfsd"} {
		testlab.Need(t, tool)
	}
	if os.Geteuid() != 0 {
		testlab.Unavailable(t, "scripts/kernel-lab needs root")
	}
	// A job exits with its own id, which tells its report from the others. Client 3 only looks, as a login node does.
	stages := []struct {
		name, script  string
		listed, asked []int
		missing       int
	}{
		{"before any run", ``, nil, []int{1}, 0},
		{"after runs at once", `for id in 1 2 3 4 5 6 7 8; do job $((id % 2 + 1)) $id & done
			for id in 9 10 11 12; do job $((id % 2 + 1)) $id --run-dir=named & done; wait`,
			[]int{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}, []int{1, 2, 9, 10}, 0},
		{"after some are deleted, moved or replaced", `on 1 'rm -r rankwatch-runs/*-job[12]-*'; on 2 'mv rankwatch-runs/*-job3-* moved'; job 2 13 --run-dir=named`,
			[]int{4, 5, 6, 7, 8, 9, 10, 11, 12, 13}, []int{13, 1, 3, 9}, 3},
		{"after their root is deleted", `on 1 'rm -r rankwatch-runs'`, []int{9, 10, 11, 12, 13}, []int{4}, 8},
		{"after their root is made again", `job 2 14 & job 1 15 & wait`, []int{9, 10, 11, 12, 13, 14, 15}, []int{14, 15}, 8},
	}
	script := threeNFSClients + `job() { on $1 "SLURM_JOB_ID=$2 rankwatch run $3 sh -c 'exit $2'" >job-$2 2>&1 || echo "status $?" >>job-$2; }` + "\n"
	for i, stage := range stages {
		script += fmt.Sprintf(`%s
for client in 1 2 3; do
	for id in %s; do on $client "rankwatch report --format json --job $id" >report-%d-$client-$id 2>&1 || true; done
	on $client 'rankwatch runs --json' >runs-%[3]d-$client
done
`, stage.script, strings.Trim(fmt.Sprint(stage.asked), "[]"), i)
	}
	s := rig.Local(t)
	s.Write("try", script)
	guest := exec.Command(filepath.Join(testlab.Root(), "scripts", "kernel-lab"), "-0", "-p", "0", "timeout", "15m", "./try")
	guest.Dir = s.Dir
	if output, err := guest.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}

	for id := 1; id <= 15; id++ {
		said := s.Read(fmt.Sprint("job-", id))
		if !strings.HasSuffix(said, fmt.Sprintln("status", id)) || strings.Contains(said, "cannot") {
			t.Errorf("job %d:\n%s", id, said)
		}
	}
	for i, stage := range stages {
		for client := 1; client <= 3; client++ {
			where := fmt.Sprintf("%s, on client %d", stage.name, client)
			listed, missing := listedJobs(t, s.Read(fmt.Sprintf("runs-%d-%d", i, client)))
			if !slices.Equal(listed, stage.listed) || missing != stage.missing {
				t.Errorf("%s: jobs %v and %d missing, want %v and %d", where, listed, missing, stage.listed, stage.missing)
			}
			for _, id := range stage.asked {
				said := s.Read(fmt.Sprintf("report-%d-%d-%d", i, client, id))
				right := strings.Contains(said, fmt.Sprintf("no run of job %d is recorded", id))
				if slices.Contains(stage.listed, id) {
					var run record.Run
					right = json.Unmarshal([]byte(said), &run) == nil && run.ExitCode != nil && *run.ExitCode == id
				}
				if !right {
					t.Errorf("%s: the report of job %d is %.200q", where, id, said)
				}
			}
		}
	}
}

// listedJobs reads what `runs --json` printed of runs that have all failed.
func listedJobs(t *testing.T, printed string) (ids []int, missing int) {
	t.Helper()
	var list struct {
		Runs    []store.Summary
		Missing int
	}
	equal(t, "the error in "+printed, json.Unmarshal([]byte(printed), &list), nil)
	for _, run := range list.Runs {
		equal(t, "the outcome of job "+run.JobID, run.Outcome, "failed")
		id, _ := strconv.Atoi(run.JobID)
		ids = append(ids, id)
	}
	slices.Sort(ids)
	return ids, list.Missing
}
