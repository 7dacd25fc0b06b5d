package written

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/node/ranks"
)

// Attempt is what a node is told of the attempt.
type Attempt struct {
	Account
	// Directory is where the launcher was started, and Command its whole command line.
	Directory string
	Command   []string
	// Ignored are the files and folders that rankwatch writes, or relays the job's output to.
	Ignored []string
	// Scratch starts the paths of the attempt's own files on each node.
	Scratch string
	// Found is the job's share of this node. Alive is unset once the attempt has failed or been ended.
	Found ranks.Found
	Alive bool
}

const (
	// watchTime is how long changed files are watched, to see whether something other than the job writes them.
	watchTime = 1200 * time.Millisecond
	// maxPrograms bounds the distinct command lines of one node that are searched for paths.
	maxPrograms = 32
)

// gathering is the state of one call of Gather.
type gathering struct {
	Attempt
	began    time.Time
	scope    *scope
	facts    Facts
	programs []program
	// earlier is the note from before the attempt was ended, or nil.
	earlier *note
	// open holds the job's own files.
	open      map[string]openFile
	outsiders outsiders
	places    []place
	names     nameSet
	// near and far hold the changes where the job works, and those in the common folders.
	near, far map[string]change
	// moving holds the files that changed while the job stood still or was gone.
	moving    map[string]change
	watchTime time.Duration
}

// Gather finds this node's facts. It is called once while the ranks of a hung attempt are alive,
// and once when those of any failed attempt are gone. It does not wait for a file system that does not answer.
func Gather(ctx context.Context, attempt Attempt) *Facts {
	return newGathering(attempt).run(ctx)
}

func newGathering(attempt Attempt) *gathering {
	g := &gathering{Attempt: attempt, began: fileClock(), open: map[string]openFile{}, moving: map[string]change{}, watchTime: watchTime}
	lead := g.clockLead(time.Now())
	g.Started = g.Started.Add(lead)
	if !g.StillSince.IsZero() {
		g.StillSince = g.StillSince.Add(lead)
	}
	g.scope = &scope{since: g.Started, mounts: readMounts(), ignored: slices.Clone(g.Ignored), streams: map[string]stream{}, maxEntries: maxEntries}
	g.scope.outputs = prepareOutputs(g.Outputs, g.Ignored)
	if g.Scratch != "" {
		g.scope.ignored = append(g.scope.ignored, g.Scratch+"*")
	}
	g.facts = Facts{Launcher: g.LauncherOn == ranks.Identity(), Local: g.Local, Printed: g.Printed}
	if !g.Alive {
		g.recall()
	}
	g.readProcesses()
	return g
}

func (g *gathering) run(ctx context.Context) *Facts {
	g.searchNear(ctx)
	g.searchFar(ctx)
	g.watch(ctx)
	g.listFiles()
	if g.Alive && (g.facts.Launcher || !g.NodesGo) {
		streams := map[string]stream{}
		for path, file := range g.open {
			streams[path] = file.streams
		}
		note{g.began, g.places, streams, slices.Collect(maps.Keys(g.near)), canWriteOnSignal(g.Found)}.leave(g.Scratch)
	}
	return &g.facts
}

// recall narrows the search of an attempt that was ended to what it wrote while it ended.
func (g *gathering) recall() {
	g.earlier = takeNote(g.Scratch)
	if g.earlier == nil {
		return
	}
	g.facts.Ending, g.scope.since, g.places = true, g.earlier.Taken, g.earlier.Places
	for path, streams := range g.earlier.Open {
		g.open[path] = openFile{via: path, streams: streams}
	}
}

func (g *gathering) readProcesses() {
	g.programs = []program{{g.Directory, g.Command, job.ParseEnv(os.Environ())}}
	// Ranks come first, so that the bound on programs never drops them.
	for _, process := range slices.Concat(g.Found.Processes(), g.Found.Members) {
		next := program{Directory: workingDirectory(process.PID), Args: proc.Args(process.PID)}
		known := slices.ContainsFunc(g.programs[1:], func(p program) bool { return p.Directory == next.Directory && slices.Equal(p.Args, next.Args) })
		switch {
		case known || next.Directory == "" || isLauncher(g.Found, process):
		case len(g.programs) < maxPrograms:
			next.env = ranks.Environ(process.PID)
			g.programs = append(g.programs, next)
		default:
			g.places = append(g.places, place{Path: next.Directory})
		}
	}
	for _, process := range g.Found.Members {
		addOpenFiles(g.open, process.PID, isLauncher(g.Found, process))
	}
	for path, file := range g.open {
		g.scope.streams[path] = file.streams
	}
	g.outsiders = readOutsiders(g.Found.Members)
	g.facts.Unlinked = unlinkedMappings(g.Found.Members, g.scope.mounts)
	g.readUsage()
}

func (g *gathering) readUsage() {
	usage, known := usageOf(g.Found)
	if g.facts.Launcher && g.Reaped != nil {
		usage = usage.plus(*g.Reaped)
	}
	// The count of a process is lost with it, unless rankwatch itself waited for it.
	kept := g.Alive || g.facts.Launcher && g.Reaped != nil && g.earlier == nil
	if !known || !kept {
		return
	}
	g.facts.Usage, g.facts.Uncounted, g.facts.Ranks = &usage, g.scope.mounts.anyUncounted(), len(g.Found.Ranks)
	for _, rank := range g.Found.Ranks {
		g.facts.RanksSince = max(g.facts.RanksSince, startOf(rank.Process).Sub(g.Started))
	}
}

// searchNear examines the job's open files, its working directories, and the paths that it names.
func (g *gathering) searchNear(ctx context.Context) {
	common := commonFolders(g.programs)
	s := &search{scope: g.scope}
	var mutex sync.Mutex // guards what follows against tasks that are left behind
	var visited []place
	names := nameSet{words: map[string]bool{}}
	leftShared := false

	visit := func(at place, named bool) {
		s.visit(at, func(path string) bool {
			mutex.Lock()
			defer mutex.Unlock()
			if named && slices.Contains(common, path) {
				return true
			}
			// Thousands of nodes must not all search one folder. The launcher's machine knows of this one too.
			if !g.facts.Launcher && g.scope.mounts.shared(path) && g.launcherKnows(at.Path) {
				leftShared = true
				return true
			}
			visited = append(visited, place{plainPath(at.Path), at.FileOnly})
			return false
		})
	}
	changes, gaps := s.run(ctx, func() {
		for path, file := range g.open {
			s.begin(path, func() bool { return s.examine(path, file.via, true) })
		}
		for _, at := range g.places {
			visit(at, false)
		}
		// The ranks' output is part of their usage.
		if g.facts.Launcher {
			for _, path := range g.Ignored {
				visit(place{Path: path, FileOnly: true}, true)
			}
			for _, output := range g.Outputs {
				visit(place{Path: filepath.Join(output.Folder, output.Name), FileOnly: true}, true)
			}
		}
		var seen sync.Map
		for _, p := range g.programs {
			visit(place{Path: p.Directory}, false)
			s.begin(p.Directory, func() bool {
				places, words := p.places()
				mutex.Lock()
				for _, word := range words {
					names.add(word)
				}
				mutex.Unlock()
				for _, at := range places {
					covered := strings.Contains(at.Path, "*") && within(at.Path, p.Directory)
					_, again := seen.LoadOrStore(at, true)
					if !again && !covered {
						visit(at, true)
					}
				}
				return true
			})
		}
		// Results tend to lie beside the log.
		for path := range g.open {
			if !g.scope.isIgnored(path) && !isDisposable(path, g.Directory) && !isSystem(path) {
				beside := filepath.Dir(path)
				_, again := seen.LoadOrStore(beside, true)
				if !again && !slices.Contains(common, beside) {
					visit(place{Path: beside + "/*", FileOnly: true}, true)
				}
			}
		}
	})

	mutex.Lock()
	defer mutex.Unlock()
	g.near, g.places, g.facts.LeftShared = changes, slices.Clone(visited), leftShared
	g.names = nameSet{maps.Clone(names.words), slices.Clone(names.patterns)}
	for _, gap := range gaps {
		_, isOpen := g.open[gap]
		uncounted := isOpen || !g.scope.mounts.counted(plainPath(gap))
		if g.facts.Gap == "" || uncounted && !g.facts.GapUncounted {
			g.facts.Gap, g.facts.GapUncounted = plainPath(gap), uncounted
		}
	}
}

// launcherKnows reports whether the launcher's machine searches a path without being told of it.
func (g *gathering) launcherKnows(path string) bool {
	return within(plainPath(path), g.Directory) || slices.Contains(g.Command, path)
}

// searchFar searches the common folders, if what changed there can be put down to the job or can explain its usage.
func (g *gathering) searchFar(ctx context.Context) {
	g.facts.Harmless = g.harmless()
	here := addUp(map[string]Facts{"": g.facts}, 0)
	// The launcher's machine searches the shared folders for the others, whose usage it does not know.
	forOthers := g.facts.Launcher && g.Alive && !g.Local
	// What went through a mapping is stored with no write calls to match.
	stored, _ := here.rest()
	explain := here.unexplained() > 0 || stored > maxAtStartUp
	onServers := g.facts.Launcher && (explain || forOthers)

	folders, python := commonFolders(g.programs), g.Python
	if explain {
		// Python keeps compiled modules beside their sources.
		for _, rank := range g.Found.Ranks {
			if program := proc.Executable(rank.PID); strings.HasPrefix(filepath.Base(program), "python") {
				folders = append(folders, filepath.Join(program, "../../lib", filepath.Base(program)))
				python = true
			}
		}
		folders = append(folders, g.Directory)
		if cores := coreFolder(); cores != "" {
			folders = append(folders, cores)
		}
	}
	s := &search{scope: g.scope, withCaches: explain || forOthers}
	far, gaps := s.run(ctx, func() {
		for _, folder := range folders {
			skip := func(path string) bool {
				if g.scope.mounts.shared(path) {
					return !onServers
				}
				return !explain && !g.hasToItself(path)
			}
			if !skip(folder) {
				s.visit(place{Path: folder}, skip)
			}
		}
	})
	g.far, g.facts.MayCompile = far, python && explain && (len(gaps) > 0 || !g.Alive)
	maps.DeleteFunc(g.far, func(path string, _ change) bool { _, isNear := g.near[path]; return isNear })
	near := g.facts.Harmless
	g.facts.Harmless = g.harmless()
	g.facts.HarmlessFar = g.facts.Harmless.minus(near)
}

// watch finds the files that something other than the job writes: they change while it stands still or is gone.
func (g *gathering) watch(ctx context.Context) {
	folders := map[string]bool{}
	for path, found := range g.changes() {
		if g.holdsWork(path, found) && g.signOf(path) == Near {
			folders[filepath.Dir(path)] = true
		}
		// Half of the still time is left for late writes, and for clocks that differ.
		still := time.Since(g.StillSince)
		if g.Alive && !g.StillSince.IsZero() {
			age := time.Since(found.changed)
			if age < still/2 && age > -still/2 {
				g.moving[path] = found
			}
		}
	}
	// The other nodes' ranks may be what writes the files that the launcher's machine watches.
	if len(folders) == 0 && (g.facts.Launcher || !g.Alive) {
		return
	}
	list := func() (map[string]change, []string) {
		s := &search{scope: g.scope}
		return s.run(ctx, func() {
			for folder := range folders {
				s.begin(folder, func() bool { return s.list(folder, text.Globs{"*"}, false) })
			}
		})
	}
	usageBefore, _ := usageOf(g.Found)
	before, gaps := list()
	select {
	case <-time.After(g.watchTime):
	case <-ctx.Done():
	}
	after, _ := list()
	usageAfter, _ := usageOf(g.Found)
	g.facts.Writing = usageAfter.Sent > usageBefore.Sent
	for path, now := range after {
		if !now.changed.Equal(before[path].changed) && !slices.Contains(gaps, filepath.Dir(path)) {
			g.moving[path] = now
		}
	}
}

func (g *gathering) changes() map[string]change {
	all := maps.Clone(g.near)
	maps.Copy(all, g.far)
	return all
}

// maxFiles bounds Facts.Files.
const maxFiles = 500

func (g *gathering) listFiles() {
	others := g.readOthers()
	for path, found := range g.changes() {
		if !g.holdsWork(path, found) {
			continue
		}
		file := File{Path: path, Sign: g.signOf(path), Size: found.filled, Counted: g.scope.mounts.counted(path)}
		_, isNear := g.near[path]
		file.Named = found.named || isNear && g.names.has(filepath.Base(path))
		if file.Sign == Near || file.Sign == Far {
			file.Sign = others.weaken(file, found)
		}
		if found.rewritten && found.born.After(g.Started) {
			file.Born = found.born.Sub(g.Started)
		}
		g.facts.Files = append(g.facts.Files, file)
	}
	// The smallest are the hardest to rule out.
	slices.SortFunc(g.facts.Files, func(a, b File) int {
		return cmp.Or(cmp.Compare(a.Sign, b.Sign), cmp.Compare(min(a.Born, 1), min(b.Born, 1)), cmp.Compare(a.Size, b.Size), cmp.Compare(a.Path, b.Path))
	})
	if len(g.facts.Files) > maxFiles {
		g.facts.More = g.facts.Files[maxFiles].Sign < Far
		g.facts.Files = g.facts.Files[:maxFiles]
	}
}
