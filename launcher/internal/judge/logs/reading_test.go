package logs_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/evidence/logscan"
	"rankwatch.example/rankwatch/launcher/internal/judge/logs"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/report"
)

func watchdog(rank, sequence int, op string) string {
	return fmt.Sprintf("[rank%d]:[E ProcessGroupNCCL.cpp:607] [Rank %d] Watchdog caught collective operation timeout: "+
		"WorkNCCL(SeqNum=%d, OpType=%s, NumelIn=8, NumelOut=8, Timeout(ms)=600000) ran for 600020 milliseconds before timing out.\n",
		rank, rank, sequence, op)
}

func watchdogs(ranks ...int) (text string) {
	for _, rank := range ranks {
		text += watchdog(rank, 50, "ALLREDUCE")
	}
	return text
}

func traceback(prefix, exception string) string {
	return prefix + "Traceback (most recent call last):\n" + prefix + "  File \"train.py\", line 9, in <module>\n" + prefix + exception + "\n"
}

func training(steps int) (text string) {
	for step := range steps {
		text += fmt.Sprintf("step %d loss 0.%d\n", step, 900-step)
	}
	return text
}

func segfault(frames ...string) string {
	text := "[a1:00700] *** Process received signal ***\n[a1:00700] Signal: Segmentation fault (11)\n[a1:00700] [ 0] /lib/libc.so.6(+0x42520)[0x7f01]\n"
	for i, frame := range frames {
		text += fmt.Sprintf("[a1:00700] [%2d] %s[0x7f02]\n", i+1, frame)
	}
	return text + "mpirun noticed that process rank 2 with PID 700 on node a1 exited on signal 11 (Segmentation fault).\n"
}

const (
	peerClosed = "RuntimeError: [../gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.5]:4011"
	retries    = "a1:700:731 [0] transport/net_ib.cc:1295 NCCL WARN NET/IB : Got completion from peer 10.0.0.5<4011> with error 12, opcode 0\n"
	timeLimit  = "slurmstepd: error: *** STEP 5120.0 ON a1 CANCELLED AT 2025-02-03T04:05:06 DUE TO TIME LIMIT ***\n"
	cmaWarning = "[a1:00700] Read -1, expected 65536, errno = 1\n"
	sockets    = "a1:700:731 [0] NCCL INFO Using network Socket\n"
	gpuFull    = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."

	horovodStall = "[1,0]<stderr>:One or more tensors were submitted to be reduced, gathered or broadcasted by subset of ranks\n" +
		"[1,0]<stderr>:Missing ranks:\n[1,0]<stderr>:3: [allreduce.fc.bias]\n"

	ending    = "rankwatch: no output for 5m; the stacks are unchanged; ending attempt 1\n"
	recovered = "rankwatch: attempt 2 succeeded with ucx-tcp: UCX_TLS=tcp\n"

	aborted         = "application called MPI_Abort(MPI_COMM_WORLD, 1) - process 2\n"
	srunSegfault    = "srun: error: a1: task 3: Segmentation fault (core dumped)\n"
	inFabric        = "/lib/libc.so.6(+0x42520)[0x7f01]\n/lib/libfabric.so.1(+0x1)[0x7f02]\n/lib/libmpi.so.12(PMPI_Wait+0x1)[0x7f03]\n"
	stoppedInFabric = "forrtl: error (78): process killed (SIGTERM)\nlibfabric.so.1     00002B0000001000  Unknown     Unknown  Unknown\n"
)

// stories are logs with a known answer. The variants test reuses them.
var stories = []struct {
	name, log string
	class     job.Class
	suspects  string
}{
	{"traceback before timeouts", traceback("[rank2]: ", "KeyError: 'x'") + watchdogs(0, 1, 3), job.Application, "2"},
	{"traceback after timeouts", watchdogs(0, 1, 3) + traceback("[rank2]: ", "KeyError: 'x'"), job.Application, "2"},
	{"traceback with an unknown last line", watchdogs(0, 1) + traceback("[rank2]: ", "hub.NotFound: no such set"), job.Application, "2"},
	{"out of memory after lost peers", traceback("[rank0]: ", peerClosed) + traceback("[rank1]: ", gpuFull), job.OutOfMemory, "1"},
	{"the OOM killer explains what came before", retries + "srun: error: a2: task 5: Out Of Memory\n", job.OutOfMemory, "5"},
	{"a victim's own exception", watchdogs(1) + traceback("[rank1]: ", "RuntimeError: the step could not finish"), job.CollectiveTimeout, ""},
	{"fabric error before timeouts", retries + watchdogs(0, 1), job.Fabric, ""},
	{"fabric error after timeouts", watchdogs(0, 1) + retries, job.CollectiveTimeout, ""},
	{"an abort after a vague error", "CUDA error: invalid argument\n" + aborted, job.GPU, "2"},
	{"an abort after a mere warning", cmaWarning + aborted, job.Application, "2"},
	{"an abort long after a vague error", "CUDA error: invalid argument\n" + strings.Repeat("reading\n", 20) + aborted, job.Application, "2"},
	{"PETSc told to stop", "[0]PETSC ERROR: Caught signal number 15 Terminate\n[0]PETSC ERROR: Try option -start_in_debugger\n", job.Scheduler, ""},
	{"crash after a fabric error", retries + segfault("./solver(main+0x1)"), job.Fabric, "2"},
	{"failed, then idle until the time limit", traceback("[rank1]: ", "KeyError: 'x'") + timeLimit, job.Application, "1"},
	{"errors that the time limit caused", timeLimit + traceback("[rank1]: ", "RuntimeError: loader gone") + retries, job.Scheduler, ""},
	{"a caught exception, then the time limit", traceback("", "OSError: no cache") + training(5) + timeLimit, job.Scheduler, ""},
	{"a caught exception long before a timeout", traceback("[rank0]: ", "OSError: no cache") + training(400) + watchdogs(1), job.CollectiveTimeout, ""},
	{"buffered output after a crash", traceback("[rank3]: ", gpuFull) + training(40) + "srun: error: a1: task 3: Exited with exit code 1\n", job.OutOfMemory, "3"},
	{"a caught exception in a healthy job", traceback("", gpuFull) + training(5), job.None, ""},
	{"an exception that Python ignored", "Exception ignored in: <function Pool.__del__>\n" + traceback("", "OSError: handle is closed"), job.None, ""},
	{"an exception after an ignored one", "Exception ignored in: <f>\n" + traceback("", "OSError: closed") + traceback("", gpuFull), job.OutOfMemory, ""},
	{"a summary printed after a crash", traceback("", gpuFull) + "wandb: loss 0.2\nwandb: step 7\nwandb: epoch 1\n", job.OutOfMemory, ""},
	{"a warning long after a caught exception", traceback("", "OSError: no cache") + training(400) + cmaWarning + "norm 1.5\nwrote out.dat\n", job.None, ""},
	{"a warning in a healthy job", cmaWarning + "norm 1.5\nwrote out.dat\n", job.None, ""},
	{"a warning in a job that failed otherwise", cmaWarning + traceback("[rank0]: ", "KeyError: 'x'"), job.Application, "0"},
	{"a timeout that the job outlived", watchdogs(1) + training(400), job.None, ""},
	{"a step that rankwatch ended", "rankwatch: ending attempt 1\nslurmstepd: error: *** STEP 7.0 ON a1 CANCELLED AT 2025-02-03T04:05:06 ***\n", job.Hang, ""},
	{"a rank that rankwatch killed", ending + "failed (exitcode: -9) local_rank: 0\n", job.Hang, ""},
	{"a hang and a recovery", watchdogs(0) + ending + srunSegfault + recovered, job.None, ""},
	{"a failure after a recovery", ending + recovered + gpuFull + "\n", job.OutOfMemory, ""},
	{"a run that hung before another recovered", ending + "rankwatch: hung; the report is in r/1\n" + retries + recovered, job.Hang, ""},
	{"a retry that failed otherwise", ending + traceback("[rank1]: ", "KeyError: 'x'"), job.Application, "1"},
	{"an abort with no process manager", "application called MPI_Abort(MPI_COMM_WORLD, 1) - process 0\n[unset]: write_line error; fd=-1 buf=:cmd=abort exitcode=1\n", job.Application, "0"},
	{"settings that name a timeout", "NCCL timeout in seconds: 1800\nNCCL collective timeout: 600 s\n", job.None, ""},
	{"the end of a Charm++ phase", "[Main] Quiescence detected!\n", job.None, ""},
	{"a GPU that Slurm chose instead", "slurmstepd: error: Bind request 2 does not specify any devices within the allocation for task 1. Binding to the first device in the allocation instead.\n", job.None, ""},
	{"a call that NCCL repeats", "a1:700:731 [0] NCCL INFO Call to ibv_modify_qp failed with 110 Connection timed out, retrying 1/34\n", job.None, ""},
	{"a slow controller", "srun: error: slurm_receive_msg: [[ctl1]:6817] failed: Socket timed out on send/recv operation\n", job.None, ""},
	{"a count of no errors", "No CUDA Error in kernel\nCUDA Runtime Error count: 0\n", job.None, ""},
	{"a restart's reason", "Restarting: last job exceeded wallclock limit\n", job.None, ""},
	{"rankwatch's own quotes", "rankwatch: evidence: " + watchdogs(1), job.None, ""},
	{"a benchmark that runs after an adapter's error", "a1:rank0.ping: Failed to modify UD QP to INIT on mlx5_0\n" +
		strings.Repeat("8 bytes took 6 usec (2.7 MB/sec)\n", 3), job.None, ""},
	{"an agent that finds the store already served", "[E socket.cpp:462] [c10d] The server socket has failed to listen on any local network address.\n" +
		"[default] Rendezvous complete for workers. Result:\n", job.None, ""},
	{"a stall that ends the log", horovodStall, job.Hang, "3"},
	{"a stall that passed", horovodStall + "validated\nwrote model.pt\n", job.None, ""},
	{"a slow node at torchrun's exit", "Error waiting on exit barrier. Elapsed: 300.1 seconds\n" + traceback("", "RuntimeError: Socket Timeout"), job.None, ""},
	{"a search that NCCL gave up", "a1:700:731 [0] graph/search.cc:9 NCCL WARN No path, falling back to simple order\n", job.None, ""},
	{"an errno in one of Open MPI's notices", "Hostname: a1\nError:    Cannot allocate memory\n", job.None, ""},
	{"a smaller batch after memory ran out", "Out of memory: retrying with 8 samples\n", job.None, ""},
	{"an abort for lack of memory", "Out of memory in file write_coll.c, line 9\n" + aborted, job.OutOfMemory, "2"},
	{"a process that the driver cleaned up after", "kernel: NVRM: Xid (PCI:0000:07:00): 45, pid=700, Ch 00000004\n", job.None, ""},
	{"TensorFlow's list of errors", traceback("", "errors_impl.InternalError: 1 root error(s) found.") + "  (0) Internal: unhandled cuda error\n", job.GPU, ""},
	{"a number before the launcher's message", "19: A request was made to bind to that would result in binding more\n", job.Binding, ""},
	{"a plugin that could not start", "a1:700:731 [0] NCCL WARN NET/OFI Couldn't open a domain\n" + sockets, job.DegradedTransport, ""},
	{"an exception from a package named like a host", traceback("[rank2]: ", "urllib3.exceptions.ProtocolError: x") + watchdogs(0), job.Application, "2"},
	{"the driver's error as an exception", traceback("", "RuntimeError: CUDA driver error: invalid argument"), job.GPU, ""},
	{"an abort after the program's own timeout", "ERROR: MPI exchange of particles timed out\n" + aborted, job.Hang, ""},
	{"sockets", sockets + training(5), job.DegradedTransport, ""},
	{"sockets on one node", sockets + "a1:700:731 [0] NCCL INFO comm 0x1 rank 0 nRanks 2 nNodes 1 localRanks 2\n", job.None, ""},

	{"crash in the program", segfault("./solver(relax+0x1)", "./solver(main+0x2)"), job.Application, "2"},
	{"crash on an MPI argument", segfault("/lib/libmpi.so.40(PMPI_Comm_rank+0x1)", "./solver(main+0x2)"), job.Application, "2"},
	{"crash in the fabric", segfault("/lib/libuct_ib.so.0(+0x1)", "/lib/libmpi.so.40(PMPI_Wait+0x1)"), job.Fabric, "2"},
	{"crash in shared memory", segfault("/lib/libc.so.6(memcpy+0x1)", "/lib/mca_btl_vader.so(+0x1)", "/lib/libmpi.so.40(PMPI_Send+0x1)"), job.SharedMemory, "2"},
	{"crash in the program's callback", segfault("./solver(my_sum+0x1)", "/lib/libucp.so.0(ucp_worker_progress+0x1)"), job.Application, "2"},
	{"Fortran crash in DAPL", "forrtl: severe (174): SIGSEGV, segmentation fault occurred\n" +
		"solver             00000000004A1B2C  for__signal_handl     Unknown  Unknown\n" +
		"libmpi.so.12       00002B0000001000  dapl_rc_vc_progre     Unknown  Unknown\n", job.Fabric, ""},

	{"frames with no header", inFabric + srunSegfault, job.Fabric, "3"},
	{"the program's frames with no header", "./solver(relax+0x1)[0x4001]\n" + inFabric + srunSegfault, job.Application, "3"},
	{"frames long before a crash", inFabric + training(20) + srunSegfault, job.Application, "3"},
	{"a stopped rank's frames before a crash", stoppedInFabric + srunSegfault, job.Application, "3"},
	{"a stopped rank's frames after a crash", srunSegfault + stoppedInFabric, job.Application, "3"},
	{"a crash under gdb", "#0  0x7f01 in ucs_error_signal_handler (signo=11) at debug.c:9\n#1  <signal handler called>\n" +
		"#2  0x7f02 in ?? ()\n#3  0x7f03 in drain (device=0x1) at btl_openib_component.c:10\n", job.Fabric, ""},

	{"the rank at the head of an error stack", "Abort(1) on node 9 (rank 9 in comm 0): Fatal error in PMPI_Wait: Other MPI error, error stack:\n" +
		"PMPI_Wait(202)......:\nMPIDI_OFI_handle_cq_error(1062): OFI poll failed\n", job.Fabric, "9"},
	{"another rank's error after an error stack", "Abort(1) on node 9 (rank 9 in comm 0): Fatal error in PMPI_Wait: Other MPI error\n" + gpuFull + "\n", job.OutOfMemory, ""},
	{"the only task that aborted", "srun: error: a1: task 7: Aborted\nsrun: error: a1: tasks 0-6: Terminated\n", job.Application, "7"},

	{"one silent rank", "world_size=4\n" + watchdogs(0, 1, 3), job.CollectiveTimeout, "2"},
	{"one gap in a long run", watchdogs(0, 1, 2, 3, 4, 6, 7), job.CollectiveTimeout, "5"},
	{"a few ranks of an unknown number", watchdogs(0, 1, 3), job.CollectiveTimeout, ""},
	{"one node's log of two", "world_size=8\n" + watchdogs(0, 1, 2, 3), job.CollectiveTimeout, ""},
	{"nobody is silent", "world_size=2\n" + watchdogs(0, 1), job.CollectiveTimeout, ""},
	{"one rank behind", watchdogs(0, 2) + watchdog(1, 49, "BROADCAST"), job.CollectiveTimeout, "1"},
	{"one rank ahead", watchdogs(0, 2) + watchdog(1, 51, "BROADCAST"), job.CollectiveTimeout, "1"},
	{"one rank in another call", watchdogs(0, 2) + watchdog(1, 50, "BROADCAST"), job.CollectiveTimeout, "1"},
	{"a rank that names only the call's number", "world_size=3\n" + watchdogs(0, 2) + "[rank1]:[E ProcessGroupNCCL.cpp:1664] [PG 0 Rank 1] Exception " +
		"detected by watchdog at work: 50, last enqueued NCCL work: 52.\n", job.CollectiveTimeout, ""},
	{"counters far apart", watchdogs(0) + watchdog(1, 9000, "ALLREDUCE"), job.CollectiveTimeout, ""},
	{"a rank that never started the call", watchdogs(0) + "[rank5]:[E ProcessGroupNCCL.cpp:1746] [PG ID 0 PG GUID 0(default_pg) Rank 5] Received a dump signal " +
		"due to a collective timeout from rank 0. Last enqueued NCCL work: 49, last completed NCCL work: 49.\n", job.CollectiveTimeout, "5"},

	{"srun's label", traceback("12: ", "KeyError: 'x'"), job.Application, "12"},
	{"ctest's number", "12: Test command: /usr/bin/mpiexec\n" + traceback("12: ", "KeyError: 'x'"), job.Application, ""},
	{"ctest's number, told afterwards", traceback("12: ", "KeyError: 'x'") + "1/1 Test #12: ring ....***Failed    0.31 sec\n", job.Application, ""},
	{"srun's label under ctest", "12: Test command: /usr/bin/srun\n" + traceback("12: 3: ", "KeyError: 'x'"), job.Application, "3"},
	{"Horovod's tag", traceback("[12]<stderr>:", "KeyError: 'x'"), job.Application, "12"},
	{"the rank in Open MPI's report", "[a1:00700] *** An error occurred in MPI_Recv\n[a1:00700] *** reported by process [31457,12]\n" +
		"[a1:00700] *** MPI_ERR_TRUNCATE: message truncated\n", job.Application, "12"},
	{"Hydra's label", traceback("[12] ", "KeyError: 'x'"), job.Application, "12"},
	{"Open MPI 5's tag", traceback("[prterun-a1-700@1,12]<stderr>: ", "KeyError: 'x'"), job.Application, "12"},
	{"torchrun under srun", traceback("1: [default4]:[rank12]: ", "KeyError: 'x'"), job.Application, "12"},
	{"a rank from NCCL's start-up", "a1:700:731 [0] NCCL INFO comm 0x1 rank 9 nranks 16 cudaDev 0\n" + retries, job.Fabric, "9"},
	{"Intel's account of a crash", "=   RANK 0 PID 700 RUNNING AT a1\n=   KILLED BY SIGNAL: 9 (Killed)\n" +
		"=   RANK 1 PID 701 RUNNING AT a1\n=   KILLED BY SIGNAL: 11 (Segmentation fault)\n", job.Application, "1"},
	{"torchrun may name a victim", traceback("", "KeyError: 'x'") + traceback("", peerClosed) +
		"Root Cause (first observed failure):\n  rank      : 0 (local_rank: 0)\n", job.Application, ""},
	{"torchrun names the only failure", traceback("", "KeyError: 'x'") +
		"Root Cause (first observed failure):\n  rank      : 3 (local_rank: 3)\n", job.Application, "3"},
}

func expect(t testing.TB, c logs.Reading, class job.Class, suspects string) {
	t.Helper()
	if d := c; d.Class != class || suspectsOf(d).String() != suspects {
		t.Errorf("got %s with suspects %q, want %s with %q\n%s\n%s", d.Class, suspectsOf(d), class, suspects, report.OutputSummary(d), strings.Join(report.OutputEvidence(d), "\n"))
	}
}

func TestStories(t *testing.T) {
	for _, story := range stories {
		t.Run(story.name, func(t *testing.T) { expect(t, diagnose(story.log), story.class, story.suspects) })
	}
}

func TestTheEndingDecidesWhatAWarningMeans(t *testing.T) {
	log := read(standard(), cmaWarning+"norm 1.5\nwrote out.dat\n")
	expect(t, conclude(log, logs.Failed, 0), job.Application, "")
	expect(t, conclude(read(standard(), cmaWarning), logs.Failed, 0), job.SharedMemory, "")
	expect(t, conclude(log, logs.Running, 0), job.None, "")
	expect(t, conclude(read(standard(), horovodStall), logs.Running, 0), job.None, "")
	expect(t, conclude(read(standard(), watchdogs(0)), logs.Succeeded, 0), job.None, "")
	expect(t, conclude(read(standard(), sockets+watchdogs(0)), logs.Succeeded, 0), job.DegradedTransport, "")
	expect(t, conclude(read(standard(), sockets), logs.Failed, 0), job.Application, "")
}

func TestUnrecognisedFailureShowsTheLastLines(t *testing.T) {
	c := conclude(read(standard(), training(100)+"bar 1%\rbar 9%\nrankwatch: quiet\nthe mesh is\x1b[2J odd\a"), logs.Failed, 0)
	last := c.LastLines
	if c.Clarity == logs.Named || len(last) < 10 || !slices.Equal(last[len(last)-2:], []string{"bar 9%", `the mesh is odd\a`}) {
		t.Errorf("recognised %v, last lines %q", c.Clarity == logs.Named, last)
	}
}

func TestEvidenceCitesFileAndLine(t *testing.T) {
	d := diagnose(training(3) + watchdogs(0) + traceback("[rank1]: ", "KeyError: 'x'"))
	lines := report.OutputEvidence(d)
	if len(lines) != 2 || lines[0] != "job.out:7: [rank1]: KeyError: 'x'" || !strings.HasPrefix(lines[1], "consequence: job.out:4: [rank0]") {
		t.Errorf("evidence is %q", lines)
	}
	if want := "the program raised KeyError: 'x' (rank 1)"; report.OutputSummary(d) != want {
		t.Errorf("summary is %q, want %q", report.OutputSummary(d), want)
	}
}

func TestOneFilePerRank(t *testing.T) {
	for _, layout := range []string{"logs/rank%d.log", "out/1/rank.%d/stderr", "run/attempt_0/%d/stderr.log", "job-77-task_%d.out.gz"} {
		log := standard().NewLog(nil)
		for rank, end := range []string{peerClosed, peerClosed, "KeyError: 'x'"} {
			add(log, fmt.Sprintf(layout, rank), training(400)+traceback("", end))
		}
		expect(t, conclude(log, logs.Unknown, 0), job.Application, "2")
	}
}

func TestProgressOnAnotherStreamOutlivesAnError(t *testing.T) {
	log := standard().NewLog(nil)
	out, errs := log.Stream("stdout"), log.Stream("stderr")
	fmt.Fprint(errs, traceback("[rank0]: ", "OSError: no cache"))
	fmt.Fprint(out, training(400))
	expect(t, conclude(log, logs.Running, 4), job.None, "")
	fmt.Fprint(errs, watchdogs(0, 1, 2))
	expect(t, conclude(log, logs.Running, 4), job.CollectiveTimeout, "3")
}

func TestFactsForTheChoiceOfAFallback(t *testing.T) {
	log := read(standard(), "Open MPI v4.1.6, package\nIntel(R) MPI Library, Version 2018 Update 4\n"+segfault("/lib/libmpi.so.12(_ZN4dapl4pollEv+0x1)", "./solver(main+0x2)"))
	c := conclude(log, logs.Unknown, 0)
	want := []job.Library{{Name: "intelmpi", Version: "2018.4"}, {Name: "openmpi", Version: "4.1.6"}}
	if got := log.Facts().Libraries; !slices.Equal(got, want) {
		t.Errorf("libraries are %v", got)
	}
	if !slices.Equal(c.Frames, []string{"dapl::poll", "main"}) || c.Signatures[0] != "crash" {
		t.Errorf("frames are %q, signatures %q", c.Frames, c.Signatures)
	}
	if got := c.Processes[2]; got.Host != "a1" {
		t.Errorf("rank 2 is %+v", got)
	}
}

func TestAnImproperExitNamesItsRankAndHost(t *testing.T) {
	for _, log := range []string{
		"mpirun has exited due to process rank 2 with PID 0 on\nnode a7 exiting improperly. There are three reasons\n",
		"prterun has exited due to process rank 2 with PID 700 on node a7 exiting\nimproperly. There are three reasons\n",
		"mpiexec has exited due to process rank 2 with PID 700 on node\na7 exiting without calling \"finalize\".\n",
	} {
		for name, vary := range variants {
			d := diagnose(vary(log))
			if !strings.HasSuffix(report.OutputSummary(d), "(rank 2 on a7)") || suspectsOf(d).String() != "2" || d.Processes[2].Host != "a7" {
				t.Errorf("%s, %q: %s, with suspects %+v", name, log, report.OutputSummary(d), d.Processes)
			}
		}
	}
}

func TestOnlyAHostIsTakenForOne(t *testing.T) {
	for log, place := range map[string]string{
		"mlx5: a7: got completion with error:":                  "(on a7)",
		"a7.700hfi_userinit: mmap failed":                       "(on a7)",
		"mpi4py.MPI.Exception: MPI_ERR_RANK: invalid rank":      "MPI_ERR_RANK",
		"[rank2]: urllib3.exceptions.ProtocolError: bad header": "ProtocolError: bad header (rank 2)",
	} {
		if got := report.OutputSummary(diagnose(log + "\n")); !strings.HasSuffix(got, place) {
			t.Errorf("%s: the summary is %q", log, got)
		}
	}
}

func TestBadNodes(t *testing.T) {
	const notice = "slurmstepd: error: *** JOB 5 ON a1 CANCELLED AT 2025-02-03T04:05:06 DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS ***\n"
	for log, want := range map[string][]string{
		notice: nil,
		notice + "srun: error: Node failure on a[07-08]\n": {"a07", "a08"},
		"ORTE has lost communication with a remote daemon.\n\n  HNP daemon   : [[1,0],0] on node a1\n  Remote daemon: [[1,0],2] on node a3\n": {"a3"},
		"a4:700:731 [0] init.cc:1 NCCL WARN Cuda failure 'uncorrectable ECC error encountered'\n" + retries:                                   {"a4"},
	} {
		if got := diagnose(log).BadNodes; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q from %s", got, want, log)
		}
	}
}

func TestOneCauseInAFloodOfVictims(t *testing.T) {
	victims := strings.Repeat(traceback("", "RuntimeError: Connection reset by peer"), 3000)
	other := traceback("", "ConnectionResetError: Connection reset by peer")
	c := diagnose(victims + other + traceback("", "KeyError: 'x'") + victims)
	if want := "the program raised KeyError: 'x'"; report.OutputSummary(c) != want {
		t.Errorf("summary is %q, want %q", report.OutputSummary(c), want)
	}
}

func TestTheLastOfManyCaughtExceptions(t *testing.T) {
	log := read(standard(), strings.Repeat(traceback("", "OSError: retry")+training(310), 300)+traceback("", "KeyError: 'x'"))
	d := conclude(log, logs.Failed, 0)
	if !strings.HasSuffix(report.OutputEvidence(d)[0], "KeyError: 'x'") || len(log.Facts().Messages) > 20 {
		t.Errorf("evidence is %q, with %d hits kept", report.OutputEvidence(d), len(log.Facts().Messages))
	}
}

func TestTenThousandRanks(t *testing.T) {
	var text strings.Builder
	for rank := range 10_000 {
		if rank != 7777 {
			text.WriteString(watchdogs(rank))
		}
	}
	log := read(standard(), text.String())
	expect(t, conclude(log, logs.Failed, 10_000), job.CollectiveTimeout, "7777")
	if saved, _ := json.Marshal(log.Facts()); len(saved) > 300<<10 {
		t.Errorf("the facts take %d bytes", len(saved))
	}
}

func TestARunningJobThatPrintsAnEarlierLogIsNotTakenForEnded(t *testing.T) {
	log := standard().NewLog(func(event logscan.Event) { t.Errorf("the watch was told %v", event) })
	_, _ = log.Stream("stdout").Write([]byte("rankwatch: ending attempt 1\n"))
	if c := conclude(log, logs.Failed, 0); c.Clarity == logs.Named {
		t.Error(report.OutputSummary(c))
	}
}

func TestARecoveryIsToldWithItsFallback(t *testing.T) {
	for before, setback := range map[string]string{ending + training(400): "hung", retries: "failed"} {
		log := read(standard(), before+recovered)
		add(log, "stdout", "=   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES\n")
		d := conclude(log, logs.Unknown, 0)
		want := "the job " + setback + " and recovered: attempt 2 succeeded with ucx-tcp: UCX_TLS=tcp"
		if report.OutputSummary(d) != want || d.Class != job.None {
			t.Errorf("got %s: %q, want %q", d.Class, report.OutputSummary(d), want)
		}
	}
}

func TestSavedFactsGiveTheSameReading(t *testing.T) {
	for _, story := range stories {
		facts := read(standard(), story.log).Facts()
		saved, err := json.Marshal(facts)
		if err != nil {
			t.Fatal(err)
		}
		var loaded evidence.Log
		if err := json.Unmarshal(saved, &loaded); err != nil {
			t.Fatal(err)
		}
		got, want := logs.Read(loaded, logs.Failed, 4), logs.Read(facts, logs.Failed, 4)
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\n%+v\nbefore it was saved:\n%+v", story.name, got, want)
		}
	}
}
