package sshx

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/sshx/internal/auth"
	"github.com/latchkey/latchkey/sshx/internal/hostkeys"
	"github.com/latchkey/latchkey/sshx/internal/policy"
)

// A Config says how to log in to one hop. User, KnownHosts and at least one
// credential are required.
type Config struct {
	User string
	// Signers are restricted to SHA-2 on use, whoever made them, and offered in order.
	// One that the policy refuses is skipped, and named if the login fails.
	//
	// An RSA key is offered at most twice, as rsa-sha2-512 and rsa-sha2-256, even when
	// the server announces neither. Every key gets its first offer before any gets its
	// second, because each refusal counts towards the server's MaxAuthTries.
	Signers    []ssh.Signer `json:"-"`
	KnownHosts *KnownHosts  `json:"-"`
	// DialContext opens the connection; nil means TCP. The results of [Jump] and
	// [Proxy] fit, and so does a bastion's [Client.DialContext].
	DialContext func(ctx context.Context, network, addr string) (net.Conn, error) `json:"-"`
	// Resolve, if set, turns the address that is dialled into the one to connect
	// to and the one to look up in KnownHosts, as ssh_config's HostName, Port and
	// HostKeyAlias do. Package sshconfig sets it.
	Resolve func(addr string) (connect, knownAs string, err error) `json:"-"`
	// Restrictions narrow the policy further. Package sshconfig sets them.
	Restrictions Restrictions

	// Password is asked for once the host is verified and every key was tried.
	// Without KeyboardInteractive it also answers that method's first hidden
	// prompt. It is a func so that printing a Config cannot show it.
	Password func() (string, error) `json:"-"`
	// KeyboardInteractive answers the server's questions, such as a second factor.
	// A step that asks nothing is passed without it.
	KeyboardInteractive ssh.KeyboardInteractiveChallenge `json:"-"`
	// SudoPassword serves Command.Sudo and transfer's Options.Sudo. It is called each
	// time sudo asks, and only then. The password goes to sudo alone. It must be one line
	// of at most 255 bytes, and a line break at its end is dropped.
	//
	// A wrong password is tried once for each Client, which then gives [ErrSudoPassword],
	// because more tries can lock the account. For the same reason one sudo at a time stands
	// at its prompt, and one that gets no answer is killed, which PAM does not count.
	SudoPassword func() (string, error) `json:"-"`

	// ConnectTimeout bounds the connection and the key exchange, but not the
	// login after them. Zero leaves that to the context. If the context has no
	// deadline, a handshake and login are given up after 30 seconds, or ConnectTimeout
	// if that is longer. The time in signers and in this Config's callbacks does not count.
	ConnectTimeout time.Duration
	// KeepAlive is how long the server may be quiet before it is probed. After
	// three unanswered probes the connection counts as lost. Zero means 15
	// seconds, and a negative value turns the probes off.
	KeepAlive time.Duration

	// Logger gets routes, algorithms, bytes and times at Debug, and retries and
	// waits at Info. It never gets a secret, a command line, a variable's value,
	// a command's output or a file's content. Nil is silent.
	Logger *slog.Logger `json:"-"`
}

// Restrictions rule out more than the policy does, as settings in ssh_config can.
// They never allow more. The zero value, like any nil list, restricts nothing.
type Restrictions struct {
	// Algorithms are the only ones to use. PublicKeyAuths are those of the user's keys.
	Algorithms ssh.Algorithms
	// CASignatures are the only algorithms with which a host's certificate may be signed.
	CASignatures []string
	// Methods are the only ones to log in with, of publickey, password and keyboard-interactive.
	Methods []string
	// MinRSABits is the least size of an RSA key, the host's or the user's.
	MinRSABits int
	// CheckHostIP refuses a host if KnownHosts has another key of the same type for the
	// IP address that was connected to, unless that is a loopback address.
	CheckHostIP bool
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
// negotiation or login gives x/crypto's own error; only the errors about host keys
// match this package's. A pinned fingerprint must be that of the key the host
// presents first: Ed25519, ECDSA, then RSA.
func (c Config) ClientConfig(addr string) (*ssh.ClientConfig, error) {
	h, err := c.newHop(addr)
	if err != nil {
		return nil, err
	}

	return &ssh.ClientConfig{
		Config:            h.algorithms,
		User:              c.User,
		Auth:              h.credentials.AuthMethods(),
		HostKeyAlgorithms: h.hostKeyAlgorithms,
		HostKeyCallback: func(_ string, remote net.Addr, key ssh.PublicKey) error {
			return packageError(h.verifyHostKey(remote, key))
		},
	}, nil
}

// A hop is a Config that has been checked and resolved for one address.
type hop struct {
	config       Config
	restrictions policy.Restrictions
	addr         hostkeys.Address // to connect to
	knownAs      hostkeys.Address // to look up in KnownHosts
	algorithms   ssh.Config

	trust             hostkeys.Trust
	hostKeyAlgorithms []string
	credentials       auth.Credentials
}

// newRoute returns a hop without trust or credentials.
func (c Config) newRoute(addr string) (*hop, error) {
	knownAs := addr
	var err error
	if c.Resolve != nil {
		addr, knownAs, err = c.Resolve(addr)
		if err != nil {
			return nil, err
		}
	}

	h := &hop{config: c, restrictions: policy.Restrictions(c.Restrictions)}
	h.addr, err = hostkeys.ParseAddress(addr)
	if err != nil {
		return nil, packageError(err)
	}

	h.knownAs, err = hostkeys.ParseAddress(knownAs)
	if err != nil {
		return nil, packageError(err)
	}

	h.algorithms, err = h.restrictions.Transport()
	if err != nil {
		return nil, h.configError(err)
	}

	return h, nil
}

func (c Config) newHop(addr string) (*hop, error) {
	h, err := c.newRoute(addr)
	if err != nil {
		return nil, err
	}
	if c.User == "" {
		return nil, h.configError(errors.New("Config.User is empty"))
	}
	if c.KnownHosts == nil {
		return nil, h.configError(errs.Newf(ErrUnknownHost, "Config.KnownHosts is nil; use ParseKnownHosts, PinFingerprints or KnownHosts.AcceptNew"))
	}

	if err := h.setTrust(c.KnownHosts.database().Lookup(h.knownAs)); err != nil {
		return nil, err
	}

	h.credentials, err = c.credentials()
	if err != nil {
		return nil, h.configError(err)
	}

	return h, nil
}

func (h *hop) configError(err error) error {
	return fmt.Errorf("sshx: %s: %w", h.addr, exported(err))
}

func (h *hop) setTrust(trust hostkeys.Trust) error {
	allowed := func(algorithm string) bool { return policy.Allows(h.restrictions.Algorithms.HostKeys, algorithm) }
	h.trust = trust
	h.hostKeyAlgorithms = policy.Filter(trust.Algorithms(), allowed)
	if len(h.hostKeyAlgorithms) == 0 {
		return h.configError(policy.NoneLeft("host key algorithm, for the keys in known_hosts,"))
	}
	return nil
}

func (c Config) credentials() (auth.Credentials, error) {
	creds := auth.Credentials{Password: c.Password, Interactive: c.KeyboardInteractive, Methods: c.Restrictions.Methods}

	// A key that is both in a file and in the agent would use up two tries.
	seen := map[string]bool{}
	for _, s := range c.Signers {
		signer, err := pin(s)
		if err == nil {
			signer, err = signer.Restrict(policy.Restrictions(c.Restrictions))
		}

		if err != nil {
			creds.Skipped = append(creds.Skipped, err)
			continue
		}

		offers := fmt.Sprintf("%x %s", signer.PublicKey().Marshal(), signer.Algorithms())
		if !seen[offers] {
			seen[offers] = true
			creds.Signers = append(creds.Signers, signer)
		}
	}

	switch {
	case len(creds.Signers) > 0 || c.Password != nil || c.KeyboardInteractive != nil:
		return creds, nil
	case len(creds.Skipped) > 0:
		return creds, errors.Join(creds.Skipped...)
	}

	return creds, errs.Newf(ErrAuth, "Config has no Signers, Password or KeyboardInteractive")
}

// verifyHostKey makes the checks that record nothing first.
func (h *hop) verifyHostKey(remote net.Addr, key ssh.PublicKey) error {
	if err := h.restrictions.CheckHostKey(key); err != nil {
		return errs.Mark(errors.Join(hostkeys.ErrMismatch, hostkeys.ErrTryOtherKey), err)
	}

	db := h.config.KnownHosts.database()
	if tcp, ok := remote.(*net.TCPAddr); ok && h.restrictions.CheckHostIP {
		if err := db.VerifyIP(tcp.AddrPort(), key); err != nil {
			return err
		}
	}

	return db.Verify(h.knownAs, key)
}
