// Package auth proves who the user is. It reads keys, keeps signers from using SHA-1,
// chooses the credentials of a login one at a time, and explains a login that failed.
//
// Its errors carry no package name.
package auth

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/internal/text"
	"github.com/latchkey/latchkey/sshx/internal/policy"
)

const maxPublicKey = 1 << 20

// A Signer never returns a SHA-1 signature.
type Signer struct {
	public     ssh.PublicKey
	algorithms []string
	// fmt skips Format for unexported fields, but cannot see into a func.
	sign func(context.Context, SignRequest) (*ssh.Signature, error)
}

// A SignRequest is something to sign.
type SignRequest struct {
	Rand      io.Reader
	Data      []byte
	Algorithm string
	// Host is the proof of the host that a login is for. It is zero for other signatures.
	Host HostProof
}

// A HostProof is the host's key and its signature of the session, as they were on the wire.
type HostProof struct {
	Key, Signature []byte
}

// Unusable stands in a list of signers for a key file that cannot sign. A login skips
// it, as ssh does, and gives the reason if it fails.
type Unusable struct{ Reason error }

// PublicKey returns nil.
func (Unusable) PublicKey() ssh.PublicKey { return nil }

// Sign returns the reason.
func (u Unusable) Sign(io.Reader, []byte) (*ssh.Signature, error) { return nil, u.Reason }

// ErrNoKey is the error for a signer that is nil or empty.
var ErrNoKey = errors.New("the signer is nil or has no key")

// Pin restricts s to SHA-2.
func Pin(s ssh.Signer) (*Signer, error) {
	if file, ok := s.(Unusable); ok {
		return nil, file.Reason
	}
	if s == nil || s.PublicKey() == nil {
		return nil, ErrNoKey
	}

	pinned, err := newSigner(s.PublicKey())
	if err != nil {
		return nil, err
	}

	if !pinned.isRSA() {
		pinned.sign = func(_ context.Context, r SignRequest) (*ssh.Signature, error) { return s.Sign(r.Rand, r.Data) }
		return pinned, nil
	}

	chooser, ok := s.(ssh.AlgorithmSigner)
	if !ok {
		return nil, errs.Newf(policy.ErrSHA1Only, "signer %v can only sign with SHA-1, since a %T has no SignWithAlgorithm method; pass the signer that it wraps", pinned, s)
	}
	if multi, ok := s.(ssh.MultiAlgorithmSigner); ok {
		pinned.algorithms = policy.Filter(pinned.algorithms, func(a string) bool { return slices.Contains(multi.Algorithms(), a) })
	}
	if len(pinned.algorithms) == 0 {
		return nil, errs.Newf(policy.ErrSHA1Only, "signer %v is restricted to SHA-1; allow it rsa-sha2-512 or rsa-sha2-256", pinned)
	}

	pinned.sign = func(_ context.Context, r SignRequest) (*ssh.Signature, error) {
		return chooser.SignWithAlgorithm(r.Rand, r.Data, r.Algorithm)
	}

	return pinned, nil
}

// newSigner checks key against the policy. The caller supplies sign.
func newSigner(key ssh.PublicKey) (*Signer, error) {
	if strings.HasPrefix(key.Type(), "ssh-dss") {
		return nil, errs.Newf(policy.ErrSHA1Only, "signer %s is DSA, which signs with SHA-1 only; make a new key", policy.Describe(key))
	}

	// An agent's keys are opaque blobs, which would hide a certificate.
	public, err := ssh.ParsePublicKey(key.Marshal())
	if err != nil {
		return nil, fmt.Errorf("signer %s: %w", policy.Describe(key), err)
	}

	cert, isCert := public.(*ssh.Certificate)
	if isCert && policy.UsesSHA1(cert.Signature.Format) {
		return nil, errs.Newf(policy.ErrSHA1Only, "the certificate for %s was signed with SHA-1; issue it again with `ssh-keygen -s CA -t rsa-sha2-512`", policy.Describe(cert.Key))
	}

	s := &Signer{public: public, algorithms: []string{policy.PlainKey(public).Type()}}
	if s.isRSA() {
		s.algorithms = []string{ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256}
	}

	return s, nil
}

func (s *Signer) isRSA() bool { return policy.PlainKey(s.public).Type() == ssh.KeyAlgoRSA }

// wireName returns the name under which s is offered with algorithm.
func (s *Signer) wireName(algorithm string) string {
	switch {
	case !s.isRSA():
		return s.public.Type()
	case policy.IsCertAlgorithm(s.public.Type()):
		return algorithm + policy.CertSuffix
	}
	return algorithm
}

// Restrict returns a copy of s with only the algorithms that r allows.
func (s *Signer) Restrict(r policy.Restrictions) (*Signer, error) {
	if err := r.CheckSize(s.public); err != nil {
		return nil, err
	}

	restricted := *s
	restricted.algorithms = policy.Filter(s.algorithms, func(a string) bool { return policy.Allows(r.Algorithms.PublicKeyAuths, s.wireName(a)) })
	if len(restricted.algorithms) == 0 {
		return nil, fmt.Errorf("PubkeyAcceptedAlgorithms allows no algorithm of the key %v", s)
	}

	return &restricted, nil
}

// WithCertificate returns a signer that logs in with a user certificate for the key of s.
func (s *Signer) WithCertificate(certificate []byte) (*Signer, error) {
	key, err := ParsePublicKey(certificate)
	if err != nil {
		return nil, fmt.Errorf("certificate: %w", err)
	}

	cert, isCert := key.(*ssh.Certificate)
	switch {
	case !isCert:
		return nil, errors.New("this is a plain public key and no certificate; pass the -cert.pub file")
	case cert.CertType != ssh.UserCert:
		return nil, errors.New("this is a host certificate; issue a user certificate, without ssh-keygen's -h")
	case !policy.SameKey(cert, s.public):
		return nil, fmt.Errorf("the certificate is for key %s, not for %s", policy.Fingerprint(cert), policy.Fingerprint(s.public))
	}

	certified, err := newSigner(cert)
	if err != nil {
		return nil, err
	}

	certified.algorithms = s.algorithms
	certified.sign = s.sign
	return certified, nil
}

// ParsePublicKey reads the one line of a .pub file.
func ParsePublicKey(line []byte) (ssh.PublicKey, error) {
	if len(line) > maxPublicKey {
		return nil, errors.New("it is larger than 1 MiB")
	}

	line = text.Decode(line)
	key, _, _, _, err := ssh.ParseAuthorizedKey(line)
	switch {
	case err == nil:
		return key, nil
	case strings.Contains(string(line), "PRIVATE KEY"):
		return nil, errors.New("this is a private key; pass the .pub file")
	}

	return nil, errors.New("expected the one line of a .pub file, such as `ssh-ed25519 AAAA…`")
}

// PublicKey returns the key, or the certificate if s has one. It is nil for the zero Signer.
func (s *Signer) PublicKey() ssh.PublicKey { return s.public }

// Algorithms lists the signature algorithms of s, preferred first.
func (s *Signer) Algorithms() []string { return slices.Clone(s.algorithms) }

// Sign signs, and checks that the result is what was asked for.
func (s *Signer) Sign(ctx context.Context, r SignRequest) (*ssh.Signature, error) {
	if policy.UsesSHA1(r.Algorithm) {
		return nil, errs.Newf(policy.ErrSHA1Only, "%v was asked for a SHA-1 signature", s)
	}
	if !slices.Contains(s.algorithms, r.Algorithm) {
		return nil, fmt.Errorf("%v cannot sign with %q", s, r.Algorithm)
	}

	signature, err := s.sign(ctx, r)
	if err != nil {
		return nil, fmt.Errorf("signing with %v: %w", s, err)
	}
	if signature != nil && policy.UsesSHA1(signature.Format) {
		return nil, errs.Newf(policy.ErrSHA1Only, "%v was asked for %s and signed with SHA-1; update the agent that holds it, or use the key's file", s, r.Algorithm)
	}

	valid := signature != nil && signature.Format == r.Algorithm
	// Only verifying shows that the hash is the one on the label.
	if valid && s.isRSA() {
		valid = s.public.Verify(r.Data, signature) == nil
	}
	if !valid {
		return nil, fmt.Errorf("%v did not return a valid %s signature", s, r.Algorithm)
	}

	return signature, nil
}

// String returns the key's type and fingerprint.
func (s *Signer) String() string {
	if s.public == nil {
		return "no key"
	}
	return policy.Describe(s.public)
}
