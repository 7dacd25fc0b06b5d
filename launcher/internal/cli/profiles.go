package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v2"

	"rankwatch.example/rankwatch/launcher/internal/base/secret"
	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/cluster/schedulers"
	"rankwatch.example/rankwatch/launcher/internal/evidence/logscan"
	"rankwatch.example/rankwatch/launcher/internal/plan/profile"
)

func (in *invocation) listProfiles(c *cli.Context) error {
	loaded, err := in.load(c)
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tCOST\tDESCRIPTION")
	for _, p := range loaded.All() {
		description := p.Description
		if !p.BuiltIn {
			description += " (" + p.Source + ")"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", text.Printable(p.Name), cmp.Or(p.Cost, "-"), text.Printable(strings.TrimSpace(description)))
	}
	return table.Flush()
}

func (in *invocation) showProfile(c *cli.Context) error {
	if c.NArg() != 1 {
		return errors.New("show needs one name; rankwatch profiles list has them")
	}
	loaded, err := in.load(c)
	if err != nil {
		return err
	}
	p, err := loaded.Lookup(c.Args().First())
	if err != nil {
		return err
	}
	_, err = fmt.Printf("# %s\n# %s\n%s", text.Printable("from "+p.Source), text.Printable(p.Applies), secret.Text(p.TOML()))
	return err
}

// checkProfiles reads the files on top of the site's and the user's, whose profiles they may name.
func (in *invocation) checkProfiles(c *cli.Context) error {
	named := c.Args().Slice()
	var files configFiles
	if err := files.addAll(slices.DeleteFunc(slices.Clone(named), schedulers.IsFile)...); err != nil {
		return err
	}
	for _, refusal := range files.refusals {
		in.printer.Say("warning: %s", refusal)
	}
	catalog, err := profile.Load(files.files)
	if err == nil {
		_, err = logscan.NewSet(catalog.Signatures)
	}
	for _, name := range named {
		if schedulers.IsFile(name) {
			err = errors.Join(err, schedulers.Check(name))
		}
	}
	if len(named) == 0 {
		named = files.names()
		err = errors.Join(err, errors.Join(schedulers.Mistakes()...))
	}
	if err != nil {
		return err
	}
	return text.WriteLines(os.Stdout, []string{"no mistakes in " + cmp.Or(strings.Join(named, ", "), "the built-in profiles, and there are no others")})
}
