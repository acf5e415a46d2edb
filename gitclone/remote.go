package gitclone

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/latchkey/latchkey/gitclone/internal/lfs"
	"github.com/latchkey/latchkey/gitclone/internal/push"
	"github.com/latchkey/latchkey/gitclone/internal/store"
	"github.com/latchkey/latchkey/gitclone/internal/wire"
	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/internal/logs"
)

// A Remote is one repository on a server. It keeps its connection between calls, hangs
// up after [Config.IdleTimeout], and dials again when it needs to.
//
// It is safe for concurrent use: calls take turns, each within its own context.
// So a callback must not call the Remote that called it, and a long clone that
// should not hold up other calls needs a Remote of its own.
type Remote struct {
	// fmt cannot see into a func, and the client holds credentials and files.
	client func() *client
	url    string
	// turn is a lock whose wait a context can end. It guards the client and idleTimer.
	turn      chan struct{}
	idleTimer *time.Timer
	closed    context.Context
	close     context.CancelFunc
}

// A client is the state that a call has to itself during its turn.
type client struct {
	url    wire.URL
	config Config
	server *wire.Server
	// cache is the last commit that was read or written, so that the server need
	// only send what has changed since.
	cache store.Snapshot
	// lfsCache holds the contents that were last read from Git LFS, for the next poll.
	lfsCache map[lfs.Pointer][]byte
	// noBlobsByHash is set once the server has refused to send files by their hashes.
	noBlobsByHash bool
}

func (c *client) log() *slog.Logger {
	return logs.Or(c.config.Logger).With("url", c.url.String())
}

func (c *client) newPushLoop() *push.Loop {
	return push.NewLoop(c.server, c.log(), c.config.maxMemory())
}

// Open checks url and c, and uses no network until the first call.
//
// The URL is ssh://[user@]host[:port]/path, [user@]host:path, [user@host:port]:path,
// https:// or http://. IPv6 addresses go in brackets. As in git, %20 is decoded after
// ssh:// and kept in the scp style. A user and password in an HTTP URL are used, and are
// left out of errors, logs and a clone's config.
func Open(url string, c Config) (*Remote, error) {
	parsed, err := wire.ParseURL(url)
	if err != nil {
		return nil, fmt.Errorf("gitclone: %w", err)
	}

	server, err := c.server(parsed)
	if err != nil {
		return nil, wrapError(parsed, err)
	}

	state := &client{url: parsed, config: c, server: server}
	r := &Remote{
		client: func() *client { return state },
		url:    parsed.String(),
		turn:   make(chan struct{}, 1),
	}
	r.closed, r.close = context.WithCancel(context.Background())

	return r, nil
}

// String returns the URL, without credentials.
func (r *Remote) String() string {
	return r.url
}

// Close ends the connection. Calls under way, and later ones, return [net.ErrClosed].
func (r *Remote) Close() error {
	if r.client == nil {
		return nil
	}

	r.close()

	r.turn <- struct{}{}
	defer r.endTurn()

	r.stopIdleTimer()
	r.client().server.Close()
	r.client().cache = store.Snapshot{}
	r.client().lfsCache = nil

	return nil
}

func (r *Remote) endTurn() {
	<-r.turn
}

func (r *Remote) stopIdleTimer() {
	if r.idleTimer != nil {
		r.idleTimer.Stop()
	}
}

// startIdleTimer closes the connection later, unless another call has begun by then.
func (r *Remote) startIdleTimer() {
	var timer *time.Timer
	timer = time.AfterFunc(r.client().config.idleTimeout(), func() {
		r.turn <- struct{}{}
		defer r.endTurn()

		if r.idleTimer == timer {
			r.client().server.Close()
		}
	})
	r.idleTimer = timer
}

var errClosed = errs.Newf(net.ErrClosed, "the Remote is closed")

// call runs f in its turn, with a context that Close ends too.
func (r *Remote) call(parent context.Context, f func(context.Context, *client) error) error {
	if r.client == nil {
		return errors.New("gitclone: a Remote must come from Open")
	}

	ctx, cancel := context.WithCancel(parent)
	defer cancel()

	stop := context.AfterFunc(r.closed, cancel)
	defer stop()

	err := r.inTurn(ctx, f)

	interrupted := parent.Err()
	if interrupted == nil && r.closed.Err() != nil {
		interrupted = errClosed
	}

	return wrapError(r.client().url, preferInterruption(err, interrupted))
}

func (r *Remote) inTurn(ctx context.Context, f func(context.Context, *client) error) error {
	select {
	case r.turn <- struct{}{}:
		defer r.endTurn()
	case <-ctx.Done():
		return ctx.Err()
	}

	if err := errors.Join(r.closed.Err(), ctx.Err()); err != nil {
		return err
	}

	r.stopIdleTimer()
	defer r.startIdleTimer()

	return f(ctx, r.client())
}

// preferInterruption reports a cancellation in place of the error that it caused. That a
// push may have landed is never hidden.
func preferInterruption(err, interrupted error) error {
	if err == nil || interrupted == nil || errors.Is(err, interrupted) {
		return err
	}
	if errors.Is(err, ErrUnconfirmed) {
		return fmt.Errorf("%w: %w", err, interrupted)
	}

	return interrupted
}
