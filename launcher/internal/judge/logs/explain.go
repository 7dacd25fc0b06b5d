package logs

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
)

const maxBadNodes = 64

// explain fills in the reading from its cause.
func (r *Reading) explain(cause *clue, errors []*clue, incomplete bool, ending Ending) {
	r.Class, r.Time, r.WentOn = cause.class, cause.Time, cause.After.Worked()
	r.Crashed = cause.kind.Crash && cause.weight >= fault
	diedFirst := func(c *clue) bool { return c.reportsDeath() && c.Stream == cause.Stream && c.Line < cause.Line }
	if cause.weight <= indirect && slices.ContainsFunc(errors, diedFirst) {
		r.Death = DeathFirst
	}

	var failed, crashed evidence.Fault
	switch {
	case cause.weight == degraded:
	case cause.weight == timeout:
		r.Observation = observeTimeouts(errors, r.WorldSize, incomplete)
	case cause.class == job.CollectiveTimeout && cause.Culprits.Empty():
		// The reporter was kept waiting, and so is the rank that a timeout aborts first.
	default:
		var rest []*clue
		rest, crashed = setCrashesApart(cause, errors)
		failed = r.whoFailed(cause, rest, ending)
	}
	for _, fault := range []evidence.Fault{failed, crashed} {
		if !fault.Ranks.Empty() || fault.Nodes != nil {
			r.Observation.Faults = append(r.Observation.Faults, fault)
		}
	}
	r.Observation.Source, r.Observation.Time = evidence.Output, cause.Time

	r.Summary = cause.summary()
	r.Summary.Ranks, r.Summary.Host = r.placeOf(cause, failed.Ranks)
	lostPeer := first(errors, func(c *clue) bool { return c.kind.LostPeer })
	switch {
	case cause.guessed:
		r.Clarity = Narrowed
	case cause.weight == degraded || cause.weight >= vague && cause.weight != silentExit:
		r.Clarity = Named
	case !failed.Ranks.Empty():
		r.Clarity = Narrowed
	case cause.weight == exit && lostPeer != nil:
		// That a rank lost a peer says more than that it exited.
		r.Clarity, r.Summary = Narrowed, lostPeer.bySignature(KnownMessage)
	}

	grounds := cause.quote(Grounds)
	if trace := firstBacktrace(errors); trace != nil {
		r.Frames = trace.Functions
	}
	if cause.kind.Crash {
		grounds.Frames = r.Frames
	}
	r.Quotes = append([]Quote{grounds}, quoteOthers(cause, errors)...)
	r.Signatures, r.BadNodes = signaturesLike(cause, errors), badNodes(cause, errors)
	r.Advice, r.Hint = advise(cause)
}

func signaturesLike(cause *clue, errors []*clue) []string {
	var names []string
	for _, c := range slices.Concat([]*clue{cause}, errors) {
		alike := c == cause || c.class == cause.class && c.weight >= vague
		if alike && !c.guessed && !slices.Contains(names, c.Signature) {
			names = append(names, c.Signature)
		}
	}
	return names
}

func badNodes(cause *clue, errors []*clue) []string {
	nodes := map[string]bool{}
	for _, c := range errors {
		if c.class != cause.class || len(nodes) >= maxBadNodes {
			continue
		}
		hosts, _ := nodeset.ExpandHosts(c.badNode())
		for _, host := range hosts {
			nodes[host] = true
		}
	}
	return slices.Sorted(maps.Keys(nodes))
}

// badNode is a host name, or a list of them, that is safe to put in a command.
func (c *clue) badNode() string {
	node := c.Node
	if node == "" && c.kind.BlamesHost {
		node = c.Process.Host
	}
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-[],"
	if strings.Trim(node, allowed) != "" || strings.HasPrefix(node, "-") {
		return ""
	}
	return node
}

// processes adds to the log's list the hosts that the errors give.
func processes(log evidence.Log, errors []*clue) map[int]evidence.Process {
	all := map[int]evidence.Process{}
	maps.Copy(all, log.Processes)
	for _, c := range slices.Backward(errors) {
		// A message that blames another rank comes with its sender's host, unless it is the launcher's.
		ownHost := c.Culprits.Empty() || c.reportsDeath()
		about := c.subjects()
		if about.Len() == 1 && c.Process.Host != "" && ownHost {
			rank := about.First()
			all[rank] = evidence.Process{Host: c.Process.Host, PID: cmp.Or(c.Process.PID, log.Processes[rank].PID)}
		}
	}
	return all
}
