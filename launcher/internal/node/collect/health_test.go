package collect

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
	"rankwatch.example/rankwatch/launcher/internal/node/gpu"
	"rankwatch.example/rankwatch/launcher/internal/node/ranks"
	"rankwatch.example/rankwatch/launcher/internal/report/phrase"
)

// gpuNode is a node with one rank for each wait, and one GPU for each rank.
func gpuNode(occasion Occasion, firstRank int, gpus []gpu.GPU, waits ...stack.Wait) healthFacts {
	node := Node{Question: Question{Occasion: occasion}}
	var users []gpu.User
	for i, wait := range waits {
		rank := firstRank + i
		node.Found.Ranks = append(node.Found.Ranks, ranks.Rank{Process: proc.Process{PID: 100 + rank}, Number: rank})
		node.Processes = append(node.Processes, stack.Process{Rank: rank, Position: &stack.Position{Wait: wait}})
		users = append(users, gpu.User{PID: 100 + rank, HasRuntime: true})
	}
	for i := range gpus {
		gpus[i].Vendor, gpus[i].Index = gpu.NVIDIA, i
	}
	return healthFacts{GPUs: describeGPUs(gpus, users, node), Stuck: occasion == WhenStuck}
}

func healthText(observation evidence.Observation) string {
	lines := phrase.Notes(observation.Notes)
	for _, fault := range observation.Faults {
		line := fmt.Sprintf("%s: [%s] %v %s", fault.Kind, fault.Ranks, fault.Nodes, phrase.Reason(fault))
		if fault.Undated {
			line += " (undated)"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "; ")
}

func TestWhichGPUsAreAtFault(t *testing.T) {
	spins := func(rank int) gpu.GPU { return gpu.GPU{Busy: 100, PIDs: []int{100 + rank}} }
	idles := gpu.GPU{PIDs: []int{103}}
	const device, idleText = stack.Device, "GPU 1, which idles while all the others spin"
	whole := Job{Layout: map[string]nodeset.Set{"n2": nodeset.Of(2, 3)}, unfinished: nodeset.Range(0, 3)}
	for name, c := range map[string]struct {
		occasion Occasion
		gpus     []gpu.GPU // of n2, which has the ranks 2 and 3
		wait     stack.Wait
		want     string
	}{
		"all spin":                    {WhenStuck, []gpu.GPU{spins(2), spins(3)}, device, ""},
		"one is lost":                 {WhenStuck, []gpu.GPU{spins(2), {Busy: gpu.Unknown, Failure: evidence.OffTheBus}}, device, "gpu: [] [n2] has GPU 1, which is off the bus"},
		"one has had errors":          {AtDump, []gpu.GPU{spins(2), {Busy: 100, PIDs: []int{103}, Damage: evidence.UncorrectedErrors, Errors: 2}}, device, "gpu: [3] [n2] uses GPU 1, which has had 2 uncorrected memory errors (undated)"},
		"another job's is lost":       {WhenStuck, []gpu.GPU{spins(2), spins(3), {Failure: evidence.OffTheBus}}, device, "on n2, GPU 2 is off the bus, but the job is not known to use it"},
		"another job's idles":         {WhenStuck, []gpu.GPU{spins(2), spins(3), {}}, device, ""},
		"idle under a waiting rank":   {WhenStuck, []gpu.GPU{spins(2), idles}, device, "gpu: [3] [n2] uses " + idleText},
		"the same for a moment":       {AtDump, []gpu.GPU{spins(2), idles}, device, "odd: [3] [n2] uses " + idleText},
		"idle, its rank elsewhere":    {WhenStuck, []gpu.GPU{spins(2), idles}, stack.Outside, "odd: [3] [n2] uses " + idleText},
		"idle, its rank in a barrier": {WhenStuck, []gpu.GPU{spins(2), idles}, stack.Blocked, ""},
		"idle beside its rank's own":  {WhenStuck, []gpu.GPU{spins(2), spins(3), idles}, device, ""},
		"a lost one among spares":     {WhenStuck, []gpu.GPU{{Busy: 100}, {Busy: 100}, {Failure: evidence.OffTheBus}}, device, "gpu: [] [n2] has GPU 2, which is off the bus; the job may use it"},
		"two idle":                    {WhenStuck, []gpu.GPU{{PIDs: []int{102}}, idles}, device, ""},
		"no pids, a GPU for each":     {WhenStuck, []gpu.GPU{{Busy: 100}, {}}, device, "gpu: [] [n2] has " + idleText},
		"no pids, and a spare GPU":    {WhenStuck, []gpu.GPU{{Busy: 100}, {Busy: 100}, {}}, device, ""},
	} {
		byNode := map[string]healthFacts{
			"n1": gpuNode(c.occasion, 0, []gpu.GPU{spins(0), spins(1)}, device, device),
			"n2": gpuNode(c.occasion, 2, c.gpus, device, c.wait),
		}
		if got := healthText(readHealth(byNode, whole)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAnIdleGPUWithNothingOnRecordIsOnlyOdd(t *testing.T) {
	node := gpuNode(WhenStuck, 0, []gpu.GPU{{Busy: 100, PIDs: []int{100}}, {PIDs: []int{101}}}, stack.Device, stack.Device)
	if got := healthText(readHealth(map[string]healthFacts{"n1": node}, Job{unfinished: nodeset.Of(0)})); !strings.HasPrefix(got, "odd: [1]") {
		t.Errorf("got %q", got)
	}
}

func TestADownPortIsAFaultOnlyUnderTheJobsConnections(t *testing.T) {
	unused := healthFacts{DownPorts: []downPort{{Name: "mlx5_1:1"}}}
	got := healthText(readHealth(map[string]healthFacts{"n1": unused, "n2": unused, "n3": {DownPorts: []downPort{{"mlx5_0:1", true}}}}, Job{}))
	want := "on n[1-2], the adapter port mlx5_1:1 is down, but the job is not known to use it; " +
		"node: [] [n3] has connections on the adapter port mlx5_0:1, which is down"
	if got != want {
		t.Errorf("got %q", got)
	}
}

func TestAfterAFailureOnlyAJobOnGPUsIsToldThatOneIsAtFault(t *testing.T) {
	folder := t.TempDir()
	script := "#!/bin/sh\necho 'Unable to determine the device handle for GPU0: 0000:3D:00.0: Unknown Error'; exit 15"
	if err := os.WriteFile(filepath.Join(folder, "nvidia-smi"), []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", folder)
	t.Setenv("CUDA_VISIBLE_DEVICES", "") // so that it is restored
	os.Unsetenv("CUDA_VISIBLE_DEVICES")
	for library, want := range map[string]string{"nccl": "gpu: [] [n1] has GPU 0 (0000:3d:00.0), which is off the bus", "openmpi": "not known to use it"} {
		facts := gatherHealth(t.Context(), Node{Question: Question{Occasion: AfterFailure, Libraries: []job.Library{{Name: library}}}})
		if got := healthText(readHealth(map[string]healthFacts{"n1": *facts}, Job{})); !strings.Contains(got, want) {
			t.Errorf("%s: got %q", library, got)
		}
	}
}
