package schedulers

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/plan/trust"
)

func write(t *testing.T, folder, name, content string) string {
	t.Helper()
	file := filepath.Join(folder, name)
	if err := os.WriteFile(file, []byte(content), 0o700); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestEachSchedulersJobIsRead(t *testing.T) {
	folder := t.TempDir()
	t.Setenv("PATH", folder)
	write(t, folder, "environment", "")
	write(t, folder, "bjobs", "#!/bin/sh\necho '2:00 L'\n")
	write(t, folder, "qstat", "#!/bin/sh\necho '    Resource_List.walltime = 100:00:00'; echo 'hard resource_list:  h_vmem=1G,h_rt=600'\n")
	for variables, want := range map[string]string{
		"PBS_JOBID=7[2].s PBS_QUEUE=q PBS_NODEFILE=" + write(t, folder, "pbs", "a.x\r\na.x\r\nb.x\r\n"): "PBS 7[2].s q [a.x b.x] 100h0m0s [pbs_tmrsh b.x ls a b]",
		"LSB_JOBID=7 LSB_BATCH_JID=7[3] LSB_JOBINDEX=3 LSB_QUEUE=q LSB_MCPU_HOSTS=a,1,b,32":             "LSF 7_3 q [a b] 2h0m0s [blaunch b ls 'a b']",
		"JOB_ID=7 SGE_TASK_ID=undefined QUEUE=q SGE_JOB_SPOOL_DIR=" + folder + " PE_HOSTFILE=" +
			write(t, folder, "sge", "a 2 q@a UNDEFINED\nb 2 q@b 0,0:0,1\n"): "Grid Engine 7 q [a b] 10m0s [qrsh -inherit b ls 'a b']",
	} {
		env := job.ParseEnv(strings.Fields(variables))
		env["LSB_MCPU_HOSTS"] = strings.ReplaceAll(env["LSB_MCPU_HOSTS"], ",", " ")
		current := Current(env)
		jobs, err := current.Scheduler.Jobs(context.Background(), current.JobID)
		if err != nil {
			t.Fatal(err)
		}
		got := fmt.Sprint(current.Scheduler.Name(), " ", current.ShownID, " ", current.Partition, " ", jobs[0].Hosts, " ",
			time.Until(jobs[0].End).Round(5*time.Minute), " ", jobs[0].Route.Run(jobs[0].Hosts[1:], []string{"ls", "a b"}).Args)
		if got != want {
			t.Errorf("got %s\nwant %s", got, want)
		}
	}
}

func TestTheSchedulerIsNotMistaken(t *testing.T) {
	for variables, want := range map[string]string{
		"JOB_ID=7": "Slurm ",
		"SLURM_JOB_ID=9 SLURM_ARRAY_JOB_ID=5 SLURM_ARRAY_TASK_ID=1 PBS_JOBID=9 PBS_NODEFILE=f": "Slurm 5_1",
	} {
		current := Current(job.ParseEnv(strings.Fields(variables)))
		if current.Scheduler.Name()+" "+current.ShownID != want {
			t.Errorf("%s: %+v", variables, current)
		}
	}
}

func TestBuiltinTablesPassTheChecksOfASitesOwn(t *testing.T) {
	for _, table := range builtinTables() {
		if err := table.check(); err != nil {
			t.Errorf("%s: %v", table.id, err)
		}
	}
}

func TestWhatIsFilledInStaysText(t *testing.T) {
	got, complete := reader{env: job.Env{"A": "{job}${B}"}, job: "${A}"}.fill("${A} {job} {nodelist} {host}", "{host}", "{job}")
	if got != "{job}${B} ${A} {nodelist} {job}" || !complete {
		t.Error(got)
	}
}

func TestALimitOfNoneIsNoEnd(t *testing.T) {
	for _, text := range []string{"0.0", "-", "4294967295", "NaN", "-5"} {
		if end := (reader{}).end(context.Background(), &table{End: source{Text: text}}); !end.IsZero() {
			t.Errorf("%s gives %v", text, end)
		}
	}
}

func TestASitesFiles(t *testing.T) {
	const good = "[scheduler.mill]\ninside = ['J']\njob = 'J'\nnodes = { text = 'a' }\n"
	for content, want := range map[string]string{
		"\ufeff" + strings.ReplaceAll(good, "\n", "\r\n"):  "",
		"[scheduler.slurm]\noptions = ['--mem=1G']":        "",
		"[scheduler.slurm]\nrun = ['x']":                   "takes only options",
		good + "runs = ['x']":                              "scheduler.mill.runs is not a key",
		good + "run = ['x']":                               "must hold {host}",
		good + "run = 'x {host}'":                          "line 5",
		good + "time_left = { text = '1', pattern = '(' }": "time_left.pattern",
		good + "end = { text = '1', pattern = '.' }":       "needs parentheses",
		"[scheduler.mill]\ninside = ['J']\njob = 'J'":      "it needs nodes",
		"[scheduler.mill]":                                 "it needs inside",
		strings.Repeat("#", maxFileSize+1):                 "larger than",
	} {
		var loaded additions
		loaded.load(filepath.Dir(write(t, t.TempDir(), "site.toml", content)), trust.User)
		used := len(loaded.tables)+len(loaded.slurmOptions) == 1
		if used != (want == "") || !strings.Contains(fmt.Sprint(loaded.mistakes), want) {
			t.Errorf("%.80q: used is %v, with %v", content, used, loaded.mistakes)
		}
	}
}
