package phrase

import (
	"rankwatch.example/rankwatch/launcher/internal/evidence"
)

// sources are also the values of a wait's source in JSON, so they may not change.
var sources = map[evidence.Source]string{
	evidence.Stacks:         "the stacks",
	evidence.InnerFrames:    "the frames inside the call",
	evidence.Kernel:         "the kernel",
	evidence.Output:         "the output",
	evidence.FlightRecorder: "PyTorch's flight recorder",
	evidence.NCCL:           "NCCL",
	evidence.MPICalls:       "the record of MPI calls",
	evidence.Network:        "the network",
	evidence.Hardware:       "the hardware",
	evidence.Files:          "the job's files",
}

// Source follows "from".
func Source(source evidence.Source) string { return lookUp(sources, source) }
