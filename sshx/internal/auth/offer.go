package auth

import (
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
// would fail and not fall back, because a Signer refuses SHA-1.
type keyOffer struct {
	signer    *Signer
	algorithm string
	forced    bool
	// sign is called once the server has accepted the key.
	sign func(SignRequest) (*ssh.Signature, error)
	// onSent, if set, is called when the offer goes out.
	onSent func()

	timesAsked int
}

func (o *keyOffer) PublicKey() ssh.PublicKey {
	o.timesAsked++
	if o.forced && o.timesAsked > 1 {
		return offeredKey{PublicKey: o.signer.public, name: o.signer.wireName(o.algorithm)}
	}
	return offeredKey{PublicKey: o.signer.public, name: o.signer.public.Type(), onSent: o.onSent}
}

func (o *keyOffer) Algorithms() []string { return []string{o.algorithm} }

func (o *keyOffer) Sign(rand io.Reader, data []byte) (*ssh.Signature, error) {
	return o.SignWithAlgorithm(rand, data, o.algorithm)
}

func (o *keyOffer) SignWithAlgorithm(rand io.Reader, data []byte, algorithm string) (*ssh.Signature, error) {
	return o.sign(SignRequest{Rand: rand, Data: data, Algorithm: algorithm})
}

type offeredKey struct {
	ssh.PublicKey
	name   string
	onSent func()
}

func (k offeredKey) Type() string { return k.name }

// Marshal is called only for an offer that goes out.
func (k offeredKey) Marshal() []byte {
	if k.onSent != nil {
		k.onSent()
	}
	return k.PublicKey.Marshal()
}
