// Package sshconfig reaches a host the way that the user's ssh does.
//
// [Load] runs "ssh -G", so Host, Match and Include mean what they mean to that
// ssh. Unlike the rest of the library, this package starts programs and reads the
// environment and the home folder. A Match exec or ProxyCommand in the file runs,
// so load only a file that you would give to ssh.
//
// # Settings
//
// Every setting that restricts or redirects a login is followed, or is an error. No setting
// widens the policy of sshx.
//
// These are followed as by ssh:
//
//   - HostName, Port, User, HostKeyAlias, AddressFamily, BindAddress and ConnectTimeout.
//   - IdentityFile and CertificateFile, with ~, % tokens and ${NAME}. A missing or unusable
//     file is skipped, and a key file's permissions are not checked.
//   - IdentitiesOnly and IdentityAgent.
//   - KexAlgorithms, Ciphers, MACs, HostKeyAlgorithms, PubkeyAcceptedAlgorithms and
//     CASignatureAlgorithms, as far as sshx has those algorithms, and in its own order.
//   - RequiredRSASize and CheckHostIP.
//   - PubkeyAuthentication, PasswordAuthentication, KbdInteractiveAuthentication,
//     NumberOfPasswordPrompts 0, and the methods that PreferredAuthentications leaves out.
//   - Match sessiontype, which sees exec for the host and none for a bastion.
//
// These are followed with a difference:
//
//   - UserKnownHostsFile and GlobalKnownHostsFile are read as one file, so a line number in an
//     error counts through all of them. A file that exists and cannot be read is an error, and
//     so are files that have only unusable lines.
//   - StrictHostKeyChecking no and accept-new admit a new host and append its key, hashed under
//     HashKnownHosts. If that fails, as with UserKnownHostsFile none, the host is refused.
//     The value ask refuses a new host. A changed key is always refused.
//   - RevokedHostKeys may list public keys. A binary revocation list is an error.
//   - ProxyJump gives each hop its own settings. A loop is an error.
//   - ProxyCommand ends with its connection, and its stderr reaches the error. It has no
//     terminal to ask on.
//   - ServerAliveInterval sets Config.KeepAlive. Zero keeps the default of 15 seconds.
//
// These are errors: KnownHostsCommand, BindInterface and ProxyUseFdpass.
//
// The rest are ignored, since they add to a login or shape the session: ControlMaster,
// forwardings, SendEnv, SetEnv, RemoteCommand, LocalCommand, BatchMode, UpdateHostKeys,
// VerifyHostKeyDNS, NoHostAuthenticationForLocalhost, ServerAliveCountMax, GSSAPI and PKCS#11.
//
// # Limits
//
// A route may have 16 jumps. A key file may be 1 MiB, and the known_hosts files
// 32 MiB together.
package sshconfig

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"github.com/latchkey/latchkey/internal/logs"
	"github.com/latchkey/latchkey/sshx"
)

const maxJumps = 16

// Options adjust [Load]. The zero value reads the user's own files.
type Options struct {
	// File is read in place of the user's and the system's files, as with ssh -F.
	File string
	// Program is the ssh to ask. Empty means the one on PATH.
	Program string
	// Passphrase returns that of an encrypted key file. It is called once a server
	// accepts that key, or at once for a PEM key without a .pub file. Without
	// it, such a key gives [sshx.ErrPassphrase] if no other key logs in.
	Passphrase func(keyFile string) ([]byte, error) `json:"-"`
	// Logger becomes the Logger of every hop.
	Logger *slog.Logger `json:"-"`
}

// Load returns the Config with which sshx.Dial(ctx, host, c), or a Git URL that
// names host, reaches what "ssh host" reaches. The host may be written user@host,
// and host:port for ssh's -p. Dialling another name with the Config is an error.
// Dialling the name with a port other than 22 overrides Port; for 22, load host:22.
//
// A host's name may hold only letters, digits and . _ + -, or be an IPv6 address, and cannot
// start with -. So it cannot be taken for an option, or change what a ProxyCommand does.
//
// Load connects to nothing. Passwords are left for the caller to add.
func Load(ctx context.Context, host string, o Options) (sshx.Config, error) {
	return NewLoader(o).Load(ctx, host)
}

// A Loader is [Load] for many hosts. Those behind the same ProxyJump share one
// login to it, and each key's passphrase is asked for once. Hosts also share
// the parsed known_hosts. It is safe for concurrent use.
type Loader struct {
	options Options

	mu     sync.Mutex
	jumps  map[string]sshx.DialFunc    // by ProxyJump
	keys   map[string]*keyFile         // by path
	parsed map[string]parsedKnownHosts // by the names of the files
}

// NewLoader returns a Loader, which reads a bastion's settings and a key file
// only the first time that a host needs them.
func NewLoader(o Options) *Loader { return &Loader{options: o} }

// Load is as the function [Load].
func (l *Loader) Load(ctx context.Context, host string) (sshx.Config, error) {
	h, err := parseHop(host)
	if err != nil {
		return sshx.Config{}, fmt.Errorf("sshconfig: %w", err)
	}

	c, err := l.load(ctx, query{hop: h}, nil)
	if err != nil {
		return sshx.Config{}, fmt.Errorf("sshconfig: %s: %w", h.host, err)
	}

	return c, nil
}

// load takes the ProxyJump values that led to this hop as trail.
func (l *Loader) load(ctx context.Context, q query, trail []string) (sshx.Config, error) {
	s, err := q.ask(ctx, l.options)
	if err != nil {
		return sshx.Config{}, err
	}
	if err := s.checkSupported(); err != nil {
		return sshx.Config{}, err
	}
	if _, _, err := s.resolve(q.hop.host); err != nil {
		return sshx.Config{}, err
	}

	c := sshx.Config{
		User:           s.one("user"),
		Resolve:        s.resolve,
		Restrictions:   s.restrictions(),
		ConnectTimeout: s.seconds("connecttimeout"),
		KeepAlive:      s.seconds("serveraliveinterval"),
		Logger:         l.options.Logger,
	}
	c.KnownHosts, err = l.knownHosts(s)
	if err != nil {
		return sshx.Config{}, err
	}

	c.Signers, err = l.signers(ctx, s)
	if err != nil {
		return sshx.Config{}, err
	}

	route := "direct"
	switch {
	case s.one("proxyjump") != "":
		route = "ProxyJump " + s.one("proxyjump")
		c.DialContext, err = l.jump(ctx, s, s.one("proxyjump"), trail)
	case s.one("proxycommand") != "":
		route = "ProxyCommand"
		c.DialContext, err = s.proxyCommand(s.one("proxycommand"))
	default:
		c.DialContext = s.directDialer()
	}

	logs.Or(l.options.Logger).DebugContext(ctx, "sshconfig: loaded", "host", q.hop.host, "hostname", s.one("hostname"),
		"port", s.one("port"), "user", c.User, "route", route)
	return c, err
}

func (l *Loader) jump(ctx context.Context, s settings, jumps string, trail []string) (sshx.DialFunc, error) {
	jumps, err := s.expandProxy(jumps)
	if err != nil {
		return nil, fmt.Errorf("ProxyJump: %w", err)
	}
	if slices.Contains(trail, jumps) || len(trail) == maxJumps {
		return nil, errors.New("the jumps form a loop, or are more than 16; give the bastion ProxyJump none")
	}

	l.mu.Lock()
	dial := l.jumps[jumps]
	l.mu.Unlock()
	if dial != nil {
		return dial, nil
	}

	// As in ssh, the last bastion is reached through the others.
	comma := strings.LastIndexByte(jumps, ',')
	h, err := parseHop(strings.TrimPrefix(jumps[comma+1:], "ssh://"))
	if err != nil {
		return nil, fmt.Errorf("ProxyJump: %w", err)
	}

	c, err := l.load(ctx, query{hop: h, isBastion: true, earlierJumps: jumps[:max(comma, 0)]}, append(trail, jumps))
	if err != nil {
		return nil, fmt.Errorf("ProxyJump %s: %w", h.host, err)
	}

	return remember(&l.mu, &l.jumps, jumps, sshx.Jump(h.host, c)), nil
}

// remember returns the first value that was stored under key.
func remember[T any](mu *sync.Mutex, m *map[string]T, key string, value T) T {
	mu.Lock()
	defer mu.Unlock()

	if first, ok := (*m)[key]; ok {
		return first
	}
	if *m == nil {
		*m = map[string]T{}
	}

	(*m)[key] = value
	return value
}
