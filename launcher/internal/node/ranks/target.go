package ranks

import (
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
)

// OwnProcessVariable is set in rankwatch's own processes, which are part of no job.
const OwnProcessVariable = "RANKWATCH_BYSTANDER"

// Target identifies a job. A process belongs to it if it fits any one field,
// or descends from one that does.
type Target struct {
	Mark string
	// Launcher counts only on the machine that LauncherOn identifies.
	Launcher   proc.Process
	LauncherOn string
	Steps      []string // JOB.STEP
	Tokens     []string
	// Inherited holds the launcher's own rank variables.
	Inherited job.Env
	// Worlds are those that all nodes last reported. See Worlds.
	Worlds Worlds
}

// members returns the target's processes, parents before their children, with their variables.
func (t Target) members(node Node) (members []proc.Process, envs map[int]job.Env, readings map[int]reading) {
	envs, readings = map[int]job.Env{}, map[int]reading{}
	var visit func(process proc.Process, parentIsMember bool)
	visit = func(process proc.Process, parentIsMember bool) {
		env, intact := node.Environ(process.PID)
		belongs := parentIsMember || !intact && t.hasAsTask(node, process)
		read := initialVariables
		switch {
		case intact:
		// Reading a process's memory is slow, and not worth it for the user's browser or shell.
		case belongs || node.Communicates(process.PID):
			read = node.complete(env, process.PID)
		default:
			read = noVariables
		}
		if env[OwnProcessVariable] != "" {
			return
		}
		isMember := belongs || t.holds(node, process, env)
		if isMember {
			members, envs[process.PID], readings[process.PID] = append(members, process), env, read
		}
		for _, child := range node.Table.Children(process.PID) {
			visit(child, isMember)
		}
	}
	for _, root := range node.Table.Roots() {
		visit(root, false)
	}
	return members, envs, readings
}

// hasAsTask reports whether the daemon of one of the target's steps has started a process.
func (t Target) hasAsTask(node Node, process proc.Process) bool {
	step, found := stepOfDaemon(node.Args(process.Parent))
	return found && slices.Contains(t.Steps, step)
}

func (t Target) holds(node Node, process proc.Process, env job.Env) bool {
	switch {
	case t.Mark != "" && MarkOf(env) == t.Mark:
		return true
	case node.Identity == t.LauncherOn && process.PID == t.Launcher.PID && process.Started == t.Launcher.Started:
		return true
	case slices.Contains(t.Steps, StepOf(env)):
		return true
	}
	return len(t.Tokens) > 0 && rules().Daemons.Match(process.Name) &&
		slices.ContainsFunc(Tokens(node.Args(process.PID)), func(token string) bool { return slices.Contains(t.Tokens, token) })
}
