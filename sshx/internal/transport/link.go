package transport

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/errs"
)

const maxUnansweredProbes = 3

// Options describe a [Link].
type Options struct {
	Addr string
	// KeepAlive is how long the server may be quiet before it is probed. Zero turns that off.
	KeepAlive time.Duration
	// ErrLost is the sentinel that the errors of a lost connection match.
	ErrLost error
	Logger  *slog.Logger
}

// A Link is a connection that is logged in. It is safe for concurrent use.
type Link struct {
	// fmt cannot see into a func, and the client holds the session's keys.
	client  func() *ssh.Client
	conn    *Conn
	addr    string
	version string
	errLost error
	log     *slog.Logger

	alive context.Context // its cause says why the connection ended
	end   context.CancelCauseFunc
}

// NewLink takes over a client that has logged in over conn.
func NewLink(client *ssh.Client, conn *Conn, o Options) *Link {
	l := &Link{
		client:  func() *ssh.Client { return client },
		conn:    conn,
		addr:    o.Addr,
		version: conn.Greeting().Version,
		errLost: o.ErrLost,
		log:     o.Logger,
	}
	l.alive, l.end = context.WithCancelCause(context.Background())

	go l.awaitEnd()
	if o.KeepAlive > 0 {
		go l.keepAlive(o.KeepAlive)
	}

	return l
}

func (l *Link) awaitEnd() {
	err := l.client().Wait()
	l.end(l.lost(err.Error()))

	// After Close the caller's logger may be gone, as a test's is.
	if errors.Is(l.Err(), l.errLost) {
		l.log.Debug("sshx: connection lost", "cause", l.Err())
	}
}

// keepAlive counts any data as a sign of life, so a slow download that delays
// the probe's answer does not end the connection.
func (l *Link) keepAlive(interval time.Duration) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()

	lastReads := l.conn.reads.Load()
	unanswered := 0
	for {
		select {
		case <-l.Done():
			return
		case <-ticker.C:
		}

		reads := l.conn.reads.Load()
		if reads != lastReads {
			lastReads = reads
			unanswered = 0
			continue
		}

		if unanswered == maxUnansweredProbes {
			l.end(l.lost("no answer to keepalives"))
			l.conn.Close()
			return
		}

		unanswered++
		go l.client().SendRequest("keepalive@openssh.com", true, nil) //nolint:errcheck // the answer shows in the count of reads
	}
}

// Addr returns the host and port.
func (l *Link) Addr() string { return l.addr }

// ServerVersion returns the server's version line.
func (l *Link) ServerVersion() string { return l.version }

// Client returns x/crypto's client.
func (l *Link) Client() *ssh.Client { return l.client() }

// Done is closed when the connection has ended.
func (l *Link) Done() <-chan struct{} { return l.alive.Done() }

// Err says why the connection ended, and is nil until then.
func (l *Link) Err() error { return context.Cause(l.alive) }

// Cut reports whether the connection's end is what is ending its channels.
func (l *Link) Cut() bool { return l.conn.cut.Load() }

// TrackCommand makes [Link.Cut] exact for a command, until done is called at the end of its channel.
func (l *Link) TrackCommand() (done func()) {
	l.conn.openCommands.Add(1)
	return func() { l.conn.openCommands.Add(-1) }
}

// ClosedError returns what [Link.Err] is after Close.
func (l *Link) ClosedError() error {
	return fmt.Errorf("the client for %s is closed: %w", l.addr, net.ErrClosed)
}

// Close ends the connection.
func (l *Link) Close() {
	l.end(l.ClosedError())
	_ = l.client().Close() // fails only when the connection has ended already
}

// Broken returns the error for a failure of the connection itself, which showed as symptom.
func (l *Link) Broken(symptom string) error {
	if err := l.Err(); err != nil {
		return err
	}
	return l.lost(symptom)
}

func (l *Link) lost(symptom string) error {
	t, tunnelled := l.conn.Conn.(*tunnel)
	if tunnelled && t.bastion.Cut() {
		return errs.Newf(l.errLost, "the connection to %s was lost with the one to its bastion %s", l.addr, t.bastion.addr)
	}

	if diagnostics := l.conn.Diagnostics(); diagnostics != "" {
		symptom += "; " + diagnostics
	}

	return errs.Newf(l.errLost, "the connection to %s was lost (%s); the host may be rebooting", l.addr, symptom)
}

// A Channel is an open SSH channel with the requests that arrive on it.
type Channel struct {
	ssh.Channel
	Requests <-chan *ssh.Request
}

// Open opens a channel. A server's refusal is an [*ssh.OpenChannelError].
// Open returns at once when ctx ends, and closes a channel that arrives later.
func (l *Link) Open(ctx context.Context, kind string, payload []byte) (Channel, error) {
	if err := ctx.Err(); err != nil {
		return Channel{}, err
	}
	if err := l.Err(); err != nil {
		return Channel{}, err
	}

	type result struct {
		channel Channel
		err     error
	}
	opened := make(chan result)
	go func() {
		ch, requests, err := l.client().OpenChannel(kind, payload)
		select {
		case opened <- result{Channel{ch, requests}, err}:
		case <-ctx.Done():
			if err == nil {
				ch.Close()
				ssh.DiscardRequests(requests)
			}
		}
	}()

	select {
	case <-ctx.Done():
		return Channel{}, ctx.Err()
	case r := <-opened:
		_, refused := errors.AsType[*ssh.OpenChannelError](r.err)
		if r.err != nil && !refused {
			return Channel{}, l.Broken(r.err.Error())
		}
		return r.channel, r.err
	}
}
