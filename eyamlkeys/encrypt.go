package eyamlkeys

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/latchkey/latchkey/eyamlkeys/internal/cms"
)

// Encrypt returns plaintext as a one-line ENC[PKCS7,…] value, under AES-256-CBC.
// Every call gives a different value.
//
// Puppet removes a final line ending from a secret and interpolates %{…} in it.
// Encrypt refuses a plaintext that a lookup would alter in this way. For one of
// those, call [Certificate.EncryptWith] with Verbatim or Raw.
func (c *Certificate) Encrypt(plaintext []byte) (string, error) {
	return c.EncryptWith(plaintext, EncryptOptions{})
}

// seal encrypts the bytes as they are.
func (c *Certificate) seal(plaintext []byte) (string, error) {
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
	// Raw encrypts the bytes as given, as "eyaml encrypt" does, even if a lookup
	// would alter them. Use it for a secret that Puppet should interpolate.
	Raw bool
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

	plaintext, err := o.bytesToEncrypt(plaintext)
	if err != nil {
		return "", err
	}

	token, err := c.reuseOrSeal(plaintext, o)
	if err != nil {
		return "", err
	}

	if o.keepsLayout(token, plaintext) {
		return o.Existing, nil
	}
	if o.Block {
		return ">\n  " + strings.Join(wrapToken(token), "\n  ") + "\n", nil
	}

	return token, nil
}

func (o EncryptOptions) bytesToEncrypt(plaintext []byte) ([]byte, error) {
	if o.Raw && o.Verbatim {
		return nil, errors.New("eyamlkeys: Raw and Verbatim contradict each other; set one")
	}
	if o.Raw {
		return plaintext, nil
	}

	escaped, err := escapeInterpolation(plaintext)
	if err != nil {
		return nil, err
	}

	guarded := guardLineEnding(escaped, o.Block)

	const remedy = "set EncryptOptions.Verbatim for a lookup to return the secret as given, or Raw to encrypt these very bytes"
	switch {
	case o.Verbatim:
		return guarded, nil
	case len(escaped) != len(plaintext):
		return nil, errors.New("eyamlkeys: Puppet would interpolate the %{…} in the secret; " + remedy)
	case len(guarded) != len(plaintext):
		return nil, errors.New("eyamlkeys: Puppet would remove the secret's final line ending; " + remedy)
	}

	return plaintext, nil
}

// reuseOrSeal returns the token of o.Existing if that holds plaintext, or a new one.
func (c *Certificate) reuseOrSeal(plaintext []byte, o EncryptOptions) (string, error) {
	held, ok := c.holds(o.Existing, o.Key)
	if !ok || !bytes.Equal(held, plaintext) {
		return c.seal(plaintext)
	}

	existing, err := soleToken(o.Existing)
	return existing.token(), err
}

// keepsLayout reports whether o.Existing is token, in a layout that can stay.
func (o EncryptOptions) keepsLayout(token string, plaintext []byte) bool {
	existing, err := soleToken(o.Existing)
	if err != nil || existing.token() != token {
		return false
	}

	// The layout decides which line ending Puppet removes.
	needsOurLayout := o.Verbatim || !o.Raw && bytes.HasSuffix(plaintext, []byte("\n"))

	// Puppet misses a token that is wrapped in a | block.
	header := strings.TrimSpace(o.Existing)[0]
	return !needsOurLayout && header != '|' && (header == '>') == o.Block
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
