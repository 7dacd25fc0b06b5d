package logs_test

import (
	"slices"
	"strings"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/judge/logs"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/report"
)

const (
	jaxTask       = "/job:jax_worker/replica:0/task:"
	engineLine    = "(EngineCore_DP0 pid=700) ERROR 02-03 04:05:06 [core.py:710] "
	engineWaiting = "(EngineCore_DP0 pid=700) INFO 02-03 04:04:06 [shm_broadcast.py:466] No available shared memory broadcast block found in 60 seconds.\n"
	newRDMAError  = "halo.c:88 could not post the RDMA write\n"
	hydraCleanup  = "=   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES\n[proxy:0@a1] HYDT_dmxu_poll_wait_for_event (demux.c:9): callback returned error status\n"
)

func TestFrameworksLaunchersAndUnknownWordings(t *testing.T) {
	for name, row := range map[string]struct {
		log      string
		class    job.Class
		suspects string
	}{
		"JAX tasks that never start": {traceback("", "XlaRuntimeError: DEADLINE_EXCEEDED: Barrier timed out. Id: PjRT_Client_Connect.") +
			jaxTask + "5\n" + jaxTask + "2\n" + jaxTask + "3\n", job.Bootstrap, "2-3,5"},
		"a JAX task that is lost":  {"0: UNAVAILABLE: The following tasks are unhealthy (stopped sending heartbeats):\n0: " + jaxTask + "8\n", job.Application, "8"},
		"a JAX task that said why": {traceback("8: ", gpuFull) + "0: Task " + jaxTask + "8 heartbeat timeout.\n", job.OutOfMemory, "8"},
		"XLA's false alarm":        {"This thread has been waiting for `run` for 10 seconds and may be stuck.\nThread is unstuck! Warning above was a false-positive.\n", job.None, ""},
		"vLLM's silent workers":    {engineWaiting + traceback(engineLine, "TimeoutError"), job.Hang, ""},
		"vLLM's workers compiling": {engineWaiting + "compiled in 75 s\n", job.None, ""},
		"a vLLM worker's error": {traceback("(Worker_TP3 pid=703) ERROR 02-03 04:05:06 [worker.py:9] ", gpuFull) +
			traceback(engineLine, "RuntimeError: Engine core initialization failed."), job.OutOfMemory, "3"},
		"a spawned process":   {"-- Process 2 terminated with the following error:\n" + traceback("", "KeyError: 'x'"), job.Application, "2"},
		"Flux's early exit":   {"31.0s: flux-shell[0]: FATAL: doom: ring: rank 3 on host a7 exited and exit-timeout=30s has expired\n", job.Application, "3"},
		"PALS stops the rest": {"a1.hsn: rank 0 died from signal 15\na7.hsn: rank 61 died from signal 6\n", job.Application, "61"},
		"the rank whose call failed": {"(GTL DEBUG: 4) cuIpcOpenMemHandle: invalid argument\n(GTL DEBUG: 5) cuIpcOpenMemHandle: invalid argument\n" +
			"MPICH ERROR [Rank 5] [job id 7.0] - Abort(1) (rank 5 in comm 0): Fatal error in PMPI_Wait: Other MPI error\n", job.SharedMemory, "5"},
		"the one rank that aborted":     {"35: forrtl: error (76): Abort trap signal\n", job.Application, "35"},
		"an abort after another's exit": {"srun: error: a1: task 2: Exited with exit code 1\n35: forrtl: error (76): Abort trap signal\n", job.Application, "2"},
		"a kernel's bad access":         {traceback("[rank2]: ", "RuntimeError: CUDA error: an illegal memory access was encountered"), job.Application, "2"},

		"a component passed over":       {"[a1:00700] osc_ucx_component.c:369  Error: OSC UCX component priority set inside component query failed\n", job.None, ""},
		"one line of results":           {"[a1:00700] PMIX ERROR: NO-PERMISSIONS in file dstore_base.c at line 234\nelapsed 12 s\n", job.None, ""},
		"a peer lost after the work":    {"Training finished.\n" + peerClosed + "\n", job.None, ""},
		"a traceback in a warning":      {"[rank0]:W0203 04:05:06 convert.py:9] Traceback (most recent call last):\n", job.None, ""},
		"an unknown wording":            {"3: " + newRDMAError, job.Fabric, "3"},
		"an unknown wording, aborted":   {newRDMAError + aborted, job.Fabric, "2"},
		"an unknown wording from all":   {newRDMAError + newRDMAError + aborted, job.Application, "2"},
		"an unknown wording, survived":  {newRDMAError + "norm 1.5\n", job.None, ""},
		"an unknown wording, outranked": {newRDMAError + traceback("", "KeyError: 'x'"), job.Application, ""},
		"the launcher's cleaning up":    {hydraCleanup, job.Application, ""},
		"a word inside another":         {"the process was aborted: unsupported mesh\n", job.None, ""},
		"the program's last word":       {training(5) + "ERROR: the mesh is tangled\n", job.Application, ""},
		"a measured error":              {training(5) + "Error: 1.2e-07\n", job.None, ""},
	} {
		t.Run(name, func(t *testing.T) { expect(t, diagnose(row.log), row.class, row.suspects) })
	}
}

func TestAnUnknownWordingIsNeverRerun(t *testing.T) {
	log, _ := live(newRDMAError + rankExit)
	r := conclude(log, logs.Failed, 0)
	if r.Class != job.Fabric || r.Clarity != logs.Narrowed || curable(r) {
		t.Errorf("%s, clarity %d, curable: %v", r.Class, r.Clarity, curable(r))
	}
}

func TestHostsAreNamedWhereRanksAreNot(t *testing.T) {
	onHost := func(host string) string { return strings.Replace(retries, "a1:", host+":", 1) }
	for log, want := range map[string][]string{
		onHost("a7"): {"a7"},
		onHost("a1") + onHost("a2") + onHost("a3"):             nil,
		traceback(engineLine, "KeyError: 'x'"):                 nil,
		"ping failed on a1: No reply from a7.mgmt after 87s\n": {"a7"},
	} {
		r := diagnose(log)
		got := r.BadNodes
		for _, fault := range r.Observation.Faults {
			got = append(got, fault.Nodes...)
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q from %s", got, want, log)
		}
	}
}

func TestOnlyAnOldLogIsAdvisedToRunUnderRankwatch(t *testing.T) {
	for ending, advised := range map[logs.Ending]bool{logs.Unknown: true, logs.Failed: false} {
		advice := report.OutputAdvice(conclude(read(standard(), watchdogs(0)), ending, 0))
		if strings.Contains(strings.Join(advice, " "), "run it under") != advised {
			t.Errorf("ending %d: %q", ending, advice)
		}
	}
}
