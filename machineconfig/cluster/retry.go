package cluster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/latchkey/latchkey/internal/pause"
)

// write runs a read-edit-write step, and again for as long as another editor gets
// in between. The steps of one Client take turns: no write spans two configs, so
// two at once could each take one of a pool's last two keys.
func (c *Client) write(ctx context.Context, step func() error) error {
	if c.do == nil {
		return errNoClient
	}
	for try := 1; ; try++ {
		select {
		case c.turn <- struct{}{}:
		case <-ctx.Done():
			return fmt.Errorf("cluster: waiting for another write: %w", ctx.Err())
		}
		err := func() error {
			defer func() { <-c.turn }()
			return step()
		}()
		if !errors.Is(err, errRaced) {
			return err
		}
		if try == maxTries {
			return fmt.Errorf("%w (tried %d times)", err, try)
		}
		delay := rand.N(min(5*time.Millisecond<<try, time.Second))
		c.log.InfoContext(ctx, "cluster: another editor got in between; trying again", "try", try, "pause", delay, "cause", cause(err))
		if err := pause.For(ctx, delay); err != nil {
			return fmt.Errorf("cluster: waiting for another editor: %w", err)
		}
	}
}

// cause is err for a log. A server's message stays out, as it may quote a config.
func cause(err error) string {
	if e, ok := errors.AsType[*StatusError](err); ok {
		return fmt.Sprintf("%s: %d %s", e.request, e.Code, http.StatusText(e.Code))
	}
	return scrub(err.Error())
}
