package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/hashicorp/go-multierror"
	"github.com/urfave/cli/v2"

	"rankwatch.example/rankwatch/launcher/internal/base/secret"
	"rankwatch.example/rankwatch/launcher/internal/cluster/fanout"
	"rankwatch.example/rankwatch/launcher/internal/cluster/schedulers"
	"rankwatch.example/rankwatch/launcher/internal/evidence/logscan"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/settings"
	"rankwatch.example/rankwatch/launcher/internal/plan/profile"
	"rankwatch.example/rankwatch/launcher/internal/run/prepare"
)

// config is the files, variables and flags together.
type config struct {
	*profile.Catalog
	// watch lacks what profiles set, which depends on the job: see prepare.
	watch settings.Watch
	// given are the keys of the options that a variable or a flag has set.
	given      []string
	files      []string
	signatures *logscan.Set
	// distrust is one line on what untrusted files did not get, or "".
	distrust string
}

// readAtMost reads one byte past a limit, which is enough for the file to be refused.
func readAtMost(name string, limit int64) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, fmt.Errorf("%w; check the name", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if errors.Is(err, syscall.EISDIR) {
		err = fmt.Errorf("%s is a folder; name a file in it", name)
	}
	return data, err
}

func (in *invocation) load(c *cli.Context) (config, error) {
	var files configFiles
	catalog, err := files.load(cmp.Or(c.String("config"), os.Getenv("RANKWATCH_CONFIG")))
	for _, refusal := range files.refusals {
		in.printer.Say("warning: %s", refusal)
	}
	for _, mistake := range schedulers.Mistakes() {
		in.printer.Say("warning: %v", mistake)
	}
	if err != nil {
		return config{}, err
	}
	signatures, err := logscan.NewSet(catalog.Signatures)
	if err != nil {
		return config{}, err
	}
	loaded := config{
		Catalog: catalog, watch: catalog.Watch, files: files.names(), signatures: signatures,
		distrust: files.describeDistrust(catalog.Withheld),
	}
	if err := loaded.readVariablesAndFlags(c); err != nil {
		return config{}, err
	}
	expandPaths(&loaded.watch)
	for _, key := range profile.HookKeys {
		args := catalog.Hooks.ByKey(key).Trusted.Args
		copy(args, allFromHome(args))
	}
	catalog.Hooks.FolderTrusted, catalog.Hooks.NamedFile = files.trustsFolder(), fromHome(c.String("config"))
	loaded.learnSecrets()
	// explain has the line among its warnings, and the other commands start no job.
	if loaded.distrust != "" && c.Command.Category == wrapsCommand && c.Command.Name != "explain" {
		in.printer.Say("warning: %s", loaded.distrust)
	}
	return loaded, nil
}

func (loaded *config) readVariablesAndFlags(c *cli.Context) error {
	problems := &multierror.Error{ErrorFormat: func(errs []error) string { return errors.Join(errs...).Error() }}
	set := func(source string, option settings.Option, value any) {
		loaded.given = append(loaded.given, option.Key)
		loaded.Assignments = append(loaded.Assignments, profile.Assignment{Key: option.Key, Value: value, Source: source})
		if err := loaded.watch.Set(option.Key, value); err != nil {
			problems = multierror.Append(problems, fmt.Errorf("%s: %w", source, err))
		}
	}
	given := c.FlagNames()
	for _, option := range settings.Options {
		if value := os.Getenv(option.Variable()); value != "" {
			set(option.Variable(), option, value)
		}
		flag := option.Flag()
		switch {
		case !slices.Contains(given, flag):
		case option.Repeatable:
			set("--"+flag, option, c.StringSlice(flag))
		default:
			set("--"+flag, option, c.Value(flag))
		}
	}
	return problems.ErrorOrNil()
}

func (loaded config) isGiven(key string) bool {
	return slices.Contains(loaded.given, key)
}

// learnSecrets has the credentials in the settings hidden, should the job print them.
func (loaded config) learnSecrets() {
	secret.LearnEnv(loaded.watch.Env)
	secret.LearnArgs(loaded.watch.ResumeArgs)
	for _, env := range loaded.UserVariables() {
		secret.LearnEnv(env)
	}
}

// prepare inspects a command, and gives it the options that its profiles set.
func (loaded config) prepare(command []string, env job.Env, pool *fanout.Pool) (*prepare.Job, error) {
	j, err := prepare.New(command, env, loaded.Catalog, loaded.watch, pool)
	if err != nil {
		return nil, err
	}
	watch := j.Watch
	for key, setting := range j.Plan.Watch {
		if loaded.isGiven(key) {
			continue
		}
		if err := watch.Set(key, setting.Value); err != nil {
			return nil, fmt.Errorf("profile %s: watch.%s: %w", setting.Profile, key, err)
		}
	}
	expandPaths(&watch)
	secret.LearnArgs(watch.ResumeArgs)
	j.SetWatch(watch)
	return j, nil
}

func expandPaths(watch *settings.Watch) {
	watch.RunDir, watch.WatchFiles = fromHome(watch.RunDir), allFromHome(watch.WatchFiles)
}

func allFromHome(paths []string) []string {
	var expanded []string
	for _, path := range paths {
		expanded = append(expanded, fromHome(path))
	}
	return expanded
}

// fromHome expands the ~/ that a shell leaves alone in a file, in quotes or after --flag=.
func fromHome(path string) string {
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path, "~/") {
		return home + path[1:]
	}
	return path
}
