package sshx

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/pem"
	"errors"

	"golang.org/x/crypto/ssh"
)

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
		return nil, nil, prefixed(err)
	}
	block, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		return nil, nil, prefixed(err)
	}
	privateKey = pem.EncodeToMemory(block)
	signer, err = ParseSigner(privateKey, nil)
	return signer, privateKey, err
}
