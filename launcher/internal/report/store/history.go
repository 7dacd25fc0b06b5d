package store

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/record"
)

// The history is a folder with one small file for each run, which says where the run's own folder is. No
// two runs write the same file, so any number of them can share a network file system without locks. All
// else is read from the run's folder, so the history cannot disagree with the reports.
const historyFolder = "runs"

const (
	// maxReaders hides the latency of a network file system.
	maxReaders = 8
	// keepMissing is how long a run's entry outlives its start if its folder cannot be found.
	// Until then, the folder may only be on a disk that this machine lacks.
	keepMissing = 90 * 24 * time.Hour
)

type historyEntry struct {
	Schema  int       `json:"schema"`
	Folder  string    `json:"folder"`
	Started time.Time `json:"started"`
	file    string
}

// ListIn has the run entered in the history below stateDir once it has been saved.
func (f *Folder) ListIn(stateDir string) { f.stateDir = stateDir }

// enter adds the run to the history. If that fails the run is still saved, and the next save tries again.
func (f *Folder) enter(run record.Run) {
	folder, err := filepath.Abs(f.dir)
	if f.stateDir == "" || f.entered || err != nil {
		return
	}
	name := run.Started.UTC().Format("20060102-150405-") + strings.ToLower(rand.Text()[:12]) + ".json"
	// The path is not redacted, or it would lead nowhere.
	err = writeFile(filepath.Join(f.stateDir, historyFolder, name), func(w io.Writer) error {
		return json.NewEncoder(w).Encode(historyEntry{Schema: record.Schema, Folder: folder, Started: run.Started})
	})
	f.entered = err == nil
}

// Summary is one run in a list of runs.
type Summary struct {
	Started time.Time `json:"started"`
	// JobID is as the scheduler shows it: 5_1 for a task of an array.
	JobID   string         `json:"job_id"`
	Program string         `json:"program"`
	Outcome record.Outcome `json:"outcome"`
	// Class is that of the last attempt that had one.
	Class job.Class `json:"class"`
	// SuspectNodes are those of all attempts.
	SuspectNodes []string `json:"suspect_nodes"`
	Folder       string   `json:"folder"`
	// ownID is the number that an array's task has as a job.
	ownID string
}

func summarise(run record.Run, folder string) Summary {
	s := Summary{
		Started: run.Started, JobID: cmp.Or(run.ArrayTask, run.JobID), ownID: run.JobID, Program: run.Program,
		Outcome: run.Outcome, Class: job.None, SuspectNodes: []string{}, Folder: folder,
	}
	for _, attempt := range run.Attempts {
		if attempt.Class != "" && attempt.Class != job.None {
			s.Class = attempt.Class
		}
		s.SuspectNodes = append(s.SuspectNodes, attempt.SuspectNodes...)
	}
	slices.Sort(s.SuspectNodes)
	s.SuspectNodes = slices.Compact(s.SuspectNodes)
	return s
}

func newestFirst(a, b Summary) int {
	return cmp.Or(b.Started.Compare(a.Started), cmp.Compare(a.Folder, b.Folder))
}

// History returns the runs that were entered below stateDir, newest first, and how many more cannot be found.
func History(stateDir string) (runs []Summary, missing int, err error) {
	if stateDir == "" {
		return nil, 0, errors.New("there is no home folder, so no list of runs is kept; set XDG_STATE_HOME")
	}
	var folders refresher
	folders.refresh(stateDir)
	byFolder, err := readEntries(stateDir)
	if err != nil {
		return nil, 0, err
	}
	var mutex sync.Mutex
	var readers errgroup.Group
	readers.SetLimit(maxReaders)
	for folder, entries := range byFolder {
		readers.Go(func() error {
			folders.refresh(folder)
			found := locate(folder, entries)
			mutex.Lock()
			defer mutex.Unlock()
			runs, missing = append(runs, found...), missing+len(entries)-len(found)
			return nil
		})
	}
	_ = readers.Wait() // none fails
	slices.SortFunc(runs, newestFirst)
	return runs, missing, nil
}

// readEntries returns the history's entries by their folders. One that cannot be read costs only itself.
func readEntries(stateDir string) (map[string][]historyEntry, error) {
	dir := filepath.Join(stateDir, historyFolder)
	files, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot read %s: %w", dir, cause(err))
	}
	byFolder := map[string][]historyEntry{}
	for _, file := range files {
		entry := historyEntry{file: filepath.Join(dir, file.Name())}
		// A hidden file is still being written.
		if file.Type().IsRegular() && file.Name()[0] != '.' && ReadJSON(entry.file, &entry) == nil && entry.Folder != "" {
			byFolder[entry.Folder] = append(byFolder[entry.Folder], entry)
		}
	}
	return byFolder, nil
}

// locate finds the runs that were saved in one folder. A later run with the same --run-dir has moved the earlier ones down.
func locate(folder string, entries []historyEntry) []Summary {
	wanted := map[int64]historyEntry{}
	for _, entry := range entries {
		wanted[entry.Started.UnixNano()] = entry
	}
	var found []Summary
	take := func(dir string) {
		run, err := Load(dir)
		if _, ok := wanted[run.Started.UnixNano()]; ok && err == nil {
			found = append(found, summarise(run, dir))
			delete(wanted, run.Started.UnixNano())
		}
	}
	take(folder)
	if len(wanted) == 0 {
		return found
	}
	files, err := os.ReadDir(folder)
	for _, file := range files {
		if strings.HasPrefix(file.Name(), earlierPrefix) {
			take(filepath.Join(folder, file.Name()))
		}
	}
	for _, entry := range wanted {
		if errors.Is(err, fs.ErrNotExist) && time.Since(entry.Started) > keepMissing {
			os.Remove(entry.file)
		}
	}
	return found
}

// Under returns the runs directly under root, newest first, whether or not they are in a history.
func Under(root string) []Summary {
	new(refresher).refresh(root)
	root = usableRoot(root)
	files, _ := os.ReadDir(root)
	var runs []Summary
	for _, file := range files {
		dir := filepath.Join(root, file.Name())
		if run, err := Load(dir); err == nil {
			runs = append(runs, summarise(run, dir))
		}
	}
	slices.SortFunc(runs, newestFirst)
	return runs
}

// OfJob picks the runs of a job. The id of an array stands for all its tasks.
func OfJob(runs []Summary, id string) []Summary {
	wanted, server := plainID(id)
	return slices.DeleteFunc(slices.Clone(runs), func(run Summary) bool {
		shown, itsServer := plainID(run.JobID)
		// qstat cuts the server's name short.
		sameServer := strings.HasPrefix(itsServer, strings.TrimSuffix(server, "*"))
		return run.ownID != id && (!sameServer || shown != wanted && !strings.HasPrefix(shown, wanted+"_"))
	})
}

// longID matches the ids of PBS and LSF: 4711.server, 5[1].server, 5[].server and 5[1].
var longID = text.LazyPattern(`^(\d+)(?:\[(\d*)\])?(?:\.(\D.*))?$`)

// plainID writes a job's id as 4711 or 5_1, and returns the server that it names, if any.
func plainID(id string) (plain, server string) {
	match := longID().FindStringSubmatch(id)
	if match == nil {
		return id, ""
	}
	return strings.TrimSuffix(match[1]+"_"+match[2], "_"), match[3]
}

// RepeatedSuspect is a node that was suspect in more than one run.
type RepeatedSuspect struct {
	Node string `json:"node"`
	Runs int    `json:"runs"`
}

// RepeatedSuspects returns such nodes, the most frequent first.
func RepeatedSuspects(runs []Summary) []RepeatedSuspect {
	counts := map[string]int{}
	for _, run := range runs {
		for _, node := range run.SuspectNodes {
			counts[node]++
		}
	}
	var repeated []RepeatedSuspect
	for _, node := range slices.Sorted(maps.Keys(counts)) {
		if counts[node] > 1 {
			repeated = append(repeated, RepeatedSuspect{node, counts[node]})
		}
	}
	slices.SortStableFunc(repeated, func(a, b RepeatedSuspect) int { return b.Runs - a.Runs })
	return repeated
}
