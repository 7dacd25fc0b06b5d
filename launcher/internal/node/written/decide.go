package written

import (
	"maps"
	"slices"
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
)

const (
	// maxStrayBytes is how many bytes a job may store with no write calls to match. Beyond that, it wrote through a mapping.
	maxStrayBytes = 16 << 20
	// maxSentPerRank is what a library may write to set up a rank's shared memory and connections.
	maxSentPerRank = 8 << 20
	// maxAtStartUp is the most that a start-up is taken to store where nobody finds it, and maxCompiled the same with Python's modules.
	maxAtStartUp = 1 << 20
	maxCompiled  = 64 << 20
	// maxNodesNamed bounds the silent nodes of a doubt.
	maxNodesNamed = 3
)

// totals is the facts of all nodes, added up.
type totals struct {
	Facts
	usage Usage
	// counted is set if any node knows its usage, and whole if nothing that the job wrote can be missing from it.
	counted, whole bool
}

func addUp(byNode map[string]Facts, worldSize int) totals {
	var sum totals
	missing := false
	for _, facts := range byNode {
		if facts.Usage == nil {
			missing = true
		} else {
			sum.usage, sum.counted = sum.usage.plus(*facts.Usage), true
		}
		sum.Harmless = sum.Harmless.plus(facts.Harmless)
		sum.HarmlessFar = sum.HarmlessFar.plus(facts.HarmlessFar)
		sum.Unlinked += facts.Unlinked
		sum.Ranks += facts.Ranks
		sum.RanksSince = max(sum.RanksSince, facts.RanksSince)
		sum.Printed = max(sum.Printed, facts.Printed)
		sum.Local = sum.Local || facts.Local
		sum.Writing = sum.Writing || facts.Writing
		sum.MayCompile = sum.MayCompile || facts.MayCompile
		sum.Uncounted = sum.Uncounted || facts.Uncounted
		sum.Launcher = sum.Launcher || facts.Launcher
		sum.LeftShared = sum.LeftShared || facts.LeftShared
	}
	everyRank := worldSize > 0 && sum.Ranks >= worldSize
	sum.whole = !missing && (sum.Local || everyRank)
	return sum
}

// rest returns what the job stored, and what it gave to write calls, beyond all that is known to be harmless.
func (t totals) rest() (stored, sent int64) {
	rest := t.usage.minus(t.Harmless)
	return rest.Stored - t.usage.Cancelled, rest.Sent - t.Printed
}

// storedWork reports whether the unexplained bytes are more than a start-up can account for.
func (t totals) storedWork() bool {
	bytes := t.unexplained() - t.Unlinked
	// With no rank left to show its mappings, pages that no write call filled may have been shared memory.
	stored, sent := t.rest()
	if t.Ranks == 0 {
		bytes = min(stored, sent)
	}
	return bytes > maxCompiled || bytes > maxAtStartUp && !t.MayCompile
}

// unexplained returns the bytes that went to files which are not known to be harmless.
func (t totals) unexplained() int64 {
	stored, sent := t.rest()
	switch {
	case !t.counted:
		return 0
	case stored > maxStrayBytes:
		return stored
	case t.Uncounted && sent > maxSentPerRank*int64(max(1, t.Ranks)):
		return sent
	}
	return max(0, min(stored, sent))
}

// couldHaveWritten reports false for a new file that is larger than all that the job wrote.
func (t totals) couldHaveWritten(file File) bool {
	// An earlier step of the job may have made the file, on nodes where it left no count.
	countedSince := t.RanksSince
	if t.Local {
		countedSince = 0
	}
	// Bytes that were stored and are not explained went somewhere, perhaps into a part of this file.
	stored, _ := t.rest()
	if stored > 0 || !t.whole || file.Born <= countedSince {
		return true
	}
	if file.Counted {
		return file.Size <= t.usage.Stored
	}
	return file.Size <= t.usage.Stored+t.usage.Sent
}

// ofMatchingSize returns the files in the common folders that, alone or as a series, are about as large as what the job stored
// away from its own folders. They explain that better than the caches which other programs filled meanwhile.
func (t totals) ofMatchingSize(far []File) []File {
	t.Harmless = t.Harmless.minus(t.HarmlessFar)
	stored, _ := t.rest()
	sizes := map[string]int64{}
	for _, file := range far {
		sizes[seriesOf(file.Path)] += file.Size
	}
	return slices.DeleteFunc(slices.Clone(far), func(file File) bool {
		size := sizes[seriesOf(file.Path)]
		return size <= maxAtStartUp || size < stored/2 || size > t.usage.Stored
	})
}

// Decide joins the facts of the nodes, by their names. The silent nodes gave none.
func Decide(byNode map[string]Facts, worldSize int, silent []string) evidence.Written {
	sum := addUp(byNode, worldSize)
	bySign := map[Sign][]File{}
	for _, file := range distinctFiles(byNode) {
		couldHave := file.Sign == Open || sum.couldHaveWritten(file)
		switch {
		// That another program writes a file does not show that this job left it alone.
		case file.Named && (file.Sign >= Moving || !couldHave):
			file.Sign = Crowded
		// Processes that outlive a crashed launcher take their counts along.
		case !couldHave && sum.Ranks == 0 && file.Sign == Near:
			file.Sign = Crowded
		case !couldHave:
			continue
		case file.Sign == Moving && sum.Writing:
			file.Sign = Crowded
		}
		bySign[file.Sign] = append(bySign[file.Sign], file)
	}
	own := slices.Concat(bySign[Open], bySign[Near])
	unexplained := sum.unexplained()
	if unexplained > 0 {
		own = append(own, bySign[Crowded]...)
	}
	if unexplained > 0 && sizeOf(bySign[Far]) <= sum.usage.Stored {
		own = append(own, bySign[Far]...)
	} else {
		own = append(own, sum.ofMatchingSize(bySign[Far])...)
	}

	var result evidence.Written
	for _, file := range own[:min(len(own), evidence.MaxFilesWritten)] {
		result.Files = append(result.Files, file.Path)
	}
	slices.Sort(result.Files)
	result.Unfound = len(own) == 0 && sum.storedWork()
	switch {
	case len(silent) > 0:
		result.Doubt = &evidence.Doubt{Kind: evidence.NodesSilent, Nodes: silent[:min(len(silent), maxNodesNamed)]}
	case unexplained > 0 && len(own) == 0:
		result.Doubt = &evidence.Doubt{Kind: evidence.BytesUnexplained, Bytes: unexplained}
	case len(bySign[Crowded]) > 0 && unexplained == 0:
		result.Doubt = &evidence.Doubt{Kind: evidence.WriterUnknown, Path: bySign[Crowded][0].Path}
	case sum.LeftShared && !sum.Launcher:
		result.Doubt = &evidence.Doubt{Kind: evidence.SharedNotSearched}
	default:
		result.Doubt = doubtOfGaps(byNode, sum.whole)
	}
	return result
}

// doubtOfGaps names a place that was not searched, unless the kernel's count shows that the job wrote nothing there.
func doubtOfGaps(byNode map[string]Facts, whole bool) *evidence.Doubt {
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		facts := byNode[node]
		switch {
		case facts.Ending:
		case facts.Gap != "" && (!whole || facts.GapUncounted):
			return &evidence.Doubt{Kind: evidence.PathNotSearched, Path: facts.Gap, Nodes: []string{node}}
		case facts.More && !whole:
			return &evidence.Doubt{Kind: evidence.TooManyChanged, Nodes: []string{node}}
		}
	}
	return nil
}

// distinctFiles returns each path once, in order. A process that has the file open outweighs what other nodes guess.
func distinctFiles(byNode map[string]Facts) []File {
	weight := map[Sign]int{Open: 5, Foreign: 4, Near: 3, Crowded: 2, Moving: 1, Far: 0}
	byPath := map[string]File{}
	for _, facts := range byNode {
		for _, file := range facts.Files {
			known, again := byPath[file.Path]
			named := known.Named || file.Named
			if !again || weight[file.Sign] > weight[known.Sign] {
				known = file
			}
			known.Named = named
			byPath[file.Path] = known
		}
	}
	return slices.SortedFunc(maps.Values(byPath), func(a, b File) int { return strings.Compare(a.Path, b.Path) })
}

func sizeOf(files []File) (size int64) {
	for _, file := range files {
		size += file.Size
	}
	return size
}
