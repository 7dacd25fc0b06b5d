package ranks

import (
	"os"
	"slices"
	"strings"
	"sync"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
)

// Identity is the same for two processes only if they see the same pids,
// whatever names their host goes by.
var Identity = sync.OnceValue(func() string {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	return strings.TrimSpace(string(boot)) + " " + namespace
})

// Here reads the user's processes on this machine.
func Here() Node {
	return Node{
		Identity: Identity(), Table: proc.Own(), Environ: proc.IntactEnviron, CurrentEnviron: currentEnviron,
		Executable: proc.Executable, Args: proc.Args, Communicates: communicates, LoadsMPI: LoadsMPI, SharesMemory: sharesMemory,
		ThreadNames: threadNames, Started: startedByMultiprocessing, Connections: connectionReader(),
	}
}

func communicates(pid int) bool { return loads(pid, stack.IsCommunicationModule) }

// LoadsMPI reports whether a process has an MPI library loaded.
func LoadsMPI(pid int) bool { return loads(pid, stack.IsMPIModule) }

func loads(pid int, isWanted func(file string) bool) bool {
	mappings, _ := proc.Maps(pid)
	return slices.ContainsFunc(mappings, func(m proc.Mapping) bool { return m.Offset == 0 && isWanted(m.Path) })
}

func sharesMemory(pid int) bool {
	mappings, _ := proc.Maps(pid)
	return slices.ContainsFunc(mappings, func(m proc.Mapping) bool { return m.Perms == "rw-s" || m.Perms == "-w-s" })
}

// HoldsGroup reports whether a process is in one of PyTorch's process groups.
func HoldsGroup(pid int) bool { return areOfGroup(threadNames(pid)) }

func threadNames(pid int) []string {
	var names []string
	for _, thread := range proc.Threads(pid) {
		names = append(names, thread.Name)
	}
	return names
}
