package supervise

import (
	"errors"

	"rankwatch.example/rankwatch/launcher/internal/model/record"
	"rankwatch.example/rankwatch/launcher/internal/report"
	"rankwatch.example/rankwatch/launcher/internal/run/hooks"
)

// runHook runs one of the user's commands. fallback is that of the attempt to come, or else of the one that was.
func (r *run) runHook(event hooks.Event, attempt record.Attempt, fallback *record.Fallback) error {
	if r.Trial {
		return nil
	}
	facts := hooks.Facts{Attempt: attempt, Outcome: r.record.Outcome, ExitCode: r.record.ExitCode, Fallback: fallback}
	if r.kept && !r.saveFailed {
		facts.Folder = r.folder.Path()
	}
	return hooks.Run(r.job.Catalog.Hooks, event, facts)
}

// notify runs a hook on which nothing depends. That its file is not trusted was said at the launch.
func (r *run) notify(event hooks.Event, attempt record.Attempt) {
	err := r.runHook(event, attempt, attempt.Fallback)
	if err != nil && !errors.Is(err, hooks.ErrUntrusted) {
		r.say(report.Warning(err.Error()))
	}
}
