package profile

import (
	"io/fs"
	"slices"
	"strings"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/profiles"
)

// Every generation of every library.
var generations = strings.Fields(`nccl@2.9.9 nccl@2.27.3 rccl@2.20.5 nvshmem@3.4.5 pytorch@2.13.0 openmpi@4.1.4
	openmpi@5.0.11 mpich@3.3 mpich@4.0.2 mpich@5.0.2 mvapich@1.2 mvapich@2.3.7 mvapich@3.0 mvapich@4.1 mvapich
	intelmpi@5.1 intelmpi@2018.4 intelmpi@2021.17 intelmpi cray-mpich@8.1 ucx@1.22 libfabric@2.6`)

// A launch reads the built-in files unchecked, so they are checked here as a user's would be.
func TestBuiltInFilesAreValid(t *testing.T) {
	paths, _ := fs.Glob(profiles.FS(), libraryFile("*"))
	paths = append(paths, cureFiles()...)
	expect(t, "number of files", len(paths), len(builtInFiles()))
	var files []File
	for _, path := range paths {
		data, _ := fs.ReadFile(profiles.FS(), path)
		files = append(files, File{Name: path, Data: data})
	}
	asUsers, err := Load(files)
	if err != nil {
		t.Fatal(err)
	}
	expect(t, "profiles, of which none may be defined twice", len(load(t).All()), len(asUsers.users))
	expect(t, "profiles in the index", len(builtInIndex()), len(asUsers.users))
	// Another library parses them for a launch, and it must find the same profiles in the same order.
	var atLaunch []*Profile
	for _, path := range paths {
		atLaunch = append(atLaunch, load(t).builtIn(path)...)
	}
	for i, built := range atLaunch {
		expect(t, "profile "+built.Name, built.TOML(), asUsers.users[i].TOML())
	}
}

func TestBuiltInProfilesExplainThemselves(t *testing.T) {
	c := load(t)
	for _, p := range c.All() {
		sets := len(c.resolve(&p, situation{Facts: job.Facts{Network: roce}}).env) > 0
		if p.Description == "" || sets && (p.Cost == "" || p.definition.Source == "") {
			t.Errorf("%s lacks a description, a cost or a source", p.Name)
		}
		for _, pattern := range p.definition.Forbids {
			if !slices.ContainsFunc(sortedKeys(builtInIndex()), text.Globs{pattern}.Match) {
				t.Errorf("%s forbids %s, which matches nothing", p.Name, pattern)
			}
		}
	}
}

func TestBuiltInProfilesNameRealSignatures(t *testing.T) {
	paths, _ := fs.Glob(profiles.FS(), "signatures/*.toml")
	var all strings.Builder
	for _, path := range paths {
		data, _ := fs.ReadFile(profiles.FS(), path)
		all.Write(data)
	}
	for _, p := range load(t).All() {
		if p.definition.Helps == nil {
			continue
		}
		for _, name := range slices.Concat(p.definition.Helps.Signatures, p.definition.Helps.Hints) {
			expect(t, p.Name+"'s signature "+name+" exists", strings.Contains(all.String(), "[signature."+name+"]"), true)
		}
	}
}

func TestEveryBuiltInFallbackCanBeReached(t *testing.T) {
	c := load(t)
	reached := map[string]bool{}
	for _, library := range generations {
		for _, network := range []job.Network{ethernet, infiniband, roce} {
			for _, nodes := range []job.Count{1, 2, 8} {
				facts := factsOf(library, nodes, network)
				facts.Launcher, facts.Env = "srun", job.Env{"NCCL_SOCKET_IFNAME": "bond7", "GLOO_SOCKET_IFNAME": "bond7"}
				evidence := Evidence{Calls: []string{"MPI_Send"}, Frames: []string{"fi_cq_read", "ucp_worker_progress"}, Signatures: []string{"pmi-missing"}}
				evidence.Loaded = []string{"libucp.so.0", "libfabric.so.1", "nvshmem_bootstrap_uid.so.3"}
				for _, evidence.Class = range job.Curable {
					for _, rung := range c.Ladder(facts, planOf(t, c, facts), evidence, nil, 100) {
						reached[rung.Name] = true
					}
				}
			}
		}
	}
	for _, p := range c.All() {
		if helps := p.definition.Helps; helps != nil && len(helps.Signatures)+len(helps.Hints)+len(helps.Frames) == 0 && !reached[p.Name] {
			t.Errorf("no job is offered %s", p.Name)
		}
	}
}

func TestDefaultsAreFreeBesidesTheTwoScaleRules(t *testing.T) {
	c := load(t)
	for _, library := range generations {
		for _, nodes := range []job.Count{0, 1, 7, 8, 15, 16} {
			want := ""
			name, _, _ := strings.Cut(library, "@")
			switch {
			case name == "nccl" || name == "rccl" || name == "nvshmem":
				want = "NCCL_DEBUG=WARN"
			case library == "mvapich@1.2" && nodes == 16:
				want = "VIADEV_USE_SHMEM_COLL=0"
			case (library == "intelmpi@2018.4" || library == "intelmpi@5.1") && nodes >= 8:
				want = "I_MPI_DAPL_UD=on"
			}
			plan := planOf(t, c, factsOf(library, nodes, job.Network{}))
			expect(t, library+" on "+nodes.String()+" nodes", written(plan.Env), want)
			expect(t, library+" needs a look at a node before it starts", plan.NeedsNetwork, false)
		}
	}
}

func TestScaleRulesCanBeTurnedOff(t *testing.T) {
	c := load(t, "[profile.mvapich1-large-jobs]\nenabled = false\n[profile.intelmpi2018-large-jobs]\nenabled = false")
	for _, library := range []string{"mvapich@1.0", "intelmpi@2018.4"} {
		expect(t, library, written(planOf(t, c, factsOf(library, 16, infiniband)).Env), "")
	}
}

func TestRequireIB(t *testing.T) {
	c := load(t)
	for libraries, want := range map[string]string{
		"pytorch nccl":               "NCCL_DEBUG=WARN NCCL_NET=IB",
		"openmpi@5.0 ucx":            "OMPI_MCA_pml=ucx UCX_TLS=^tcp",
		"mpich@5.0":                  "FI_PROVIDER=^tcp,sockets,udp,net UCX_TLS=^tcp",
		"intelmpi@2018.4":            "I_MPI_FALLBACK=0",
		"intelmpi@2021.17 libfabric": "FI_PROVIDER=mlx UCX_TLS=^tcp",
	} {
		facts := factsOf(libraries, 4, infiniband)
		plan := planOf(t, c, facts, "require-ib")
		expect(t, libraries, written(plan.Env), want)
		for _, rung := range c.Ladder(facts, plan, Evidence{}, nil, 100) {
			if rung.Cost == "severe" {
				t.Errorf("%s is offered %s, which leaves InfiniBand", libraries, rung.Name)
			}
		}
	}
	warnings := planOf(t, c, job.Facts{}, "require-ib").Warnings
	expect(t, "a warning with no library", strings.Contains(strings.Join(warnings, ""), "--library"), true)
}

func BenchmarkLoadAndPlan(b *testing.B) {
	facts := factsOf("openmpi@5.0.11 ucx libfabric", 8, job.Network{})
	for b.Loop() {
		planOf(b, load(b), facts)
	}
}
