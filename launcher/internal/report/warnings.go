package report

import (
	"strings"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
)

// This file words the troubles of rankwatch's own, which never stop a job.

// Warning marks a sentence as one.
func Warning(sentence string) string { return "warning: " + sentence }

// WarningLine puts warnings on one line, after a lead that may be empty.
func WarningLine(lead string, warnings []string) string {
	var parts []string
	if lead != "" {
		parts = append(parts, lead)
	}
	for _, warning := range warnings {
		parts = append(parts, Warning(warning))
	}
	return strings.Join(parts, "; ")
}

// WatchBroken tells of a bug in rankwatch.
func WatchBroken(err error) string {
	return "part of the watch has failed, and the job runs on without it: " + err.Error() + "; please report this"
}

// RecordsNotSaved says that the run folder cannot be written.
func RecordsNotSaved(err error) string {
	return "records are not being saved: " + err.Error() + "; name a writable folder with room with --run-dir"
}

// CureNotRemembered says that the store of cures cannot be written.
func CureNotRemembered(err error) string { return "the cure was not remembered: " + err.Error() }

// OutputFilesUnread says that the job's output files did not answer in time.
func OutputFilesUnread(timeout time.Duration) string {
	return "the files that count as output could not be read in " + text.Duration(timeout) + "; check their file system"
}
