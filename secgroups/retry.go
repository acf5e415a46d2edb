package secgroups

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"
)

const (
	maxTries = 8
	// maxLostTries is lower, as a broken connection or a 500 is often lasting.
	maxLostTries  = 4
	firstPause    = 100 * time.Millisecond
	maxRetryAfter = time.Minute
)

type sleepFunc func(context.Context, time.Duration) error

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// A lostError is a request that got no whole reply.
type lostError struct{ error }

func (e lostError) Unwrap() error { return e.error }

// unsure reports whether a request that failed with err may have taken effect.
func unsure(err error) bool {
	_, lost := errors.AsType[lostError](err)
	return lost || refusal(err).StatusCode >= http.StatusInternalServerError
}

// A backoff counts the failures of one piece of work.
type backoff struct {
	sleep    sleepFunc
	failures int
}

// wait pauses after a failure. If the work should not be tried again, it
// returns the error to give up with.
func (b *backoff) wait(ctx context.Context, cause error) error {
	b.failures++
	answer := refusal(cause)
	limit := maxTries
	if unsure(cause) && answer.StatusCode != http.StatusServiceUnavailable {
		limit = maxLostTries
	}
	if errors.Is(cause, ctx.Err()) || b.failures >= limit || answer.retryAfter > maxRetryAfter {
		return cause
	}
	// The jitter parts callers that collided.
	pause := firstPause << (b.failures - 1)
	pause = max(pause/2+rand.N(pause), answer.retryAfter)
	if err := b.sleep(ctx, pause); err != nil {
		return fmt.Errorf("%w, while waiting to retry after: %w", err, cause)
	}
	return nil
}
