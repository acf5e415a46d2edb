package sshx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/latchkey/latchkey/internal/backoff"
	"github.com/latchkey/latchkey/internal/logs"
)

// WaitOptions adjust [Wait].
type WaitOptions struct {
	// Ready, if set, runs after each login, and an error from it means "not
	// yet". After a reboot, use it to see that the boot ID has changed: the old
	// system still takes logins for a moment.
	//
	// To end the wait, return an error that wraps [ErrStopWaiting]. Any error ends
	// it after sudo has refused the password, since more tries can lock the account.
	Ready func(ctx context.Context, c *Client) error
	// Progress, if set, gets each failure that will be retried.
	Progress func(err error)
	// AttemptTimeout bounds one login, without Ready. Zero means 20 seconds.
	AttemptTimeout time.Duration
}

// Wait is [Dial] for a host that is booting or rebooting. Until ctx ends it
// retries what can heal: no answer, a closed port, a dropped connection, and a
// refused login, since keys may be installed late. It stops at once on anything
// else, such as a changed or unknown host key, SHA-1 or a forbidden tunnel. When
// ctx ends, the error holds the last failure too.
//
// Through a [Jump] it waits for the bastion as well. The loss of a bastion's
// own Client stops it.
func Wait(ctx context.Context, addr string, c Config, o WaitOptions) (*Client, error) {
	a, _, err := c.prepare(addr)
	if err != nil {
		return nil, err
	}
	ctx, release := holdBastions(ctx)
	defer release()
	var last error
	for attempt := 0; ; attempt++ {
		client, err := o.dial(ctx, addr, c)
		if err != nil && !heals(err) {
			return nil, err
		}
		if err == nil && o.Ready != nil {
			if err = o.Ready(ctx, client); err != nil {
				client.Close()
				// A new login would try the same sudo password again, which can lock the account.
				if errors.Is(err, ErrStopWaiting) || client.runner.SudoFailed() {
					return nil, err
				}
			}
		}
		if err == nil {
			return client, nil
		}
		// An attempt that ctx cut short says less than the one before it.
		if last == nil || !expired(ctx) {
			last = err
		}
		d := delay(err, attempt)
		if !expired(ctx) {
			logs.Or(c.Logger).InfoContext(ctx, "sshx: waiting for the host", "addr", a.String(), "attempt", attempt+1, "pause", d, "cause", loggable(err))
			if o.Progress != nil {
				o.Progress(err)
			}
		}
		if backoff.Sleep(ctx, d) != nil {
			return nil, fmt.Errorf("%w (gave up waiting: %w)", last, ctx.Err())
		}
	}
}

// expired also sees a deadline that the network noticed before ctx did.
func expired(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ctx.Err() != nil || ok && !time.Now().Before(deadline)
}

func (o WaitOptions) dial(ctx context.Context, addr string, c Config) (*Client, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(o.AttemptTimeout, 20*time.Second))
	defer cancel()
	return Dial(ctx, addr, c)
}

func heals(err error) bool {
	return !errors.Is(err, ErrSHA1Only) && !errors.Is(err, ErrHostKeyMismatch) &&
		!errors.Is(err, ErrUnknownHost) && !errors.Is(err, ErrPassphrase) && !errors.Is(err, errPermanent)
}

// leastDelay keeps the source below OpenSSH's PerSourcePenalties, which charge five
// seconds for a refused login and one for a connection that tries none, and lock
// the source out once fifteen have built up. Each pause outlasts its charge.
func leastDelay(err error, attempt int) time.Duration {
	d := min(200*time.Millisecond<<min(attempt, 4), 2*time.Second)
	if failed, ok := errors.AsType[*DialError](err); ok && failed.Stage != StageConnect {
		const afterProbe, afterLogin = 1200 * time.Millisecond, 6 * time.Second
		if d = max(d, afterProbe); failed.Stage == StageAuth {
			d = afterLogin
		}
		d += time.Duration(failed.probes) * afterProbe
	}
	return d
}

// delay adds jitter, which keeps many waiters from arriving together and meeting MaxStartups.
func delay(err error, attempt int) time.Duration {
	d := leastDelay(err, attempt)
	return d + rand.N(d/5)
}
