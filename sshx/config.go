package sshx

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"golang.org/x/crypto/ssh"
)

// A Config says how to log in to one hop. User, KnownHosts and at least one
// credential are required.
type Config struct {
	User string
	// Signers are pinned on use, whoever made them, and offered in order. One
	// that the policy refuses is passed over, and named if the login fails.
	Signers    []ssh.Signer `json:"-"`
	KnownHosts *KnownHosts  `json:"-"`
	// DialContext opens the connection; nil means TCP. The results of [Jump] and
	// [Proxy] fit, and so does a bastion's [Client.DialContext].
	DialContext func(ctx context.Context, network, addr string) (net.Conn, error) `json:"-"`
	// Resolve, if set, turns the address that is dialled into the one to connect
	// to and the one to look up in KnownHosts, as ssh_config's HostName, Port and
	// HostKeyAlias do. Package sshconfig sets it.
	Resolve func(addr string) (connect, knownAs string, err error) `json:"-"`

	// Password is asked for once the host is verified and the keys are spent.
	// Without KeyboardInteractive it also answers that method's first hidden
	// prompt. It is a func so that printing a Config cannot show it.
	Password            func() (string, error)           `json:"-"`
	KeyboardInteractive ssh.KeyboardInteractiveChallenge `json:"-"`
	// SudoPassword serves Command.Sudo and transfer's Options.Sudo. It is called
	// each time sudo asks, and only then. Once sudo has refused it, the Client
	// gives [ErrSudoPassword] without trying again.
	SudoPassword func() (string, error) `json:"-"`

	// ConnectTimeout bounds the connection and the key exchange, but not the
	// login after them. Zero leaves that to the context.
	ConnectTimeout time.Duration
	// KeepAlive is how long the server may be quiet before it is probed. After
	// three unanswered probes the connection counts as lost. Zero means 15
	// seconds, and a negative value turns the probes off.
	KeepAlive time.Duration

	// Logger gets routes, algorithms, bytes and times at Debug, and retries and
	// waits at Info. It never gets a secret, a command line, a variable's value
	// or a file's content. Nil is silent.
	Logger *slog.Logger `json:"-"`
}

// Format prints the user and the number of signers, since signers from other
// packages would print their private keys.
func (c Config) Format(f fmt.State, _ rune) {
	fmt.Fprintf(f, "sshx.Config{User: %q, %d signers}", c.User, len(c.Signers))
}

// ClientConfig returns the policy, credentials and host check of c for code
// that dials addr by itself, with ssh.Dial for instance. The result can be used
// many times, for that address only.
//
// DialContext, the timeouts and Logger play no part in it, and Resolve only
// names the host for KnownHosts. Password answers no prompt, and a failed
// negotiation or login gives x/crypto's own error. A pinned fingerprint must be
// that of the key the host presents first: Ed25519, ECDSA, then RSA.
func (c Config) ClientConfig(addr string) (*ssh.ClientConfig, error) {
	a, creds, err := c.prepare(addr)
	if err != nil {
		return nil, err
	}
	return &ssh.ClientConfig{
		Config:            policy(),
		User:              c.User,
		Auth:              creds.methods(),
		HostKeyAlgorithms: c.KnownHosts.lookup(a.known).algorithms(),
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			return prefixed(c.KnownHosts.verify(a.known, key))
		},
	}, nil
}

// credentials are those of a Config, with the signers pinned.
type credentials struct {
	signers     []*Signer
	refused     []error // why the other signers were left out
	password    func() (string, error)
	interactive ssh.KeyboardInteractiveChallenge
}

// A destination is where to connect, and the address that known_hosts has for it.
type destination struct {
	address
	known address
}

func (c Config) resolve(addr string) (d destination, err error) {
	knownAs := addr
	if c.Resolve != nil {
		if addr, knownAs, err = c.Resolve(addr); err != nil {
			return d, err
		}
	}
	if d.address, err = parseAddress(addr); err == nil {
		d.known, err = parseAddress(knownAs)
	}
	return d, err
}

func (c Config) prepare(addr string) (destination, credentials, error) {
	creds := credentials{password: c.Password, interactive: c.KeyboardInteractive}
	a, err := c.resolve(addr)
	switch {
	case err != nil:
		return a, creds, err
	case c.User == "":
		return a, creds, fmt.Errorf("sshx: %s: Config.User is empty", a)
	case c.KnownHosts == nil:
		return a, creds, because(ErrUnknownHost, "sshx: %s: Config.KnownHosts is nil; use ParseKnownHosts, PinFingerprints or KnownHosts.AcceptNew", a)
	}
	// A key that is both in a file and in the agent would spend two tries.
	seen := map[string]bool{}
	for _, s := range c.Signers {
		pinned, err := pin(s)
		if err != nil {
			creds.refused = append(creds.refused, err)
		} else if blob := string(pinned.public.Marshal()); !seen[blob] {
			seen[blob] = true
			creds.signers = append(creds.signers, pinned)
		}
	}
	switch {
	case len(creds.signers) > 0 || c.Password != nil || c.KeyboardInteractive != nil:
		return a, creds, nil
	case len(creds.refused) > 0:
		return a, creds, fmt.Errorf("sshx: %s: %w", a, errors.Join(creds.refused...))
	}
	return a, creds, because(ErrAuth, "sshx: %s: Config has no Signers, Password or KeyboardInteractive", a)
}
