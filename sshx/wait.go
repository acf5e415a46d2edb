package sshx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/latchkey/latchkey/internal/backoff"
	"github.com/latchkey/latchkey/internal/logs"
)

const defaultAttemptTimeout = 20 * time.Second

// OpenSSH's PerSourcePenalties charge five seconds for a refused login and one for a
// connection that tries none, and lock the source out once fifteen have built up.
// Each of these pauses outlasts its charge.
const (
	pauseAfterLogin     = 6 * time.Second
	pauseAfterHandshake = 1200 * time.Millisecond
)

var connectBackoff = backoff.Policy{First: 200 * time.Millisecond, Max: 2 * time.Second}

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
// retries what may be temporary: no answer, a closed port, a dropped connection, and a
// refused login, since keys may be installed late. It stops at once on anything
// else, such as a changed or unknown host key, SHA-1 or a forbidden tunnel. When
// ctx ends, the error holds the last failure too.
//
// After a refused login it pauses for six seconds, which keeps one waiter below OpenSSH's
// default PerSourcePenalties. To the hosts behind a bastion, all clients have the
// bastion's address, so they share those hosts' penalties.
//
// Through a [Jump] it waits for the bastion as well, and waiters share a refused login
// to it. The loss of a bastion's own Client stops it. OpenSSH up to 7.4 calls a tunnel
// forbidden also when it merely failed, so there Wait goes on.
func Wait(ctx context.Context, addr string, c Config, o WaitOptions) (*Client, error) {
	hop, err := c.newHop(addr)
	if err != nil {
		return nil, err
	}

	ctx, release := keepBastionLogins(ctx)
	defer release()

	var lastErr error
	for attempt := 1; ; attempt++ {
		client, retry, err := o.attempt(ctx, addr, c)
		if !retry {
			return client, err
		}

		// An attempt that ctx cut short says less than the one before it.
		cutShort := hasExpired(ctx)
		if lastErr == nil || !cutShort {
			lastErr = err
		}

		pause := retryDelay(err, attempt)
		if !cutShort {
			logs.Or(c.Logger).InfoContext(ctx, "sshx: waiting for the host", "addr", hop.addr.String(), "attempt", attempt, "pause", pause, "cause", loggable(err))
			if o.Progress != nil {
				o.Progress(err)
			}
		}

		if err := backoff.Sleep(ctx, pause); err != nil {
			return nil, fmt.Errorf("%w (gave up waiting: %w)", lastErr, err)
		}
	}
}

func (o WaitOptions) attempt(ctx context.Context, addr string, c Config) (_ *Client, retry bool, _ error) {
	dialCtx, cancel := context.WithTimeout(ctx, cmp.Or(o.AttemptTimeout, defaultAttemptTimeout))
	defer cancel()

	client, err := Dial(dialCtx, addr, c)
	if err != nil {
		return nil, isTemporary(err), err
	}
	if o.Ready == nil {
		return client, false, nil
	}

	err = o.Ready(ctx, client)
	if err == nil {
		return client, false, nil
	}

	client.Close()

	// A new login would try the same sudo password again, which can lock the account.
	stop := errors.Is(err, ErrStopWaiting) || client.runner.SudoFailed()
	return nil, !stop, err
}

// hasExpired also sees a deadline that the network noticed before ctx did.
func hasExpired(ctx context.Context) bool {
	deadline, hasDeadline := ctx.Deadline()
	return ctx.Err() != nil || hasDeadline && !time.Now().Before(deadline)
}

func isTemporary(err error) bool {
	for _, permanent := range []error{ErrSHA1Only, ErrHostKeyMismatch, ErrUnknownHost, ErrPassphrase, errPermanent} {
		if errors.Is(err, permanent) {
			return false
		}
	}
	return true
}

// penalty returns the pause that outlasts what a server may have charged for a failure.
func penalty(err error) time.Duration {
	failed, ok := errors.AsType[*DialError](err)
	if !ok || failed.Stage == StageConnect {
		return 0
	}

	earlier := time.Duration(failed.earlierConnections) * pauseAfterHandshake
	if failed.Stage == StageAuth {
		return earlier + pauseAfterLogin
	}

	return earlier + pauseAfterHandshake
}

// retryDelay is random, which keeps many waiters from arriving together and meeting MaxStartups.
func retryDelay(err error, attempt int) time.Duration {
	delay := connectBackoff.Delay(attempt)
	if least := penalty(err); least > 0 {
		return least + delay/3
	}
	return delay
}
