package phrase

import (
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
)

// BlindSpot is the subject of "could not be watched". It gives nothing if there is none.
func BlindSpot(spot *stack.BlindSpot) string {
	if spot == nil {
		return ""
	}
	return text.Printable(blindSpot(*spot))
}

func blindSpot(spot stack.BlindSpot) string {
	switch spot.Kind {
	case stack.UnseenTraffic:
		return "traffic on " + strings.Join(spot.Networks, " and ")
	case stack.UnseenGPUWork:
		return "the work on its GPU"
	case stack.UnseenFileSystem:
		// The kernel shows other waits, as for memory, in the same way.
		return "what " + spot.Call + " waits for in the kernel, probably a file,"
	case stack.UnseenPipeEnd:
		return "the program or person at the other end of its pipe or terminal"
	case stack.UnseenThreadWait:
		return "what another of its threads waits for"
	case stack.UnseenRetry:
		return "when " + spot.Call + " next tries to connect"
	case stack.UnseenProgram:
		return "the program that " + spot.Call + " waits for"
	case stack.UnseenStore:
		return "the program that serves its store"
	case stack.UnseenMPIProgram:
		return "the other MPI program that it is connected to"
	case stack.UnseenGroup:
		return "another PyTorch program that may share a process group with it"
	}
	return unknown(spot.Kind)
}
