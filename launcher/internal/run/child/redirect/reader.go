// Package redirect knows where the descriptors that rankwatch got from its
// caller lead, and what a second attempt would do to them.
//
// Output is either a log or data. A log may hold the output of every attempt.
// Data must hold that of one, so it is taken back or there is no rerun.
package redirect

import (
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
)

var (
	// viewers show or store their input for people.
	viewers = []string{"less", "more", "most", "pager", "logger", "systemd-cat"}
	// lineFilters pass lines on one by one, so their input is a log if their output is.
	lineFilters = []string{"tee", "cat", "ts", "grep", "egrep", "tr", "cut"}
	// shells read a command's output only to use it, as in $(command).
	shells = []string{"sh", "bash", "dash", "ash", "ksh", "mksh", "zsh", "csh", "tcsh", "fish"}
)

// maxPipeline bounds how far a pipeline is followed.
const maxPipeline = 16

// surroundings is the processes around rankwatch at one moment.
type surroundings struct {
	table proc.Table
	self  int
	// ancestors has rankwatch's parent first.
	ancestors []proc.Process
}

func lookAround() surroundings {
	table := proc.Own()
	return surroundings{table, os.Getpid(), table.Ancestors(os.Getpid())}
}

func (s surroundings) isAncestor(process proc.Process) bool {
	return slices.Contains(s.ancestors, process)
}

// holders returns the other processes that have a pipe open.
func (s surroundings) holders(pipe string, access os.FileMode) (found []proc.Process) {
	for pid, process := range s.table.ByPID {
		if pid != s.self && proc.Holds(pid, pipe, access) {
			found = append(found, process)
		}
	}
	slices.SortFunc(found, func(a, b proc.Process) int { return a.PID - b.PID })
	return found
}

// stream is a descriptor of some process.
type stream struct{ proc.Descriptor }

func streamOf(pid, number int) stream { return stream{proc.ReadDescriptor(pid, number)} }

func (s stream) path() string { return proc.Path(s.PID, "fd/"+strconv.Itoa(s.Number)) }

func (s stream) is(kind os.FileMode) bool {
	info, err := os.Stat(s.path())
	return err == nil && info.Mode().Type() == kind
}

func (s stream) leadsTo(file os.FileInfo) bool {
	info, err := os.Stat(s.path())
	return err == nil && os.SameFile(info, file)
}

const regularFile os.FileMode = 0

// consumer returns the program that takes what is written to a pipe as data, or
// "" if it is a log. merged says that the pipe also carries standard error.
// A reader that cannot be seen, or that started rankwatch and is no shell, is a
// scheduler, sshd or a CI system.
func (s surroundings) consumer(pipe stream, merged bool, depth int) string {
	readers := s.holders(pipe.Target, proc.Reading)
	for _, reader := range readers {
		// The name of a script is in its process, and that of its shell in its program.
		isShell := slices.Contains(shells, path.Base(proc.Executable(reader.PID)))
		switch {
		case isShell && slices.ContainsFunc(readers, func(other proc.Process) bool { return other.Parent == reader.PID }):
			// It has left the reading to a command, as in >(tee log).
		case s.isAncestor(reader) && isShell:
			return reader.Name
		case s.isAncestor(reader), slices.Contains(viewers, reader.Name):
		case !isLineFilter(reader, merged) || depth > maxPipeline:
			return reader.Name
		default:
			if name := s.consumerBehind(reader, merged, depth); name != "" {
				return name
			}
		}
	}
	return ""
}

func isLineFilter(reader proc.Process, merged bool) bool {
	// Lines that are mixed with rankwatch's own are no data, and 2>&1 | tail is how people read the end of a log.
	if reader.Name == "tail" {
		return merged
	}
	counts := strings.HasSuffix(reader.Name, "grep") && slices.ContainsFunc(proc.Args(reader.PID), func(arg string) bool {
		short := strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "--")
		return arg == "--count" || short && strings.Contains(arg, "c")
	})
	return slices.Contains(lineFilters, reader.Name) && !counts
}

// consumerBehind is consumer for the output of a line filter.
func (s surroundings) consumerBehind(filter proc.Process, merged bool, depth int) string {
	out := streamOf(filter.PID, 1)
	switch {
	case out.is(os.ModeNamedPipe):
		return s.consumer(out, merged, depth+1)
	case out.is(regularFile) && filter.Name != "tee" && !merged && !s.isLog(out.Target, out.Target == streamOf(filter.PID, 2).Target):
		return filter.Name
	}
	return ""
}

// isLog reports whether a file is the log of the batch job or of the script that
// runs rankwatch. merged says that it also takes standard error.
func (s surroundings) isLog(file string, merged bool) bool {
	ownArgs := proc.Args(s.self)
	batchScript := 0
	if proc.Environ(s.self)["ENVIRONMENT"] == "BATCH" && merged {
		batchScript = s.self
	}
	for _, ancestor := range s.ancestors {
		// Slurm, PBS and Grid Engine all set this.
		if proc.Environ(ancestor.PID)["ENVIRONMENT"] == "BATCH" {
			batchScript = ancestor.PID
		}
		// dash makes a command's redirections in itself, and undoes them afterwards.
		onlyForUs := wraps(ancestor, ownArgs) || path.Base(proc.Executable(ancestor.PID)) == "dash" && isRedirected(ancestor.PID, file)
		if merged && !onlyForUs && streamOf(ancestor.PID, 1).Target == file {
			return true
		}
	}
	return batchScript != 0 && streamOf(batchScript, 1).Target == file && (batchScript == s.self || !isRedirected(batchScript, file))
}

// wraps reports whether a process, such as timeout, only runs the command with these arguments.
func wraps(process proc.Process, command []string) bool {
	args := proc.Args(process.PID)
	return len(command) > 1 && len(args) > len(command) && slices.Equal(args[len(args)-len(command)+1:], command[1:])
}

// isRedirected reports whether a shell writes to a file only for now, as inside `{ ...; } >file`.
func isRedirected(shell int, file string) bool {
	return slices.ContainsFunc(savedStreams(shell), func(saved string) bool { return saved != file })
}

// savedStreams returns the output that a shell has put aside during a redirection.
func savedStreams(shell int) (targets []string) {
	for _, d := range proc.Descriptors(shell) {
		if d.Number > maxTyped && d.OpenFor(proc.Writing) && d.ClosesOnExec() {
			targets = append(targets, d.Target)
		}
	}
	return targets
}

// filesBehind returns the regular files in which what is written to a stream ends up.
func (s surroundings) filesBehind(out stream, depth int) (files []string) {
	if out.is(regularFile) {
		return []string{out.Target}
	}
	if !out.is(os.ModeNamedPipe) || depth > maxPipeline {
		return nil
	}
	for _, reader := range s.holders(out.Target, proc.Reading) {
		if s.isAncestor(reader) {
			continue
		}
		for _, next := range outputsOf(reader) {
			files = append(files, s.filesBehind(next, depth+1)...)
		}
	}
	return files
}

// outputsOf returns the streams to which a reader passes its input on. Those of tee are told by its
// arguments, since it also holds whatever its shell had open, and that may be the job's data.
func outputsOf(reader proc.Process) (outputs []stream) {
	var named []os.FileInfo
	args := proc.Args(reader.PID)
	if reader.Name == "tee" && len(args) > 0 {
		for _, arg := range args[1:] {
			if info, err := os.Stat(pathAsSeenBy(reader.PID, arg)); err == nil {
				named = append(named, info)
			}
		}
	}
	for _, d := range proc.Descriptors(reader.PID) {
		out := stream{d}
		if d.OpenFor(proc.Writing) && (d.Number == 1 || d.Number > 2 && slices.ContainsFunc(named, out.leadsTo)) {
			outputs = append(outputs, out)
		}
	}
	return outputs
}

// pathAsSeenBy returns a path to what a name means to another process.
func pathAsSeenBy(pid int, name string) string {
	if name == "/dev/stderr" {
		name = "/dev/fd/2"
	}
	for _, folder := range []string{"/dev/fd/", "/proc/self/fd/"} {
		if number, ok := strings.CutPrefix(name, folder); ok {
			return proc.Path(pid, "fd/"+number)
		}
	}
	if path.IsAbs(name) {
		return name
	}
	// Joining would take a leading .. for the parent of the link.
	return proc.Path(pid, "cwd") + "/" + name
}
