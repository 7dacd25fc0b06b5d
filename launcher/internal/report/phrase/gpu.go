package phrase

import (
	"fmt"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
)

// GPU names a device: "GPU 1 (0000:3b:00.0)".
func GPU(g evidence.GPU) string {
	bus := text.Printable(g.Bus)
	if g.Index < 0 {
		return "GPU " + bus
	}
	return fmt.Sprint("GPU ", g.Index, around(" (", bus, ")"))
}

var troubles = map[evidence.Trouble]string{
	evidence.OffTheBus:           "is off the bus",
	evidence.NeedsReset:          "needs a reset",
	evidence.NeedsReboot:         "needs a reboot",
	evidence.MemoryNotReplaced:   "has faulty memory that it could not replace",
	evidence.MemoryAwaitsReset:   "has faulty memory that awaits a reset",
	evidence.ToBeDrained:         "is to be drained and reset",
	evidence.IdleWhileOthersSpin: "idles while all the others spin",
}

// Trouble follows the name of a GPU.
func Trouble(g evidence.GPU) string {
	if g.Trouble == evidence.UncorrectedErrors {
		return "has had " + text.Count(g.Errors, "uncorrected memory error")
	}
	if words, known := troubles[g.Trouble]; known {
		return words
	}
	return "has the trouble " + unknown(g.Trouble)
}

// TroubledGPU is a whole sentence.
func TroubledGPU(g evidence.GPU) string { return GPU(g) + " " + Trouble(g) }

func gpuFault(f evidence.Fault) string {
	verb, doubt := "uses ", ""
	if f.Ranks.Empty() {
		verb = "has "
	}
	if f.MaybeUnused {
		doubt = "; the job may use it"
	}
	return verb + GPU(f.GPU) + ", which " + Trouble(f.GPU) + doubt
}
