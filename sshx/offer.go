package sshx

import (
	"context"
	"io"

	"golang.org/x/crypto/ssh"
)

// A keyOffer puts one key to the server under one algorithm, once.
//
// x/crypto sends it only if the server's server-sig-algs lists that algorithm.
// Otherwise it falls back to the name of the key's type, which for RSA means
// SHA-1. A forced offer therefore gives the algorithm as its type, so that the
// fallback lands on SHA-2.
//
// This leans on x/crypto asking for the key twice: first to send it and check
// the server's echo, where the true type admits servers that echo ssh-rsa, and
// then to pick the algorithm. Tests hold that order. Were it to change, logins
// would fail and not fall back, because signChecked refuses SHA-1.
type keyOffer struct {
	ctx       context.Context
	signer    *Signer
	algorithm string
	forced    bool

	asked   int
	sent    func()      // optional
	signing func(error) // optional: the server accepted the key, and this is how signing went
}

func (o *keyOffer) PublicKey() ssh.PublicKey {
	o.asked++
	if o.forced && o.asked > 1 {
		return offeredKey{PublicKey: o.signer.public, name: o.wireName()}
	}
	return offeredKey{o.signer.public, o.signer.public.Type(), o.sent}
}

func (o *keyOffer) wireName() string {
	switch {
	case !o.signer.isRSA():
		return o.signer.public.Type()
	case isCertAlgorithm(o.signer.public.Type()):
		return o.algorithm + certSuffix
	}
	return o.algorithm
}

func (o *keyOffer) Algorithms() []string { return []string{o.algorithm} }

func (o *keyOffer) Sign(rand io.Reader, data []byte) (*ssh.Signature, error) {
	return o.SignWithAlgorithm(rand, data, o.algorithm)
}

func (o *keyOffer) SignWithAlgorithm(rand io.Reader, data []byte, algorithm string) (*ssh.Signature, error) {
	signature, err := o.signer.signChecked(o.ctx, rand, data, algorithm)
	if o.signing != nil {
		o.signing(err)
	}
	return signature, err
}

type offeredKey struct {
	ssh.PublicKey
	name string
	sent func()
}

func (k offeredKey) Type() string { return k.name }

// Marshal is called only for an offer that goes out.
func (k offeredKey) Marshal() []byte {
	if k.sent != nil {
		k.sent()
	}
	return k.PublicKey.Marshal()
}
