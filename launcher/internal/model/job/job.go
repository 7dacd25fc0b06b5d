// Package job is the vocabulary that the other packages share: what a job is
// made of, where it runs, and the ways in which it fails.
package job

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"al.essio.dev/pkg/shellescape"
)

// Library is a communication library that a job uses. Version is dotted
// numbers, such as "4.1.4" or "2018.4", and empty where it is unknown.
type Library struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// LibraryNames are the names that Library.Name can have.
var LibraryNames = []string{
	"nccl", "rccl", "nvshmem", "pytorch", "openmpi", "mpich", "mvapich", "intelmpi", "cray-mpich", "ucx", "libfabric",
}

// Platforms are the kinds of hardware and surroundings that have cures of their own.
var Platforms = []string{"slingshot", "efa", "cray", "rocm", "cuda", "multi-node-nvlink", "container"}

func (l Library) String() string { return strings.TrimSpace(l.Name + " " + l.Version) }

// ListLibraries joins libraries with commas.
func ListLibraries(libraries []Library) string {
	names := make([]string, len(libraries))
	for i, library := range libraries {
		names[i] = library.String()
	}
	return strings.Join(names, ", ")
}

// Count is a positive number, or zero where it is unknown, which JSON shows as null.
type Count int

// MarshalJSON writes an unknown count as null.
func (c Count) MarshalJSON() ([]byte, error) {
	if c <= 0 {
		return []byte("null"), nil
	}
	return json.Marshal(int(c))
}

func (c Count) String() string { return cmp.Or(c.Digits(), "?") }

// Digits writes a count as a number, and an unknown one as "".
func (c Count) Digits() string {
	if c <= 0 {
		return ""
	}
	return strconv.Itoa(int(c))
}

// Scale is the size of a job.
type Scale struct {
	Ranks        Count `json:"ranks"`
	Nodes        Count `json:"nodes"`
	RanksPerNode Count `json:"ranks_per_node"`
}

// Env maps the names of environment variables to their values.
type Env map[string]string

// ParseEnv reads NAME=VALUE entries, as os.Environ returns them.
func ParseEnv(entries []string) Env {
	env := make(Env, len(entries))
	for _, entry := range entries {
		if name, value, ok := strings.Cut(entry, "="); ok {
			env[name] = value
		}
	}
	return env
}

// Entries is the inverse of ParseEnv, sorted by name.
func (e Env) Entries() []string {
	entries := make([]string, 0, len(e))
	for _, name := range e.Names() {
		entries = append(entries, name+"="+e[name])
	}
	return entries
}

// Names returns the sorted names.
func (e Env) Names() []string { return slices.Sorted(maps.Keys(e)) }

// Facts is what is known of a job when its settings are chosen.
type Facts struct {
	Libraries []Library
	Scale     Scale
	// NodesMayChange is set if the scheduler chooses their number anew at each launch, so that Scale holds only for the last.
	NodesMayChange bool
	Launcher       string // the command's name: srun, mpirun, torchrun...
	Cluster        string
	Partition      string // or queue; empty if unknown
	Programs       []string
	Env            Env // as the user exported it
	// Configured holds the variables that the libraries take from files of their own.
	Configured Env
	Network    Network // of the compute nodes
	// Platforms are those that the job is known to run on.
	Platforms []string
}

// IsVariableName reports whether every shell and launcher takes name as a variable's.
func IsVariableName(name string) bool {
	for i, r := range name {
		letter := r == '_' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
		if !letter && (i == 0 || r < '0' || r > '9') {
			return false
		}
	}
	return name != ""
}

// Assignments returns the entries as a shell reads them.
func (e Env) Assignments() string {
	var words []string
	for _, name := range e.Names() {
		words = append(words, name+"="+shellescape.Quote(e[name]))
	}
	return strings.Join(words, " ")
}
