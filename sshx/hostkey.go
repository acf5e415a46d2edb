package sshx

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

// trust is what a KnownHosts says about one address.
type trust struct {
	addr         address
	fingerprints []string
	entries      []entry
	// borrowed entries name the host without its port. OpenSSH lets them prove
	// the host, but another key there is only unknown: it may be another server.
	borrowed bool
}

func (k *KnownHosts) lookup(a address) trust {
	t := trust{addr: a, fingerprints: k.fingerprints}
	var portless []entry
	for _, e := range k.snapshot() {
		if e.revoked {
			continue
		}
		if named, negated := e.names(a); named {
			t.entries = append(t.entries, e)
		} else if !negated && a.port != "22" {
			if named, _ := e.names(address{a.host, "22", a.spelled}); named {
				portless = append(portless, e)
			}
		}
	}
	// An authority for *.example.org covers the port that a stale line also names.
	if len(t.entries) > 0 {
		portless = slices.DeleteFunc(portless, func(e entry) bool { return !e.authority })
	}
	t.borrowed = len(t.entries) == 0 && len(portless) > 0
	t.entries = append(t.entries, portless...)
	if k.otherwise != nil && t.isNew() {
		t.entries, t.borrowed = append(t.entries, entry{key: k.otherwise}), false
	}
	return t
}

func (t trust) isNew() bool {
	return len(t.fingerprints) == 0 && (len(t.entries) == 0 || t.borrowed)
}

// algorithms lists what can prove the host. Asking for anything else would turn
// a host with several keys into a false mismatch.
func (t trust) algorithms() []string {
	all := hostKeyAlgorithms()
	plain := filter(all, func(a string) bool { return !isCertAlgorithm(a) })
	var certs []string
	if slices.ContainsFunc(t.entries, func(e entry) bool { return e.authority && e.key != nil }) {
		certs = filter(all, isCertAlgorithm)
	}
	known := func(a string) bool {
		return slices.ContainsFunc(t.entries, func(e entry) bool {
			return !e.authority && e.key != nil && e.key.Type() == keyTypeOf(a)
		})
	}
	list := slices.Concat(certs, filter(plain, known))
	if len(list) == 0 || t.isNew() {
		list = append(list, filter(plain, func(a string) bool { return !known(a) })...)
	}
	return list
}

// errOtherKey marks a refusal that another of the host's keys could overcome.
var errOtherKey = fmt.Errorf("%w, so far", ErrHostKeyMismatch)

func (k *KnownHosts) verify(a address, key ssh.PublicKey) error {
	if k.store != nil && k.lookup(a).isNew() {
		k.accepting.Lock()
		defer k.accepting.Unlock()
	}
	cert, isCert := key.(*ssh.Certificate)
	for _, e := range k.snapshot() {
		if e.revoked && e.key != nil && (sameKey(e.key, key) || isCert && sameKey(e.key, cert.SignatureKey)) {
			return because(errors.Join(ErrHostKeyMismatch, ErrHostKeyRevoked), "the host's key %s, or its authority, is revoked by known_hosts line %d", describe(key), e.line)
		}
	}

	t := k.lookup(a)
	if slices.Contains(t.fingerprints, fingerprint(key)) ||
		slices.ContainsFunc(t.entries, func(e entry) bool { return !e.authority && e.key != nil && sameKey(e.key, key) }) {
		return nil
	}
	if isCert && slices.ContainsFunc(t.entries, func(e entry) bool { return e.authority && e.key != nil && sameKey(e.key, cert.SignatureKey) }) {
		return checkHostCertificate(a, cert)
	}

	underAuthority := slices.ContainsFunc(t.entries, func(e entry) bool { return e.authority })
	switch {
	case !t.isNew():
		kind := ErrHostKeyMismatch
		if isCert || len(t.fingerprints) > 0 {
			kind = errOtherKey
		}
		return because(kind, "the host presented %s, but %s; %s", describe(key), t.expected(), ifRebuilt)
	case k.store == nil || underAuthority:
		return because(ErrUnknownHost, "%s is not in known_hosts; it presented %s, so check that fingerprint and add the line from ssh-keyscan", a.knownAs(), describe(key))
	}
	if err := k.store(a.line(key)); err != nil {
		return because(ErrUnknownHost, "the new key %s was not accepted: %w", describe(key), err)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.entries = append(k.entries, entry{hosts: a.knownAs(), key: plainKey(key)})
	return nil
}

const ifRebuilt = "if the host was rebuilt, check its new fingerprint and replace the old one; if not, someone may be intercepting"

func sameKey(a, b ssh.PublicKey) bool {
	return slices.Equal(plainKey(a).Marshal(), plainKey(b).Marshal())
}

func checkHostCertificate(a address, cert *ssh.Certificate) error {
	if usesSHA1(cert.Signature.Format) {
		return because(errSHA1Certificate, "the host's certificate was signed with SHA-1; issue it again with `ssh-keygen -s CA -t rsa-sha2-512 -h`")
	}
	if cert.CertType != ssh.HostCert {
		return because(errOtherKey, "the host presented a user certificate; issue it again with ssh-keygen's -h")
	}
	// x/crypto compares principals exactly, where OpenSSH allows wildcards.
	principal := a.host
	for _, p := range cert.ValidPrincipals {
		if wildcard(strings.ToLower(p), a.host) {
			principal = p
		}
	}
	if err := new(ssh.CertChecker).CheckCert(principal, cert); err != nil {
		return because(errOtherKey, "the host's certificate is not valid: %w", err)
	}
	return nil
}

var errSHA1Certificate = fmt.Errorf("%w, so far", ErrSHA1Only)

// expected says, for a message, what would have proved the host.
func (t trust) expected() string {
	var parts []string
	for _, f := range t.fingerprints {
		parts = append(parts, f+" is pinned")
	}
	for _, e := range t.entries[:min(len(t.entries), 8)] {
		switch {
		case e.hosts == "":
			parts = append(parts, describe(e.key)+" is pinned")
		case e.line == 0:
			parts = append(parts, describe(e.key)+" was accepted before")
		case e.key == nil:
			parts = append(parts, fmt.Sprintf("known_hosts line %d %s", e.line, e.problem))
		case e.authority:
			parts = append(parts, fmt.Sprintf("known_hosts line %d expects a certificate from %s", e.line, describe(e.key)))
		default:
			parts = append(parts, fmt.Sprintf("known_hosts line %d has %s", e.line, describe(e.key)))
		}
	}
	return strings.Join(parts, " and ")
}
