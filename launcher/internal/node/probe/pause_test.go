package probe

import (
	"cmp"
	"testing"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/testkit/testlab"
)

func TestASleepInsideACallIsAPause(t *testing.T) {
	for name, c := range map[string]struct {
		function, sleep string
		isPause         bool
	}{
		"until a set time": {"barrier", "time.sleep(100)", true},
		"for a set time":   {"barrier", "ctypes.CDLL(None).sleep(100)", true},
		"between polls":    {"barrier", "while True: time.sleep(0.05)", false},
		"for good":         {"barrier", "time.sleep(3600)", false},
		"outside a call":   {"load", "time.sleep(100)", false},
	} {
		t.Run(name, func(t *testing.T) {
			library := "def " + c.function + "():\n os.write(1, b'ready')\n " + c.sleep + "\n" + c.function + "()"
			program := "import ctypes, os, sys, time; exec(compile(sys.argv[1], 'distributed_c10d.py', 'exec'))"
			rank, sampler := start(t, "ready", nil, testlab.DebianPython(t), "-c", program, library), newSampler(t)
			// The first sample interrupts the sleep, and the second finds it resumed.
			var first time.Duration
			for range 2 {
				awaitState(t, rank, "S")
				got, _ := sampleOne(sampler, rank, Options{PySpy: testlab.PySpy(t)})
				if (got.Pause > 0) != c.isPause || c.isPause && (got.Pause < time.Minute || got.Pause > 100*time.Second) {
					t.Errorf("a pause of %v at %v", got.Pause, got.Position)
				}
				if first = cmp.Or(first, got.Pause); got.Pause < first {
					t.Errorf("the pause has shrunk from %v to %v", first, got.Pause)
				}
			}
		})
	}
}
