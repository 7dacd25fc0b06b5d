package waits

import (
	"slices"

	"golang.org/x/sys/unix"

	"rankwatch.example/rankwatch/launcher/internal/base/proc"
	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/nodeset"
	"rankwatch.example/rankwatch/launcher/internal/model/stack"
)

// childWait is for a call that returns when a child ends.
func (f *family) childWait(t *thread, c call) cause {
	children := awaitedChildren(f.node.table().Children(t.process.PID), c)
	if len(children) == 0 {
		return cause{kind: job.WaitChild, target: evidence.Target{Kind: evidence.ForChild}}
	}
	found := f.anyChildWait(children)
	if !t.process.mayRingAlarm() {
		found.needs = [][]*thread{f.mainThreads(children)}
	}
	return found
}

// awaitedChildren picks the children whose end would end the call.
func awaitedChildren(children []proc.Process, c call) []proc.Process {
	wanted := 0
	switch {
	case c.kind == wait4Call:
		wanted = c.integer(0)
	case c.kind == waitidCall && c.integer(0) == unix.P_PID:
		wanted = c.integer(1)
	}
	if wanted <= 0 {
		return children
	}
	return slices.DeleteFunc(children, func(child proc.Process) bool { return innerID(proc.ReadStatus(child.PID), child.PID) != wanted })
}

// anyChildWait is a wait for one of some children, of which the youngest stands for all.
func (f *family) anyChildWait(children []proc.Process) cause {
	youngest := slices.MaxFunc(children, func(a, b proc.Process) int { return int(a.Started) - int(b.Started) })
	found := cause{kind: job.WaitChild, target: evidence.Target{Kind: evidence.ForChild, Number: len(children), By: childActor(youngest)}}
	if p := f.member(youngest.PID); p != nil {
		found.next = p.threads[0]
		return found
	}
	rank, isRank := f.node.rankAbove(youngest.PID)
	if isRank && rank.PID == youngest.PID {
		found.ranks = nodeset.Of(rank.Number)
	}
	return found
}

// signalWait is for a thread that sleeps until any signal comes, as shells and timeout do while a child runs.
func (f *family) signalWait(t *thread) cause {
	children := f.node.table().Children(t.process.PID)
	if len(children) > 0 && t.process.status.Catches(unix.SIGCHLD) {
		return f.anyChildWait(children)
	}
	return cause{kind: job.WaitUnknown, target: evidence.Target{Kind: evidence.ForSignal}}
}

// loaderWait is for a thread in a DataLoader that waits for its next batch.
func (f *family) loaderWait(t *thread) (cause, bool) {
	loader := &known().Loader
	if t.process.PID != f.rank.PID || !calls(inFiles(t.pythonCall(), loader.Files), loader.Functions) {
		return cause{}, false
	}
	found := cause{kind: job.WaitChild, target: evidence.Target{Kind: evidence.ForLoader}}
	// Workers are grandchildren where a fork server starts them.
	for _, worker := range f.mainThreads(f.children()) {
		if worker == anyoneElse || !hasBatchInHand(worker) {
			continue
		}
		found.needs = append(found.needs, []*thread{worker})
		if found.next == nil || f.isStuck(worker) && !f.isStuck(found.next) {
			found.target.By, found.next = evidence.Actor{Kind: evidence.ByLoaderWorker, ID: worker.PID}, worker
		}
	}
	if t.process.mayRingAlarm() {
		found.needs = nil
	}
	return found, true
}

// hasBatchInHand reports whether a process is a DataLoader worker that does not just wait for its next task.
func hasBatchInHand(t *thread) bool {
	frames := t.python()
	loop := slices.IndexFunc(frames, func(f stack.Frame) bool { return known().Loader.WorkerFiles.Match(f.File) })
	idle := loop > 0 && frames[loop-1].IsWaiting()
	return loop >= 0 && (!idle || t.State == stack.Stopped)
}

// isStuck reports whether a thread's own wait has no timeout, without following it further.
func (f *family) isStuck(t *thread) bool { return len(f.causeOf(t).needs) > 0 }
