package envfile

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	"al.essio.dev/pkg/shellescape"
	"golang.org/x/text/encoding/unicode"

	"rankwatch.example/rankwatch/launcher/internal/model/job"
)

func TestFilesAsPeopleWriteThem(t *testing.T) {
	const clean = "A=0\nB=self,tcp\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("A=0\r\nB=self,tcp\r\n")
	for _, file := range []string{
		clean, "\ufeff" + clean, utf16, "A=0\r\nB=self,tcp", "A=0\rB=self,tcp\r",
		"#!/bin/bash\n\n# it's caf\xe9\n  export A=0 # off\n\texport\u00a0B=\"self,tcp\"  \n#C=1",
		"export A='0' \\\r\n  B=self,tcp", "A=0; export A; export B=self,tcp;", "A=0 B=self,tcp", "A=1\n" + clean,
		"setenv A 0\nsetenv B 'self,tcp'", "declare -x A=\"0\"\ndeclare -x B=\"self,tcp\"", "A = 0\nexport B = \"self,tcp\"",
	} {
		got, err := Parse("f", []byte(file))
		if err != nil || !maps.Equal(got, job.Env{"A": "0", "B": "self,tcp"}) {
			t.Errorf("%q: got %v, %v", file, got, err)
		}
	}
}

func TestRefusalsNameTheLineAndTheCause(t *testing.T) {
	for line, want := range map[string]string{
		"B=$HOME/x": "only a shell", "B=\"`id`\"": "only a shell", "B=~/x": "~", "B=a b": "in quotes", "B= 1": "space after B=",
		"B=verbs;ofi_rxm": "a ; may", "B=\"x\nC=1\"": "not closed", "B=“x”": "typographic", "B=1\u200b": "invisible", "B=1\x1b[0m": "colour code",
		"module load mpi": "sets no variable", "export B": "no value", "2B=1": "not a variable's name", "B=1 && C=2": "& means", "setenv B=1": "setenv NAME VALUE",
	} {
		_, err := Parse("f.env", []byte("A=1\r\n"+line+"\n"))
		if got := fmt.Sprint(err); !strings.HasPrefix(got, "f.env:2: ") || !strings.Contains(got, want) {
			t.Errorf("%q: got %v, want %q", line, err, want)
		}
	}
	for file, want := range map[string]string{"# A=1": "no variables", "A\x00=\x001\x00": "UTF-8", strings.Repeat("A=1\n", MaxBytes): "larger than"} {
		if _, err := Parse("f.env", []byte(file)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestWhatIsAcceptedMeansWhatItDoesToAShell(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	pieces := []string{"a", "a", "é", "'", "'", `"`, `"`, `\`, " ", "#", "=", "$", ",", "*", "^", "!", "~", ":", "\\\n"}
	var script strings.Builder
	want := job.Env{}
	for len(want) < 1500 {
		name := fmt.Sprint("V", len(want))
		line := name + "="
		for range random.IntN(8) {
			line += pieces[random.IntN(len(pieces))]
		}
		line += "\n\n"
		if env, err := Parse("f", []byte(line)); err == nil && len(env) == 1 {
			want[name] = env[name]
			script.WriteString(line)
		}
	}
	output, err := exec.Command("sh", "-ac", script.String()+"env -0").Output()
	if err != nil {
		t.Fatal(err)
	}
	got := job.ParseEnv(strings.Split(string(output), "\x00"))
	for name, value := range want {
		if got[name] != value {
			t.Errorf("%s is %q, and to a shell %q", name, value, got[name])
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte("export A='x y' B=\"\\\"\" # c\r\nsetenv C 1"))
	f.Fuzz(func(t *testing.T, data []byte) {
		env, err := Parse("f", data)
		if err != nil {
			return
		}
		var file strings.Builder
		for name, value := range env {
			fmt.Fprintf(&file, "export %s=%s\n", name, shellescape.Quote(value))
		}
		if again, err := Parse("f", []byte(file.String())); err != nil || !maps.Equal(again, env) {
			t.Errorf("%q reads as %q, and written out as %q, %v", data, env, again, err)
		}
	})
}
