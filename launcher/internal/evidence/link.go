package evidence

// Link is a dead connection between two nodes, by their names in the job.
type Link struct {
	// From holds the data that To never acknowledges. To is empty if the far end is not known.
	From string   `json:"from"`
	To   string   `json:"to,omitempty"`
	Sign LinkSign `json:"sign"`
	// These are for TCP.
	Address string `json:"address,omitempty"`
	Bytes   int    `json:"bytes,omitempty"`
	Tries   int    `json:"tries,omitempty"`
	// These are for RDMA: a port, and the name of one of its error counters.
	Port    string `json:"port,omitempty"`
	Counter string `json:"counter,omitempty"`
}

// LinkSign is what shows a link to be dead.
type LinkSign string

// The signs.
const (
	DataUnacknowledged LinkSign = "data-unacknowledged"
	QueuePairFailed    LinkSign = "queue-pair-failed"
	QueuePairFrozen    LinkSign = "queue-pair-frozen"
	ProbesUnanswered   LinkSign = "probes-unanswered"
	ConnectUnanswered  LinkSign = "connect-unanswered" // Address has the port too
)
