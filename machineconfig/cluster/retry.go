package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/latchkey/latchkey/internal/backoff"
)

const maxTries = 30

var conflictBackoff = backoff.Policy{First: 5 * time.Millisecond, Max: 500 * time.Millisecond}

// write runs an attempt to read, edit and write, and again for as long as another
// editor gets in between. The attempts of one Client take turns: no write spans two
// configs, so two at once could each take one of a pool's last two keys.
func (c *Client) write(ctx context.Context, attempt func() error) error {
	if c.do == nil {
		return errNoClient
	}

	return c.retryRaces(ctx, func() error {
		select {
		case c.turn <- struct{}{}:
		case <-ctx.Done():
			return fmt.Errorf("cluster: waiting for another write: %w", ctx.Err())
		}
		defer func() { <-c.turn }()

		return attempt()
	})
}

func (c *Client) retryRaces(ctx context.Context, attempt func() error) error {
	for try := 1; ; try++ {
		err := attempt()
		if !errors.Is(err, errRaced) {
			return err
		}
		if try == maxTries {
			return fmt.Errorf("%w (tried %d times)", err, try)
		}

		delay := conflictBackoff.Delay(try)
		c.log.InfoContext(ctx, "cluster: another editor got in between; trying again", "try", try, "pause", delay, "cause", logSafe(err))
		if err := backoff.Sleep(ctx, delay); err != nil {
			return fmt.Errorf("cluster: waiting for another editor: %w", err)
		}
	}
}
