package gpu

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/report/phrase"
)

func brief(gpus []GPU) string {
	var lines []string
	for _, g := range gpus {
		line := fmt.Sprint(phrase.GPU(g.Health()), " ", g.Busy, " ", g.PIDs)
		for _, trouble := range []evidence.Trouble{g.Failure, g.Damage} {
			if trouble != "" {
				line += " " + phrase.Trouble(evidence.GPU{Trouble: trouble, Errors: g.Errors})
			}
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "; ")
}

// These answers are written after nvidia-smi's manual and public reports. None was recorded from a GPU.
func TestParseAnswers(t *testing.T) {
	const healthy, refused = "0, GPU-aa, 00000000:1B:00.0, 100, 0\n", `Field "gpu_recovery_action" is not a valid field to query.`
	const first = "GPU 0 (0000:1b:00.0) 100 []"
	for name, c := range map[string]struct {
		answers [len(Queries)]string
		want    string
	}{
		"healthy":                {[...]string{healthy, "0, No, No\n", "0, None\n", "GPU-aa, 71\nGPU-bb, 72\n"}, "GPU 0 (0000:1b:00.0) 100 [71]"},
		"an older driver":        {[...]string{healthy, "0, [N/A], [N/A]\n", refused, ""}, first},
		"no ECC, and partitions": {[...]string{"0, GPU-aa, 00000000:1B:00.0, [N/A], [N/A]\n", "", "", ""}, "GPU 0 (0000:1b:00.0) -1 []"},
		"memory errors":          {[...]string{"0, GPU-aa, 00000000:1B:00.0, 100, 2\n", "0, Yes, No\n", "", ""}, first + " has had 2 uncorrected memory errors"},
		"no spare rows":          {[...]string{healthy, "0, 0, 1\n1, 1, 0\n", "", ""}, first + " has faulty memory that it could not replace"},
		"a reboot is due":        {[...]string{healthy, "", "0, Reboot\n", ""}, first + " needs a reboot"},
		"a reset is due": {[...]string{"0, GPU-aa, 00000000:1B:00.0, [GPU requires reset], [N/A]\n", "", "", ""},
			"GPU 0 (0000:1b:00.0) -1 [] needs a reset"},
		"lost, beside the others": {[...]string{"Unable to determine the device handle for GPU1: 0000:3D:00.0: Unknown Error\n" + healthy, "", "", ""},
			first + "; GPU 1 (0000:3d:00.0) -1 [] is off the bus"},
		"lost, on an older driver": {[...]string{"Unable to determine the device handle for GPU0000:3D:00.0: Unknown Error\n", "", "", ""},
			"GPU 0000:3d:00.0 -1 [] is off the bus"},
		"lost, in other words": {[...]string{"Unable to determine the device handle for GPU 0000:3D:00.0: GPU is lost.  Reboot the system\n", "", "", ""},
			"GPU 0000:3d:00.0 -1 [] is off the bus"},
		"only forbidden": {[...]string{"Unable to determine the device handle for GPU 0000:3D:00.0: Insufficient Permissions\n", "", "", ""}, ""},
		"no driver":      {[...]string{"NVIDIA-SMI has failed, for, one, reason, or another\n", "", "", ""}, ""},
	} {
		if got := brief(ParseAnswers(c.answers)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

// makeFiles takes a content that starts with "-> " for a link to another of the files.
func makeFiles(t *testing.T, files map[string]string) string {
	root := t.TempDir()
	for name, content := range files {
		path := filepath.Join(root, name)
		err := os.MkdirAll(filepath.Dir(path), 0o700)
		if target, isLink := strings.CutPrefix(content, "-> "); isLink && err == nil {
			err = os.Symlink(filepath.Join(root, target), path)
		} else if err == nil {
			err = os.WriteFile(path, []byte(content), 0o700)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return root
}

var answeringHeader, silentHeader = "\xff\xff\xff\xff" + strings.Repeat("\x00", 60), strings.Repeat("\xff", 64)

func TestAMDIsReadFromSysfs(t *testing.T) {
	const first, second = "sys/devices/0000:c1:00.0", "sys/devices/0000:d1:00.0"
	root := makeFiles(t, map[string]string{
		"sys/class/drm/card0/device/vendor": "0x1a03\n",
		"sys/class/drm/card1/device":        "-> " + second,
		"sys/class/drm/card2/device":        "-> " + first,
		"sys/class/drm/renderD129/device":   "-> " + first,

		first + "/vendor": "0x1002\n", first + "/config": answeringHeader, first + "/gpu_busy_percent": "97\n",
		first + "/ras/umc_err_count": "ue: 1\nce: 40\n", first + "/ras/gfx_err_count": "ue: 0\nce: 0\n",
		second + "/vendor": "0x1002\n", second + "/config": silentHeader,

		"sys/class/kfd/kfd/topology/nodes/2/gpu_id":     "4242\n",
		"sys/class/kfd/kfd/topology/nodes/2/properties": "simd_count 440\ndrm_render_minor 129\n",
		"sys/class/kfd/kfd/proc/71/queues/0/gpuid":      "4242",
		"sys/class/kfd/kfd/proc/71/queues/1/gpuid":      "4242",
	})
	gpus, err := System{Root: root}.Read(t.Context())
	if got := brief(gpus); err != nil || got != "GPU 0 (0000:c1:00.0) 97 [71] has had 1 uncorrected memory error; GPU 1 (0000:d1:00.0) -1 [] is off the bus" {
		t.Errorf("got %q, error %v", got, err)
	}
}

func TestALostGPUIsFoundThoughNvidiaSMIFails(t *testing.T) {
	root := makeFiles(t, map[string]string{
		"refuses": "#!/bin/sh\necho No devices were found; exit 6",
		"blocks":  "#!/bin/sh\nexec sleep 600",

		"proc/driver/nvidia/gpus/0000:1b:00.0/information": "Device Minor: \t 0\n",
		"proc/driver/nvidia/gpus/0000:3d:00.0/information": "Model: \t X\nDevice Minor: \t 1\n",
		"sys/bus/pci/devices/0000:1b:00.0/config":          answeringHeader,
		"sys/bus/pci/devices/0000:3d:00.0/config":          silentHeader,
	})
	soon, cancel := context.WithTimeout(t.Context(), smiTimeout/100)
	defer cancel()
	for program, c := range map[string]struct {
		ctx  context.Context
		want string
	}{"refuses": {t.Context(), "No devices were found"}, "blocks": {soon, "did not answer"}} {
		gpus, err := System{Root: root, NvidiaSMI: filepath.Join(root, program)}.Read(c.ctx)
		if !strings.Contains(fmt.Sprint(err), c.want) || len(gpus) != 1 || gpus[0].Device != "/dev/nvidia1" || gpus[0].Failure != evidence.OffTheBus {
			t.Errorf("%s: got %+v, error %v", program, gpus, err)
		}
	}
}

func TestUses(t *testing.T) {
	gpus := []GPU{
		{Vendor: NVIDIA, Index: 0, UUID: "GPU-aa11", PIDs: []int{71}},
		{Vendor: NVIDIA, Index: 1, UUID: "GPU-bb22"},
		{Vendor: NVIDIA, Index: Unknown, Device: "/dev/nvidia2"},
	}
	visible := func(list string) job.Env { return job.Env{"CUDA_VISIBLE_DEVICES": list} }
	for name, c := range map[string]struct {
		user User
		want string
	}{
		"listed by the driver":        {User{PID: 71, Env: visible("0,1"), HasRuntime: true}, "[{true [0]} {false []} {false []}]"},
		"a job on the CPU":            {User{PID: 72}, "[{false []} {false []} {false []}]"},
		"not listed":                  {User{PID: 72, HasRuntime: true}, "[{true []} {true []} {false []}]"},
		"sees one":                    {User{PID: 72, Env: visible("1"), HasRuntime: true}, "[{false []} {true [0]} {false []}]"},
		"sees one by its UUID":        {User{PID: 72, Env: visible("GPU-bb"), HasRuntime: true}, "[{false []} {true [0]} {false []}]"},
		"is kept from them all":       {User{PID: 72, Env: visible("-1"), HasRuntime: true}, "[{false []} {false []} {false []}]"},
		"has its device open":         {User{PID: 72, OpenFiles: []string{"/dev/nvidia2"}}, "[{false []} {false []} {true []}]"},
		"sees one, on the CPU":        {User{PID: 72, Env: visible("1")}, "[{false []} {true []} {false []}]"},
		"sees one that is not listed": {User{PID: 72, Env: visible("1,5"), HasRuntime: true}, "[{false []} {true []} {false []}]"},
	} {
		if got := fmt.Sprint(Uses(gpus, []User{c.user})); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
