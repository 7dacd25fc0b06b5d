package pasted

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	xunicode "golang.org/x/text/encoding/unicode"
)

func TestOpen(t *testing.T) {
	text := "the job failed\n"
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, _ = io.WriteString(zipper, text)
	zipper.Close()
	wide, _ := xunicode.UTF16(xunicode.LittleEndian, xunicode.UseBOM).NewEncoder().String(text)
	for name, saved := range map[string]string{"plain": text, "gzip": zipped.String(), "BOM": "\uFEFF" + text, "UTF-16": wide} {
		r, err := Open(strings.NewReader(saved))
		if err != nil {
			t.Fatal(name, err)
		}
		if got, err := io.ReadAll(r); err != nil || string(got) != text {
			t.Errorf("%s: read %q, %v", name, got, err)
		}
	}
	if _, err := Open(strings.NewReader("\x1f\x8bnonsense here")); err == nil {
		t.Error("a damaged gzip file was accepted")
	}
}

func TestPackedFilesAreRefusedWithTheirRemedy(t *testing.T) {
	tarred := func(format tar.Format) string {
		var saved bytes.Buffer
		_ = tar.NewWriter(&saved).WriteHeader(&tar.Header{Name: "job.out", Format: format})
		return saved.String()
	}
	for head, remedy := range map[string]string{
		"\xfd7zXZ\x00\x00\x04": "xzcat", "BZh91AY&SY\x01": "bzcat", "\x28\xb5\x2f\xfd\x04": "zstdcat", "PK\x03\x04\x14": "unzip",
		tarred(tar.FormatGNU): "tar -xf", tarred(tar.FormatUSTAR): "tar -xf",
	} {
		err := CheckUnpacked([]byte(head))
		if !errors.Is(err, ErrPacked) || !strings.Contains(err.Error(), remedy) {
			t.Errorf("%.12q: got %v, want %s", head, err, remedy)
		}
	}
	for _, head := range []string{"", "BZh", "PK 1\n", "\x80\x02}q\x00(X\x07\x00\x00\x00entries", strings.Repeat(" ", 257) + "ustar = 0.3\n"} {
		if err := CheckUnpacked([]byte(head)); err != nil {
			t.Errorf("%q: %v", head, err)
		}
	}
}

func TestRepair(t *testing.T) {
	for damaged, want := range map[string]string{
		"> > one\n>>   two\n>\nthree > 2\n":   "one\n  two\n\nthree > 2\n",
		"&gt; in &lt;module&gt;\u00a0x\n":     "in <module> x\n",
		"^[[1;31mError^[[0m: [36mx[0m [5] \n": "Error: x [5] \n",
		"depth [10m] of a[m]\n  indented\n":   "depth [10m] of a[m]\n  indented\n",
	} {
		if got := string(Repair([]byte(damaged))); got != want {
			t.Errorf("%q became %q, want %q", damaged, got, want)
		}
	}
}

func TestCopyRepairsAcrossBlocksAndKeepsWhatCameBeforeAnError(t *testing.T) {
	const lines = blockBytes / 5
	file := io.MultiReader(strings.NewReader(strings.Repeat("> a\u00a0line\n", lines)+"> cut"), iotest.ErrReader(io.ErrUnexpectedEOF))
	var got strings.Builder
	err := Copy(&got, file)
	if !errors.Is(err, io.ErrUnexpectedEOF) || got.String() != strings.Repeat("a line\n", lines)+"cut" {
		t.Errorf("%d bytes were written, with the error %v", got.Len(), err)
	}
}
