package judge

import (
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/judge/graph"
	"rankwatch.example/rankwatch/launcher/internal/judge/logs"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
)

// Rule names one way to explain the evidence.
type Rule string

// The rules.
const (
	SlowTransport  Rule = "slow-transport"   // it succeeded, but on sockets beside an adapter
	Succeeded      Rule = "succeeded"        // whatever it printed or seemed to do
	Cancelled      Rule = "cancelled"        // by a signal to rankwatch
	ReaderLeft     Rule = "reader-left"      // as in rankwatch ... | head
	StepCancelled  Rule = "step-cancelled"   // by someone, through the scheduler
	NodeDown       Rule = "node-down"        // with ranks on it
	BrokenHardware Rule = "broken-hardware"  // a GPU or an adapter that the job uses
	DeadLink       Rule = "dead-link"        // data between two nodes is never acknowledged
	LeftAfterError Rule = "left-after-error" // a rank printed an error, and now waits in MPI_Finalize
	ByMessage      Rule = "message"          // the output names the cause
	ByRecords      Rule = "records"          // flight records alone show a hang
	Unexplained    Rule = "unexplained"      // it ended, and nothing says why
	ByStacks       Rule = "stacks"           // the ranks' places and movement are all there is
)

// rules are tried in this order. Each returns the class, or "" if it does not apply.
var rules = []struct {
	rule  Rule
	class func(*Finding) job.Class
}{
	{SlowTransport, (*Finding).slowTransport},
	{Succeeded, (*Finding).succeeded},
	{Cancelled, (*Finding).cancelled},
	{ReaderLeft, (*Finding).readerLeft},
	{StepCancelled, (*Finding).stepCancelled},
	{NodeDown, (*Finding).nodeDown},
	{BrokenHardware, (*Finding).brokenHardware},
	{DeadLink, (*Finding).deadLink},
	{LeftAfterError, (*Finding).leftAfterError},
	{ByMessage, (*Finding).byMessage},
	{ByRecords, (*Finding).byRecords},
	{Unexplained, (*Finding).unexplained},
}

func (f *Finding) classify() (Rule, job.Class) {
	for _, each := range rules {
		if class := each.class(f); class != "" {
			return each.rule, class
		}
	}
	return ByStacks, f.byStacks()
}

func classIf(applies bool, class job.Class) job.Class {
	if applies {
		return class
	}
	return ""
}

func (f *Finding) exited() bool { return f.Evidence.Stage == evidence.Exited }

// NamesCause reports whether the output names a failure that the job has not outlived.
func (f *Finding) NamesCause() bool {
	return f.Log.Clarity == logs.Named && f.Log.Class != job.None && f.Log.Class != job.DegradedTransport && !f.Outlived
}

func (f *Finding) slowTransport() job.Class {
	said := f.Log.Class == job.DegradedTransport && !f.Evidence.Job.NoAdapter
	return classIf(f.succeeded() != "" && (said || f.Evidence.Job.UnusedAdapter != nil), job.DegradedTransport)
}

func (f *Finding) succeeded() job.Class {
	return classIf(f.exited() && f.Evidence.Exit.Status == 0, job.None)
}

// cancelled keeps the class of a hang, which is often why the job was cancelled.
func (f *Finding) cancelled() job.Class {
	return classIf(f.exited() && f.Evidence.Exit.Signal != "", f.byStacks())
}

func (f *Finding) readerLeft() job.Class {
	return classIf(f.exited() && f.Evidence.Exit.ReaderLeft && !f.NamesCause(), job.None)
}

// stepCancelled goes by the status too, since a library's fatal error also ends the step, but with SIGKILL.
func (f *Finding) stepCancelled() job.Class {
	exit := f.Evidence.Exit
	return classIf(f.exited() && exit.StepEnded && exit.Status == endedByTerm && !f.NamesCause(), job.Scheduler)
}

func (f *Finding) nodeDown() job.Class {
	return classIf(f.Verdict == job.Lost && !f.Dump.Stranded.Empty(), job.Node)
}

func (f *Finding) brokenHardware() job.Class {
	for _, fault := range f.Hardware() {
		if fault.Kind == evidence.BrokenGPU {
			return job.GPU
		}
	}
	return classIf(len(f.Hardware()) > 0, job.Node)
}

// Hardware returns the faults of GPUs and nodes that count. One that may be old counts only for a
// job that hangs or fails with no sign of a cause in the program. One of a GPU that may be unused also
// takes a sign of trouble with GPUs: such an error, a timeout, or a hang in which ranks wait for theirs.
func (f *Finding) Hardware() []graph.Fault {
	programsFault := f.Verdict == job.Stalled || len(f.Graph.FaultsOf(evidence.Mismatch)) > 0 ||
		f.NamesCause() && f.Log.Class != job.GPU && !f.Log.Class.IsHang()
	troubled := f.exited() || f.Verdict.Stuck()
	pointsAtGPUs := f.NamesCause() && (f.Log.Class == job.GPU || f.Log.Class.IsHang()) ||
		f.Evidence.Stage == evidence.GivenUp && f.Verdict == job.Deadlock && !f.Ranks.OnDevice.Empty()
	return slices.DeleteFunc(f.Graph.FaultsOf(evidence.BrokenGPU, evidence.BrokenNode), func(fault graph.Fault) bool {
		return fault.Undated && (programsFault || !troubled) || fault.MaybeUnused && (programsFault || !pointsAtGPUs)
	})
}

func (f *Finding) deadLink() job.Class { return classIf(len(f.DeadLinks) > 0, job.Fabric) }

// leftAfterError explains a hang of mpi4py's, whose ranks wait in MPI_Finalize after an uncaught exception.
func (f *Finding) leftAfterError() job.Class {
	printedError := f.Log.Class == job.Application && !f.Log.WentOn
	return classIf(!f.exited() && f.Verdict == job.Deadlock && printedError && !f.LeftEarly().Empty(), job.Application)
}

func (f *Finding) byMessage() job.Class {
	return classIf(f.NamesCause() && f.messageExplainsStacks(), f.Log.Class)
}

// messageExplainsStacks tells a cause from a consequence: the others' timeouts follow from a rank
// that is stuck or gone, and explain nothing.
func (f *Finding) messageExplainsStacks() bool {
	class := f.Log.Class
	ofLibrary := class.IsCurable()
	named := graph.New(f.Log.Observation).Blame().Ranks()
	fromSuspect := nodeset.Overlap(named, f.Graph.Blame().Ranks()) || class == job.GPU || class == job.OutOfMemory
	switch {
	case f.Ranks.All.Empty() && f.Evidence.Stage != evidence.Running:
		return true
	case f.Evidence.Stage == evidence.FromFiles:
		// Debuggers print words that read like errors, so only a crash or a library's error outranks pasted stacks.
		return f.Log.Crashed || ofLibrary && f.byStacks() != job.Application
	case f.exited() && !ofLibrary:
		return true
	case f.Verdict == job.Lost:
		// A rank that ended without an error left of its own accord, whatever the others then complain of.
		mayBeItsOwn := f.Log.Death != logs.NoDeath && named.Empty()
		return !ofLibrary || !class.IsHang() && f.Log.Death != logs.DeathFirst && (fromSuspect || mayBeItsOwn)
	case f.Verdict == job.Stalled && f.exited():
		// A rank that is late makes others time out, but breaks no connection.
		return f.Ranks.Stopped.Empty() && !class.IsHang() && class != job.Bootstrap
	case f.Verdict == job.Stalled:
		return fromSuspect && !ofLibrary
	case f.Verdict == job.Deadlock:
		return fromSuspect || ofLibrary
	}
	return f.Evidence.Stage != evidence.Running || f.saysItHangs()
}

func (f *Finding) byRecords() job.Class {
	recorded := len(f.Graph.Waits)+len(f.Graph.Faults) > 0
	return classIf(f.Evidence.Stage == evidence.FromFiles && f.Ranks.All.Empty() && recorded && f.Log.Class == job.None, job.Hang)
}

func (f *Finding) unexplained() job.Class {
	switch {
	case f.Evidence.Stage == evidence.FromFiles && f.Ranks.All.Empty():
		return f.Log.Class
	case f.exited() && f.Log.Clarity == logs.Narrowed && !f.Outlived:
		return f.Log.Class
	case f.exited() && (!f.Verdict.Stuck() || !f.NamesCause()):
		return job.Application
	}
	return ""
}

func (f *Finding) byStacks() job.Class {
	pasted := f.Evidence.Stage == evidence.FromFiles && !f.Ranks.Waiting.Empty()
	switch {
	case f.Verdict == job.Deadlock, pasted && f.Ranks.Outside.Empty():
		return job.Hang
	case f.Verdict.Stuck(), pasted:
		return job.Application
	case f.Evidence.Stage == evidence.GivenUp:
		return job.Hang
	case f.Evidence.Stage == evidence.FromFiles && f.Ranks.All.Len() == 1 && !f.Log.Crashed:
		// People take the stack of one process when it has stopped making progress.
		return job.Hang
	}
	return job.None
}

// endedByTerm is the status of a launcher that SIGTERM has ended.
const endedByTerm = 143
