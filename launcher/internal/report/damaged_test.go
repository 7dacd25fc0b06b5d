package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/base/shield"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/judge"
	"rankwatch.example/rankwatch/launcher/internal/model/record"
)

const clearScreen = "\x1b[2J"

// damage calls try once for each wrong value in each place of a JSON value.
func damage(value any, path string, set func(any), try func(what string)) {
	wrong := []any{nil}
	switch typed := value.(type) {
	case map[string]any:
		for key, field := range typed {
			damage(field, path+"."+key, func(v any) { typed[key] = v }, try)
		}
	case []any:
		for i := range typed {
			damage(typed[i], path+"[]", func(v any) { typed[i] = v }, try)
		}
	case string:
		wrong = append(wrong, typed+clearScreen, "9")
	case float64:
		wrong = append(wrong, -7, 99)
	}
	for _, each := range wrong {
		set(each)
		try(fmt.Sprintf("%s = %#v", path, each))
	}
	set(value)
}

// A user's evidence is cut down by hand to make a test of it, or comes from another version.
func TestDamagedEvidenceStillGivesAPrintableReport(t *testing.T) {
	files, _ := filepath.Glob("../judge/testdata/recorded/*.json")
	if len(files) == 0 {
		t.Fatal("there is no recorded evidence")
	}
	tried := map[string]bool{}
	for _, file := range files {
		data, _ := os.ReadFile(file)
		var document map[string]any
		if err := json.Unmarshal(data, &document); err != nil {
			t.Fatal(err)
		}
		damage(document["evidence"], "", func(v any) { document["evidence"] = v }, func(what string) {
			if tried[what] {
				return
			}
			tried[what] = true
			var saved struct{ Evidence evidence.Evidence }
			damaged, _ := json.Marshal(document)
			if json.Unmarshal(damaged, &saved) != nil {
				return // diagnose refuses such a file
			}
			var shown bytes.Buffer
			err := shield.Run(func() {
				finding := judge.Judge(saved.Evidence)
				answer := record.Answer{Diagnosis: Describe(finding)}
				_ = Reasoning(finding)
				_ = Diagnosis(&shown, answer)
				_ = AnswerHTML(io.Discard, answer)
			})
			if err != nil || strings.Contains(shown.String(), clearScreen) {
				t.Errorf("%s, with %s: %v\n%q", filepath.Base(file), what, err, &shown)
			}
		})
	}
}
