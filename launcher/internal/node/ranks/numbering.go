package ranks

import (
	"maps"
	"slices"
	"strconv"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
)

// Numbering is where ranks' numbers come from: the name of a launcher's variable, or one of the constants.
type Numbering string

const (
	// NotNumbered is for processes that no launcher gave ranks.
	NotNumbered Numbering = ""
	// ByStartOrder is for workers that a program started itself, as torch.multiprocessing.spawn does.
	ByStartOrder Numbering = "start order"
)

// Best returns the more trustworthy of two numberings. Only the nodes that have the best one have the job's ranks.
func (n Numbering) Best(other Numbering) Numbering {
	if other.order() < n.order() {
		return other
	}
	return n
}

func (n Numbering) order() int {
	if n == NotNumbered {
		return len(rules().Numbering)
	}
	// ByStartOrder is no scheme, and comes before them all: the workers' parent has only a task's number.
	return slices.IndexFunc(rules().Numbering, func(s scheme) bool { return s.Rank == string(n) })
}

// scheme is the variables with which a launcher numbers its ranks. processes.toml explains them.
type scheme struct {
	Rank           string
	Size           []string
	LocalSize      []string `toml:"local_size"`
	Other          []string
	Step, Node     string
	Spawned, World string
	MayStartRanks  bool `toml:"may_start_ranks"`
	SetByPrograms  bool `toml:"set_by_programs"`
}

func (s scheme) variables() []string {
	return slices.Concat([]string{s.Rank, s.Step}, s.Size, s.LocalSize, s.Other)
}

// read returns the rank in env, unless env has merely inherited it.
func (s scheme) read(env, inherited job.Env) (rank int, ok bool) {
	rank, err := strconv.Atoi(env[s.Rank])
	if err != nil || rank < 0 || (s.Node != "" && env[s.Node] == "") {
		return 0, false
	}
	// Slurm's special steps have numbers near 2^32.
	if _, err := strconv.ParseInt(env[s.Step], 10, 32); s.Step != "" && err != nil {
		return 0, false
	}
	return rank, slices.ContainsFunc(s.variables(), func(name string) bool { return env[name] != inherited[name] })
}

func firstNumber(env job.Env, names ...string) int {
	for _, name := range names {
		if n, err := strconv.Atoi(env[name]); err == nil && n > 0 {
			return n
		}
	}
	return 0
}

// Inherited picks from a launcher's environment what Target.Inherited needs.
func Inherited(env job.Env) job.Env {
	picked := job.Env{}
	for _, scheme := range rules().Numbering {
		for _, name := range scheme.variables() {
			if value, ok := env[name]; ok {
				picked[name] = value
			}
		}
	}
	return picked
}

func (s *search) number(process proc.Process, by scheme) (int, bool) {
	return by.read(s.envs[process.PID], s.target.Inherited)
}

// has reports whether any of the schemes numbers a process.
func (s *search) has(process proc.Process, schemes ...scheme) bool {
	return slices.ContainsFunc(schemes, func(by scheme) bool {
		_, ok := s.number(process, by)
		return ok
	})
}

// numberBy returns the ranks that one scheme gives.
func (s *search) numberBy(by scheme, weaker []scheme) ([]Rank, Worlds) {
	if by.Node != "" {
		return s.scriptAndCopies(by), nil
	}
	candidates := map[string]map[int][]proc.Process{}
	for _, process := range s.programs {
		number, ok := s.number(process, by)
		if !ok || s.isHelper(process, by, weaker) {
			continue
		}
		world := by.worldOf(s.envs[process.PID])
		if candidates[world] == nil {
			candidates[world] = map[int][]proc.Process{}
		}
		candidates[world][number] = append(candidates[world][number], process)
	}
	byWorld := map[string][]Rank{}
	for world, byNumber := range candidates {
		for _, number := range slices.Sorted(maps.Keys(byNumber)) {
			for _, process := range s.choose(byNumber[number]) {
				env := s.envs[process.PID]
				rank := Rank{Process: process, Number: number, WorldSize: firstNumber(env, by.Size...), LocalSize: firstNumber(env, by.LocalSize...)}
				byWorld[world] = append(byWorld[world], rank)
			}
		}
	}
	return joinWorlds(byWorld, s.target.Worlds)
}

// isHelper reports whether a process has its number from the rank that started it. A script that sets
// RANK for itself shows the variable only in its children, such as a logger's or a compiler's.
func (s *search) isHelper(process proc.Process, by scheme, weaker []scheme) bool {
	number, _ := s.number(process, by)
	for _, above := range s.Table.Ancestors(process.PID) {
		if s.has(above, by) || !slices.Contains(s.programs, above) || !s.runsPython(above.PID) {
			continue
		}
		if s.holdsGroup(above.PID) {
			return true
		}
		// Before there is a group, the script may as well be a launcher. A launcher's child joins one.
		sameRank := slices.ContainsFunc(weaker, func(other scheme) bool {
			its, ok := s.number(above, other)
			return ok && its == number && firstNumber(s.envs[above.PID], other.Size...) == firstNumber(s.envs[process.PID], by.Size...)
		})
		if sameRank {
			return !slices.ContainsFunc(s.Table.Descendants(above.PID), func(p proc.Process) bool { return s.holdsGroup(p.PID) })
		}
	}
	return false
}

// scriptAndCopies finds a script that has run itself again for each further rank of its node.
// Only the copies have the scheme's variables, and these count within the node.
func (s *search) scriptAndCopies(by scheme) []Rank {
	var ranks []Rank
	for _, script := range s.programs {
		name := pythonScript(s.Args(script.PID))
		if name == "" || s.has(script, by) {
			continue
		}
		local, perNode := []Rank{{Process: script}}, 1
		for _, child := range s.Table.Children(script.PID) {
			number, ok := s.number(child, by)
			if ok && number > 0 && pythonScript(s.Args(child.PID)) == name {
				local, perNode = append(local, Rank{Process: child, Number: number}), max(perNode, number+1)
			}
		}
		if len(local) == 1 {
			continue
		}
		env := s.envs[local[1].PID]
		for _, rank := range local {
			rank.Number += firstNumber(env, by.Node) * perNode
			rank.WorldSize, rank.LocalSize = firstNumber(env, by.Size...), perNode
			ranks = append(ranks, rank)
		}
	}
	slices.SortStableFunc(ranks, func(a, b Rank) int { return a.Number - b.Number })
	return ranks
}
