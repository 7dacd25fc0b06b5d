package phrase

import (
	"cmp"
	"fmt"
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
)

// Target follows "waits for": "a mutex held by thread 812 (writer), which waits for mesh.lock".
func Target(first *evidence.Target) string {
	if first == nil {
		return "something unknown"
	}
	var steps []string
	for t := first; t != nil; t = t.Then {
		step := target(t) + activity(t.By)
		if t.Circular {
			step += ", which closes the circle"
		}
		steps = append(steps, step)
	}
	return text.Printable(strings.Join(steps, ", which waits for "))
}

func target(t *evidence.Target) string {
	by := actor(t.By)
	switch t.Kind {
	case evidence.ForPlace:
		return cmp.Or(t.Place, &stack.Group{}).Place()
	case evidence.ForTimedOutCall:
		return "a call that timed out"
	case evidence.ForCall:
		return operation(t.Operation) + around(", or another request of ", t.Name, "")
	case evidence.ForMatchedCall:
		return matchedCall(t.Operation)

	case evidence.ForTimer:
		return "a timer"
	case evidence.ForSignal:
		return "a signal"
	case evidence.ForKernelFunction:
		return "the kernel, in " + t.Name

	case evidence.ForThread:
		return cmp.Or(by, "another thread")
	case evidence.ForMutex:
		return "a mutex held by " + by
	case evidence.ForOwnMutex:
		return "a mutex that the same thread already holds"
	case evidence.ForAbandonedMutex:
		if t.By.ID == 0 {
			return "a mutex whose owner is gone"
		}
		return "a mutex whose owner, " + by + ", is gone"
	case evidence.ForSharedMutex:
		return "a mutex in shared memory" + around(", held by ", by, "")
	case evidence.ForUnowned:
		return cmp.Or(t.Name, "a lock or condition") + around(", and so for ", by, "")
	case evidence.ForFutex:
		return "a lock or another thread"

	case evidence.ForChild:
		if t.Number > 1 {
			return fmt.Sprintf("one of %d children, such as %s", t.Number, by)
		}
		return cmp.Or(by, "a child")
	case evidence.ForLoader:
		return cmp.Or(by, "a DataLoader's workers")
	case evidence.ForProcessEnd:
		return "the end of a process"

	case evidence.ForFile:
		return file(t)
	case evidence.ForFileLock:
		return cmp.Or(t.Name, "a lock on a file") + around(", held by ", by, "")
	case evidence.ForFileToAppear:
		return t.Name + " to appear"
	case evidence.ForFileToGo:
		return t.Name + " to be removed, so that it can create it"
	case evidence.ForFileToChange:
		return "a change to " + cmp.Or(t.Name, "a file that it watches")

	case evidence.ForTerminal:
		return stream(t.Stream) + "a terminal"
	case evidence.ForPipe:
		return pipe(t, "a pipe", " written by ")
	case evidence.ForFullPipe:
		return pipe(t, "a full pipe", " read by ")
	case evidence.ForPipeToOpen:
		return "the other end of the pipe " + t.Name + " to be opened"
	case evidence.ForSocket:
		return cmp.Or(around("the socket ", t.Name, ""), "a socket") + farEnd(t)
	case evidence.ForLocalClient:
		return "a connection to its socket " + t.Name
	case evidence.ForClient:
		return fmt.Sprint("a connection to its port ", t.Number)
	case evidence.ForConnection:
		return "a connection to " + t.Name + farEnd(t)
	case evidence.ForConnectionOpen:
		return "a connection to " + t.Name + " to be accepted" + farEnd(t)
	}
	return unknown(t.Kind) + around(": ", t.Name, "") + around(", and so for ", by, "")
}

func matchedCall(o evidence.Operation) string {
	switch o.Direction {
	case evidence.Sending:
		return "the delivery of " + label(o) + ", whose receive is posted"
	case evidence.Receiving:
		return operation(o) + ", which has been sent"
	}
	return operation(o) + ", which all its ranks have entered"
}

func file(t *evidence.Target) string {
	words := cmp.Or(t.Name, "a file system") + around(" on ", t.Server, "") + around(" (", t.FileSystem, ")")
	if t.NoAnswer {
		words += ", whose server does not answer"
	}
	return words
}

func pipe(t *evidence.Target, noun, role string) string {
	words := stream(t.Stream) + noun + around(" (", t.Name, ")")
	if t.By.Kind == evidence.BySameProcess {
		return words + " whose other end it holds itself"
	}
	return words + around(role, actor(t.By), "")
}

var streams = map[evidence.Stream]string{
	evidence.Stdin: "its standard input", evidence.Stdout: "its standard output", evidence.Stderr: "its standard error",
}

func stream(s evidence.Stream) string {
	if s == "" {
		return ""
	}
	return lookUp(streams, s) + ", "
}

func farEnd(t *evidence.Target) string {
	return around(", served by ", actor(t.By), "") + around(" on ", t.Server, "")
}
