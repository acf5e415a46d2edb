package sshx

import (
	"context"
	"errors"
	"fmt"

	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/sshx/internal/session"
	"github.com/latchkey/latchkey/sshx/internal/transport"
)

// The causes that callers branch on, with [errors.Is].
var (
	// ErrSHA1Only means that SHA-1 is all that is on offer: for the host's
	// signature, the key exchange or the MAC, or from a signer.
	ErrSHA1Only = errors.New("sshx: only SHA-1 is on offer")
	// ErrAuth means that the server refused every credential.
	ErrAuth = errors.New("sshx: login refused")
	// ErrUnknownHost means that no key is known for the host.
	ErrUnknownHost = errors.New("sshx: unknown host")
	// ErrHostKeyMismatch means that keys are known for the host and it proved
	// none of them, or that its key is revoked or its certificate invalid.
	ErrHostKeyMismatch = errors.New("sshx: host key mismatch")
	// ErrHostKeyRevoked means that known_hosts revokes the host's key or its
	// authority. An error that is this is [ErrHostKeyMismatch] too, so ask for
	// this one first.
	ErrHostKeyRevoked = errors.New("sshx: host key revoked")
	// ErrSudoPassword means that sudo wants a password, and that
	// Config.SudoPassword is missing, failed or is wrong. The command has not run.
	ErrSudoPassword = errors.New("sshx: missing or wrong sudo password")
	// ErrPassphrase means that a key's passphrase is missing or wrong.
	ErrPassphrase = errors.New("sshx: missing or wrong passphrase")
	// ErrConnectionLost means that the host went away after login, as it does
	// when it reboots. A command that gets it may or may not have run.
	ErrConnectionLost = errors.New("sshx: connection lost")
	// ErrServerBusy means that the server ended the connection before its greeting, as
	// OpenSSH does at MaxStartups and under PerSourcePenalties. No credential was sent,
	// so it is safe to dial again after a pause.
	ErrServerBusy = errors.New("sshx: the server turned the connection away")
	// ErrStopWaiting is for WaitOptions.Ready. An error that wraps it ends [Wait].
	ErrStopWaiting = errors.New("sshx: stopped waiting")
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
func (o Offer) String() string {
	if o.Fingerprint == "" {
		return o.Method
	}
	return o.Algorithm + " " + o.Fingerprint
}

// A DialError says which hop failed, how far it got and why.
type DialError struct {
	Addr          string // host and port, as dialled
	Via           string // the bastion whose tunnel reached Addr, if any
	User          string
	Stage         Stage
	ServerVersion string  // empty if the server never sent one
	Offers        []Offer // in the order made
	Err           error   // the cause, with the remedy where one is known

	probes  int    // earlier connections of the same Dial, which found other host keys
	towards string // the address that Addr was to be the bastion for
}

func (e *DialError) Error() string {
	hop := e.Addr
	if e.User != "" {
		hop = e.User + "@" + hop
	}
	if e.towards != "" {
		hop = "bastion " + hop
	}
	if e.Via != "" {
		hop += " via " + e.Via
	}
	if e.ServerVersion != "" {
		hop += " (" + e.ServerVersion + ")"
	}
	if e.towards != "" {
		hop += ", on the way to " + e.towards
	}
	return fmt.Sprintf("sshx: %s: %s: %v", hop, e.Stage, e.Err)
}

func (e *DialError) Unwrap() error { return e.Err }

func because(kind error, format string, args ...any) error {
	return errs.Newf(kind, format, args...)
}

// sentinels maps those of the internal packages to this package's.
var sentinels = []struct{ internal, exported error }{
	{session.ErrSudoPassword, ErrSudoPassword},
	{transport.ErrForbidden, errPermanent},
}

// exported makes an internal package's error match this package's sentinels.
func exported(err error) error {
	for _, s := range sentinels {
		if errors.Is(err, s.internal) {
			err = errs.Mark(s.exported, err)
		}
	}
	return err
}

// errPermanent marks the other failures that waiting cannot heal.
var errPermanent = errors.New("permanent")

func prefixed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("sshx: %w", err)
}

// orContext blames the context for the I/O error that its end brought about.
func orContext(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}
