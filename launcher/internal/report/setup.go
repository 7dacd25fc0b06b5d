package report

import (
	"fmt"
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
)

// setupLines gives one sentence to each thing that is amiss in the way in which the job was set up.
func setupLines(setup evidence.Setup) []string {
	var lines []string
	for _, glob := range setup.UnmatchedGlobs {
		lines = append(lines, "no file has matched --watch-file "+glob+"; name files, with *, ? and [] as the only wildcards")
	}
	if len(setup.MissingVariables) > 0 {
		lines = append(lines, text.Shorten(strings.Join(setup.MissingVariables, ", "), 160)+" did not reach the ranks on "+
			text.Shorten(setup.MissingOn, 60)+" as set; look for a script or container that changes the environment")
	}
	if setup.HookMissed {
		lines = append(lines, "the hook that sets PyTorch's timeouts did not run; avoid python -I, -E and -S, and keep PYTHONPATH as rankwatch sets it")
	}
	if setup.UnusedAdapter != nil {
		lines = append(lines, UnusedAdapter(*setup.UnusedAdapter))
	}
	return lines
}

// UnusedAdapter says that a job runs on sockets beside an active adapter, and what to do about it.
func UnusedAdapter(unused job.UnusedAdapter) string {
	remedy := unused.Advice
	if unused.Interface != "" {
		remedy = fmt.Sprintf("set %s=%s to carry them over the adapter", unused.Variable, unused.Interface)
	} else if unused.Variable != "" {
		remedy = fmt.Sprintf("%s=%s asks for that, so unset it to use RDMA", unused.Variable, unused.Value)
	}
	return text.Printable(fmt.Sprintf("the job runs on sockets between its %d nodes, though RDMA is active on %s; %s",
		unused.Nodes, text.Brief(unused.Devices), remedy))
}
