package eyamlkeys

import (
	"crypto/fips140"
	"fmt"

	"github.com/latchkey/latchkey/eyamlkeys/internal/cms"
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
	plaintext, _, err := k.open(e)
	return plaintext, err
}

func (k *Key) open(e *cms.Envelope) ([]byte, cms.ID, error) {
	if !k.valid() {
		return nil, cms.ID{}, errNoKey
	}
	if fips140.Enforced() { // or it would pass for a wrong key
		return nil, cms.ID{}, fmt.Errorf("%w: GODEBUG=fips140=only forbids its RSA PKCS #1 v1.5 padding", ErrUnsupported)
	}
	if plaintext, id, ok := e.Open(k.private()); ok {
		return plaintext, id, nil
	}

	return nil, cms.ID{}, fmt.Errorf("%w: use the private key that it was encrypted for (its certificate has %v)",
		ErrWrongKey, identityOf(e.Recipients()[0]))
}
