package sshx

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/text"
)

// A Signer is an [ssh.Signer] that never returns a SHA-1 signature. Printing
// one shows its fingerprint only.
type Signer struct {
	public     ssh.PublicKey
	algorithms []string
	// fmt skips Format for unexported fields, but cannot see into a func.
	sign func(ctx context.Context, rand io.Reader, data []byte, algorithm string) (*ssh.Signature, error)
}

var _ ssh.MultiAlgorithmSigner = (*Signer)(nil)

// Pin restricts s to SHA-2, whether its key is in memory, an agent or hardware.
// It returns [ErrSHA1Only] if that leaves s nothing to sign with, or if s holds
// a certificate that was signed with SHA-1.
func Pin(s ssh.Signer) (*Signer, error) {
	pinned, err := pin(s)
	return pinned, prefixed(err)
}

func pin(s ssh.Signer) (*Signer, error) {
	if pinned, ok := s.(*Signer); ok {
		if pinned != nil && pinned.sign != nil {
			return pinned, nil
		}
		s = nil
	}
	// sshconfig passes on the key files that it could not use in this way.
	if file, ok := s.(interface{ Unusable() error }); ok {
		return nil, file.Unusable()
	}
	if s == nil || s.PublicKey() == nil {
		return nil, errors.New("the signer is nil or has no key")
	}
	pinned, err := newSigner(s.PublicKey())
	if err != nil {
		return nil, err
	}
	pinned.sign = func(_ context.Context, rand io.Reader, data []byte, _ string) (*ssh.Signature, error) {
		return s.Sign(rand, data)
	}
	if !pinned.isRSA() {
		return pinned, nil
	}
	chooser, ok := s.(ssh.AlgorithmSigner)
	if !ok {
		return nil, because(ErrSHA1Only, "signer %s can only sign with SHA-1, since a %T has no SignWithAlgorithm method; pass the signer that it wraps",
			describe(pinned.public), s)
	}
	if multi, ok := s.(ssh.MultiAlgorithmSigner); ok {
		pinned.algorithms = filter(pinned.algorithms, func(a string) bool { return slices.Contains(multi.Algorithms(), a) })
	}
	if len(pinned.algorithms) == 0 {
		return nil, because(ErrSHA1Only, "signer %s is restricted to SHA-1; allow it rsa-sha2-512 or rsa-sha2-256", describe(pinned.public))
	}
	pinned.sign = func(_ context.Context, rand io.Reader, data []byte, algorithm string) (*ssh.Signature, error) {
		return chooser.SignWithAlgorithm(rand, data, algorithm)
	}
	return pinned, nil
}

// newSigner checks key against the policy. The caller supplies sign.
func newSigner(key ssh.PublicKey) (*Signer, error) {
	if strings.HasPrefix(key.Type(), "ssh-dss") {
		return nil, because(ErrSHA1Only, "signer %s is DSA, which signs with SHA-1 only; make a new key", describe(key))
	}
	// An agent's keys are opaque blobs, which would hide a certificate.
	public, err := ssh.ParsePublicKey(key.Marshal())
	if err != nil {
		return nil, fmt.Errorf("signer %s: %w", describe(key), err)
	}
	if cert, ok := public.(*ssh.Certificate); ok && usesSHA1(cert.Signature.Format) {
		return nil, because(ErrSHA1Only, "the certificate for %s was signed with SHA-1; issue it again with `ssh-keygen -s CA -t rsa-sha2-512`", describe(cert.Key))
	}
	s := &Signer{public: public, algorithms: []string{plainKey(public).Type()}}
	if s.isRSA() {
		s.algorithms = []string{ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256}
	}
	return s, nil
}

func (s *Signer) isRSA() bool { return plainKey(s.public).Type() == ssh.KeyAlgoRSA }

// WithCertificate returns a signer that logs in with a user certificate for the
// key of s, given the contents of its -cert.pub file.
func (s *Signer) WithCertificate(certificate []byte) (*Signer, error) {
	key, err := parsePublicKey(certificate)
	if err != nil {
		return nil, fmt.Errorf("sshx: certificate: %w", err)
	}
	cert, ok := key.(*ssh.Certificate)
	switch {
	case !ok:
		return nil, errors.New("sshx: this is a plain public key and no certificate; pass the -cert.pub file")
	case cert.CertType != ssh.UserCert:
		return nil, errors.New("sshx: this is a host certificate; issue a user certificate, without ssh-keygen's -h")
	case fingerprint(cert) != fingerprint(s.public):
		return nil, fmt.Errorf("sshx: the certificate is for key %s, not for %s", fingerprint(cert), fingerprint(s.public))
	}
	certified, err := newSigner(cert)
	if err != nil {
		return nil, prefixed(err)
	}
	certified.algorithms, certified.sign = s.algorithms, s.sign
	return certified, nil
}

func parsePublicKey(line []byte) (ssh.PublicKey, error) {
	if len(line) > 1<<20 {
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

// PublicKey returns the key, or the certificate if s has one.
func (s *Signer) PublicKey() ssh.PublicKey { return s.public }

// AuthorizedKey returns the key's line for authorized_keys, without a newline.
func (s *Signer) AuthorizedKey() string { return keyText(s.public) }

func keyText(key ssh.PublicKey) string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(plainKey(key))))
}

// Algorithms lists the signature algorithms of s, preferred first.
func (s *Signer) Algorithms() []string { return slices.Clone(s.algorithms) }

// Sign signs with the first of [Signer.Algorithms].
func (s *Signer) Sign(rand io.Reader, data []byte) (*ssh.Signature, error) {
	return s.SignWithAlgorithm(rand, data, "")
}

// SignWithAlgorithm signs with one of [Signer.Algorithms]; empty means the first.
func (s *Signer) SignWithAlgorithm(rand io.Reader, data []byte, algorithm string) (*ssh.Signature, error) {
	if algorithm == "" {
		algorithm = s.algorithms[0]
	}
	signature, err := s.signChecked(context.Background(), rand, data, algorithm)
	return signature, prefixed(err)
}

func (s *Signer) signChecked(ctx context.Context, rand io.Reader, data []byte, algorithm string) (*ssh.Signature, error) {
	if usesSHA1(algorithm) {
		return nil, because(ErrSHA1Only, "%v was asked for a SHA-1 signature", s)
	}
	if !slices.Contains(s.algorithms, algorithm) {
		return nil, fmt.Errorf("%v cannot sign with %q", s, algorithm)
	}
	signature, err := s.sign(ctx, rand, data, algorithm)
	switch {
	case err != nil:
		return nil, fmt.Errorf("signing with %v: %w", s, err)
	case signature != nil && usesSHA1(signature.Format):
		return nil, because(ErrSHA1Only, "%v was asked for %s and signed with SHA-1; update the agent that holds it, or use the key's file", s, algorithm)
	case signature == nil || signature.Format != algorithm,
		// Only verifying shows that the hash is the one on the label.
		s.isRSA() && s.public.Verify(data, signature) != nil:
		return nil, fmt.Errorf("%v did not return a valid %s signature", s, algorithm)
	}
	return signature, nil
}

// String returns the key's type and fingerprint.
func (s Signer) String() string {
	if s.public == nil {
		return "no key"
	}
	return describe(s.public)
}
