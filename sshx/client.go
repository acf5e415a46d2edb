package sshx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/logs"
	"github.com/latchkey/latchkey/internal/text"
)

// A Client is a connection to one host. It is safe for concurrent use.
type Client struct {
	// fmt follows one pointer, and must stop short of what the client's own goroutines change.
	*connection
}

type connection struct {
	// fmt cannot see into a func, and the connection holds the session's keys.
	conn       func() *ssh.Client
	wire       *watchedConn
	addr, user string
	negotiated Negotiated
	sessions   *sessions
	sudo       *sudoGate
	log        *slog.Logger

	alive context.Context // its cause says why the connection ended
	end   context.CancelCauseFunc
}

// Negotiated is what a login agreed on.
type Negotiated struct {
	ServerVersion    string
	KeyExchange      string
	HostKeyAlgorithm string
	HostKey          ssh.PublicKey
	Cipher           string
	MAC              string // empty if the cipher needs none
	Login            Offer  // the credential that completed the login
	Banner           string // what the server showed before the login, up to 8 KiB
}

// HostKeyText returns the host's key as `TYPE BASE64`, to store and give to
// [KnownHosts.PinKey] or [KnownHosts.OrKey]. Of a certificate it returns the key inside.
func (n Negotiated) HostKeyText() string {
	if n.HostKey == nil {
		return ""
	}
	return keyText(n.HostKey)
}

func newClient(conn *ssh.Client, h *handshake) *Client {
	algorithms := conn.Conn.(ssh.AlgorithmsConnMetadata).Algorithms()
	version := h.conn.greeting().version
	c := &Client{&connection{
		conn: func() *ssh.Client { return conn },
		wire: h.conn,
		addr: h.addr.String(), user: h.config.User,
		sessions: newSessions(version),
		sudo:     &sudoGate{password: h.config.SudoPassword, turn: make(chan struct{}, 1)},
		log:      logs.Or(h.config.Logger).With("addr", h.addr.String()),
		negotiated: Negotiated{
			ServerVersion:    version,
			KeyExchange:      algorithms.KeyExchange,
			HostKeyAlgorithm: algorithms.HostKey,
			HostKey:          h.hostKey.Load().key,
			Cipher:           algorithms.Write.Cipher,
			MAC:              algorithms.Write.MAC,
			Login:            Offer{Method: "none"},
			Banner:           text.Printable(h.banner),
		},
	}}
	if offers := h.login.offers; len(offers) > 0 {
		c.negotiated.Login = offers[len(offers)-1]
	}
	c.alive, c.end = context.WithCancelCause(context.Background())
	go func() {
		c.end(c.lost(conn.Wait().Error()))
		// After Close the caller's logger may be gone, as a test's is.
		if cause := context.Cause(c.alive); errors.Is(cause, ErrConnectionLost) {
			c.log.Debug("sshx: connection lost", "cause", cause)
		}
	}()
	if h.config.KeepAlive >= 0 {
		go c.keepAlive(cmp.Or(h.config.KeepAlive, 15*time.Second))
	}
	return c
}

// Negotiated returns the algorithms and the credential that the login used.
func (c *Client) Negotiated() Negotiated { return c.negotiated }

// SSH returns x/crypto's client for the same connection, for what this package
// leaves out: agent forwarding, remote listeners and other libraries. Closing
// either client closes both.
func (c *Client) SSH() *ssh.Client { return c.conn() }

// Close ends the connection with its commands and tunnels, which then return
// [net.ErrClosed]. It leaves open a bastion's Client that it was dialled through.
func (c *Client) Close() error {
	c.end(fmt.Errorf("the client for %s is closed: %w", c.addr, net.ErrClosed))
	// Closing fails only when the connection has ended already.
	_ = c.conn().Close()
	return nil
}

func (c *Client) lost(why string) error {
	if t, ok := c.wire.Conn.(*tunnel); ok && t.bastion.wire.cut.Load() {
		return because(ErrConnectionLost, "the connection to %s was lost with the one to its bastion %s", c.addr, t.bastion.addr)
	}
	if said := c.wire.routeSaid(); said != "" {
		why += "; " + said
	}
	return because(ErrConnectionLost, "the connection to %s was lost (%s); the host may be rebooting", c.addr, why)
}

// broken explains a failure of the transport itself.
func (c *Client) broken(why string) error {
	if c.alive.Err() != nil {
		return context.Cause(c.alive)
	}
	return c.lost(why)
}

// keepAlive counts any data as a sign of life, so a slow download that delays
// the probe's answer does not end the connection.
func (c *Client) keepAlive(interval time.Duration) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	seen, quiet := c.wire.reads.Load(), 0
	for {
		select {
		case <-c.alive.Done():
			return
		case <-ticker.C:
		}
		if reads := c.wire.reads.Load(); reads != seen {
			seen, quiet = reads, 0
			continue
		}
		if quiet++; quiet > 3 {
			c.end(c.lost("no answer to keepalives"))
			c.wire.Close()
			return
		}
		go c.conn().SendRequest("keepalive@openssh.com", true, nil) //nolint:errcheck // the answer shows in c.wire.reads
	}
}

// A channel is an open SSH channel with the requests that arrive on it.
type channel struct {
	ssh.Channel
	requests <-chan *ssh.Request
}

// open returns at once when ctx ends, and closes a channel that arrives later.
func (c *Client) open(ctx context.Context, kind string, payload []byte) (channel, error) {
	if err := cmp.Or(ctx.Err(), context.Cause(c.alive)); err != nil {
		return channel{}, err
	}
	type result struct {
		channel
		err error
	}
	done := make(chan result)
	go func() {
		ch, requests, err := c.conn().OpenChannel(kind, payload)
		select {
		case done <- result{channel{ch, requests}, err}:
		case <-ctx.Done():
			if err == nil {
				ch.Close()
				ssh.DiscardRequests(requests)
			}
		}
	}()
	select {
	case <-ctx.Done():
		return channel{}, ctx.Err()
	case r := <-done:
		if r.err != nil && refusal(r.err) == nil {
			r.err = c.broken(r.err.Error())
		}
		return r.channel, r.err
	}
}
