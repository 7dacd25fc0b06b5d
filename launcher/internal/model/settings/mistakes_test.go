package settings

import (
	"strings"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/model/job"
)

func TestOnlyASlipInAnOptionsVariableIsRemarkedOn(t *testing.T) {
	const own = "HANG_AFTER ATTEMPT FALLBACK NO_PERF TOOLS MARK EVENT CLASS OUTCOME VERDICT SUSPECTS SUMMARY EXIT_CODE FOLDER ROOT"
	for key := range strings.FieldsSeq(own) {
		if said := Misspelt(job.Env{"RANKWATCH_" + key: "1"}); said != nil {
			t.Error(said)
		}
	}
	said := Misspelt(job.Env{"RANKWATCH_HANGAFTER": "5s"})
	if len(said) != 1 || !strings.HasSuffix(said[0], "did you mean RANKWATCH_HANG_AFTER?") {
		t.Errorf("got %q", said)
	}
}

func TestAFlagIsMisplacedOnlyIfTheCommandComplainedOfIt(t *testing.T) {
	command := strings.Fields("srun --hang-after=5s ./a --config x")
	for complaint, want := range map[string]string{"srun: unrecognized option '--hang-after=5s'": "--hang-after", "out of luck": ""} {
		if got := Misplaced(command, []string{complaint}); got != want {
			t.Errorf("after %q: got %q", complaint, got)
		}
	}
}
