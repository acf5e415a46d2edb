package hostkeys

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/sshx/internal/policy"
)

// maxListed is how many lines an error describes.
const maxListed = 8

// Trust is what a [DB] says about one address. The zero value is that of an unknown host.
type Trust struct {
	fingerprints []string
	entries      []entry
	// fromDefaultPort says that the entries name the host without its port. OpenSSH lets them
	// prove the host, but another key there is only unknown: it may be another server.
	fromDefaultPort bool
}

// Lookup returns what can prove the host at a.
func (db *DB) Lookup(a Address) Trust {
	var exact, portless []entry
	for _, entries := range [][]entry{db.entries, db.acceptedSoFar()} {
		for _, e := range entries {
			if e.revoked {
				continue
			}

			m := e.match(a)
			if m == named {
				exact = append(exact, e)
			} else if m == unrelated && a.port != defaultPort && e.match(a.withDefaultPort()) == named {
				portless = append(portless, e)
			}
		}
	}

	// An authority for *.example.org covers the port that a stale line also names.
	if len(exact) > 0 {
		portless = slices.DeleteFunc(portless, func(e entry) bool { return !e.authority })
	}

	t := Trust{
		fingerprints:    db.fingerprints,
		entries:         append(exact, portless...),
		fromDefaultPort: len(exact) == 0 && len(portless) > 0,
	}

	if db.fallback != nil && t.isNew() {
		t.entries = append(t.entries, entry{key: db.fallback})
		t.fromDefaultPort = false
	}

	return t
}

func (t Trust) isNew() bool {
	return len(t.fingerprints) == 0 && (len(t.entries) == 0 || t.fromDefaultPort)
}

// hasKey reports whether a host key, and not an authority, passes test.
func (t Trust) hasKey(test func(ssh.PublicKey) bool) bool {
	return slices.ContainsFunc(t.entries, func(e entry) bool { return !e.authority && e.key != nil && test(e.key) })
}

// hasAuthority reports whether the key of an authority passes test.
func (t Trust) hasAuthority(test func(ssh.PublicKey) bool) bool {
	return slices.ContainsFunc(t.entries, func(e entry) bool { return e.authority && e.key != nil && test(e.key) })
}

func anyKey(ssh.PublicKey) bool { return true }

func sameAs(key ssh.PublicKey) func(ssh.PublicKey) bool {
	return func(other ssh.PublicKey) bool { return policy.SameKey(key, other) }
}

func ofType(keyType string) func(ssh.PublicKey) bool {
	return func(key ssh.PublicKey) bool { return key.Type() == keyType }
}

// Algorithms lists what can prove the host. Asking for anything else would turn
// a host with several keys into a false mismatch.
func (t Trust) Algorithms() []string {
	var certs, known, others []string
	for _, algorithm := range policy.HostKeyAlgorithms() {
		switch {
		case policy.IsCertAlgorithm(algorithm):
			if t.hasAuthority(anyKey) {
				certs = append(certs, algorithm)
			}
		case t.hasKey(ofType(policy.KeyType(algorithm))):
			known = append(known, algorithm)
		default:
			others = append(others, algorithm)
		}
	}

	list := append(certs, known...)
	if len(list) == 0 || t.isNew() {
		list = append(list, others...)
	}

	return list
}

// ExplainMismatch says why none of the signature algorithms that the host offers could prove it.
func (t Trust) ExplainMismatch(offered []string) error {
	supported := policy.HostKeyAlgorithms()
	anySupported := slices.ContainsFunc(offered, func(a string) bool { return slices.Contains(supported, a) })

	// Any other name of a known key's type would have matched.
	knownOnlyBySHA1 := t.hasKey(func(key ssh.PublicKey) bool { return slices.Contains(offered, key.Type()) }) ||
		t.hasAuthority(anyKey) && slices.Contains(offered, ssh.CertAlgoRSAv01)

	list := strings.Join(offered, ", ")
	switch {
	case !anySupported:
		return policy.ExplainMismatch("host signature", offered)
	case knownOnlyBySHA1:
		return errs.Newf(policy.ErrSHA1Only, "the server signs with %s, so its known RSA key only with SHA-1; enable rsa-sha2-512 there, or add one of its other keys to known_hosts", list)
	case len(t.entries) == 0:
		return errs.Newf(ErrUnknown, "the server offers only certificates (%s); add its authority to known_hosts", list)
	}

	return errs.Newf(ErrMismatch, "the host offers only %s, but %s; %s", list, t.expected(), adviceOnMismatch)
}

// expected says, for a message, what would have proved the host.
func (t Trust) expected() string {
	var parts []string
	for _, fingerprint := range t.fingerprints {
		parts = append(parts, fingerprint+" is pinned")
	}

	for _, e := range t.entries[:min(len(t.entries), maxListed)] {
		parts = append(parts, e.describe())
	}

	return strings.Join(parts, " and ")
}

func (e entry) describe() string {
	switch {
	case e.hosts == "":
		return policy.Describe(e.key) + " is pinned"
	case e.line == 0:
		return policy.Describe(e.key) + " was accepted before"
	case e.key == nil:
		return e.err().Error()
	case e.authority:
		return fmt.Sprintf("known_hosts line %d expects a certificate from %s", e.line, policy.Describe(e.key))
	}
	return fmt.Sprintf("known_hosts line %d has %s", e.line, policy.Describe(e.key))
}
