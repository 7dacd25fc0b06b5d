package written

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestAFileWrittenJustBeforeTheStartIsOlderThanIt(t *testing.T) {
	file := filepath.Join(t.TempDir(), "input")
	for range 20 {
		if err := os.WriteFile(file, []byte("1"), 0o600); err != nil {
			t.Fatal(err)
		}
		started := fileClockAfter(time.Now())
		info, err := os.Stat(file)
		if err != nil {
			t.Fatal(err)
		}
		if !info.ModTime().Before(started) {
			t.Fatalf("the file is of %v, and the start of %v", info.ModTime(), started)
		}
	}
}
