package sshx

import (
	"testing"
	"time"
)

func TestEachPauseOutlastsItsPenalty(t *testing.T) {
	for stage, penalty := range map[Stage]time.Duration{StageAuth: 5 * time.Second, StageHandshake: time.Second, StageConnect: 0} {
		for attempt := range 100 {
			if d := retryDelay(&DialError{Stage: stage}, attempt+1); d <= penalty || d > 8*time.Second {
				t.Fatalf("%s, attempt %d: %v", stage, attempt, d)
			}
		}
	}
	if d := retryDelay(&DialError{Stage: StageAuth, earlierConnections: 2}, 1); d <= 7*time.Second {
		t.Errorf("after a login that first looked for a pinned key: %v", d)
	}
}
