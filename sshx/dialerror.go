package sshx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/sshx/internal/auth"
	"github.com/latchkey/latchkey/sshx/internal/policy"
	"github.com/latchkey/latchkey/sshx/internal/transport"
)

// A Stage is how far a login got.
type Stage string

// The stages, in order.
const (
	StageConnect   Stage = "connect"        // TCP, the proxy or the bastion's tunnel
	StageHandshake Stage = "handshake"      // versions and key exchange
	StageHostKey   Stage = "host key"       // checking who the server is
	StageAuth      Stage = "authentication" // proving who we are
)

// An Offer is one credential that was put to the server.
type Offer struct {
	Method      string // publickey, password or keyboard-interactive
	Fingerprint string // of a key
	Algorithm   string // of a key
}

// String returns the algorithm and fingerprint of a key, or else the method.
func (o Offer) String() string { return auth.Offer(o).String() }

// A DialError says which hop failed, how far it got and why.
type DialError struct {
	Addr          string // host and port, as dialled
	Via           string // the bastion whose tunnel reached Addr, if any
	User          string
	Stage         Stage
	ServerVersion string  // empty if the server never sent one
	Offers        []Offer // in the order made
	Err           error   // the cause, with the remedy where one is known

	earlierConnections int    // of the same Dial, which found other host keys
	bastionFor         string // the address that was to be reached through Addr
}

func (e *DialError) Error() string {
	hop := e.Addr
	if e.User != "" {
		hop = e.User + "@" + hop
	}
	if e.bastionFor != "" {
		hop = "bastion " + hop
	}
	if e.Via != "" {
		hop += " via " + e.Via
	}
	if e.ServerVersion != "" {
		hop += " (" + e.ServerVersion + ")"
	}
	if e.bastionFor != "" {
		hop += ", on the way to " + e.bastionFor
	}

	return fmt.Sprintf("sshx: %s: %s: %v", hop, e.Stage, e.Err)
}

func (e *DialError) Unwrap() error { return e.Err }

// connectError explains a failure of the dialer.
func (h *handshake) connectError(ctx context.Context, err error) error {
	if bastion, ok := errors.AsType[*DialError](err); ok && bastion.bastionFor != "" {
		return bastion
	}

	netErr, isNetErr := errors.AsType[net.Error](err)
	timedOut := ctx.Err() != nil || isNetErr && netErr.Timeout()

	// The refusal may be the system's, a proxy's or a bastion's, so only its text is common.
	portClosed := strings.Contains(err.Error(), "refused") && !errors.Is(exported(err), errPermanent)
	switch {
	case errors.Is(contextError(ctx), context.Canceled):
		err = ctx.Err()
	case timedOut:
		err = fmt.Errorf("no answer (%w); check that the host is up and that its firewall or security group admits this source", cmp.Or(contextError(ctx), err))
	case portClosed:
		err = fmt.Errorf("%w; check the port, or wait if the host is still booting", err)
	}

	e := &DialError{Addr: h.addr.String(), User: h.config.User, Stage: StageConnect, Err: exported(err)}
	if tunnel, ok := errors.AsType[*transport.TunnelError](err); ok {
		e.Via = tunnel.Bastion
	}

	return e
}

// diagnose explains a failure after the connection was made, given x/crypto's error.
func (h *handshake) diagnose(ctx context.Context, err error) error {
	stage, cause := h.findCause(ctx, err)
	if diagnostics := h.conn.Diagnostics(); diagnostics != "" && stage == StageHandshake {
		cause = fmt.Errorf("%w; %s", cause, diagnostics)
	}

	e := &DialError{
		Addr:               h.addr.String(),
		Via:                h.conn.Via(),
		User:               h.config.User,
		Stage:              stage,
		ServerVersion:      h.conn.Greeting().Version,
		Err:                exported(cause),
		earlierConnections: h.earlierConnections,
	}
	for _, offer := range h.login.Offers() {
		e.Offers = append(e.Offers, Offer(offer))
	}

	return e
}

func (h *handshake) findCause(ctx context.Context, err error) (Stage, error) {
	stage := StageHandshake
	if hostKey := h.hostKey.Load(); hostKey != nil {
		if hostKey.err != nil {
			return StageHostKey, hostKey.err
		}
		stage = StageAuth
	}

	greeting := h.conn.Greeting()
	negotiation, noCommonAlgorithm := errors.AsType[*ssh.AlgorithmNegotiationError](err)

	// x/crypto has no type for the server's disconnect message.
	serverDisconnected := strings.Contains(err.Error(), "ssh: disconnect")
	switch {
	case errors.Is(contextError(ctx), context.DeadlineExceeded) && greeting.Version == "":
		return stage, fmt.Errorf("connected, but no SSH greeting came (%w); check that this is an SSH port", contextError(ctx))
	case ctx.Err() != nil:
		return stage, contextError(ctx)
	case noCommonAlgorithm:
		return h.explainNegotiation(negotiation, greeting)
	case greeting.Version == "":
		return stage, explainNoGreeting(greeting.Preamble, err)
	case h.login.Started() && (serverDisconnected || !h.conn.Failed()):
		return stage, h.login.Explain(err)
	}

	ended := "the connection ended"
	if offers := h.login.Offers(); len(offers) > 0 {
		ended += " after the offer of " + auth.JoinOffers(offers)
	}

	err = fmt.Errorf("%s: %w", ended, err)
	if h.conn.Failed() {
		err = errs.Mark(ErrConnectionLost, err)
	}

	return stage, err
}

func (h *handshake) explainNegotiation(e *ssh.AlgorithmNegotiationError, greeting transport.Greeting) (Stage, error) {
	offered := transport.AlgorithmNames(e.RequestedAlgorithms)
	stage := StageHandshake
	unrestricted, _ := policy.Restrictions{}.Transport() // only restrictions can make it fail
	ours := slices.Concat(unrestricted.KeyExchanges, unrestricted.Ciphers, unrestricted.MACs)
	if e.What == "host key" {
		stage = StageHostKey
		ours = slices.DeleteFunc(h.trust.Algorithms(), func(a string) bool { return policy.Allows(h.restrictions.Algorithms.HostKeys, a) })
	}

	restricted := slices.ContainsFunc(offered, func(name string) bool { return slices.Contains(ours, name) })
	switch {
	case restricted:
		return stage, errs.Newf(errPermanent, "for the %s the server offers %s, and Config.Restrictions, or the ssh_config behind them, allow none of those that this client has", e.What, strings.Join(offered, ", "))
	case stage == StageHostKey:
		return stage, h.trust.ExplainMismatch(greeting.Offered.HostKeys)
	}

	return stage, policy.ExplainMismatch(e.What, offered)
}

func explainNoGreeting(preamble string, err error) error {
	turnedAway := strings.Contains(preamble, "Not allowed at this time") || strings.Contains(preamble, "MaxStartups")
	switch {
	case turnedAway:
		return errs.Newf(ErrServerBusy, "the server turned the connection away with %q; it has too many logins under way (MaxStartups) or is penalising this source for failed ones (PerSourcePenalties), so wait and try again", preamble)
	case preamble != "":
		return fmt.Errorf("the server sent %q and no SSH greeting; check that this is an SSH port", preamble)
	}

	return errs.Newf(ErrServerBusy, "the server hung up before its greeting (%w); it may be starting, have too many logins under way (MaxStartups) or be penalising this source (PerSourcePenalties)", err)
}
