package argv

import (
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"rankwatch.example/rankwatch/launcher/internal/base/builtin"
)

// The dialects of launchers, as launchers.toml names them.
const (
	Srun      = "srun"
	OpenMPI   = "openmpi"
	Hydra     = "hydra"
	Intel     = "intel"
	PALS      = "pals"
	MpirunRsh = "mpirun_rsh"
	Torchrun  = "torchrun"
	DeepSpeed = "deepspeed"
)

// spec is one table of launchers.toml, which explains the keys.
type spec struct {
	Kind, Like, Verbs, Forward, Outputs, Environment string
	ForwardOwn                                       string `toml:"forward_own"`
	Filters                                          string
	Words, Sections, Valued, Assigns                 bool
	Drops, Global, Fields, SSH, Allocates            bool
	RankOnly                                         string `toml:"rank_only"`
	HostOperands                                     bool   `toml:"host_operands"`
	ConfigColon                                      bool   `toml:"config_colon"`
	OneSlot                                          bool   `toml:"one_slot"`
	ImageArguments                                   bool   `toml:"image_arguments"`
	Evaluates, Counted                               bool
	Operands                                         int
	Flags, Optional, Values, Pairs                   string
	Means, Variables, Beats                          map[string]string
}

// arity is how many values an option takes.
type arity int

const (
	noValue arity = iota
	gluedValue
	oneValue
	twoValues
)

// tool is a command whose arguments are understood.
type tool struct {
	spec
	name    string
	arities map[string]arity
	roles   map[string]string
}

const launchersFile = "knowledge/launchers.toml"

var knowledge = sync.OnceValue(func() string { return builtin.Text(launchersFile) })

// decodeTable decodes one table with its subtables. It cuts them out of the file by string search, for the speed of
// a launch: decoding the whole file takes several times as long. So each header must stand alone on its line, with
// its subtables right after it. A test checks that every table comes out as it does from the whole file.
func decodeTable[T any](name string) T {
	text := knowledge()
	start := strings.Index(text, "\n["+name+"]\n")
	end := start + 1
	for {
		next := strings.Index(text[end:], "\n[")
		if next < 0 {
			end = len(text)
			break
		}
		end += next + 1
		if !strings.HasPrefix(text[end:], "["+name+".") {
			break
		}
	}
	tables := *builtin.DecodePart[map[string]T](launchersFile, []byte(text[start:end]))
	return tables[name]
}

// commands maps a command's name to the tables that may describe it.
var commands = sync.OnceValue(func() map[string][]string {
	index := map[string][]string{}
	for tables, names := range decodeTable[map[string]string]("commands") {
		candidates := strings.Fields(tables)
		for name := range strings.FieldsSeq(names) {
			index[name] = candidates
		}
	}
	return index
})

// tablesFor returns the names of the tables that may describe a command.
func tablesFor(command string) []string {
	name := path.Base(command)
	bare := strings.TrimRight(name, "0123456789.")
	if bare == "python" || bare == "pypy" {
		name = bare
	}
	return commands()[name]
}

const chores = "chores"

func isChore(command string) bool {
	tables := tablesFor(command)
	return len(tables) > 0 && tables[0] == chores
}

// isTool reports whether a command goes on to run another.
func isTool(command string) bool { return len(tablesFor(command)) > 0 && !isChore(command) }

// IsLauncher reports whether a command, by name or path, starts parallel jobs.
func IsLauncher(name string) bool {
	return isTool(name) && toolNamed(tablesFor(name)[0]).Kind == "launcher"
}

func isMPI(table string) bool {
	return slices.Contains([]string{OpenMPI, Hydra, Intel, PALS, MpirunRsh}, table)
}

var loadedTools sync.Map

func toolNamed(name string) *tool {
	if known, ok := loadedTools.Load(name); ok {
		return known.(*tool)
	}
	own := decodeTable[spec](name)
	t := &tool{spec: own, name: name, arities: map[string]arity{}, roles: map[string]string{}}
	if own.Like != "" {
		base := toolNamed(own.Like)
		t.spec, t.arities, t.roles = base.spec, maps.Clone(base.arities), maps.Clone(base.roles)
		t.Verbs, t.Variables, t.ForwardOwn = own.Verbs, own.Variables, own.ForwardOwn
		t.OneSlot = own.OneSlot
	}
	for kind, names := range []string{own.Flags, own.Optional, own.Values, own.Pairs} {
		for option := range strings.FieldsSeq(names) {
			t.arities[option] = arity(kind)
		}
	}
	for role, names := range own.Means {
		for option := range strings.FieldsSeq(names) {
			t.roles[option] = role
		}
	}
	loadedTools.Store(name, t)
	return t
}

// dialect is the tool's name as Launch.Dialect gives it.
func (t *tool) dialect() string { return strings.TrimSuffix(t.name, "-launch") }

// runsPython reports whether a launcher's program is a Python script.
func (t *tool) runsPython() bool { return t.Means["native"] != "" }

// complete returns the option that a long name stands for: itself, or after
// two dashes the one that it abbreviates.
func (t *tool) complete(name string, abbreviable bool) (string, bool) {
	name = strings.ReplaceAll(name, "_", "-")
	if _, ok := t.arities[name]; ok {
		return name, true
	}
	found := ""
	for option := range t.arities {
		if abbreviable && name != "" && strings.HasPrefix(option, name) {
			if found != "" {
				return name, false
			}
			found = option
		}
	}
	// Where the table is partial, the name may be the whole of another option.
	if found == "" || t.Valued && t.arities[found] == noValue {
		return name, false
	}
	return found, true
}
