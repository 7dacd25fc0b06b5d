package cluster

import (
	"context"
	"os"
	"strings"
)

// Node is a machine and the way to it. This machine needs no route.
type Node struct {
	Name  string
	Route Route
}

// Local reports whether the node is this machine.
func (n Node) Local() bool { return n.Route == nil }

// Route is a way to run a command on other machines.
type Route interface {
	// Run returns the command that runs another once on each host. Only a route
	// whose traits have a NameVariable is given more than one host.
	Run(hosts, command []string) Command
	// Interactive is Run for a command that the user talks to, on a terminal or through pipes.
	Interactive(host string, command []string, terminal bool) Command
	// BlamesNode reports whether the complaint of a failed command says that the node did not answer.
	BlamesNode(complaint string) bool
	Traits() Traits
}

// GPURoute is a route whose commands the scheduler may keep from the job's GPUs.
type GPURoute interface {
	Route
	// WithGPUs returns, by host, a route whose commands share those GPUs with the job.
	// It leaves out the hosts on which that could hold the job up or change it.
	WithGPUs(ctx context.Context) map[string]Route
}

// Command is a program's arguments and its whole environment.
type Command struct{ Args, Env []string }

// Traits say what a route can do.
type Traits struct {
	// Key is equal for routes that lead the same way.
	Key string
	// NameVariable holds each host's own name where one command starts on many hosts.
	NameVariable string
	// RelayShell is a remote shell with which one host can reach the others.
	RelayShell []string
	// CallsBack is set if the command carries no input or output, so that an agent has to connect to rankwatch.
	CallsBack bool
	// Everywhere is set if such a command starts on all of the job's hosts, whichever it is given.
	Everywhere bool
	// MaxStarts bounds the commands of one run, where each uses up something that the job needs too. Zero is no bound.
	MaxStarts int
	// Job names the job whose routes share those starts.
	Job string
	// Port is the TCP port of the daemon that the route leads to, or zero.
	Port int
	// Fallback is tried where this route is refused. It may be nil.
	Fallback Route
}

// TakesMany reports whether one command can serve a chosen set of hosts.
func (t Traits) TakesMany() bool { return t.NameVariable != "" || t.RelayShell != nil }

// ShortName is a host's name without its domain.
func ShortName(host string) string {
	name, _, _ := strings.Cut(host, ".")
	return strings.ToLower(name)
}

// Hostname is this machine's short name.
func Hostname() string {
	name, _ := os.Hostname()
	return ShortName(name)
}
