package slurm

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/model/job"
)

func TestParseJobs(t *testing.T) {
	jobs := parseJobs("8|7+1|n[2-3]|41|1800000000|a|b\n12|9_3|n1|41|NONE|x\nrubbish\n")
	first := New(nil).jobOf(jobs[0])
	got := fmt.Sprintln(len(jobs), first.Shown, first.Route.(route).group, first.Hosts, first.Name, first.End.Unix(), jobs[1].session, jobs[1].end.IsZero())
	if got != "2 7 1 [n2 n3] a|b 1800000000 41 true\n" {
		t.Error(got)
	}
}

func TestParseStepsKeepsOnlyWhatSrunStarted(t *testing.T) {
	steps := parseSteps("6", `StepId=6.batch State=RUNNING NodeList=n1 Tasks=1 Name=batch SrunHost:Pid=(null):0
StepId=6.0+1 State=RUNNING NodeList=n[2-3] Tasks=2 Name=app SrunHost:Pid=n1:1908
StepId=6.TBD State=PENDING NodeList=(null) Tasks=0 Name=app SrunHost:Pid=n1:1909
`)
	if got := fmt.Sprint(steps); got != "[{6 0 app [n2 n3] 2 n1 1908}]" {
		t.Error(got)
	}
}

func TestAStepBesideTheJobInheritsNothingButTheWayToSlurm(t *testing.T) {
	const kept = "SLURM_CONF=/c SLURM_CLUSTERS=west SLURM_SACK_SOCKET=/s SLURM_JOB_PARTITION=work PATH=/bin"
	const dropped = "SLURM_NTASKS=48 SRUN_CPUS_PER_TASK=32 SQUEUE_FORMAT=x PYXIS_CONTAINER_IMAGE=a _SLURM_SPANK_OPTION_pyxis_container_image=a "
	got := cleanEnvironment(strings.Fields(dropped + kept))
	if !slices.Equal(got, strings.Fields(kept)) {
		t.Error(got)
	}
}

func TestOnlyANodeThatSlurmHasGivenUpIsDown(t *testing.T) {
	got := parseDown("n1|mixed*|none\nn2|down*|Not responding\nn3|draining|disk\nn4|down|a|b\n")
	if fmt.Sprint(got) != "map[n2:Not responding n4:a|b]" {
		t.Error(got)
	}
}

func TestASitesOptionsComeLastAndTheFallbackAsksForLess(t *testing.T) {
	first := New(func() []string { return []string{"--mem=50M"} }).jobOf(record{id: "8", shown: "7+1"}).Route
	usual := strings.Join(first.Run([]string{"n1", "n2"}, []string{"true"}).Args, " ")
	if !strings.Contains(usual, "--jobid=7 ") || !strings.HasSuffix(usual, "=n[1-2] --mem=0 --network=no_vni --het-group=1 --mem=50M true") {
		t.Error(usual)
	}
	plain := strings.Join(first.Traits().Fallback.Run([]string{"n1"}, []string{"true"}).Args, " ")
	if !strings.HasSuffix(plain, "--nodelist=n1 --het-group=1 --mem=50M true") {
		t.Error(plain)
	}
}

func TestClusterName(t *testing.T) {
	conf := t.TempDir() + "/slurm.conf"
	if err := os.WriteFile(conf, []byte("#ClusterName=old\r\nclustername = Alpha # ours\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for want, env := range map[string]job.Env{"alpha": {"SLURM_CONF": conf}, "beta": {"SLURM_CONF": conf, "SLURM_CLUSTER_NAME": "beta"}} {
		if got := ClusterName(env); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestGPUsAreSharedOnlyWhereThatLeavesTheJobAlone(t *testing.T) {
	for settings, want := range map[string]bool{
		"21.08.8 high,memory=high": false, "22.05.8 high,memory=high": true, "23.02.7 (null)": true, "25.11.1 (null)": true, "24.05.4 high": false, " ": false,
	} {
		release, frequency, _ := strings.Cut(settings, " ")
		if canShareGPUs("GpuFreqDef              = "+frequency+"\nSLURM_VERSION           = "+release+"\n") != want {
			t.Errorf("%q: want %v", settings, want)
		}
	}
}

func TestParseGPUCounts(t *testing.T) {
	got := parseGPUCounts(`   JOB_GRES=gpu:14
     Nodes=n[1-2] CPU_IDs=0-31 Mem=8000 GRES=gpu:4(IDX:0-3)
     Nodes=n3 CPU_IDs=0,2 Mem=0 GRES=nic:1(IDX:0),gpu:a100:2(IDX:0,3),gpu:1g.10gb:3(IDX:4-6)
     Nodes=n4 CPU_IDs=0 Mem=500 GRES=gpumem:8(CNT:8)
     Nodes=n5 CPU_IDs=0 Mem=500 GRES=
     Nodes=n6 CPU_IDs=0 Mem=500 GRES=gpu:(null):1(IDX:2)
`)
	if fmt.Sprint(got) != "map[n1:4 n2:4 n3:5 n6:1]" {
		t.Error(got)
	}
}
