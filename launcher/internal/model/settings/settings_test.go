package settings

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
)

func TestSet(t *testing.T) {
	for _, c := range []struct {
		key   string
		value any
		want  func(*Watch)
	}{
		{"profile", []any{"a, b", "c"}, func(w *Watch) { w.Profiles = []string{"a", "b", "c"} }},
		{"config", "my file.toml", func(w *Watch) { w.Config = "my file.toml" }},
		{"library", "MVAPICH@3.0b,nccl\r", func(w *Watch) { w.Libraries = []job.Library{{Name: "mvapich", Version: "3.0"}, {Name: "nccl"}} }},
		{"env", []string{"A=x,y=z ", "B="}, func(w *Watch) { w.Env = job.Env{"A": "x,y=z ", "B": ""} }},
		{"env", map[string]any{"A": int64(1)}, func(w *Watch) { w.Env = job.Env{"A": "1"} }},
		{"hang_after", "1H 30M\r", func(w *Watch) { w.HangAfter = 90 * time.Minute }},
		{"max_silence", "1.5d", func(w *Watch) { w.MaxSilence = 36 * time.Hour }},
		{"max_silence", "OFF ", func(*Watch) {}},
		{"watch_file", []string{"a,b*", "c"}, func(w *Watch) { w.WatchFiles = []string{"a,b*", "c"} }},
		{"on_hang", " Hold\r", func(w *Watch) { w.OnHang = Hold }},
		{"retries", int64(0), func(w *Watch) { w.Retries = 0 }},
		{"retries", "2\r", func(w *Watch) { w.Retries = 2 }},
		{"retry_on", "hang,gpu", func(w *Watch) { w.RetryOn = []job.Class{job.Hang, job.GPU} }},
		{"collective_timeout", "off", func(w *Watch) { w.CollectiveTimeout = Year }},
		{"dumper", "gdb", func(w *Watch) { w.Dumper = GDB }},
		{"pty", false, func(w *Watch) { w.PTY = Off }},
		{"run_dir", "out", func(w *Watch) { w.RunDir = "out" }},
		{"no_cures", "yes ", func(w *Watch) { w.NoCures = true }},
		{"ptrace_opt_in", "1", func(w *Watch) { w.PtraceOptIn = On }},
	} {
		got, want := Defaults(), Defaults()
		c.want(&want)
		if err := got.Set(c.key, c.value); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s = %q: got %+v, %v", c.key, c.value, got, err)
		}
	}
}

func TestRefusalsSayWhatToWriteAndChangeNothing(t *testing.T) {
	for _, c := range []struct {
		key   string
		value any
		want  string
	}{
		{"hang_afer", "5m", `did you mean "hang_after"`},
		{"hang_after", int64(300), `"300s"`}, {"hang_after", "0", "more than zero"}, {"hang_after", "-5m", "more than zero"},
		{"hang_after", "367d", "at most a year"}, {"hang_after", "1:30:00", `"1h30m"`}, {"hang_after", "1d30", `"1h30m"`},
		{"hang_after", "-1d48h", `"1h30m"`}, {"hang_after", "nand", `"1h30m"`}, {"hang_after", "1 5m", `"1h30m"`},
		{"hang_after", []any{"1m", "2m"}, "one value"}, {"hang_after", 1.5, "in quotes"},
		{"on_hang", "hodl", `"hold"`}, {"retries", "1001", "0 to 1000"}, {"retry_on", "hangs", `"hang"`},
		{"library", "openmpi@latest", "openmpi@4.1"}, {"library", "open-mpi", `"openmpi"`},
		{"env", "A B=1", "NAME=VALUE"}, {"env", "A=\x00", "NUL"}, {"env", map[string]any{"A": 1.10}, "value of A in quotes"},
		{"progress", "step (", "backslash"}, {"watch_file", "out-*[", "close the ["}, {"no_cures", "maybe", "true nor false"},
	} {
		w := Defaults()
		err := w.Set(c.key, c.value)
		if !strings.Contains(fmt.Sprint(err), c.want) || !reflect.DeepEqual(w, Defaults()) {
			t.Errorf("%s = %q: got %v, want %q; left %+v", c.key, c.value, err, c.want, w)
		}
	}
}

func TestEnvAddsWithoutTouchingTheLayerBelow(t *testing.T) {
	file := Watch{Env: job.Env{"A": "1", "B": "1"}}
	flags := file
	err := flags.Set("env", "B=2")
	if err != nil || fmt.Sprint(flags.Env, file.Env) != "map[A:1 B:2] map[A:1 B:1]" {
		t.Errorf("%v, %v, %v", flags.Env, file.Env, err)
	}
}

func TestHelpStatesTheRealDefaults(t *testing.T) {
	for _, option := range Options {
		w := Defaults()
		if option.Default == "" || strings.Contains(option.Default, " ") {
			continue
		}
		if err := w.Set(option.Key, option.Default); err != nil || !reflect.DeepEqual(w, Defaults()) {
			t.Errorf("--%s %s gives %+v, %v", option.Flag(), option.Default, w, err)
		}
	}
	hangAfter := Option{Key: "hang_after"}
	if hangAfter.Flag() != "hang-after" || hangAfter.Variable() != "RANKWATCH_HANG_AFTER" {
		t.Errorf("%s, %s", hangAfter.Flag(), hangAfter.Variable())
	}
}

func TestPrintedDurationsCanBeTyped(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		want := time.Duration(1+random.IntN(1<<random.IntN(24))) * time.Second
		if got, err := Duration(text.Duration(want)); err != nil || got != want {
			t.Fatalf("%v: got %v, %v", want, got, err)
		}
	}
}

func FuzzSet(f *testing.F) {
	for i := range Options {
		f.Add(uint(i), "1d2h")
	}
	f.Fuzz(func(t *testing.T, index uint, value string) {
		w := Defaults()
		err := w.Set(Options[index%uint(len(Options))].Key, value)
		if w.HangAfter <= 0 || w.HangAfter > Year || w.MaxSilence < 0 || w.Retries < 0 || w.OnHang == "" {
			t.Errorf("%q gives %+v, %v", value, w, err)
		}
	})
}
