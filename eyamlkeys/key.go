package eyamlkeys

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"

	"github.com/latchkey/latchkey/internal/keyfile"
)

// A Key is an RSA private key, eyaml's private_key.pkcs7.pem.
type Key struct {
	// fmt skips methods for unexported fields, but cannot see into a func.
	private     func() *rsa.PrivateKey
	certificate *Certificate
}

// GenerateKey makes a key of 2,048 bits, as eyaml createkeys does.
func GenerateKey() (*Key, error) { return GenerateKeySize(defaultKeyBits) }

// GenerateKeySize makes a key of 2,048 to 16,384 bits.
func GenerateKeySize(bits int) (*Key, error) {
	if bits < defaultKeyBits || bits > maxKeyBits {
		return nil, fmt.Errorf("eyamlkeys: a new key must have %d to %d bits, not %d", defaultKeyBits, maxKeyBits, bits)
	}

	private, err := rsa.GenerateKey(rand.Reader, bits)
	if err != nil {
		return nil, fmt.Errorf("eyamlkeys: generating a key: %w", err)
	}

	return newKey(private)
}

// ParseKey reads an unencrypted RSA key in PKCS #1 or PKCS #8 form. It takes the
// file as people paste it: indented, on one line, with literal \n, as UTF-16, as
// base64, or with a certificate or other text around it.
func ParseKey(pem []byte) (*Key, error) {
	block, err := keyfile.Private(pem)
	if err != nil {
		return nil, fmt.Errorf("eyamlkeys: private key: %w", err)
	}

	if block.Type == "OPENSSH PRIVATE KEY" {
		return nil, errors.New("eyamlkeys: the private key is in OpenSSH format, which eyaml cannot read; " +
			"if it is RSA, convert a copy with: ssh-keygen -p -N '' -m PEM -f COPY")
	}

	if keyfile.Encrypted(block) {
		return nil, errors.New("eyamlkeys: the private key is encrypted with a passphrase, which Puppet cannot supply; " +
			"decrypt it with: openssl pkey -in KEY -out private_key.pkcs7.pem")
	}

	signer, err := keyfile.ParseDER(block.Bytes)
	if err != nil {
		return nil, fmt.Errorf("eyamlkeys: private key: %w", err)
	}
	if _, err := usableRSA("private key", signer.Public()); err != nil {
		return nil, err
	}

	return newKey(signer.(*rsa.PrivateKey))
}

func newKey(private *rsa.PrivateKey) (*Key, error) {
	k := &Key{private: func() *rsa.PrivateKey { return private }}
	var err error
	k.certificate, err = k.CertificateWith(CertificateOptions{})
	if err != nil {
		return nil, err
	}
	return k, nil
}

// usableRSA names what is wrong with a public key that eyaml cannot use.
func usableRSA(subject string, public crypto.PublicKey) (*rsa.PublicKey, error) {
	kind := "of another type"
	switch public := public.(type) {
	case *rsa.PublicKey:
		if bits := public.N.BitLen(); bits < minKeyBits || bits > maxKeyBits {
			return nil, fmt.Errorf("eyamlkeys: the %s has %d bits, outside the supported %d to %d; move its values to a new key with eyaml",
				subject, bits, minKeyBits, maxKeyBits)
		}
		return public, nil
	case *ecdsa.PublicKey:
		kind = "ECDSA"
	case ed25519.PublicKey:
		kind = "Ed25519"
	}

	return nil, fmt.Errorf("eyamlkeys: the %s is %s, and eyaml needs RSA; make a new key with GenerateKey or eyaml createkeys", subject, kind)
}

func (k *Key) valid() bool { return k != nil && k.private != nil }

// PrivateKeyPEM returns the key as eyaml writes it, in PKCS #1 form. Store it
// with mode 0600.
func (k *Key) PrivateKeyPEM() []byte {
	if !k.valid() {
		return nil
	}
	return pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(k.private())})
}

// Matches reports whether c holds the public half of k, under any identity.
func (k *Key) Matches(c *Certificate) bool {
	return k.valid() && c.valid() && k.certificate.public.Equal(c.public)
}

// String gives the size and the SHA-256 fingerprint of the public half.
func (k Key) String() string {
	if !k.valid() {
		return "no key"
	}
	return k.certificate.describeKey()
}
