package phrase

import (
	"fmt"
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
)

// Doubt says why a job may have written files that are not listed. It gives nothing if there is no doubt.
func Doubt(d *evidence.Doubt) string {
	if d == nil {
		return ""
	}
	return text.Printable(doubt(*d))
}

func doubt(d evidence.Doubt) string {
	nodes := strings.Join(d.Nodes, ", ")
	switch d.Kind {
	case evidence.NodesNotAsked:
		return "its nodes could not be asked"
	case evidence.NodesSilent:
		return nodes + " did not say which files the job wrote there"
	case evidence.BytesUnexplained:
		return fmt.Sprintf("the job wrote about %d kB to files that were not found", (d.Bytes+999)/1000)
	case evidence.WriterUnknown:
		return d.Path + " changed, and either this job or another program may have written it"
	case evidence.SharedNotSearched:
		return "the shared folders were not searched"
	case evidence.PathNotSearched:
		return d.Path + " on " + nodes + " is too large or too slow to search for the job's files"
	case evidence.TooManyChanged:
		return "too many files changed on " + nodes + " to tell which are the job's"
	}
	return unknown(d.Kind) + around(": ", d.Path, "")
}
