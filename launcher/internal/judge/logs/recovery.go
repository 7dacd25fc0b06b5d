package logs

import (
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
	"rankwatch.example/rankwatch/launcher/internal/model/job"
)

// This file is for the old log of a batch job that ran under rankwatch. A live log never holds rankwatch's lines.

// lastRecovery returns the last message that a retry succeeded, or nil.
func lastRecovery(all []*clue) *clue {
	for _, c := range slices.Backward(all) {
		if c.kind.Role == evidence.RoleRecovery {
			return c
		}
	}
	return nil
}

// splitAtRecovery sets apart the errors of the attempts that a recovery made good. A script may
// hold other runs: one that failed earlier ends with rankwatch's own word that it did.
func splitAtRecovery(recovery *clue, errors []*clue) (overcome, remaining []*clue) {
	if recovery == nil {
		return nil, errors
	}
	start := 0
	for _, c := range errors {
		if c.Stream == recovery.Stream && c.Line < recovery.Line && c.kind.FromRankwatch && c.kind.Fatal() {
			start = c.Line
		}
	}
	during := func(c *clue) bool { return start < c.Line && c.Line < recovery.Line }
	otherRunFailed := slices.ContainsFunc(errors, func(c *clue) bool {
		return c.Stream == recovery.Stream && c.weight > degraded && !during(c)
	})
	for _, c := range errors {
		madeGood := during(c)
		if c.Stream != recovery.Stream {
			madeGood = !otherRunFailed // the lines of other files have no place in that order
		}
		if madeGood {
			overcome = append(overcome, c)
		} else {
			remaining = append(remaining, c)
		}
	}
	return overcome, remaining
}

func (r *Reading) explainRecovery(recovery *clue, overcome []*clue) {
	kind := FailedAndRecovered
	if slices.ContainsFunc(overcome, func(c *clue) bool { return c.kind.Event == evidence.EventHang }) {
		kind = HungAndRecovered
	}
	r.Class, r.Clarity, r.Advice = job.None, Named, recovery.advice()
	r.Summary = recovery.bySignature(kind)
	weigh(overcome)
	if cause := chooseCause(overcome); cause != nil {
		r.Quotes = []Quote{cause.quote(Grounds)}
	}
	r.Quotes = append(r.Quotes, recovery.quote(Grounds))
}
