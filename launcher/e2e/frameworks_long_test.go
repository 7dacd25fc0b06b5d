//go:build long

package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/testkit/rig"
	"rankwatch.example/rankwatch/launcher/internal/testkit/testlab"
)

// A start is one way to start a program of testdata/frameworks. Its line has RW for rankwatch.
type start struct {
	name, line string
	ranks      int
	cluster    bool
	// frameworks is set for the environment that has Lightning, Accelerate, JAX and an older PyTorch.
	frameworks bool
}

const threeNodes = "salloc -N3 RW srun "

var (
	torchrun      = start{name: "torchrun", ranks: 3, line: "RW torchrun --standalone --nproc-per-node 3 ddp.py"}
	torchrunNodes = start{
		name: "torchrun-3-nodes", ranks: 3, cluster: true,
		line: threeNodes + "bash -c 'exec torchrun --nnodes 3 --node-rank $SLURM_PROCID --master-addr n1 \"$@\"' - ddp.py",
	}
	srunPython    = start{name: "srun-python", ranks: 3, cluster: true, line: threeNodes + "python ddp.py"}
	spawn         = start{name: "spawn", ranks: 2, line: "SPAWN=2 RW python ddp.py"}
	spawnOlder    = start{name: "spawn-older", ranks: 3, frameworks: true, line: "SPAWN=3 RW python ddp.py"}
	spawnNodes    = start{name: "spawn-2-nodes", ranks: 4, cluster: true, line: "SPAWN=2 salloc -N2 RW srun python ddp.py"}
	lightning     = start{name: "lightning", ranks: 3, frameworks: true, line: "DEVICES=3 RW python fit.py"}
	lightningFork = start{name: "lightning-spawn", ranks: 2, frameworks: true, line: "DEVICES=2 STRATEGY=ddp_spawn RW python fit.py"}
	lightningSrun = start{
		name: "lightning-3-nodes", ranks: 3, cluster: true, frameworks: true,
		// Lightning ignores Slurm in a job that has salloc's default name.
		line: "DEVICES=1 NODES=3 salloc -N3 --job-name fit RW srun --ntasks-per-node 1 python fit.py",
	}
	accelerate = start{
		name: "accelerate", ranks: 2, frameworks: true,
		line: "RW accelerate launch --multi_gpu --num_processes 2 --main_process_port $MASTER_PORT accelerated.py",
	}
	jaxMpirun = start{name: "jax", ranks: 2, frameworks: true, line: "RW mpirun.openmpi --oversubscribe -np 2 python psum.py"}
	jaxSrun   = start{name: "jax-3-nodes", ranks: 3, cluster: true, frameworks: true, line: threeNodes + "python psum.py"}
)

// A frameworkJob has one rank do something that testdata/frameworks/plant.py names.
type frameworkJob struct {
	start
	what string
	rank int
}

var hungFrameworkJobs = []frameworkJob{
	{torchrun, "never-joins", 1}, {torchrun, "stuck", 2}, {torchrun, "loader-stuck", 1}, {torchrun, "extra-barrier", 0},
	{torchrun, "fewer-batches", 2}, {torchrun, "own-file-lock", 1},
	{torchrunNodes, "stuck", 1}, {torchrunNodes, "never-joins", 2},
	{srunPython, "never-joins", 2}, {srunPython, "never-joins", 0}, {srunPython, "empty-queue", 0}, {srunPython, "fewer-batches", 1},
	{srunPython, "loader-stuck", 2},
	{spawn, "stuck", 1}, {spawn, "never-joins", 1}, {spawn, "never-joins", 0}, {spawnOlder, "own-lock", 1}, {spawnOlder, "extra-barrier", 2},
	{spawnNodes, "stuck", 2},
	{lightning, "stuck", 2}, {lightning, "own-lock", 0}, {lightning, "logs-alone", 0}, {lightningFork, "stuck", 1},
	{lightningSrun, "empty-queue", 1},
	{accelerate, "stuck", 1}, {accelerate, "never-joins", 0},
	{jaxMpirun, "stuck", 1}, {jaxMpirun, "never-joins", 1}, {jaxSrun, "own-lock", 2},
}

var healthyFrameworkJobs = []frameworkJob{
	{torchrun, "evaluates", 0}, {torchrun, "backs-off", 1}, {torchrun, "loader-decodes", 2}, {torchrun, "saves", 0},
	{torchrunNodes, "joins-after-work", 1}, {torchrunNodes, "runs-a-tool", 0},
	{srunPython, "joins-after-sleep", 2}, {srunPython, "joins-after-work", 0}, {srunPython, "awaits-a-thread", 1},
	{spawn, "joins-after-sleep", 0}, {spawn, "evaluates", 1}, {spawnOlder, "runs-a-tool", 2}, {spawnNodes, "saves", 3},
	{lightning, "evaluates", 0}, {lightning, "backs-off", 2}, {lightningFork, "saves", 0}, {lightningSrun, "awaits-a-thread", 0},
	{accelerate, "evaluates", 0}, {accelerate, "joins-after-sleep", 1},
	{jaxMpirun, "evaluates", 1}, {jaxMpirun, "joins-after-sleep", 0}, {jaxSrun, "backs-off", 2},
}

func (j frameworkJob) String() string { return fmt.Sprintf("%s,%s,%d", j.name, j.what, j.rank) }

// onlyLikely is for a wait in Python that something else could end: under JAX a compiled thread that calls
// back into Python, and under Lightning with Slurm its handler for SIGUSR1.
func (j frameworkJob) onlyLikely() bool {
	waitsInPython := j.what == "stuck" || j.what == "own-lock" || j.what == "empty-queue"
	return waitsInPython && (strings.HasPrefix(j.name, "jax") || j.name == lightningSrun.name)
}

// run uses rankwatch's defaults, but for a shorter wait and no retry.
func (j frameworkJob) run(t *testing.T) (*rig.Session, *rig.Job) {
	var s *rig.Session
	if j.cluster {
		s = rig.Cluster(t, 3)
		s.Env = append(s.Env, "MASTER_ADDR=n1", "MASTER_PORT=29500", "GLOO_SOCKET_IFNAME=eth0")
	} else {
		s = rig.Local(t)
		s.Env = append(s.Env, "MASTER_ADDR=127.0.0.1", "MASTER_PORT="+unusedPort(t), "GLOO_SOCKET_IFNAME=lo")
	}
	useTorch(s)
	if j.frameworks {
		s.Prepend(filepath.Dir(testlab.Need(t, testlab.Tools("frameworks", "bin", "python"))))
	}
	for _, name := range []string{"plant.py", "ddp.py", "fit.py", "accelerated.py", "psum.py"} {
		s.Copy("testdata/frameworks/" + name)
	}
	// A hang that rankwatch leaves alone ends with SIGTERM's status.
	watch := "timeout --foreground --preserve-status 200 rankwatch run --hang-after 5s --retries 0"
	if j.onlyLikely() {
		watch += " --end-on likely"
	}
	line := strings.Replace(j.line, "RW", watch+" --", 1)
	return s, s.Shell(fmt.Sprint(line, " ", j.what, " ", j.rank))
}

func unusedPort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

// Select rows with, for example, -run 'TestAccuracyTorch/hung,spawn,'.
func TestAccuracyTorch(t *testing.T) {
	var hung, ended, named, healthy, finished int
	for _, job := range hungFrameworkJobs {
		t.Run("hung,"+job.String(), func(t *testing.T) {
			hung++
			s, run := job.run(t)
			run.Exits(124)
			ended++
			found := s.Record("").Attempts[0].Diagnosis
			if found.Suspects.String() != strconv.Itoa(job.rank) || int(found.WorldSize) != job.ranks {
				t.Fatalf("the suspects are %q of %v ranks:\n%s", found.Suspects, found.WorldSize, run.Stderr.String())
			}
			named++
		})
	}
	for _, job := range healthyFrameworkJobs {
		t.Run("healthy,"+job.String(), func(t *testing.T) {
			healthy++
			_, run := job.run(t)
			run.Exits(0).Says("finished")
			finished++
		})
	}
	fmt.Fprintf(os.Stdout, "\nOf %d hung jobs, %d were ended, and %d of those named the planted rank and no other. Of %d healthy jobs, %d finished.\n\n",
		hung, ended, named, healthy, finished)
}

func TestTorchrunRestartsTheWorkersThatWereStuck(t *testing.T) {
	// With the store that torchrun shares by default, restarted Gloo ranks may read the addresses of the dead ones.
	restarting := start{line: "TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1 RW torchrun --standalone --max-restarts 1 --nproc-per-node 2 ddp.py"}
	_, run := frameworkJob{restarting, "stuck-once", 1}.run(t)
	run.Exits(0).Says("suspect: rank 1", "finished")
}

func TestARankWhoseTriesToConnectKeepFailingIsAProvenHang(t *testing.T) {
	s, run := frameworkJob{srunPython, "wrong-port", 2}.run(t)
	run.Exits(124).Says("0-2 in init_process_group")
	attempt := s.Record("").Attempts[0]
	equal(t, "the certainty", string(attempt.Certainty), "proven")
	equal(t, "it was watched for longer than PyTorch pauses", attempt.Seconds > 90, true)
}

func TestAStuckLoaderWorkersLineIsInTheReport(t *testing.T) {
	_, run := frameworkJob{spawn, "loader-stuck", 1}.run(t)
	run.Exits(124).Says("suspect: rank 1", `wait_for_shard at plant.py:\d+`)
}

func TestAnOlderPyTorchWarnsOfNoVariable(t *testing.T) {
	_, run := frameworkJob{spawnOlder, "evaluates", -1}.run(t)
	run.Exits(0).Says("finished").Lacks("deprecated", "rankwatch:")
}

// On NCCL each rank asks the store once a second, so the client here stands for some thousands of ranks.
func TestABusyStoreInRankZeroHidesNoHang(t *testing.T) {
	s, port := rig.Local(t), unusedPort(t)
	useTorch(s)
	s.Copy("testdata/frameworks/plant.py")
	s.Copy("testdata/frameworks/ddp.py")
	s.Env = append(s.Env, "MASTER_ADDR=127.0.0.1", "MASTER_PORT="+port, "GLOO_SOCKET_IFNAME=lo", "SPAWN=2")
	client := s.Start("python", "-uc", `import sys, time, torch.distributed
store = torch.distributed.TCPStore("127.0.0.1", int(sys.argv[1]))
print("asking")
while not store.check(["exception_dump"] * 20): time.sleep(0.0002)`, port)
	job := s.Start("rankwatch", "run", "--hang-after", "5s", "--retries", "0", "--", "python", "ddp.py", "stuck", "1")
	client.Await("asking")
	job.Await("suspect: rank 1")
	equal(t, "the client has ended", client.Ended(), false)
	job.Exits(124)
	client.Wait()
}

const (
	engine   = "python engine.py engine"
	trainers = "torchrun --standalone --nproc-per-node 2 engine.py trainer"
)

func useEngine(s *rig.Session, nic string) {
	s.Env = append(s.Env, "GLOO_SOCKET_IFNAME="+nic)
	useTorch(s)
	s.Copy("testdata/frameworks/engine.py")
}

func trainersAreKept(s *rig.Session, launch ...string) {
	job := s.Start(append([]string{"rankwatch", "run", "--hang-after=5s", "--retries=0", "--"}, launch...)...)
	job.Await("(?s)another PyTorch program.*the job runs on|ending attempt")
	s.Write("enough", "")
	job.Exits(0).Says("stacks from 2 of 2 ranks")
}

func TestRanksThatAwaitAnEngineOutsideTheJobAreKept(t *testing.T) {
	s := rig.Local(t)
	useEngine(s, "lo")
	outside := s.Start("bash", "-c", engine)
	trainersAreKept(s, "bash", "-c", trainers)
	outside.Exits(0)
}

func TestRanksThatAwaitAnEngineOnAnotherNodeAreKept(t *testing.T) {
	s := rig.Cluster(t, 2)
	useEngine(s, "eth0")
	trainersAreKept(s, "srun", "-N2", "bash", "-c", "if [ $SLURM_PROCID = 0 ]; then "+trainers+"; else "+engine+"; fi")
}
