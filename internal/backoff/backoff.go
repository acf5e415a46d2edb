// Package backoff spaces out the attempts of an operation that is retried.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// A Policy is a delay that doubles with each failure.
type Policy struct {
	// First is the mean delay after the first failure. It must be positive.
	First time.Duration
	// Max is the longest mean delay. It must be at least First.
	Max time.Duration
}

// Delay returns how long to wait after the given number of failures, counted
// from 1. The delay is random, between half and one and a half times the mean,
// so that callers that collided fall out of step.
func (p Policy) Delay(failures int) time.Duration {
	mean := p.First
	for range failures - 1 {
		if mean >= p.Max {
			break
		}
		mean *= 2
	}
	mean = min(mean, p.Max)

	return mean/2 + rand.N(mean)
}

// Sleep waits for d, or until ctx ends, and returns ctx's error.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()

	select {
	case <-ctx.Done():
	case <-timer.C:
	}

	return ctx.Err()
}
