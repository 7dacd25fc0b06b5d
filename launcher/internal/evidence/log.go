package evidence

import (
	"time"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
)

// Log is what a job's output holds: the known messages in it, and what they tell of the job.
// It says nothing of which message is the cause. Its texts are redacted, short and printable.
type Log struct {
	// Signatures describes each kind of message that was seen, by its name.
	Signatures map[string]Signature `json:"signatures,omitempty"`
	// Messages are in the order in which they were read. There are at most MaxMessages.
	Messages []Message `json:"messages,omitempty"`
	// Incomplete is set if messages were left out, so that a rank's silence means nothing.
	Incomplete bool `json:"incomplete,omitempty"`
	// Lines counts the lines of all streams.
	Lines int `json:"lines,omitempty"`
	// Progress is set if the job was seen to count steps, epochs or the like.
	Progress  bool            `json:"progress,omitempty"`
	WorldSize int             `json:"world_size,omitempty"`
	Processes map[int]Process `json:"processes,omitempty"` // by rank
	Libraries []job.Library   `json:"libraries,omitempty"`
	// Unknown is an error near the end that no signature has, or nil.
	Unknown *UnknownError `json:"unknown,omitempty"`
	// WaitingFrame is a frame of communication in a debugger's stack that ends the output, or nil.
	WaitingFrame *Message `json:"waiting_frame,omitempty"`
	LastLines    []string `json:"last_lines,omitempty"`
}

// Area is a part of the machine or its software, such as the network, as signatures/words.toml describes it.
type Area struct {
	Class job.Class `json:"class"`
	// Name follows "an error about".
	Name string `json:"name"`
}

// UnknownError is a line that has the words of an error.
type UnknownError struct {
	Message
	// Repeated is set if later lines have the same words, as when every rank prints it.
	Repeated bool `json:"repeated,omitempty"`
}

// MaxMessages bounds Log.Messages.
const MaxMessages = 5000

// Process says where a rank runs. Either part may be unknown.
type Process struct {
	Host string `json:"host,omitempty"`
	PID  int    `json:"pid,omitempty"`
}

// Origin is the likely writer of a message. Either part may be unknown.
type Origin struct {
	Rank nodeset.Set `json:"rank,omitzero"`
	Host string      `json:"host,omitempty"`
}

// Signature is what is known of one kind of message. docs/signatures.md explains each part.
type Signature struct {
	Class job.Class `json:"class"`
	Role  Role      `json:"role"`
	Event EventKind `json:"event,omitempty"`
	// Summary and Advice hold {name} where one of a message's Values belongs.
	Summary string   `json:"summary,omitempty"`
	Advice  []string `json:"advice,omitempty"`
	// Unwatched is further advice, for a job that did not run under rankwatch.
	Unwatched  string `json:"unwatched,omitempty"`
	Survivable bool   `json:"survivable,omitempty"`
	Routine    bool   `json:"routine,omitempty"`
	Generic    bool   `json:"generic,omitempty"`
	Crash      bool   `json:"crash,omitempty"`
	Opening    bool   `json:"opening,omitempty"`
	BlamesHost bool   `json:"blames_host,omitempty"`
	LostPeer   bool   `json:"lost_peer,omitempty"`
	StartUp    bool   `json:"start_up,omitempty"`
	NoRetry    bool   `json:"no_retry,omitempty"`
	// Excused is set if the log has one of the messages that make this one harmless.
	Excused bool `json:"excused,omitempty"`
	// FromUser is set for a signature that is not built in.
	FromUser bool `json:"from_user,omitempty"`
	// FromRankwatch is set for a line that rankwatch itself printed into an old log.
	FromRankwatch bool `json:"from_rankwatch,omitempty"`
}

// Placeholder matches a {name} in a signature's summary or advice.
var Placeholder = text.LazyPattern(`\{[a-z_]+\}`)

// Fatal reports whether no process carries on after such a message.
func (s Signature) Fatal() bool {
	if s.Survivable || s.Opening {
		return false
	}
	return s.Crash || s.Role == RoleExit || s.Role == RoleDecisive || s.Event == EventDied || s.Event == EventCancelled
}

// Role is how much a message says about the cause of a failure.
type Role string

// The roles of messages that are no failure.
const (
	RoleNote     Role = "note"     // a fact about the job
	RoleDegraded Role = "degraded" // the job runs, but slowly
	RoleHarmless Role = "harmless" // it only reads like an error
	RoleFinished Role = "finished" // the program has done its work
	RoleLibrary  Role = "library"  // a traceback passes through a communication library
	RoleRecovery Role = "recovery" // a later attempt has succeeded
)

// The roles of errors, from the one that explains least to the one that explains most.
const (
	RoleConsequence Role = "consequence" // only ever follows from another failure
	RoleExit        Role = "exit"        // something ended, for no stated reason
	RoleTests       Role = "tests"       // a test suite reports a failed test
	RoleVague       Role = "vague"       // names no more than its area
	RoleTimeout     Role = "timeout"     // a wait for other ranks ran out
	RoleIndirect    Role = "indirect"    // a fault that another rank's death can also produce
	RoleCause       Role = "cause"       // a fault of the rank that reports it
	RoleDecisive    Role = "decisive"    // explains other faults, even those printed before it
)

// IsError reports whether messages of this role tell of a failure.
func (r Role) IsError() bool {
	switch r {
	case RoleConsequence, RoleExit, RoleTests, RoleVague, RoleTimeout, RoleIndirect, RoleCause, RoleDecisive:
		return true
	}
	return false
}

// EventKind is something that a message announces, and that the watch must know at once.
type EventKind string

// The kinds of event.
const (
	EventHang      EventKind = "hang"       // a library says that it has waited too long
	EventDied      EventKind = "died"       // the launcher says that ranks exited or were killed
	EventQueued    EventKind = "queued"     // the launcher waits for an allocation or a step
	EventStarted   EventKind = "started"    // that wait is over
	EventCancelled EventKind = "cancelled"  // time limit, preemption or scancel
	EventStepEnded EventKind = "step-ended" // the scheduler ends the step: on request, or because a rank failed
)

// Message is one occurrence of a signature. In a large job, one Message stands for many ranks that said the same.
type Message struct {
	Signature string `json:"signature"`
	Stream    string `json:"stream"`
	Line      int    `json:"line"`
	// Position counts the lines of all streams that were read before this one.
	Position int `json:"position,omitempty"`
	// Time is when the line was printed. It is zero in an old log.
	Time  time.Time `json:"time,omitzero"`
	Quote string    `json:"quote,omitempty"`
	// Values holds the named groups that the signature's summary and advice use.
	Values map[string]string `json:"values,omitempty"`

	// Ranks printed the message or, if it is the launcher's, are its subject.
	Ranks nodeset.Set `json:"ranks,omitzero"`
	// Tagged is set if the line itself gives those ranks, and not just a bare number or a file's name.
	Tagged  bool    `json:"tagged,omitempty"`
	Process Process `json:"process,omitzero"`
	// Nearby is what the text in and around a message with no rank shows of its writer.
	Nearby Origin `json:"nearby,omitzero"`
	// Culprits are the ranks, and Node the host or host list, that the message blames.
	Culprits nodeset.Set `json:"culprits,omitzero"`
	Node     string      `json:"node,omitempty"`
	// Status is the exit status that a launcher reports.
	Status     string         `json:"status,omitempty"`
	Collective CollectiveNote `json:"collective,omitzero"`
	Backtrace  *Backtrace     `json:"backtrace,omitempty"`

	// Area is what the words are about, in an error that is unknown or known only by its form, as an exception is.
	Area Area `json:"area,omitzero"`
	// Ambiguous is set for a wording that any tool can print, and not only a launcher or a communication library.
	Ambiguous bool `json:"ambiguous,omitempty"`
	// Secondhand is set if a sentence of the program's leads up to the message, which may thus be an old one.
	Secondhand bool `json:"secondhand,omitempty"`
	// Followed is set if the message is survivable, and ordinary output came between it and the next error.
	Followed bool `json:"followed,omitempty"`
	// Outlived is set if the job was seen to work between this error and a later one.
	Outlived bool `json:"outlived,omitempty"`
	// After sums up what followed the last error of the message's stream.
	After Aftermath `json:"after,omitzero"`
}

// CollectiveNote is what a message says of its rank's collective calls.
type CollectiveNote struct {
	Group string `json:"group,omitempty"`
	// Number and Op tell the call that the rank waits in. Number is 0 if the message names none.
	Number int    `json:"number,omitempty"`
	Op     string `json:"op,omitempty"`
	// Started is the number of the last call that the rank started, if TellsStarted.
	Started      int  `json:"started,omitempty"`
	TellsStarted bool `json:"tells_started,omitempty"`
}

// Backtrace is the frames that were printed for a crash.
type Backtrace struct {
	// Functions are innermost first, without those that print the backtrace.
	Functions []string `json:"functions,omitempty"`
	// Before is set if the frames came before the message, with no heading of their own.
	Before bool `json:"before,omitempty"`
	// Site is the function or file in which the crash happened, or empty.
	Site string `json:"site,omitempty"`
	// Transport is fabric, shared-memory or bootstrap if Site belongs to the code for that.
	Transport job.Class `json:"transport,omitempty"`
	// InProgram is set if Site belongs to no library.
	InProgram bool `json:"in_program,omitempty"`
}

// Aftermath sums up the lines that followed an error. All counts but Lines are of a sample of the last ones.
type Aftermath struct {
	Lines int `json:"lines,omitempty"`
	// Ordinary lines are no part of any error, as far as their words show.
	Ordinary int `json:"ordinary,omitempty"`
	// Continued counts the ordinary lines that are the rest of the error's own report.
	Continued int `json:"continued,omitempty"`
	Progress  int `json:"progress,omitempty"`
	// Finished is set if one of the lines says that the work is done.
	Finished bool `json:"finished,omitempty"`
}

// Output that was held in a buffer appears when a rank dies, so a little of it after an error proves nothing.
const (
	// ProgressLines are enough to show work.
	ProgressLines = 3
	// BufferLines are more than a buffer holds.
	BufferLines = 300
)

// Worked reports whether the lines show work.
func (a Aftermath) Worked() bool { return a.Finished || a.Progress >= ProgressLines }
