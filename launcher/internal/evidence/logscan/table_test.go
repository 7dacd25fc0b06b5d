package logscan

import (
	"flag"
	"fmt"
	"iter"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite literals.tsv")

func writeLiteralTable(rows iter.Seq2[string, literals]) string {
	var out strings.Builder
	out.WriteString("# Code generated from profiles/signatures by go generate. DO NOT EDIT.\n")
	for name, each := range rows {
		fmt.Fprintf(&out, "%s\t%s\t%s\t.\n", name, map[bool]string{false: "exact", true: "fold"}[each.fold], strings.Join(each.texts, "\t"))
	}
	return out.String()
}

func listLiterals(rows iter.Seq2[string, literals]) (list []any) {
	for name, each := range rows {
		list = append(list, name, each)
	}
	return list
}

func TestLiteralTableIsCurrent(t *testing.T) {
	want, saved := literalsOf(BuiltIn()), builtInLiterals
	if *update {
		saved = writeLiteralTable(want)
		if err := os.WriteFile("literals.tsv", []byte(saved), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if !reflect.DeepEqual(listLiterals(readLiteralTable(saved)), listLiterals(want)) {
		t.Error("literals.tsv does not fit the signatures: run go generate ./launcher/internal/evidence/logscan")
	}
}

func TestPlainOutputLeavesTheSignaturesUnread(t *testing.T) {
	set, _ := NewSet(nil)
	read(set, "hello from rank 0 of 4\n"+"step 1\nstep 2\nstep 3\n").Facts()
	if set.index().patterns[0].signature != nil {
		t.Error("the signatures were read")
	}
}

func TestABannerReadsOnlyTheSignaturesThatItComesNear(t *testing.T) {
	set, _ := NewSet(nil)
	read(set, "NCCL version 2.27.3+cuda12.9\n").Facts()
	loaded := slices.DeleteFunc(slices.Clone(set.index().patterns), func(p *pattern) bool { return p.signature == nil })
	if len(loaded) == 0 || len(loaded) > len(set.index().patterns)/20 {
		t.Errorf("%d of %d patterns were read", len(loaded), len(set.index().patterns))
	}
}

func TestASignatureReadAloneIsAsInItsFile(t *testing.T) {
	for name, spec := range BuiltIn() {
		if !reflect.DeepEqual(readOne(name), spec) {
			t.Errorf("%s differs; start its table with [signature.%[1]s] on a line of its own, and give it no sub-tables", name)
		}
	}
}
