package pause_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/latchkey/latchkey/internal/pause"
)

func TestFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		for _, c := range []struct {
			pause, over time.Duration
			want        error
		}{
			{time.Second, time.Second, nil},
			{time.Hour, time.Minute, context.DeadlineExceeded},
			{0, time.Minute, context.DeadlineExceeded},
		} {
			if err := pause.For(ctx, c.pause); !errors.Is(err, c.want) || time.Since(start) != c.over {
				t.Errorf("For(%v) gave %v at %v, want %v at %v", c.pause, err, time.Since(start), c.want, c.over)
			}
		}
	})
}
