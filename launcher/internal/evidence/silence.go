package evidence

// Silence is what is known of a node whose agent gave no answer.
type Silence struct {
	// Error is what went wrong on the way to the agent.
	Error string `json:"error"`
	// Sign is empty if nothing shows whether the node lives.
	Sign             LifeSign `json:"sign,omitempty"`
	SchedulersReason string   `json:"schedulers_reason,omitempty"`
}

// LifeSign is what shows a silent node to be dead or alive.
type LifeSign string

// The signs.
const (
	ConnectionsOpen   LifeSign = "connections-open" // and it answers pings
	AnswersRanks      LifeSign = "answers-ranks"    // on the network that they use
	AnswersPings      LifeSign = "answers-pings"
	SchedulerGaveUp   LifeSign = "scheduler-gave-up"  // SchedulersReason
	ConnectionsClosed LifeSign = "connections-closed" // and its daemon is gone
	AnswersNothing    LifeSign = "answers-nothing"
)
