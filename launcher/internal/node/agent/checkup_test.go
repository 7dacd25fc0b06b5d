package agent

import (
	"cmp"
	"errors"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/node/gpu"
	"rankwatch.example/rankwatch/launcher/internal/report/phrase"
)

func TestOnlyATroubledGPUFailsACheckup(t *testing.T) {
	good, lost := gpu.GPU{Vendor: gpu.NVIDIA}, gpu.GPU{Index: 1, Failure: evidence.OffTheBus}
	for want, c := range map[string]struct {
		gpus  []gpu.GPU
		err   error
		fails bool
	}{
		"none":                                  {},
		"2 NVIDIA GPUs, with no error reported": {gpus: []gpu.GPU{good, good}},
		"GPU 1 is off the bus":                  {gpus: []gpu.GPU{good, lost}, fails: true},
		"no driver":                             {err: errors.New("no driver")},
	} {
		checks := gpuChecks(c.gpus, c.err)
		if len(checks) != 1 || cmp.Or(checks[0].Found, phrase.TroubledGPU(checks[0].GPU)) != want || (checks[0].Fix != "" && !checks[0].Optional) != c.fails {
			t.Errorf("want %q, got %+v", want, checks)
		}
	}
}

func TestACheckSaysWhetherTheGPUsAreHidden(t *testing.T) {
	for err, want := range map[error]bool{gpu.ErrHidden: true, errors.New("nvidia-smi did not answer"): false} {
		if checks := gpuChecks(nil, err); len(checks) != 1 || checks[0].GPUsHidden != want {
			t.Errorf("%v: got %+v", err, checks)
		}
	}
}
