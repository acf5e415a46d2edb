package sshx

import (
	"errors"
	"fmt"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/sshx/internal/auth"
	"github.com/latchkey/latchkey/sshx/internal/hostkeys"
)

// KnownHosts says which keys prove which hosts. Get one from [ParseKnownHosts]
// or [PinFingerprints]. The zero value knows no host.
//
// A host is asked only for the key types that are known for it, so one recorded key is enough.
type KnownHosts struct {
	db *hostkeys.DB
}

func (k *KnownHosts) database() *hostkeys.DB {
	if k == nil || k.db == nil {
		return new(hostkeys.DB)
	}
	return k.db
}

// ParseKnownHosts reads the contents of a known_hosts file: plain and hashed
// names, ports, wildcards, negations, @cert-authority and @revoked. An empty
// file is valid and knows no host.
//
// As in OpenSSH, a line without a port also proves that host on another port, and a line
// that cannot be used is skipped; the error for that line's host then names it. Unlike in
// OpenSSH, a @revoked key is refused for every host.
//
// It fails if no line is usable, lines have run together or a @revoked line is damaged.
func ParseKnownHosts(data []byte) (*KnownHosts, error) {
	db, err := hostkeys.Parse(data)
	if err != nil {
		return nil, packageError(err)
	}
	return &KnownHosts{db: db}, nil
}

// PinFingerprints trusts the keys with these fingerprints, in the form
// SHA256:… that ssh-keygen -l prints, for whichever host presents one. Give
// each hop its own. [Dial] may connect once for each key type to find such a key.
func PinFingerprints(fingerprints ...string) (*KnownHosts, error) {
	db, err := hostkeys.PinFingerprints(fingerprints)
	if err != nil {
		return nil, packageError(err)
	}
	return &KnownHosts{db: db}, nil
}

// AcceptNew returns a copy of k, which may be nil, that trusts the first key it
// sees for a host that k has no line for. It calls store once for that host,
// with the line to keep, before any credential is sent. An error from store
// refuses the host. From then on the copy holds the host to that key.
//
// A changed key is still refused. With pinned fingerprints, no host counts as new.
func (k *KnownHosts) AcceptNew(store func(line string) error) *KnownHosts {
	return &KnownHosts{db: k.database().AcceptNew(store)}
}

// PinKey returns a copy of k, which may be nil, that trusts only key, for
// whichever host presents it. The key is written `TYPE BASE64`, as in a .pub file
// and from [Negotiated.HostKeyText]. Of k's lines only the @revoked ones still count.
func (k *KnownHosts) PinKey(key string) (*KnownHosts, error) {
	public, err := auth.ParsePublicKey([]byte(key))
	if err != nil {
		return nil, fmt.Errorf("sshx: host key: %w", err)
	}
	return &KnownHosts{db: k.database().PinKey(public)}, nil
}

// OrKey returns a copy of k, which may be nil, that expects key from a host that has no
// line. The key is written as for [KnownHosts.PinKey]. A line for the host overrides it,
// and so does @revoked. Use it for a key that an earlier login learned.
func (k *KnownHosts) OrKey(key string) (*KnownHosts, error) {
	public, err := auth.ParsePublicKey([]byte(key))
	if err != nil {
		return nil, fmt.Errorf("sshx: host key: %w", err)
	}
	return &KnownHosts{db: k.database().OrKey(public)}, nil
}

// KnownHostsLine returns the known_hosts line, without a newline, that trusts
// key for addr.
func KnownHostsLine(addr string, key ssh.PublicKey) (string, error) {
	a, err := hostkeys.ParseAddress(addr)
	if err != nil {
		return "", packageError(err)
	}
	if key == nil {
		return "", errors.New("sshx: the host key is nil")
	}

	return a.Line(key), nil
}
