package report

import (
	"fmt"
	"time"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
)

// This file words the dialogue at a held job.

// The lines that need no values.
const (
	HoldMenu     = "type a letter and Enter: d dump again, a [RANK] attach gdb, w keep waiting, r retry with the next fallback, q quit"
	WokeFromHold = "the job shows life again, and the keyboard is its own"
)

// AttachByStep gives the command that opens a debugger on a rank of a scheduler's step.
func AttachByStep(rank int, step string) string {
	return fmt.Sprintf("to look at rank %d: rankwatch attach --job %s %d", rank, step, rank)
}

// AttachByLauncher is like AttachByStep, for a job that is known by its launcher's host and pid.
func AttachByLauncher(rank int, host string, pid int) string {
	return fmt.Sprintf("to look at rank %d, on %s: rankwatch attach --pid %d %d", rank, host, pid, rank)
}

// RetryWouldOverwrite warns of the files that the attempt has written.
func RetryWouldOverwrite(files []string) string {
	return Warning("a retry would overwrite or append to " + fileList(files))
}

// WaitingOn answers the choice to keep waiting.
func WaitingOn(hangAfter time.Duration) string {
	return "waiting; you will be asked again if the job still hangs in " + text.Duration(hangAfter) + " or so"
}

// NotARank answers a request to attach to something else.
func NotARank(typed string) string {
	return fmt.Sprintf("%q is not a rank; give one number, as in a 3", typed)
}

// DebuggerFailed says how gdb ended.
func DebuggerFailed(err error) string { return "gdb ended with an error: " + err.Error() }
