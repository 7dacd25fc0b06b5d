package collect

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
	"rankwatch.example/rankwatch/launcher/internal/node/gpu"
	"rankwatch.example/rankwatch/launcher/internal/node/network"
	"rankwatch.example/rankwatch/launcher/internal/node/rdma"
)

const (
	// spinningPercent is the least load of a GPU whose kernel waits for other ranks.
	spinningPercent = 90
	maxHealthNotes  = 8
)

// gpuLibraries are those that only a job on GPUs uses.
var gpuLibraries = []string{"nccl", "rccl", "nvshmem"}

// healthFacts is the state of one node's GPUs and adapters.
type healthFacts struct {
	GPUs []gpuFacts
	// Problem says why GPUs that the job uses may be missing.
	Problem string
	// Hidden is set if this agent is kept from them. Waits are then kept for what another agent finds.
	Hidden    bool
	Waits     rankWaits
	DownPorts []downPort
	// Stuck is set if the job has stood still for long.
	Stuck bool
}

type gpuFacts struct {
	evidence.GPU
	// Failed is set if its trouble keeps it from working now.
	Failed bool
	Busy   int
	// MayBeUsed is set if the job computes on the GPU, or may. InUse is set if it is known to.
	MayBeUsed, InUse bool
	// Ranks are those known to compute on it.
	Ranks nodeset.Set
	// Wait is how all ranks that may use it wait, or nil if they differ or were not seen.
	Wait *stack.Wait
}

// downPort is an adapter's port that has been up, and is down now.
type downPort struct {
	Name string
	// InUse is set if a rank has a connection on it.
	InUse bool
}

func hardwareHealth() Collector {
	return define(evidence.Hardware, []Occasion{AtDump, WhenStuck, AfterFailure}, gatherHealth, readHealth)
}

func gatherHealth(ctx context.Context, node Node) *healthFacts {
	if len(node.Found.Ranks) == 0 && node.Occasion != AfterFailure {
		return nil
	}
	gpus, err := gpu.Here().Read(ctx)
	var users []gpu.User
	if len(gpus) > 0 || err != nil {
		users = gpuUsers(node)
	}
	facts := healthFacts{GPUs: describeGPUs(gpus, users, node), DownPorts: downPorts(node), Stuck: node.Occasion == WhenStuck}
	if err != nil && slices.ContainsFunc(users, func(u gpu.User) bool { return u.HasRuntime }) {
		facts.Problem, facts.Hidden = err.Error(), errors.Is(err, gpu.ErrHidden)
	}
	if facts.Hidden {
		facts.Waits = waitsOf(node.Processes)
	}
	if len(facts.GPUs) == 0 && len(facts.DownPorts) == 0 && facts.Problem == "" {
		return nil
	}
	return &facts
}

// gpuUsers returns one user for each rank. After a failure, one stands for them all, with this process's variables.
func gpuUsers(node Node) []gpu.User {
	if node.Occasion == AfterFailure {
		hadRuntime := slices.ContainsFunc(node.Libraries, func(l job.Library) bool { return slices.Contains(gpuLibraries, l.Name) })
		return []gpu.User{{Env: job.ParseEnv(os.Environ()), HasRuntime: hadRuntime}}
	}
	var users []gpu.User
	for _, rank := range node.Found.Ranks {
		mappings, _ := proc.Maps(rank.PID)
		hasRuntime := slices.ContainsFunc(mappings, func(m proc.Mapping) bool { return m.Offset == 0 && stack.IsDeviceModule(m.Path) })
		users = append(users, gpu.User{PID: rank.PID, Env: rank.Env, HasRuntime: hasRuntime, OpenFiles: proc.OpenFiles(rank.PID)})
	}
	return users
}

func describeGPUs(gpus []gpu.GPU, users []gpu.User, node Node) []gpuFacts {
	uses := gpu.Uses(gpus, users)
	possible := len(slices.DeleteFunc(slices.Clone(uses), func(u gpu.Use) bool { return !u.Possible }))
	oneForEach := possible == len(users) && !slices.ContainsFunc(users, func(u gpu.User) bool { return !u.HasRuntime })
	var all []gpuFacts
	for i, device := range gpus {
		facts := gpuFacts{GPU: device.Health(), Failed: device.Failure != "", Busy: device.Busy, MayBeUsed: uses[i].Possible}
		if facts.MayBeUsed && node.Occasion != AfterFailure {
			var numbers []int
			for _, user := range uses[i].Users {
				numbers = append(numbers, node.Found.Ranks[user].Number)
			}
			facts.Ranks = nodeset.Of(numbers...)
			// With a GPU for each rank, all are in use, though it is not known by whom. A gap
			// in the GPUs' numbers shows that there are more than were listed.
			facts.InUse = len(numbers) > 0 || oneForEach && device.Index != gpu.Unknown && device.Index < len(gpus)
			facts.Wait = waitsOf(node.Processes).common(facts.Ranks)
		}
		all = append(all, facts)
	}
	return all
}

// rankWaits says how each of a node's ranks waits. It holds nil for one whose stack was not read.
type rankWaits map[int]*stack.Wait

func waitsOf(processes []stack.Process) rankWaits {
	waits := rankWaits{}
	for _, process := range processes {
		waits[process.Rank] = nil
		if process.Position != nil {
			waits[process.Rank] = &process.Position.Wait
		}
	}
	return waits
}

// common returns the wait that some ranks share. An empty set stands for all.
func (w rankWaits) common(ranks nodeset.Set) *stack.Wait {
	var common *stack.Wait
	for rank, wait := range w {
		if !ranks.Empty() && !ranks.Contains(rank) {
			continue
		}
		if wait == nil || (common != nil && *common != *wait) {
			return nil
		}
		common = wait
	}
	return common
}

// healthIn returns no facts for an answer that has none.
func healthIn(answer Answer) (facts healthFacts) {
	_ = json.Unmarshal(answer[evidence.Hardware], &facts)
	return facts
}

// GPUsAreHidden reports whether the agent that gave an answer was kept from the job's GPUs.
func GPUsAreHidden(answer Answer) bool { return healthIn(answer).Hidden }

// AddGPUs puts into such an answer the GPUs of another agent on that node, which has not seen the ranks' stacks.
func AddGPUs(answer, other Answer) {
	facts := healthIn(other)
	if len(facts.GPUs) == 0 {
		return
	}
	waits := healthIn(answer).Waits
	for i, device := range facts.GPUs {
		facts.GPUs[i].Wait = waits.common(device.Ranks)
	}
	answer[evidence.Hardware], _ = json.Marshal(facts)
}

func downPorts(node Node) []downPort {
	active := map[string]bool{}
	for _, port := range network.Read(string(rdma.System)).ActivePorts() {
		active[portName(port.Device, port.Number)] = true
	}
	var down []downPort
	for _, port := range rdma.System.Ports() {
		// A port with no cable has never gone down. Soft RoCE and EFA do not count that.
		drops, counted := port.Errors["link_downed"]
		name := portName(port.Device, port.Number)
		if !active[name] && (drops > 0 || !counted) {
			down = append(down, downPort{Name: name})
		}
	}
	if len(down) == 0 {
		return nil
	}
	threads := map[int]bool{}
	for _, rank := range node.Found.Ranks {
		for _, thread := range proc.Threads(rank.PID) {
			threads[thread.PID] = true
		}
	}
	pairs, _ := rdma.QueuePairs()
	for i, port := range down {
		down[i].InUse = slices.ContainsFunc(pairs, func(pair rdma.QueuePair) bool {
			return threads[pair.PID] && pair.Connected() && portName(pair.Device, pair.Port) == port.Name
		})
	}
	return down
}

func portName(device string, number int) string { return fmt.Sprintf("%s:%d", device, number) }

// healthNote is a note without its nodes.
type healthNote struct {
	kind evidence.NoteKind
	gpu  evidence.GPU
	name string
}

var healthNoteOrder = []evidence.NoteKind{evidence.UnusedGPUInTrouble, evidence.GPUsUnread, evidence.UnusedPortDown}

func (n healthNote) compare(other healthNote) int {
	return cmp.Or(slices.Index(healthNoteOrder, n.kind)-slices.Index(healthNoteOrder, other.kind), n.gpu.Index-other.gpu.Index,
		cmp.Compare(n.gpu.Bus, other.gpu.Bus), cmp.Compare(n.gpu.Trouble, other.gpu.Trouble), n.gpu.Errors-other.gpu.Errors, cmp.Compare(n.name, other.name))
}

func readHealth(byNode map[string]healthFacts, whole Job) evidence.Observation {
	var observation evidence.Observation
	hostsOfNote := map[healthNote][]string{}
	for _, host := range slices.Sorted(maps.Keys(byNode)) {
		faults, notes := byNode[host].faults(host)
		observation.Faults = append(observation.Faults, faults...)
		for _, note := range notes {
			hostsOfNote[note] = append(hostsOfNote[note], host)
		}
	}
	observation.Faults = append(observation.Faults, idleGPU(byNode, whole)...)
	notes := slices.SortedFunc(maps.Keys(hostsOfNote), healthNote.compare)
	for _, note := range notes[:min(len(notes), maxHealthNotes)] {
		observation.Notes = append(observation.Notes, evidence.Note{Kind: note.kind, Nodes: hostsOfNote[note], GPU: note.gpu, Name: note.name})
	}
	return observation
}

// faults returns what is wrong with the parts that the job uses, and notes on the others.
func (f healthFacts) faults(host string) (faults []evidence.Fault, notes []healthNote) {
	for _, device := range f.GPUs {
		switch {
		case device.Trouble == "":
		case device.MayBeUsed:
			fault := device.fault(evidence.BrokenGPU, host)
			fault.Undated, fault.MaybeUnused = !device.Failed, !device.InUse
			faults = append(faults, fault)
		default:
			notes = append(notes, healthNote{kind: evidence.UnusedGPUInTrouble, gpu: device.GPU})
		}
	}
	for _, port := range f.DownPorts {
		if port.InUse {
			faults = append(faults, evidence.Fault{Kind: evidence.BrokenNode, Nodes: []string{host}, Reason: evidence.PortDown, Name: port.Name})
		} else {
			notes = append(notes, healthNote{kind: evidence.UnusedPortDown, name: port.Name})
		}
	}
	if f.Problem != "" {
		notes = append(notes, healthNote{kind: evidence.GPUsUnread, name: f.Problem})
	}
	return faults, notes
}

func (g gpuFacts) fault(kind evidence.FaultKind, host string) evidence.Fault {
	fault := evidence.Fault{Kind: kind, Nodes: []string{host}, Reason: evidence.GPUInTrouble, GPU: g.GPU}
	// Among ranks that share a GPU, none stands out.
	if g.Ranks.Len() == 1 {
		fault.Ranks = g.Ranks
	}
	return fault
}

// idleGPU finds the one GPU that runs nothing while all others spin, as they do in a collective that it has not
// joined. Usually its rank has not launched the collective. The GPU is at fault only if that rank waits for
// it, and the rank's library shows a collective that the GPU should be running.
func idleGPU(byNode map[string]healthFacts, whole Job) []evidence.Fault {
	var idle *gpuFacts
	var host string
	spinning := 0
	for name, facts := range byNode {
		atWork := facts.ranksAtWork()
		for _, device := range facts.GPUs {
			switch {
			case !device.InUse:
			case device.Busy >= spinningPercent:
				spinning++
			// A rank often holds a context on a GPU beside the one that it works on.
			case !device.Ranks.Empty() && device.Ranks.Minus(atWork).Empty():
			case device.Busy == 0 && idle == nil:
				idle, host = &device, name
			default:
				return nil
			}
		}
	}
	if idle == nil || spinning == 0 {
		return nil
	}
	idle.Trouble = evidence.IdleWhileOthersSpin
	switch {
	case idle.Wait == nil || *idle.Wait == stack.Outside:
		return []evidence.Fault{idle.fault(evidence.Odd, host)}
	case *idle.Wait != stack.Device:
		// Its rank waits for the others on the host, so theirs may be long kernels.
		return nil
	case byNode[host].Stuck && idle.hasQueued(whole, host):
		return []evidence.Fault{idle.fault(evidence.BrokenGPU, host)}
	}
	return []evidence.Fault{idle.fault(evidence.Odd, host)}
}

// ranksAtWork returns the ranks that use a GPU that spins.
func (f healthFacts) ranksAtWork() nodeset.Set {
	var sets []nodeset.Set
	for _, device := range f.GPUs {
		if device.Busy >= spinningPercent {
			sets = append(sets, device.Ranks)
		}
	}
	return nodeset.Union(sets...)
}

// hasQueued reports whether all ranks that may use the GPU have a collective that has not finished.
func (g gpuFacts) hasQueued(whole Job, host string) bool {
	users := g.Ranks
	if users.Empty() {
		users = whole.Layout[host]
	}
	return !users.Empty() && users.Minus(whole.unfinished).Empty()
}
