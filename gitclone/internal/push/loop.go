// Package push moves refs on a server, and finds out what became of each move.
//
// A [Loop] runs the attempts of one call. In each, the caller works out what to push and
// gives it to [Loop.Send], which reads the refs again wherever the server's answer leaves
// a doubt. The loop retries after a lost race, a held lock or a lost answer.
package push

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/gitclone/internal/wire"
	"github.com/latchkey/latchkey/internal/backoff"
	"github.com/latchkey/latchkey/internal/errs"
)

const (
	// maxAttempts is high, because each lost race is another writer's success.
	maxAttempts = 100
	// maxFailures bounds the attempts that fail while the ref stands still.
	maxFailures = 5
	// maxLockWaits comes to about 15 seconds. A hook or a slow disk can hold a lock that long.
	maxLockWaits = 5
)

var (
	raceBackoff = backoff.Policy{First: 40 * time.Millisecond, Max: 1200 * time.Millisecond}
	lockBackoff = backoff.Policy{First: 500 * time.Millisecond, Max: 8 * time.Second}
)

// A Result is what became of one ref.
type Result struct {
	// Command is what landed. With [fault.ErrUnconfirmed] it is what may have.
	Command wire.Command
	Err     error
}

// A Loop is the state of one call that pushes.
type Loop struct {
	// Attempts counts the attempts that have begun.
	Attempts int
	// Results holds the refs that are settled.
	Results map[string]Result

	server    *wire.Server
	log       *slog.Logger
	maxMemory int64

	// inFlight holds, by ref, the commands that got no answer and may yet land.
	inFlight  map[string][]sent
	failures  int
	lockWaits int
}

// sent is a command, and whether its Request was exclusive.
type sent struct {
	wire.Command
	exclusive bool
}

// NewLoop takes the memory that may be spent on commits fetched to confirm a push.
func NewLoop(server *wire.Server, log *slog.Logger, maxMemory int64) *Loop {
	return &Loop{
		Results:   map[string]Result{},
		server:    server,
		log:       log,
		maxMemory: maxMemory,
		inFlight:  map[string][]sent{},
	}
}

// A retryError means that another attempt may succeed.
type retryError struct {
	cause error
	delay time.Duration // zero for the usual one
}

func (r *retryError) Error() string {
	return r.cause.Error()
}

// Run calls attempt until it returns something other than a request of this Loop's to retry.
func (l *Loop) Run(ctx context.Context, attempt func(context.Context) error) error {
	for {
		l.Attempts++
		err := attempt(ctx)

		retry, ok := errors.AsType[*retryError](err)
		if !ok {
			return err
		}
		if l.Attempts == maxAttempts {
			return errs.Newf(fault.ErrConflict, "other writers got ahead of all %d attempts", maxAttempts)
		}

		if err := l.wait(ctx, retry, l.Attempts); err != nil {
			return err
		}
	}
}

func (l *Loop) wait(ctx context.Context, retry *retryError, attempt int) error {
	delay := retry.delay
	if delay == 0 {
		delay = raceBackoff.Delay(attempt)
	}

	l.log.InfoContext(ctx, "gitclone: waiting to try again", "attempt", attempt, "wait", delay, "cause", retry.Error())

	return backoff.Sleep(ctx, delay)
}

// lostRaceError returns the error with which an attempt starts over after a lost race.
func (l *Loop) lostRaceError() error {
	l.lockWaits = 0 // whoever held the lock has finished

	return &retryError{cause: errors.New("another writer got in first")}
}

// RetryOrFail returns the error with which an attempt starts over after a failure. Once there
// have been too many failures, it returns cause.
func (l *Loop) RetryOrFail(cause error) error {
	if retry := l.retryFor(mayLand, cause); retry != nil {
		return retry
	}

	return cause
}

// retryFor returns nil if an outcome is final.
func (l *Loop) retryFor(o outcome, cause error) error {
	switch {
	case o == lostRace:
		return l.lostRaceError()
	case o == blocked && l.lockWaits < maxLockWaits:
		l.lockWaits++
		return &retryError{cause: cause, delay: lockBackoff.Delay(l.lockWaits)}
	case o == mayLand && l.failures < maxFailures:
		l.failures++
		return &retryError{cause: cause}
	}

	return nil
}

// InFlight returns the last command for a ref that got no answer, and so may yet land.
func (l *Loop) InFlight(name string) (wire.Command, bool) {
	commands := l.inFlight[name]
	if len(commands) == 0 {
		return wire.Command{}, false
	}

	return commands[len(commands)-1].Command, true
}

// SettleIfArrived reports whether tip is what an unanswered command would have moved the
// ref to. If so, it records the ref's Result.
func (l *Loop) SettleIfArrived(name string, tip plumbing.Hash) bool {
	for _, command := range l.inFlight[name] {
		if command.New == tip {
			l.settleUnanswered(command)
			return true
		}
	}

	return false
}

var errMaybeRivalsCommit = errors.New("the server's answer was lost; the branch holds that commit, but another writer may have made the same one")

// settleUnanswered records a command that the ref shows, though the server never accepted it.
func (l *Loop) settleUnanswered(command sent) {
	result := Result{Command: command.Command}
	if command.exclusive {
		result.Err = unconfirmed(command.Command, errMaybeRivalsCommit)
	}

	l.Results[command.Name] = result
}

// Fail records why a ref was not moved. If a command for it is in flight, the error
// is [fault.ErrUnconfirmed].
func (l *Loop) Fail(name string, err error) {
	command, inFlight := l.InFlight(name)
	if !inFlight {
		l.Results[name] = Result{Err: err}
		return
	}

	if errors.Is(err, fault.ErrConflict) {
		err = errors.New("the ref has moved since") // ErrConflict would promise that nothing was written
	}

	l.Results[name] = Result{Command: command, Err: unconfirmed(command, err)}
}

func unconfirmed(command wire.Command, cause error) error {
	return errs.Newf(fault.ErrUnconfirmed, "the push of %s to %s was sent but not confirmed: %w", command.New, command.Name, cause)
}
