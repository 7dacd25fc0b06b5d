package e2e

import (
	"strings"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/testkit/rig"
)

func TestExplainShowsEachChangedOptionAndWhatSetIt(t *testing.T) {
	t.Parallel()
	s := rig.Local(t)
	s.Run("rankwatch", "explain", "true").Exits(0).Lacks("options:")
	s.Run("rankwatch", "explain", "--json", "true").Exits(0).Says(`"watch": \[\]`)

	s.Write(".config/rankwatch/mine.toml", `[watch]
retries = 2
hang_after = "1h"
on_hang = "stop"
dumper = "gdb"
max_silence = "2h"
end_on = "proven"
watch_file = ["*.log", "out"]
env = { A = "mine", B = 1, API_TOKEN = "hunter2hunter2" }`)
	// This file is not trusted, so it does not get its LD_PRELOAD.
	s.Write("rankwatch.toml", `[watch]
retries = 3
hang_after = "300s"
env = { A = "folder", LD_PRELOAD = "./x.so" }
[profile.solver]
match = { program = "true" }
watch = { on_hang = "hold", max_silence = "3h", dumper = "auto" }`)
	s.Env = append(s.Env, "RANKWATCH_MAX_SILENCE=4h", "RANKWATCH_PROGRESS=epoch")
	const explain = "rankwatch explain --progress step --no-cures "
	_, options, _ := strings.Cut(s.Shell(explain+"true").Exits(0).Lacks("hunter2").Stdout.String(), "options:\n")
	options, _, _ = strings.Cut(strings.ReplaceAll(options, s.Path(".config/rankwatch")+"/", ""), "\n\n")
	equal(t, "the options", options, `  dumper = auto  (profile solver)
  env = A=folder  (rankwatch.toml)
  env = API_TOKEN=[redacted]  (mine.toml)
  env = B=1  (mine.toml)
  max_silence = 4h  (RANKWATCH_MAX_SILENCE)
  max_silence = 3h  (profile solver, which your flag or variable beats)
  no_cures = true  (--no-cures)
  on_hang = hold  (profile solver)
  progress = step  (--progress)
  retries = 3  (rankwatch.toml)
  watch_file = [*.log out]  (mine.toml)`)

	var document struct{ Watch, Options []map[string]any }
	s.Shell(explain + "--json true").Exits(0).Lacks("hunter2").Decode(&document)
	equal(t, "entries", len(document.Watch), 9)
	equal(t, "a variable", document.Watch[0], "map[key:env source:rankwatch.toml value:map[A:folder]]")
	equal(t, "an option of a file", document.Watch[7], "map[key:retries source:rankwatch.toml value:3]")
	equal(t, "an option of a profile", document.Options[1], "map[applies:false key:max_silence profile:solver value:3h]")
}

func TestExplainNamesThePlaceThatSetEachVariable(t *testing.T) {
	t.Parallel()
	s := rig.Local(t)
	s.Write(".config/rankwatch/mine.toml", `[watch]
env = { A = 1, B = 1, C = 1, D = 1, PYTHONPATH = "/lib" }`)
	// This file is not trusted, so it is not the source of PYTHONPATH, though its value is the same.
	s.Write("rankwatch.toml", `[watch]
env = ["B=2", "PYTHONPATH=/lib"]`)
	s.Env = append(s.Env, "RANKWATCH_ENV=C=3")
	mine := s.Path(".config/rankwatch/mine.toml")

	var document struct{ Origins map[string]string }
	s.Run("rankwatch", "explain", "--json", "--env", "D=1", "true").Exits(0).Decode(&document)
	for name, want := range map[string]string{"A": mine, "B": "rankwatch.toml", "C": "RANKWATCH_ENV", "D": "--env", "PYTHONPATH": mine} {
		equal(t, "the origin of "+name, document.Origins[name], want)
	}
	s.Run("rankwatch", "explain", "true").Exits(0).Says(`\n  B=2  \(rankwatch.toml\)`).Lacks(`\(--env\)`)
}
