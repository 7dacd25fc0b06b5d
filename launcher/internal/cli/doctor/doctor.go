// Package doctor checks whether rankwatch, and jobs, will work on the nodes.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/base/executable"
	"rankwatch.example/rankwatch/launcher/internal/cluster"
	"rankwatch.example/rankwatch/launcher/internal/cluster/fanout"
	"rankwatch.example/rankwatch/launcher/internal/cluster/observe"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/node/agent"
	"rankwatch.example/rankwatch/launcher/internal/plan/argv"
	"rankwatch.example/rankwatch/launcher/internal/plan/detect"
	"rankwatch.example/rankwatch/launcher/internal/plan/lint"
	"rankwatch.example/rankwatch/launcher/internal/report/phrase"
)

const answerTimeout = 30 * time.Second

var launchers = []string{"srun", "mpirun", "mpiexec", "mpirun_rsh", "torchrun"}

// Result is a check, with the nodes on which it came out so.
type Result struct {
	agent.Check
	Hosts string
}

// Failed reports whether the result stands in the way of jobs or of dumps.
func (r Result) Failed() bool { return r.Fix != "" && !r.Optional }

// Lines describes the result, and its fix.
func (r Result) Lines() []string {
	mark := "ok"
	if r.Failed() {
		mark = "FAIL"
	} else if r.Fix != "" {
		mark = "note"
	}
	line := fmt.Sprintf("%-4s  %-13s  %s", mark, r.Name, r.Found)
	if r.Hosts != "" {
		line += " (" + r.Hosts + ")"
	}
	if r.Fix == "" {
		return []string{line}
	}
	return []string{line, fmt.Sprintf("%21s%s", "", "fix: "+r.Fix)}
}

// Examine checks the launchers of this machine, and the nodes of the allocation or else this one.
func Examine(ctx context.Context, env job.Env) []Result {
	results, facts := examineLaunchers(env)
	pool := fanout.NewPool()
	defer pool.Close()
	place := observe.Available(ctx, argv.Launch{}, env)
	if place.Problem != nil {
		results = append(results, Result{Check: agent.Check{
			Name: place.Scheduler.Name(), Found: place.Problem.Error(),
			Fix: "check the controller with " + place.Scheduler.Help().Ping + "; dumps need it to reach other nodes",
		}})
	} else if len(place.Jobs) == 0 && canAllocate(place.Scheduler) {
		results = append(results, Result{Check: agent.Check{
			Name: "nodes", Found: "only this machine was checked", Optional: true,
			Fix: "for compute nodes, run " + place.Scheduler.Help().Allocate + " rankwatch doctor",
		}})
	}
	request := agent.Request{Checkup: true, Survey: &agent.Survey{}, Tools: observe.Tools()}
	replies, failures := pool.Ask(ctx, place.Nodes, request, answerTimeout)
	hidden := slices.DeleteFunc(slices.Clone(place.Nodes), func(node cluster.Node) bool {
		return !slices.ContainsFunc(replies[node.Name].Checks, func(check agent.Check) bool { return check.GPUsHidden })
	})
	maps.Copy(replies, observe.AskWithGPUs(ctx, pool, hidden, request))
	hosts := map[agent.Check][]string{}
	var order []agent.Check
	note := func(check agent.Check, host string) {
		if hosts[check] == nil {
			order = append(order, check)
		}
		hosts[check] = append(hosts[check], host)
	}
	for _, host := range slices.Sorted(maps.Keys(replies)) {
		for _, check := range replies[host].Checks {
			if check.GPU.Trouble != "" {
				check.Found = phrase.TroubledGPU(check.GPU)
			}
			note(check, host)
		}
		facts.Network = replies[host].Network
		for _, mistake := range lint.Mistakes(env, facts) {
			note(agent.Check{Name: "variables", Found: mistake.Found, Fix: cmp.Or(mistake.Fix, "correct or unset it"), Optional: true}, host)
		}
	}
	for _, host := range slices.Sorted(maps.Keys(failures)) {
		note(agent.Check{Name: "node", Found: failures[host].Reason, Fix: "leave it out of your jobs, and tell the administrators"}, host)
	}
	for _, check := range order {
		results = append(results, Result{check, nodeset.CompressHosts(hosts[check])})
	}
	return results
}

// canAllocate reports whether the command that makes an allocation is installed.
func canAllocate(scheduler cluster.Scheduler) bool {
	command, _, _ := strings.Cut(scheduler.Help().Allocate, " ")
	_, err := executable.Find(command)
	return command != "" && err == nil
}

func examineLaunchers(env job.Env) ([]Result, job.Facts) {
	var results []Result
	facts := job.Facts{Env: env}
	for _, name := range launchers {
		path, err := executable.Find(name)
		if err != nil {
			continue
		}
		found := path
		for _, library := range detect.Inspect([]string{path, "true"}, env, "").Libraries {
			found, facts.Libraries = found+", "+library.String(), detect.Merge(facts.Libraries, []job.Library{library})
		}
		results = append(results, Result{Check: agent.Check{Name: name, Found: found}})
	}
	if len(results) == 0 {
		results = []Result{{Check: agent.Check{
			Name: "launchers", Found: "none of " + strings.Join(launchers, ", ") + " is on PATH", Fix: "load your MPI's module, or activate your Python environment",
		}}}
	}
	return results, facts
}
