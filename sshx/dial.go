package sshx

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/logs"
	"github.com/latchkey/latchkey/sshx/internal/transport"
)

// Dial logs in to addr, which is host, host:port or [IPv6]:port. The context
// covers the connection, the handshake and the login, and not the client's
// life after that. Once the Config is found valid, a failure is a [*DialError].
func Dial(ctx context.Context, addr string, c Config) (*Client, error) {
	a, creds, err := c.prepare(addr)
	if err != nil {
		return nil, err
	}
	trusted := c.KnownHosts.lookup(a.known)
	algorithms := trusted.algorithms()
	var first error
	for probes := 0; ; probes++ {
		h := &handshake{addr: a.address, config: c, probes: probes, trust: trusted, login: newLogin(ctx, creds)}
		conn, err := h.run(ctx, algorithms, func(key ssh.PublicKey) error { return c.KnownHosts.verify(a.known, key) })
		if err == nil {
			client := newClient(conn, h)
			h.logLogin(ctx, client)
			return client, nil
		}
		if !errors.Is(err, errOtherKey) && !errors.Is(err, errSHA1Certificate) {
			return nil, err
		}
		// A fingerprint does not say which key to ask for, nor an authority which
		// certificate is good, so the host's other keys get their turn.
		if first == nil {
			first = err
		}
		if algorithms = h.otherAlgorithms(algorithms); len(algorithms) == 0 {
			return nil, first
		}
	}
}

const maxBanner = 8 << 10

// A handshake is one attempt at one hop.
type handshake struct {
	addr   address
	config Config
	trust  trust
	login  *login
	probes int

	conn    *transport.Conn
	hostKey atomic.Pointer[hostKeyResult]
	banner  string // written only during the login
}

type hostKeyResult struct {
	key ssh.PublicKey
	err error
}

// ended is ctx.Err, where Config.ConnectTimeout counts as a deadline.
func ended(ctx context.Context) error {
	if errors.Is(context.Cause(ctx), errConnectTimeout) {
		return errConnectTimeout
	}
	return ctx.Err()
}

var errConnectTimeout = fmt.Errorf("ConnectTimeout: %w", context.DeadlineExceeded)

func (h *handshake) run(ctx context.Context, algorithms []string, verify func(ssh.PublicKey) error) (*ssh.Client, error) {
	began := time.Now()
	logs.Or(h.config.Logger).DebugContext(ctx, "sshx: connecting", "addr", h.addr.String(), "user", h.config.User, "direct", h.config.DialContext == nil)
	if h.config.ConnectTimeout > 0 {
		var cancel context.CancelCauseFunc
		ctx, cancel = context.WithCancelCause(ctx)
		defer cancel(nil)
		defer time.AfterFunc(h.config.ConnectTimeout, func() {
			if h.hostKey.Load() == nil {
				cancel(errConnectTimeout)
			}
		}).Stop()
	}
	client, err := h.connect(ctx, algorithms, verify)
	h.log(ctx, algorithms, time.Since(began), err)
	return client, err
}

func (h *handshake) connect(ctx context.Context, algorithms []string, verify func(ssh.PublicKey) error) (*ssh.Client, error) {
	dial := h.config.DialContext
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	raw, err := dial(ctx, "tcp", h.addr.String())
	if err != nil {
		return nil, h.connectError(ctx, err)
	}
	h.conn = transport.Watch(raw)

	type result struct {
		client *ssh.Client
		err    error
	}
	// A signer or prompt of the caller's may block where closing cannot reach it.
	done := make(chan result, 1)
	go func() {
		conn, channels, requests, err := ssh.NewClientConn(h.conn, h.addr.String(), &ssh.ClientConfig{
			Config:            policy(),
			User:              h.config.User,
			AuthCallback:      h.nextCredential,
			HostKeyAlgorithms: algorithms,
			BannerCallback: func(message string) error {
				h.banner += message[:min(len(message), maxBanner-len(h.banner))]
				return nil
			},
			HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
				h.conn.EndGreeting()
				err := verify(key)
				h.hostKey.Store(&hostKeyResult{key, err})
				return err
			},
		})
		if err != nil {
			done <- result{err: err}
			return
		}
		done <- result{client: ssh.NewClient(conn, channels, requests)}
	}()
	select {
	case r := <-done:
		if r.err == nil {
			return r.client, nil
		}
		err = r.err
	case <-ctx.Done():
		h.conn.Close()
	}
	return nil, h.diagnose(ctx, err)
}

// nextCredential stops on a dead connection, where x/crypto would go on asking
// and every further key would be reported as refused.
func (h *handshake) nextCredential(state *ssh.ClientAuthContext) (ssh.AuthMethod, error) {
	if h.conn.Failed() {
		return nil, io.EOF
	}
	return h.login.next(state)
}

// otherAlgorithms returns those that would make the host present another key.
func (h *handshake) otherAlgorithms(algorithms []string) []string {
	offered, presented := h.conn.Greeting().Offered.HostKeys, h.hostKey.Load().key.Type()
	others := filter(algorithms, func(a string) bool { return keyTypeOf(a) != presented })
	if len(others) == len(algorithms) {
		return nil // the host sent a key that was not asked for, and would again
	}
	return filter(others, func(a string) bool { return slices.Contains(offered, a) })
}
