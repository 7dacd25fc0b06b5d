// Package cli is rankwatch's commands: their flags, their files, and the wiring of the other packages.
package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"

	"rankwatch.example/rankwatch/launcher/internal/cluster/fanout"
	"rankwatch.example/rankwatch/launcher/internal/cluster/observe"
	"rankwatch.example/rankwatch/launcher/internal/node/agent"
	"rankwatch.example/rankwatch/launcher/internal/plan/argv"
	"rankwatch.example/rankwatch/launcher/internal/report/ui"
	"rankwatch.example/rankwatch/launcher/internal/run/child"
)

const release = "0.2.0"

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				return fmt.Sprintf("%s+%.7s", release, setting.Value)
			}
		}
	}
	return release
}

// invocation is one use of rankwatch.
type invocation struct {
	printer *ui.Printer
	// command is the user's own, which the flag parser never sees.
	command []string
	status  int
}

// Main returns the exit status.
func Main(args []string) int {
	in := &invocation{printer: ui.New(os.Stderr)}
	if status, served := child.ServeHelper(args[1:], in.printer, endMarked); served {
		return status
	}
	err := in.dispatch(args)
	if err == nil {
		return in.status
	}
	in.printer.Error(err)
	failed, is := errors.AsType[*child.StartError](err)
	if is && len(in.command) > 0 {
		return failed.Status
	}
	return child.StatusError
}

// endMarked ends what is left of a job on this machine after rankwatch was killed.
func endMarked(mark string) { observe.OfMark(mark).ClearHere(observe.Grace) }

func (in *invocation) dispatch(args []string) error {
	name, rest := filepath.Base(args[0]), args[1:]
	switch {
	case name != "rankwatch" && argv.IsLauncher(name): // under its own name it need not wait for that table
		rest = append([]string{"run", "--", name}, rest...)
	case len(rest) == 0:
		in.status = child.StatusError
	case rest[0] == completeCommand:
		return in.complete(rest[1:])
	case rest[0] == fanout.Command:
		delayCollections()
		return fanout.Serve(rest[1:])
	case rest[0] == agent.SubjectCommand:
		agent.Subject()
		return nil
	}
	app := in.app()
	if mayLaunch(app, rest) {
		go readTablesAhead(environment())
	}
	own, command, err := split(app, rest)
	if err != nil {
		return err
	}
	in.command = command
	if len(command) > 0 && own[0] == "run" {
		dropUnusedFlags(app.Command("run"), own)
	}
	return app.Run(append([]string{"rankwatch"}, own...))
}
