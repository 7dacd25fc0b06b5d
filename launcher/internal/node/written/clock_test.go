package written

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func stampOf(t *testing.T, file string) time.Time {
	info, err := os.Stat(file)
	if err != nil {
		t.Fatal(err)
	}
	return info.ModTime()
}

func TestTheStartPartsAnInputFromAnOutputHoweverCloseTheyAre(t *testing.T) {
	file := filepath.Join(t.TempDir(), "input")
	for range 20 {
		if err := os.WriteFile(file, []byte("1"), 0o600); err != nil {
			t.Fatal(err)
		}
		started := fileClockAfter(fileClock())
		before := stampOf(t, file)
		if err := os.WriteFile(file+".out", []byte("1"), 0o600); err != nil {
			t.Fatal(err)
		}
		after := stampOf(t, file+".out")
		if !before.Before(started) || after.Before(started) {
			t.Fatalf("the input is of %v, the start of %v, and the output of %v", before, started, after)
		}
	}
}
