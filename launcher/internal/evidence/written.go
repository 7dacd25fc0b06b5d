package evidence

// Written is what an attempt wrote that a rerun would overwrite or append to. Logs are left out.
type Written struct {
	// Files holds at most MaxFilesWritten paths, sorted.
	Files []string `json:"files,omitempty"`
	// Doubt is nil if the list is known to be whole.
	Doubt *Doubt `json:"doubt,omitempty"`
	// Unfound is set if the job is known to have stored more than a start-up does, in files that were not found.
	Unfound bool `json:"unfound,omitempty"`
}

// MaxFilesWritten bounds Written.Files.
const MaxFilesWritten = 50

// Doubt is why there may be files that are not listed.
type Doubt struct {
	Kind  DoubtKind `json:"kind"`
	Nodes []string  `json:"nodes,omitempty"`
	Path  string    `json:"path,omitempty"`
	Bytes int64     `json:"bytes,omitempty"`
}

// DoubtKind says what a Doubt is about.
type DoubtKind string

// The doubts.
const (
	NodesNotAsked     DoubtKind = "nodes-not-asked"
	NodesSilent       DoubtKind = "nodes-silent"      // Nodes, the first few
	BytesUnexplained  DoubtKind = "bytes-unexplained" // Bytes
	WriterUnknown     DoubtKind = "writer-unknown"    // Path
	SharedNotSearched DoubtKind = "shared-not-searched"
	PathNotSearched   DoubtKind = "path-not-searched" // Path, Nodes
	TooManyChanged    DoubtKind = "too-many-changed"  // Nodes
)
