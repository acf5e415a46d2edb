package gitclone

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"

	"github.com/latchkey/latchkey/gitclone/internal/fault"
	"github.com/latchkey/latchkey/gitclone/internal/store"
	"github.com/latchkey/latchkey/gitclone/internal/wire"
	"github.com/latchkey/latchkey/internal/logs"
)

// A Remote is one repository on a server. It keeps its connection between
// calls, and redials if the server has dropped it.
//
// It is safe for concurrent use: calls take turns, each within its own context.
// So a callback must not call the Remote that called it, and a long clone that
// should not hold up other calls needs a Remote of its own.
type Remote struct {
	// fmt cannot see into a func, and the client holds credentials and files.
	client func() *client
	url    string
	turn   chan struct{}
	closed context.Context
	close  context.CancelFunc
}

// A client is what a call has to itself during its turn.
type client struct {
	url    wire.URL
	config Config
	server *wire.Server
	// cache is the last commit that was read or written, so that the server need
	// only send what has changed since.
	cache store.Snapshot
	// wholeOnly is set once the server has refused to send files one by one.
	wholeOnly bool
}

func (c *client) log() *slog.Logger { return logs.Or(c.config.Logger).With("url", c.url.String()) }

// Open checks url and c, and uses no network until the first call. The URL is
// ssh://[user@]host[:port]/path, [user@]host:path, or https:// or http://.
func Open(url string, c Config) (*Remote, error) {
	l, err := wire.ParseURL(url)
	if err != nil {
		return nil, fmt.Errorf("gitclone: %w", err)
	}
	server, err := c.server(l)
	if err != nil {
		return nil, failure(l, err)
	}
	state := &client{url: l, config: c, server: server}
	r := &Remote{client: func() *client { return state }, url: l.String(), turn: make(chan struct{}, 1)}
	r.closed, r.close = context.WithCancel(context.Background())
	return r, nil
}

// String returns the URL, without credentials.
func (r *Remote) String() string { return r.url }

// Close ends the connection. Calls under way, and later ones, return [net.ErrClosed].
func (r *Remote) Close() error {
	if r.client == nil {
		return nil
	}
	r.close()
	r.turn <- struct{}{}
	defer func() { <-r.turn }()
	r.client().server.Close()
	r.client().cache = store.Snapshot{}
	return nil
}

var errClosed = fault.Because(net.ErrClosed, "the Remote is closed")

// call runs f in its turn, with a context that Close ends too.
func (r *Remote) call(parent context.Context, f func(context.Context, *client) error) error {
	if r.client == nil {
		return errors.New("gitclone: a Remote must come from Open")
	}
	c := r.client()
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	defer context.AfterFunc(r.closed, cancel)()
	var err error
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
		if err = errors.Join(r.closed.Err(), ctx.Err()); err == nil {
			err = f(ctx, c)
		}
	case <-ctx.Done():
		err = ctx.Err()
	}
	ended := parent.Err()
	if ended == nil && r.closed.Err() != nil {
		ended = errClosed
	}
	switch {
	case err == nil || ended == nil || errors.Is(err, ended):
	case errors.Is(err, ErrUnconfirmed):
		err = fmt.Errorf("%w: %w", err, ended)
	default:
		err = ended
	}
	return failure(c.url, err)
}

// failure names the repository, and gives the server's words their public type.
func failure(url wire.URL, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("gitclone: %s: %w", url, public(err))
}
