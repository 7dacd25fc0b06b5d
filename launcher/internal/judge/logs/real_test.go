//go:build long

package logs_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/judge/logs"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/report"
	"rankwatch.example/rankwatch/launcher/internal/testkit/testlab"
)

// expectOf runs a real job, and diagnoses its output. Launchers
// do not always name the rank, but the wrong one must never be named.
func expectOf(t *testing.T, class job.Class, suspects string, env []string, args ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testlab.Patience)
	defer cancel()
	command := exec.CommandContext(ctx, args[0], args[1:]...)
	command.Env = append(os.Environ(), env...)
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	output, err := command.CombinedOutput()
	// A launcher that is aborting sometimes loses all of the output, so the status is needed.
	ending := logs.Unknown
	if err != nil {
		ending = logs.Failed
	}
	d := conclude(read(standard(), string(output)), ending, 0)
	t.Logf("%s, suspects %q: %s", d.Class, suspectsOf(d), report.OutputSummary(d))
	if d.Class != class || suspects != "any" && !suspectsOf(d).Empty() && suspectsOf(d).String() != suspects {
		t.Errorf("want %s and suspects %q from:\n%s", class, suspects, output)
	}
}

func TestRealMPIFailures(t *testing.T) {
	for _, mpi := range testlab.MPIs {
		t.Run(mpi.Name, func(t *testing.T) {
			program, mpirun := mpi.Compile(t, "testdata/fail.c", t.TempDir()), mpi.Mpirun(t)
			// MVAPICH's launcher leaves ranks spinning after some of these errors.
			t.Cleanup(func() {
				for pid, process := range proc.Own().ByPID {
					if exe := proc.Executable(pid); exe == program {
						_ = process.Signal(syscall.SIGKILL)
					}
				}
			})
			run := func(name string, class job.Class, suspects, setting string, args ...string) {
				t.Run(name, func(t *testing.T) {
					env := append(mpi.Env(), strings.Fields(setting)...)
					expectOf(t, class, suspects, env, append([]string{mpirun, "-n", "3"}, args...)...)
				})
			}
			run("healthy", job.None, "", "", program, "nothing")
			for _, way := range []string{"segfault", "abort", "exit", "truncate", "bad-rank"} {
				run(way, job.Application, "1", "", program, way)
			}
			run("no program", job.Application, "any", "", program+"-missing")
			if mpi.Library == "openmpi" {
				run("kill", job.OutOfMemory, "1", "", program, "kill")
				run("no transport", job.Fabric, "any", "OMPI_MCA_pml=ob1 OMPI_MCA_btl=self", program, "nothing")
				run("too many cores", job.Binding, "", "", "--map-by", "slot:PE=4096", program, "nothing")
			} else {
				run("no transport", job.Fabric, "any", "FI_PROVIDER=absent UCX_TLS=absent", program, "nothing")
			}
		})
	}
}

func TestRealPyTorchFailures(t *testing.T) {
	for name, python := range map[string]func(testing.TB) string{"debian": testlab.DebianPython, "current": testlab.CurrentPython} {
		for way, class := range map[string]job.Class{
			"nothing": job.None, "raise": job.Application, "segfault": job.Application,
			"allocate": job.OutOfMemory, "absent": job.CollectiveTimeout,
		} {
			t.Run(name+"/"+way, func(t *testing.T) {
				// Debian's release needs its redirections spelt out under Python 3.11.
				expectOf(t, class, "1", []string{"GLOO_SOCKET_IFNAME=lo"}, python(t), "-m", "torch.distributed.run",
					"--rdzv_backend=c10d", "--rdzv_endpoint=127.0.0.1:0", "--nproc_per_node=2", "--redirects=1", "--tee=1",
					"--log_dir="+t.TempDir(), filepath.Join("testdata", "fail.py"), way)
			})
		}
	}
}
