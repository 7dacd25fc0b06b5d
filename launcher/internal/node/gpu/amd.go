package gpu

import (
	"path/filepath"
	"slices"
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
)

const amdVendorID = "0x1002"

// readAMD numbers the GPUs by their PCI address, as amd-smi does.
func (s System) readAMD() []GPU {
	links, _ := filepath.Glob(s.path("sys/class/drm/card*/device"))
	var folders []string
	for _, link := range links {
		folder, err := filepath.EvalSymlinks(link)
		if err == nil && readText(folder, "vendor") == amdVendorID {
			folders = append(folders, folder)
		}
	}
	slices.SortFunc(folders, func(a, b string) int { return strings.Compare(filepath.Base(a)+a, filepath.Base(b)+b) })
	users := s.amdUsers()
	var gpus []GPU
	for i, folder := range slices.Compact(folders) {
		gpu := GPU{Vendor: AMD, Index: i, Bus: busAddress(filepath.Base(folder)), Busy: Unknown, PIDs: users[folder]}
		if isOffTheBus(folder) {
			gpu.Failure = evidence.OffTheBus
		} else {
			gpu.Busy = number(readText(folder, "gpu_busy_percent"))
			gpu.countErrors(amdErrors(folder))
		}
		gpus = append(gpus, gpu)
	}
	return gpus
}

// amdErrors sums the uncorrected errors of the GPU's blocks.
func amdErrors(folder string) int {
	counters, _ := filepath.Glob(filepath.Join(folder, "ras/*_err_count"))
	total := 0
	for _, counter := range counters {
		total += max(number(field(readText(counter), "ue:")), 0)
	}
	return total
}

// amdUsers returns the processes that have a queue on each GPU, by the GPU's folder.
func (s System) amdUsers() map[string][]int {
	const driver = "sys/class/kfd/kfd"
	folderOfID := map[string]string{}
	nodes, _ := filepath.Glob(s.path(driver, "topology/nodes/*"))
	for _, node := range nodes {
		minor := field(readText(node, "properties"), "drm_render_minor ")
		folderOfID[readText(node, "gpu_id")], _ = filepath.EvalSymlinks(s.path("sys/class/drm/renderD"+minor, "device"))
	}
	users := map[string][]int{}
	processes, _ := filepath.Glob(s.path(driver, "proc/*"))
	for _, process := range processes {
		pid := number(filepath.Base(process))
		queues, _ := filepath.Glob(filepath.Join(process, "queues/*/gpuid"))
		for _, queue := range queues {
			if folder := folderOfID[readText(queue)]; !slices.Contains(users[folder], pid) {
				users[folder] = append(users[folder], pid)
			}
		}
	}
	return users
}
