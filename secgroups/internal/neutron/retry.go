package neutron

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/latchkey/latchkey/internal/backoff"
	"github.com/latchkey/latchkey/internal/stall"
)

const (
	maxTries = 8
	// maxLostTries is lower, as a broken connection or a 500 is often lasting.
	maxLostTries = 4

	maxRetryAfter = time.Minute
)

var delays = backoff.Policy{First: 100 * time.Millisecond, Max: 10 * time.Second}

// A Backoff counts the failures of one piece of work.
type Backoff struct {
	client   *Client
	failures int
}

// Backoff returns a count that starts at zero.
func (c *Client) Backoff() Backoff { return Backoff{client: c} }

// Reset forgets the failures, once the work has made progress.
func (b *Backoff) Reset() { b.failures = 0 }

// Wait pauses after a failure. If the work should not be tried again, it
// returns the error to give up with.
func (b *Backoff) Wait(ctx context.Context, cause error) error {
	b.failures++
	if errors.Is(cause, ctx.Err()) || !worthRetrying(cause, b.failures) {
		return cause
	}

	pause := max(delays.Delay(b.failures), Refused(cause).RetryAfter)
	b.client.log.InfoContext(ctx, "secgroups: trying again", "after", pause, "cause", cause)
	if err := b.client.pause(ctx, pause); err != nil {
		return fmt.Errorf("%w, while waiting to retry after: %w", err, cause)
	}

	return nil
}

func worthRetrying(cause error, failures int) bool {
	switch answer := Refused(cause); {
	case answer.RetryAfter > maxRetryAfter, errors.Is(cause, stall.ErrSilent), errors.Is(cause, errRedirect):
		return false
	case Unsure(cause) && answer.StatusCode != http.StatusServiceUnavailable:
		return failures < maxLostTries
	}
	return failures < maxTries
}
