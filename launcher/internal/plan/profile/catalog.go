package profile

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"rankwatch.example/rankwatch/launcher/internal/base/builtin"
	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/evidence/logscan"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/settings"
	"rankwatch.example/rankwatch/profiles"
)

// Catalog is the whole configuration. Its methods are safe for concurrent use.
type Catalog struct {
	Watch      settings.Watch
	Hooks      Hooks
	Signatures map[string]logscan.Spec // the user's own
	// Withheld is what untrusted files asked for and do not get, in the order read.
	Withheld []Withheld
	// Assignments say where options were set, each beating those before it. Loading
	// notes what the [watch] tables were allowed, and the caller adds its variables and flags.
	Assignments []Assignment
	// ConfigNamedIn is the file that set Watch.Config.
	ConfigNamedIn string

	users  []*Profile // in the order in which they apply
	byName map[string]*Profile

	mutex  sync.Mutex
	parsed map[string][]*Profile // the built-in files read so far
}

// libraryFiles hold each library's defaults and its list of fallbacks. A launch reads only those of its own libraries.
func libraryFiles() []string {
	var files []string
	for _, name := range append(slices.Clone(job.LibraryNames), "common", "sites") {
		files = append(files, libraryFile(name))
	}
	return files
}

func libraryFile(name string) string { return "libraries/" + name + ".toml" }

// cureFiles are not read until a job has failed, so they can grow at no cost to a launch.
func cureFiles() []string {
	files, _ := fs.Glob(profiles.FS(), "cures/*.toml")
	return files
}

func builtInFiles() []string { return append(libraryFiles(), cureFiles()...) }

func (c *Catalog) define(p *Profile) {
	c.users = append(slices.DeleteFunc(c.users, func(old *Profile) bool { return old.Name == p.Name }), p)
	c.byName[p.Name] = p
}

// builtIn parses one built-in file on first use. The tests check these files,
// which saves every launch from doing so.
func (c *Catalog) builtIn(file string) []*Profile {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if parsed, ok := c.parsed[file]; ok {
		return parsed
	}
	top := place{problems: &problems{}, file: "built-in " + path.Base(file)}
	table := builtin.Decode[struct{ Profile map[string]any }](file).Profile
	parsed := readProfiles(top, table, namesIn(file))
	for _, p := range parsed {
		p.BuiltIn = true
	}
	if c.parsed == nil {
		c.parsed = map[string][]*Profile{}
	}
	c.parsed[file] = parsed
	return parsed
}

// namesIn lists the profiles of a built-in file from its headers alone. One with tables of its own is listed again for each.
func namesIn(file string) (names []string) {
	for _, rest := range strings.Split("\n"+builtin.Text(file), "\n[profile.")[1:] {
		names = append(names, rest[:strings.IndexAny(rest, ".]")])
	}
	return names
}

// indexOf maps each profile to its file.
func indexOf(files []string) map[string]string {
	index := map[string]string{}
	for _, file := range files {
		for _, name := range namesIn(file) {
			index[name] = file
		}
	}
	return index
}

var (
	libraryIndex = sync.OnceValue(func() map[string]string { return indexOf(libraryFiles()) })
	builtInIndex = sync.OnceValue(func() map[string]string { return indexOf(builtInFiles()) })
)

// find returns the profile that has the name, or nil.
func (c *Catalog) find(name string) *Profile {
	if p, ok := c.byName[name]; ok {
		return p
	}
	file, ok := libraryIndex()[name]
	if !ok {
		file, ok = builtInIndex()[name]
	}
	if !ok {
		return nil
	}
	parsed := c.builtIn(file)
	return parsed[slices.IndexFunc(parsed, func(p *Profile) bool { return p.Name == name })]
}

func (c *Catalog) closest(name string) string {
	return text.Closest(text.Shorten(name, maxNameBytes), append(sortedKeys(c.byName), sortedKeys(builtInIndex())...))
}

func (c *Catalog) missing(name string) error {
	name = text.Shorten(name, maxNameBytes)
	if closest := c.closest(name); closest != "" {
		return fmt.Errorf("there is no profile %q; did you mean %q?", name, closest)
	}
	return fmt.Errorf(`there is no profile %q; "rankwatch profiles list" shows those that exist`, name)
}

// usable finds a profile that is asked for by name.
func (c *Catalog) usable(name string) (*Profile, error) {
	p := c.find(name)
	if p == nil {
		return nil, c.missing(name)
	}
	if !p.enabled() {
		return nil, fmt.Errorf("profile %s is turned off in %s; remove enabled = false there", name, text.Printable(p.Source))
	}
	return p, nil
}

// layered returns the profiles of the given built-in files that the user has
// not replaced, and then the user's.
func (c *Catalog) layered(files []string) []*Profile {
	var all []*Profile
	for _, file := range files {
		for _, p := range c.builtIn(file) {
			if c.byName[p.Name] == nil {
				all = append(all, p)
			}
		}
	}
	return append(all, c.users...)
}

// allBuiltIn includes the profiles that the user has replaced.
func (c *Catalog) allBuiltIn() []*Profile {
	var all []*Profile
	for _, file := range builtInFiles() {
		all = append(all, c.builtIn(file)...)
	}
	return all
}

// All returns every profile, sorted by name.
func (c *Catalog) All() []Profile {
	var all []Profile
	for _, p := range c.layered(builtInFiles()) {
		all = append(all, *p)
	}
	slices.SortFunc(all, func(a, b Profile) int { return strings.Compare(a.Name, b.Name) })
	return all
}

// UserVariables returns the env table of each profile that is not built in.
func (c *Catalog) UserVariables() []job.Env {
	var all []job.Env
	for _, p := range c.users {
		all = append(all, p.definition.Env)
	}
	return all
}

// Lookup returns the profile that has the name.
func (c *Catalog) Lookup(name string) (Profile, error) {
	if p := c.find(name); p != nil {
		return *p, nil
	}
	return Profile{}, c.missing(name)
}

// ReadCures reads all built-in profiles now, which Cures would otherwise do when it is first called.
func (c *Catalog) ReadCures() { c.layered(builtInFiles()) }
