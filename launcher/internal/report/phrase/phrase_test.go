package phrase

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
	"rankwatch.example/rankwatch/launcher/internal/testkit/madeup"
)

// fact has the text in all its names or, if there is none, is as bare as a damaged file may leave it.
func fact[T any](text string) (value T) {
	if text != "" {
		value, _ = madeup.Filled[T](text)
	}
	return value
}

func targetWith(text string, change func(*evidence.Target)) string {
	t := fact[evidence.Target](text)
	t.Kind, t.Then, t.Operation.Group.Kind = evidence.ForCall, nil, evidence.ProcessGroup
	change(&t)
	return Target(&t)
}

func faultWith(text string, change func(*evidence.Fault)) string {
	f := fact[evidence.Fault](text)
	f.Unreceived = nil
	change(&f)
	return Fault(f)
}

// families words a fact with the given constant, by the name of the constant's type.
var families = map[string]func(constant, text string) string{
	"Source": func(c, _ string) string { return Source(evidence.Source(c)) },
	"TargetKind": func(c, text string) string {
		return targetWith(text, func(t *evidence.Target) { t.Kind = evidence.TargetKind(c) })
	},
	"ActorKind": func(c, text string) string {
		return targetWith(text, func(t *evidence.Target) { t.Kind, t.By.Kind = evidence.ForMutex, evidence.ActorKind(c) })
	},
	"Stream": func(c, text string) string {
		return targetWith(text, func(t *evidence.Target) { t.Kind, t.Stream = evidence.ForPipe, evidence.Stream(c) })
	},
	"Direction": func(c, text string) string {
		return targetWith(text, func(t *evidence.Target) { t.Operation.Direction = evidence.Direction(c) })
	},
	"GroupKind": func(c, text string) string {
		return targetWith(text, func(t *evidence.Target) { t.Operation.Group.Kind = evidence.GroupKind(c) })
	},
	"Reason": func(c, text string) string {
		return faultWith(text, func(f *evidence.Fault) { f.Reason = evidence.Reason(c) })
	},
	"Trouble": func(c, text string) string {
		return faultWith(text, func(f *evidence.Fault) { f.Reason, f.GPU.Trouble = evidence.GPUInTrouble, evidence.Trouble(c) })
	},
	"NoteKind": func(c, text string) string {
		n := fact[evidence.Note](text)
		n.Kind = evidence.NoteKind(c)
		return Note(n)
	},
	"LinkSign": func(c, text string) string {
		l := fact[evidence.Link](text)
		l.Sign = evidence.LinkSign(c)
		return Link(l)
	},
	"DoubtKind": func(c, text string) string {
		d := fact[evidence.Doubt](text)
		d.Kind = evidence.DoubtKind(c)
		return Doubt(&d)
	},
	"LifeSign": func(c, text string) string {
		s := fact[evidence.Silence](text)
		s.Sign = evidence.LifeSign(c)
		return Silence(s)
	},
	"BlindSpotKind": func(c, text string) string {
		spot := fact[stack.BlindSpot](text)
		spot.Kind = stack.BlindSpotKind(c)
		return BlindSpot(&spot)
	},
}

// onlyJudged are the types of constants that the judge goes by, and that need no words.
var onlyJudged = map[string]bool{"FaultKind": true, "Stage": true, "Role": true, "EventKind": true}

// constants reads the values of the named string constants from the source, by their type.
func constants(t *testing.T) map[string][]string {
	files, _ := filepath.Glob("../../evidence/*.go")
	byType := map[string][]string{}
	for _, name := range append(files, "../../model/stack/blindspot.go") {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			spec, isSpec := node.(*ast.ValueSpec)
			if !isSpec || len(spec.Values) != 1 {
				continue
			}
			kind, named := spec.Type.(*ast.Ident)
			literal, plain := spec.Values[0].(*ast.BasicLit)
			if named && plain && literal.Kind == token.STRING && !onlyJudged[kind.Name] {
				value, _ := strconv.Unquote(literal.Value)
				byType[kind.Name] = append(byType[kind.Name], value)
			}
		}
	}
	return byType
}

func TestEveryConstantHasPrintableWords(t *testing.T) {
	byType := constants(t)
	if len(byType) != len(families) {
		t.Errorf("there are %d types of constants, but %d families", len(byType), len(families))
	}
	for kind, values := range byType {
		word := families[kind]
		if word == nil {
			t.Errorf("add %s to families, or to onlyJudged", kind)
			continue
		}
		for _, constant := range values {
			bare, named := word(constant, ""), word(constant, "x\x1b]0;\n\u202e")
			if bare == "" || strings.Contains(bare+named, unknown(constant)) {
				t.Errorf("the %s %q has no words: %q", kind, constant, bare)
			}
			if strings.ContainsAny(named, "\x1b\n\u202e") {
				t.Errorf("the %s %q is not printable: %q", kind, constant, named)
			}
		}
	}
}

func TestAConstantOfALaterVersionIsNamed(t *testing.T) {
	for kind, word := range families {
		if got := word("on-fire\a", "x"); !strings.Contains(got, `"on-fire\a" (unknown to this version of rankwatch)`) {
			t.Errorf("%s: %q", kind, got)
		}
	}
}
