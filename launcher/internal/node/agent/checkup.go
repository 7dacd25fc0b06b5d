package agent

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/settings"
	"rankwatch.example/rankwatch/launcher/internal/node/gpu"
	"rankwatch.example/rankwatch/launcher/internal/node/network"
	"rankwatch.example/rankwatch/launcher/internal/node/probe"
	"rankwatch.example/rankwatch/launcher/internal/node/rdma"
	"rankwatch.example/rankwatch/launcher/internal/node/yama"
)

// SubjectCommand is the hidden command that runs Subject.
const SubjectCommand = "__subject"

// Libraries keep their shared-memory segments in /dev/shm; a container's default of 64 MB is too little.
const minSharedMemory = 1 << 30

// maxParanoia is the highest kernel.perf_event_paranoid at which users may watch their own processes.
const maxParanoia = 2

// Subject is a process for a checkup to attach to. It opts in to that as ranks
// do, says so, and lives until its standard input ends.
func Subject() {
	runtime.LockOSThread()
	_ = unix.Prctl(unix.PR_SET_PTRACER, ^uintptr(0), 0, 0, 0)
	fmt.Println("ready")
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func checkup(ctx context.Context, tools []string) []Check {
	ports := network.Read("/sys")
	checks := []Check{
		toolCheck("gdb", tools, "install gdb, for rankwatch attach"),
		toolCheck("py-spy", tools, "run pip install py-spy, for the frames of Python ranks"),
		attachCheck(ctx),
		perfCheck(),
		{Name: "platforms", Found: cmp.Or(strings.Join(ports.Platforms, ", "), "none")},
		adapterCheck(ports),
		lockedMemoryCheck(len(ports.ActivePorts()) > 0),
		sharedMemoryCheck(),
	}
	return slices.Concat(checks, linkDropChecks(rdma.System.Ports()), gpuChecks(gpu.Here().Read(ctx)))
}

func toolCheck(name string, folders []string, fix string) Check {
	if path := probe.FindTool(name, folders, 0); path != "" {
		return Check{Name: name, Found: path}
	}
	return Check{Name: name, Found: "not found", Fix: fix, Optional: true}
}

func attachCheck(ctx context.Context) Check {
	scope := yama.Scope()
	problem := readSubject(ctx)
	switch {
	case problem == "" && scope == 1:
		return Check{Name: "attach", Found: "works for jobs that rankwatch starts (Yama ptrace_scope is 1)"}
	case problem == "":
		return Check{Name: "attach", Found: "read the stack of a test process"}
	case scope > 1:
		return Check{
			Name: "attach", Found: fmt.Sprintf("refused: Yama ptrace_scope is %d", scope),
			Fix: "ask the administrators for kernel.yama.ptrace_scope=1; until then use --max-silence",
		}
	}
	return Check{Name: "attach", Found: problem, Fix: "allow ptrace (in Docker, --cap-add=SYS_PTRACE); until then use --max-silence"}
}

// readSubject returns what kept it from reading a stack, or "".
func readSubject(ctx context.Context) string {
	cmd := exec.CommandContext(ctx, "/proc/self/exe", SubjectCommand)
	lifeline, _ := cmd.StdinPipe()
	output, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		return err.Error()
	}
	defer func() {
		_ = lifeline.Close()
		_ = cmd.Wait()
	}()
	_, _ = bufio.NewReader(output).ReadString('\n')
	subject, err := proc.Stat(cmd.Process.Pid)
	if err != nil {
		return err.Error()
	}
	sampler := probe.NewSampler()
	defer sampler.Close()
	seen, _ := sampler.Sample(ctx, []proc.Process{subject}, probe.Options{Dumper: settings.Builtin})
	if seen[0].Position == nil {
		return cmp.Or(seen[0].Problem, "no stack was read")
	}
	return ""
}

// perfCheck tries the hardware breakpoint that shows whether a rank ever returns from its call.
func perfCheck() Check {
	if probe.BreakpointsWork() {
		return Check{Name: "perf events", Found: "allowed"}
	}
	check := Check{Name: "perf events", Found: "not available", Optional: true}
	level, _ := os.ReadFile("/proc/sys/kernel/perf_event_paranoid")
	if paranoia, _ := strconv.Atoi(strings.TrimSpace(string(level))); paranoia > maxParanoia {
		check.Found = fmt.Sprintf("refused: kernel.perf_event_paranoid is %d", paranoia)
		check.Fix = fmt.Sprintf("ask the administrators for kernel.perf_event_paranoid=%d; without it fewer hangs can be proven", maxParanoia)
		return check
	}
	check.Fix = "a container or virtual machine may be withholding them; without them fewer hangs can be proven"
	return check
}

func gpuChecks(gpus []gpu.GPU, err error) []Check {
	const name = "GPUs"
	var checks []Check
	for _, device := range gpus {
		if device.Health().Trouble != "" {
			checks = append(checks, Check{Name: name, GPU: device.Health(), Fix: "leave the node out, and tell the administrators"})
		}
	}
	switch {
	case err != nil:
		fix := "if this node should have GPUs, run nvidia-smi in a job that has asked for them"
		return append(checks, Check{Name: name, Found: err.Error(), GPUsHidden: errors.Is(err, gpu.ErrHidden), Fix: fix, Optional: true})
	case len(checks) > 0:
		return checks
	case len(gpus) == 0:
		return []Check{{Name: name, Found: "none"}}
	}
	return []Check{{Name: name, Found: text.Count(len(gpus), string(gpus[0].Vendor)+" GPU") + ", with no error reported"}}
}

// linkDropChecks tells of ports whose links have failed since their counters were last cleared.
func linkDropChecks(ports []rdma.Port) []Check {
	var checks []Check
	for _, port := range ports {
		if drops := port.Errors["link_downed"]; drops > 0 {
			checks = append(checks, Check{
				Name: "adapters", Found: fmt.Sprintf("the link of %s:%d has gone down %s", port.Device, port.Number, text.Count(int(drops), "time")),
				Fix: "if that number rises, ask the administrators to check the cable", Optional: true,
			})
		}
	}
	return checks
}

func adapterCheck(found job.Network) Check {
	var active, down []string
	for _, port := range found.Ports {
		name := fmt.Sprintf("%s:%d", port.Device, port.Number)
		if port.Active {
			active = append(active, name+" ("+port.LinkLayer+")")
		} else {
			down = append(down, name)
		}
	}
	switch {
	case len(active) > 0:
		return Check{Name: "adapters", Found: "active: " + strings.Join(active, ", ")}
	case slices.Contains(found.Platforms, "slingshot"):
		// Its adapters have no verbs ports, and the node's other ports are often unused.
		return Check{Name: "adapters", Found: "Slingshot, whose links are not checked"}
	case len(down) > 0:
		return Check{Name: "adapters", Found: "down: " + strings.Join(down, ", "), Fix: "ask the administrators to check the cable and the subnet manager (ibstat)"}
	}
	return Check{Name: "adapters", Found: "none"}
}

func lockedMemoryCheck(needed bool) Check {
	var limit unix.Rlimit
	err := unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit)
	if err != nil || limit.Cur == unix.RLIM_INFINITY {
		return Check{Name: "locked memory", Found: "unlimited"}
	}
	check := Check{Name: "locked memory", Found: fmt.Sprintf("%d kB", limit.Cur>>10)}
	if needed {
		check.Fix = "RDMA needs ulimit -l unlimited; if that is refused, ask the administrators to raise memlock for slurmd and sshd"
	} else {
		check.Found += ", which is enough without an adapter"
	}
	return check
}

func sharedMemoryCheck() Check {
	var fs unix.Statfs_t
	if err := cmp.Or(unix.Access("/dev/shm", unix.W_OK), unix.Statfs("/dev/shm", &fs)); err != nil {
		return Check{Name: "/dev/shm", Found: err.Error(), Fix: "ask the administrators to mount a tmpfs there with mode 1777"}
	}
	if free := fs.Bavail * uint64(fs.Bsize); free < minSharedMemory {
		return Check{
			Name: "/dev/shm", Found: fmt.Sprintf("only %d MB free", free>>20),
			Fix: "remove what earlier jobs left there, or enlarge it (in Docker, --shm-size)",
		}
	}
	return Check{Name: "/dev/shm", Found: "at least 1 GB free"}
}
