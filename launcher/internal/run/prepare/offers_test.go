package prepare

import (
	"slices"
	"strings"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/record"
)

func TestWhatAnErrorAdvises(t *testing.T) {
	for line, want := range map[string]string{
		"Disable NVLS (NCCL_NVLS_ENABLE=0) if you wish to avoid this.":                     "NCCL_NVLS_ENABLE=0",
		"overflow detected. Increase FI_CXI_DEFAULT_CQ_SIZE.":                              "FI_CXI_DEFAULT_CQ_SIZE=",
		"FI_CXI_RX_MATCH_MODE=[hybrid|software] is required":                               "FI_CXI_RX_MATCH_MODE=",
		"you can avoid it by setting `UCX_TLS=rc,sm`.":                                     "UCX_TLS=rc,sm",
		"try setting FI_EFA_FORK_SAFE=1 or FI_PROVIDER=tcp":                                "FI_EFA_FORK_SAFE=1 FI_PROVIDER=tcp",
		"set NCCL_TOPO_FILE=x/y.xml":                                                       "NCCL_TOPO_FILE=",
		"unhandled error (run with NCCL_DEBUG=INFO for details)":                           "",
		"or disable the monitor (TORCH_NCCL_ENABLE_MONITORING=0)":                          "",
		"+ export NCCL_IB_DISABLE=1":                                                       "",
		"Setting NCCL_IB_DISABLE=1 for this run":                                           "",
		"NCCL_IB_DISABLE set by environment to 1, NCCL_NET=IB":                             "",
		"overcome it by setting the\nbtl_openib_allow_ib MCA parameter to true.":           "OMPI_MCA_btl_openib_allow_ib=true",
		"try setting the MCA parameter \"opal_set_max_sys_limits\" to\n1, or ask for more": "OMPI_MCA_opal_set_max_sys_limits=1",
		"Try --mca btl ^openib instead.":                                                   "OMPI_MCA_btl=^openib",
		"to go on, set\nNCCL_SHM_DISABLE to 1.":                                            "NCCL_SHM_DISABLE=1",
		"set NCCL_SOCKET_IFNAME to the right one":                                          "NCCL_SOCKET_IFNAME=",
		"Set MCA parameter \"orte_base_help_aggregate\" to 0 to see all":                   "",
		"try --mca plm_rsh_agent evil":                                                     "",
		"mpirun --mca btl self ./ring":                                                     "",
		"the port is in use\nNCCL_IB_DISABLE=1":                                            "",
		"You can use the --mca btl_tcp_if_include option to choose":                        "OMPI_MCA_btl_tcp_if_include=",
		"Do not set FI_MR_CACHE_MAX_SIZE to 0.":                                            "",
		"Never use --mca btl self on several nodes":                                        "",
		"If that does not help, set FI_MR_CACHE_MAX_SIZE to 0.":                            "FI_MR_CACHE_MAX_SIZE=0",
		"try --mca orte_allow_run_as_root 1":                                               "",
		"set NCCL_NET_PLUGIN=evil":                                                         "",
		"set LD_PRELOAD=evil and BATCH_SIZE=2":                                             "",
	} {
		if got := strings.Join(advisedIn(strings.Split(line, "\n")).Entries(), " "); got != want {
			t.Errorf("%q advises %q, want %q", line, got, want)
		}
	}
}

const linkError = "a1:700:731 [0] transport/net_ib.cc:1295 NCCL WARN NET/IB : Got completion from peer 10.0.0.5<40111> with error 12, opcode 0, len 0, vendor err 129\n"

func TestAdviceAfterTheErrorComesFirstAndAdviceBeforeItDoesNot(t *testing.T) {
	const advice = "To go without it, set NCCL_MADE_UP=0.\n"
	_, cures := diagnose(t, jobWith(t, job.Facts{}), linkError+advice)
	first := cures[0]
	if first.Effect() != "NCCL_MADE_UP=0" || first.PointedBy != record.ByMessage || first.Profile {
		t.Errorf("the first cure is %+v", first)
	}
	_, cures = diagnose(t, jobWith(t, job.Facts{}), advice+linkError)
	if cures[0].Env["NCCL_MADE_UP"] != "" {
		t.Errorf("the cures are %v", namesOf(cures))
	}
}

func TestAdviceToLeaveSomethingOutDoesNotReplaceTheJobsOwnList(t *testing.T) {
	const advice = "Try setting NCCL_IB_HCA=^mlx5_1\n"
	for own, followed := range map[string]bool{"": true, "mlx5_0,mlx5_1": false, "^mlx5_2": false} {
		j := jobWith(t, job.Facts{Env: job.Env{"NCCL_IB_HCA": own}})
		cures := j.Offers(Failure{Finding: findingOf(t, linkError+advice), Number: 1})
		got := slices.ContainsFunc(cures, func(c record.Cure) bool { return c.Env["NCCL_IB_HCA"] == "^mlx5_1" })
		if got != followed {
			t.Errorf("with the list %q, the cures are %v", own, namesOf(cures))
		}
	}
}

func TestAnErrorOfNCCLsGetsNoFallbackOfMPIs(t *testing.T) {
	_, cures := diagnose(t, jobWith(t, job.Facts{}), linkError+"mpirun noticed that process rank 1 with PID 0 on node a1 exited on signal 6 (Aborted).\n")
	if len(cures) < 3 || slices.ContainsFunc(cures, func(c record.Cure) bool { return strings.Contains(c.Effect(), "OMPI_") }) {
		t.Errorf("the cures are %v", namesOf(cures))
	}
}

func TestTheVictimsOfABugPointAtNoCure(t *testing.T) {
	bug := "[rank2]: Traceback (most recent call last):\n[rank2]:   File \"train.py\", line 9, in <module>\n[rank2]: KeyError: 'label'\n"
	class, cures := diagnose(t, jobWith(t, job.Facts{}), bug+linkError)
	if class != job.Application || len(cures) > 0 {
		t.Errorf("the class is %s, and the cures are %v", class, namesOf(cures))
	}
}

func TestALogThatTellsItsSettingsIsTakenAtItsWord(t *testing.T) {
	const told = "a1:700:700 [0] NCCL INFO NCCL_IB_TIMEOUT set by environment to 22.\na1:700:700 [0] NCCL INFO NCCL_NET set by environment to IB\n"
	_, cures := diagnose(t, jobWith(t, job.Facts{}), told+linkError)
	if cures[0].Effect() != "NCCL_IB_TIMEOUT=24" || slices.Contains(namesOf(cures), "nccl-sockets") {
		t.Errorf("the cures are %+v", cures)
	}
}

func TestALibraryOfUnknownVersionGetsOneCureForAllVersions(t *testing.T) {
	_, cures := diagnose(t, jobWith(t, job.Facts{Libraries: []job.Library{{Name: "mvapich"}}}), "Error parsing CPU mapping string\n")
	if fallbacks := record.Fallbacks(cures); len(fallbacks) != 1 || len(fallbacks[0].Env) != 3 {
		t.Errorf("the cures are %v", namesOf(cures))
	}
}

func TestAnUnexpectedErrorIsNoQuotation(t *testing.T) {
	line := "RuntimeError: Unexpected error from cudaGetDeviceCount(). Error 802: system not yet initialized\n"
	class, cures := diagnose(t, jobWith(t, job.Facts{}), line)
	if class != job.GPU || len(cures) == 0 || cures[0].ByHand == "" {
		t.Errorf("the class is %s, and the cures are %v", class, namesOf(cures))
	}
}

func TestTheFirstRetryOnACluster(t *testing.T) {
	node := job.Network{
		Known: true, Ports: []job.Port{{Device: "mlx5_0", Number: 1, Active: true, LinkLayer: "InfiniBand"}},
		Interfaces: []job.Interface{{Name: "eth0", Primary: true}, {Name: "ib0"}},
	}
	const refused = "n4:7:7 [0] misc/socket.cc:484 NCCL WARN socketStartConnect: Connect to 10.0.1.1<4000> failed : "
	const crash = "forrtl: severe (174): SIGSEGV, segmentation fault occurred\n" +
		"libmpi.so.12       00007F0000001000  for__signal_handl  Unknown  Unknown\n" +
		"libc.so.6          00007F0000003000  Unknown            Unknown  Unknown\n" +
		"libmpi.so.12       00007F0000002000  dapl_rc_vc_progre  Unknown  Unknown\n"
	gpus := []job.Library{{Name: "nccl", Version: "2.18.3"}, {Name: "nvshmem", Version: "2.10"}}
	for output, test := range map[string]struct {
		libraries []job.Library
		want      string
	}{
		refused + "Connection timed out\n": {gpus, "NCCL_SOCKET_IFNAME==eth0"},
		refused + "No route to host\n":     {gpus, "NCCL_SOCKET_IFNAME==eth0"},
		crash:                              {[]job.Library{{Name: "intelmpi", Version: "2018.1"}}, "I_MPI_DAPL_UD=on"},
	} {
		j := jobWith(t, job.Facts{Libraries: test.libraries, Scale: job.Scale{Ranks: 4, Nodes: 4}, Launcher: "srun", Network: node})
		ladder := record.Fallbacks(j.Offers(Failure{Finding: findingOf(t, output), Number: 1}))
		// Without a pointer, the first retry would change nothing.
		if len(ladder) == 0 || ladder[0].Effect() != test.want || ladder[0].PointedBy == "" {
			t.Errorf("%q gets %+v", output, ladder)
		}
	}
}

func TestGPUBuffersAreGuardedAfterAnAttemptThatNoDumpSaw(t *testing.T) {
	j := jobWith(t, job.Facts{Libraries: []job.Library{{Name: "openmpi", Version: "4.1.4"}}, Scale: job.Scale{Ranks: 2, Nodes: 2}, Network: job.Network{Known: true}})
	j.Watch.Retries = 30
	unseen := Failure{Finding: findingOf(t, ""), Insisted: true}
	leavesUCX := func(cure record.Cure) bool { return cure.Env["OMPI_MCA_pml"] == "ob1" }
	if !slices.ContainsFunc(j.Offers(unseen), leavesUCX) {
		t.Fatal("a job without GPUs must get the fallback")
	}
	seen := unseen
	seen.Finding.Evidence.Job.Loaded = []string{"libmpi.so.40", "libamdhip64.so.6"}
	j.Offers(seen)
	if cures := j.Offers(unseen); slices.ContainsFunc(cures, leavesUCX) {
		t.Errorf("the cures are %v", namesOf(cures))
	}
}

func TestAMessageThatProvesItsLibraryGetsACure(t *testing.T) {
	for output, want := range map[string]string{
		"[bstrap:0:2@a1] HYD_sock_connect (sock.c:9): getaddrinfo returned error -2\n":           "resolve-host-names",
		"a1:rank4.ring: Unable to create send CQ of size 64 on mlx5_0: Cannot allocate memory\n": "locked-memory",
		"src/host/transport/transport.cpp:9: init failed for remote transport: ibrc\n":           "nvshmem-active-hcas",
		"[0] DAPL startup: RLIMIT_MEMLOCK too small\n":                                           "locked-memory",
		"get_ep_names(9)..: OFI get endpoint name failed (ofi_init.c:9:get_ep_names)\n":          "ucx-default-transports-maybe-tcp",
	} {
		_, cures := diagnose(t, jobWith(t, job.Facts{}), output)
		if names := namesOf(cures); !slices.Contains(names[:min(3, len(names))], want) {
			t.Errorf("%q: got %v, want %s", output, names, want)
		}
	}
}

func TestACureThatRepeatsAnIdeaWaits(t *testing.T) {
	cure := func(name string, env job.Env) record.Cure {
		return record.Cure{Fallback: record.Fallback{Name: name, Env: env, PointedBy: record.ByMessage}, ForCause: true}
	}
	tcp, more := cure("tcp", job.Env{"FI_PROVIDER": "tcp"}), cure("more", job.Env{"FI_PROVIDER": "tcp", "I_MPI_FABRICS": "shm"})
	other, guess := cure("other", job.Env{"FI_PROVIDER": "verbs"}), record.Cure{Fallback: record.Fallback{Name: "guess"}}
	j := jobWith(t, job.Facts{})
	got := namesOf(j.newIdeasFirst([]record.Cure{tcp, more, other, guess}, nil))
	if !slices.Equal(got, []string{"tcp", "other", "more", "guess"}) {
		t.Errorf("at first: %v", got)
	}
	got = namesOf(j.newIdeasFirst([]record.Cure{more, other}, []string{"libfabric-provider-tcp"}))
	if !slices.Equal(got, []string{"other", "more"}) {
		t.Errorf("after a retry: %v", got)
	}
}

func TestAGuardYieldsOnlyToAJobThatStaysOnOneNode(t *testing.T) {
	for name, c := range map[string]struct {
		command, jobID string
		yields         bool
	}{
		"one node is asked for":             {"srun -N1 -n4 ./ring", "", true},
		"the allocation stays the same":     {"srun -n4 ./ring", "4711", true},
		"the scheduler chooses at each try": {"srun -n4 ./ring", "", false},
	} {
		t.Run(name, func(t *testing.T) {
			base := jobWith(t, job.Facts{})
			base.Watch.Retries, base.Watch.NoCures, base.Watch.Libraries = 30, true, []job.Library{{Name: "openmpi", Version: "5.0.7"}}
			j, err := New(strings.Fields(c.command), job.Env{"FI_PROVIDER": "cxi", "SLURM_JOB_ID": c.jobID}, base.Catalog, base.Watch, nil)
			if err != nil {
				t.Fatal(err)
			}
			j.Learn(nil, job.Scale{Ranks: 4, Nodes: 1, RanksPerNode: 4}, job.Network{Known: true})
			cures := j.Offers(Failure{Finding: findingOf(t, ""), Insisted: true})
			onTCP := func(cure record.Cure) bool { return cure.Env["OMPI_MCA_btl"] == "self,tcp" }
			if slices.ContainsFunc(cures, onTCP) != c.yields {
				t.Errorf("the cures are %v", namesOf(cures))
			}
		})
	}
}
