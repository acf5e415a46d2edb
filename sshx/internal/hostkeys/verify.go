package hostkeys

import (
	"errors"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/sshx/internal/policy"
)

// The causes of a refusal.
var (
	ErrUnknown  = errors.New("unknown host")
	ErrMismatch = errors.New("host key mismatch")
	// ErrRevoked always comes with ErrMismatch.
	ErrRevoked = errors.New("host key revoked")
	// ErrTryOtherKey comes with a refusal that another of the host's keys could overcome.
	ErrTryOtherKey = errors.New("another host key may be trusted")
)

const adviceOnMismatch = "if the host was rebuilt, check its new fingerprint and replace the old one; if not, someone may be intercepting"

// Verify returns nil if key proves the host at a. In accept-new mode it records a new host.
func (db *DB) Verify(a Address, key ssh.PublicKey) error {
	if db.store != nil && db.Lookup(a).isNew() {
		db.accepting.Lock()
		defer db.accepting.Unlock()
	}

	if err := db.checkRevocations(key); err != nil {
		return err
	}

	t := db.Lookup(a)
	if slices.Contains(t.fingerprints, policy.Fingerprint(key)) || t.hasKey(sameAs(key)) {
		return nil
	}

	cert, isCert := key.(*ssh.Certificate)
	if isCert && t.hasAuthority(sameAs(cert.SignatureKey)) {
		return checkCertificate(a, cert)
	}

	if !t.isNew() {
		err := errs.Newf(ErrMismatch, "the host presented %s, but %s; %s", policy.Describe(key), t.expected(), adviceOnMismatch)
		// A fingerprint does not say which key to ask for, nor an authority which certificate is good.
		if isCert || len(t.fingerprints) > 0 {
			return errs.Mark(ErrTryOtherKey, err)
		}
		return err
	}

	underAuthority := slices.ContainsFunc(t.entries, func(e entry) bool { return e.authority })
	if db.store == nil || underAuthority {
		return errs.Newf(ErrUnknown, "%s is not in known_hosts; it presented %s, so check that fingerprint and add the line from ssh-keyscan", a.knownHostsName(), policy.Describe(key))
	}

	return db.accept(a, key)
}

func (db *DB) checkRevocations(key ssh.PublicKey) error {
	cert, isCert := key.(*ssh.Certificate)
	for _, e := range db.entries {
		if !e.revoked || e.key == nil {
			continue
		}
		revokesAuthority := isCert && policy.SameKey(e.key, cert.SignatureKey)
		if policy.SameKey(e.key, key) || revokesAuthority {
			return errs.Newf(errors.Join(ErrMismatch, ErrRevoked), "the host's key %s, or its authority, is revoked by known_hosts line %d", policy.Describe(key), e.line)
		}
	}

	return nil
}

func (db *DB) accept(a Address, key ssh.PublicKey) error {
	if err := db.store(a.Line(key)); err != nil {
		return errs.Newf(ErrUnknown, "the new key %s was not accepted: %w", policy.Describe(key), err)
	}

	db.mu.Lock()
	defer db.mu.Unlock()

	db.accepted = append(db.accepted, entry{hosts: a.knownHostsName(), key: policy.PlainKey(key)})
	return nil
}

func checkCertificate(a Address, cert *ssh.Certificate) error {
	if policy.UsesSHA1(cert.Signature.Format) {
		return errs.Newf(errors.Join(policy.ErrSHA1Only, ErrTryOtherKey), "the host's certificate was signed with SHA-1; issue it again with `ssh-keygen -s CA -t rsa-sha2-512 -h`")
	}

	invalid := errors.Join(ErrMismatch, ErrTryOtherKey)
	if cert.CertType != ssh.HostCert {
		return errs.Newf(invalid, "the host presented a user certificate; issue it again with ssh-keygen's -h")
	}

	// x/crypto compares principals exactly, where OpenSSH allows wildcards.
	principal := a.host
	for _, pattern := range cert.ValidPrincipals {
		if matchWildcard(strings.ToLower(pattern), a.host) {
			principal = pattern
		}
	}

	if err := new(ssh.CertChecker).CheckCert(principal, cert); err != nil {
		return errs.Newf(invalid, "the host's certificate is not valid: %w", err)
	}

	return nil
}

// VerifyIP refuses a plain key if the host's IP address is known with another key of that type.
// Like ssh it exempts loopback addresses, where forwarded ports lead to many hosts.
func (db *DB) VerifyIP(ip netip.AddrPort, key ssh.PublicKey) error {
	if ip.Addr().Unmap().IsLoopback() {
		return nil
	}

	a, err := ParseAddress(netip.AddrPortFrom(ip.Addr().Unmap(), ip.Port()).String())
	if err != nil {
		return err
	}

	t := (&DB{entries: db.entries}).Lookup(a)
	if t.isNew() || t.hasKey(sameAs(key)) || !t.hasKey(ofType(key.Type())) {
		return nil
	}

	return errs.Newf(ErrMismatch, "the host presented %s, but for its address %s, which CheckHostIP looks up, %s; %s", policy.Describe(key), a.knownHostsName(), t.expected(), adviceOnMismatch)
}
