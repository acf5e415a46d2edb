package eyamlkeys

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/latchkey/latchkey/eyamlkeys/internal/cms"
)

// Encrypt returns plaintext as a one-line ENC[PKCS7,…] value, under AES-256-CBC.
// Every call gives a different value.
//
// The bytes are encrypted as they are. Puppet removes a final line ending from
// them and interpolates %{…}; [EncryptOptions.Verbatim] prevents both.
func (c *Certificate) Encrypt(plaintext []byte) (string, error) {
	if !c.valid() {
		return "", errNoCertificate
	}
	if len(plaintext) > maxSecret {
		return "", errSecretTooLarge
	}
	der, err := cms.Seal(c.public, c.id, plaintext)
	if err != nil {
		return "", fmt.Errorf("eyamlkeys: encrypting: %w", err)
	}
	return tokenHead + base64.StdEncoding.EncodeToString(der) + "]", nil
}

var errSecretTooLarge = fmt.Errorf("%w: a secret has at most %d MiB", ErrTooLarge, maxSecret>>20)

// EncryptOptions adjust [Certificate.EncryptWith]. The zero value gives
// [Certificate.Encrypt].
type EncryptOptions struct {
	// Existing is the value from an earlier run, if any. It is kept if Key shows
	// that it holds the plaintext, for this certificate's identity alone and under
	// AES-256-CBC. Anything else, readable or not, is replaced.
	Existing string
	// Key is the certificate's private key. Existing needs it.
	Key *Key
	// Block asks for the folded YAML block that eyaml writes, to follow "name: ".
	// It starts with a > line, is indented by two spaces and ends in a newline.
	Block bool
	// Verbatim adjusts the encrypted bytes, where needed, so that a Puppet lookup
	// returns exactly the plaintext. [Key.Decrypt] returns the adjusted bytes.
	Verbatim bool
}

// EncryptWith is Encrypt with options. With Existing and Key, it returns the
// same string for as long as its other arguments stay the same, which keeps a
// Terraform plan empty.
func (c *Certificate) EncryptWith(plaintext []byte, o EncryptOptions) (string, error) {
	switch {
	case !c.valid():
		return "", errNoCertificate
	case len(plaintext) > maxSecret:
		return "", errSecretTooLarge
	case o.Key == nil && o.Existing != "":
		return "", errNoKey
	case o.Key != nil && !o.Key.Matches(c):
		return "", errNotAPair
	}
	if o.Verbatim {
		escaped, err := escapeInterpolation(plaintext)
		if err != nil {
			return "", err
		}
		plaintext = guardLineEnding(escaped, o.Block)
	}
	var token string
	if held, ok := c.holds(o.Existing, o.Key); ok && bytes.Equal(held, plaintext) {
		// Verbatim counts on our own layout, and Puppet misses a token wrapped in a | block.
		if head := strings.TrimSpace(o.Existing)[0]; !o.Verbatim && head != '|' && (head == '>') == o.Block {
			return o.Existing, nil
		}
		m, _ := soleToken(o.Existing) // holds has read it
		token = m.token()
	} else {
		var err error
		if token, err = c.Encrypt(plaintext); err != nil {
			return "", err
		}
	}
	if o.Block {
		return ">\n  " + strings.Join(pieces(token), "\n  ") + "\n", nil
	}
	return token, nil
}

// holds returns the plaintext of a value that needs no renewing for c, whose
// private key is k.
func (c *Certificate) holds(value string, k *Key) ([]byte, bool) {
	e, err := parseValue(value)
	if err != nil || !e.SealedFor(c.id) {
		return nil, false
	}
	plaintext, _, err := k.open(e)
	return plaintext, err == nil
}
