// Package madeup makes evidence from a few words, for tests of the judge and the supervisor.
package madeup

import (
	"fmt"
	"strings"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
)

// Sample has a word for each rank: an MPI call, "user", "gpu", or "?" for no stack. Any of
// "/STATE", "+MOVEMENT" and "!" for a blind spot may follow, or "!!" for a thread that may go on.
// A last "~" is a rank that pauses for up to 90 s between tries. "-" is a rank that is missing. Rank K is on nK.
func Sample(words string) evidence.Sample {
	sample := evidence.Sample{Time: time.Now(), WorldSize: len(strings.Fields(words))}
	for rank, word := range strings.Fields(words) {
		word, pauses := strings.CutSuffix(word, "~")
		word, mayGoOn := strings.CutSuffix(word, "!!")
		word, blind := strings.CutSuffix(word, "!")
		word, movement, moved := strings.Cut(word, "+")
		call, state, _ := strings.Cut(word, "/")
		p := stack.Process{Rank: rank, Host: fmt.Sprint("n", rank), PID: 100 + rank, State: stack.State(state), Movement: stack.Still}
		if moved {
			p.Movement = stack.Movement(movement)
		}
		if pauses {
			p.Pause = 90 * time.Second
		}
		if blind {
			p.BlindSpot = &stack.BlindSpot{Kind: stack.UnseenTraffic, Networks: []string{"kgni0"}}
		}
		if mayGoOn {
			p.BlindSpot, p.MayGoOn = &stack.BlindSpot{Kind: stack.UnseenThreadWait}, true
		}
		switch call {
		case "-":
			continue
		case "?":
		case "user":
			p.Position = &stack.Position{Frames: []stack.Frame{{Function: "solve"}}}
		case "pdb":
			p.Position = &stack.Position{Frames: []stack.Frame{{Function: "trace_dispatch", File: "/usr/lib/python3/bdb.py"}}}
		case "gpu", "copy":
			p.Position = &stack.Position{Wait: stack.Device, Call: call, Frames: []stack.Frame{{Function: "main"}}}
		default:
			p.Position = &stack.Position{Wait: stack.Blocked, Call: "MPI_" + call, Frames: []stack.Frame{{Function: "main"}}}
		}
		sample.Processes = append(sample.Processes, p)
	}
	return sample
}
