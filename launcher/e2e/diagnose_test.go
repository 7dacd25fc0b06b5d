package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/model/record"
	"rankwatch.example/rankwatch/launcher/internal/testkit/rig"
)

const (
	outOfMemoryLog = "[rank2]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.\n"
	timeoutLog     = "[rank0]:[E ProcessGroupNCCL.cpp:563] [Rank 0] Watchdog caught collective operation timeout: " +
		"WorkNCCL(SeqNum=71, OpType=ALLREDUCE, NumelIn=8, NumelOut=8, Timeout(ms)=600000) ran for 600012 milliseconds before timing out.\n"
	stackInInit = `Thread 1 (Thread 0x7f1200001000 (LWP 4100) "solver"):
#0  0x00007f1200402000 in MPID_Progress_wait () from /opt/mvapich/3.0b/lib/libmpi.so.12
#1  0x00007f1200403000 in create_2level_comm () from /opt/mvapich/3.0b/lib/libmpi.so.12
#2  0x00007f1200404000 in MPIDI_MVP_post_init () from /opt/mvapich/3.0b/lib/libmpi.so.12
#3  0x00007f1200405000 in PMPI_Init () from /opt/mvapich/3.0b/lib/libmpi.so.12
#4  0x0000000000401100 in main ()
`
)

func paperwork(t *testing.T, files map[string]string) *rig.Session {
	t.Parallel()
	s := rig.Local(t)
	for name, content := range files {
		s.Write(name, content)
	}
	return s
}

// answerOf runs a line of bash that ends in diagnose --json.
func answerOf(s *rig.Session, line string) (answer record.Answer) {
	s.T.Helper()
	s.Shell(line).Exits(0).Decode(&answer)
	return answer
}

func TestDiagnoseFindsTheCauseHoweverTheLogsCome(t *testing.T) {
	s := paperwork(t, map[string]string{"0.log": timeoutLog, "1.log": "", "2.log": outOfMemoryLog, "all.log": timeoutLog + outOfMemoryLog})
	for _, line := range []string{
		"rankwatch diagnose --json all.log",
		"rankwatch diagnose 0.log 1.log 2.log --json",
		"rankwatch diagnose --json - <all.log",
		"gzip <all.log >all.gz; rankwatch diagnose --json all.gz",
		"gzip <2.log | rankwatch diagnose --json 0.log -",
		"gzip <all.log | head -c -4 >cut.gz; rankwatch diagnose --json cut.gz",
		`sed 's/^/> /; s/$/\r/' all.log | rankwatch diagnose --json -`,
	} {
		equal(t, line, finding(answerOf(s, line).Diagnosis), "out-of-memory unknown [2] 0")
	}
	s.Run("rankwatch", "diagnose", "cut.gz").Exits(0).Says("cut.gz is cut short", "suspect: rank 2", "evidence: cut.gz:2: ").Lacks("verdict")
}

func TestDiagnoseGivesAdviceThatAShellTakes(t *testing.T) {
	s := paperwork(t, map[string]string{
		"stack.txt": stackInInit,
		"map.log":   "Error parsing CPU mapping string\n",
		"dapl.log":  "[3:c2] unexpected DAPL connection event 0x4008 from 9\n",
	})
	s.Run("rankwatch", "diagnose", "stack.txt").Exits(0).Says("the one process is in MPI_Init", "libraries: mvapich 3", "since the stack has create_2level_comm")
	advice := answerOf(s, "rankwatch diagnose --json stack.txt").Advice
	s.Shell(advice[0] + "\nprintenv MVP_USE_SHARED_MEM").Exits(0).Says("^0$")

	both := answerOf(s, "rankwatch diagnose --json stack.txt map.log")
	equal(t, "stacks with a log", finding(both.Diagnosis), "binding unknown [] 1")
	equal(t, "mentions of the cure", strings.Count(fmt.Sprint(both.Advice), "MVP_ENABLE_AFFINITY=0"), 1)

	dapl := s.Run("rankwatch", "diagnose", "dapl.log").Exits(0).Says("^advice: export I_MPI_DAPL_UD=on  # ").Lacks("FI_PROVIDER")
	equal(t, "mentions of datagrams", strings.Count(dapl.Stdout.String(), "I_MPI_DAPL_UD=on"), 1)
}

// flightRecord is that of a rank of three, which has finished one collective and may wait in a second.
func flightRecord(waits bool) string {
	const entry = `{"process_group": ["0", "default_pg"], "collective_seq_id": %d, "p2p_seq_id": 0, "profiling_name": "nccl:all_reduce",
"input_sizes": [[8]], "input_dtypes": ["Float"], "state": %q, "retired": %t, "is_p2p": false}`
	entries := fmt.Sprintf(entry, 1, "completed", true)
	if waits {
		entries += "," + fmt.Sprintf(entry, 2, "scheduled", false)
	}
	return `{"version": "2.4", "pg_config": {"0": {"name": "0", "desc": "default_pg", "ranks": "[0, 1, 2]"}}, "entries": [` + entries + "]}"
}

func TestDiagnoseReadsFlightRecords(t *testing.T) {
	s := paperwork(t, map[string]string{"trace_0": flightRecord(true), "trace_1": flightRecord(false), "trace_2": flightRecord(true), "job.log": timeoutLog})
	s.Shell("rankwatch diagnose trace_*").Exits(0).Says("all_reduce", "class: hang", "suspect: rank 1 ")
	equal(t, "with the log", finding(answerOf(s, "rankwatch diagnose --json job.log trace_*").Diagnosis), "collective-timeout unknown [1] 0")
	s.Shell(`python3 -c 'import json, pickle; pickle.dump(json.load(open("trace_1")), open("rank1.pkl", "wb"), 2)'
rankwatch diagnose trace_0 rank1.pkl trace_2`).Exits(0).Says("suspect: rank 1 ")
}

func TestDiagnoseWithLittleToGoBy(t *testing.T) {
	s := paperwork(t, map[string]string{"empty.log": "", "plain.log": "step 1\nstep 2 \x1b]0;title\a\n"})
	s.Shell("rankwatch diagnose empty.log").Exits(0).Says("the output is empty", "class: none")
	s.Shell("rankwatch diagnose plain.log empty.log").Exits(0).Says("no known failure", `\| step 2`).Lacks("\x1b", "empty")
	s.Shell("rankwatch diagnose plain.log missing.log").Exits(125).Says("missing.log: no such file").Lacks("class")
	s.Shell("rankwatch diagnose bin").Exits(125).Says("bin holds no run.json")
	s.Shell("rankwatch diagnose").Exits(125).Says("- for standard input")
}

func hasKeys(t *testing.T, j *rig.Job, keys string) {
	t.Helper()
	var document map[string]json.RawMessage
	j.Exits(0).Decode(&document)
	equal(t, "schema", string(document["schema"]), "1")
	for key := range strings.FieldsSeq(keys) {
		if value := string(document[key]); value == "" || value == "null" {
			t.Errorf("%s is %q", key, value)
		}
	}
}

func TestDiagnoseWritesJSONAndHTML(t *testing.T) {
	s := paperwork(t, map[string]string{"empty.log": "", "stack.txt": stackInInit, "odd.log": strings.TrimSpace(outOfMemoryLog) + " <script>alert(1)</script>\n"})
	for _, file := range []string{"empty.log", "stack.txt", "odd.log"} {
		hasKeys(t, s.Run("rankwatch", "diagnose", "--json", file), "class verdict suspects groups evidence advice")
	}
	s.Shell("rankwatch diagnose --html odd.log").Exits(0).Says("(?i)^<!doctype html", "ran out of memory", "&lt;script&gt;alert").Lacks("<script>alert", `(src|href)="http`)
	s.Shell("rankwatch diagnose --html stack.txt").Exits(0).Says("MPI_Init", "create_2level_comm", "MVP_USE_SHARED_MEM=0")
}

func TestExplainAsJSONRunsNothing(t *testing.T) {
	s := paperwork(t, map[string]string{"bin/srun": "#!/bin/sh\ntouch ran\n"})
	const keys = "libraries scale program env ladder warnings"
	hasKeys(t, s.Shell("rankwatch explain --json true"), keys)
	command := strings.Fields("NCCL_IB_ENABLE=1 rankwatch explain --json --library nccl@2.21 --env A=b srun -N2 -n16 ./train")
	hasKeys(t, s.Run(command...).Says(`"ranks_per_node": 8`), keys)
	e := explanationOf(s, command)
	equal(t, "program", e.Program, "./train")
	equal(t, "env", e.Env["A"]+" "+e.Env["NCCL_DEBUG"], "b WARN")
	equal(t, "last fallback", e.Ladder[len(e.Ladder)-1], "{nccl-sockets severe map[NCCL_IB_DISABLE:1 NCCL_NET:Socket]}")
	equal(t, "warned", strings.Contains(fmt.Sprint(e.Warnings), "NCCL_IB_ENABLE has no effect"), true)
	s.Shell("test ! -e ran").Exits(0)
}

func TestProfilesAreListedShownAndChecked(t *testing.T) {
	s := paperwork(t, map[string]string{
		".config/rankwatch/mine.toml": "[profile.mine]\ndescription = \"my own\"\nenv = { A = \"1\" }\n",
		"more.toml":                   "[profile.more]\nextends = [\"mine\"]\n",
	})
	s.Shell("rankwatch profiles list").Exits(0).Says("^nccl-sockets +severe +TCP between nodes$", `^mine +- +my own \(.*mine.toml\)$`)
	s.Shell("rankwatch profiles show nccl-socket").Exits(125).Says("nccl-sockets")
	s.Shell("rankwatch profiles show intelmpi-dapl-ud | tee copy.toml").Exits(0).Says(`I_MPI_DAPL_UD = "on"`)
	s.Shell("rankwatch profiles check copy.toml more.toml").Exits(0).Says("no mistakes in copy.toml, more.toml")
	s.Shell("rankwatch profiles check missing.toml").Exits(125).Says("missing.toml")
	s.Write(".config/rankwatch/schedulers/mill.toml", "[scheduler.mill]\nrunn = 1\n")
	s.Shell("rankwatch profiles check").Exits(125).Says("mill.toml", "runn").Lacks("no mistakes")
	s.Shell("rankwatch profiles check .config/rankwatch/schedulers/mill.toml").Exits(125).Says("runn").Lacks("unknown key")
	s.Write("schedulers/slurm.toml", "[scheduler.slurm]\noptions = [\"--qos=tools\"]\n")
	s.Shell("cd schedulers; rankwatch profiles check slurm.toml").Exits(0).Says("no mistakes in slurm.toml")
}

func TestOtherSchedulersLaunchersAreReadAndWorkInTheShortForm(t *testing.T) {
	s := paperwork(t, nil)
	for _, launch := range []string{"flux run -N2 -n8", "jsrun -n4 -r2 -a2", "aprun -n 8 -N 4", "lrun -N2 -T4", "ibrun -n 8 -o 0 task_affinity"} {
		launcher, options, _ := strings.Cut(launch, " ")
		s.Write("bin/"+launcher, "#!/bin/sh\necho \"started with $*\"\n")
		s.Shell("rankwatch explain "+launch+" ./app").Exits(0).Says(`^program: +\./app$`, "^scale: +ranks 8,")
		s.Shell("rankwatch " + launch + " ./app").Exits(0).Says("^started with " + options + ` \./app$`).Lacks("rankwatch:")
	}
}

func TestDiagnoseSaysWhichRuleDecided(t *testing.T) {
	s := paperwork(t, nil)
	s.Shell("rankwatch run --run-dir run false").Exits(1)
	s.Shell("rankwatch diagnose --debug run").Exits(0).Says(`debug: judged: the rule ".+" gives the class application`)
}

func TestABadConfigStopsBeforeTheJobStarts(t *testing.T) {
	s := paperwork(t, nil)
	for content, complaint := range map[string]string{
		"[watch]\nhang_after = 10m\n":                           `rankwatch.toml\D+2`,
		"[watch]\nhang_afer = \"10m\"\n":                        "hang_after",
		"[profile.p]\nmatch = { nodes = \"many\" }\n":           "not a range",
		"[profile.p]\nmatch = {}\nfallback = [\"nccl-socket\"]": "nccl-sockets",
		"[signature.s]\npattern = '('\nclass = \"hang\"\n":      "pattern",
	} {
		s.Write("rankwatch.toml", content)
		for _, command := range []string{"run touch ran", "explain touch ran", "sweep --over UCX_TLS=rc -- touch ran", "profiles check rankwatch.toml"} {
			s.Shell("rankwatch "+command).Exits(125).Says("rankwatch.toml", complaint)
		}
	}
	s.Shell("rm rankwatch.toml; rankwatch run --profile nonesuch touch ran").Exits(125).Says("nonesuch")
	s.Shell("test ! -e ran").Exits(0)
}

func TestACrashUnderGDBOutranksItsStack(t *testing.T) {
	s := paperwork(t, map[string]string{"crash.c": "void mesh(int *cell) { *cell = 1; }\nint main(void) { mesh(0); }\n"})
	s.Shell("gcc -g crash.c && gdb -batch -ex run -ex 'thread apply all bt' ./a.out >session.txt").Exits(0)
	s.Run("rankwatch", "diagnose", "session.txt").Exits(0).Says("class: application", "crashed", "mesh at crash.c:1")
	s.Shell("gdb -batch -ex 'break mesh' -ex run -ex 'thread apply all bt' ./a.out | rankwatch diagnose -").Exits(0).Lacks("crashed")
}
