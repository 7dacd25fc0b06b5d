package phrase

import (
	"fmt"
	"strings"

	"rankwatch.example/rankwatch/launcher/internal/base/text"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
)

// Notes gives a sentence for each.
func Notes(notes []evidence.Note) []string {
	var sentences []string
	for _, each := range notes {
		sentences = append(sentences, Note(each))
	}
	return sentences
}

// Note is a whole sentence.
func Note(n evidence.Note) string { return text.Printable(note(n)) }

func note(n evidence.Note) string {
	const unused = ", but the job is not known to use it"
	nodes := nodeset.CompressHosts(n.Nodes)
	switch n.Kind {
	case evidence.SomeTimedOut:
		return n.Ranks.Named() + " timed out"
	case evidence.TimedOutOfUnknownSize:
		return n.Ranks.Named() + " timed out; the log does not show how many ranks the job has"
	case evidence.AllTimedOut:
		return fmt.Sprintf("all %d ranks timed out, so none was absent: the network, or calls that do not match, may be at fault", n.Count)
	case evidence.FewTimedOut:
		return fmt.Sprintf("only %d of %d ranks report the timeout, too few to tell which is missing", n.Ranks.Len(), n.Count)
	case evidence.MostTimedOut:
		return n.Ranks.Named() + " timed out; " + n.Others.Named() + " did not"

	case evidence.AllEntered:
		return "every member entered " + operation(n.Operation) + ", and yet it has not finished"
	case evidence.AllRecordedEntered:
		return "every rank with a record entered " + operation(n.Operation) + "; there is none from " + n.Others.Named()
	case evidence.AllMatched:
		return "every message and collective call is matched, so the MPI library or the network holds the job, and not the program"
	case evidence.SeveralLaunches:
		return "the records of MPI calls come from several launches, and were not compared"
	case evidence.DifferentEnds:
		number := func(party evidence.Party) string { return fmt.Sprint("#", party.Operation.Number) }
		return "the last collective of " + group(n.Operation.Group) + " is " + list(n.Parties, n.Count, number)
	case evidence.RecordsKept:
		return "the ranks' flight records are in " + n.Name + "/"
	case evidence.RecordsLeft:
		return "the run folder could not be written from " + nodes + ", so flight records stay there, in " + n.Name + "*"

	case evidence.SilentInGroup:
		return ncclRanks(n) + " did not answer in " + group(n.Operation.Group)
	case evidence.LaunchedFewer:
		return fmt.Sprintf("%s launched %d %s operations where others launched %d, in %s",
			ncclRanks(n), n.Operation.Number, n.Operation.Name, n.Most, group(n.Operation.Group))

	case evidence.UnusedGPUInTrouble:
		return "on " + nodes + ", " + TroubledGPU(n.GPU) + unused
	case evidence.GPUsUnread:
		return "on " + nodes + ", the GPUs' health is not known: " + n.Name
	case evidence.UnusedPortDown:
		return "on " + nodes + ", the adapter port " + n.Name + " is down" + unused
	}
	return "the note " + unknown(n.Kind) + around(" on ", nodes, "") + around(": ", n.Name, "")
}

func ncclRanks(n evidence.Note) string {
	if n.Ranks.Len() == n.Count {
		return n.Ranks.Named()
	}
	var places []string
	for _, process := range n.Processes {
		places = append(places, fmt.Sprintf("process %d on %s", process.PID, process.Host))
	}
	switch len(places) {
	case 0:
		return text.Count(n.Count, "rank")
	case n.Count:
		return strings.Join(places, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(places, ", "), n.Count-len(places))
}
