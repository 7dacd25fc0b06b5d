package ras

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/judge/graph"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/report/phrase"
)

// serve answers one connection on a loopback port of its own.
func serve(t *testing.T, handle func(net.Conn)) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		if connection, err := listener.Accept(); err == nil {
			defer connection.Close()
			handle(connection)
		}
	}()
	return listener.Addr().String()
}

// mock speaks as NCCL's src/ras/client_support.cc does; a report in JSON makes it a release that has JSON.
func mock(t *testing.T, report string) string {
	return serve(t, func(connection net.Conn) {
		hasJSON, wantsJSON := strings.HasPrefix(report, "{"), false
		for lines := bufio.NewScanner(connection); lines.Scan(); {
			reply := "ERROR: Unknown command " + lines.Text()
			command := strings.ToLower(lines.Text())
			switch {
			case strings.HasPrefix(command, "client protocol "):
				reply = "SERVER PROTOCOL 2"
			case strings.HasPrefix(command, "timeout "):
				reply = "OK"
			case command == "set format json" && hasJSON:
				reply, wantsJSON = "OK", true
			case command == "verbose status" && hasJSON == wantsJSON:
				fmt.Fprint(connection, report)
				return
			}
			fmt.Fprintln(connection, reply)
		}
	})
}

// comm lists a communicator's members in order, as pairs of the job's rank and
// its count of AllReduce. A count of -1 is a silent rank; -2, one that has left.
type comm [][2]int

func jsonReport(comms ...comm) string {
	type object = map[string]any
	var all []object
	for i, c := range comms {
		ranks, missing := []object{}, []object{}
		for rank, member := range c {
			entry := object{"rank": rank, "host": "10.0.0.1", "pid": 100 + member[0], "cuda_dev": member[0]}
			if member[1] < 0 {
				entry["status"] = object{"unresponsive": member[1] == -1, "considered_dead": false}
				missing = append(missing, entry)
				continue
			}
			entry["status"] = object{"init_state": 0, "abort_flag": false}
			entry["collective_counts"] = object{"Broadcast": 2, "AllReduce": member[1]}
			ranks = append(ranks, entry)
		}
		all = append(all, object{"hash": fmt.Sprintf("0x%x", 0xa0+i), "size": len(c), "ranks": ranks, "missing_ranks": missing})
	}
	report, _ := json.MarshalIndent(object{"nccl_version": "2.28.7", "communicators": all}, "", "  ")
	return string(report) + "\n"
}

// textReport follows the format strings of NCCL 2.24 to 2.30, for eight ranks.
func textReport(errors, warnings string) string {
	return `NCCL version 2.26.2 compiled with CUDA 12.8
CUDA runtime version 12080, driver version 12080

Job summary
===========

  Nodes  Processes         GPUs  Processes     GPUs
(total)   per node  per process    (total)  (total)
      2          4            1          8        8

Communicators... (0.004s)
=============

Group     Comms     Nodes     Ranks     Ranks     Ranks    Status  Errors
    #  in group  per comm  per node  per comm  in group
    0         1         2         4         8         8   RUNNING  MISMATCH
    1         2         1         4         4         8   RUNNING      OK

Errors
======

` + errors + "Warnings\n========\n\n" + warnings
}

const (
	worldLag = `#0-0 (00000000000000a0) MISMATCH
  Communicator ranks have different AllReduce operation counts
  7 ranks have launched up to operation 9
  Rank 5 has launched up to operation 8 -- GPU 1 (NVML 5) managed by process 105 on node 10.0.0.2

`
	subgroupLag = `#1-1 (00000000000000a1) MISMATCH
  Communicator ranks have different AllGather operation counts
  3 ranks have launched up to operation 1
  Rank 2 has not launched any operations -- GPU 2 managed by process 106 on node 10.0.0.2

`
	silentProcess = `INCOMPLETE
  Missing communicator data from 1 job process
  Process 103 on node 10.0.0.1 managing GPU 3

`
	incomplete = "#0-0 (00000000000000a0) INCOMPLETE\n  Missing communicator data from 1 rank\n"
	missing    = "  Rank 3 -- GPU 3 managed by process 103 on node 10.0.0.1\n\n"
)

// judged returns the suspects that the graph finds, and all that is said of them.
func judged(status Status, known Job) (suspects, says string) {
	// The status crosses the wire before it is read.
	sent, _ := json.Marshal(status)
	var received Status
	_ = json.Unmarshal(sent, &received)
	observation := received.Observe(known)
	blame, lines := graph.New(observation).Blame(), phrase.Notes(observation.Notes)
	for _, suspect := range blame.Suspects {
		lines = append(lines, suspect.Ranks.Named()+" "+phrase.Suspect(suspect))
	}
	for _, fault := range graph.New(observation).FaultsOf(evidence.LibraryError) {
		lines = append(lines, fault.Ranks.Named()+" "+phrase.Reason(fault.Fault))
	}
	return blame.Ranks().String(), strings.Join(lines, "; ")
}

func TestTheGraphFindsTheRankAtFault(t *testing.T) {
	level := comm{{0, 9}, {1, 9}, {2, 9}, {3, 9}}
	const failing = "#0-0 (00000000000000a0) ERROR\n  "
	for name, c := range map[string]struct{ report, suspects, says string }{
		"json, level":           {jsonReport(level), "", ""},
		"json, one behind":      {jsonReport(comm{{0, 9}, {1, 8}, {2, 9}}), "1", "rank 1 never entered AllReduce #9 of NCCL communicator 0xa0"},
		"json, one ahead":       {jsonReport(comm{{0, 12}, {1, 8}, {2, 9}}), "1", "rank 1 launched 8 AllReduce operations where others launched 12"},
		"json, in a subgroup":   {jsonReport(level, comm{{2, 5}, {3, 4}}), "3", "rank 3 launched 4"},
		"json, a victim":        {jsonReport(comm{{0, 9}, {1, 9}, {2, 8}, {3, 8}}, comm{{2, 5}, {3, 4}}), "3", "launched 8"},
		"json, a cycle":         {jsonReport(comm{{0, 9}, {1, 8}}, comm{{0, 4}, {1, 5}}), "", "rank 1 launched 8"},
		"json, silent":          {jsonReport(comm{{0, 9}, {1, 8}, {2, -1}}), "2", "rank 2 does not answer"},
		"json, one has left":    {jsonReport(comm{{0, 9}, {1, -2}}), "", ""},
		"json, only subgroups":  {jsonReport(comm{{0, 1}, {1, 1}}, comm{{2, 5}, {3, 4}}), "", "process 103 on 10.0.0.1 launched 4"},
		"json, two orders":      {jsonReport(comm{{0, 1}, {1, 1}}, comm{{1, 4}, {0, 5}}), "", "process 101 on"},
		"text, level":           {textReport("", ""), "", ""},
		"text, one behind":      {textReport("", worldLag), "5", "rank 5 never entered AllReduce #9 of NCCL communicator 0xa0"},
		"text, in a subgroup":   {textReport("", subgroupLag), "", "process 106 on 10.0.0.2 launched 0 AllGather"},
		"text, maybe a victim":  {textReport("", worldLag+subgroupLag), "", "rank 5 launched 8"},
		"text, silent":          {textReport(silentProcess+incomplete+missing, ""), "3", "rank 3 does not answer"},
		"text, silent in 2.24":  {textReport(silentProcess+incomplete+"  The missing rank: 3\n\n", ""), "3", "rank 3 does not answer"},
		"text, one has left":    {textReport(incomplete+missing, ""), "", ""},
		"text, status mismatch": {textReport("", "#0-0 (00000000000000a0) MISMATCH\n  Communicator ranks have different status\n  7 ranks have status RUNNING\n"+missing), "", ""},
		"json, an error":        {strings.Replace(jsonReport(level), `"init_state"`, `"async_error": 6, "init_state"`, 1), "", `rank 0 had "Remote process error"`},
		"json, given up":        {strings.Replace(jsonReport(level), `"init_state"`, `"async_error": 6, "abort_flag": true, "init_state"`, 1), "", ""},
		"json, in progress":     {strings.Replace(jsonReport(level), `"init_state"`, `"async_error": 7, "init_state"`, 1), "", ""},
		"text, an error":        {textReport(failing+"Asynchronous error on 1 rank\n  Rank 3 reported System error -- GPU 3 managed by process 103 on node 10.0.0.1\n", ""), "", `rank 3 had "System error"`},
		"text, many errors":     {textReport(failing+"Asynchronous errors on 8 ranks\n  8 ranks reported System error\n", ""), "", `some ranks had "System error"`},
		"text, failed to start": {textReport(failing+"Initialization errors on 8 ranks\n  8 ranks reported System error\n", ""), "", ""},
		"text, two behind": {textReport("", `#0-0 (00000000000000a0) MISMATCH
  Communicator ranks have different collective operation counts
  6 ranks have launched up to operation 9
  2 ranks have launched up to operation 8
  Rank 1 -- GPU 1 managed by process 101 on node 10.0.0.1
  Rank 2 -- [process information not found]
`), "1-2", "ranks 1-2 launched 8 collective operations"},
	} {
		status, err := Ask(t.Context(), mock(t, c.report))
		suspects, says := judged(status, Job{})
		if err != nil || suspects != c.suspects || !strings.Contains(says, c.says) || (says == "") != (c.says == "") {
			t.Errorf("%s: got suspects %q: %s; error %v", name, suspects, says, err)
		}
	}
}

func TestTheJobsOwnNumbersComeFirst(t *testing.T) {
	known := Job{WorldSize: 4, Ranks: map[Process]int{}}
	for rank := range 4 {
		known.Ranks[Process{"10.0.0.1", 100 + rank}] = rank
	}
	for name, c := range map[string]struct {
		report string
		known  Job
		want   string
	}{
		"no communicator spans the job":   {jsonReport(comm{{0, 1}, {1, 1}}, comm{{2, 5}, {3, 4}}), known, "3"},
		"NCCL has them in another order":  {jsonReport(comm{{3, 4}, {2, 5}, {1, 5}, {0, 5}}), known, "3"},
		"each of two ranks has two GPUs":  {jsonReport(comm{{0, 5}, {1, 4}, {2, 5}, {3, 5}}), Job{WorldSize: 2}, ""},
		"a container hides the real pids": {jsonReport(comm{{50, 5}, {51, 4}, {52, 5}, {53, 5}}), known, "1"},
	} {
		status, err := parseJSON(c.report)
		if got, _ := judged(status, c.known); err != nil || got != c.want {
			t.Errorf("%s: got %q, error %v", name, got, err)
		}
	}
}

func TestSubgroupRanksBecomeTheJobs(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 50 {
		size := 3 + random.IntN(30)
		var world, subgroup comm
		for rank := range size {
			world = append(world, [2]int{rank, 7})
		}
		for _, rank := range random.Perm(size)[:2+random.IntN(size-2)] {
			subgroup = append(subgroup, [2]int{rank, 5 + random.IntN(3)})
		}
		culprit := &subgroup[random.IntN(len(subgroup))]
		culprit[1] = 4
		status, err := parseJSON(jsonReport(subgroup, world))
		if got, _ := judged(status, Job{}); err != nil || got != fmt.Sprint(culprit[0]) {
			t.Fatalf("%v: got %+v, error %v", subgroup, got, err)
		}
	}
}

func TestBadServers(t *testing.T) {
	heard := make(chan string, 1)
	stranger := serve(t, func(connection net.Conn) {
		fmt.Fprintln(connection, "hello")
		all, _ := io.ReadAll(connection)
		heard <- string(all)
	})
	if _, err := Ask(t.Context(), stranger); err == nil || !strings.Contains(err.Error(), "another program") || <-heard != "CLIENT PROTOCOL 2\n" {
		t.Errorf("a stranger must hear only the greeting: %v", err)
	}
	for _, report := range []string{textReport("", "")[:300], jsonReport(comm{{0, 1}})[:60], ""} {
		if _, err := Ask(t.Context(), mock(t, report)); err == nil {
			t.Errorf("an answer cut short gave no error: %q", report)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	mute := serve(t, func(connection net.Conn) { cancel(); _, _ = io.ReadAll(connection) })
	if _, err := Ask(ctx, mute); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	// The mock's own port, with the host left out.
	if _, err := Ask(t.Context(), strings.TrimPrefix(mock(t, jsonReport()), "127.0.0.1")); err == nil || !strings.Contains(err.Error(), "no loopback") {
		t.Errorf("got %v", err)
	}
}

func TestAddress(t *testing.T) {
	var addresses []string
	for seed := range 20 {
		env := Env(fmt.Sprint("job", seed))
		addresses = append(addresses, Address(env))
		if Address(env) != env["NCCL_RAS_ADDR"] {
			t.Errorf("%v is not asked", env)
		}
	}
	slices.Sort(addresses)
	if len(slices.Compact(addresses)) < 20 {
		t.Errorf("jobs share ports: %v", addresses)
	}
	for address, asked := range map[string]bool{
		"localhost:28028": true, "[::1]:28028": true, "": false, "0.0.0.0:28028": false, "node.invalid:28028": false,
		"192.0.2.1:28028": false, "localhost": false, "localhost:0": false,
	} {
		if got := Address(job.Env{"NCCL_RAS_ADDR": address}); (got != "") != asked {
			t.Errorf("%q gave %q", address, got)
		}
	}
	if got := Address(job.Env{"NCCL_RAS_ADDR": "localhost:28028", "NCCL_RAS_ENABLE": "0"}); got != "" {
		t.Errorf("RAS is off, but got %q", got)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(textReport(silentProcess+incomplete+missing, worldLag+subgroupLag))
	f.Add(jsonReport(comm{{0, 9}, {1, 8}, {2, -1}}))
	f.Fuzz(func(t *testing.T, answer string) {
		for _, parse := range []func(string) (Status, error){parseText, parseJSON} {
			status, _ := parse(answer)
			if _, says := judged(status, Job{}); strings.ContainsAny(says, "\x1b\n") {
				t.Errorf("got %q", says)
			}
		}
	})
}

func TestAnErrorInACommunicatorOfSomeRanksMayBeOutlived(t *testing.T) {
	for size, maybeUnused := range map[int]bool{2: true, 4: false} {
		status := Status{GPUs: 4, Communicators: []*Communicator{{Size: size, Error: "System error"}}}
		if faults := status.Observe(Job{WorldSize: 4}).Faults; len(faults) != 1 || faults[0].MaybeUnused != maybeUnused {
			t.Errorf("%d of 4 ranks: %+v", size, faults)
		}
	}
}
