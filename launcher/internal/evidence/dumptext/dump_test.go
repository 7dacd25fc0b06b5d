package dumptext

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"
	"github.com/google/go-cmp/cmp"

	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
	"rankwatch.example/rankwatch/profiles"
)

// fixtures are the tools' own output for testdata/stuck.*, rank 0 first.
var fixtures = map[string]struct{ places, libraries string }{
	"gdb.txt":              {"in MPI_Barrier at stuck.c:21|in __sleep called from load_mesh at stuck.c:9", "[openmpi 4]"},
	"gdb-full.txt":         {"in MPI_Barrier at stuck.c:21|in __sleep called from load_mesh at stuck.c:9", "[openmpi]"},
	"eu-stack.txt":         {"in MPI_Barrier called from main|in sleep called from load_mesh", "[openmpi]"},
	"eu-stack-verbose.txt": {"in MPI_Barrier at stuck.c:21|in __sleep called from load_mesh at stuck.c:9", "[openmpi 4]"},
	"eu-stack-torch.txt":   {"in c10d::Work::wait called from pybind11::cpp_function::initialize", "[pytorch]"},
	"py-spy-locals.txt":    {"in all_reduce at stuck.py:26|in load_batch at stuck.py:15", "[pytorch]"},
	"py-spy-native.txt":    {"in all_reduce at stuck.py:26|in load_batch at stuck.py:15", "[pytorch]"},
	"py-spy.json":          {"in all_reduce at stuck.py:26|in load_batch at stuck.py:15", "[pytorch]"},
}

func fixture(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func places(dump Dump) string {
	var all []string
	for _, process := range dump.Processes {
		all = append(all, stack.Group{Call: process.Position.Call, Frames: process.Position.Frames}.Where())
	}
	return strings.Join(all, "|")
}

func TestFixtures(t *testing.T) {
	for name, want := range fixtures {
		data := []byte(fixture(t, name))
		dump := Parse(name, data)
		if got := places(dump); got != want.places || fmt.Sprint(dump.Libraries) != want.libraries {
			t.Errorf("%s: got %s with %v, want %v", name, got, dump.Libraries, want)
		}
		if dump.Numbered || slices.ContainsFunc(dump.Processes, func(p stack.Process) bool { return p.Rank != -1 || p.PID == 0 }) {
			t.Errorf("%s has pids and no ranks, but gave %+v", name, dump)
		}
		if !Looks(data) || !Looks(data[:1000]) {
			t.Errorf("%s does not look like a dump", name)
		}
		if strings.Contains(fmt.Sprint(dump.Processes[len(dump.Processes)-1].Stack), "hunter2") {
			t.Errorf("%s: a local was kept", name)
		}
	}
}

func TestFrames(t *testing.T) {
	for text, want := range map[string]stack.Frame{
		"main () at a.c:3":                                       {Function: "main", File: "a.c", Line: 3},
		"0x0000000000401 in ?? ()":                               {},
		"0x01 in f () from target:/lib/libx.so.1":                {Function: "f", Module: "/lib/libx.so.1"},
		"0x01 in f () from /my libs/libx.so":                     {Function: "f", Module: "/my libs/libx.so"},
		"0x01 in f (s=0x1 \") at x.c:1\", c=34 '\"') at a b.c:2": {Function: "f", File: "a b.c", Line: 2},
		"0x01 in f (a=a at entry=1,\nb=b at entry=2) at a.c:4":   {Function: "f", File: "a.c", Line: 4},
		"0x01 in f (\n    a=1)\n    at a.c:4\n4\t\tg();":         {Function: "f", File: "a.c", Line: 4},
		"0x01 in main ()\nfrom what I can tell, it hangs":        {Function: "main"},
		"0x01 in solver::step (n=1) at solver.f90:8":             {Function: "solver::step", File: "solver.f90", Line: 8},
		"0x01 in f.constprop.0 () from /a/b":                     {Function: "f", Module: "/a/b"},
		"0x01 in f(int) [clone .cold] () from /a/b":              {Function: "f", Module: "/a/b"},
		"0x01 in void a::f<void (int), b<c> >(int) const ()":     {Function: "a::f"},
		"0x01 in void (anonymous namespace)::f<int>() ()":        {Function: "(anonymous namespace)::f"},
		"0x01 in a<b>::operator()(int) ()":                       {Function: "a::operator()"},
		"0x01 in a::operator<< (this=0x1) at a.cc:5":             {Function: "a::operator<<", File: "a.cc", Line: 5},
		"0x01 in _ZN4gloo9allreduceERKi ()":                      {Function: "gloo::allreduce"},
		"<signal handler called>":                                {Function: "<signal handler called>"},
		"0x0000000000401000 init_mesh@@V1":                       {Function: "init_mesh"},
		"0x0000000000401000 - 1 a::f(int, char) - /a/libb.so.1":  {Function: "a::f", Module: "/a/libb.so.1"},
		"0x0000000000401000 - 1 - /a/libb.so.1\n    a.c:3:9":     {Module: "/a/libb.so.1", File: "a.c", Line: 3},
	} {
		diff := cmp.Diff([]stack.Thread{{Frames: []stack.Frame{want}}}, Threads("#0  "+text+"\n"))
		if diff != "" {
			t.Errorf("%s:\n%s", text, diff)
		}
	}
}

func TestWhoseStack(t *testing.T) {
	const a = "#0  0x01 in PMPI_Recv ()\n#1  0x02 in main ()\n"
	const b = "#0  0x01 in PMPI_Send ()\n#1  0x02 in main ()\n"
	const helper = "Thread 2 (Thread 0x1 (LWP 8)):\n#0  0x01 in poll ()\n"
	const main = "Thread 1 (Thread 0x2 (LWP 7)):\n"
	label := func(prefix, text string) string { return eachLine(text, func(l string) string { return prefix + l }) }
	for _, c := range []struct{ name, text, want string }{
		{"-", a + b + a, "-1//0 -1//0 -1//0"},
		{"rank12.txt", a, "12//0 numbered"},
		{"rank12/local_rank1.txt", a, "-1//0"},
		{"rank12.txt", a + b, "-1//0 -1//0"},
		{"-", "=== rank 3 (pid 71) on n01 ===\n" + a + "Here is rank 2:\n\n" + b, "2//0 3/n01/71 numbered"},
		{"-", "rank=3 host=n01\n[me@n01 ~]$ pstack 71\n" + a + "$ sudo gdb -batch -p 72 -ex bt\n" + b, "3/n01/71 -1//72"},
		{"-", "==> rank_0.txt <==\n" + a + "\n==> rank_1.txt <==\n" + b, "0//0 1//0 numbered"},
		{"-", "STACK TRACE FOR PROC [[4021,1],5] (n02, PID 71)\n\t" + a, "5/n02/71 numbered"},
		{"-", "rank 3 enters the barrier\n" + a, "-1//0"},
		{"-", a + "rank = 3\n" + b, "-1//0 -1//0"},
		{"-", "local rank 3:\n" + a, "-1//0"},
		{"-", "rank 0 waits for rank 1:\n" + a, "-1//0"},
		{"-", "Rank 0:\n" + a + "Rank 0:\n" + b, "0//0 numbered"},
		{"-", "Rank 0:\nptrace: Operation not permitted.\nRank 1:\n" + b, "1//0 numbered"},
		{"-", a + "(gdb) thread apply all bt\n" + helper + main + a, "-1//7"},
		{"-", helper + main + a + "Thread 3 (Thread 0x1 (LWP 11)):\n#0  0x01 in poll ()\nThread 1 (LWP 9):\n" + b, "-1//7 -1//9"},
		{"-", main + a + main + a, "-1//7"},
		{"-", label("1: ", a+b), "-1//0 -1//0"},
		{"-", label("[default1]:", a) + label("[default0]:", b), "-1//0 -1//0"},
		{"-", label("n01: ", a) + "warning: slow\n" + label("n02: ", b), "-1/n01/0 -1/n02/0"},
		{"-", label("nid07 4: ", a), "4/nid07/0 numbered"},
	} {
		dump := Parse(c.name, []byte(c.text))
		var got []string
		for _, p := range dump.Processes {
			got = append(got, fmt.Sprintf("%d/%s/%d", p.Rank, p.Host, p.PID))
		}
		if dump.Numbered {
			got = append(got, "numbered")
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s:\n%sgot %q, want %q", c.name, c.text, got, c.want)
		}
	}
}

func TestNativeAndPythonDumpsOfOneRankCombine(t *testing.T) {
	dump := Parse("-", []byte("rank 2:\n#0  0x01 in PMPI_Recv ()\nrank 2:\nThread 5 (idle)\n    <module> (a.py:4)\n"))
	if got := places(dump); got != "in MPI_Recv at a.py:4" {
		t.Errorf("got %s", got)
	}
}

func TestLibraries(t *testing.T) {
	for frames, want := range map[string]string{
		"MPIR_Wait () from /sw/mvapich2/3.0b/lib/libmpi.so.12":                          "[mvapich 3]",
		"MPIR_Wait () from /sw/mvapich2-2.3.7/lib/libmpi.so.12":                         "[mvapich 2]",
		"MPIDI_OFI_progress ()|MPIDI_MVP_progress ()|PMPI_Init ()":                      "[mvapich 3 libfabric]",
		"MPIDI_MVP_POSIX_init () from /sw/mvapich/4.1/lib/libmpi.so.0":                  "[mvapich 4]",
		"MPIDI_MVP_POSIX_init ()":                                                       "[mvapich]",
		"MPIR_Allreduce_MV2 ()":                                                         "[mvapich 2]",
		"viadev_process_recv ()|MPID_DeviceCheck ()":                                    "[mvapich 1]",
		"dapl_rc_vc_progress_short_msg_20 ()|MPIR_Wait ()":                              "[intelmpi 2018]",
		"MPIR_Wait () from /opt/intel/oneapi/mpi/2021.6.0/lib/libmpi.so.12":             "[intelmpi 2021]",
		"MPIR_Wait () from /opt/cray/pe/lib64/libmpi_cray.so.12":                        "[cray-mpich]",
		"MPIR_Wait () from /usr/lib/libmpich.so.12|ucp_worker_progress ()":              "[mpich ucx]",
		"opal_progress () from /usr/lib/libopen-pal.so.80":                              "[openmpi 5]",
		"opal_progress () from /lib/libopen-pal.so.40|f () from /mvapich-3.0/libapp.so": "[openmpi 4]",
		"ncclGroupEnd () from /opt/rocm/lib/librccl.so.1":                               "[rccl]",
		"PMPI_Recv ()|main ()":                                                          "[]",
	} {
		text := ""
		for i, frame := range strings.Split(frames, "|") {
			text += fmt.Sprintf("#%d  0x01 in %s\n", i, frame)
		}
		if got := fmt.Sprint(Parse("-", []byte(text)).Libraries); got != want {
			t.Errorf("%s: got %s, want %s", frames, got, want)
		}
	}
}

func TestKnowledgeIsAllUsed(t *testing.T) {
	var file knowledge
	meta, err := toml.DecodeFS(profiles.FS(), "knowledge/pasted.toml", &file)
	if err != nil || len(meta.Undecoded()) > 0 {
		t.Fatalf("error %v, unknown keys %v", err, meta.Undecoded())
	}
	for _, rule := range file.Library {
		for _, name := range append(rule.Hides, rule.Name) {
			if !slices.Contains(job.LibraryNames, name) {
				t.Errorf("%q is no library", name)
			}
		}
	}
}

func TestLogsAreNotDumps(t *testing.T) {
	for _, log := range []string{
		"",
		"step 1\nstep 2\n",
		"[\n{\"loss\": 1}\n]\n",
		"[\n" + strings.Repeat("step\n", 20),
		strings.Repeat("step 1 loss 0.5\n", 30) + "#0  0x01 in f ()\n#1  0x02 in main ()\n",
		strings.Repeat("rank 1\n", 30),
		strings.Repeat("Process 12: started\n", 30),
		"Program received signal SIGSEGV\n#0  0x7f3a in ???\n#1  0x4011 in solver\n\tat a.f90:3\n",
		"==1==ERROR: AddressSanitizer\n    #0 0x4011 in f /a.c:3\n    #1 0x4012 in main /a.c:9\n",
		"==1==ERROR: AddressSanitizer\n    #0 0x4011 in f (/a.out+0x11)\n    #1 0x4012 in g() /a.cc:9\n",
		"frame #0: c10::Error::Error() + 0x57 (0x7f in /libc10.so)\nframe #1: f() + 0x1 (0x7f in /libc10.so)\n",
		"#1 [internal] load build definition (cached)\n#2 [1/4] FROM base (cached)\n",
	} {
		if Looks([]byte(log)) {
			t.Errorf("taken for a dump:\n%s", log)
		}
	}
}

func TestPySpyPutsTheMainThreadFirst(t *testing.T) {
	const thread = `{"pid":7,"os_thread_id":%d,"thread_name":null,"frames":[{"name":%q,"filename":"a.py","line":%d}]}`
	threads, err := PySpy(fmt.Appendf(nil, "["+thread+","+thread+"]", 8, "log", 1, 7, "train", 3))
	want := []stack.Thread{
		{ID: 7, Frames: []stack.Frame{{Function: "train", File: "a.py", Line: 3}}},
		{ID: 8, Frames: []stack.Frame{{Function: "log", File: "a.py", Line: 1}}},
	}
	if diff := cmp.Diff(want, threads); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
	for _, bad := range []string{"", "[]", "Error: permission denied", `[{"frames":`} {
		if _, err := PySpy([]byte(bad)); err == nil {
			t.Errorf("%q gave no error", bad)
		}
	}
}
