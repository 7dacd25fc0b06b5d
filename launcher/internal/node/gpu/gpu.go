// Package gpu reads the health of a node's GPUs without root, from nvidia-smi and from the
// kernel's files, and tells which of them a job uses.
package gpu

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/base/executable"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
)

// Vendor is a maker of GPUs.
type Vendor string

// The vendors.
const (
	NVIDIA Vendor = "NVIDIA"
	AMD    Vendor = "AMD"
)

// Unknown stands for a number that was not given.
const Unknown = -1

// GPU is one device.
type GPU struct {
	Vendor Vendor
	// Index is the number by which the vendor's tools know it, or Unknown.
	Index int
	UUID  string
	// Bus is its PCI address, as in 0000:3b:00.0.
	Bus string
	// Device is the file through which programs reach it, where that is known.
	Device string
	// Busy is the percentage of the last second in which a kernel ran, or Unknown.
	Busy int
	// Failure is why it does not work now.
	Failure evidence.Trouble
	// Damage is what has gone wrong with it at some time since the driver was loaded.
	Damage evidence.Trouble
	// Errors counts the uncorrected errors of its memory.
	Errors int
	// PIDs are the processes that compute on it.
	PIDs []int
}

// Health returns the GPU with its worst trouble, if it has any.
func (g GPU) Health() evidence.GPU {
	return evidence.GPU{Index: g.Index, Bus: g.Bus, Trouble: cmp.Or(g.Failure, g.Damage), Errors: g.Errors}
}

// System is where a node's GPUs are read from.
type System struct {
	// Root is the folder above sys and proc.
	Root string
	// NvidiaSMI is the path of that program, or "".
	NvidiaSMI string
}

// Here returns this node's.
func Here() System {
	path, _ := executable.Find("nvidia-smi")
	return System{Root: "/", NvidiaSMI: path}
}

// Read returns the GPUs, and what kept it from seeing all that there is to see, or nil.
func (s System) Read(ctx context.Context) ([]GPU, error) {
	gpus, err := s.readNVIDIA(ctx)
	return append(gpus, s.readAMD()...), err
}

func (s System) path(parts ...string) string { return filepath.Join(s.Root, filepath.Join(parts...)) }

func readText(parts ...string) string {
	data, _ := os.ReadFile(filepath.Join(parts...))
	return strings.TrimSpace(string(data))
}

// field returns what follows a name at the start of a line.
func field(content, name string) string {
	for line := range strings.Lines(content) {
		if value, found := strings.CutPrefix(line, name); found {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// isOffTheBus reads the start of a PCI device's header, which any user may. A device that does not answer reads as all ones.
func isOffTheBus(deviceFolder string) bool {
	file, err := os.Open(filepath.Join(deviceFolder, "config"))
	if err != nil {
		return false
	}
	defer file.Close()
	header := make([]byte, 16)
	_, err = io.ReadFull(file, header)
	return err == nil && bytes.Count(header, []byte{0xff}) == len(header)
}

func (g *GPU) countErrors(count int) {
	if count > 0 {
		g.Damage, g.Errors = evidence.UncorrectedErrors, count
	}
}
