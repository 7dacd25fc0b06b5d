package agent

import (
	"maps"
	"path"
	"slices"
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/node/network"
	"rankwatch.example/rankwatch/launcher/internal/node/ranks"
	"rankwatch.example/rankwatch/launcher/internal/node/torchhook"
	"rankwatch.example/rankwatch/launcher/internal/plan/detect"
)

// survey reads only /proc and /sys, and so is harmless to a healthy job.
func survey(reply *Reply, found []ranks.Rank, asked Survey) {
	reply.Network = network.Read("/sys")
	missing, loaded, programs := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, rank := range found {
		for name, value := range asked.Expected {
			// A launcher may add to a list such as LD_PRELOAD.
			got, set := rank.Env[name]
			if len(rank.Env) > 0 && (!set || got != value && !slices.Contains(strings.Split(got, ":"), value)) {
				missing[name] = true
			}
		}
		if programs[rank.Name] {
			continue
		}
		programs[rank.Name] = true
		files := mappedLibraries(rank.PID)
		reply.Libraries = detect.Merge(reply.Libraries, detect.FromFiles(proc.Path(rank.PID, "root"), files))
		for _, file := range files {
			loaded[path.Base(file)] = true
		}
		reply.UsesVerbs = reply.UsesVerbs || slices.ContainsFunc(proc.OpenFiles(rank.PID), func(file string) bool {
			return strings.HasPrefix(file, "/dev/infiniband/")
		})
		reply.HookMissed = reply.HookMissed || asked.Hooked && loaded["libtorch_python.so"] && !torchhook.Ran(rank.PID)
	}
	reply.Missing, reply.Loaded = slices.Sorted(maps.Keys(missing)), slices.Sorted(maps.Keys(loaded))
}

func mappedLibraries(pid int) []string {
	mappings, _ := proc.Maps(pid)
	var files []string
	for _, mapping := range mappings {
		if strings.HasPrefix(mapping.Path, "/") && strings.Contains(mapping.Perms, "x") {
			files = append(files, mapping.Path)
		}
	}
	return slices.Compact(files)
}
