package sshx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/logs"
	"github.com/latchkey/latchkey/sshx/internal/auth"
	"github.com/latchkey/latchkey/sshx/internal/hostkeys"
	"github.com/latchkey/latchkey/sshx/internal/policy"
	"github.com/latchkey/latchkey/sshx/internal/transport"
)

const maxBanner = 8 << 10

var (
	errConnectTimeout   = fmt.Errorf("ConnectTimeout: %w", context.DeadlineExceeded)
	errHandshakeTimeout = fmt.Errorf("the server did not finish the handshake in time: %w", context.DeadlineExceeded)
)

// Dial logs in to addr, which is host, host:port or [IPv6]:port. The context
// covers the connection, the handshake and the login, and not the client's
// life after that. Once the Config is found valid, a failure is a [*DialError].
func Dial(ctx context.Context, addr string, c Config) (*Client, error) {
	hop, err := c.newHop(addr)
	if err != nil {
		return nil, err
	}

	// A host presents one key on each connection, so its other keys take more of them.
	var firstErr error
	algorithms := hop.hostKeyAlgorithms
	for earlier := 0; len(algorithms) > 0; earlier++ {
		h := &handshake{hop: hop, offeredHostKeys: algorithms, verify: hop.verifyHostKey, earlierConnections: earlier}
		conn, err := h.run(ctx)
		if err == nil {
			return newClient(ctx, conn, h), nil
		}
		if !errors.Is(err, hostkeys.ErrTryOtherKey) {
			return nil, err
		}

		firstErr = cmp.Or(firstErr, err)
		algorithms = h.otherHostKeys()
	}

	return nil, firstErr
}

// A handshake is one connection to one hop, up to the end of the login.
type handshake struct {
	*hop
	offeredHostKeys    []string
	verify             func(remote net.Addr, key ssh.PublicKey) error
	earlierConnections int // of the same Dial

	login   *auth.Login
	timer   *transport.PausableTimer // nil if the context has a deadline
	conn    *transport.Conn
	hostKey atomic.Pointer[hostKeyResult]
	banner  string // written only during the login
}

type hostKeyResult struct {
	key ssh.PublicKey
	err error
}

// contextError is ctx.Err, where this package's own timeouts count as deadlines.
func contextError(ctx context.Context) error {
	cause := context.Cause(ctx)
	if errors.Is(cause, errConnectTimeout) || errors.Is(cause, errHandshakeTimeout) {
		return cause
	}
	return ctx.Err()
}

func (h *handshake) run(ctx context.Context) (*ssh.Client, error) {
	began := time.Now()
	h.login = auth.NewLogin(ctx, h.credentials, h)
	h.log().DebugContext(ctx, "sshx: connecting", "addr", h.addr.String(), "user", h.config.User, "direct", h.config.DialContext == nil)

	if h.config.ConnectTimeout > 0 {
		var cancel context.CancelCauseFunc
		ctx, cancel = context.WithCancelCause(ctx)
		defer cancel(nil)

		connectTimer := time.AfterFunc(h.config.ConnectTimeout, func() {
			if h.hostKey.Load() == nil {
				cancel(errConnectTimeout)
			}
		})
		defer connectTimer.Stop()
	}

	client, err := h.connect(ctx)
	h.logEnd(ctx, time.Since(began), err)
	return client, err
}

func (h *handshake) connect(ctx context.Context) (*ssh.Client, error) {
	dial := h.config.DialContext
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}

	raw, err := dial(ctx, "tcp", h.addr.String())
	if err != nil {
		return nil, h.connectError(ctx, err)
	}

	h.conn = transport.Watch(raw)

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	if _, hasDeadline := ctx.Deadline(); !hasDeadline {
		timeout := max(transport.HandshakeTimeout, h.config.ConnectTimeout)
		h.timer = transport.NewPausableTimer(timeout, func() { cancel(errHandshakeTimeout) })
		defer h.timer.Stop()
	}

	// A signer or prompt of the caller's may block where closing cannot reach it.
	type result struct {
		client *ssh.Client
		err    error
	}
	done := make(chan result, 1)
	go func() {
		client, err := h.logIn()
		done <- result{client, err}
	}()

	select {
	case r := <-done:
		if r.err != nil {
			return nil, h.diagnose(ctx, r.err)
		}
		return r.client, nil
	case <-ctx.Done():
		h.conn.Close()
		return nil, h.diagnose(ctx, ctx.Err())
	}
}

func (h *handshake) logIn() (*ssh.Client, error) {
	conn, channels, requests, err := ssh.NewClientConn(h.conn, h.addr.String(), &ssh.ClientConfig{
		Config:            h.algorithms,
		User:              h.config.User,
		AuthCallback:      h.nextCredential,
		HostKeyAlgorithms: h.offeredHostKeys,
		HostKeyCallback:   h.checkHostKey,
		BannerCallback:    h.addBanner,
	})
	if err != nil {
		return nil, err
	}

	return ssh.NewClient(conn, channels, requests), nil
}

func (h *handshake) checkHostKey(_ string, remote net.Addr, key ssh.PublicKey) error {
	h.conn.EndGreeting()
	resume := h.PauseTimeout() // AcceptNew's function may ask the user
	defer resume()

	err := h.verify(remote, key)
	h.hostKey.Store(&hostKeyResult{key: key, err: err})
	return err
}

func (h *handshake) addBanner(message string) error {
	room := maxBanner - len(h.banner)
	h.banner += message[:min(len(message), room)]
	return nil
}

// nextCredential stops on a dead connection, where x/crypto would go on asking
// and every further key would be reported as refused.
func (h *handshake) nextCredential(state *ssh.ClientAuthContext) (ssh.AuthMethod, error) {
	if h.conn.Failed() {
		return nil, io.EOF
	}
	return h.login.Next(state)
}

// HostProof implements [auth.Handshake].
func (h *handshake) HostProof() auth.HostProof {
	key, signature := h.conn.HostProof()
	return auth.HostProof{Key: key, Signature: signature}
}

// PauseTimeout implements [auth.Handshake].
func (h *handshake) PauseTimeout() (resume func()) {
	if h.timer == nil {
		return func() {}
	}
	return h.timer.Pause()
}

// otherHostKeys returns the algorithms that would make the host present another key.
func (h *handshake) otherHostKeys() []string {
	presented := h.hostKey.Load().key.Type()
	others := policy.Filter(h.offeredHostKeys, func(a string) bool { return policy.KeyType(a) != presented })
	if len(others) == len(h.offeredHostKeys) {
		return nil // the host sent a key that was not asked for, and would again
	}

	available := h.conn.Greeting().Offered.HostKeys
	return policy.Filter(others, func(a string) bool { return slices.Contains(available, a) })
}

func (h *handshake) log() *slog.Logger { return logs.Or(h.config.Logger) }

// logEnd tells what both sides offered, and how the handshake ended.
func (h *handshake) logEnd(ctx context.Context, took time.Duration, err error) {
	// A Jump's login that was cancelled ends after its last caller has returned.
	if !h.log().Enabled(ctx, slog.LevelDebug) || errors.Is(err, context.Canceled) {
		return
	}

	attrs := []any{"addr", h.addr.String(), "took", took}
	if h.conn != nil {
		greeting := h.conn.Greeting()
		theirs := greeting.Offered
		ours := h.algorithms
		attrs = append(attrs, "via", h.conn.Via(), "server_version", greeting.Version,
			slog.Group("server_offers", "kex", theirs.KeyExchanges, "host_keys", theirs.HostKeys, "ciphers", theirs.Ciphers, "macs", theirs.MACs),
			slog.Group("we_offer", "kex", ours.KeyExchanges, "host_keys", h.offeredHostKeys, "ciphers", ours.Ciphers, "macs", ours.MACs))
	}

	attrs = append(attrs, "credentials", auth.JoinOffers(h.login.Offers()))
	if err != nil && !errors.Is(err, errScanned) {
		attrs = append(attrs, "error", err.Error())
	}

	h.log().DebugContext(ctx, "sshx: handshake ended", attrs...)
}
