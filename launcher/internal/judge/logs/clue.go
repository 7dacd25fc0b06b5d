package logs

import (
	"cmp"
	"slices"
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
)

// clue is a message as it stands in the light of the whole log.
type clue struct {
	evidence.Message
	kind evidence.Signature
	// weight and class start as the signature's, and the other messages may change them.
	weight weight
	class  job.Class
	// crashSite is the function or file of a crash whose backtrace decided the class.
	crashSite string
	// damage is the library's error that gave its class to a crash with no backtrace, or nil.
	damage *clue
	// guessed is set for an error whose class comes from its words alone.
	guessed bool
	// foreign is set for an error that reads like a communication library's, but is another program's.
	foreign bool
}

// weight is how much a message says about the cause. A higher one wins. Most stand for a role;
// silentExit and unexplained are earned in a log.
type weight int

const (
	note weight = iota
	degraded
	consequence
	exit
	vague
	silentExit // the exit of a rank that reported no error, when others did
	timeout
	indirect
	unexplained // a traceback whose last line is missing
	fault
	decisive
)

var weights = map[evidence.Role]weight{
	evidence.RoleDegraded:    degraded,
	evidence.RoleConsequence: consequence,
	evidence.RoleExit:        exit,
	evidence.RoleTests:       vague,
	evidence.RoleVague:       vague,
	evidence.RoleTimeout:     timeout,
	evidence.RoleIndirect:    indirect,
	evidence.RoleCause:       fault,
	evidence.RoleDecisive:    decisive,
}

func cluesOf(log evidence.Log) []*clue {
	clues := make([]*clue, len(log.Messages))
	for i, message := range log.Messages {
		kind := log.Signatures[message.Signature]
		clues[i] = &clue{Message: message, kind: kind, weight: weights[kind.Role], class: kind.Class}
	}
	return clues
}

func first(clues []*clue, wanted func(*clue) bool) *clue {
	if i := slices.IndexFunc(clues, wanted); i >= 0 {
		return clues[i]
	}
	return nil
}

func hasRole(role evidence.Role) func(*clue) bool {
	return func(c *clue) bool { return c.kind.Role == role }
}

func (c *clue) reportsDeath() bool { return c.kind.Event == evidence.EventDied }

func (c *clue) reportsCancel() bool { return c.kind.Event == evidence.EventCancelled }

func (c *clue) reportsWait() bool { return c.class == job.Hang || c.class == job.CollectiveTimeout }

func (c *clue) endedForLostPeer() bool { return c.kind.LostPeer && c.kind.Role == evidence.RoleExit }

// subjects are the ranks that the message is about: those that it blames, or else its own.
func (c *clue) subjects() nodeset.Set {
	if !c.Culprits.Empty() {
		return c.Culprits
	}
	return c.Ranks
}

func (c *clue) sameLine(other *clue) bool { return c.Stream == other.Stream && c.Line == other.Line }

func (c *clue) advice() []string {
	var advice []string
	for _, each := range c.kind.Advice {
		advice = append(advice, c.fill(each))
	}
	return advice
}

// fill puts the message's values in place of {name}. A part in double square brackets is left
// out if it lacks a value.
func (c *clue) fill(template string) string {
	var out strings.Builder
	for template != "" {
		plain, rest, _ := strings.Cut(template, "[[")
		optional, rest, _ := strings.Cut(rest, "]]")
		plain, _ = c.substitute(plain)
		out.WriteString(plain)
		if filled, complete := c.substitute(optional); complete {
			out.WriteString(filled)
		}
		template = rest
	}
	return out.String()
}

func (c *clue) substitute(template string) (filled string, complete bool) {
	complete = true
	filled = evidence.Placeholder().ReplaceAllStringFunc(template, func(name string) string {
		value := c.Values[strings.Trim(name, "{}")]
		complete = complete && value != ""
		return cmp.Or(value, "?")
	})
	return filled, complete
}
