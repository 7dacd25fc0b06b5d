package hooks

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/base/secret"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/model/record"
	"rankwatch.example/rankwatch/launcher/internal/plan/profile"
)

func shell(script string) profile.Command {
	return profile.Command{Args: []string{"sh", "-c", script}, Source: "a.toml"}
}

func TestHookIsToldTheFactsWithoutCredentials(t *testing.T) {
	t.Chdir(t.TempDir())
	secret.LearnEnv(job.Env{"A_TOKEN": "open-sesame"})
	all := profile.Hooks{Timeout: time.Minute}
	all.OnWarn.Trusted = shell(`echo "$RANKWATCH_EVENT $RANKWATCH_CERTAINTY $RANKWATCH_SUSPECTS $RANKWATCH_SUSPECT_NODES $RANKWATCH_SUMMARY" >told`)
	err := Run(all, Warn, Facts{Attempt: record.Attempt{Diagnosis: record.Diagnosis{
		Certainty: job.Likely, Suspects: nodeset.Of(1, 2), SuspectNodes: []string{"n1", "n2"}, Summary: "$(id) refused open-sesame",
	}}})
	told, _ := os.ReadFile("told")
	if err != nil || string(told) != "warn likely 1-2 n[1-2] $(id) refused [redacted]\n" {
		t.Errorf("%q, %v", told, err)
	}
}

func TestErrorSaysWhyAHookDidNotSucceed(t *testing.T) {
	t.Chdir(t.TempDir())
	for want, all := range map[string]profile.Hooks{
		"<nil>": {},
		"the on_retry hook failed: exit status 3": {OnRetry: profile.Hook{Trusted: shell("exit 3")}, Timeout: time.Minute},
		"the on_retry hook failed: fork/exec ./x": {OnRetry: profile.Hook{Trusted: profile.Command{Args: []string{"./x"}}}, Timeout: time.Minute},
		"the on_retry hook was killed after":      {OnRetry: profile.Hook{Trusted: shell("sleep 600")}, Timeout: 100 * time.Millisecond},
	} {
		if err := Run(all, Retry, Facts{}); !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	both := profile.Hooks{OnRetry: profile.Hook{Trusted: shell(">site"), Untrusted: shell(">folder")}, Timeout: time.Minute}
	err := Run(both, Retry, Facts{})
	ran, _ := os.ReadDir(".")
	if !errors.Is(err, ErrUntrusted) || len(ran) != 1 || ran[0].Name() != "site" {
		t.Errorf("%v ran, and the error is %v", ran, err)
	}
}

func TestARelativeHookIsNotTakenFromAStrangersFolder(t *testing.T) {
	own := filepath.Join(t.TempDir(), "my settings")
	source := filepath.Join(own, "a.toml")
	t.Chdir(t.TempDir())
	if err := errors.Join(
		os.Mkdir(own, 0o700), os.WriteFile(filepath.Join(own, "both.sh"), []byte("#!/bin/sh\necho own $1 >ran"), 0o700),
		os.WriteFile("both.sh", []byte("#!/bin/sh\necho folder >ran"), 0o700), os.WriteFile("here.sh", []byte("#!/bin/sh\necho folder >ran"), 0o700),
	); err != nil {
		t.Fatal(err)
	}
	const refused = "refused"
	for _, c := range []struct {
		command string
		hooks   profile.Hooks
		want    string
	}{
		{"./both.sh|./here.sh", profile.Hooks{}, "own ./here.sh"},
		{"sh|-e|both.sh", profile.Hooks{FolderTrusted: true}, "own"},
		{"sh|-c|./both.sh x", profile.Hooks{}, "own x"},
		{"./here.sh", profile.Hooks{}, refused},
		{"./here.sh", profile.Hooks{NamedFile: "other.toml"}, refused},
		{"env|A=b|timeout|5s|sh|here.sh", profile.Hooks{}, refused},
		{"sh|-c|./here.sh; true", profile.Hooks{}, refused},
		{"./here.sh", profile.Hooks{FolderTrusted: true}, "folder"},
		{"./here.sh", profile.Hooks{NamedFile: source}, "folder"},
	} {
		_ = os.Remove("ran")
		c.hooks.OnFinish.Trusted, c.hooks.Timeout = profile.Command{Args: strings.Split(c.command, "|"), Source: source}, time.Minute
		err := Run(c.hooks, Finish, Facts{})
		got, _ := os.ReadFile("ran")
		if strings.Contains(fmt.Sprint(err), "give its full path in a.toml") {
			got = append(got, refused...)
		}
		if strings.TrimSpace(string(got)) != c.want {
			t.Errorf("%s: got %q and %v, want %s", c.command, got, err, c.want)
		}
	}
}
