package observe

import (
	"context"
	"fmt"
	"path"
	"slices"
	"syscall"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/cluster"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/node/agent"
	"rankwatch.example/rankwatch/launcher/internal/node/ranks"
)

const (
	// Grace is how long ranks get between SIGTERM and SIGKILL.
	Grace = 10 * time.Second
	// killTimeout is how long a process may take to die; freeing GPU memory is slow.
	killTimeout     = 30 * time.Second
	launcherTimeout = 5 * time.Second
	firstPoll       = 20 * time.Millisecond
)

// Survivors are nodes on which the job may still run.
type Survivors struct {
	// Unkillable have processes that outlived SIGKILL; Silent did not say.
	Unkillable, Silent []string
}

// Err says why another attempt would not be safe, or is nil.
func (s Survivors) Err() error {
	switch {
	case len(s.Unkillable) > 0:
		return fmt.Errorf("processes on %s outlived SIGKILL; report that to the administrators", nodeset.CompressHosts(s.Unkillable))
	case len(s.Silent) > 0:
		return fmt.Errorf("could not confirm that the ranks on %s have ended; look there yourself", nodeset.CompressHosts(s.Silent))
	}
	return nil
}

// End ends the job, gently and then by force. exited is closed when the launcher has gone.
func (j *Job) End(ctx context.Context, exited <-chan struct{}) Survivors {
	place, deadline := j.Locate(ctx), time.Now().Add(Grace)
	j.terminate(ctx, proc.Own(), j.target.Launcher, place)
	// A stopped rank takes no notice of SIGTERM.
	j.signal(ctx, place.Nodes, syscall.SIGCONT, true)
	if !await(exited, time.Until(deadline)) {
		if len(place.Steps) > 0 {
			_ = place.Scheduler.Signal(ctx, syscall.SIGKILL, place.Steps)
		}
		j.signal(ctx, place.Nodes, syscall.SIGKILL, true)
		if !await(exited, launcherTimeout) {
			// Only the launcher would have given these back.
			place.cancelOwned(ctx)
			_ = j.target.Launcher.Signal(syscall.SIGKILL)
		}
	}
	// A launcher without steps may only have been showing its job's output.
	if len(place.Steps) == 0 {
		place.cancelOwned(ctx)
	}
	return j.clear(ctx, place, time.Until(deadline))
}

func (p Place) cancelOwned(ctx context.Context) {
	for _, owned := range p.Owned {
		_ = p.Scheduler.Cancel(ctx, owned)
	}
}

// EndRanks kills the ranks and leaves their launcher alone, so that it starts others. They get no
// SIGTERM first: a rank that answers it with status 0 would have the launcher report a success.
func (j *Job) EndRanks(ctx context.Context) {
	place := j.Locate(ctx)
	request := j.request()
	request.Signal = &agent.Signal{Number: syscall.SIGKILL, RanksOnly: true}
	j.pool.Ask(ctx, place.Nodes, request, Grace)
}

func await(event <-chan struct{}, timeout time.Duration) bool {
	select {
	case <-event:
		return true
	case <-time.After(timeout):
		return false
	}
}

// terminate asks a launcher to end. srun answers SIGTERM by killing its ranks
// outright, and a script does not pass it on.
func (j *Job) terminate(ctx context.Context, table proc.Table, process proc.Process, place Place) {
	steps := slices.DeleteFunc(slices.Clone(place.Steps), func(s cluster.Step) bool { return s.LauncherPID != process.PID })
	if len(steps) > 0 && place.Scheduler.Signal(ctx, syscall.SIGTERM, steps) == nil {
		return
	}
	program := proc.Executable(process.PID)
	_ = process.Signal(syscall.SIGTERM)
	_ = process.Signal(syscall.SIGCONT)
	if ranks.IsWrapper(path.Base(program)) {
		for _, child := range table.Children(process.PID) {
			j.terminate(ctx, table, child, place)
		}
	}
}

// Clear ends what a launcher that has exited left behind, on any node.
func (j *Job) Clear(ctx context.Context, env job.Env) Survivors {
	return j.clear(ctx, j.lastPlace(ctx, env), Grace)
}

// lastPlace is where a launch that has ended ran or, if that was never seen, could have run.
func (j *Job) lastPlace(ctx context.Context, env job.Env) Place {
	if len(j.place.Nodes) > 1 {
		return j.place
	}
	place := Available(ctx, j.launch, env)
	place.addHere()
	return place
}

// lasting returns the nodes that can be asked once the launcher has ended. The way to those of its own jobs
// ends with it. Unless the job around the launcher holds them too, they are the scheduler's to clean.
func (j *Job) lasting(ctx context.Context, place Place) []cluster.Node {
	routeTo := map[string]cluster.Route{}
	if len(place.Owned) > 0 && j.allocation.JobID != "" {
		around, _ := j.allocation.Scheduler.Jobs(ctx, j.allocation.JobID)
		for _, held := range around {
			for _, host := range held.Hosts {
				routeTo[host] = held.Route
			}
		}
	}
	var nodes []cluster.Node
	for _, node := range place.Nodes {
		goes := !node.Local() && slices.ContainsFunc(place.Owned, func(owned cluster.Job) bool {
			return owned.Route.Traits().Key == node.Route.Traits().Key
		})
		switch {
		case !goes:
			nodes = append(nodes, node)
		case routeTo[node.Name] != nil:
			nodes = append(nodes, cluster.Node{Name: node.Name, Route: routeTo[node.Name]})
		}
	}
	return nodes
}

// ClearHere is Clear for this machine alone.
func (j *Job) ClearHere(grace time.Duration) {
	j.clear(context.Background(), Place{Nodes: []cluster.Node{Here()}}, grace)
}

func (j *Job) clear(ctx context.Context, place Place, grace time.Duration) Survivors {
	nodes := j.lasting(ctx, place)
	var survivors Survivors
	start, signal := time.Now(), syscall.SIGTERM
	for poll := firstPoll; len(nodes) > 0; poll = min(2*poll, time.Second) {
		var silent []string
		nodes, silent = j.signal(ctx, nodes, signal, false)
		survivors.Silent = append(survivors.Silent, slices.DeleteFunc(silent, func(name string) bool { return !j.held[name] })...)
		if len(nodes) > 0 && (time.Since(start) > max(grace, 0)+killTimeout || !pause(ctx, poll)) {
			for _, node := range nodes {
				survivors.Unkillable = append(survivors.Unkillable, node.Name)
			}
			return survivors
		}
		signal = 0
		if time.Since(start) > grace {
			signal = syscall.SIGKILL
		}
	}
	if len(place.Steps) > 0 && len(place.Owned) == 0 && j.stepsEnd(ctx, place, len(survivors.Silent) == 0) {
		survivors.Silent = nil
	}
	return survivors
}

// stepsEnd reports whether the scheduler has ended the job's steps, and hurries it if not.
func (j *Job) stepsEnd(ctx context.Context, place Place, patient bool) bool {
	for poll := 100 * time.Millisecond; ; poll *= 2 {
		steps, err := stepsOf(ctx, place.Scheduler, place.Jobs)
		steps = slices.DeleteFunc(steps, func(s cluster.Step) bool { return !slices.Contains(j.target.Steps, s.ID()) })
		if err != nil || len(steps) == 0 {
			return err == nil
		}
		_ = place.Scheduler.Signal(ctx, syscall.SIGKILL, steps)
		if poll > 4*time.Second || !patient || !pause(ctx, poll) {
			return false
		}
	}
}

// signal returns the nodes on which the job had processes, and those that did
// not answer. This machine needs no agent, so that it is never among the latter.
// A signal of 0 only looks.
func (j *Job) signal(ctx context.Context, nodes []cluster.Node, signal syscall.Signal, ranksOnly bool) (occupied []cluster.Node, silent []string) {
	request := j.request()
	if signal != 0 {
		request.Signal = &agent.Signal{Number: signal, RanksOnly: ranksOnly}
	}
	replies := map[string]agent.Reply{}
	if remote := slices.DeleteFunc(slices.Clone(nodes), cluster.Node.Local); len(remote) > 0 {
		replies, _ = j.pool.Ask(ctx, remote, request, Grace)
	}
	for _, node := range nodes {
		reply, answered := replies[node.Name]
		if node.Local() {
			reply, answered = new(agent.Agent).Answer(ctx, request), true
		}
		if !answered {
			silent = append(silent, node.Name)
		} else if reply.Members > 0 {
			occupied = append(occupied, node)
		}
	}
	return occupied, silent
}
