package calls

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/BurntSushi/toml"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/judge/graph"
	"rankwatch.example/rankwatch/launcher/internal/node/calls/match"
	"rankwatch.example/rankwatch/launcher/internal/node/ranks"
	"rankwatch.example/rankwatch/launcher/internal/report/phrase"
	"rankwatch.example/rankwatch/launcher/internal/testkit/testlab"
)

func sourceOf(name string) string { return filepath.Join(testlab.Root(), "testdata/calls", name) }

func recorderPath(t *testing.T) string {
	path, err := filepath.Abs("library/" + runtime.GOARCH + ".so")
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// expected is an entry of testdata/calls/calls.toml.
type expected struct{ Finding, Suspects, Says string }

func scenarios(t *testing.T) map[string]expected {
	var all map[string]expected
	if _, err := toml.DecodeFile(sourceOf("calls.toml"), &all); err != nil {
		t.Fatal(err)
	}
	return all
}

func summarize(found evidence.Observation) expected {
	summary := expected{Finding: "waits", Suspects: graph.New(found).Blame().Ranks().String()}
	if found.Matched {
		summary.Finding = "matched"
	}
	for _, fault := range found.Faults {
		summary.Finding, summary.Says = string(fault.Kind), phrase.Reason(fault)
	}
	for _, wait := range found.Waits {
		summary.Says += fmt.Sprintf("\n%s waits for %s [%s]", wait.Ranks, phrase.Target(wait.Target), wait.For)
	}
	return summary
}

func launch(t *testing.T, mpi testlab.MPI, size int, preload string, program ...string) *exec.Cmd {
	args := slices.Concat([]string{"-np", fmt.Sprint(size), "env", "LD_PRELOAD=" + preload}, program)
	command := exec.Command(mpi.Mpirun(t), args...)
	command.Env = slices.Concat(os.Environ(), mpi.Env(), []string{"OMPI_MCA_mpi_yield_when_idle=1"})
	return command
}

// hangs runs a job with the recorder until its records show what is expected. No mismatch may blame another rank before that.
func hangs(t *testing.T, command *exec.Cmd, size int, want expected) {
	t.Helper()
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	launcher, _ := proc.Stat(command.Process.Pid)
	find := func() ranks.Found {
		return ranks.Find(ranks.Here(), ranks.Target{Launcher: launcher, LauncherOn: ranks.Identity()})
	}
	defer func() {
		// The launcher goes last, so that it removes the ranks' shared memory.
		for _, rank := range find().Ranks {
			_ = rank.Signal(syscall.SIGKILL)
		}
		overdue := time.AfterFunc(10*time.Second, func() { _ = command.Process.Kill() })
		defer overdue.Stop()
		_ = command.Wait()
	}()

	var got expected
	for deadline := time.Now().Add(testlab.Patience); time.Now().Before(deadline) && launcher.Alive(); time.Sleep(20 * time.Millisecond) {
		records := Read(context.Background(), find().Ranks, nil)
		got = summarize(match.Compare(records, true))
		if got.Finding == "mismatch" && (want.Finding != "mismatch" || got.Suspects != "" && got.Suspects != want.Suspects) {
			break
		}
		settled := len(records) == size && !slices.ContainsFunc(records, func(r match.Record) bool { return r.Moving })
		if settled && got.Finding == want.Finding && got.Suspects == want.Suspects && regexp.MustCompile(want.Says).MatchString(got.Says) {
			return
		}
	}
	t.Errorf("got %s, suspects %q:\n%s\nwant %+v", got.Finding, got.Suspects, got.Says, want)
}

// One build of each binary interface. The long tests run every scenario on every build.
func TestAWrongTagIsExplained(t *testing.T) {
	for _, mpi := range []testlab.MPI{testlab.OpenMPI4, testlab.MPICH5} {
		t.Run(mpi.Name, func(t *testing.T) {
			program := mpi.Compile(t, sourceOf("calls.c"), t.TempDir(), "-s")
			for _, name := range []string{"send-tag", "repeated-send-tag"} {
				hangs(t, launch(t, mpi, 3, recorderPath(t), program, name), 3, scenarios(t)[name])
			}
		})
	}
}

func TestASecondToolKeepsWorking(t *testing.T) {
	mpi, folder := testlab.OpenMPI4, t.TempDir()
	program, tool := mpi.Compile(t, sourceOf("calls.c"), folder), mpi.Compile(t, sourceOf("tool.c"), folder, "-shared", "-fPIC")
	for _, preload := range []string{tool + ":" + recorderPath(t), recorderPath(t) + ":" + tool} {
		output, err := launch(t, mpi, 2, preload, program).CombinedOutput()
		if err != nil || !strings.Contains(string(output), "all calls returned on 2 ranks\nthe tool saw 68 barriers") {
			t.Errorf("with %s: %v\n%s", preload, err, output)
		}
		hangs(t, launch(t, mpi, 3, preload, program, "out-of-order"), 3, scenarios(t)["out-of-order"])
	}
}
