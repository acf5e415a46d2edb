package gitclone

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/latchkey/latchkey/internal/pause"
)

const (
	// Each lost race is another writer's success, so this many writers all land.
	maxAttempts = 100
	// maxSetbacks bounds the attempts that fail while the branch stands still.
	maxSetbacks = 5
)

// lockWaits are the pauses for a lock on a branch that stands still. A hook or a
// slow disk can hold one for seconds.
var lockWaits = [maxSetbacks]time.Duration{200 * time.Millisecond, 800 * time.Millisecond, 2 * time.Second, 4 * time.Second, 8 * time.Second}

// A retry means that an attempt wrote nothing, and another may succeed.
type retry struct {
	cause error
	wait  time.Duration // zero for the usual pause
}

func (r *retry) Error() string { return r.cause.Error() }

// retries counts what has gone wrong in one call.
type retries struct{ setbacks, locks int }

func (r *retries) setback() bool {
	r.setbacks++
	return r.setbacks <= maxSetbacks
}

func (r *retries) overtaken() *retry {
	r.locks = 0 // whoever held the lock has finished
	return &retry{cause: errors.New("another writer got in first")}
}

// after returns nil if the outcome stands.
func (r *retries) after(o outcome, cause error) *retry {
	switch {
	case o == overtaken:
		return r.overtaken()
	case o == blocked && r.locks < len(lockWaits):
		r.locks++
		return &retry{cause, lockWaits[r.locks-1]}
	case o == mayLand && r.setback():
		return &retry{cause: cause}
	}
	return nil
}

// wait pauses at random, so that racing writers fall out of step.
func (c *client) wait(ctx context.Context, r *retry, attempt int) error {
	limit := min(30*time.Millisecond<<min(attempt, 6), 2*time.Second)
	wait := limit/8 + rand.N(limit)
	if r.wait > 0 {
		wait = r.wait*3/4 + rand.N(r.wait/2)
	}
	c.log().InfoContext(ctx, "gitclone: waiting to try again", "attempt", attempt, "wait", wait, "cause", r.Error())
	return pause.For(ctx, wait)
}
