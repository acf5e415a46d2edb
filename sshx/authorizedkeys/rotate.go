package authorizedkeys

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/internal/keysurvey"
)

var (
	// ErrLockout means that no credential that would remain gets in, so nothing was removed.
	ErrLockout = errors.New("no credential that would remain can log in and run a command")
	// ErrStillAccepted means that a removed key still opens the host: the server says
	// so, or a file still holds the key.
	ErrStillAccepted = errors.New("a removed key is still accepted")
)

// RotateOptions say which keys come and go.
type RotateOptions struct {
	// Add holds authorized_keys lines, as in .pub files. They may have options.
	Add []string
	// Remove holds public keys or SHA256:… fingerprints. A key goes from every file
	// that [List] covers, whatever its comment and options there.
	Remove []string
	// Account gets the keys in Add. Empty means the login's own. Another needs Sudo.
	Account string
	// Sudo works as root, and removes the keys from every account.
	Sudo bool
	// DryRun returns what would be added and removed, and writes nothing. It gives
	// ErrLockout only if no credential would remain to try.
	DryRun bool
}

// A Report says what [Rotate] did and what it proved, also when it failed halfway.
type Report struct {
	// Added and Removed are lines of files. Both are empty after a rerun.
	Added, Removed []Key
	// Emptied names the accounts that have no key left in their files. Only
	// RotateOptions.Account gets the new keys.
	Emptied []string
	// Login is the credential that logged in afresh and ran a command. It is zero after
	// a dry run, and if there were only keys to add.
	Login sshx.Offer

	// Refused and StillAccepted are the server's answers about the keys in Remove: for the
	// login's account, and for one account of each file in which the key was.
	Refused, StillAccepted []Key
	// Unasked are in no file now, but the server could not be asked about them. A key that
	// is known only by its fingerprint cannot be put to it, and neither can a DSA key.
	Unasked []Key
}

// Changed reports whether a file was changed or, after a dry run, would be.
func (r Report) Changed() bool {
	return len(r.Added)+len(r.Removed) > 0
}

// String prints a line for each change and each proof.
func (r Report) String() string {
	var lines []string
	add := func(format string, keys []Key) {
		for _, key := range keys {
			lines = append(lines, fmt.Sprintf(format, key))
		}
	}

	add("+ %v", r.Added)
	add("- %v", r.Removed)
	for _, account := range r.Emptied {
		lines = append(lines, fmt.Sprintf("%q has no key left", account))
	}
	if !r.Changed() {
		lines = append(lines, "no changes")
	}
	if r.Login != (sshx.Offer{}) {
		lines = append(lines, fmt.Sprintf("logged in afresh with %v", r.Login))
	}
	add("the server refuses %v", r.Refused)
	add("the server STILL ACCEPTS %v", r.StillAccepted)
	add("the server could not be asked about %v", r.Unasked)

	return strings.Join(lines, "\n")
}

// Rotate replaces keys on the host at addr, in steps that never leave its owner locked out:
//
//  1. It checks the keys, logs in with c, and adds the new keys.
//  2. It logs in afresh with a credential of c that is not being removed, and runs a command.
//     So give c the new key's signer beside the old one's. If none works, the error matches
//     [ErrLockout], the new keys stay, and nothing is removed.
//  3. It removes the old keys.
//  4. It asks the server about each removed key, as [Accepts] does. If one is still
//     accepted, as through an AuthorizedKeysCommand, the error matches [ErrStillAccepted].
//     An added key that the server does not accept is an error too.
//
// Each file is replaced atomically, and keeps every other byte, its owner, mode and ACL, and
// any link that leads to it. A second run changes nothing. Sessions that are open stay open.
func Rotate(ctx context.Context, addr string, c sshx.Config, o RotateOptions) (Report, error) {
	keys, err := parseRequest(o)
	if err != nil {
		return Report{}, named(err)
	}
	if o.Account != "" && o.Account != c.User && !o.Sudo {
		return Report{}, named(fmt.Errorf("adding keys for %q needs Sudo", o.Account))
	}

	client, err := dial(ctx, addr, c)
	if err != nil {
		return Report{}, named(err)
	}
	defer client.Close()

	r := &rotation{RotateOptions: o, request: keys, addr: addr, client: client, remainingConfig: keys.remaining(c)}
	if err := r.run(ctx); err != nil {
		return r.report, named(fmt.Errorf("%s: %w", addr, err))
	}

	return r.report, nil
}

// A rotation is one call of Rotate.
type rotation struct {
	RotateOptions
	request

	addr   string
	client *sshx.Client
	// remainingConfig has only the credentials that will remain.
	remainingConfig sshx.Config

	accounts []keysurvey.Account
	report   Report
}

func (r *rotation) run(ctx context.Context) error {
	var err error
	r.accounts, err = survey(ctx, r.client, r.Sudo, r.Account)
	if err != nil {
		return err
	}

	addition, err := r.planAddition()
	if err != nil {
		return err
	}
	removals := r.planRemovals()
	emptied := r.emptiedAccounts(addition)

	// A file that cannot be read may hold the key. That is no reason to leave it in the others.
	var unread error
	if len(r.revoked) > 0 {
		unread = unreadFiles(r.accounts)
	}

	if r.DryRun {
		r.report.Added = addition.keys
		r.report.Emptied = emptied
		for _, removal := range removals {
			r.report.Removed = append(r.report.Removed, removal.keys...)
		}
		if len(removals) > 0 && !r.hasCredentials() {
			return errNothingRemains
		}
		return unread
	}

	if err := r.addKeys(ctx, addition); err != nil {
		return err
	}
	if len(r.revoked) == 0 {
		return r.verifyAdded(ctx)
	}

	if err := r.proveLogin(ctx); err != nil {
		return err
	}
	if err := r.verifyAdded(ctx); err != nil {
		return fmt.Errorf("%w; nothing was removed", err)
	}

	removeErr := r.removeKeys(ctx, removals)
	if ctx.Err() != nil || errors.Is(removeErr, sshx.ErrConnectionLost) {
		return cmp.Or(removeErr, ctx.Err())
	}

	verifyErr := r.verifyRemoved(ctx, removals)
	if removeErr == nil && !errors.Is(verifyErr, ErrLockout) {
		r.report.Emptied = emptied
	}

	return errors.Join(verifyErr, removeErr, unread)
}

// account returns the one that gets the new keys.
func (r *rotation) account() (keysurvey.Account, error) {
	if !r.Sudo && len(r.accounts) == 1 {
		return r.accounts[0], nil
	}

	name := cmp.Or(r.Account, r.remainingConfig.User)
	i := slices.IndexFunc(r.accounts, func(a keysurvey.Account) bool { return a.Name == name })
	if i < 0 {
		return keysurvey.Account{}, fmt.Errorf("the host has no account %q", name)
	}

	return r.accounts[i], nil
}
