package phrase

import (
	"cmp"
	"fmt"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
)

// actor gives nothing if there is none.
func actor(a evidence.Actor) string {
	name, host := around(" (", a.Name, ")"), around(" on ", a.Host, "")
	switch a.Kind {
	case "":
		return ""
	case evidence.ByMainThread:
		return "the main thread"
	case evidence.ByThread:
		if a.ID == 0 {
			return cmp.Or(around("thread ", a.Name, ""), "another thread")
		}
		return fmt.Sprint("thread ", a.ID, name)
	case evidence.BySameProcess:
		return "the same process"
	case evidence.ByOwnRank:
		return "the rank itself"
	case evidence.ByChild:
		if a.ID == 0 {
			return "a child" + name
		}
		return fmt.Sprint("child ", a.ID, name)
	case evidence.ByLoaderWorker:
		if a.ID == 0 {
			return "a DataLoader worker"
		}
		return fmt.Sprint("DataLoader worker ", a.ID)
	case evidence.ByRanks:
		return a.Ranks.Named() + host
	case evidence.ByRanksChild:
		return fmt.Sprintf("pid %d%s, a child of %s", a.ID, name, a.Ranks.Named())
	case evidence.ByOutsider:
		return fmt.Sprint("pid ", a.ID, name, host)
	case evidence.ByUnseen:
		return "a process on another node or out of sight"
	}
	return unknown(a.Kind) + name + host
}

var states = map[stack.State]string{
	stack.Stopped: ", which is stopped",
	stack.Traced:  ", which a debugger holds",
	stack.Running: ", which is running",
}

// activity follows an actor's name with where it stands and what it does.
func activity(a evidence.Actor) string {
	site := ""
	if a.Site.Function != "" {
		site = " in " + a.Site.String()
	}
	return site + cmp.Or(around(", which is in ", a.Call, ""), states[a.State])
}
