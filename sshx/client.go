package sshx

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/internal/text"
	"github.com/latchkey/latchkey/sshx/internal/policy"
	"github.com/latchkey/latchkey/sshx/internal/session"
	"github.com/latchkey/latchkey/sshx/internal/transport"
)

const defaultKeepAlive = 15 * time.Second

// A Client is a connection to one host. It is safe for concurrent use.
type Client struct {
	// fmt follows one pointer, and must stop short of what the client's own goroutines change.
	*connection
}

type connection struct {
	link       *transport.Link
	runner     *session.Runner
	negotiated Negotiated
	log        *slog.Logger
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
	return policy.KeyText(n.HostKey)
}

func newClient(ctx context.Context, conn *ssh.Client, h *handshake) *Client {
	log := h.log().With("addr", h.addr.String())
	link := transport.NewLink(conn, h.conn, transport.Options{
		Addr:      h.addr.String(),
		KeepAlive: max(0, cmp.Or(h.config.KeepAlive, defaultKeepAlive)),
		ErrLost:   ErrConnectionLost,
		Logger:    log,
	})
	runner := session.NewRunner(link, session.Options{User: h.config.User, SudoPassword: h.config.SudoPassword, Logger: log})

	algorithms := conn.Conn.(ssh.AlgorithmsConnMetadata).Algorithms()
	negotiated := Negotiated{
		ServerVersion:    link.ServerVersion(),
		KeyExchange:      algorithms.KeyExchange,
		HostKeyAlgorithm: algorithms.HostKey,
		HostKey:          h.hostKey.Load().key,
		Cipher:           algorithms.Write.Cipher,
		MAC:              algorithms.Write.MAC,
		Login:            Offer{Method: "none"},
		Banner:           text.Printable(h.banner),
	}
	if offers := h.login.Offers(); len(offers) > 0 {
		negotiated.Login = Offer(offers[len(offers)-1])
	}

	log.DebugContext(ctx, "sshx: logged in", "user", h.config.User, "via", h.conn.Via(), "kex", negotiated.KeyExchange,
		"host_key", negotiated.HostKeyAlgorithm+" "+policy.Fingerprint(negotiated.HostKey),
		"cipher", negotiated.Cipher, "mac", negotiated.MAC, "credential", negotiated.Login.String())
	return &Client{&connection{link: link, runner: runner, negotiated: negotiated, log: log}}
}

// Negotiated returns the algorithms and the credential that the login used.
func (c *Client) Negotiated() Negotiated { return c.negotiated }

// SSH returns x/crypto's client for the same connection, for what this package
// leaves out: agent forwarding, remote listeners and other libraries. Closing
// either client closes both.
func (c *Client) SSH() *ssh.Client { return c.link.Client() }

// Done returns a channel that is closed when the connection ends, by Close or because it was lost.
func (c *Client) Done() <-chan struct{} { return c.link.Done() }

// Close ends the connection. Its commands and tunnels then return [net.ErrClosed].
// Close first lets the signals of cancelled commands through. It sends none to other
// commands, which may run on; cancel their context to stop them.
//
// Close leaves open a bastion's Client that c was dialled through.
func (c *Client) Close() error {
	c.runner.Shutdown()
	c.link.Close()
	return nil
}

// DialContext opens a TCP connection from the host, which makes c a bastion:
// put this method in the Config.DialContext of any number of targets. The host
// resolves the name. The connection supports deadlines and CloseWrite. [Jump]
// does the same and also looks after the login.
func (c *Client) DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := c.link.Tunnel(ctx, network, addr, func() {})

	// Nothing logs this client in again, so waiting is of no use.
	bastionGone := errors.Is(err, ErrConnectionLost) || errors.Is(err, net.ErrClosed)
	if bastionGone && ctx.Err() == nil {
		return nil, errs.Mark(errPermanent, err)
	}

	return conn, exported(err)
}
