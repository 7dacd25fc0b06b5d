package logs_test

import (
	"slices"
	"strings"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/judge/logs"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/report"
)

func TestAnExceptionTakesTheClassOfTheLibraryThatItNames(t *testing.T) {
	for line, class := range map[string]job.Class{
		"RuntimeError: halo: ibv_open_device gave nothing":                   job.Fabric,
		"  what():  ucp_worker_create gave nothing":                          job.Fabric,
		"solver: prov/verbs/src/a.c:9: vrb_poll: Assertion `n > 0' failed.":  job.Fabric,
		"solver: btl_vader_fbox.h:9: check_boxes: Assertion `n > 0' failed.": job.SharedMemory,
		"mpi4py.MPI.Exception: MPI_ERR_SPAWN: no more":                       job.Bootstrap,
		"RuntimeError: nvmlInit_v2 gave 9":                                   job.GPU,
	} {
		for _, ending := range []logs.Ending{logs.Unknown, logs.Failed} {
			// Only a cause that is Named is ever rerun.
			r := conclude(read(standard(), line+"\n"), ending, 0)
			if r.Class != class || r.Clarity != logs.Narrowed || strings.Contains(report.OutputSummary(r), "?") {
				t.Errorf("%s: got %s with clarity %d: %s", line, r.Class, r.Clarity, report.OutputSummary(r))
			}
		}
		expect(t, conclude(read(standard(), line+"\n"), logs.Running, 0), job.Application, "")
		expect(t, diagnose(line+"\n"+training(5)), job.None, "")
	}
}

func TestAnExceptionThatOnlyMentionsALibraryStaysThePrograms(t *testing.T) {
	for _, line := range []string{
		"AttributeError: module 'verbs' has no attribute 'ibv_open'",
		"ImportError: libx.so: undefined symbol: ucp_init_version",
		"RuntimeError: the bootstrap sample has no affinity matrix",
		"RuntimeError: /home/rdma/mesh.h5 is empty",
	} {
		expect(t, diagnose(line+"\n"), job.Application, "")
	}
}

func TestFamiliesOfErrors(t *testing.T) {
	const (
		stack = "mpi4py.MPI.Exception: Other MPI error, error stack:\ninternal_Recv(9)..: MPI_Recv(count=1) failed\n"
		crash = "[a1:7] Signal: Segmentation fault (11)\n"
	)
	for output, class := range map[string]job.Class{
		traceback("", stack+"MPIDI_POSIX_something(9): no"):                                                                               job.SharedMemory,
		traceback("", stack+"MPIDI_OFI_something(9): no"):                                                                                 job.Fabric,
		traceback("", stack+"MPIR_Something(9): no"):                                                                                      job.Application,
		"RuntimeError: [gloo/transport/tcp/pair.cc:9] Pair is not connected\n":                                                            job.Fabric,
		"torch.distributed.DistBackendError: something new went wrong\n":                                                                  job.Application,
		"Exception ignored in: <function close>\n" + traceback("", "torch.distributed.DistBackendError: it is gone already"):              job.None,
		"summary: 0 segmentation fault lines\n":                                                                                           job.None,
		"pkg.MeanError: 0.25 after 3 rounds\n":                                                                                            job.None,
		"RuntimeError: NCCL Error 3: internal error\n":                                                                                    job.Bootstrap,
		"a1:7:8 [0] enqueue.cc:9 NCCL WARN Cuda failure 'invalid handle'\n":                                                               job.GPU,
		"a1.7Assertion failure at psm_ep.c:9: n > 0\n":                                                                                    job.Fabric,
		"solver:7 terminated with signal 11 at PC=400 SP=7ff.  Backtrace:\n":                                                              job.Application,
		"[a1:7] Signal: Abort trap: 6 (6)\n":                                                                                              job.Application,
		crash + "[a1:7] [ 0] /lib/libpmix.so.2(pmix_load+0x1)[0x7f]\n":                                                                    job.Bootstrap,
		crash + "[a1:7] [ 0] 0  libprrte.3.dylib  0x0000000102610000 f + 3\n":                                                             job.Bootstrap,
		crash + "[a1:7] [ 0] ./solver(assemble+0x1)[0x4f]\n":                                                                              job.Application,
		boxed("mpirun was unable to launch the specified application:\nError: system limit exceeded on number of pipes that can be open"): job.Bootstrap,
	} {
		t.Run(output, func(t *testing.T) { expect(t, diagnose(output), class, "") })
	}
}

func TestTheNodeThatAMessageNamesIsTaken(t *testing.T) {
	for output, node := range map[string]string{
		boxed("A request was made to bind to more cores than exist:\n  Node:  a2"):                                         "a2",
		boxed("Open MPI failed to TCP connect to a peer MPI process.\n  Local host: a2"):                                   "a2",
		"MPID_nem_tcp_init(9)..: gethostbyname failed, a2 (errno 1)\n":                                                     "a2",
		"srun: error: Task launch for StepId=7.0 failed on node a2: Unable to layout tasks on given cpus\n":                "a2",
		"(raylet) 1 Workers killed due to memory pressure (OOM), 0 crashed at node (ID: 3f, IP: 10.0.0.2) over the last\n": "10.0.0.2",
	} {
		faults := diagnose(output).Observation.Faults
		if len(faults) != 1 || !slices.Equal(faults[0].Nodes, []string{node}) {
			t.Errorf("%q: blamed %+v", output, faults)
		}
	}
}

// A cure may follow any exception, so its advice must not rule one out.
func TestAdviceOnAnExceptionLeavesRoomForACure(t *testing.T) {
	advice := strings.Join(report.OutputAdvice(diagnose(traceback("", "KeyError: 'x'"))), " ")
	if advice == "" || strings.Contains(advice, "cure") {
		t.Errorf("the advice is %q", advice)
	}
}

func TestACrashInPMIAfterTheProgramsAbortIsThePrograms(t *testing.T) {
	const output = "MPI_ABORT was invoked on rank 2\n[a1:7] Signal: Segmentation fault (11)\n[a1:7] [ 0] /lib/libpmix.so.2(f+0x1)[0x7f]\n"
	expect(t, diagnose(output), job.Application, "2")
}
