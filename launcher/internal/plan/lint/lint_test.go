package lint

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"
	"github.com/google/go-cmp/cmp"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/plan/profile"
	"rankwatch.example/rankwatch/profiles"
)

func envOf(entries string) job.Env { return job.ParseEnv(strings.Fields(entries)) }

func librariesOf(list string) []job.Library {
	var libraries []job.Library
	for _, entry := range strings.Fields(list) {
		name, version, _ := strings.Cut(entry, "@")
		libraries = append(libraries, job.Library{Name: name, Version: version})
	}
	return libraries
}

var node = job.Network{
	Known: true,
	Ports: []job.Port{
		{Device: "mlx5_0", Number: 1, LinkLayer: "InfiniBand"},
		{Device: "mlx5_1", Number: 1, LinkLayer: "InfiniBand", Active: true, Interface: "ib0"},
		{Device: "mlx5_1", Number: 2, LinkLayer: "InfiniBand"},
		{Device: "mlx5_10", Number: 1, LinkLayer: "InfiniBand", Active: true, Interface: "ib1"},
	},
	Interfaces: []job.Interface{{Name: "eth0", Primary: true}, {Name: "ib0"}, {Name: "ib1"}},
}

func TestCheck(t *testing.T) {
	for _, c := range []struct{ libraries, env, want string }{
		{"", "NCCL_IB_ENABLE=1", "NCCL_IB_ENABLE has no effect: NCCL has no such variable*"},
		{"nccl@2.18.3", "NCCL_TIMEOUT=900", "NCCL_TIMEOUT has no effect*--collective-timeout"},
		{"nccl@2.9.9", "NCCL_NET=IB", "NCCL_NET has no effect on nccl 2.9.9*"},
		{"nccl@2.10.3", "NCCL_NET=IB", ""},
		{"nccl", "NCCL_NET=IB", ""},
		{"nccl@2.9.9 nccl@2.20.5", "NCCL_NET=IB", ""},
		{"pytorch@1.13.0", "TORCH_NCCL_BLOCKING_WAIT=1", "*on pytorch 1.13.0*; use NCCL_BLOCKING_WAIT"},
		{"pytorch@1.13.0", "TORCH_NCCL_BLOCKING_WAIT=1 NCCL_BLOCKING_WAIT=1", ""},
		{"pytorch@2.13.0", "TORCH_NCCL_BLOCKING_WAIT=1", ""},
		{"mvapich@4.1", "MV2_A=1 MV2_B=1 MV2_C=1 MV2_D=1 MV2_COMM_WORLD_RANK=0", "MV2_A, MV2_B, MV2_C and 1 other have no effect on mvapich 4.1*"},
		{"mvapich@3.0", "MV2_USE_SHARED_MEM=0 MVP_USE_SHARED_MEM=0", ""},
		{"mvapich@4.1", "MVP_USE_SHARED_MEM=0", "*MVP_NOLOCAL=1*"},
		{"intelmpi@2021.17", "I_MPI_DAPL_UD=on", "I_MPI_DAPL_UD has no effect on intelmpi 2021.17*"},
		{"intelmpi@2018.4", "I_MPI_DAPL_UD=on I_MPI_FABRICS=shm:dapl", ""},
		{"intelmpi@2019.1", "I_MPI_FABRICS=shm:dapl", "I_MPI_FABRICS=shm:dapl has no effect*"},
		{"intelmpi@2019.1", "I_MPI_FABRICS=shm:ofi", ""},
		{"openmpi@5.0.11", "OMPI_MCA_btl_openib_allow_ib=1", "*openib transport is gone*"},

		{"", "ADEV_USE_RDMA_BARRIER=0", "ADEV_USE_RDMA_BARRIER looks like a typo; did you mean VIADEV_USE_RDMA_BARRIER?"},
		{"", "NCCL_SOCKET_IFNMAE=eth0", "*did you mean NCCL_SOCKET_IFNAME?"},
		{"", "NCCL_IB_DISABLED=1", "*did you mean NCCL_IB_DISABLE?"},
		{"", "UCX_NET_DEVICE=all", "*did you mean UCX_NET_DEVICES?"},
		{"", "OMPI_MCA_BTL=self,tcp", "*did you mean OMPI_MCA_btl?"},
		{"", "nccl_debug=INFO NCCL_DEBUG=INFO", ""},
		{"", "NCCL_DEBUG_=INFO NCCL_IB_HCA2=x HCCL_SOCKET_IFNAME=x CCL_DEBUG=1 OMPI_MCA_mtl=ofi NCCL_HOME=/opt NCCL_NEW_THING=1", ""},

		{"", "NCCL_IB_HCA=mlx5_4", "NCCL_IB_HCA names mlx5_4, which the node does not have; active: mlx5_1:1, mlx5_10:1"},
		{"", "NCCL_IB_HCA=mlx5_0", "NCCL_IB_HCA names mlx5_0, with no active port*"},
		{"", "NCCL_IB_HCA==mlx5_1:2", "*names mlx5_1:2, with no active port*"},
		{"", "NCCL_IB_HCA==mlx5", "*does not have*"},
		{"", "NCCL_IB_HCA=mlx5_1", `*also covers mlx5_10; for exact names, set it to "=mlx5_1"`},
		{"", "NCCL_IB_HCA=^mlx5_1", `*also covers mlx5_10*"^=mlx5_1"`},
		{"", "NCCL_IB_HCA==mlx5_1", ""},
		{"", "NCCL_IB_HCA=mlx5_1,mlx5_10", ""},
		{"", "NCCL_IB_HCA=mlx5", ""},
		{"", "NCCL_IB_HCA=^mlx5_0,mlx5_7", ""},
		{"", "NCCL_IB_HCA=", ""},
		{"", "UCX_NET_DEVICES=mlx5_1:1,eth0,all", ""},
		{"", "UCX_NET_DEVICES=mlx5_2:1", "UCX_NET_DEVICES names mlx5_2:1, which*"},
		{"", "MV2_IBA_HCA=mlx5_1:mlx5_10", ""},
		{"", "MV2_IBA_HCA=mlx5_1:mlx5_0", "MV2_IBA_HCA names mlx5_0, with no active port*"},
		{"", "NCCL_IB_HCA=\x1b]0;x\a", `NCCL_IB_HCA names \x1b]0;x\a, which*`},
	} {
		got := Check(envOf(c.env), job.Facts{Libraries: librariesOf(c.libraries), Network: node})
		if len(got) > 1 || !(text.Globs{c.want}).Match(strings.Join(got, "")) {
			t.Errorf("%s with %q: got %q, want %q", c.libraries, c.env, got, c.want)
		}
	}
}

func TestAdaptersAreNotJudgedUnseen(t *testing.T) {
	if got := Check(envOf("NCCL_IB_HCA=mlx5_1"), job.Facts{}); len(got) > 0 {
		t.Errorf("got %q", got)
	}
}

func TestRelevant(t *testing.T) {
	const settings = "NCCL_DEBUG=INFO UCX_TLS=rc OMPI_MCA_btl=self FI_PROVIDER=tcp TORCH_NCCL_BLOCKING_WAIT=1 UCX_MODULE_DIR=/x MPICH_ENV_DISPLAY=1"
	got := Relevant(envOf(settings + " PATH=/bin NCCL_HOME=/x I_MPI_ROOT=/x MV2_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2 TORCH_HOME=/x FILE=x"))
	if diff := cmp.Diff(envOf(settings), got); diff != "" {
		t.Error(diff)
	}
}

func TestDegraded(t *testing.T) {
	only := func(port job.Port) job.Network { return job.Network{Known: true, Ports: []job.Port{port}} }
	for _, c := range []struct {
		name, libraries, env string
		nodes                job.Count
		network              job.Network
		verbs                bool
		want                 string
	}{
		{"NCCL", "pytorch nccl", "", 4, node, false, "{Nodes:4 Devices:[mlx5_1 mlx5_10] * Advice:check that libibverbs*require-ib*"},
		{"asked for", "nccl", "NCCL_IB_DISABLE=1", 2, node, false, "*Variable:NCCL_IB_DISABLE Value:1 Interface: *"},
		{"MPI", "openmpi", "NCCL_IB_DISABLE=1", 2, node, false, "*built with UCX or verbs*"},
		{"Gloo off the adapter", "pytorch", "", 2, node, false, "*Variable:GLOO_SOCKET_IFNAME Value: Interface:ib0 *"},
		{"Gloo on the adapter", "pytorch", "GLOO_SOCKET_IFNAME=ib1", 2, node, false, ""},
		{"verbs in use", "nccl", "", 2, node, true, ""},
		{"one node", "nccl", "", 1, node, false, ""},
		{"unknown size", "nccl", "", 0, node, false, ""},
		{"no library", "", "", 2, node, false, ""},
		{"Slingshot", "cray-mpich libfabric", "", 2, node, false, ""},
		{"port down", "nccl", "", 2, only(node.Ports[0]), false, ""},
		{"Omni-Path", "openmpi", "", 2, only(job.Port{Device: "hfi1_0", LinkLayer: "InfiniBand", Active: true}), false, ""},
		{"plain Ethernet", "nccl", "", 2, only(job.Port{Device: "irdma0", LinkLayer: "Ethernet", Active: true, GIDIndex: -1}), false, ""},
		{"RoCE", "nccl", "", 2, only(job.Port{Device: "rxe0", LinkLayer: "Ethernet", Active: true, GIDIndex: 1}), false, "*Devices:[rxe0] *"},
	} {
		facts := job.Facts{Libraries: librariesOf(c.libraries), Env: envOf(c.env), Scale: job.Scale{Nodes: c.nodes}, Network: c.network}
		unused, got := Degraded(facts, c.verbs), ""
		if unused != nil {
			got = fmt.Sprintf("%+v", *unused)
		}
		if !(text.Globs{c.want}).Match(got) {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestKnowledgeIsWellFormed(t *testing.T) {
	for file, content := range map[string]any{knowledgeFile: &knowledge{}, familiesFile: &familyTable{}} {
		meta, err := toml.DecodeFS(profiles.FS(), file, content)
		if err != nil || len(meta.Undecoded()) > 0 {
			t.Fatalf("%s: error %v, unknown keys %v", file, err, meta.Undecoded())
		}
	}
	for name := range known().Adapters {
		if !isSetting(name) {
			t.Errorf("adapters.%s is a variable of no family", name)
		}
	}
	for name, rule := range known().Unread {
		_, err := profile.VersionWithin("1", rule.Version)
		if rule.Library != "" && (err != nil || !slices.Contains(job.LibraryNames, rule.Library)) {
			t.Errorf("unread.%s: library %q, version %q", name, rule.Library, rule.Version)
		}
		if rule.Reason == "" || !isSetting(rule.Names[0]) {
			t.Errorf("unread.%s lacks a reason, or names a variable of no family", name)
		}
	}
	for _, cause := range known().Sockets {
		for _, library := range cause.Libraries {
			if !slices.Contains(job.LibraryNames, library) {
				t.Errorf("sockets: unknown library %q", library)
			}
		}
	}
}

// The profiles and the lint hold knowledge of the same variables, and must agree.
func TestBuiltInFallbacksPassTheLint(t *testing.T) {
	catalog, err := profile.Load(nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, library := range librariesOf(`nccl@2.27.3 rccl@2.20.5 nvshmem@3.4.5 pytorch@1.13.0 openmpi@4.1.4 openmpi@5.0.11 mpich@4.0.2
		mpich@5.0.2 mvapich@1.2 mvapich@2.3.7 mvapich@3.0 mvapich@4.1 intelmpi@2018.4 intelmpi@2021.17 cray-mpich@8.1 ucx@1.22 libfabric@2.6`) {
		facts := job.Facts{Libraries: []job.Library{library}, Scale: job.Scale{Ranks: 64, Nodes: 8}, Network: node}
		plan, err := catalog.Plan(facts, []string{"require-ib"}, nil)
		if err != nil {
			t.Fatal(err)
		}
		plan.Profiles = nil // so that require-ib forbids nothing
		ladder := catalog.Cures(facts, plan, profile.Evidence{}, nil, 100)
		if len(ladder) == 0 {
			t.Errorf("%s has no fallback", library)
		}
		for _, rung := range ladder {
			env := plan.With(rung.Fallback).Env
			if warnings := Check(env, facts); len(warnings) > 0 || len(Relevant(env)) != len(env) {
				t.Errorf("%s on %s: %v gives %q, and only %v is relevant", rung.Name, library, env, warnings, Relevant(env))
			}
		}
	}
}

func FuzzCheck(f *testing.F) {
	f.Add("NCCL_IB_HCA", "^=mlx5_1:1,,:", "2.9")
	f.Add("nccl_DEBUĞ", "", "")
	f.Add("I_MPI_FABRICS", "\x1b[2J:dapl", "2021")
	f.Fuzz(func(t *testing.T, name, value, version string) {
		facts := job.Facts{Libraries: []job.Library{{Name: "intelmpi", Version: version}}, Network: node}
		for _, warning := range Check(job.Env{name: value}, facts) {
			if strings.ContainsAny(warning, "\x1b\n") || len([]rune(warning)) > maxWarningLength {
				t.Errorf("%q is not one short, plain line", warning)
			}
		}
	})
}
