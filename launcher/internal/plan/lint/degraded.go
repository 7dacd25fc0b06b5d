package lint

import (
	"slices"
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
)

// socketCause is one reason for which a library may be on sockets.
type socketCause struct {
	Libraries []string
	Variable  string
	Values    text.Globs
	Remedy    string
	// Interface is the variable that picks the interface, for a library that has only sockets.
	Interface string
	Expected  bool
}

// Degraded returns the adapter and the remedy if a job on several nodes runs
// on sockets beside an active adapter, and otherwise nil. usesVerbs says that a
// rank has a file in /dev/infiniband open. facts.Env should be the attempt's
// own environment, so that a variable that asks for sockets can be named.
func Degraded(facts job.Facts, usesVerbs bool) *job.UnusedAdapter {
	if usesVerbs || facts.Scale.Nodes < 2 {
		return nil
	}
	ports := facts.Network.ActivePorts()
	if slices.ContainsFunc(ports, func(port job.Port) bool { return known().AdaptersWithoutVerbs.Match(port.Device) }) {
		return nil
	}
	// An Ethernet port without a RoCE address is an ordinary network card.
	ports = slices.DeleteFunc(ports, func(port job.Port) bool { return port.LinkLayer == "Ethernet" && port.GIDIndex < 0 })
	i := slices.IndexFunc(known().Sockets, func(cause socketCause) bool { return cause.fits(facts) })
	if len(ports) == 0 || i < 0 {
		return nil
	}
	unused := known().Sockets[i].remedy(facts, ports)
	if unused != nil {
		unused.Nodes, unused.Devices = facts.Scale.Nodes, devices(ports)
	}
	return unused
}

func (c socketCause) fits(facts job.Facts) bool {
	return (c.Variable == "" || c.Values.Match(facts.Env[c.Variable])) &&
		slices.ContainsFunc(facts.Libraries, func(library job.Library) bool { return slices.Contains(c.Libraries, library.Name) })
}

// remedy fills in only that part of its result. It is nil where the job can do no better.
func (c socketCause) remedy(facts job.Facts, ports []job.Port) *job.UnusedAdapter {
	switch {
	case c.Expected:
		return nil
	case c.Variable != "":
		return &job.UnusedAdapter{Variable: c.Variable, Value: text.Shorten(facts.Env[c.Variable], 40)}
	case c.Interface == "":
		return &job.UnusedAdapter{Advice: c.Remedy}
	}
	inUse := strings.Split(facts.Env[c.Interface], ",")
	for _, candidate := range facts.Network.Interfaces {
		if candidate.Primary && facts.Env[c.Interface] == "" {
			inUse = append(inUse, candidate.Name)
		}
	}
	var remedy *job.UnusedAdapter
	for _, port := range slices.Backward(ports) {
		switch {
		case port.Interface == "":
		case slices.Contains(inUse, port.Interface):
			return nil
		default:
			remedy = &job.UnusedAdapter{Variable: c.Interface, Interface: port.Interface}
		}
	}
	return remedy
}
