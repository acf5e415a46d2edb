package eyamlkeys

import (
	"crypto/fips140"
	"crypto/rsa"
	"crypto/x509"
	"fmt"

	"github.com/fullsailor/pkcs7"
)

// Decrypt opens one ENC[…] value, whatever issuer and serial it names, and
// returns exactly the bytes that were encrypted. The value may be quoted, or be
// a YAML block with its > line. For text with several tokens, see
// [DecryptDocument].
//
// Success does not prove that the value is unaltered, and failure leaks
// information: never let untrusted callers choose the value.
func (k *Key) Decrypt(value string) ([]byte, error) {
	e, err := parseValue(value)
	if err != nil {
		return nil, err
	}
	plaintext, _, err := e.open(k)
	return plaintext, err
}

// open tries every recipient, since different keys often share an identity.
func (e *envelope) open(k *Key) ([]byte, issuerAndSerial, error) {
	if !k.valid() {
		return nil, issuerAndSerial{}, errNoKey
	}
	if fips140.Enforced() { // or it would pass for a wrong key
		return nil, issuerAndSerial{}, fmt.Errorf("%w: GODEBUG=fips140=only forbids its RSA PKCS #1 v1.5 padding", ErrUnsupported)
	}
	for _, r := range e.recipients {
		if plaintext, ok := e.openAs(r, k.private()); ok {
			return plaintext, r.id, nil
		}
	}
	return nil, issuerAndSerial{}, fmt.Errorf("%w: use the private key that it was encrypted for (its certificate has %v)",
		ErrWrongKey, e.recipients[0].id.identity())
}

// openAs is the guard around pkcs7, which panics, prints or recurses without
// bound on input that it does not expect. It sees only DER that we wrote.
func (e *envelope) openAs(r recipient, private *rsa.PrivateKey) (plaintext []byte, ok bool) {
	if len(r.wrappedKey) > private.Size() {
		return nil, false
	}
	// pkcs7 slices out of range when the last byte exceeds the length, which
	// cannot be known before decrypting.
	defer func() {
		if recover() != nil {
			plaintext, ok = nil, false
		}
	}()
	label := e.cipher
	if label == aes192 {
		label = aes256 // pkcs7 lacks the name, but picks the AES variant by key length
	}
	r.id.Issuer = emptyIssuer
	der, err := marshalEnvelope(r, label, e.iv, e.ciphertext)
	if err != nil {
		return nil, false
	}
	parsed, err := pkcs7.Parse(der)
	if err != nil {
		return nil, false
	}
	plaintext, err = parsed.Decrypt(&x509.Certificate{RawIssuer: emptyIssuer.FullBytes, SerialNumber: r.id.Serial}, private)
	// pkcs7 accepts padding of no bytes, or of more than a block.
	if padding := len(e.ciphertext) - len(plaintext); err != nil || padding < 1 || padding > e.cipher.blockSize {
		return nil, false
	}
	return plaintext, true
}
