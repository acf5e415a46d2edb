package eyamlkeys

import (
	"github.com/latchkey/latchkey/eyamlkeys/internal/cms"
)

// A Token describes one ENC[…] in a document. It holds nothing secret.
type Token struct {
	Line   int    // where it starts, counting from 1
	Name   string // the top-level hiera key that it is under, if any
	Place  Place
	Scheme string // in upper case; "PKCS7" where the token names none

	// These are set for a PKCS7 token that can be read.
	Value      string     // on one line, as [Key.Decrypt] and [Key.CertificateFor] take it
	Cipher     string     // AES-256-CBC, AES-192-CBC, AES-128-CBC, DES-EDE3-CBC or DES-CBC
	Identities []Identity // one for each recipient

	// Err says why the token cannot be read, or why it was skipped.
	Err error
}

// Weak reports whether the token is encrypted with DES or 3DES. [Rotate] renews
// it, also under the same key.
func (t Token) Weak() bool { return cms.Weak(t.Cipher) }

// A Place is the part of a document that a token stands in.
type Place string

// Puppet decrypts only the tokens that are InValue.
const (
	InValue   Place = "value"
	InKey     Place = "key"
	InComment Place = "comment"
)

// Tokens lists, in order, everything in a document that starts with ENC[. It
// needs no key. A token that cannot be read is listed with its Err set, and so
// is a secret that "eyaml edit" left in the clear, as DEC::PKCS7[…]!. Text that
// is not valid YAML is read as [Rotate] describes.
func Tokens(document []byte) ([]Token, error) {
	d, err := readDocument(document)
	if err != nil {
		return nil, err
	}

	var tokens []Token
	for _, t := range d.tokens {
		tokens = append(tokens, t.Token)
	}

	return tokens, nil
}
