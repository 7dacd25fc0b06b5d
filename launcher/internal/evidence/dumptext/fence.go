package dumptext

import (
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
)

// ObserveFence tells apart processes that are all in one call, such as MPI_Finalize. Those that
// wait in the launcher's fence have done their part, so a few that are still short of it stand
// out. The processes must have ranks. It reports whether it found any.
func ObserveFence(processes []stack.Process) (evidence.Observation, bool) {
	var short []int
	for _, process := range processes {
		if len(process.Stack.Native) == 0 || process.Position.Key() != processes[0].Position.Key() {
			return evidence.Observation{}, false
		}
		inFence := slices.ContainsFunc(process.Stack.Native[0].Frames, func(f stack.Frame) bool { return known().Fences.Match(f.Function) })
		if !inFence {
			short = append(short, process.Rank)
		}
	}
	if len(short) == 0 || 2*len(short) >= len(processes) {
		return evidence.Observation{}, false
	}
	fault := evidence.Fault{Kind: evidence.Odd, Ranks: nodeset.Of(short...), Reason: evidence.ShortOfFence}
	return evidence.Observation{Source: evidence.InnerFrames, Faults: []evidence.Fault{fault}}, true
}
