package e2e

import (
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/testkit/rig"
)

func TestRunsAreFoundFromAnyFolder(t *testing.T) {
	t.Parallel()
	s := rig.Local(t)
	s.Run("rankwatch", "runs").Exits(0).Says("no runs are recorded")
	s.Shell(`for task in 1 2 3; do
		mkdir $task
		(cd $task; SLURM_JOB_ID=1$task SLURM_ARRAY_JOB_ID=5 SLURM_ARRAY_TASK_ID=$task rankwatch run sh -c "exit $task") &
	done; wait; rankwatch run true; rm -r 3`).Exits(0)

	var list struct {
		Schema int
		Runs   []map[string]any
	}
	s.Shell("cd / && rankwatch runs --json").Exits(0).Decode(&list)
	equal(t, "schema and runs", []any{list.Schema, len(list.Runs)}, "[1 2]")
	equal(t, "a run", []any{list.Runs[0]["outcome"], list.Runs[0]["suspect_nodes"], len(list.Runs[0])}, "[failed [] 7]")
	s.Run("rankwatch", "runs").Exits(0).Says(`5_2 .* failed .* /.*/2/rankwatch-runs/`, "not shown: 1 run whose folder is gone")

	for _, id := range []string{"5_2", "12", "12.0"} {
		s.Run("rankwatch", "report", "--format", "json", "--job", id).Exits(0).Says(`^  "exit_code": 2,`).Lacks("^rankwatch:")
	}
	s.Run("rankwatch", "report", "--job", "5").Exits(0).Says("job 5 has 2 runs; showing the latest")
	s.Run("rankwatch", "report", "--job", "5_3").Exits(125).Says("no run of job 5_3 is recorded, or its folder is gone")
	s.Shell("rm -r .state; cd 1; rankwatch report --format json --job 5_1").Exits(0).Says(`^  "exit_code": 1,`)

	s.Shell(`for run in a b; do rankwatch run --run-dir $run false; sed -i 's/"suspect_nodes": \[\]/"suspect_nodes": ["n7", "'$run'"]/' $run/run.json; done`).Exits(0)
	s.Run("rankwatch", "runs").Exits(0).Says("^suspect more than once: n7, in 2 runs$")
}

func TestRunsThatEndAtOnceAreAllListed(t *testing.T) {
	s := rig.Local(t)
	s.Shell(`for job in $(seq 30); do SLURM_JOB_ID=$job rankwatch run false & done; wait`).Exits(0)
	var list struct{ Runs []map[string]any }
	s.Run("rankwatch", "runs", "--json").Exits(0).Decode(&list)
	equal(t, "runs", len(list.Runs), 30)
}
