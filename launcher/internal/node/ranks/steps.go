package ranks

import (
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
)

// StepStage is how far a node has got with a scheduler's step.
type StepStage int

// The stages.
const (
	// StepOver is that of a step with no daemon on the node.
	StepOver StepStage = iota
	// StepPresent has a daemon, which may be preparing its tasks or running them.
	StepPresent
	// StepSettingUp has a task that has yet to become the program.
	StepSettingUp
)

// Steps returns the stage of each step that has a daemon among the processes, by JOB.STEP. The daemons
// belong to root, so the table must hold all users' processes. Where those are hidden, it returns none.
func Steps(table proc.Table, args func(pid int) []string) map[string]StepStage {
	stepOf := map[int]string{}
	for pid, process := range table.ByPID {
		if !strings.HasPrefix(rules().StepDaemon, process.Name) {
			continue
		}
		if step, found := stepOfDaemon(args(pid)); found {
			stepOf[pid] = step
		}
	}
	stages := map[string]StepStage{}
	for pid, step := range stepOf {
		stages[step] = max(stages[step], StepPresent)
		if stepOf[table.ByPID[pid].Parent] == step {
			stages[step] = StepSettingUp
		}
	}
	return stages
}

// stepOfDaemon reads JOB.STEP from the title of a step's daemon.
func stepOfDaemon(args []string) (step string, found bool) {
	opening, closing, _ := strings.Cut(rules().StepDaemon, "*")
	rest, found := strings.CutPrefix(strings.Join(args, " "), opening)
	step, _, _ = strings.Cut(rest, closing)
	return step, found
}
