package logscan

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
)

const (
	watchdog   = "[rank3]:[E ProcessGroupNCCL.cpp:607] [Rank 3] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=50, OpType=ALLREDUCE)\n"
	cmaWarning = "[a1:00700] Read -1, expected 65536, errno = 1\n"
	traceback  = "Traceback (most recent call last):\n  File \"train.py\", line 9, in <module>\nKeyError: 1\n"
	timeLimit  = "slurmstepd: error: *** STEP 5120.0 ON a1 CANCELLED AT 2025-02-03T04:05:06 DUE TO TIME LIMIT ***\n"
)

func TestMemoryIsBounded(t *testing.T) {
	noise := make([]byte, 1<<16)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	inUse := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	for name, unit := range map[string]string{
		"endless line": "x", "progress bar": " 40%|####\r", "binary": string(noise), "flood": cmaWarning, "tracebacks": traceback,
	} {
		block := []byte(strings.Repeat(unit, 1+(1<<16)/len(unit)))
		log := standard().NewLog(nil)
		stream := log.Stream("stdout")
		_, _ = stream.Write(block)
		before := inUse()
		for range 500 {
			_, _ = stream.Write(block)
		}
		if grown := inUse() - before; grown > 2<<20 {
			t.Errorf("%s: 32 MB of output left %d bytes", name, grown)
		}
		_, _ = io.WriteString(stream, "\nsrun: error: Node failure on a7\n")
		if !slices.Contains(matched(log), "slurm-node-failure") {
			t.Errorf("%s: the next error was missed", name)
		}
	}
}

func TestEvents(t *testing.T) {
	var got []string
	var log *Log
	log = standard().NewLog(func(e Event) {
		log.Facts() // must not deadlock
		got = append(got, fmt.Sprintf("%s %s", e.Kind, e.Ranks))
	})
	_, _ = io.WriteString(log.Stream("stderr"), "srun: job 5 queued and waiting for resources\nsrun: job 5 has been allocated resources\n"+
		watchdog+"rankwatch: "+watchdog+"srun: error: a2: tasks 4-5: Killed\n"+timeLimit)
	want := []string{"queued ", "started ", "hang 3", "died 4-5", "step-ended ", "cancelled "}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// ordinaryOutput is about 4 MB of what healthy jobs print, with one line in
// every so many replaced by odd.
func ordinaryOutput(every int, odd string) []byte {
	shapes := []string{
		"[2025-02-03 04:05:06,%03d] [INFO] iteration %d | consumed samples: 4096 | elapsed time per iteration (ms): 812.4 | lm loss: 2.%d\n",
		"a1:700:%d [3] NCCL INFO Channel %d/0 : 3[3] -> %d[0] [send] via NET/IB/0/GDRDMA\n",
		"DILUPBiCGStab:  Solving for Ux, Initial residual = 0.%d, Final residual = %de-07, No Iterations %d\n",
		"time step continuity errors : sum local = %de-09, global = -%de-12, cumulative = %de-10\n",
		"Epoch %d:  18%%|█████▉        | %d/80000 [2:05:00<9:29:27,  1.92it/s, loss=1.%d]\r",
		"rank %d: wrote checkpoint %d to the shared file system, memory in use %d MB, all processes completed the operation\n",
	}
	random := rand.New(rand.NewPCG(5, 6))
	var out []byte
	for line := 1; len(out) < 4<<20; line++ {
		if line%every == 0 {
			out = append(out, odd...)
		} else {
			out = fmt.Appendf(out, shapes[random.IntN(len(shapes))], random.IntN(1000), line, random.IntN(100000))
		}
	}
	return out
}

// distinctWarnings are lines of one signature that differ in their words too.
func distinctWarnings(count int) (out []byte) {
	for i := range count {
		out = fmt.Appendf(out, "n%d:%d:%d [0] transport/net_ib.cc:%d NCCL WARN NET/IB : queue %xz is slow\n", i%500, i, i, i, i*7919)
	}
	return out
}

func TestAFloodIsMostlyUnreadAndYetAnotherErrorInItIsFound(t *testing.T) {
	lookAlikes := bytes.Repeat([]byte("cycle 7 maxError: 3e-9\n"), 100_000)
	for name, flood := range map[string][]byte{"warnings": distinctWarnings(50_000), "look-alikes": lookAlikes} {
		log := standard().NewLog(func(Event) {})
		s := log.Stream("stdout").(*stream)
		_, _ = s.Write(flood[:len(flood)/blockBytes*blockBytes])
		if !s.muting {
			t.Errorf("%s: nothing was muted", name)
		}
		if left := s.filter().find(nil, flood[:blockBytes]); len(left) > 0 {
			t.Errorf("%s: its lines are still read for %q", name, left[0].pattern.literals.texts)
		}
		_, _ = s.Write(slices.Concat(flood[:blockBytes/2], []byte("\n"+traceback), flood))
		if !slices.Contains(matched(log), "python-exception") {
			t.Errorf("%s: found only %q", name, matched(log))
		}
	}
}

func TestCredentialsAreHiddenBeforeALineIsCut(t *testing.T) {
	token := "hf_" + strings.Repeat("Zq7x", 9)
	for padding := 0; padding < 520; padding += 7 {
		filler := strings.Repeat(".", padding)
		facts := read(standard(), "KeyError: "+filler+" "+token+"\npassword="+token[3:]+" "+filler+watchdog+filler+" "+token).Facts()
		saved, _ := json.Marshal(facts)
		if len(facts.Messages) != 2 || bytes.Contains(saved, []byte("Zq7x")) {
			t.Fatalf("with %d bytes between: %s", padding, saved)
		}
	}
}

// reportCPU adds figures that hold on a busy machine too.
func reportCPU(b *testing.B, bytes int) func() {
	used := func() float64 {
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
		return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
	}
	start := used()
	return func() {
		seconds := (used() - start) / float64(b.N)
		if bytes > 0 {
			b.ReportMetric(float64(bytes)/1e6/seconds, "MB/CPU-s")
		} else {
			b.ReportMetric(1e3*seconds, "CPU-ms/op")
		}
	}
}

func BenchmarkStream(b *testing.B) {
	for _, p := range standard().index().patterns {
		p.load()
	}
	for _, kind := range []struct {
		name string
		data []byte
	}{
		{"healthy", ordinaryOutput(1<<30, "")},
		{"one error in 1000 lines", ordinaryOutput(1000, watchdog)},
		{"one near miss in 100 lines", ordinaryOutput(100, "Relative Error: 1e-7, L2Error: 4, maxError: 3\n")},
		{"only errors", ordinaryOutput(1, cmaWarning)},
		{"only near misses", ordinaryOutput(1, "cycle 7 maxError: 3e-9\n")},
		{"training", bytes.Repeat([]byte("17: [2026-01-01 12:07:31] INFO epoch 3 step 1734 loss 0.43127 learning rate 3.21e-04 throughput 412.9 samples/s\n"), 40_000)},
		{"distinct warnings", distinctWarnings(50_000)},
		{"endless line", bytes.Repeat([]byte("0123456789abcdef"), 1<<18)},
	} {
		b.Run(kind.name, func(b *testing.B) {
			stream := standard().NewLog(func(Event) {}).Stream("stdout")
			b.SetBytes(int64(len(kind.data)))
			_, _ = stream.Write(kind.data)
			defer reportCPU(b, len(kind.data))()
			for b.Loop() {
				_, _ = stream.Write(kind.data)
			}
		})
	}
}

// BenchmarkFlood includes what it costs to learn that the output is a flood.
func BenchmarkFlood(b *testing.B) {
	flood := distinctWarnings(400_000)
	b.SetBytes(int64(len(flood)))
	defer reportCPU(b, len(flood))()
	for b.Loop() {
		_, _ = standard().NewLog(func(Event) {}).Stream("stdout").Write(flood)
	}
}

func BenchmarkIndex(b *testing.B) {
	b.Run("decode", func(b *testing.B) {
		defer reportCPU(b, 0)()
		for b.Loop() {
			readBuiltIn()
		}
	})
	b.Run("build", func(b *testing.B) {
		defer reportCPU(b, 0)()
		for b.Loop() {
			newIndex(nil)
		}
	})
}

func TestALiteralThatStartsWithTheJobsOwnWordsIsStillFoundInItsFlood(t *testing.T) {
	const literal = "iteration failed to reach the adapter"
	flood := ordinaryOutput(1000, "\n")
	end := commonGramsOf(flood[:blockBytes]).avoidedBy(literal, true)
	if end == literal || !strings.HasSuffix(literal, end) {
		t.Errorf("it is looked for as %q", end)
	}
	set, err := NewSet(map[string]Spec{"mine": {Class: "fabric", Pattern: literal}})
	if err != nil {
		t.Fatal(err)
	}
	log := set.NewLog(func(Event) {})
	_, _ = log.Stream("stdout").Write(slices.Concat(flood, []byte("\n"+literal+"\n"+timeLimit), flood[:blockBytes]))
	if log.habits.filter == nil || !slices.Contains(matched(log), "mine") || !slices.Contains(matched(log), "slurm-time-limit") {
		t.Errorf("found %q, and the words were counted: %t", matched(log), log.habits.filter != nil)
	}
}

func TestAnyEndOfALiteralIsFoundWhereverItsLineIsWrapped(t *testing.T) {
	const literal = "a rank of it was not to be seen on any node"
	p := &pattern{literals: literals{texts: []string{literal}}}
	for common := windowBytes; common <= len(literal); common++ {
		filter := newPrefilter([]*pattern{p}, true, commonGramsOf(bytes.Repeat([]byte(literal[:common]+"\n"), 100)))
		for space, c := range literal {
			wrapped := literal[:space] + "\n  " + literal[space+1:] + "\n"
			if c == ' ' && len(filter.find(nil, []byte(wrapped))) == 0 {
				t.Errorf("where %q is common, %q is missed", literal[:common], wrapped)
			}
		}
	}
}

func TestAFloodThatIsMutedEarlyIsSoonPassedOverWithoutFalseStarts(t *testing.T) {
	const literal = "NCCL WARN mine" // it starts as the flood does, and is too short to lose a whole window
	set, err := NewSet(map[string]Spec{"mine": {Class: "fabric", Pattern: literal}})
	if err != nil {
		t.Fatal(err)
	}
	log, flood := set.NewLog(func(Event) {}), distinctWarnings(50_000)
	out := log.Stream("stdout").(*stream)
	_, _ = out.Write(flood)
	if !out.muting || out.filter().knownStart(wordAt([]byte(literal), 0)) {
		t.Errorf("each line of the flood is still a false start (muting: %t)", out.muting)
	}
	_, _ = out.Write(slices.Concat([]byte(literal+"\n"), flood[:blockBytes]))
	if !slices.Contains(matched(log), "mine") {
		t.Errorf("found only %q", matched(log))
	}
}
