package launcher

import (
	"go/ast"
	"go/parser"
	"go/scanner"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const internal = "rankwatch.example/rankwatch/launcher/internal/"

// importRules are the borders that docs/architecture.md draws. Each names folders or packages of launcher/internal.
var importRules = []struct {
	why       string
	packages  []string
	mustAvoid []string
}{
	{
		"decisions and formats do no I/O, so they can be replayed and tested without a job",
		[]string{"judge", "run/policy", "model", "node/motion", "experiment/search"},
		[]string{"os", "net", "syscall", "node", "cluster", "report", "cli"},
	},
	{
		"what runs on a compute node knows nothing of the cluster or of the run",
		[]string{"node"},
		[]string{"cluster", "run", "judge", "report", "experiment", "cli"},
	},
	{
		"evidence is facts: what gathers it does not judge it",
		[]string{"evidence", "cluster"},
		[]string{"judge", "run", "report", "experiment", "cli"},
	},
	{
		"the report words findings and decisions, and starts nothing",
		[]string{"report"},
		[]string{"cluster", "node", "run/supervise", "run/child", "experiment", "cli", "os/exec"},
	},
	{
		"everyone builds on these, so they build on nothing else",
		[]string{"base", "model"},
		[]string{"cli", "plan", "run", "experiment", "cluster", "node", "evidence", "judge", "report"},
	},
	{
		"a scheduler is reached through the interfaces of the package cluster",
		[]string{"cli", "plan", "run", "experiment", "cluster/observe", "cluster/fanout"},
		[]string{"cluster/slurm"},
	},
}

func within(name string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return name == folder || strings.HasPrefix(name, folder+"/") })
}

func TestImportsKeepToTheirBorders(t *testing.T) {
	listing, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./internal/...").Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(strings.ReplaceAll(string(listing), internal, "")) {
		name, imports, _ := strings.Cut(line, " ")
		for _, rule := range importRules {
			for _, imported := range strings.Fields(imports) {
				if within(name, rule.packages) && within(imported, rule.mustAvoid) {
					t.Errorf("%s imports %s, but %s", name, imported, rule.why)
				}
			}
		}
	}
}

func TestSlurmsNamesStayInItsPackageAndInTheReaderOfLaunchLines(t *testing.T) {
	slurm := regexp.MustCompile(`SLURM\w*_|\b(squeue|scontrol|scancel|sinfo|salloc)\b|--exclude=`)
	tree := os.DirFS("internal")
	err := fs.WalkDir(tree, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") || within(name, []string{"cluster/slurm", "plan/argv", "testkit"}) {
			return err
		}
		source, err := fs.ReadFile(tree, name)
		var words scanner.Scanner
		words.Init(token.NewFileSet().AddFile(name, -1, len(source)), source, nil, 0)
		for _, kind, text := words.Scan(); kind != token.EOF; _, kind, text = words.Scan() {
			isExampleInHelp := strings.Contains(text, " rankwatch ")
			if kind == token.STRING && slurm.MatchString(text) && !isExampleInHelp {
				t.Errorf("%s has %s; ask cluster.Scheduler, or put it in TOML", name, text)
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

// A literal with a space in it is taken for words.
func TestNoWordsAreWrittenIntoEvidence(t *testing.T) {
	tree, positions := os.DirFS("internal"), token.NewFileSet()
	err := fs.WalkDir(tree, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") || within(name, []string{"testkit"}) {
			return err
		}
		file, err := parser.ParseFile(positions, "internal/"+name, nil, 0)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			value, isValue := node.(*ast.CompositeLit)
			if !isValue || value.Type == nil || !strings.HasPrefix(strings.TrimPrefix(types.ExprString(value.Type), "[]"), "evidence.") {
				continue
			}
			for part := range ast.Preorder(value) {
				if literal, ok := part.(*ast.BasicLit); ok && literal.Kind == token.STRING && strings.Contains(literal.Value, " ") {
					t.Errorf("%s: %s is worded; add a constant to the evidence, and its words to report/phrase", positions.Position(literal.Pos()), literal.Value)
				}
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
