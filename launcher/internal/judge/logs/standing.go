package logs

import (
	"slices"

	"rankwatch.example/rankwatch/launcher/internal/evidence"
)

// standing returns the errors that the job did not get over, and its slow transports.
func standing(all []*clue, log evidence.Log, ending Ending) []*clue {
	clues := slices.DeleteFunc(slices.Clone(all), func(c *clue) bool {
		// A job that still runs may only be telling of an earlier run.
		return c.weight == note || c.Outlived || c.kind.Excused || c.Secondhand && ending == Running
	})
	ended := ending == Failed || slices.ContainsFunc(clues, func(c *clue) bool { return c.kind.Fatal() })
	inTrouble := ended || slices.ContainsFunc(clues, func(c *clue) bool {
		return c.weight > degraded && !c.kind.Survivable && !c.After.Worked()
	})
	finish := lastFinish(all, log)
	leftByItself := ending == Failed && endedByItself(clues)
	gotPast := map[string]bool{} // by signature
	for _, c := range all {
		gotPast[c.Signature] = gotPast[c.Signature] || c.Followed
	}
	return slices.DeleteFunc(clues, func(c *clue) bool {
		switch {
		case c.weight == degraded:
			return false
		case ending == Succeeded:
			return true
		case c.kind.FromRankwatch:
			return false
		case c.After.Worked() && c.After.Lines >= evidence.BufferLines && !c.kind.Fatal():
			return true
		case !ended && finish != nil && finish.Position <= c.Position && c.isTeardownNoise():
			return true
		case c.kind.Survivable && leftByItself && c.ofCommunication():
			return true
		case c.kind.Routine && ending == Unknown && !inTrouble && (log.Progress || gotPast[c.Signature]):
			return true
		case c.kind.Survivable:
			return !inTrouble && c.wentOnAfterWarning(ending)
		case c.weight == timeout:
			return !ended && c.After.Finished
		}
		return !ended && c.After.Worked()
	})
}

// endedByItself reports whether the program went on after the last warning of its libraries, and
// then exited with no further word from them.
func endedByItself(clues []*clue) bool {
	var lastWarning *clue
	for _, c := range clues {
		plainExit := c.reportsDeath() && c.weight <= exit || c.kind.Event == evidence.EventStepEnded
		switch {
		case c.kind.Survivable:
			lastWarning = c
		case c.weight > degraded && !plainExit:
			return false
		}
	}
	return lastWarning != nil && lastWarning.Followed
}

func (c *clue) wentOnAfterWarning(ending Ending) bool {
	ordinary := c.After.Ordinary
	// A running job gets the benefit of the doubt: the awaited rank may only be slow.
	if ending != Running {
		ordinary -= c.After.Continued
	}
	return c.After.Finished || ordinary > 0
}

// isTeardownNoise reports whether ranks print such a message when they leave in no fixed order.
func (c *clue) isTeardownNoise() bool { return c.weight == consequence || c.kind.Survivable }

// lastFinish returns the program's word that it is done, or nil. One that much more output
// follows, before any error, only closed a stage of the job.
func lastFinish(all []*clue, log evidence.Log) *clue {
	const maxClosingLines = 200 // of timings and credits
	end := log.Lines
	for _, c := range slices.Backward(all) {
		switch {
		case c.weight > degraded:
			end = c.Position
		case c.kind.Role != evidence.RoleFinished:
		case end-c.Position <= maxClosingLines:
			return c
		default:
			return nil
		}
	}
	return nil
}
