package dumptext

import (
	"fmt"
	"strings"
	"testing"
)

func TestTheFewThatAreShortOfTheFenceStandOut(t *testing.T) {
	for innermost, want := range map[string]string{
		"PMIx_Fence ucp_worker_progress PMIx_Fence":          "1",
		"PMIx_Fence PMIx_Fence PMIx_Fence":                   "",
		"PMIx_Fence ucp_worker_progress ucp_worker_progress": "",
		"opal_progress ucp_worker_progress opal_progress":    "",
	} {
		var text strings.Builder
		for rank, function := range strings.Fields(innermost) {
			fmt.Fprintf(&text, "== rank %d ==\n#0  0x01 in %s () from /lib/libmpi.so.40\n", rank, function)
			text.WriteString("#1  0x02 in PMPI_Finalize () from /lib/libmpi.so.40\n#2  0x03 in main ()\n")
		}
		got := ""
		observation, found := ObserveFence(Parse("-", []byte(text.String())).Processes)
		if found {
			got = observation.Faults[0].Ranks.String()
		}
		if got != want {
			t.Errorf("%s: the odd ranks are %q, want %q", innermost, got, want)
		}
	}
}
