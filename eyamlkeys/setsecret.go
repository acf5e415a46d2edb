package eyamlkeys

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// SetOptions name the keys for [SetSecret]. At least one must be set.
type SetOptions struct {
	// To is the certificate to encrypt for. If nil, it is derived from Key, with
	// the identity of the first value in the document that Key opens, or else
	// that of [Key.Certificate].
	To *Certificate
	// Key is the private key. With it, a value that already holds the secret for
	// To stays as it is. Without it, every call changes the document.
	Key *Key
}

// SetSecret returns document with secret encrypted under the top-level hiera key
// name, which it adds if needed. The document may be empty. Every other byte
// stays, and name is taken as it is, dots included. It refuses to replace a list
// or a mapping. If the value has an anchor, its aliases get the secret too.
//
// A Puppet lookup returns exactly secret: one that ends in a newline is written
// as a block, and %{ is escaped as for [EncryptOptions.Verbatim]. For the same
// reason UTF-16 becomes UTF-8, and a byte order mark that would make Puppet
// misread the file is dropped.
func SetSecret(document []byte, name string, secret []byte, o SetOptions) (out []byte, changed bool, err error) {
	switch {
	case name == "" || !utf8.ValidString(name) || len(strconv.Quote(name)) > 1000: // YAML's limit is 1,024
		return nil, false, errors.New("eyamlkeys: the hiera key must be UTF-8 text of 1 to about 1,000 bytes")
	case len(secret) > maxSecret:
		return nil, false, errSecretTooLarge
	case o.To == nil && !o.Key.valid(), o.To != nil && !o.To.valid():
		return nil, false, errNoCertificate
	case o.To != nil && o.Key != nil && !o.Key.Matches(o.To):
		return nil, false, errNotAPair
	}
	escaped, err := escapeInterpolation(secret)
	if err != nil {
		return nil, false, err
	}
	d, err := readDocument(document)
	if err != nil {
		return nil, false, err
	}
	if d.notYAML != nil {
		return nil, false, d.notYAML
	}
	e, err := d.entry(name)
	if err != nil {
		return nil, false, err
	}
	if o.To == nil {
		// A file keeps to one identity, which eyaml up to 4.0 needs.
		o.To = cmp.Or(d.certificate(o.Key), o.Key.Certificate())
	}
	if o.Key != nil && e.value != nil && delivers(e.value, escaped, o) {
		out = d.encodeForPuppet(d.text)
		return out, !bytes.Equal(out, document), nil
	}

	forms := []bool{false}
	if !e.flow && (bytes.HasSuffix(secret, []byte("\n")) || e.value != nil && e.value.Style&blockStyles != 0) {
		forms = []bool{true, false} // a block could swallow an indented comment below it
	}
	for _, block := range forms {
		token, err := o.To.Encrypt(guardLineEnding(escaped, block))
		if err != nil {
			return nil, false, err
		}
		if text, ok := e.write(token, block); ok {
			if out = d.encodeForPuppet(text); len(out) > maxText {
				return nil, false, fmt.Errorf("%w: the document would pass %d MiB", ErrTooLarge, maxText>>20)
			}
			return out, true, nil
		}
	}
	if e.value != nil {
		return nil, false, errCannotEdit(e.value)
	}
	return nil, false, errors.New("eyamlkeys: a key cannot be added safely to this layout; write the top level as name: value lines")
}

// puppetToken is a scalar that is one token, spelled so that Puppet sees it.
var puppetToken = regexp.MustCompile(`^ENC\[(\w+,)?[A-Za-z0-9+/= ]+\]\n?$`)

// delivers reports whether n needs no change for Puppet to interpolate escaped.
func delivers(n *yaml.Node, escaped []byte, o SetOptions) bool {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if !puppetToken.MatchString(n.Value) {
		return false
	}
	held, ok := o.To.holds(n.Value, o.Key)
	_, after, _ := strings.Cut(n.Value, "]")
	return ok && chomp(string(held)+after) == string(escaped)
}
