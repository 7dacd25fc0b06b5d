package cures

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/kballard/go-shellquote"

	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/plan/argv"
)

func TestProgramIsItsContentAndNotItsName(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, content := range map[string]string{
		"a/a.out": "one", "b/a.out": "two", "renamed": "one", "bin/solver": "one", "bin/julia": "interpreter", "a/t.py": "1", "b/t.py": "2",
		"a/t.jl": "1", "b/t.jl": "2", "a/job": "#!/bin/sh\nexit 1\n", "b/job": "#!/bin/sh\nexit 2\n", "in.1": "1", "in.2": "22",
	} {
		_ = os.MkdirAll(filepath.Dir(name), 0o755)
		if err := os.WriteFile(name, []byte(content), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	find := func(line string) Program {
		args, _ := shellquote.Split(line)
		return FindProgram(args, argv.Parse(args, argv.Context{Env: job.Env{"PATH": "bin"}, ReadFile: os.ReadFile}))
	}
	for _, c := range []struct {
		first, second string
		same          bool
	}{
		{"srun a/a.out", "srun b/a.out", false},
		{"srun a/a.out in.1", "srun -n4 ./renamed in.2", true},
		{"srun a/a.out", "mpirun solver", true},
		{"srun a/a.out", "srun --chdir a ./a.out", true},
		{"srun python a/t.py", "srun python b/t.py", false},
		{"torchrun a/t.py", "python a/t.py", true},
		{"python -m a.t", "python -m b.t", false},
		{"srun julia a/t.jl", "srun julia b/t.jl", false},
		{"srun a/job", "srun b/job", false},
		{"sh -c 'exit 1'", "sh -c 'exit 2'", false},
		{"srun /elsewhere/a.out", "srun /somewhere/a.out", false},
	} {
		if same := find(c.first).Digest() == find(c.second).Digest(); same != c.same {
			t.Errorf("%s and %s: the same is %v", c.first, c.second, same)
		}
	}
	rebuilt := find("srun a/a.out")
	if !rebuilt.ChangedSince(time.Now().Add(-time.Hour)) || rebuilt.ChangedSince(time.Now()) {
		t.Error("a rebuild is not told from an unchanged binary")
	}
}
