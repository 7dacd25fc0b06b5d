package entry

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/model/settings"
)

func TestTheScriptKnowsEveryFlagWithoutAValue(t *testing.T) {
	for _, option := range settings.Options {
		listed := slices.Contains(strings.Split(Switches, " | "), "--"+option.Flag())
		if listed != (option.Value == "") {
			t.Errorf("--%s takes the value %q, and its being in Switches is %v", option.Flag(), option.Value, listed)
		}
	}
}

func TestTheScriptRunsTheJobAndNothingElse(t *testing.T) {
	real, links := t.TempDir(), t.TempDir()
	for path, content := range map[string]string{real + "/mpirun": `echo real "$@"`, links + "/mpirun": "echo link"} {
		if err := os.WriteFile(path, []byte("#!/bin/sh\n"+content), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	for line, want := range map[string]string{
		"rankwatch run -- echo --retries 1":                         "--retries 1\n",
		"rankwatch run --dumper gdb --pty --retries=1 echo run":     "run\n",
		"rankwatch --hang-after 5s " + real + "/mpirun -np 2 ./app": "real -np 2 ./app\n",
		"mpirun -np 2":                          "real -np 2\n",
		filepath.Join(links, "mpirun") + " -n1": "real -n1\n",
		"rankwatch explain -- echo ran":         "",
		"rankwatch --config x explain echo ran": "",
		"rankwatch run --help echo ran":         "",
		"rankwatch --retries":                   "",
	} {
		cmd := exec.Command("/bin/sh", append([]string{"-c", strings.TrimSuffix(script, "\x00")}, strings.Fields(line)...)...)
		cmd.Env = []string{"PATH=" + links + ":" + real + ":/usr/bin:/bin"}
		output, _ := cmd.Output()
		if status := cmd.ProcessState.ExitCode(); string(output) != want || (status == 125) != (want == "") {
			t.Errorf("%s printed %q with status %d, want %q", line, output, status, want)
		}
	}
}
