// Package logscan finds known messages in a job's output. Bytes go in, and events and an
// evidence.Log come out. The live watch and diagnose both use it. It decides nothing: which
// message is the cause is for judge/logs to say.
package logscan

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
)

// Limits on what a user may define.
const (
	maxSignatures   = 1000
	maxPatterns     = 64   // in one signature
	maxPatternBytes = 1000 // as written
	maxPatternSteps = 2000 // as compiled, which is what matching costs
)

// Spec is one [signature.NAME] table. Only Pattern and Class are required;
// docs/signatures.md describes the rest and the named groups.
type Spec struct {
	Pattern string    `toml:"pattern"`
	Class   job.Class `toml:"class"`
	// Also holds other wordings of the same message.
	Also []string `toml:"also"`
	// Ambiguous holds wordings that any tool can print, and not only a launcher or a communication library.
	Ambiguous []string `toml:"ambiguous"`
	// Unless rules out the lines that it matches.
	Unless string `toml:"unless"`
	// Details are tried on the line and on the next few, for their named groups.
	Details []string `toml:"details"`
	// Lists matches the later lines that each name a culprit.
	Lists string `toml:"lists"`
	// ContinuedBy matches later lines of the message, which come from the same rank.
	ContinuedBy string             `toml:"continued_by"`
	Role        evidence.Role      `toml:"role"`
	Event       evidence.EventKind `toml:"event"`
	// Survivable marks a message after which a job may well go on.
	Survivable bool `toml:"survivable"`
	// Routine marks a survivable message that healthy jobs print as they work.
	Routine bool `toml:"routine"`
	// Generic marks a pattern that yields to any other on the same line.
	Generic bool `toml:"generic"`
	// Crash marks a message whose backtrace decides the class.
	Crash bool `toml:"crash"`
	// BlamesHost marks a fault of the node that reports it.
	BlamesHost bool `toml:"blames_host"`
	// Opening marks the first line of a report, such as a traceback, whose last
	// line says what went wrong.
	Opening bool `toml:"opening"`
	// LostPeer marks a message that says that another rank has gone.
	LostPeer bool `toml:"lost_peer"`
	// StartUp marks an error that a job can meet only while it starts.
	StartUp bool `toml:"start_up"`
	// NoRetry marks an error that no variable cures.
	NoRetry bool `toml:"no_retry"`
	// Clue marks a note that a fallback may go by.
	Clue bool `toml:"clue"`
	// ExcusedBy names signatures whose presence makes this one harmless.
	ExcusedBy []string `toml:"excused_by"`
	Library   string   `toml:"library"`
	Summary   string   `toml:"summary"`
	Advice    []string `toml:"advice"`
	// Unwatched is advice for a job that did not run under rankwatch.
	Unwatched string `toml:"unwatched"`
	Example   string `toml:"example"`
	Harmless  string `toml:"harmless"`
}

var roles = []evidence.Role{
	evidence.RoleDecisive, evidence.RoleCause, evidence.RoleIndirect, evidence.RoleTimeout, evidence.RoleVague,
	evidence.RoleExit, evidence.RoleConsequence, evidence.RoleDegraded, evidence.RoleNote,
	evidence.RoleHarmless, evidence.RoleFinished, evidence.RoleTests, evidence.RoleLibrary, evidence.RoleRecovery,
}

// With these two, the watch is told nothing.
const (
	noEvent       = "none"
	degradedEvent = "degraded"
)

var eventKinds = []evidence.EventKind{
	evidence.EventHang, evidence.EventDied, evidence.EventQueued, evidence.EventStarted,
	evidence.EventCancelled, evidence.EventStepEnded, noEvent, degradedEvent,
}

// describe fills in the defaults.
func (s Spec) describe() evidence.Signature {
	role, event := evidence.RoleCause, evidence.EventKind("")
	switch s.Class {
	case job.None:
		role = evidence.RoleNote
	case job.DegradedTransport:
		role = evidence.RoleDegraded
	case job.Hang, job.CollectiveTimeout:
		role, event = evidence.RoleTimeout, evidence.EventHang
	}
	event = cmp.Or(s.Event, event)
	if event == noEvent || event == degradedEvent {
		event = ""
	}
	return evidence.Signature{
		Class: s.Class, Role: cmp.Or(s.Role, role), Event: event, Summary: s.Summary, Advice: s.Advice, Unwatched: s.Unwatched,
		Survivable: s.Survivable, Routine: s.Routine, Generic: s.Generic, Crash: s.Crash, Opening: s.Opening, BlamesHost: s.BlamesHost,
		LostPeer: s.LostPeer, StartUp: s.StartUp, NoRetry: s.NoRetry,
		FromRankwatch: strings.HasPrefix(s.Pattern, "^"+rankwatchMark),
	}
}

func (s Spec) patterns() []string { return slices.Concat([]string{s.Pattern}, s.Also, s.Ambiguous) }

// Check reports everything that is wrong with the signature.
func (s Spec) Check() error {
	var problems []error
	if s.Class == "" {
		problems = append(problems, errors.New(`class is missing: add one, such as class = "hang"`))
	}
	problems = append(problems,
		checkWord("class", s.Class, job.Classes),
		checkWord("role", s.Role, roles),
		checkWord("event", s.Event, eventKinds),
		checkWord("library", s.Library, job.LibraryNames))
	if s.Routine && !s.Survivable {
		problems = append(problems, errors.New("routine is for a message that a job survives: add survivable = true"))
	}
	if len(s.Also)+len(s.Ambiguous)+len(s.Details) >= maxPatterns {
		return errors.Join(append(problems, fmt.Errorf("more than %d patterns: split the signature", maxPatterns))...)
	}
	if s.Pattern == "" {
		problems = append(problems, errors.New("pattern is missing: add a regular expression for the message"))
	} else {
		problems = append(problems, checkPattern("pattern", s.Pattern))
	}
	for _, pattern := range s.Also {
		problems = append(problems, checkPattern("also", pattern))
	}
	for _, pattern := range s.Ambiguous {
		problems = append(problems, checkPattern("ambiguous", pattern))
	}
	for _, pattern := range s.Details {
		problems = append(problems, checkPattern("details", pattern))
	}
	if s.Unless != "" {
		problems = append(problems, checkPattern("unless", s.Unless))
	}
	if s.Lists != "" {
		problems = append(problems, checkPattern("lists", s.Lists))
	}
	if s.ContinuedBy != "" {
		problems = append(problems, checkPattern("continued_by", s.ContinuedBy))
	}
	return errors.Join(problems...)
}

func checkWord[S ~string](key string, word S, choices []S) error {
	if word == "" || slices.Contains(choices, word) {
		return nil
	}
	return fmt.Errorf("unknown %s %q; %s", key, word, text.Suggest(string(word), choices))
}

func checkPattern(key, pattern string) error {
	if len(pattern) > maxPatternBytes {
		return fmt.Errorf("%s is longer than %d bytes: match a part of the message", key, maxPatternBytes)
	}
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return fmt.Errorf(`%s is not a regular expression (%s): put \ before any of ()[]{}*+? that is plain text`, key, text.Printable(err.Error()))
	}
	program, err := syntax.Compile(tree.Simplify())
	if err != nil || len(program.Inst) > maxPatternSteps {
		return fmt.Errorf("%s is too complex: use * or + in place of large counts", key)
	}
	if regexp.MustCompile(pattern).MatchString("") {
		return fmt.Errorf("%s matches an empty line: add some text that the message always has", key)
	}
	return nil
}
