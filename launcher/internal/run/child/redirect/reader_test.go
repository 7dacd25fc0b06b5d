package redirect

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/testkit/testlab"
)

func TestTheFilesBehindTeeAreThoseThatItWasToldToWrite(t *testing.T) {
	for name, c := range map[string]struct{ reader, want string }{
		"named files":               {`tee -a a "$PWD/b" >c`, "a b c"},
		"left open by the shell":    {`exec 7>data {lock}>>lock; tee a`, "a"},
		"opened for tee alone":      {`tee a 3>data 8<>lock`, "a"},
		"a pipe that was left open": {`exec 7> >(cat >data); tee a`, "a"},
		"inherited and named":       {`exec 7>>a; tee a`, "a"},
		"named by number":           {`exec 6>data 7>a 8>b; tee /dev/fd/7 /proc/self/fd/8`, "a b"},
		"standard error":            {`tee /dev/stderr 2>a`, "a"},
		"unused standard error":     {`tee a 2>data`, "a"},
		"a substitution":            {`exec 7>data; tee >(cat >a) | tee b`, "a b"},
		"the folder above":          {`mkdir sub; cd sub; tee ../a`, "a"},
		"a link in another folder":  {`mkdir sub; cd sub; ln -s ../a link; tee link`, "a"},
	} {
		t.Run(name, func(t *testing.T) {
			dir, _ := filepath.EvalSymlinks(t.TempDir())
			in, out, err := os.Pipe()
			if err != nil {
				t.Fatal(err)
			}
			reader := exec.Command("bash", "-c", c.reader)
			reader.Dir, reader.Stdin = dir, in
			if err := reader.Start(); err != nil {
				t.Fatal(err)
			}
			in.Close()
			defer func() { out.Close(); _ = reader.Wait() }()
			_, _ = out.WriteString("a line\n")
			for file := range strings.FieldsSeq(c.want) {
				testlab.Await(t, "the line in "+file, func() bool {
					content, _ := os.ReadFile(filepath.Join(dir, file))
					return len(content) > 0
				})
			}
			got := strings.ReplaceAll(strings.Join(NewOutput(out, out, "").Paths(), " "), dir+"/", "")
			if got != c.want {
				t.Errorf("behind %s are %q, want %q", c.reader, got, c.want)
			}
		})
	}
}
