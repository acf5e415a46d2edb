package authorizedkeys

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/latchkey/latchkey/internal/authkeys"
	"github.com/latchkey/latchkey/internal/text"
	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/internal/keysurvey"
)

// A Key is one line of an authorized_keys file, for one account.
type Key struct {
	Account string
	// File is the path on the host. It is empty in an answer from the server.
	File string
	// Type is like "ssh-ed25519", and Fingerprint like "SHA256:…".
	Type, Fingerprint string
	// Options are as they are written, each like no-pty or from="10.0.0.0/8".
	Options []string
	Comment string
}

// String describes the key in one line.
func (k Key) String() string {
	s := k.Fingerprint
	if k.Comment != "" {
		s += fmt.Sprintf(" %q", k.Comment)
	}
	if k.Options != nil {
		s += " with " + strings.Join(k.Options, ",")
	}
	s += " for " + k.Account
	if k.File != "" {
		s += " in " + k.File
	}

	return text.Printable(s)
}

func newKey(account, file string, line authkeys.Line) Key {
	return Key{Account: account, File: file, Type: line.Type, Fingerprint: line.Fingerprint, Options: line.Options(), Comment: line.Comment}
}

// ListOptions adjust [List].
type ListOptions struct {
	// Sudo covers every account. Without it, only the login's own is covered.
	Sudo bool
}

// List returns the keys in the files that the host's sshd reads, in its order. That includes
// files that a Match block gives only to other clients, and keys on lines that are mistyped.
// Keys from an AuthorizedKeysCommand or a certificate authority are in no file; ask [Accepts].
//
// If a file cannot be read, the error names it, and the other files' keys come with it.
func List(ctx context.Context, c *sshx.Client, o ListOptions) ([]Key, error) {
	accounts, err := survey(ctx, c, o.Sudo, "")
	if err != nil {
		return nil, named(err)
	}

	return keysOf(accounts), named(unreadFiles(accounts))
}

func keysOf(accounts []keysurvey.Account) []Key {
	var keys []Key
	for _, account := range accounts {
		for _, file := range account.Files {
			for _, line := range authkeys.Lines(file.Content) {
				if line.Fingerprint != "" {
					keys = append(keys, newKey(account.Name, file.Path, line))
				}
			}
		}
	}

	return keys
}

func unreadFiles(accounts []keysurvey.Account) error {
	var all []error
	for _, account := range accounts {
		for _, file := range account.Files {
			if file.Err != nil {
				all = append(all, fmt.Errorf("the keys of %q in %q are unknown: %w", account.Name, file.Path, file.Err))
			}
		}
	}

	return errors.Join(all...)
}

func survey(ctx context.Context, c *sshx.Client, sudo bool, account string) ([]keysurvey.Account, error) {
	dropbear := strings.Contains(strings.ToLower(c.Negotiated().ServerVersion), "dropbear")
	request := keysurvey.Request{Marker: rand.Text(), OpenSSH: !dropbear, All: sudo, Account: account}

	process, err := c.Start(ctx, sshx.Command{Line: keysurvey.Script, Sudo: sudo}.WithEnv(request.Env()))
	if err != nil {
		return nil, fmt.Errorf("looking for the host's keys: %w", err)
	}
	defer process.Close()

	stdout := process.StdoutPipe()
	accounts, err := keysurvey.Survey(request, process.StdinPipe(), stdout)
	if err == nil {
		return accounts, nil
	}

	// If the script has ended, its own failure is the cause.
	if _, readErr := io.ReadFull(stdout, make([]byte, 1)); readErr != nil {
		err = cmp.Or(process.Wait(), err)
	}

	return nil, fmt.Errorf("looking for the host's keys: %w", err)
}

func named(err error) error {
	if err == nil {
		return nil
	}

	return fmt.Errorf("authorizedkeys: %w", err)
}
