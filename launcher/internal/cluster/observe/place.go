package observe

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/cluster"
	"rankwatch.example/rankwatch/launcher/internal/cluster/fanout"
	"rankwatch.example/rankwatch/launcher/internal/cluster/schedulers"
	"rankwatch.example/rankwatch/launcher/internal/cluster/ssh"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/node/agent"
	"rankwatch.example/rankwatch/launcher/internal/node/network"
	"rankwatch.example/rankwatch/launcher/internal/plan/argv"
)

// Place is where a job runs.
type Place struct {
	Nodes []cluster.Node
	// Scheduler is the one that Jobs and Steps belong to.
	Scheduler cluster.Scheduler
	Jobs      []cluster.Job
	Steps     []cluster.Step
	// Owned are the allocations that the job's own launcher made.
	Owned []cluster.Job
	// Waiting is set while the scheduler has yet to start what the launcher asked for.
	Waiting bool
	// Problem is why the scheduler could not say.
	Problem error

	// submitted is set if the scheduler started the ranks, or the launcher's daemons.
	submitted bool
	named     map[string]bool
}

// End returns when the first of the allocations ends, or zero.
func (p Place) End() time.Time {
	var end time.Time
	for _, j := range p.Jobs {
		if !j.End.IsZero() && (end.IsZero() || j.End.Before(end)) {
			end = j.End
		}
	}
	return end
}

// Here is this machine, under the scheduler's name for it if it has one.
func Here() cluster.Node {
	return cluster.Node{Name: cmp.Or(schedulers.Current(job.ParseEnv(os.Environ())).Node, cluster.Hostname())}
}

// RunsHere reports whether this machine is one of a launch's nodes, as far as that shows without asking.
func RunsHere(launch argv.Launch, env job.Env) bool {
	current := schedulers.Current(env)
	if current.JobID != "" || launch.Allocates() {
		return current.Node != ""
	}
	return len(launch.Hosts) == 0 || slices.Contains(launch.Hosts, Here().Name)
}

// add takes the first way to each node, and needs none to this machine.
func (p *Place) add(route cluster.Route, hosts ...string) {
	if p.named == nil {
		p.named = map[string]bool{}
	}
	here, hostname := Here(), cluster.Hostname()
	for _, host := range hosts {
		node := cluster.Node{Name: host, Route: route}
		if host == here.Name || host == "localhost" || host == "127.0.0.1" || cluster.ShortName(host) == hostname {
			node = here
		}
		if !p.named[node.Name] && node.Name != "" && !strings.ContainsAny(node.Name, " ,\t\n") {
			p.named[node.Name], p.Nodes = true, append(p.Nodes, node)
		}
	}
}

func (p *Place) addHere() { p.add(nil, Here().Name) }

func (p *Place) addJobs(jobs []cluster.Job) {
	for _, j := range jobs {
		p.add(j.Route, j.Hosts...)
	}
}

func (p *Place) addSteps(jobs []cluster.Job, steps []cluster.Step) {
	for _, j := range jobs {
		for _, step := range steps {
			if step.Job == j.ID {
				p.add(j.Route, step.Hosts...)
			}
		}
	}
}

func stepsOf(ctx context.Context, scheduler cluster.Scheduler, jobs []cluster.Job) ([]cluster.Step, error) {
	var all []cluster.Step
	for _, j := range jobs {
		steps, err := scheduler.Steps(ctx, j)
		if err != nil {
			return nil, err
		}
		all = append(all, steps...)
	}
	return all, nil
}

// Available returns the nodes that a launch can use, before it starts or after
// it has ended: those of the allocation, or those that it names.
func Available(ctx context.Context, launch argv.Launch, env job.Env) Place {
	return available(ctx, launch, schedulers.Current(env))
}

func available(ctx context.Context, launch argv.Launch, current cluster.Allocation) Place {
	place := Place{Scheduler: current.Scheduler}
	if id := cmp.Or(launch.JobID, current.JobID); id != "" {
		place.Jobs, place.Problem = current.Scheduler.Jobs(ctx, id)
		place.addJobs(place.Jobs)
	} else if launch.RemoteShell != nil {
		place.add(ssh.Route(launch.RemoteShell), launch.Hosts...)
	}
	if len(place.Nodes) == 0 && !launch.Allocates() {
		place.addHere()
	}
	return place
}

// Remote leaves out this machine.
func (p Place) Remote() Place {
	return Place{Nodes: slices.DeleteFunc(slices.Clone(p.Nodes), cluster.Node.Local), Scheduler: p.Scheduler}
}

// Network returns that of the first of the nodes, or of this machine if it is one of them.
func (p Place) Network(ctx context.Context, pool *fanout.Pool) job.Network {
	if len(p.Nodes) == 0 {
		return job.Network{}
	}
	if slices.ContainsFunc(p.Nodes, cluster.Node.Local) {
		return network.Read("/sys")
	}
	replies, _ := pool.Ask(ctx, p.Nodes[:1], agent.Request{Survey: &agent.Survey{}}, Grace)
	return replies[p.Nodes[0].Name].Network
}
