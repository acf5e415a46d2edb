package gitclone

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/latchkey/latchkey/sshx"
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
	location location
	config   Config
	link     link
	cache    snapshot
}

// Open checks url and c, and uses no network until the first call. The URL is
// ssh://[user@]host[:port]/path, [user@]host:path, or https:// or http://.
func Open(url string, c Config) (*Remote, error) {
	l, err := parseURL(url)
	if err != nil {
		return nil, fmt.Errorf("gitclone: %w", err)
	}
	k, err := c.link(l)
	if err != nil {
		return nil, failure(l, err)
	}
	state := &client{location: l, config: c, link: k}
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
	r.client().link.close()
	r.client().cache = snapshot{}
	return nil
}

var errClosed = because(net.ErrClosed, "the Remote is closed")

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
	return failure(c.location, err)
}

func failure(l location, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("gitclone: %s: %w", l, err)
}

// talk runs f in a session. If a kept connection turns out to be dead it starts
// again on a new one, unless a push may have been sent.
func (c *client) talk(ctx context.Context, service string, f func(*session) error) error {
	for {
		reused := c.link.connected()
		s, err := begin(ctx, c.link, c.location, service)
		if err == nil {
			if err = s.end(f(s)); service == receivePack {
				return err
			}
		}
		// A server that allows one command a connection may also just refuse the next.
		_, said := errors.AsType[*ServerError](err)
		stale := errors.Is(err, sshx.ErrConnectionLost) || s == nil && !said
		if !reused || !stale || c.link.connected() || ctx.Err() != nil {
			return err
		}
	}
}
