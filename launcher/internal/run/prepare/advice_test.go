package prepare

import (
	"slices"
	"testing"

	"rankwatch.example/rankwatch/launcher/internal/model/job"
	"rankwatch.example/rankwatch/launcher/internal/model/record"
)

func TestAdviceDoesNotRepeatACure(t *testing.T) {
	cures := []record.Cure{{Fallback: record.Fallback{Env: job.Env{"FI_PROVIDER": "tcp"}}}}
	got := AdviceBeside(cures, []string{"check the cable; FI_PROVIDER=tcp avoids it; tell someone", "set FI_PROVIDER=tcp", "try FI_PROVIDER=verbs"})
	want := []string{"check the cable; tell someone", "try FI_PROVIDER=verbs"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
