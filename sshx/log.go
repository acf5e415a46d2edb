package sshx

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/latchkey/latchkey/internal/logs"
)

// log tells what both sides offered, and how the handshake ended.
func (h *handshake) log(ctx context.Context, hostKeys []string, took time.Duration, err error) {
	log := logs.Or(h.config.Logger)
	// A Jump's login that was cancelled ends after its last caller has returned.
	if !log.Enabled(ctx, slog.LevelDebug) || errors.Is(err, context.Canceled) {
		return
	}
	ours := policy()
	attrs := []any{"addr", h.addr.String(), "took", took}
	if h.conn != nil {
		g := h.conn.Greeting()
		attrs = append(attrs, "via", h.conn.Via(), "server_version", g.Version,
			slog.Group("server_offers", "kex", g.Offered.KeyExchanges, "host_keys", g.Offered.HostKeys, "ciphers", g.Offered.Ciphers, "macs", g.Offered.MACs),
			slog.Group("we_offer", "kex", ours.KeyExchanges, "host_keys", hostKeys, "ciphers", ours.Ciphers, "macs", ours.MACs))
	}
	h.login.mu.Lock()
	attrs = append(attrs, "credentials", join(h.login.offers))
	h.login.mu.Unlock()
	if err != nil && !errors.Is(err, errScanned) {
		attrs = append(attrs, "error", err.Error())
	}
	log.DebugContext(ctx, "sshx: handshake ended", attrs...)
}

func (h *handshake) logLogin(ctx context.Context, c *Client) {
	n := c.negotiated
	c.log.DebugContext(ctx, "sshx: logged in", "user", h.config.User, "via", h.conn.Via(), "kex", n.KeyExchange,
		"host_key", n.HostKeyAlgorithm+" "+fingerprint(n.HostKey), "cipher", n.Cipher, "mac", n.MAC, "credential", n.Login.String())
}

// loggable leaves out what a command printed and what a caller's error says,
// since either may hold a secret.
func loggable(err error) string {
	if failed, ok := errors.AsType[*DialError](err); ok {
		return failed.Error()
	}
	for _, known := range []error{ErrSudoPassword, ErrConnectionLost, context.Canceled, context.DeadlineExceeded, errors.ErrUnsupported} {
		if errors.Is(err, known) {
			return known.Error()
		}
	}
	if exit, ok := errors.AsType[*ExitError](err); ok {
		return (&ExitError{Addr: exit.Addr, Status: exit.Status, Signal: exit.Signal}).Error()
	}
	return fmt.Sprintf("an error of type %T, which the caller gets", err)
}
