package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

const manualEnd = `.SH EXIT STATUS
.B run
exits with the last attempt's status, or 128+N after signal N.
124 means that rankwatch ended the job as hung, and 125 an error of its own.
126 and 127 are as in a shell.
.SH ENVIRONMENT
The job sees RANKWATCH_ATTEMPT, counted from 1, and RANKWATCH_FALLBACK.
NO_COLOR turns colour off.
.SH FILES
.TP
/etc/rankwatch/*.toml, $XDG_CONFIG_HOME/rankwatch/*.toml, ./rankwatch.toml
Settings and profiles; later files beat earlier ones.
The hooks of ./rankwatch.toml run only after
.BR "rankwatch trust" .
.TP
\&./rankwatch\-runs/
The records of runs that hung or failed.
.TP
$XDG_STATE_HOME/rankwatch/
Remembered cures, trusted files, and the list of runs.
.SH SEE ALSO
.BR srun (1),
.BR mpirun (1),
.BR gdb (1)
`

var roffEscapes = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "^", `\(ha`, "`", "")

// roff sets prose as paragraphs, and indented lines as they are.
func roff(prose string) string {
	var out strings.Builder
	for line := range strings.Lines(prose) {
		line = roffEscapes.Replace(strings.TrimRight(line, "\n"))
		switch {
		case line == "":
			out.WriteString(".PP\n")
		case line[0] == ' ':
			out.WriteString(".nf\n" + line + "\n.fi\n")
		default:
			out.WriteString(`\&` + line + "\n")
		}
	}
	return out.String()
}

func (in *invocation) manual(c *cli.Context) error {
	var page strings.Builder
	// Without hyphenation, a search finds every flag and variable.
	fmt.Fprintf(&page, ".TH RANKWATCH 1 \"\" \"rankwatch %s\"\n.nh\n.ad l\n.SH NAME\nrankwatch \\- %s\n", release, c.App.Usage)
	fmt.Fprintf(&page, ".SH SYNOPSIS\n.nf\n%s.fi\n.SH DESCRIPTION\n%s.SH COMMANDS\n", roff(c.App.UsageText), roff(overview))
	var describe func(prefix string, commands []*cli.Command)
	describe = func(prefix string, commands []*cli.Command) {
		for _, command := range commands {
			if len(command.Subcommands) > 0 {
				describe(prefix+command.Name+" ", command.Subcommands)
				continue
			}
			fmt.Fprintf(&page, ".SS \"%s\"\n", roffEscapes.Replace(strings.TrimSpace(prefix+command.Name+" "+command.ArgsUsage)))
			page.WriteString(roff(strings.TrimSpace(strings.ToUpper(command.Usage[:1]) + command.Usage[1:] + ".\n\n" + command.Description)))
			shared := command.Category == wrapsCommand && command.Name != "run"
			if shared {
				page.WriteString(".PP\nIt takes the flags of run, and:\n")
			}
			for _, flag := range command.Flags {
				name, help, _ := strings.Cut(flag.String(), "\t")
				if flag != cli.HelpFlag && (!shared || !slices.Contains(flagNames(c.App.Command("run")), flagName(flag))) {
					fmt.Fprintf(&page, ".TP\n.B %s\n%s", roffEscapes.Replace(name), roff(help))
				}
			}
		}
	}
	describe("", c.App.Commands)
	_, err := os.Stdout.WriteString(page.String() + ".SH EXAMPLES\n" + roff(firstUses) + manualEnd)
	return err
}
