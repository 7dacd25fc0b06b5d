package report

import (
	"bufio"
	"bytes"
	"encoding/json"
	"testing"
)

func FuzzIndenterAgreesWithTheLibrary(f *testing.F) {
	for _, seed := range []string{`1`, `{}`, `[[],{},[[]],[1,2]]`, `{"a":{"b":[null,{"c":[]}]},"d":"{[,:]}"}`, `["\\","\"",",\\\"]",""]`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, document []byte) {
		var compact, want, got bytes.Buffer
		if json.Compact(&compact, document) != nil || json.Indent(&want, compact.Bytes(), "", "  ") != nil {
			t.Skip("no JSON")
		}
		in := indenter{out: bufio.NewWriter(&got)}
		for _, c := range compact.Bytes() {
			_, _ = in.Write([]byte{c})
		}
		if err := in.out.Flush(); err != nil || got.String() != want.String() {
			t.Errorf("got %s, want %s; %v", &got, &want, err)
		}
	})
}
