// Package logs works out what a job's output shows: which of its messages is the cause, which
// only follow from that one, and whether a rerun could cure it. It is pure, and words nothing. It names no
// suspects, but gives an observation for the wait-for graph.
package logs

import (
	"cmp"
	"slices"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
)

// Ending is what is known of the job apart from its output.
type Ending int

// The endings.
const (
	Unknown   Ending = iota // an old log
	Running                 // not ended, though it may be hung
	Succeeded               // whatever it printed, nothing failed
	Failed
)

// Clarity is how well the output explains what happened.
type Clarity int

// The clarities, in rising order.
const (
	// Unexplained is for no error at all, or a bare exit status.
	Unexplained Clarity = iota
	// Narrowed is for output that names no cause, but tells which rank ended first, that a peer
	// was lost, or the area of an error that no signature has.
	Narrowed
	// Named is for a message that names the cause, or a slow transport.
	Named
)

// Death is what the launcher said of a process that ended badly.
type Death int

// The deaths.
const (
	NoDeath Death = iota
	DeathReported
	// DeathFirst means that the report came before the cause, which is one that a dead peer can provoke.
	DeathFirst
)

// Phase is how far the job had got.
type Phase int

// The phases.
const (
	PhaseUnknown Phase = iota
	// StartingUp means that an error is one that only start-up gives, and that no progress came before it.
	StartingUp
	// Working means that the job printed its progress, or that it had finished.
	Working
)

// Reading is what a log shows.
type Reading struct {
	// Class is that of the cause. With no cause, it is application for a job that failed, and otherwise none.
	Class   job.Class
	Summary Summary
	Clarity Clarity
	Quotes  []Quote
	// Advice is the signatures' own, with the message's values filled in.
	Advice []string
	Hint   Hint
	// LastLines is the end of the output, unless the cause is Named.
	LastLines []string

	// Time is when the cause was printed. It is zero in an old log.
	Time time.Time
	// Crashed is set if the cause is a fatal signal.
	Crashed bool
	Death   Death
	// WentOn is set if a little progress followed the cause, which a buffer may have held.
	WentOn bool

	// Observation holds the ranks that failed, or that wait for others.
	Observation evidence.Observation
	// WorldSize is zero if neither the caller nor the log knows it.
	WorldSize int
	// Processes tells where ranks ran, as far as the log shows.
	Processes map[int]evidence.Process
	// Signatures names the cause, the other errors of its class, and then the notes that a fallback may go by.
	Signatures []string
	Report     Report
	// Frames are the functions in the first crash's backtrace, innermost first.
	Frames []string
	// BadNodes are the hosts that the cause shows to be faulty.
	BadNodes []string

	NoRerun NoRerun
	Phase   Phase
	// HangReported is when a library last said that it had waited too long, unless the job has
	// gone on since. It is zero otherwise, and in an old log.
	HangReported time.Time
}

// maxWorldSize is more ranks than any job has.
const maxWorldSize = 1 << 24

// Read weighs the messages of a log. The world size is zero where the caller does not know it.
func Read(log evidence.Log, ending Ending, worldSize int) Reading {
	all := cluesOf(log)
	recovery := lastRecovery(all)
	overcome, errors := splitAtRecovery(recovery, standing(all, log, ending))
	weigh(errors)
	markForeign(errors, all, log, ending)
	cause := chooseCause(errors)
	unknown := unknownCause(log, errors, cause, ending)
	if unknown != nil && recovery == nil {
		cause, errors = unknown, append(errors, unknown)
	}
	classByWords(cause, errors, ending)
	classByDamage(cause, errors, ending)

	r := Reading{
		WorldSize:   cmp.Or(min(worldSize, maxWorldSize), log.WorldSize),
		Observation: evidence.Observation{Source: evidence.Output},
		Processes:   processes(log, errors),
	}
	if slices.ContainsFunc(errors, (*clue).reportsDeath) {
		r.Death = DeathReported
	}
	switch {
	case recovery != nil && (cause == nil || cause.weight == degraded):
		r.explainRecovery(recovery, overcome)
	case cause != nil && (cause.weight > degraded || ending != Failed):
		r.explain(cause, errors, log.Incomplete, ending)
		r.Report = reportOf(cause, all, log.LastLines)
		if ending == Unknown && cause.kind.Unwatched != "" {
			r.Advice = append(r.Advice, cause.kind.Unwatched)
		}
	case ending == Failed:
		r.Class, r.Summary = job.Application, Summary{Kind: NoReasonGiven}
		r.Quotes = quoteOthers(nil, errors)
	case ending == Succeeded:
		r.Class, r.Summary = job.None, Summary{Kind: JobSucceeded}
	case endsInWaitingStack(log, ending):
		r.explainStack(*log.WaitingFrame)
	default:
		r.explainHealth(all)
	}
	if r.Clarity < Named && ending != Succeeded {
		r.LastLines = log.LastLines
	}
	for _, c := range all {
		if c.kind.Role == evidence.RoleNote && !c.kind.Excused && !slices.Contains(r.Signatures, c.Signature) {
			r.Signatures = append(r.Signatures, c.Signature)
		}
	}
	r.Phase = phase(log, all, errors)
	r.NoRerun = whyNoRerun(log, all, cause, ending)
	r.HangReported = hangReported(errors)
	return r
}

// explainHealth describes a log in which no error stands.
func (r *Reading) explainHealth(all []*clue) {
	r.Class, r.Summary = job.None, Summary{Kind: NothingKnown}
	var worst *clue
	for _, c := range all {
		if c.weight > degraded && !c.kind.Excused && (worst == nil || c.weight > worst.weight) {
			worst = c
		}
	}
	if worst != nil {
		r.Summary = Summary{Kind: WentOnAfterErrors}
		r.Quotes = []Quote{worst.quote(Survived)}
	}
}
