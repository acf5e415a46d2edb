package secgroups

import (
	"context"
	"time"
)

// SkipPauses makes c report each pause between tries instead of taking it.
func (c *Client) SkipPauses(report func(time.Duration)) {
	c.sleep = func(ctx context.Context, d time.Duration) error {
		report(d)
		return ctx.Err()
	}
}
