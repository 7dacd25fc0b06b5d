package cli

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"rankwatch.example/rankwatch/launcher/internal/model/settings"
)

// describeFlag is a flag's line in help. Its usage starts with the placeholder, if it takes a value.
func describeFlag(flag cli.Flag) string {
	documented := flag.(cli.DocGenerationFlag)
	name, usage := flagName(flag), documented.GetUsage()
	if documented.TakesValue() {
		placeholder, rest, _ := strings.Cut(usage, ": ")
		name, usage = name+" "+placeholder, rest
	}
	if _, repeats := flag.(*cli.StringSliceFlag); repeats {
		usage += "; repeatable"
	}
	usual := documented.GetDefaultText()
	if usual != "" && usual != "false" {
		usage += " (default: " + usual + ")"
	}
	return name + "\t" + usage
}

// optionFlags returns the flags of the options with the given keys, or of all.
func optionFlags(keys ...string) []cli.Flag {
	var flags []cli.Flag
	for _, option := range settings.Options {
		usage := option.Value + ": " + option.Help
		switch {
		case len(keys) > 0 && !slices.Contains(keys, option.Key):
		case option.Value == "":
			flags = append(flags, &cli.BoolFlag{Name: option.Flag(), Usage: option.Help, DefaultText: option.Default})
		case option.Repeatable:
			flags = append(flags, &cli.StringSliceFlag{Name: option.Flag(), Usage: usage, DefaultText: option.Default, KeepSpace: true})
		default:
			flags = append(flags, &cli.StringFlag{Name: option.Flag(), Usage: usage, DefaultText: option.Default})
		}
	}
	return flags
}

// flagName avoids the method Names for the usual kinds of flag, since it runs a regular expression at each call.
func flagName(flag cli.Flag) string {
	switch flag := flag.(type) {
	case *cli.StringFlag:
		return "--" + flag.Name
	case *cli.StringSliceFlag:
		return "--" + flag.Name
	case *cli.BoolFlag:
		return "--" + flag.Name
	}
	return "--" + flag.Names()[0]
}

// dropUnusedFlags shortens a launch, since the parser compares each flag of a command with all the others.
// No default value is lost: those of the options are in the package settings.
func dropUnusedFlags(command *cli.Command, args []string) {
	given := map[string]bool{}
	for _, arg := range args {
		name, _, _ := strings.Cut(arg, "=")
		given[name] = true
	}
	if !given["--help"] && !given["-h"] {
		command.Flags = slices.DeleteFunc(command.Flags, func(flag cli.Flag) bool { return !given[flagName(flag)] })
	}
}

func flagNames(command *cli.Command) []string {
	var names []string
	for _, flag := range command.Flags {
		names = append(names, flagName(flag))
	}
	return names
}
