package logs

import (
	"cmp"

	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
)

// Summary is what happened by the output's account, and where. report/output.go has its sentence.
type Summary struct {
	Kind SummaryKind
	// Signature names the message, and Text is that signature's own summary of it, which may be empty.
	Signature, Text string
	// Error is the job's own wording of the error.
	Error string
	// Area is what the words of the error are about, or empty.
	Area string
	// Part is the class of the code that crashed or was found broken, and Site the function or file of the crash.
	Part job.Class
	Site string
	// Ranks and Host are where the cause arose. Either may be empty.
	Ranks nodeset.Set
	Host  string
}

// SummaryKind is one sort of thing that an output can show.
type SummaryKind string

// The kinds of summary, with the fields that each uses.
const (
	NothingKnown       SummaryKind = "nothing-known"
	WentOnAfterErrors  SummaryKind = "went-on"
	JobSucceeded       SummaryKind = "succeeded"
	NoReasonGiven      SummaryKind = "no-reason"
	WaitingStack       SummaryKind = "waiting-stack"
	FailedAndRecovered SummaryKind = "failed-and-recovered" // Signature, Text
	HungAndRecovered   SummaryKind = "hung-and-recovered"   // Signature, Text
	KnownMessage       SummaryKind = "known-message"        // Signature, Text
	UnknownError       SummaryKind = "unknown-error"        // Area
	LibraryException   SummaryKind = "library-exception"    // Area, Error
	ForeignError       SummaryKind = "foreign-error"        // Error
	CrashInside        SummaryKind = "crash-inside"         // Part, Site
	CrashBesideDamage  SummaryKind = "crash-beside-damage"  // Signature, Text, Part
)

// Hint is advice for a cause that its signature's own advice does not fit.
type Hint int

// The hints.
const (
	NoHint Hint = iota
	LookAtOtherProgram
	TryAnotherTransport
)

// summary tells the error without its place.
func (c *clue) summary() Summary {
	switch {
	case c.foreign:
		return Summary{Kind: ForeignError, Error: c.Quote}
	case c.crashSite != "":
		return Summary{Kind: CrashInside, Part: c.class, Site: c.crashSite}
	case c.damage != nil:
		summary := c.bySignature(CrashBesideDamage)
		summary.Part = c.class
		return summary
	case c.guessed && c.Signature == "":
		return Summary{Kind: UnknownError, Area: c.Area.Name}
	case c.guessed:
		return Summary{Kind: LibraryException, Area: c.Area.Name, Error: c.Values["error"]}
	}
	return c.bySignature(KnownMessage)
}

func (c *clue) bySignature(kind SummaryKind) Summary {
	return Summary{Kind: kind, Signature: c.Signature, Text: c.fill(c.kind.Summary)}
}

// placeOf returns the ranks and the host where the cause arose, as far as that is worth telling.
func (r *Reading) placeOf(cause *clue, failed nodeset.Set) (ranks nodeset.Set, host string) {
	if cause.weight == timeout || cause.weight == degraded || cause.reportsCancel() || cause.Node != "" {
		return nodeset.Set{}, ""
	}
	ranks, host = cause.subjects(), cause.Process.Host
	if cause.weight <= exit && !nodeset.Overlap(ranks, failed) {
		ranks, host = nodeset.Set{}, "" // it may only have been taken down with the others
	}
	if ranks.Empty() && failed.Len() == 1 && !differentHosts(host, r.Processes[failed.First()].Host) {
		ranks = failed
	}
	if ranks.Len() == 1 {
		host = cmp.Or(host, r.Processes[ranks.First()].Host)
	}
	return ranks, host
}

// advise returns the advice of the signature that fits the cause, or else a hint. There may be neither.
func advise(cause *clue) ([]string, Hint) {
	switch {
	case cause.foreign:
		return nil, LookAtOtherProgram
	case cause.crashSite != "" && cause.class != job.Application && cause.class != job.Bootstrap:
		return nil, TryAnotherTransport
	case cause.damage != nil:
		return cause.damage.advice(), NoHint
	case cause.crashSite != "" || cause.guessed:
		return nil, NoHint
	}
	return cause.advice(), NoHint
}
