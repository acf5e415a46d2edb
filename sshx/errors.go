package sshx

import (
	"context"
	"errors"
	"fmt"

	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/sshx/internal/auth"
	"github.com/latchkey/latchkey/sshx/internal/hostkeys"
	"github.com/latchkey/latchkey/sshx/internal/policy"
	"github.com/latchkey/latchkey/sshx/internal/session"
	"github.com/latchkey/latchkey/sshx/internal/transport"
)

// The causes that callers branch on, with [errors.Is].
var (
	// ErrSHA1Only means that SHA-1 is all that is on offer: for the host's
	// signature, the key exchange or the MAC, or from a signer.
	ErrSHA1Only = errors.New("sshx: only SHA-1 is on offer")
	// ErrAuth means that the server refused every credential. A server gives the same
	// answer for a wrong user, a wrong key and a refused signature algorithm.
	ErrAuth = errors.New("sshx: login refused")
	// ErrUnknownHost means that no key is known for the host.
	ErrUnknownHost = errors.New("sshx: unknown host")
	// ErrHostKeyMismatch means that keys are known for the host and it proved
	// none of them, or that its key is revoked or its certificate invalid.
	ErrHostKeyMismatch = errors.New("sshx: host key mismatch")
	// ErrHostKeyRevoked means that known_hosts revokes the host's key or its
	// authority. Such an error also matches [ErrHostKeyMismatch], so test for
	// this one first.
	ErrHostKeyRevoked = errors.New("sshx: host key revoked")
	// ErrSudoPassword means that sudo wants a password, and that Config.SudoPassword
	// is missing, failed, is wrong or has expired. The command has not run.
	ErrSudoPassword = errors.New("sshx: missing or wrong sudo password")
	// ErrPassphrase means that a key's passphrase is missing or wrong.
	ErrPassphrase = errors.New("sshx: missing or wrong passphrase")
	// ErrConnectionLost means that the host went away during or after the login, as it
	// does when it reboots. A command that gets it may or may not have run.
	ErrConnectionLost = errors.New("sshx: connection lost")
	// ErrServerBusy means that the server ended the connection before its greeting, as
	// OpenSSH does at MaxStartups and under PerSourcePenalties. No credential was sent,
	// so it is safe to dial again after a pause.
	ErrServerBusy = errors.New("sshx: the server turned the connection away")
	// ErrStopWaiting is for WaitOptions.Ready. An error that wraps it ends [Wait].
	ErrStopWaiting = errors.New("sshx: stopped waiting")
)

// errPermanent marks the other failures that waiting cannot fix.
var errPermanent = errors.New("permanent")

// sentinels maps those of the internal packages to this package's.
var sentinels = []struct{ internal, exported error }{
	{policy.ErrSHA1Only, ErrSHA1Only},
	{policy.ErrNoAlgorithm, errPermanent},
	{hostkeys.ErrUnknown, ErrUnknownHost},
	{hostkeys.ErrMismatch, ErrHostKeyMismatch},
	{hostkeys.ErrRevoked, ErrHostKeyRevoked},
	{auth.ErrRefused, ErrAuth},
	{auth.ErrPassphrase, ErrPassphrase},
	{auth.ErrDeclined, errPermanent},
	{session.ErrSudoPassword, ErrSudoPassword},
	{transport.ErrForbidden, errPermanent},
}

// exported makes an internal package's error match this package's sentinels.
func exported(err error) error {
	for _, s := range sentinels {
		if errors.Is(err, s.internal) && !errors.Is(err, s.exported) {
			err = errs.Mark(s.exported, err)
		}
	}
	return err
}

// packageError is exported, with the package's name in front. It keeps nil.
func packageError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("sshx: %w", exported(err))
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
