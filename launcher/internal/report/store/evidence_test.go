package store

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/testkit/madeup"
)

func TestCredentialsReachNoFieldOfTheEvidence(t *testing.T) {
	dir := t.TempDir()
	facts, fields := madeup.Filled[evidence.Evidence]("curl sesame-env --token=sesame-argument")
	must(t, New(dir, job.Env{"HF_TOKEN": "sesame-env"}).SaveEvidence(1, facts))
	saved, err := readPacked(attemptPath(dir, 1, evidenceFile))
	must(t, err)
	if at := strings.Index(string(saved), "sesame"); at >= 0 {
		t.Errorf("a credential is saved in %s", saved[max(0, at-100):at])
	}
	if hidden := strings.Count(string(saved), "curl [redacted]"); hidden < fields/2 || fields < 100 {
		t.Errorf("only %d of %d fields were saved", hidden, fields)
	}
}

func TestEvidenceIsBoundedAsAWhole(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "run")
	long := evidence.Wait{Target: &evidence.Target{Name: strings.Repeat("x", maxEvidenceBytes/100)}}
	facts := evidence.Evidence{AtEnd: []evidence.Observation{{Waits: slices.Repeat([]evidence.Wait{long}, 101)}}}
	if err := New(dir, nil).SaveEvidence(1, facts); !errors.Is(err, errEvidenceTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestObservationsAreReadAsTheyWereSaved(t *testing.T) {
	dir := t.TempDir()
	saved, _ := madeup.Filled[evidence.Observation]("a name")
	saved.Waits = append(saved.Waits, saved.Waits[0], evidence.Wait{Ranks: nodeset.Of(3)})
	must(t, New(dir, nil).SaveEvidence(1, saved))
	var read evidence.Observation
	must(t, LoadEvidence(dir, 1, &read))
	if diff := cmp.Diff(saved, read); diff != "" {
		t.Fatal(diff)
	}
	if read.Waits[0].Target != read.Waits[1].Target {
		t.Error("equal targets are not shared")
	}
}
