// Package sshconfig reaches a host the way that the user's ssh does.
//
// [Load] runs "ssh -G", so Host, Match and Include mean what they mean to that
// ssh. Unlike the rest of the library, this package starts programs and reads the
// environment and the home folder. A Match exec or ProxyCommand in the file runs,
// so load only a file that you would give to ssh.
//
// # Settings
//
// These are followed: HostName, Port, User, IdentityFile, CertificateFile,
// IdentitiesOnly, IdentityAgent, PubkeyAuthentication, UserKnownHostsFile,
// GlobalKnownHostsFile, RevokedHostKeys, HashKnownHosts, HostKeyAlias,
// StrictHostKeyChecking, ProxyJump, ProxyCommand, ConnectTimeout and
// ServerAliveInterval.
//
// No setting widens the policy of sshx. The algorithm lists are ignored, and
// StrictHostKeyChecking no is taken as accept-new, so a changed key is refused.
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
	// Passphrase returns that of an encrypted key file. Where the file's public
	// key is known, it is called only once a server accepts that key. Without
	// it, such a key gives [sshx.ErrPassphrase] if no other key logs in.
	Passphrase func(keyFile string) ([]byte, error) `json:"-"`
	// Logger becomes the Logger of every hop.
	Logger *slog.Logger `json:"-"`
}

// Load returns the Config with which sshx.Dial(ctx, host, c), or a Git URL that
// names host, reaches what "ssh host" reaches. The host may be written user@host,
// and host:port for ssh's -p. Dialling another name with the Config is an error.
// Dialling the name with a port other than 22 overrides Port.
//
// Load connects to nothing. Passwords are left for the caller to add.
func Load(ctx context.Context, host string, o Options) (sshx.Config, error) {
	return NewLoader(o).Load(ctx, host)
}

// A Loader is [Load] for many hosts. Those behind the same ProxyJump share one
// login to it, and each key's passphrase is asked for once. It is safe for
// concurrent use.
type Loader struct {
	options Options

	mu    sync.Mutex
	jumps map[string]sshx.DialFunc // by ProxyJump
	keys  map[string]*keyFile      // by path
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
	c, err := l.load(ctx, h, "", nil)
	if err != nil {
		return sshx.Config{}, fmt.Errorf("sshconfig: %s: %w", h.host, err)
	}
	return c, nil
}

// load takes the jumps before h if the ProxyJump that names h lists any, and the
// ProxyJump values that led here.
func (l *Loader) load(ctx context.Context, h hop, before string, trail []string) (sshx.Config, error) {
	s, err := ask(ctx, l.options, h, before)
	if err != nil {
		return sshx.Config{}, err
	}
	c := sshx.Config{
		User: s.one("user"), Resolve: s.resolve, Logger: l.options.Logger,
		ConnectTimeout: s.seconds("connecttimeout"), KeepAlive: s.seconds("serveraliveinterval"),
	}
	if _, _, err := s.resolve(h.host); err != nil {
		return c, err
	}
	if c.KnownHosts, err = s.knownHosts(); err != nil {
		return c, err
	}
	if c.Signers, err = l.signers(ctx, s); err != nil {
		return c, err
	}
	route := "direct"
	switch jumps, command := s.one("proxyjump"), s.one("proxycommand"); {
	case jumps != "":
		route = "ProxyJump " + jumps
		c.DialContext, err = l.jump(ctx, s, jumps, trail)
	case command != "":
		route = "ProxyCommand"
		c.DialContext, err = s.proxyCommand(command)
	}
	logs.Or(l.options.Logger).DebugContext(ctx, "sshconfig: loaded", "host", h.host, "hostname", s.one("hostname"),
		"port", s.one("port"), "user", c.User, "route", route)
	return c, err
}

func (l *Loader) jump(ctx context.Context, s settings, jumps string, trail []string) (sshx.DialFunc, error) {
	jumps, err := s.expand(jumps, false)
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
	c, err := l.load(ctx, h, jumps[:max(comma, 0)], append(trail, jumps))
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
