package schedulers

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/BurntSushi/toml"

	"rankwatch.example/rankwatch/launcher/internal/base/builtin"
	"rankwatch.example/rankwatch/launcher/internal/plan/trust"
)

type tableFile struct{ Scheduler map[string]*table }

// tables returns them in the order of their ids.
func (f tableFile) tables() []*table {
	var tables []*table
	for _, id := range slices.Sorted(maps.Keys(f.Scheduler)) {
		t := f.Scheduler[id]
		t.id, t.Name = id, cmp.Or(t.Name, id)
		tables = append(tables, t)
	}
	return tables
}

// builtinTables leaves out those that the site has replaced.
var builtinTables = sync.OnceValue(func() []*table {
	return slices.DeleteFunc(builtin.Decode[tableFile]("knowledge/schedulers.toml").tables(), func(t *table) bool {
		return slices.ContainsFunc(siteTables().tables, func(own *table) bool { return own.id == t.id })
	})
})

// additions are what the site's and the user's files hold.
type additions struct {
	tables       []*table
	slurmOptions []string
	mistakes     []error
}

// A folder's rankwatch.toml has no say, since these tables name commands that are run unasked.
var siteTables = sync.OnceValue(func() additions {
	var loaded additions
	loaded.load("/etc/rankwatch/schedulers", trust.Site)
	if config, err := os.UserConfigDir(); err == nil {
		loaded.load(filepath.Join(config, "rankwatch", "schedulers"), trust.User)
	}
	return loaded
})

// load lets a later table replace an earlier one of its id, and go before the others.
func (a *additions) load(folder string, origin trust.Origin) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".toml" || strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		tables, err := readTables(filepath.Join(folder, entry.Name()), origin)
		if err != nil {
			a.mistakes = append(a.mistakes, err)
		}
		for _, t := range tables {
			a.add(t)
		}
	}
}

func readTables(file string, origin trust.Origin) ([]*table, error) {
	data, err := trust.Read(file, origin, maxFileSize)
	if err != nil {
		return nil, err
	}
	tables, err := parseTables(data)
	if err != nil {
		return nil, fmt.Errorf("%s is not used: %w", file, err)
	}
	return tables, nil
}

// IsFile reports whether a file stands where those of schedulers do.
func IsFile(file string) bool {
	whole, _ := filepath.Abs(file)
	return filepath.Base(filepath.Dir(whole)) == "schedulers"
}

// Check returns what is wrong with a scheduler's file.
func Check(file string) error {
	_, err := readTables(file, trust.Named)
	return err
}

const slurmID = "slurm"

func (a *additions) add(t *table) {
	if t.id == slurmID {
		a.slurmOptions = t.Options
		return
	}
	a.tables = slices.Insert(slices.DeleteFunc(a.tables, func(earlier *table) bool { return earlier.id == t.id }), 0, t)
}

const maxFileSize = 1 << 20

func parseTables(data []byte) ([]*table, error) {
	if len(data) > maxFileSize {
		return nil, errors.New("it is larger than 1 MiB")
	}
	var decoded tableFile
	meta, err := toml.Decode(string(data), &decoded)
	if err != nil {
		return nil, err
	}
	if unknown := meta.Undecoded(); len(unknown) > 0 {
		return nil, fmt.Errorf("%s is not a key that rankwatch knows", unknown[0])
	}
	for _, key := range meta.Keys() {
		if len(key) > 2 && key[1] == slurmID && key[2] != "options" {
			return nil, fmt.Errorf("%s: Slurm's table takes only options", key)
		}
	}
	tables := decoded.tables()
	for _, t := range tables {
		if err := t.check(); err != nil && t.id != slurmID {
			return nil, fmt.Errorf("[scheduler.%s]: %w", t.id, err)
		}
	}
	return tables, nil
}
