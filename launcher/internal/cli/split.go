package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/urfave/cli/v2"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/plan/argv"
)

// wrapsCommand marks, as their category, the commands that end in one of the user's.
const wrapsCommand = "Running jobs"

// split separates rankwatch's arguments from the user's command, and puts the
// former in the one order that the flag parser takes: commands, flags, operands.
func split(app *cli.App, args []string) (own, command []string, err error) {
	var words, flags, operands []string
	var current *cli.Command
	for commands := app.Commands; len(args) > 0; args = args[1:] {
		arg := args[0]
		at := slices.IndexFunc(commands, func(c *cli.Command) bool { return c.Name == arg })
		wraps := current == nil || current.Category == wrapsCommand
		switch {
		case arg == "--" && wraps:
			command, args = args[1:], args[:1]
		case arg == "--":
			operands, args = append(operands, args[1:]...), args[:1]
		case len(arg) > 1 && arg[0] == '-':
			flags = append(flags, arg)
			if takesValue(app, arg) && len(args) > 1 {
				flags, args = append(flags, args[1]), args[1:]
			}
		case arg == "help" && current == nil:
			flags = append(flags, "--help")
		case at >= 0:
			current, commands, words = commands[at], commands[at].Subcommands, append(words, arg)
		case arg == "version" && current == nil:
			flags = append(flags, "--version")
		case current == nil && !startsLaunch(args):
			return nil, nil, unknownWord(app, flags, args)
		case len(commands) > 0 && current != nil:
			return nil, nil, fmt.Errorf("%s has no command %q; %s", current.Name, arg, text.Suggest(arg, commandNames(commands)))
		case wraps:
			command, args = args, args[:1]
		default:
			operands = append(operands, arg)
		}
	}
	if current == nil && (command != nil || len(flags) > 0 && !slices.ContainsFunc(flags, asksForInformation)) {
		current, words = app.Command("run"), []string{"run"}
	}
	if current != nil {
		err = checkFlags(app, current, flags)
	}
	if len(operands) > 0 {
		flags = append(append(flags, "--"), operands...)
	}
	return append(words, flags...), command, err
}

// mayLaunch is false if the first argument shows that no command of the user's follows.
func mayLaunch(app *cli.App, args []string) bool {
	if len(args) == 0 {
		return false
	}
	named := app.Command(args[0])
	return named == nil || named.Category == wrapsCommand
}

func asksForInformation(flag string) bool {
	return flag == "--help" || flag == "-h" || flag == "--version"
}

func commandNames(commands []*cli.Command) []string {
	names := make([]string, len(commands))
	for i, command := range commands {
		names[i] = command.Name
	}
	return names
}

// startsLaunch also sees a launcher behind env, time or python -m.
func startsLaunch(args []string) bool {
	return argv.IsLauncher(args[0]) || !strings.Contains(args[0], "=") && argv.Parse(args, argv.Context{}).Name != ""
}

// unknownWord blames a misspelt or unfinished flag before the word that it left stranded.
func unknownWord(app *cli.App, flags, args []string) error {
	if err := checkFlags(app, app.Command("run"), flags); err != nil {
		return err
	}
	word, last := args[0], ""
	if len(flags) > 0 {
		last = flags[len(flags)-1]
	}
	closest := text.Closest(word, commandNames(app.Commands))
	switch {
	case (word == "true" || word == "false") && len(args) > 1 && strings.HasPrefix(last, "--") && !strings.Contains(last, "="):
		return fmt.Errorf("%s takes no separate value; write %s=%s", last, last, word)
	case word == "sbatch":
		return errors.New("sbatch only submits the job; put rankwatch in front of srun or mpirun inside the batch script")
	case strings.Contains(word, "="):
		return fmt.Errorf("%q is no command; to set a variable on every rank, use --env %s", word, shellescape.Quote(word))
	case closest != "":
		return fmt.Errorf("there is no command %q; did you mean %q?", word, closest)
	case last == "--help":
		return fmt.Errorf("there is no command %q; rankwatch help lists them", word)
	}
	line := slices.Concat([]string{"rankwatch", "run"}, flags, []string{"--"}, args)
	return fmt.Errorf("%q is neither a command of rankwatch nor a launcher that it knows; to watch it, use %s", word, shellescape.QuoteCommand(line))
}

func takesValue(app *cli.App, arg string) bool {
	return slices.ContainsFunc(allCommands(app.Commands), func(command *cli.Command) bool {
		return slices.ContainsFunc(command.Flags, func(flag cli.Flag) bool {
			return flagName(flag) == arg && flag.(cli.DocGenerationFlag).TakesValue()
		})
	})
}

func allCommands(commands []*cli.Command) []*cli.Command {
	var all []*cli.Command
	for _, command := range commands {
		all = append(append(all, command), allCommands(command.Subcommands)...)
	}
	return all
}

// isLaunchLine reports whether what follows a flag is a launcher with an option of its own, and so no value.
func isLaunchLine(rest []string) bool {
	return len(rest) > 1 && argv.IsLauncher(rest[0]) && !strings.HasPrefix(rest[1], "--")
}

func checkFlags(app *cli.App, command *cli.Command, flags []string) error {
	long := append(flagNames(command), "--help")
	known := append(slices.Clone(long), "-h")
	for i := 0; i < len(flags); i++ {
		name, _, _ := strings.Cut(flags[i], "=")
		closest := text.Closest(name, long)
		switch {
		case slices.Contains(known, name) && takesValue(app, flags[i]) && isLaunchLine(flags[i+1:]):
			return fmt.Errorf("%s needs a value before %s", name, flags[i+1])
		case slices.Contains(known, name):
		case name == "--json" && slices.Contains(known, "--format"):
			return fmt.Errorf("%s has no flag --json; use --format json", command.Name)
		case closest != "":
			return fmt.Errorf("%s has no flag %s; did you mean %s?", command.Name, name, closest)
		case command.Category == wrapsCommand:
			return fmt.Errorf("%s has no flag %s; see rankwatch help %s, and put a launcher's flags after its name", command.Name, name, command.Name)
		default:
			return fmt.Errorf("%s has no flag %s; see rankwatch help %s", command.Name, name, command.Name)
		}
		if takesValue(app, flags[i]) {
			i++
		}
	}
	return nil
}
