package ranks

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/node/network"
)

// nodeOf reads a process tree, one process a line, indented by tabs. Pids count from 1. Each process has the
// variables of its parent and its own, and may have marks: "*" communicates, "+" has a process group, "store" serves
// the rendezvous, "awaited" is joined by its parent, "fork" has run no program of its own, "hidden" hides its variables,
// "titled" is Python with a title, "shares" has shared memory, and ">" and "<" connect to and from another node.
func nodeOf(tree string) Node {
	var processes []proc.Process
	envs, args, marks, parents := map[int]job.Env{}, map[int][]string{}, map[int][]string{}, []int{0}
	for line := range strings.Lines(strings.TrimSpace(tree)) {
		depth, pid := strings.Count(line, "\t"), len(processes)+1
		for _, word := range strings.Fields(line) {
			if slices.Contains([]string{"*", "+", "store", "awaited", "fork", "hidden", "titled", "shares", ">", "<"}, word) {
				marks[pid] = append(marks[pid], word)
			} else if !strings.Contains(word, "=") {
				args[pid] = append(args[pid], word)
			}
		}
		processes = append(processes, proc.Process{PID: pid, Parent: parents[depth], Name: args[pid][0], OnlyForked: slices.Contains(marks[pid], "fork")})
		envs[pid] = job.ParseEnv(append(envs[parents[depth]].Entries(), strings.Fields(line)...))
		parents = append(parents[:depth+1], pid)
	}
	marked := func(pid int, mark string) bool { return slices.Contains(marks[pid], mark) }
	here, there := netip.MustParseAddrPort("10.0.0.1:29500"), netip.MustParseAddrPort("10.0.0.2:40000")
	return Node{
		Identity: "here", Table: proc.NewTable(processes),
		Environ: func(pid int) (job.Env, bool) {
			if marked(pid, "hidden") || marked(pid, "titled") {
				return job.Env{}, false
			}
			return maps.Clone(envs[pid]), true
		},
		CurrentEnviron: func(pid int) job.Env {
			if marked(pid, "hidden") {
				return nil
			}
			return maps.Clone(envs[pid])
		},
		Executable:   func(pid int) string { return map[bool]string{true: "/usr/bin/python3"}[marked(pid, "titled")] },
		Args:         func(pid int) []string { return args[pid] },
		Communicates: func(pid int) bool { return marked(pid, "*") },
		LoadsMPI:     func(pid int) bool { return marked(pid, "*") },
		SharesMemory: func(pid int) bool { return marked(pid, "shares") },
		ThreadNames: func(pid int) (names []string) {
			for _, mark := range marks[pid] {
				names = append(names, map[string]string{"+": "gloo_tcp_loop", "store": "pt_tcpstore_uv"}[mark])
			}
			return names
		},
		Started: func(_ int, children []proc.Process) (started Started) {
			for _, child := range children {
				if marked(child.PID, "awaited") {
					started.InOrder, started.Awaited = append(started.InOrder, child.PID), append(started.Awaited, child.PID)
				}
			}
			return started
		},
		Connections: func(pid int) []network.Connection {
			switch {
			case marked(pid, "<"):
				return []network.Connection{{Inode: 1, Local: here, Listening: true}, {Inode: 2, Local: here, Remote: there}}
			case marked(pid, ">"):
				return []network.Connection{{Inode: 3, Local: here, Remote: there}}
			}
			return nil
		},
	}
}

func TestRanksAreToldFromWhatSurroundsThem(t *testing.T) {
	marked := Target{Mark: "m.7"}
	for name, c := range map[string]struct {
		target     Target
		tree, want string
	}{
		"torchrun under srun": {marked, `
bash RANKWATCH_MARK=m.7 SLURM_PROCID=1 SLURM_STEP_ID=0
	pt_elastic
		python RANK=2 *
			pt_data_worker *
		python RANK=3 *`, "2:3 3:5"},
		"a shell, a monitor and a Python driver": {marked, `
orted OMPI_MCA_rankwatch_mark=m.7 SLURM_PROCID=1 SLURM_STEP_ID=0
	bash OMPI_COMM_WORLD_RANK=4
		nvidia-smi
		python driver.py
			app *`, "4:5"},
		"programs whose names are like a launcher's": {marked, `
hydra_pmi_proxy RANKWATCH_MARK=m.7 PMI_RANK=7 *
	flux PMI_RANK=0 *
	python hydra_train.py PMI_RANK=1 *
	python mpirun_worker.py PMI_RANK=2 *`, "0:2 1:3 2:4"},
		"titled ranks under torchrun": {marked, `
python torchrun RANKWATCH_MARK=m.7
	trainer RANK=0 WORLD_SIZE=2 titled
	python RANK=1 WORLD_SIZE=2 * +`, "0:2 1:3"},
		"a titled parent, and a titled worker that has set RANK": {marked, `
bash RANKWATCH_MARK=m.7
	main titled
		python worker * + awaited
		worker RANK=1 WORLD_SIZE=2 titled * + awaited`, "0:3 1:4"},
		"titled workers of a daemon or a script, and an engine beside them": {marked, `
raylet RANKWATCH_MARK=m.7 WORLD_SIZE=2
	trainer RANK=0 titled +
	bind.sh
		trainer RANK=1 titled +
	engine titled +`, "0:2 1:4"},
		"a titled task that is also a world of its own": {marked, `
bash RANKWATCH_MARK=m.7 SLURM_STEP_ID=0 SLURM_NTASKS=2
	simulator SLURM_PROCID=0
	learner SLURM_PROCID=1 RANK=0 WORLD_SIZE=1 titled +`, "0:2 1:3"},
		"an MPI rank that is also a world of its own": {marked, `
mpirun RANKWATCH_MARK=m.7 PMI_SIZE=2
	simulator PMI_RANK=0 *
	learner PMI_RANK=1 RANK=0 WORLD_SIZE=1 *`, "0:2 1:3"},
		"a helper that a rank has left in the background, after it set RANK": {marked, `
python RANKWATCH_MARK=m.7 SLURM_PROCID=3 SLURM_STEP_ID=0 * +
tensorboard RANKWATCH_MARK=m.7 SLURM_PROCID=3 SLURM_STEP_ID=0 RANK=3`, "3:1"},
		"workers that a shell has numbered, in a larger allocation": {marked, `
mpirun RANKWATCH_MARK=m.7 SLURM_NTASKS=16
	bash OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1 PMIX_RANK=0 WORLD_SIZE=2
		python RANK=0 *
		trainer RANK=1 titled *`, "0:3 1:4"},
		"a launcher of the user's own in each rank of an MPI job": {marked, `
python launch.py RANKWATCH_MARK=m.7 PMI_RANK=3 PMI_SIZE=4 WORLD_SIZE=2
	python RANK=0 * +
	python RANK=1 * +`, "0:2 1:3"},
		"a rank whose child has a group too": {marked, `
python RANKWATCH_MARK=m.7 RANK=3 * +
	python checkpointer * +`, "3:1"},
		"supervisors that have MPI loaded, and do not use it": {marked, `
mpirun RANKWATCH_MARK=m.7
	app PMI_RANK=0 *
		app * fork shares
	python driver.py PMI_RANK=1 *
		profiler *
			app * >
				app * fork >`, "0:3 1:6"},
		"a supervisor that has its launcher's sockets": {marked, `
hydra_pmi_proxy RANKWATCH_MARK=m.7 >
	app PMI_RANK=0 * >
		app * fork <`, "0:3"},
		"ranks with children that have MPI loaded too": {marked, `
mpirun RANKWATCH_MARK=m.7
	app PMI_RANK=0 * shares
		uploader * >
	app PMI_RANK=1 *
		mesher *
	app PMI_RANK=2 *
		app * fork >
		app * fork
	python PMI_RANK=3 *
		python * >`, "0:2 1:4 2:6 3:9"},
		"a copy of the rank that has lost its parent": {marked, `
app RANKWATCH_MARK=m.7 PMI_RANK=1 * fork
app RANKWATCH_MARK=m.7 PMI_RANK=1 *`, "1:2"},
		"a shell whose program has not started": {marked, "bash SLURM_RANKWATCH_MARK=m.7 PMI_RANK=0", "0:1"},
		"another attempt, another job and an agent": {marked, `
app RANKWATCH_MARK=other.7 PMI_RANK=0
app RANKWATCH_MARK=m.7 SLURM_JOB_ID=8 PMI_RANK=0
app RANKWATCH_MARK=m.7 RANKWATCH_BYSTANDER=1 PMI_RANK=0`, ""},
		"a rank variable that the launcher had too": {Target{Mark: "m.", Inherited: job.Env{"RANK": "0"}}, `
mpirun RANKWATCH_MARK=m. RANK=0
	app PMI_RANK=0
	app PMI_RANK=1`, "0:2 1:3"},
		"a batch job that the job submitted": {Target{Mark: "m."}, `
app RANKWATCH_MARK=m. SLURM_JOB_ID=7 PMI_RANK=0
app RANKWATCH_MARK=m. SLURM_JOB_ID=8 ENVIRONMENT=BATCH PMI_RANK=1`, "0:1"},
		"a step": {Target{Steps: []string{"7.1"}}, `
app SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=0
app SLURM_JOB_ID=7 SLURM_STEP_ID=1 SLURM_PROCID=5`, "5:2"},
		"a remote daemon's token": {Target{Tokens: []string{"login:4000"}}, `
hydra_pmi_proxy --control-port login:4001
	app PMI_RANK=0
hydra_pmi_proxy --control-port login:4000
	app PMI_RANK=9`, "9:4"},
		"the launcher's children": {Target{Launcher: proc.Process{PID: 1}, LauncherOn: "here"}, `
python3 -m torch.distributed.run
	python3 RANK=0`, "0:2"},
		"torchrun before it has workers":  {marked, "python3 /bin/torchrun RANKWATCH_MARK=m.7 SLURM_PROCID=1 SLURM_STEP_ID=0", "0:1"},
		"the same pid on another machine": {Target{Launcher: proc.Process{PID: 1}, LauncherOn: "there"}, "app RANK=0", ""},
		"a reused pid":                    {Target{Launcher: proc.Process{PID: 1, Started: 5}, LauncherOn: "here"}, "app RANK=0", ""},
	} {
		var got []string
		for _, rank := range Find(nodeOf(c.tree), c.target).Ranks {
			got = append(got, fmt.Sprintf("%d:%d", rank.Number, rank.PID))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}

func TestARankThatHasYetToExportItsNumberMayBeHidden(t *testing.T) {
	const wrapped = "bash RANKWATCH_MARK=m. PMI_RANK=1\n\tapp RANK=1\n"
	for tree, want := range map[string]bool{wrapped: false, wrapped + "tar RANKWATCH_MARK=m. PMI_RANK=0": true} {
		if got := Find(nodeOf(tree), Target{Mark: "m."}); got.MayHideRanks != want {
			t.Errorf("%q: got %+v", tree, got)
		}
	}
}

func TestAProcessWithoutANumberMayBeARank(t *testing.T) {
	const job = "mpirun RANKWATCH_MARK=m.\n\tapp PMI_RANK=1\n"
	for tree, want := range map[string]bool{
		job + "\tapp hidden":                   true,
		job + "\t\tsudo hidden":                false,
		job + "\tsquashfuse hidden":            false,
		job + "\tpython +":                     true,
		job + "\tmonitor PMI_RANK=1 titled":    false,
		job + "\tredis-server titled":          false,
		job + "sshd hidden":                    false,
		"slurmstepd: [7.0]\n\tapp hidden":      true,
		"slurmstepd: [8.0]\n\tstranger hidden": false,
	} {
		if got := Find(nodeOf(tree), Target{Mark: "m.", Steps: []string{"7.0"}}); got.MayHideRanks != want {
			t.Errorf("%q: got %+v", tree, got)
		}
	}
}

func TestAProcessGroupIsTheRanksOrBesideThem(t *testing.T) {
	const job = "torchrun RANKWATCH_MARK=m.\n\tpython RANK=0"
	for tree, want := range map[string]Groups{
		job:                                    {},
		job + " +\n\t\tcheckpointer +":         {InRanks: true},
		job + " +\nstranger +":                 {InRanks: true},
		job + " +\nengine RANKWATCH_MARK=m. +": {InRanks: true, BesideRanks: true},
	} {
		if got := Find(nodeOf(tree), Target{Mark: "m."}).Groups; got != want {
			t.Errorf("%q: got %+v", tree, got)
		}
	}
}

func TestOtherProgramsAreTheProgramsBesideTheRanks(t *testing.T) {
	node := nodeOf(`
mpirun RANKWATCH_MARK=m.
	app PMI_RANK=0 *
		child
			grandchild
mesher RANKWATCH_MARK=m. PMI_RANK=0
stranger`)
	if got := Find(node, Target{Mark: "m."}).OtherPrograms(node); len(got) != 1 || got[0].Name != "mesher" {
		t.Errorf("got %+v", got)
	}
}

func TestABatchScriptIsNotRankZero(t *testing.T) {
	found := Find(nodeOf("bash RANKWATCH_MARK=m. SLURM_PROCID=0\n\tsleep"), Target{Mark: "m."})
	if found.Numbering != NotNumbered || len(found.Ranks) != 1 || found.Ranks[0].Name != "sleep" {
		t.Errorf("got %+v", found)
	}
}

func TestRemoteHost(t *testing.T) {
	for line, want := range map[string]string{
		"ssh -x n2 orted -mca a b":                     "n2 [ssh -x]",
		"ssh -qp 2222 -oA=b -l me n2 \"/b/pmi_proxy\"": "n2 [ssh -qp 2222 -oA=b -l me]",
		"ssh -N -L 1:a:2 archive":                      " []",
		"ssh archive rsync --server":                   " []",
		"ssh -V":                                       " []",
	} {
		if host, shell := RemoteHost("ssh", strings.Fields(line)); fmt.Sprint(host, " ", shell) != want {
			t.Errorf("%s: got %s %v", line, host, shell)
		}
	}
}

func TestOnlyTheNodesOwnSilenceMeansThatItIsDown(t *testing.T) {
	for message, want := range map[string]bool{
		"srun: error: Task launch for StepId=3.3 failed on node n2: Communication connection failure": true,
		"ssh: connect to host n2 port 22: No route to host":                                           true,
		"srun: error: Unable to confirm allocation for job 3: Socket timed out on send/recv":          false,
		"me@n2: Permission denied (publickey).":                                                       false,
	} {
		if MeansNodeDown(message) != want {
			t.Errorf("%s: want %v", message, want)
		}
	}
}
