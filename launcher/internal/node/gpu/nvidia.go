package gpu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/base/shield"
	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
)

// smiTimeout bounds nvidia-smi, which can block for ever on a failed GPU.
const smiTimeout = 6 * time.Second

// Queries are the questions put to nvidia-smi. It refuses a whole query for one field that
// its driver does not know, so the fields of newer drivers are asked for apart.
var Queries = [...]string{
	basicQuery:     "--query-gpu=index,uuid,pci.bus_id,utilization.gpu,ecc.errors.uncorrected.volatile.total",
	remappingQuery: "--query-gpu=index,remapped_rows.pending,remapped_rows.failure",
	recoveryQuery:  "--query-gpu=index,gpu_recovery_action",
	processQuery:   "--query-compute-apps=gpu_uuid,pid",
}

const (
	basicQuery = iota
	remappingQuery
	recoveryQuery
	processQuery
)

// QueryFormat follows each query.
const QueryFormat = "--format=csv,noheader,nounits"

// ErrHidden is what nvidia-smi says in a step whose devices the scheduler has limited to those that it asked for.
var ErrHidden = errors.New("nvidia-smi failed: No devices were found")

// lostLine matches what nvidia-smi says in place of a GPU's row. Older drivers leave out the index.
var lostLine = text.LazyPattern(`(?im)device handle for GPU ?(?:(\d+): )?([0-9a-f]+:[0-9a-f]{2}:[0-9a-f]{2}\.\d): (?:Unknown Error|GPU is lost)`)

func (s System) readNVIDIA(ctx context.Context) (gpus []GPU, err error) {
	if s.NvidiaSMI != "" {
		var answers [len(Queries)]string
		var errs [len(Queries)]error
		var running sync.WaitGroup
		for i, query := range Queries {
			running.Go(func() { answers[i], errs[i] = s.ask(ctx, query) })
		}
		running.Wait()
		gpus = ParseAnswers(answers)
		if len(gpus) == 0 {
			err = errs[basicQuery]
		}
	}
	return append(gpus, s.lostToTheDriver(gpus)...), err
}

// ask returns all that nvidia-smi printed, since it reports a lost GPU with a failure.
func (s System) ask(ctx context.Context, query string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, smiTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, s.NvidiaSMI, query, QueryFormat)
	command.WaitDelay = time.Second
	printed := make(chan string, 1)
	// A process that is stuck in the driver does not die, so it is not waited for.
	err := shield.Within(smiTimeout+command.WaitDelay, func() error {
		output, err := command.CombinedOutput()
		printed <- string(output)
		return err
	})
	if errors.Is(err, shield.ErrStuck) || ctx.Err() != nil {
		return "", fmt.Errorf("nvidia-smi did not answer in %s", text.Duration(smiTimeout))
	}
	output := <-printed
	if strings.HasPrefix(output, "No devices were found") {
		return output, ErrHidden
	}
	if err != nil {
		first, _, _ := strings.Cut(strings.TrimSpace(output), "\n")
		err = fmt.Errorf("nvidia-smi failed: %s", text.Shorten(text.Printable(cmp.Or(first, err.Error())), 160))
	}
	return output, err
}

// ParseAnswers reads what nvidia-smi printed for each of Queries.
func ParseAnswers(answers [len(Queries)]string) []GPU {
	var gpus []GPU
	for _, row := range rows(answers[basicQuery], 5) {
		if gpu := fromBasicRow(row); gpu.Index != Unknown {
			gpus = append(gpus, gpu)
		}
	}
	for i := range gpus {
		gpus[i].addNewerFields(answers)
	}
	for _, match := range lostLine().FindAllStringSubmatch(answers[basicQuery], -1) {
		gpus = append(gpus, GPU{Vendor: NVIDIA, Index: number(match[1]), Bus: busAddress(match[2]), Busy: Unknown, Failure: evidence.OffTheBus})
	}
	return gpus
}

func fromBasicRow(row []string) GPU {
	gpu := GPU{Vendor: NVIDIA, Index: number(row[0]), UUID: row[1], Bus: busAddress(row[2]), Busy: number(row[3])}
	switch {
	case slices.Contains(row, "[GPU requires reset]"):
		gpu.Failure = evidence.NeedsReset
	case slices.Contains(row, "[GPU is lost]"), row[3] == "[Unknown Error]":
		gpu.Failure = evidence.OffTheBus
	}
	gpu.countErrors(number(row[4]))
	return gpu
}

func (g *GPU) addNewerFields(answers [len(Queries)]string) {
	isYes := func(value string) bool { return value == "Yes" || number(value) > 0 }
	for _, row := range rows(answers[remappingQuery], 3) {
		switch {
		case number(row[0]) != g.Index:
		case isYes(row[2]):
			g.Damage = cmp.Or(g.Damage, evidence.MemoryNotReplaced)
		case isYes(row[1]):
			g.Damage = cmp.Or(g.Damage, evidence.MemoryAwaitsReset)
		}
	}
	for _, row := range rows(answers[recoveryQuery], 2) {
		action := row[1]
		switch {
		case number(row[0]) != g.Index:
		case action == "Reset":
			g.Failure = cmp.Or(g.Failure, evidence.NeedsReset)
		case action == "Reboot":
			g.Failure = cmp.Or(g.Failure, evidence.NeedsReboot)
		// With these, the driver lets running work go on.
		case strings.HasPrefix(action, "Drain"):
			g.Damage = cmp.Or(g.Damage, evidence.ToBeDrained)
		}
	}
	for _, row := range rows(answers[processQuery], 2) {
		pid := number(row[1])
		if row[0] == g.UUID && pid > 0 {
			g.PIDs = append(g.PIDs, pid)
		}
	}
}

// rows returns the lines that have the given number of fields.
func rows(answer string, fields int) [][]string {
	var all [][]string
	for line := range strings.Lines(answer) {
		row := strings.Split(line, ",")
		if len(row) != fields {
			continue
		}
		for i := range row {
			row[i] = strings.TrimSpace(row[i])
		}
		all = append(all, row)
	}
	return all
}

// number returns Unknown for such values as "[N/A]".
func number(value string) int {
	n, err := strconv.Atoi(strings.TrimSpace(strings.TrimSuffix(value, "%")))
	if err != nil || n < 0 {
		return Unknown
	}
	return n
}

// busAddress writes nvidia-smi's 00000000:3B:00.0 as the kernel does. It returns "" for anything else.
func busAddress(printed string) string {
	var domain, bus, device, function uint32
	if _, err := fmt.Sscanf(printed, "%x:%x:%x.%x", &domain, &bus, &device, &function); err != nil {
		return ""
	}
	return fmt.Sprintf("%04x:%02x:%02x.%x", domain, bus, device, function)
}

// lostToTheDriver returns the driver's GPUs that are off the bus, unless nvidia-smi has listed them. It may
// have blocked, or may be kept from the GPUs, as it is in a step of the scheduler that has asked for none.
func (s System) lostToTheDriver(listed []GPU) []GPU {
	const driver = "proc/driver/nvidia/gpus"
	entries, _ := os.ReadDir(s.path(driver))
	var lost []GPU
	for _, entry := range entries {
		bus := entry.Name()
		if slices.ContainsFunc(listed, func(g GPU) bool { return g.Bus == bus }) || !isOffTheBus(s.path("sys/bus/pci/devices", bus)) {
			continue
		}
		minor := field(readText(s.path(driver, bus, "information")), "Device Minor:")
		lost = append(lost, GPU{Vendor: NVIDIA, Index: Unknown, Bus: bus, Device: "/dev/nvidia" + minor, Busy: Unknown, Failure: evidence.OffTheBus})
	}
	return lost
}
