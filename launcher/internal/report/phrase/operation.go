package phrase

import (
	"cmp"
	"fmt"
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
)

func group(g evidence.Group) string {
	switch g.Kind {
	case evidence.MPIPredefined:
		return g.Name
	case evidence.MPICommunicator:
		if g.Name != "" {
			return fmt.Sprintf("communicator %q", g.Name)
		}
		return madeGroup("communicator", g)
	case evidence.MPIWindow:
		return madeGroup("window", g)
	case evidence.MPIFile:
		return "the file " + g.Name
	case evidence.MPIUnrecorded:
		return "a communicator that is not recorded"
	case evidence.DefaultProcessGroup:
		return "the default process group"
	case evidence.ProcessGroup:
		return "process group " + g.Name + around(" [", g.Description, "]")
	case evidence.NCCLCommunicator:
		return "NCCL communicator " + g.Name
	}
	return strings.TrimSpace(unknown(g.Kind) + " " + g.Name)
}

func madeGroup(noun string, g evidence.Group) string {
	if g.Ordinals == "" {
		return fmt.Sprintf("a %s from %s", noun, g.MadeBy)
	}
	return fmt.Sprintf("%s %s (from %s)", noun, g.Ordinals, g.MadeBy)
}

// ofMPI reports whether calls are said to be made "on" the group, as in MPI's own manual.
func ofMPI(g evidence.Group) bool {
	switch g.Kind {
	case evidence.MPIPredefined, evidence.MPICommunicator, evidence.MPIWindow, evidence.MPIFile, evidence.MPIUnrecorded:
		return true
	}
	return false
}

// operation follows "waits for".
func operation(o evidence.Operation) string {
	switch o.Direction {
	case "":
		return call(o)
	case evidence.Sending:
		return "a receive of " + label(o)
	case evidence.Receiving:
		return "a message with " + label(o)
	}
	return unknown(o.Direction) + " with " + label(o)
}

// call gives "MPI_Bcast #3 on MPI_COMM_WORLD", or "all_reduce #5 of process group 1 (train.py:30)".
func call(o evidence.Operation) string {
	name, site := cmp.Or(o.Name, "collective"), around(" (", o.Site, ")")
	switch {
	case o.Group.Kind == "":
		return name + site
	case ofMPI(o.Group):
		return fmt.Sprintf("%s #%d on %s%s", name, o.Number, group(o.Group), site)
	case o.Number == 0:
		return name + " in " + group(o.Group) + site
	}
	return fmt.Sprintf("%s #%d of %s%s", name, o.Number, group(o.Group), site)
}

// label gives "tag 7 on MPI_COMM_WORLD".
func label(o evidence.Operation) string {
	if o.Tag == evidence.Any {
		return "any tag on " + group(o.Group)
	}
	return fmt.Sprintf("tag %d on %s", o.Tag, group(o.Group))
}
