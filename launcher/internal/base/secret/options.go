package secret

import (
	"path"
	"slices"
	"strings"
	"sync"
)

// tool is a program that takes a credential after an option whose name does not say so.
// Other programs use the same letters for harmless things, as in srun -u and -p.
type tool struct {
	names []string
	// after is a word that must come first, as in docker login.
	after   string
	options []string
	// separators end the user's name, where the value starts with one.
	separators string
	// attached is set if the value follows its option without a gap, and wraps if the options end where a command begins.
	attached, wraps bool
}

var tools = []tool{
	{names: []string{"curl"}, options: []string{"-u", "-U", "-E", "--user", "--proxy-user", "--cert"}, separators: ":"},
	{names: []string{"curl"}, options: []string{"--oauth2-bearer"}},
	{names: []string{"sshpass"}, options: []string{"-p"}, wraps: true},
	{names: []string{"mysql", "mysqldump", "mysqladmin", "mariadb", "7z", "7za"}, options: []string{"-p"}, attached: true},
	{names: []string{"docker", "podman", "skopeo", "helm", "apptainer", "singularity", "oc", "az"}, after: "login", options: []string{"-p"}},
	{names: []string{"mongo", "mongosh", "mongodump", "mongorestore", "twine"}, options: []string{"-p"}},
	{names: []string{"redis-cli"}, options: []string{"-a"}},
	{names: []string{"zip", "unzip", "ipmitool", "sqlcmd"}, options: []string{"-P"}},
	{names: []string{"ldapsearch", "ldapmodify"}, options: []string{"-w"}},
	{names: []string{"smbclient"}, options: []string{"-U", "--user"}, separators: "%"},
	{names: []string{"lftp"}, options: []string{"-u"}, separators: ","},
	{names: []string{"openssl"}, options: []string{"-k"}},
	{names: []string{"openssl"}, options: []string{"-passin", "-passout"}, separators: ":"},
	{names: []string{"wandb"}, options: []string{"login", "--relogin"}},
}

// toolNames saves comparing each word of a text with every name.
var toolNames = sync.OnceValue(func() map[string]bool {
	names := map[string]bool{}
	for _, t := range tools {
		for _, name := range t.names {
			names[name] = true
		}
	}
	return names
})

// place is where a credential starts in a list of words. It ends with its word.
type place struct{ word, offset int }

// findInCommand returns the credentials among the words of one command line, which may start with wrappers.
func findInCommand(words []string) []place {
	var places []place
	for i, word := range words {
		for _, t := range tools {
			if slices.Contains(t.names, path.Base(word)) {
				places = append(places, t.find(words, i+1)...)
			}
		}
	}
	slices.SortFunc(places, func(a, b place) int { return a.word - b.word })
	return slices.CompactFunc(places, func(a, b place) bool { return a.word == b.word })
}

func (t tool) find(words []string, first int) []place {
	if t.after != "" && !slices.Contains(words[first:min(first+2, len(words))], t.after) {
		return nil
	}
	var places []place
	for i := first; i < len(words) && (!t.wraps || strings.HasPrefix(words[i], "-")); i++ {
		offset, isOption := t.valueIn(words[i])
		if !isOption {
			continue
		}
		if offset == len(words[i]) {
			if t.attached || i+1 == len(words) || strings.HasPrefix(words[i+1], "--") {
				continue
			}
			i, offset = i+1, 0
		}
		if t.separators != "" {
			end := strings.IndexAny(words[i][offset:], t.separators)
			if end < 0 {
				continue
			}
			offset += end + 1
		}
		// "$PASSWORD" names a credential without giving it away.
		value := words[i][offset:]
		if value != "" && value[0] != '$' {
			places = append(places, place{i, offset})
		}
	}
	return places
}

// valueIn reports whether a word is one of the options, and where in it the value would start.
func (t tool) valueIn(word string) (offset int, isOption bool) {
	for _, option := range t.options {
		isShort := len(option) == 2
		switch {
		case word == option, isShort && strings.HasPrefix(word, option):
			return len(option), true
		case strings.HasPrefix(word, option+"="):
			return len(option) + 1, true
		// It may close a group of switches, as in curl -sSu.
		case isShort && len(word) > 2 && word[0] == '-' && skipWhile(word, 1, isLetter) == len(word) && word[len(word)-1] == option[1]:
			return len(word), true
		}
	}
	return 0, false
}

// findAfterOptions is findInCommand for the command lines that stand in a text.
func findAfterOptions(s string) []span {
	var spans []span
	names := toolNames()
	for at := 0; at < len(s); at++ {
		at = skipColour(s, at)
		end := skipWhile(s, at, isNameByte)
		if names[s[at:end]] {
			words, extents := commandAt(s, span{at, end})
			for _, found := range findInCommand(words) {
				spans = append(spans, span{extents[found.word].start + found.offset, extents[found.word].end})
			}
			end = extents[len(extents)-1].end
		}
		at = end
	}
	return spans
}

// maxWords bounds a command in a text, each of whose words may start another search.
const maxWords = 256

// commandAt splits the command that starts with a program's name. It may be a shell's line, or a list as Python prints it.
func commandAt(s string, program span) (words []string, extents []span) {
	word, quoted := program, program.end < len(s) && isQuote(s[program.end])
	for {
		words, extents = append(words, s[word.start:word.end]), append(extents, word)
		at := word.end
		if quoted {
			at = skipWhile(s, min(skipWhile(s, at, func(c byte) bool { return c == '\\' })+1, len(s)), func(c byte) bool { return c == ',' })
		}
		at = skipWhile(s, at, isBlank)
		if strings.HasPrefix(s[at:], "\\\n") {
			at = skipWhile(s, at+2, isBlank)
		}
		word, quoted = wordAt(s, at, shellJoint)
		if word.start == word.end && !quoted || len(words) == maxWords {
			return words, extents
		}
	}
}
