package report

import (
	"slices"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
)

func TestUnusedAdapter(t *testing.T) {
	const start = "the job runs on sockets between its 4 nodes, though RDMA is active on mlx5_1, mlx5_10; "
	for remedy, unused := range map[string]job.UnusedAdapter{
		"check the library": {Advice: "check the library"},
		"NCCL_IB_DISABLE=1 asks for that, so unset it to use RDMA":  {Variable: "NCCL_IB_DISABLE", Value: "1"},
		"set GLOO_SOCKET_IFNAME=ib0 to carry them over the adapter": {Variable: "GLOO_SOCKET_IFNAME", Interface: "ib0"},
	} {
		unused.Nodes, unused.Devices = 4, []string{"mlx5_1", "mlx5_10"}
		if got := UnusedAdapter(unused); got != start+remedy {
			t.Errorf("got %q, want %q", got, start+remedy)
		}
	}
}

func TestSetupLines(t *testing.T) {
	got := setupLines(evidence.Setup{UnmatchedGlobs: []string{"*.log"}, MissingVariables: []string{"A", "B"}, MissingOn: "n[1-2]"})
	want := []string{
		"no file has matched --watch-file *.log; name files, with *, ? and [] as the only wildcards",
		"A, B did not reach the ranks on n[1-2] as set; look for a script or container that changes the environment",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
