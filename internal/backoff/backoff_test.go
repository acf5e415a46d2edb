package backoff

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestDelayDoublesUpToMax(t *testing.T) {
	policy := Policy{First: time.Second, Max: 5 * time.Second}
	means := map[int]time.Duration{1: time.Second, 2: 2 * time.Second, 3: 4 * time.Second, 4: 5 * time.Second, 1000: 5 * time.Second}

	for failures, mean := range means {
		seen := map[time.Duration]bool{}
		for range 100 {
			delay := policy.Delay(failures)
			if delay < mean/2 || delay >= mean*3/2 {
				t.Fatalf("Delay(%d) = %v, want about %v", failures, delay, mean)
			}
			seen[delay] = true
		}

		if len(seen) == 1 {
			t.Errorf("Delay(%d) has no jitter", failures)
		}
	}
}

func TestSleepEndsWithTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		start := time.Now()

		err := Sleep(ctx, time.Second)
		if err != nil || time.Since(start) != time.Second {
			t.Errorf("a short sleep: %v after %v", err, time.Since(start))
		}

		err = Sleep(ctx, time.Hour)
		if !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != time.Minute {
			t.Errorf("a sleep past the deadline: %v after %v", err, time.Since(start))
		}
	})
}
