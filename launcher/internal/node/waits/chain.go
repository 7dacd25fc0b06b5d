package waits

import (
	"path"
	"slices"
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
)

const (
	// maxSteps bounds the threads and children that one wait is followed through.
	maxSteps = 4
	// maxCommand bounds the characters that are kept of a command line.
	maxCommand = 60
)

// follow returns the threads that a wait leads through, from start on, and whether it leads back to one of them.
func (f *family) follow(start *thread) (chain []*thread, circular bool) {
	for next := start; next != nil && len(chain) <= maxSteps; next = f.causeOf(next).next {
		if slices.Contains(chain, next) {
			return chain, true
		}
		chain = append(chain, next)
	}
	return chain, false
}

// targets returns what the threads of a chain wait for. The frames are those of its last thread.
func (f *family) targets(chain []*thread, circular bool, frames []stack.Frame) []evidence.Target {
	targets := []evidence.Target{f.causeOf(chain[0]).target}
	for i, t := range chain[1:] {
		// The target before this thread's own is the one that names it.
		by, why := &targets[len(targets)-1].By, f.causeOf(t)
		site := stack.Site(frames)
		if i == len(chain)-2 && site.Function != "" && !site.IsLibrary() && !site.IsInterpreter() {
			by.Site = stack.Frame{Function: site.Function, File: site.File, Line: site.Line}
		}
		switch {
		case why.kind != "":
			targets = append(targets, why.target)
		case t.State != stack.Stopped && t.State != stack.Traced && f.communicates(t):
			by.Call = stack.CutFrames(t.native()).Call
		default:
			by.State = t.State
		}
	}
	targets[0].Holder, targets[len(targets)-1].Circular = frames, circular
	return targets
}

// actor returns a thread of the family, as another of its threads sees it.
func (f *family) actor(t, seenBy *thread) evidence.Actor {
	switch {
	case t.process != seenBy.process && t.process.PID == f.rank.PID:
		return evidence.Actor{Kind: evidence.ByOwnRank}
	case t.process != seenBy.process:
		return childActor(t.process.Process)
	case t.PID == t.process.PID:
		return evidence.Actor{Kind: evidence.ByMainThread}
	}
	name := t.Name
	for _, each := range t.process.stack().Python {
		if each.ID == t.PID && each.Name != "" {
			name = each.Name
		}
	}
	if name == t.process.Name {
		name = ""
	}
	return evidence.Actor{Kind: evidence.ByThread, ID: t.PID, Name: name}
}

func childActor(child proc.Process) evidence.Actor {
	return evidence.Actor{Kind: evidence.ByChild, ID: child.PID, Name: commandOf(child)}
}

func outsiderActor(process proc.Process) evidence.Actor {
	return evidence.Actor{Kind: evidence.ByOutsider, ID: process.PID, Name: process.Name}
}

func commandOf(process proc.Process) string {
	return shortCommand(process.Name, proc.Args(process.PID))
}

// shortCommand leaves out whole arguments only, since a secret that is cut in two would escape redaction.
func shortCommand(name string, args []string) string {
	if len(args) == 0 {
		return name
	}
	command := args[0]
	if !strings.Contains(command, " ") {
		command = path.Base(command)
	}
	for _, argument := range args[1:] {
		if len(command)+len(argument) > maxCommand || strings.Contains(argument, "\n") {
			return command + " ..."
		}
		command += " " + argument
	}
	return command
}
