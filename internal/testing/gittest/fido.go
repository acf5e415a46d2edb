package gittest

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"io"
	"slices"

	"golang.org/x/crypto/ssh"
)

// FIDOKinds are the types of key that [NewFIDOSigner] makes.
var FIDOKinds = []string{ssh.KeyAlgoSKED25519, ssh.KeyAlgoSKECDSA256}

const fidoApplication = "ssh:test"

type fidoSigner struct {
	key     ssh.Signer
	kind    string
	touched bool
}

// NewFIDOSigner plays a security key in software.
func NewFIDOSigner(kind string, touched bool) ssh.Signer {
	var private any = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	if kind == ssh.KeyAlgoSKECDSA256 {
		private = must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	}

	return fidoSigner{key: must(ssh.NewSignerFromKey(private)), kind: kind, touched: touched}
}

func (s fidoSigner) PublicKey() ssh.PublicKey {
	plain := s.key.PublicKey()
	fields := plain.Marshal()[4+len(plain.Type()):]
	encode := func(text string) []byte { return ssh.Marshal(struct{ Text string }{text}) }

	return must(ssh.ParsePublicKey(slices.Concat(encode(s.kind), fields, encode(fidoApplication))))
}

func (s fidoSigner) Sign(random io.Reader, data []byte) (*ssh.Signature, error) {
	flagsAndCounter := []byte{0, 0, 0, 0, 7}
	if s.touched {
		flagsAndCounter[0] = 1
	}

	application := sha256.Sum256([]byte(fidoApplication))
	message := sha256.Sum256(data)
	signature := must(s.key.Sign(random, slices.Concat(application[:], flagsAndCounter, message[:])))

	return &ssh.Signature{Format: s.kind, Blob: signature.Blob, Rest: flagsAndCounter}, nil
}
