package cms

import (
	"crypto/rsa"
	"crypto/x509"

	"github.com/fullsailor/pkcs7"
)

// Open decrypts e, and says for which recipient. It tries them all, since
// different keys often share an ID.
func (e *Envelope) Open(private *rsa.PrivateKey) (plaintext []byte, id ID, ok bool) {
	for _, r := range e.recipients {
		if plaintext, ok := e.openAs(r, private); ok {
			return plaintext, r.id, true
		}
	}
	return nil, ID{}, false
}

// openAs is the guard around pkcs7, which panics, prints or recurses without
// bound on input that it does not expect. It sees only DER that we wrote.
func (e *Envelope) openAs(r recipient, private *rsa.PrivateKey) (plaintext []byte, ok bool) {
	if len(r.wrappedKey) > private.Size() {
		return nil, false
	}
	// pkcs7 slices out of range when the last byte exceeds the length, which
	// cannot be known before decrypting.
	defer func() {
		if recover() != nil {
			plaintext = nil
			ok = false
		}
	}()

	label := e.cipher
	if label == aes192 {
		label = aes256 // pkcs7 lacks the name, but picks the AES variant by key length
	}

	r.id = Unnamed(r.id.Serial)
	der, err := marshalEnvelope(r, label, e.iv, e.ciphertext)
	if err != nil {
		return nil, false
	}

	parsed, err := pkcs7.Parse(der)
	if err != nil {
		return nil, false
	}

	plaintext, err = parsed.Decrypt(&x509.Certificate{RawIssuer: r.id.Issuer.FullBytes, SerialNumber: r.id.Serial}, private)
	// pkcs7 accepts padding of no bytes, or of more than a block.
	if padding := len(e.ciphertext) - len(plaintext); err != nil || padding < 1 || padding > e.cipher.blockSize {
		return nil, false
	}

	return plaintext, true
}
