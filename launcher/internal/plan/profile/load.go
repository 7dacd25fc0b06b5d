package profile

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/evidence/logscan"
	"rankwatch.example/rankwatch/launcher/internal/model/settings"
)

// MaxFileBytes is the size of the largest file that Load takes.
const MaxFileBytes = 256 << 10

// The other limits. Profiles and signatures are counted over all files.
const (
	maxFiles      = 100
	maxProfiles   = 1000
	maxSignatures = 500
	maxEntries    = 1000 // in one list or env table
	maxNameBytes  = 100
	maxNesting    = 16
	maxDotsInLine = 500
	maxProblems   = 100
)

// File is one layer of the user's configuration.
type File struct {
	Name string
	Data []byte
	// Guard is set for a file that the user has not trusted.
	Guard Guard
}

// Load reads the user's files, each beating those before it and the built-in
// ones. Its error is a *multierror.Error, which prints one problem a line.
func Load(files []File) (*Catalog, error) {
	if len(files) > maxFiles {
		return nil, fmt.Errorf("there are more than %d configuration files; merge some", maxFiles)
	}
	c := &Catalog{
		Watch:      settings.Defaults(),
		Hooks:      Hooks{Timeout: defaultHookTimeout},
		Signatures: map[string]logscan.Spec{},
		byName:     map[string]*Profile{},
	}
	var all problems
	var profilesNamedAt place
	allParsed := true
	for _, file := range files {
		top := place{problems: &all, file: file.Name, guard: file.Guard}
		document, order := top.parse(file.Data)
		allParsed = allParsed && document != nil
		named := c.Watch.Profiles
		c.readDocument(top, document, order)
		if !slices.Equal(named, c.Watch.Profiles) {
			profilesNamedAt = top.at("watch", "profile")
		}
	}
	// A name that seems missing may be in a file that could not be read.
	if allParsed {
		c.checkReferences(&all)
		for _, name := range c.Watch.Profiles {
			if !all.full() && c.find(name) == nil {
				profilesNamedAt.fail("%v", c.missing(name))
			}
		}
	}
	if err := all.err(); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Catalog) readDocument(top place, document map[string]any, order []toml.Key) {
	for _, key := range sortedKeys(document) {
		here := top.at(key)
		switch key {
		case "watch":
			c.readWatch(here, here.table(document[key]))
		case "hooks":
			c.readHooks(here, here.table(document[key]))
		case "signature":
			c.readSignatures(here, here.table(document[key]))
		case "profile":
			table := here.table(document[key])
			if len(c.users)+len(table) > maxProfiles {
				here.fail("there are more than %d profiles; remove some", maxProfiles)
				continue
			}
			for _, p := range readProfiles(here, table, profileNames(order)) {
				here.at(p.Name).checkDefinition(p.definition)
				c.checkTurnedOff(here.at(p.Name), p)
				c.restrictProfile(here, &p.definition)
				c.define(p)
			}
		default:
			if isOption(key) {
				here.fail("unknown key here; put it under [watch]")
			} else {
				here.fail("unknown key; %s", text.Suggest(key, []string{"watch", "profile", "signature", "hooks"}))
			}
		}
	}
}

// checkTurnedOff catches a slip in the name of a profile to turn off. A name
// that is like no other may be that of a profile on another cluster.
func (c *Catalog) checkTurnedOff(here place, p *Profile) {
	bare := reflect.DeepEqual(p.definition, definition{Enabled: p.definition.Enabled})
	if !p.enabled() && bare && c.find(p.Name) == nil && c.closest(p.Name) != "" {
		here.fail("%v", c.missing(p.Name))
	}
}

func (c *Catalog) readSignatures(p place, table map[string]any) {
	if len(c.Signatures)+len(table) > maxSignatures {
		p.fail("there are more than %d signatures; remove some", maxSignatures)
		return
	}
	for _, name := range sortedKeys(table) {
		var spec logscan.Spec
		if !p.readNamed(name, table[name], &spec) {
			continue
		}
		if err := spec.Check(); err != nil {
			for line := range strings.SplitSeq(err.Error(), "\n") {
				p.at(name).fail("%s", line)
			}
		}
		c.Signatures[name] = spec
	}
}

// profileNames returns the name of the profile that each key belongs to, if any.
func profileNames(keys []toml.Key) (names []string) {
	for _, key := range keys {
		if len(key) > 1 && key[0] == "profile" {
			names = append(names, key[1])
		}
	}
	return names
}

// readProfiles returns the profiles in the order in which their names are first written.
func readProfiles(p place, table map[string]any, written []string) []*Profile {
	position := map[string]int{}
	for i, name := range slices.Backward(written) {
		position[name] = i
	}
	names := sortedKeys(table)
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(position[a], position[b]) })
	var profiles []*Profile
	for _, name := range names {
		var d definition
		if p.readNamed(name, table[name], &d) {
			profiles = append(profiles, newProfile(name, p.file, d))
		}
	}
	return profiles
}

// readNamed decodes a [profile.NAME] or [signature.NAME] table, if value is one.
func (p place) readNamed(name string, value, target any) bool {
	if _, ok := value.(map[string]any); !ok {
		p.at(name).fail("must be a table, not %s; keys go under a header with a name, such as [%s.mine]", kindOf(value), p.key)
		return false
	}
	if !isName(name) {
		p.at(name).fail("is not a usable name; use up to %d letters, digits, - and _", maxNameBytes)
	}
	p.at(name).decode(value, reflect.ValueOf(target).Elem())
	return true
}
