package written

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/node/ranks"
	"rankwatch.example/rankwatch/launcher/internal/report/phrase"
	"rankwatch.example/rankwatch/launcher/internal/testkit/testlab"
)

// lab is a folder with the job's working directory in it, and another that the job may be told of.
type lab struct {
	t          *testing.T
	root, work string
	attempt    Attempt
	outputs    []Output
	// adjust changes a gathering before it runs.
	adjust    func(*gathering)
	watchTime time.Duration
}

func TestMain(m *testing.M) {
	// The real common folders hold the files of other tests.
	knowledge().Places.Common, knowledge().Places.CommonVariables, knowledge().Places.ResultVariables = nil, []string{"LAB_SCRATCH"}, nil
	if path := os.Getenv("LAB_MAP"); path != "" {
		writeThroughMapping(path)
	}
	os.Exit(m.Run())
}

func writeThroughMapping(path string) {
	file, _ := os.OpenFile(path, os.O_RDWR, 0)
	memory, _ := syscall.Mmap(int(file.Fd()), 0, 4, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	file.Close()
	copy(memory, "new!")
	fmt.Println("hung")
	_, _ = os.Stdin.Read(make([]byte, 1))
	os.Exit(0)
}

func newLab(t *testing.T, setUp string) *lab {
	t.Parallel()
	root, _ := filepath.EvalSymlinks(t.TempDir())
	l := &lab{t: t, root: root, work: filepath.Join(root, "work"), adjust: func(*gathering) {}}
	testlab.Run(t, "sh", "-ec", "cd "+root+"; mkdir work away; cd work; "+setUp)
	l.awaitTick()
	return l
}

// awaitTick waits until all that was written so far is older than the files' clock, which moves only every few milliseconds.
func (l *lab) awaitTick() {
	now := time.Now()
	testlab.Await(l.t, "the files' clock to tick", func() bool { return fileClock().After(now) })
}

// shell runs a script until it prints a line. It returns a function that ends it.
func (l *lab) shell(script string, env ...string) (pid int, end func(syscall.Signal)) {
	command := exec.Command("sh", "-c", "eval \"$(cat)\" <&3")
	input, keepOpen, _ := os.Pipe()
	command.Dir, command.Stdin, command.ExtraFiles = l.work, strings.NewReader(script), []*os.File{input}
	command.Env = append(os.Environ(), env...)
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	output, _ := command.StdoutPipe()
	if err := command.Start(); err != nil {
		l.t.Fatal(err)
	}
	end = func(signal syscall.Signal) {
		if command.ProcessState == nil {
			_ = syscall.Kill(-command.Process.Pid, signal)
			_ = command.Wait()
			input.Close()
			keepOpen.Close()
		}
	}
	l.t.Cleanup(func() { end(syscall.SIGKILL) })
	if _, err := bufio.NewReader(output).ReadString('\n'); err != nil {
		l.t.Fatalf("%s: %v", script, err)
	}
	return command.Process.Pid, end
}

// start runs a job until it hangs. Only args show on its command line.
func (l *lab) start(script string, args ...string) (end func(syscall.Signal)) {
	l.attempt = Attempt{Directory: l.work, Command: append([]string{"mpirun"}, args...), Scratch: l.root + "/scratch-", Ignored: []string{l.work + "/job-1.txt"}}
	l.attempt.Account = Account{Started: fileClock(), LauncherOn: ranks.Identity(), Local: true, Outputs: l.outputs}
	pid, end := l.shell(script + "\necho hung; read never")
	l.attempt.StillSince = time.Now()
	// A real job has long stood still. A file from the very tick of the first search would seem to change again as the job ends.
	l.awaitTick()
	table := proc.Own()
	l.attempt.Found = ranks.Found{
		Members: append([]proc.Process{table.ByPID[pid]}, table.Descendants(pid)...),
		Ranks:   []ranks.Rank{{Process: table.ByPID[pid]}},
	}
	return end
}

func (l *lab) decide(alive bool) evidence.Written {
	attempt := l.attempt
	attempt.Alive, attempt.Asked = alive, time.Now()
	if !alive {
		attempt.Found, attempt.StillSince = ranks.Found{}, time.Time{}
	}
	g := newGathering(attempt)
	g.watchTime = l.watchTime
	l.adjust(g)
	result := Decide(map[string]Facts{"n1": *g.run(l.t.Context())}, 1, nil)
	for i, path := range result.Files {
		result.Files[i], _ = filepath.Rel(l.work, path)
	}
	return result
}

// hang returns the files that are listed before and after the job is ended, and the doubts.
func (l *lab) hang(script string, args ...string) string {
	end := l.start(script, args...)
	before := l.decide(true)
	end(syscall.SIGTERM)
	after := l.decide(false)
	files := slices.Concat(before.Files, after.Files)
	slices.Sort(files)
	return strings.TrimSpace(strings.Join(slices.Compact(files), " ") + " " + phrase.Doubt(before.Doubt) + phrase.Doubt(after.Doubt))
}

func (l *lab) crash(script string, args ...string) string {
	l.start(script, args...)(syscall.SIGKILL)
	result := l.decide(false)
	return strings.TrimSpace(strings.Join(result.Files, " ") + " " + phrase.Doubt(result.Doubt))
}

func describe(w evidence.Written) string {
	return fmt.Sprintf("{%v %s}", w.Files, phrase.Doubt(w.Doubt))
}

func expect(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func needCountedDisk(l *lab) {
	if _, kept := readUsage("/proc/self/io"); !kept || !readMounts().counted(l.root) {
		l.t.Skip("the kernel does not count writes to the temporary folder")
	}
}

func TestFilesOfAHungOrCrashedJob(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		setUp, script, want string
		args                []string
	}{
		"nothing":            {setUp: "echo in >input.dat", script: "cat input.dat >/dev/null"},
		"closed":             {script: "mkdir -p a/b; echo 1 >a/b/state", want: "a/b/state"},
		"appended":           {setUp: "echo 1 >rows.csv", script: "echo 2 >>rows.csv", want: "rows.csv"},
		"opened, not used":   {setUp: "echo 1 >rows.csv", script: "exec 4>>rows.csv 5>empty"},
		"renamed":            {setUp: "echo 1 >state", script: "mv state state.old", want: "state.old"},
		"written and moved":  {script: "echo 1 >../away/draft; mv ../away/draft state", want: "state"},
		"dated back":         {script: "echo 1 >state; touch -d 2001-01-01 state", want: "state"},
		"dated ahead before": {setUp: "echo 1 >input; touch -d 2099-01-01 input", script: "true"},
		"only a new mode":    {setUp: "echo 1 >input", script: "chmod +x input"},
		"through a link":     {setUp: "ln -s ../away out; ln -s .. up; ln -s nowhere broken; mkfifo pipe", script: "echo 1 >out/state", want: "../away/state"},
		"folder in an option": {
			script: "echo 1 >../away/state", args: []string{"--to=../away"}, want: "../away/state",
		},
		"prefix in an option": {
			script: "echo 1 >../away/md.cpt; echo 1 >../away/else", args: []string{"-deffnm", "../away/md"}, want: "../away/md.cpt",
		},
		"path in an input file": {
			setUp: `echo "restart 100 $PWD/../away/step%d.rst" >in.lj`, script: "echo 1 >../away/step100.rst", args: []string{"in.lj"}, want: "../away/step100.rst",
		},
		"logs": {script: "mkdir logs tb; for f in log.lammps md.log logs/0.txt slurm-7.out job-1.txt job-2.txt; do echo step 1 >$f; done; printf '\\0' >tb/events.out.tfevents.1"},
		"data named like logs": {
			script: "mkdir logs; echo a,b >log.csv; printf 't e\\n1 2.5\\n' >energy.log; printf 'a\\0' >wal.log; echo a >logs/model; echo a >result.out",
			want:   "energy.log log.csv logs/model result.out wal.log",
		},
		"caches and cores": {script: `mkdir __pycache__ .triton ompi.n1.0; for f in __pycache__/a .triton/b ompi.n1.0/c core core.812 a.pid .python_history; do printf '\177ELF' >$f; done`},
		"data named like those": {
			script: "mkdir ompi.results; for f in core.h5 core.100 force_history nccl-results.txt ompi.results/a; do echo 1 >$f; done; seq 200 >atoms.pid",
			want:   "atoms.pid core.100 core.h5 force_history nccl-results.txt ompi.results/a",
		},
		"told to use a cache's folder": {script: "mkdir .cache; echo 1 >.cache/a.ckpt", args: []string{".cache/a.ckpt"}, want: ".cache/a.ckpt"},
		"folders put aside": {
			setUp:  "mkdir -p out/a res logs in; echo 1 >out/a/state; echo 1 >res/state; echo step >logs/0.txt; echo 1 >in/input",
			script: "mv out before; mv res res.old; mkdir res; echo step >res.old/run.log; mv logs log; echo step >in/run.log",
			want:   "before/a/state res.old/state",
		},
		"in a named run folder": {
			script: "mkdir -p out/attempt-1 out/run-1 attempt-2; for f in .rankwatch-lock run.json attempt-1/stdout run-1/run.json state ../attempt-2/state; do echo 1 >out/$f; done",
			want:   "attempt-2/state out/state",
		},
	} {
		t.Run(name+", hung", func(t *testing.T) { expect(t, newLab(t, c.setUp).hang(c.script, c.args...), c.want) })
		t.Run(name+", crashed", func(t *testing.T) { expect(t, newLab(t, c.setUp).crash(c.script, c.args...), c.want) })
	}
}

func TestFilesThatOnlyTheLivingJobShows(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ setUp, script, want string }{
		"open elsewhere":        {script: "exec 4>../away/traj; echo 1 >&4", want: "../away/traj"},
		"beside an open log":    {script: "exec 4>../away/run.log; echo started >&4; echo 1 >../away/state", want: "../away/state"},
		"own working directory": {script: "cd ../away; echo 1 >state", want: "../away/state"},
		"mapped":                {setUp: "echo old! >../away/array", script: "LAB_MAP=../away/array " + os.Args[0], want: "../away/array"},
		"standard error":        {script: "exec 2>messages; echo oops >&2"},
		"output that is data":   {script: "exec 2>>rows.csv; echo a,b >&2", want: "rows.csv"},
		"saved on SIGTERM":      {script: "cd ../away; trap 'echo 1 >state; exit' TERM", want: "../away/state"},
		"flushed on SIGTERM":    {script: "exec 4>>../away/rows; trap 'echo 1 >&4; exit' TERM", want: "../away/rows"},
	} {
		t.Run(name, func(t *testing.T) { expect(t, newLab(t, c.setUp).hang(c.script), c.want) })
	}
}

func TestFilesThatTakeTheJobsOutput(t *testing.T) {
	l := newLab(t, "")
	l.outputs = []Output{
		{Folder: l.work, Name: "*", Pattern: `\d+`, Replaced: true},
		{Folder: l.work, Name: "run.*", Pattern: `run\.\d+`, Replaced: true},
		{Folder: l.work, Name: "rows.dat", Pattern: `rows\.dat`, Replaced: true},
		{Folder: l.work, Name: "all.txt", Pattern: `all\.txt`, Appended: true},
		{Folder: l.work, Name: "said.txt", Pattern: `said\.txt`, Appended: true, Messages: true},
		{Folder: l.work, Name: "traj.*", Pattern: `traj\.[^/]*`},
	}
	got := l.crash(`mkdir 5; for f in 5/U run.7 run.cpt rows.dat all.txt said.txt traj.dat traj.out; do echo step 1 >$f; done; printf '\0' >run.100`)
	expect(t, got, "5/U all.txt run.100 run.cpt traj.dat")
}

func TestAFileWithHolesIsNotTooLargeToBeTheJobs(t *testing.T) {
	l := newLab(t, "")
	needCountedDisk(l)
	expect(t, l.hang("sleep 0.02; echo 1 >sparse; truncate -s 200M sparse; fallocate -l 20M reserved; echo 1 1<>reserved"), "reserved sparse")
}

func TestStoredBytesThatNothingExplains(t *testing.T) {
	big := File{Path: "/w/big", Sign: Near, Size: 2e8, Born: time.Minute, Counted: true}
	if got := Decide(map[string]Facts{"n1": {Local: true, Usage: &Usage{Stored: 8e6}, Files: []File{big}}}, 1, nil); len(got.Files) != 1 {
		t.Errorf("a file that a mapping may have filled in part was ruled out: %v", got)
	}
	if got := Decide(map[string]Facts{"n1": {Local: true, Usage: &Usage{}, Files: []File{big}}}, 1, nil); got.Doubt == nil {
		t.Error("a file was ruled out by the counts of a crashed job, which lack those of its orphans")
	}
	for name, c := range map[string]struct {
		facts Facts
		want  bool
	}{
		"a few":                          {Facts{Usage: &Usage{Stored: 5e5, Sent: 5e5}}, false},
		"many":                           {Facts{Usage: &Usage{Stored: 5e6, Sent: 5e6}}, true},
		"Python's modules":               {Facts{Usage: &Usage{Stored: 3e7, Sent: 3e7}, MayCompile: true}, false},
		"more than those":                {Facts{Usage: &Usage{Stored: 3e8, Sent: 3e8}, MayCompile: true}, true},
		"dead ranks' shared memory":      {Facts{Usage: &Usage{Stored: 3e8}}, false},
		"shared memory in deleted files": {Facts{Usage: &Usage{Stored: 3e8}, Ranks: 1, Unlinked: 4e8}, false},
		"none of the living mappings":    {Facts{Usage: &Usage{Stored: 3e8}, Ranks: 1}, true},
	} {
		if got := Decide(map[string]Facts{"n1": c.facts}, 1, nil); got.Unfound != c.want || got.Doubt == nil {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestAnotherProgramsCacheDoesNotExplainAwayAFileOfTheRightSize(t *testing.T) {
	caches := Usage{Stored: 9e7, Sent: 9e7}
	facts := Facts{Usage: &Usage{Stored: 5e6, Sent: 5e6}, Harmless: caches, HarmlessFar: caches, Files: []File{
		{Path: "/tmp/part1", Sign: Far, Size: 2e6}, {Path: "/tmp/part2", Sign: Far, Size: 2e6},
		{Path: "/tmp/small", Sign: Far, Size: 2e6}, {Path: "/tmp/large", Sign: Far, Size: 9e6},
	}}
	expect(t, describe(Decide(map[string]Facts{"n1": facts}, 1, nil)), "{[/tmp/part1 /tmp/part2] }")
}

func TestASiblingDoesNotHideTheJobsFile(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ other, own, arg string }{
		"both append to it":      {"while sleep 0.03; do echo 1 >>all.dat; done", "all.dat", "all.dat"},
		"it holds it open":       {"exec 4>>all.dat; read never", "all.dat", "in.txt"},
		"both complete its name": {"while sleep 0.03; do echo 1 >>T1.dat; done", "T1.dat", "in.txt"},
		"another parameter":      {"while sleep 0.03; do echo 1 >T310.dat; done", "T300.dat", "-v"},
		"and steps of its own":   {"while sleep 0.03; do echo 1 >T310-$((i+=1)).dat; done", "T300-1.dat", "-v"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, "echo output all.dat T%d.dat >in.txt")
			l.watchTime = 150 * time.Millisecond
			l.shell("echo; " + c.other)
			l.start("echo 2 >>"+c.own, c.arg)
			l.attempt.StillSince = time.Time{}
			if got := describe(l.decide(true)); !strings.Contains(got, c.own) {
				t.Errorf("got %s", got)
			}
		})
	}
}

func TestBytesThatNoFileExplainsAreADoubt(t *testing.T) {
	l := newLab(t, "")
	needCountedDisk(l)
	// A library's large segment, of which it has used a page, does not explain them.
	segment := "truncate -s 64M sm_segment.0; LAB_MAP=sm_segment.0 " + os.Args[0]
	if got := l.hang("head -c 3000000 /dev/zero >../away/state; " + segment); !strings.Contains(got, "kB to files that were not found") {
		t.Errorf("got %q", got)
	}
}

func TestALaunchersSharedMemoryExplainsNoneOfTheJobsBytes(t *testing.T) {
	l := newLab(t, "head -c 4000000 /dev/zero >sm_segment.0; ln -s "+os.Args[0]+" orted")
	needCountedDisk(l)
	if got := l.hang("head -c 3000000 /dev/zero >../away/state; LAB_MAP=sm_segment.0 ./orted"); !strings.Contains(got, "not found") {
		t.Errorf("got %q", got)
	}
}

func TestBytesAreExplained(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ script, want string }{
		"by a log":          {script: "yes step | head -c 3000000 >run.log"},
		"by a cache":        {script: "mkdir ../away/.cache; head -c 3000000 /dev/zero >../away/.cache/kernel"},
		"by a pipe":         {script: "head -c 3000000 /dev/zero | cat >/dev/null"},
		"by a file far off": {script: "head -c 3000000 /dev/zero >../away/state", want: "../away/state"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, "")
			needCountedDisk(l)
			expect(t, l.hang("export LAB_SCRATCH="+l.root+"/away; "+c.script+`; exec sh -c 'echo hung; read never'`), c.want)
		})
	}
}

func TestAnotherJobWritesInTheSameFolder(t *testing.T) {
	t.Parallel()
	for name, other := range map[string]string{
		"holds its file":   "exec 4>>theirs; echo; while sleep 0.03; do echo 1 >&4; done",
		"closes its file":  "echo; while sleep 0.03; do echo 1 >>theirs; done",
		"numbers its file": "echo; while sleep 0.03; do echo 1 >theirs-$((i+=1)).dat; done",
	} {
		for own, want := range map[string]string{"echo step >run.log": "", "echo 1 >ours": "ours"} {
			script := "sleep 0.1; " + own
			t.Run(name+", hung, "+own, func(t *testing.T) {
				l := newLab(t, "")
				l.watchTime = 300 * time.Millisecond
				l.shell(other)
				expect(t, l.hang(script), want)
			})
			t.Run(name+", crashed, "+own, func(t *testing.T) {
				l := newLab(t, "")
				l.watchTime = 300 * time.Millisecond
				l.shell(other)
				// With no count of the job's bytes, a stray file beside another's is only a doubt.
				if got := l.crash(script); (got == "") != (want == "") || !strings.Contains(got, want) {
					t.Errorf("got %q, want %q", got, want)
				}
			})
		}
	}
}

func TestAFileLargerThanAllThatTheJobWroteIsAnothers(t *testing.T) {
	l := newLab(t, "")
	needCountedDisk(l)
	l.start("sleep 0.05")
	l.attempt.StillSince = time.Time{}
	l.shell("head -c 3000000 /dev/zero >theirs; echo")
	expect(t, describe(l.decide(true)), "{[] }")
}

func TestAFileThatTheStillJobKeepsWritingIsNotAnothers(t *testing.T) {
	l := newLab(t, "")
	l.watchTime = 300 * time.Millisecond
	if got := l.hang("while sleep 0.03; do echo 1 >>state; done & sleep 0.3"); !strings.Contains(got, "state") {
		t.Errorf("got %q", got)
	}
}

func TestAFolderTooLargeToSearch(t *testing.T) {
	l := newLab(t, "mkdir -p a/b/c; touch a/1 a/2 a/3")
	needCountedDisk(l)
	l.adjust = func(g *gathering) { g.scope.maxEntries = 2 }
	expect(t, l.hang("true"), "")
	if got := l.crash("true"); !strings.Contains(got, "too large or too slow") {
		t.Errorf("with no count of bytes, got %q", got)
	}
}

func TestScratchOnANodeWhereTheUserRunsNothingElse(t *testing.T) {
	l := newLab(t, "")
	for machine, want := range map[string]string{"own node": "../away/state", "shared node": "", "workstation": ""} {
		l.adjust = func(g *gathering) {
			g.programs[0].env["LAB_SCRATCH"] = l.root + "/away"
			g.outsiders.working, g.outsiders.hidden = machine == "shared node", false
			g.Local = machine == "workstation"
		}
		expect(t, l.crash("echo 1 >../away/state"), want)
	}
}

func TestOnlyTheLaunchersMachineSearchesASharedFolder(t *testing.T) {
	l := newLab(t, "")
	l.adjust = func(g *gathering) { g.scope.mounts = mounts{l.work: "lustre"} }
	expect(t, l.crash("echo 1 >state"), "state")
	l.attempt.LauncherOn = "another machine"
	expect(t, describe(l.decide(false)), "{[] the shared folders were not searched}")
}

func TestANodeWhoseClockDiffers(t *testing.T) {
	for _, lead := range []time.Duration{-time.Hour, -2 * time.Second, 0, time.Second, time.Hour} {
		now := time.Now()
		got := Account{Asked: now.Add(-lead - 300*time.Millisecond)}.clockLead(now)
		if got > lead || got < lead-maxQuestionDelay {
			t.Errorf("a lead of %v was taken for %v", lead, got)
		}
	}
	now := time.Unix(1000, 5e8)
	for stamp, want := range map[time.Time]time.Duration{now: 0, time.Unix(1000, 0): 0, now.Add(-time.Minute): -time.Minute, now.Add(time.Minute): time.Minute} {
		if got := leadOf(stamp, now, now); got != want {
			t.Errorf("a server that stamps %v leads by %v, want %v", stamp, got, want)
		}
	}
}

func TestNodesAreJudgedTogether(t *testing.T) {
	quiet, busy := &Usage{}, &Usage{Stored: 5e6, Sent: 5e6}
	big := File{Path: "/w/big", Sign: Near, Size: 4e6, Born: time.Minute, Counted: true}
	seen := Facts{Launcher: true, Usage: quiet, Ranks: 1, Files: []File{big}}
	for name, c := range map[string]struct {
		other  Facts
		silent []string
		want   string
	}{
		"no node wrote that much":     {other: Facts{Usage: quiet, Ranks: 1}, want: "{[] }"},
		"another node did":            {other: Facts{Usage: busy, Ranks: 1}, want: "{[/w/big] }"},
		"a rank is gone":              {other: Facts{Usage: quiet}, want: "{[/w/big] }"},
		"an earlier step may have":    {other: Facts{Usage: quiet, Ranks: 1, RanksSince: time.Hour}, want: "{[/w/big] }"},
		"another node has it open":    {other: Facts{Usage: quiet, Ranks: 1, Files: []File{{Path: "/w/big", Sign: Open}}}, want: "{[/w/big] }"},
		"an outsider there has it":    {other: Facts{Files: []File{{Path: "/w/big", Sign: Foreign}}}, want: "{[] }"},
		"a node does not answer":      {silent: []string{"n3"}, want: "{[/w/big] n3 did not say which files the job wrote there}"},
		"a gap that the count misses": {other: Facts{Usage: quiet, Ranks: 1, Gap: "/g", GapUncounted: true}, want: "{[] /g on n2 is too large or too slow to search for the job's files}"},
	} {
		if got := describe(Decide(map[string]Facts{"n1": seen, "n2": c.other}, 2, c.silent)); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
