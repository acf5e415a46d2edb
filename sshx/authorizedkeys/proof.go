package authorizedkeys

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/authkeys"
	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/internal/policy"
)

var errNothingRemains = fmt.Errorf("%w: every key in the Config is being removed; add the new key's signer to it", ErrLockout)

func (r *rotation) hasCredentials() bool {
	return len(r.remainingConfig.Signers) > 0 || r.remainingConfig.Password != nil || r.remainingConfig.KeyboardInteractive != nil
}

// proveLogin finds a remaining credential that gets a shell, and puts it first in r.remainingConfig.
func (r *rotation) proveLogin(ctx context.Context) error {
	lastErr := errNothingRemains
	for r.hasCredentials() {
		client, err := dial(ctx, r.addr, r.remainingConfig)
		if ctx.Err() != nil {
			return errors.Join(ctx.Err(), err)
		}
		if err != nil {
			return fmt.Errorf("%w, so nothing was removed: %w", ErrLockout, err)
		}

		login := client.Negotiated().Login
		err = runsCommands(ctx, client)
		client.Close()

		var used, others []ssh.Signer
		for _, signer := range r.remainingConfig.Signers {
			if pinned, _ := sshx.Pin(signer); policy.Fingerprint(pinned.PublicKey()) == login.Fingerprint {
				used = append(used, signer)
			} else {
				others = append(others, signer)
			}
		}

		if err == nil {
			r.report.Login = login
			r.remainingConfig.Signers = slices.Concat(used, others)
			return nil
		}

		lastErr = fmt.Errorf("%w, so nothing was removed: %v logs in, but %w", ErrLockout, login, err)
		if used == nil {
			break
		}
		r.remainingConfig.Signers = others
	}

	return lastErr
}

// runsCommands fails for a key with a forced command, even one that repeats the line that it was sent.
func runsCommands(ctx context.Context, client *sshx.Client) error {
	first := rand.Text()
	second := rand.Text()

	output, err := client.Output(ctx, sshx.Quote("printf", "%s%s", first, second))
	if err != nil {
		return fmt.Errorf("its command fails: %w", err)
	}
	if !strings.Contains(string(output), first+second) {
		return errors.New("the server runs another command than the one that it was sent")
	}

	return nil
}

// configFor returns the Config with which to ask about an account. Only the login's own
// is known to have a credential that works.
func (r *rotation) configFor(account string) sshx.Config {
	c := r.remainingConfig
	if account != c.User {
		c.User = account
		c.Signers = nil
	}
	if account != r.remainingConfig.User || r.report.Login == (sshx.Offer{}) {
		c.Password = nil
		c.KeyboardInteractive = nil
	}

	return c
}

// verifyAdded asks about the new keys that the proof of a login has not covered.
func (r *rotation) verifyAdded(ctx context.Context) error {
	if len(r.add) == 0 {
		return nil
	}

	account := r.remainingConfig.User
	if r.Account != "" {
		account = r.Account
	}

	for _, line := range r.add {
		proved := account == r.remainingConfig.User && line.Fingerprint == r.report.Login.Fingerprint
		if proved || !worksFromAnywhere(line) {
			continue
		}

		a, err := ask(ctx, r.addr, r.configFor(account), authkeys.PublicKey(line.Raw, line.Fingerprint))
		if err != nil {
			return err
		}
		if !a.accepted {
			return fmt.Errorf("the server does not accept %s for %q, although the key is in its file; see sshd's log, and check the modes of the home and its .ssh", line.Fingerprint, account)
		}
	}

	return nil
}

// verifyRemoved asks about each revoked key. Each question for the login's account also
// shows that the owner still gets in, and the keys are put back if not.
func (r *rotation) verifyRemoved(ctx context.Context, removals []removal) error {
	for _, key := range r.questions(removals) {
		public := r.publicKeys[key.Fingerprint]
		if public == nil {
			r.report.Unasked = append(r.report.Unasked, key)
			continue
		}
		key.Type = public.Type()

		a, err := ask(ctx, r.addr, r.configFor(key.Account), public)
		if key.Account == r.remainingConfig.User && a.loginErr != nil {
			// The question itself may have used up the server's MaxAuthTries.
			a.loginErr = r.tryLogin(ctx)
		}

		switch {
		case errors.Is(err, errNotAsked):
			r.report.Unasked = append(r.report.Unasked, key)
		case err != nil:
			return fmt.Errorf("asking about %v: %w", key, err)
		case key.Account == r.remainingConfig.User && errors.Is(a.loginErr, sshx.ErrAuth):
			lockout := fmt.Errorf("%w once the keys are gone, so they are put back: %w", ErrLockout, a.loginErr)
			return errors.Join(lockout, r.restoreKeys(ctx, removals))
		case a.accepted:
			r.report.StillAccepted = append(r.report.StillAccepted, key)
		default:
			r.report.Refused = append(r.report.Refused, key)
		}
	}

	if r.report.StillAccepted != nil {
		return fmt.Errorf("%w: %v; look at sshd's AuthorizedKeysCommand, and at files that only root may read", ErrStillAccepted, r.report.StillAccepted)
	}

	return nil
}

func (r *rotation) tryLogin(ctx context.Context) error {
	client, err := dial(ctx, r.addr, r.remainingConfig)
	if err == nil {
		client.Close()
	}

	return err
}

// questions returns each revoked key for the login's account, and then for the other accounts that had it.
func (r *rotation) questions(removals []removal) []Key {
	var keys []Key
	for _, fingerprint := range slices.Sorted(maps.Keys(r.revoked)) {
		keys = append(keys, Key{Account: r.remainingConfig.User, Fingerprint: fingerprint})
	}

	for _, rm := range removals {
		// Any one account shows whether a file that all of them share still admits the key.
		firstAccount := rm.keys[0].Account
		for _, key := range rm.keys {
			listed := slices.ContainsFunc(keys, func(k Key) bool { return k.Account == key.Account && k.Fingerprint == key.Fingerprint })
			if r.Sudo && !listed && key.Account == firstAccount {
				keys = append(keys, Key{Account: key.Account, Fingerprint: key.Fingerprint})
			}
		}
	}

	return keys
}
