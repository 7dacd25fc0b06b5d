package cli

import (
	"cmp"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/cli/doctor"
	"rankwatch.example/rankwatch/launcher/internal/node/agent"
)

func (in *invocation) doctor(c *cli.Context) error {
	var results []doctor.Result
	if loaded, err := in.load(c); err == nil {
		results = []doctor.Result{{Check: agent.Check{Name: "config", Found: cmp.Or(strings.Join(loaded.files, ", "), "built-in profiles only")}}}
	} else {
		for problem := range strings.Lines(strings.TrimSpace(err.Error())) {
			check := agent.Check{Name: "config", Found: strings.TrimSpace(problem), Fix: "correct it"}
			results = append(results, doctor.Result{Check: check})
		}
	}
	var lines []string
	for _, result := range append(results, doctor.Examine(c.Context, environment())...) {
		lines = append(lines, result.Lines()...)
		if result.Failed() {
			in.status = 1
		}
	}
	return text.WriteLines(os.Stdout, lines)
}
