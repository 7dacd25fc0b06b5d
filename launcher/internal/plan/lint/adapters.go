package lint

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
)

// listSyntax is how one variable lists adapters.
type listSyntax struct {
	Separator string
	ByPrefix  bool `toml:"by_prefix"`
	NeedsPort bool `toml:"needs_port"`
}

func adapters(env job.Env, network job.Network) []Mistake {
	if !network.Known {
		return nil
	}
	var mistakes []Mistake
	for _, name := range sortedKeys(known().Adapters) {
		mistakes = append(mistakes, known().Adapters[name].check(name, env[name], network)...)
	}
	return mistakes
}

func (s listSyntax) check(variable, value string, network job.Network) []Mistake {
	list, excludes := strings.CutPrefix(value, "^")
	list, exact := strings.CutPrefix(list, "=")
	var absent, down, listed, alsoMatched []string
	for entry := range strings.SplitSeq(list, s.Separator) {
		device, rest, hasPort := strings.Cut(entry, ":")
		if device == "" || s.NeedsPort && !hasPort {
			continue
		}
		written, _, _ := strings.Cut(rest, ":")
		number, _ := strconv.Atoi(written)
		ports := slices.DeleteFunc(slices.Clone(network.Ports), func(port job.Port) bool {
			named := port.Device == device || s.ByPrefix && !exact && strings.HasPrefix(port.Device, device)
			return !named || number > 0 && port.Number != number
		})
		active := devices(job.Network{Ports: ports}.ActivePorts())
		// A bare "mlx5" is meant as a prefix; a whole name is not.
		if slices.Contains(devices(ports), device) {
			listed, alsoMatched = append(listed, device), append(alsoMatched, active...)
		} else {
			listed = append(listed, active...)
		}
		switch {
		case excludes:
		case len(ports) == 0:
			absent = append(absent, entry)
		case len(active) == 0:
			down = append(down, entry)
		}
	}

	var mistakes []Mistake
	if absent != nil {
		mistakes = append(mistakes, newMistake(variable+" names "+text.Brief(absent)+", which the node does not have", activeNote(network)))
	}
	if down != nil {
		mistakes = append(mistakes, newMistake(variable+" names "+text.Brief(down)+", with no active port", activeNote(network)))
	}
	alsoMatched = slices.DeleteFunc(alsoMatched, func(device string) bool { return slices.Contains(listed, device) })
	if len(alsoMatched) > 0 {
		exactly := strings.TrimSuffix(value, list) + "=" + list
		found := variable + " matches by prefix, so it also covers " + text.Brief(alsoMatched)
		mistakes = append(mistakes, newMistake(found, fmt.Sprintf("for exact names, set it to %q", exactly)))
	}
	return mistakes
}

// devices returns the adapters that the ports are on, each once.
func devices(ports []job.Port) []string {
	var names []string
	for _, port := range ports {
		if !slices.Contains(names, port.Device) {
			names = append(names, port.Device)
		}
	}
	return names
}

func activeNote(network job.Network) string {
	var names []string
	for _, port := range network.ActivePorts() {
		names = append(names, fmt.Sprintf("%s:%d", port.Device, port.Number))
	}
	if names == nil {
		return "it has no active adapter"
	}
	return "active: " + text.Brief(names)
}
