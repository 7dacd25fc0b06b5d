package argv

import (
	"flag"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"rankwatch.example/rankwatch/launcher/internal/model/job"
)

// TestMain fixes the seed of the property tests, unless -rapid.seed gives another.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

func TestDeliver(t *testing.T) {
	set := Delivery{Set: job.Env{"A": "1"}}
	force := Delivery{Set: job.Env{"A": "1"}, Force: []string{"A"}}
	forced := func(name, value string) Delivery { return Delivery{Set: job.Env{name: value}, Force: []string{name}} }
	unset := Delivery{Unset: []string{"A"}}
	fallback := Delivery{Set: job.Env{"A": "1", "RANKWATCH_FALLBACK": "f"}, Force: []string{"A", "RANKWATCH_FALLBACK"}}
	rankOnly := Delivery{RankOnly: job.Env{"A": "1"}}
	const ompi = "DIALECT=openmpi "
	for _, c := range []struct {
		line     string
		delivery Delivery
		want     string // with the whole environment
		warning  string
	}{
		{"srun -n2 app", set, "A=1 srun -n2 app", ""},
		{"srun --export=NONE app", set, "A=1 srun --export=A app", ""},
		{"srun --export B,C=2 app : --export=ALL b", set, "A=1 srun --export B,C=2,A app : --export=ALL b", ""},
		{"SLURM_EXPORT_ENV=NONE srun app", set, "A=1 SLURM_EXPORT_ENV=A srun app", ""},
		{"env SLURM_EXPORT_ENV=NONE srun app", set, "A=1 SLURM_EXPORT_ENV=A env SLURM_EXPORT_ENV=A srun app", ""},
		{"srun --export=A=0 app", set, "A=1 srun --export=A=0 app", ""},
		{"srun --export=A=0 app", force, "A=1 srun --export=A app", ""},
		{"srun --export=ALL,A=0 app", force, "A=1 srun --export=ALL app", ""},
		{"A=0 srun --export=A app", unset, "srun --export=NONE app", ""},
		{"srun -l --cpu-bind cores app", forced("SLURM_CPU_BIND", "none"), "SLURM_CPU_BIND=none srun -l app", ""},
		{"sh -c 'srun --export=NONE app'", set, "A=1 sh -c 'srun --export=NONE app'", "cannot change \"NONE\""},
		{"srun --container-image=i app", force, "A=1 PYXIS_CONTAINER_ENV=A srun --container-image=i app", ""},
		{"srun --container-image=i --container-env=B app", force, "A=1 srun --container-image=i --container-env=B,A app", ""},
		{"PYXIS_CONTAINER_IMAGE=i PYXIS_CONTAINER_ENV=B srun app", fallback,
			"A=1 PYXIS_CONTAINER_IMAGE=i PYXIS_CONTAINER_ENV=B RANKWATCH_FALLBACK=f srun --container-env=B,A app", ""},
		{"srun --image=i app", fallback, "A=1 RANKWATCH_FALLBACK=f srun --image=i app", ""},

		{ompi + "mpirun -n 1 a : b", rankOnly, "mpirun -x A=1 -n 1 a : -x A=1 b", ""},
		{"DIALECT=intel A=0 mpirun a : b", rankOnly, "A=0 mpirun -genv A 1 a : b", ""},
		{ompi + "mpirun -x A=0 a", rankOnly, "A=1 mpirun -x A a", ""},
		{ompi + envList + "=B mpirun a", rankOnly, "A=1 " + envList + "='B;A' mpirun a", ""},
		{"torchrun t.py", rankOnly, "A=1 torchrun t.py", ""},

		{ompi + "mpirun -n 1 a : -n 1 -x A b : c", set, "A=1 mpirun -x A -n 1 a : -n 1 -x A b : -x A c", ""},
		{ompi + "mpirun -x A=0 a", force, "A=1 mpirun -x A a", ""},
		{ompi + "mpirun -x A a", unset, "mpirun a", ""},
		{ompi + "mpirun --mca btl vader a", forced("OMPI_MCA_btl", "tcp"), "OMPI_MCA_btl=tcp mpirun a", ""},
		{ompi + envList + "='B;A=0' mpirun a", force, "A=1 " + envList + "='B;A' mpirun a", ""},
		{ompi + "mpirun --mca mca_base_env_list B a", set, "A=1 mpirun --mca mca_base_env_list 'B;A' a", ""},
		{ompi + "HOME=/listed mpirun a", set, "A=1 HOME=/listed " + envList + "='SITE=1;A' mpirun a", ""},
		{ompi + "./job.sh", set, "A=1 " + envList + "=A ./job.sh", ""},
		{ompi + "./job-x.sh", set, "A=1 ./job-x.sh", "add -x A"},
		{"mpirun -host a,b app", set, "A=1 mpirun -host a,b app", "cannot tell which MPI"},

		{"flux run -n2 --env=B=2 app", set, "A=1 flux run -n2 --env=B=2 app", ""},
		{"flux run '--env=-*' --env=PATH -n2 app", set, "A=1 flux run '--env=-*' --env=PATH -n2 --env=A app", ""},
		{"flux run --env-remove A -- app", set, "A=1 flux run --env-remove A --env=A -- app", ""},
		{"flux run --env-file=rules --env=A=0 app", set, "A=1 flux run --env-file=rules --env=A=0 app", ""},
		{"flux run --env-file=rules --env=A=0 app", force, "A=1 flux run --env-file=rules --env=A app", ""},

		{"mpiexec -ppn 2 app", set, "A=1 mpiexec -ppn 2 app", ""},
		{"mpiexec -genvnone a : b", set, "A=1 mpiexec -genv A 1 -genvnone a : b", ""},
		{"mpiexec -genv A 0 a : -env A=0 b", force, "A=1 mpiexec a : b", ""},
		{"DIALECT=intel mpiexec a : -envnone b", set, "A=1 mpiexec -genv A 1 a : -env A 1 -envnone b", ""},
		{"DIALECT=pals mpiexec --envnone a", set, "A=1 mpiexec --env A=1 --envnone a", ""},
		{"mpirun_rsh -np 2 a b B=2 app", forced("A", "x;y"), `A='x;y' mpirun_rsh -np 2 a b B=2 "A='x;y'" app`, ""},
		{"A=1 mpirun_rsh -np 1 a app", Delivery{Forward: []string{"A", "B"}}, "A=1 mpirun_rsh -np 1 a A=1 app", ""},
		{"A=1 mpirun_rsh -np 1 a A=0 app", Delivery{Forward: []string{"A"}}, "A=1 mpirun_rsh -np 1 a A=0 app", ""},
		{"A=1 srun --export=NONE app", Delivery{Forward: []string{"A"}}, "A=1 srun --export=A app", ""},
		{"mpirun_rsh -np 2 -hostfile h A=0 app", force, "A=1 mpirun_rsh -np 2 -hostfile h A=1 app", ""},

		{"srun env A=0 B=2 app", force, "A=1 srun env B=2 app", ""},
		{"srun env -i app", set, "A=1 srun env -i A=1 app", ""},
		{"srun sh -c 'export A=0; app'", force, "A=1 srun sh -c 'export A=0; app'", "A is set in a shell string"},
		{"srun apptainer exec i app", set, "A=1 srun apptainer exec i app", ""},
		{"srun --export=NONE apptainer exec -e i app", set, "A=1 APPTAINERENV_A=1 srun --export=A,APPTAINERENV_A apptainer exec -e i app", ""},
		{"apptainer exec i app", forced("A", "$(x)"), "A='$(x)' apptainer exec i app", ""},
		{"apptainer exec -e i app", forced("A", `x\`), `A='x\' apptainer exec -e i app`, "add --no-eval"},
		{"apptainer exec -e --no-eval i app", forced("A", "`x`"), "A='`x`' APPTAINERENV_A='`x`' apptainer exec -e --no-eval i app", ""},
		{"singularity run --env A=0,B=2 i", force, "A=1 APPTAINERENV_A=1 SINGULARITYENV_A=1 singularity run --env B=2 i", ""},
		{ompi + "docker run --rm i mpirun app", set, "A=1 docker run -e A --rm i mpirun -x A app", ""},
		{"docker run i app", forced("PYTHONPATH", "/x"), "PYTHONPATH=/x docker run i app", "the image's own"},
		{"deepspeed t.py", set, "A=1 deepspeed t.py", ""},
		{"HOME=/h deepspeed -H slots.txt t.py", force, "A=1 HOME=/h DS_ENV_FILE='MINE=1|A=1|' deepspeed -H slots.txt t.py", ""},
		{"deepspeed -H slots.txt t.py", forced("A", ""), "A= DS_ENV_FILE='A=|' deepspeed -H slots.txt t.py", ""},
	} {
		got, want := parse(t, c.line).Deliver(c.delivery), parse(t, c.want)
		if diff := cmp.Diff(want.args, got.Args) + cmp.Diff(want.context.Env, got.Env); diff != "" {
			t.Errorf("%s\n%s", c.line, diff)
		}
		if warnings := strings.Join(got.Warnings, "\n"); !strings.Contains(warnings, c.warning) || c.warning == "" && warnings != "" {
			t.Errorf("%s\nwarns %q, want %q", c.line, warnings, c.warning)
		}
	}
}

func TestExclude(t *testing.T) {
	// An empty result means that the job cannot do without the hosts.
	for line, want := range map[string]string{
		"srun -N2 app":                             "srun --exclude=n2,b -N2 app",
		"srun -x n9 app":                           "srun -x n9,n2,b app",
		"srun -w 'n[1-2]' app":                     "",
		threeNodes + "srun -N2 app":                "srun --exclude=n2,b -N2 app",
		threeNodes + "srun -N3 app":                "",
		threeNodes + "srun -n2 app":                "",
		"MASTER_ADDR=n2 srun -N2 app":              "",
		"srun -N2 torchrun --rdzv-endpoint n2:1 t": "",
		"mpirun -np 4 -H a:2,b:2,c:2 app":          "mpirun -np 4 -H a:2,c:2 app",
		"mpirun -np 6 -H a:2,b:2,c:2 app":          "",
		"mpirun -H a:2,b:2,c:2 app":                "",
		"mpirun -np 8 --hostfile slots.txt app":    "mpirun -np 8 --hostfile 'a slots=4|c slots=4|' app",
		"mpiexec -n 4 -ppn 2 -hosts a,b.x,c app":   "mpiexec -n 4 -ppn 2 -hosts a,c app",
		"mpiexec -n 6 -ppn 2 -hosts a,b,c app":     "",
		"torchrun t.py":                            "",
	} {
		launch := parse(t, line)
		got, wantArgs := launch.Deliver(Delivery{Exclude: []string{"n2", "b"}}), launch.args
		if want != "" {
			wantArgs = split(t, want)
		}
		if got.Excluded != (want != "") || !slices.Equal(got.Args, wantArgs) {
			t.Errorf("%s: excluded is %v with %q, want %q", line, got.Excluded, got.Args, want)
		}
	}
}

// anyWords draws from all that the tables know, and from arbitrary text.
func anyWords() *rapid.Generator[[]string] {
	names := slices.Sorted(maps.Keys(commands()))
	var options []string
	for _, table := range []string{Srun, OpenMPI, Intel, PALS, MpirunRsh, Torchrun, DeepSpeed, "apptainer", "env", "shell", "python"} {
		for _, option := range slices.Sorted(maps.Keys(toolNamed(table).roles)) {
			options = append(options, "-"+option, "--"+option, "--"+option+"=")
		}
	}
	values := []string{":", "--", "-", "", "2", "a,b", "B=0", "NONE", "exec", "./app", "slots.txt", "apps.txt", "./loop.sh", "mca_base_env_list", `x "$@" >f`}
	return rapid.SliceOfN(rapid.OneOf(rapid.SampledFrom(names), rapid.SampledFrom(options), rapid.SampledFrom(values), rapid.String()), 0, 10)
}

var launcherNames = []string{"srun", "mpirun", "mpirun.openmpi", "mpiexec.hydra", "mpirun_rsh", "torchrun", "deepspeed", "env", "bash"}

func TestAnyLinePassesUntouched(t *testing.T) {
	words, context := anyWords(), parse(t, "app").context
	rapid.Check(t, func(t *rapid.T) {
		args := append([]string{rapid.SampledFrom(launcherNames).Draw(t, "launcher")}, words.Draw(t, "words")...)
		launch := Parse(slices.Clone(args), context)
		if got := launch.Deliver(Delivery{}).Args; !slices.Equal(got, args) {
			t.Fatalf("an empty delivery gives %q", got)
		}
		// With a new variable, words are only added or extended.
		rest := launch.Deliver(Delivery{Set: job.Env{"FRESH": "1"}}).Args
		for _, arg := range args {
			at := slices.IndexFunc(rest, func(got string) bool {
				return got == arg || got != "FRESH" && got != "FRESH=1" && strings.HasSuffix(got, "FRESH")
			})
			if at < 0 {
				t.Fatalf("%q is lost", arg)
			}
			rest = rest[at+1:]
		}
		launch.Deliver(Delivery{Set: job.Env{"B": "1"}, Force: []string{"B"}, Unset: []string{"a"}, Arguments: []string{"a b"}, Exclude: []string{"a"}})
		if !slices.Equal(launch.args, args) {
			t.Fatalf("delivering changed the launch to %q", launch.args)
		}
	})
}

func TestProgramArgumentsAreNeverEdited(t *testing.T) {
	words := anyWords()
	rapid.Check(t, func(rt *rapid.T) {
		start := rapid.SampledFrom([]string{
			"srun --export=A=0 -o f", "mpirun -x A=0", "mpiexec -genvnone", "mpirun_rsh -np 1 a", "torchrun", "docker run i",
		}).Draw(rt, "start")
		own := append([]string{"./app"}, slices.DeleteFunc(words.Draw(rt, "words"), func(w string) bool { return w == ":" })...)
		got := Parse(append(split(t, start), own...), Context{}).Deliver(Delivery{
			Set: job.Env{"A": "1", "B": "1"}, Force: []string{"A", "B"}, Exclude: []string{"a"},
		}).Args
		if !slices.Equal(got[len(got)-len(own):], own) {
			rt.Fatalf("got %q", got)
		}
	})
}
