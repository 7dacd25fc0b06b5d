package argv

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"rankwatch.example/rankwatch/launcher/internal/model/job"
)

// Delivery is a change to the ranks' environment.
type Delivery struct {
	Set job.Env
	// Unset are removed from the environment and from the command line.
	Unset []string
	// Force are the names in Set that also beat values on the command line.
	Force []string
	// Forward are exported variables that must reach the ranks too. Values on the command line beat them.
	Forward []string
	// Exclude are hosts to leave out.
	Exclude []string
	// RankOnly is like Set, but kept from the launcher itself where its command line allows that.
	RankOnly job.Env
	// Arguments are added to those of the program, or of each program of one launch.
	Arguments []string
}

// Command is a launch with a delivery applied.
type Command struct {
	Args     []string
	Env      job.Env  // the whole environment
	Warnings []string // what could not be done, and what the user can do instead
	Excluded bool     // the hosts in Exclude will not be used
	// ArgumentsRefused says why Arguments were not added, and what the user can do. It is empty if they were.
	ArgumentsRefused string
}

// deliverer collects the changes to a command line.
type deliverer struct {
	Launch
	Delivery
	edits
	result Command
	names  []string // of the variables that have to be forwarded
}

// Deliver changes no more of the command line than the delivery needs.
func (l Launch) Deliver(delivery Delivery) Command {
	d := deliverer{Launch: l, Delivery: delivery, edits: newEdits(l.args), result: Command{Env: job.Env{}}}
	maps.Copy(d.result.Env, l.context.Env)
	// First, since it goes before whatever else is inserted at the same place.
	if len(d.Arguments) > 0 {
		d.result.ArgumentsRefused = d.addArguments()
	}
	for _, name := range d.RankOnly.Names() {
		if !d.setInRanks(name, d.RankOnly[name]) {
			d.setAndForce(name, d.RankOnly[name])
		}
	}
	for _, name := range d.Set.Names() {
		d.add(name, d.Set[name])
	}
	for _, name := range d.Forward {
		if value, exported := d.result.Env[name]; exported {
			d.add(name, value)
		}
	}
	for _, name := range d.Unset {
		delete(d.result.Env, name)
	}
	d.names = slices.DeleteFunc(d.names, func(name string) bool { return slices.Contains(d.Unset, name) })
	// Inside first: what a container needs has to pass the launcher before it.
	for _, st := range slices.Backward(l.stages) {
		d.overrule(st)
		d.forward(st)
	}
	if len(d.Exclude) > 0 {
		d.result.Excluded = d.exclude()
	}
	d.result.Args, d.result.Warnings = d.apply(), unique(d.result.Warnings)
	return d.result
}

func (d *deliverer) add(name, value string) {
	d.result.Env[name] = value
	if !slices.Contains(d.names, name) {
		d.names = append(d.names, name)
	}
}

// setAndForce leaves the caller's map and slice as they are.
func (d *deliverer) setAndForce(name, value string) {
	set := job.Env{name: value}
	maps.Copy(set, d.Set)
	d.Set, d.Force = set, append(slices.Clone(d.Force), name)
}

// setInRanks gives the ranks a variable by an option of the launcher, if nothing can undo that on the way.
func (d *deliverer) setInRanks(name, value string) bool {
	launchers := d.launchersIn(nil)
	if len(launchers) != 1 || d.Container {
		return false
	}
	st := launchers[0]
	if st.RankOnly == "" || st.guessed || st.name == OpenMPI && d.parameter(st, envList) != "" {
		return false
	}
	for _, other := range d.stages {
		if other.isClean() || other.Drops || slices.ContainsFunc(other.sections, func(s section) bool {
			return len(missing([]string{name}, s.assignments())) == 0 || other == st && !s.editable()
		}) {
			return false
		}
	}
	for i, s := range st.sections {
		if i == 0 || !st.Global {
			d.insertTemplate(s.start, st.RankOnly, name, value)
		}
	}
	return true
}

func (d *deliverer) insertTemplate(at int, template, name, value string) {
	for field := range strings.FieldsSeq(template) {
		d.insert(at, strings.NewReplacer("NAME", name, "VALUE", value).Replace(field))
	}
}

func (d *deliverer) warn(format string, args ...any) {
	d.result.Warnings = append(d.result.Warnings, fmt.Sprintf(format, args...))
}

func (d *deliverer) isForced(name string) bool {
	_, set := d.Set[name]
	return set && slices.Contains(d.Force, name)
}

// beats reports whether the delivery has to do away with an assignment.
func (d *deliverer) beats(given assignment) bool {
	return slices.Contains(d.Unset, given.name) || given.valued && d.isForced(given.name) && given.value != d.Set[given.name]
}

func (d *deliverer) withoutBeaten(items []string) []string {
	var kept []string
	for _, given := range listed(option{}, items) {
		if !d.beats(given) {
			kept = append(kept, given.item)
		}
	}
	return kept
}

// withNames adds the names that a list lacks.
func withNames(items, names []string) []string {
	return append(items, missing(names, listed(option{}, items))...)
}

func missing(names []string, given []assignment) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return slices.ContainsFunc(given, func(a assignment) bool { return a.name == name })
	})
}

// where says where a command stands that cannot be edited.
func (c scope) where() string { return cmp.Or(c.script, "a shell string or file") }

// overrule removes the options that would beat the delivery.
func (d *deliverer) overrule(st *stage) {
	for _, s := range st.sections {
		for _, given := range s.assignments() {
			o := given.option
			switch {
			case !d.beats(given) || o.computed() && strings.HasSuffix(given.name, "PATH"):
			case !o.editable() && !given.valued:
			case !o.editable():
				d.warn("%s is set in %s, where rankwatch cannot change it; move the setting in front of rankwatch", given.name, st.where())
			case given.item == "":
				d.remove(o)
			case o.role == "set-list":
				if kept := d.withoutBeaten(splitList(o.value(), ',')); len(kept) > 0 {
					d.replace(o, strings.Join(kept, ","))
				} else {
					d.remove(o)
				}
			}
		}
		for _, o := range s.options {
			if slices.ContainsFunc(strings.Fields(st.Beats[o.name]), d.isForced) && o.editable() {
				d.remove(o)
			}
		}
	}
}

// setValue gives an option the value that the delivery needs.
func (d *deliverer) setValue(st *stage, o option, value string) {
	switch {
	case value == o.value():
	case o.editable():
		d.replace(o, value)
	default:
		d.warn("rankwatch cannot change %q in %s; write %q there", o.value(), st.where(), value)
	}
}

// setVariable changes a variable that a launcher reads, wherever it was given.
func (d *deliverer) setVariable(st *stage, name, value string) {
	if value == st.env[name] {
		return
	}
	d.result.Env[name] = value
	for _, earlier := range d.stages[:slices.Index(d.stages, st)] {
		for _, given := range earlier.sections[0].assignments() {
			if given.name == name && earlier.name == "env" {
				d.setValue(earlier, given.option, name+"="+value)
			}
		}
	}
}

// forward makes a stage pass the variables on.
func (d *deliverer) forward(st *stage) {
	switch {
	case st.guessed:
		if len(d.names) > 0 && len(d.Hosts) > 1 && st.env["SLURM_JOB_ID"] == "" {
			d.warn("cannot tell which MPI's %s this is, so variables may not reach other nodes; give its full path", st.command.text)
		}
	case st.name == Srun:
		d.exportThroughSrun(st)
		d.beatImageUnderPyxis(st)
	case st.name == OpenMPI:
		d.forwardThroughOpenMPI(st)
	case st.name == DeepSpeed:
		d.forwardThroughDeepSpeed(st)
	case st.name == "apptainer":
		d.forwardIntoApptainer(st)
	case st.Forward != "" && (st.Drops || st.isClean()):
		d.forwardByOption(st, d.names)
	}
}

// isClean reports whether the tool was told not to pass its environment on.
func (st *stage) isClean() bool {
	_, value := st.variable("clean")
	return !slices.Contains([]string{"", "0", "false", "all"}, strings.ToLower(value)) ||
		slices.ContainsFunc(st.sections, func(s section) bool { return s.has("clean") || s.has("clean-own") || st.filtersIn(s) })
}

// filtersIn reports whether an option that usually sets a variable removes some instead, as Flux's --env=-* does.
func (st *stage) filtersIn(s section) bool {
	return slices.ContainsFunc(s.all("set"), func(o option) bool {
		return slices.ContainsFunc(strings.Fields(st.Filters), func(start string) bool { return strings.HasPrefix(o.value(), start) })
	})
}

// forwardByOption names each variable in the way that the tool's table gives.
func (d *deliverer) forwardByOption(st *stage, names []string) {
	for i, s := range st.sections {
		switch {
		case st.ForwardOwn != "" && s.has("clean-own"):
			d.forwardIn(st, s, st.ForwardOwn, missing(names, d.standing(s, "genv")))
		case !st.Global:
			d.forwardIn(st, s, st.Forward, missing(names, d.standing(s, "")))
		}
		if st.Global && i == 0 {
			d.forwardIn(st, s, st.Forward, missing(names, d.standing(s, "env")))
		}
	}
}

// standing returns the assignments that the delivery leaves in a section, but for one option's.
func (d *deliverer) standing(s section, except string) []assignment {
	return slices.DeleteFunc(s.assignments(), func(given assignment) bool {
		return d.beats(given) || except != "" && given.option.name == except
	})
}

// forwardIn adds the words of a template to a section, once for each name.
func (d *deliverer) forwardIn(st *stage, s section, template string, names []string) {
	at := s.start
	if st.Assigns || st.Filters != "" {
		at = s.end
	}
	for _, name := range names {
		if st.Kind == "container" && d.isSearchPath(name) {
			continue
		}
		if at == nested {
			d.warn("%s in %s does not pass rankwatch's variables on; put it on rankwatch's own command line",
				path.Base(st.command.text), st.where())
			return
		}
		value := d.result.Env[name]
		if st.Evaluates && value != "" {
			value = shellescape.Quote(value)
		}
		d.insertTemplate(at, template, name, value)
	}
}

// isSearchPath warns of a variable whose value outside would hide the image's own.
func (d *deliverer) isSearchPath(name string) bool {
	isPath := strings.HasSuffix(name, "PATH")
	if isPath {
		d.warn("%s is not passed into the container, where it would replace the image's own", name)
	}
	return isPath
}
