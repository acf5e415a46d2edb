package sshx

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/pem"
	"errors"
	"io"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/sshx/internal/auth"
	"github.com/latchkey/latchkey/sshx/internal/policy"
)

// A Signer is an [ssh.Signer] that never returns a SHA-1 signature. Printing
// one shows its fingerprint only.
type Signer struct {
	key auth.Signer
}

var _ ssh.MultiAlgorithmSigner = (*Signer)(nil)

func wrapSigner(key *auth.Signer, err error) (*Signer, error) {
	if err != nil {
		return nil, packageError(err)
	}
	return &Signer{key: *key}, nil
}

// ParseSigner reads an RSA, ECDSA or Ed25519 private key from the contents of an
// OpenSSH, PKCS#1, SEC1 or PKCS#8 file. An empty passphrase means none, and one that
// is not needed is ignored. A missing or wrong one gives [ErrPassphrase].
//
// A pasted key may have CRLF, a byte order mark, UTF-16, indentation, a literal \n,
// quotes, or spaces for line breaks. It may have other text or PEM blocks around it,
// be DER, or be the base64 of the file.
//
// These are refused, with an error that says what to do: PuTTY and ssh.com files, DSA
// keys, the handles of FIDO keys, OpenSSH files under a cipher other than aes256-ctr or
// aes256-cbc, PKCS#8 older than PBES2, and EC keys with explicit curve parameters.
func ParseSigner(key, passphrase []byte) (*Signer, error) {
	return wrapSigner(auth.ParseSigner(key, passphrase))
}

// Pin restricts s to SHA-2, whether its key is in memory, an agent or hardware.
// It returns [ErrSHA1Only] if that leaves s nothing to sign with, or if s holds
// a certificate that was signed with SHA-1.
func Pin(s ssh.Signer) (*Signer, error) {
	if pinned, ok := s.(*Signer); ok && pinned.hasKey() {
		return pinned, nil
	}
	return wrapSigner(pin(s))
}

func pin(s ssh.Signer) (*auth.Signer, error) {
	pinned, isOurs := s.(*Signer)
	switch {
	case !isOurs:
		return auth.Pin(s)
	case !pinned.hasKey():
		return nil, auth.ErrNoKey
	}

	return &pinned.key, nil
}

func (s *Signer) hasKey() bool { return s != nil && s.key.PublicKey() != nil }

// AgentSigners returns the identities of the agent at a Unix socket, usually
// $SSH_AUTH_SOCK, to go into Config.Signers beside any others. If only is not
// empty, it is a public key's line or SHA256 fingerprint, and the result is
// narrowed to that key and its certificates.
//
// Identities that the policy refuses are left out, unless no other remains.
// Each signature opens the socket anew, so there is nothing to close. A key
// that was added with ssh-add -h works with [Dial], for the hosts that it names.
func AgentSigners(ctx context.Context, socket, only string) ([]ssh.Signer, error) {
	keys, err := auth.AgentSigners(ctx, socket, only)
	if err != nil {
		return nil, packageError(err)
	}

	signers := make([]ssh.Signer, len(keys))
	for i, key := range keys {
		signers[i] = &Signer{key: *key}
	}

	return signers, nil
}

// WithCertificate returns a signer that logs in with a user certificate for the
// key of s, given the contents of its -cert.pub file.
func (s *Signer) WithCertificate(certificate []byte) (*Signer, error) {
	return wrapSigner(s.key.WithCertificate(certificate))
}

// PublicKey returns the key, or the certificate if s has one.
func (s *Signer) PublicKey() ssh.PublicKey { return s.key.PublicKey() }

// AuthorizedKey returns the key's line for authorized_keys, without a newline.
func (s *Signer) AuthorizedKey() string { return policy.KeyText(s.PublicKey()) }

// Algorithms lists the signature algorithms of s, preferred first.
func (s *Signer) Algorithms() []string { return s.key.Algorithms() }

// Sign signs with the first of [Signer.Algorithms].
func (s *Signer) Sign(rand io.Reader, data []byte) (*ssh.Signature, error) {
	return s.SignWithAlgorithm(rand, data, "")
}

// SignWithAlgorithm signs with one of [Signer.Algorithms]; empty means the first.
func (s *Signer) SignWithAlgorithm(rand io.Reader, data []byte, algorithm string) (*ssh.Signature, error) {
	if !s.hasKey() {
		return nil, packageError(auth.ErrNoKey)
	}
	if algorithm == "" {
		algorithm = s.Algorithms()[0]
	}

	signature, err := s.key.Sign(context.Background(), auth.SignRequest{Rand: rand, Data: data, Algorithm: algorithm})
	return signature, packageError(err)
}

// String returns the key's type and fingerprint.
func (s Signer) String() string { return s.key.String() }

// A KeyType is a kind of key that [GenerateKey] makes.
type KeyType string

// The key types, in the sizes that ssh-keygen gives them.
const (
	Ed25519 KeyType = "ed25519"
	ECDSA   KeyType = "ecdsa" // P-256
	RSA     KeyType = "rsa"   // 3072 bits
)

// GenerateKey makes a key, and returns its signer and its unencrypted file in
// OpenSSH format. [Signer.AuthorizedKey] and [KnownHostsLine] give its public
// lines.
func GenerateKey(t KeyType) (signer *Signer, privateKey []byte, err error) {
	var key crypto.Signer
	switch t {
	case Ed25519:
		_, key, err = ed25519.GenerateKey(rand.Reader)
	case ECDSA:
		key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	case RSA:
		key, err = rsa.GenerateKey(rand.Reader, 3072)
	default:
		err = errors.New("unknown key type; use ed25519, ecdsa or rsa")
	}

	if err != nil {
		return nil, nil, packageError(err)
	}

	block, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		return nil, nil, packageError(err)
	}

	privateKey = pem.EncodeToMemory(block)
	signer, err = ParseSigner(privateKey, nil)
	return signer, privateKey, err
}
