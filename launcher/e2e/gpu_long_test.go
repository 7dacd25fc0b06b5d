//go:build long

package e2e

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/node/gpu"
	"rankwatch.example/rankwatch/launcher/internal/testkit/rig"
	"rankwatch.example/rankwatch/launcher/internal/testkit/testlab"
)

// gpuPython returns a Python whose PyTorch sees a GPU. Without one it skips the test.
func gpuPython(t *testing.T) string {
	python, _ := exec.LookPath(cmp.Or(os.Getenv("RANKWATCH_GPU_PYTHON"), "python3"))
	if found, _ := gpu.Here().Read(t.Context()); len(found) == 0 {
		t.Skip("skipped: this machine has no GPU")
	}
	output, _ := exec.Command(python, "-c", "import torch; print(torch.cuda.device_count())").Output()
	gpus, _ := strconv.Atoi(strings.TrimSpace(string(output)))
	if gpus == 0 {
		t.Fatalf("there is a GPU, but %q has no PyTorch that sees it; name one that does in RANKWATCH_GPU_PYTHON", python)
	}
	return python
}

// recording makes the folder in which a test leaves what the real GPU gave.
func recording(t *testing.T) string {
	folder := filepath.Join(testlab.Root(), "testdata", "gpu", "recorded", filepath.Base(t.Name()))
	if err := cmp.Or(os.RemoveAll(folder), os.MkdirAll(folder, 0o755)); err != nil {
		t.Fatal(err)
	}
	return folder
}

func recordNvidiaSMI(t *testing.T, folder string) {
	program := gpu.Here().NvidiaSMI
	if program == "" {
		return
	}
	for i, query := range gpu.Queries {
		output, _ := exec.Command(program, query, gpu.QueryFormat).CombinedOutput()
		if err := os.WriteFile(filepath.Join(folder, fmt.Sprintf("nvidia-smi-%d.txt", i)), output, 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

// onGPU returns a session that sees the GPUs, and their tools, as this process does.
func onGPU(t *testing.T) *rig.Session {
	s := rig.Local(t)
	for _, name := range []string{"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "LD_LIBRARY_PATH"} {
		if value, set := os.LookupEnv(name); set {
			s.Env = append(s.Env, name+"="+value)
		}
	}
	if program := gpu.Here().NvidiaSMI; program != "" {
		s.Prepend(filepath.Dir(program))
	}
	return s
}

// runOnGPU runs a job of real.py to its end, and records what it left. A hang that is missed ends by its silence.
func runOnGPU(t *testing.T, python, what string, ranks int, options string) *rig.Job {
	s, folder := onGPU(t), recording(t)
	s.Copy("testdata/gpu/real.py")
	job := s.Start("bash", "-c", fmt.Sprintf(`exec rankwatch run --hang-after 6s --max-silence 90s --retries 0 %s -- "$0" -m torch.distributed.run `+
		"--standalone --nproc-per-node %d real.py %s", options, ranks, what), python)
	job.Await("started")
	recordNvidiaSMI(t, folder)
	job.Wait()
	// A job that never looked stuck leaves no folder.
	if err := os.CopyFS(folder, os.DirFS(s.Path("rankwatch-runs"))); err != nil && !os.IsNotExist(err) {
		t.Error(err)
	}
	return job
}

func TestGPUJobsThatOnlyWaitAreKept(t *testing.T) {
	python := gpuPython(t)
	for ranks, jobs := range map[int][]string{
		1: {"long-kernel", "long-kernel-and-copy", "long-kernel-asleep", "full-queue", "quiet-loop"},
		2: {
			"nccl-long-kernel", "nccl-long-kernel-before-barrier", "nccl-long-kernel-before-send", "nccl-long-kernel-before-first-call",
			"nccl-long-kernel-before-leaving", "nccl-sleeping-rank", "nccl-quiet-training", "nccl-graph",
		},
	} {
		for _, what := range jobs {
			t.Run(what, func(t *testing.T) { runOnGPU(t, python, what, ranks, "").Exits(0).Says("finished") })
		}
	}
}

func TestGPUJobsThatHangAreEnded(t *testing.T) {
	python := gpuPython(t)
	for _, c := range []struct {
		what                    string
		ranks                   int
		options, says, suspects string
	}{
		// Nothing tells it from a long one.
		{"hung-kernel", 1, "--end-on likely", "GPU", ""},
		{"nccl-absent", 3, "", "never entered", "2"},
		{"nccl-absent-in-backward", 2, "", "never entered", "1"},
		{"nccl-other-call", 3, "", "called broadcast", "2"},
		{"nccl-other-group", 3, "", "process group", "2"},
		{"nccl-stopped", 2, "", "stopped", "1"},
	} {
		t.Run(c.what, func(t *testing.T) {
			job := runOnGPU(t, python, c.what, c.ranks, c.options).Exits(124).Says(c.says).Lacks("max-silence")
			equal(t, "suspects", job.Record("").Attempts[0].Suspects, c.suspects)
		})
	}
}

func TestGPUHealthIsRead(t *testing.T) {
	gpuPython(t)
	onGPU(t).Run("rankwatch", "doctor").Says(`ok +GPUs +\d+ \w+ GPUs?, with no error reported`)
}
