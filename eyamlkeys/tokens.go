package eyamlkeys

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/latchkey/latchkey/eyamlkeys/internal/cms"
	"github.com/latchkey/latchkey/eyamlkeys/internal/yamlsrc"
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
	for _, f := range d.found {
		tokens = append(tokens, f.Token)
	}

	return tokens, nil
}

// A found is a token and its position.
type found struct {
	Token
	envelope   *cms.Envelope // nil if Err is set, and once opened
	start, end int           // in the text
	head       int
	style      yamlsrc.Style
	scalar     *yamlsrc.Scalar // nil outside YAML scalars
	from, to   int             // in the scalar's value
}

// optional reports whether a document's meaning survives skipping the token.
func (f *found) optional() bool {
	notEncrypted := errors.Is(f.Err, errPlaceholder) || errors.Is(f.Err, errDecrypted)
	return f.Place != InValue || notEncrypted || errors.Is(f.Err, errScheme)
}

type hieradata struct {
	source
	roots   []*yaml.Node
	notYAML error
	found   []*found
}

func readDocument(document []byte) (*hieradata, error) {
	src, err := readSource(document)
	if err != nil {
		return nil, err
	}

	d := &hieradata{source: src}
	d.roots, err = yamlsrc.Parse(d.text)
	if err != nil {
		d.notYAML = fmt.Errorf("eyamlkeys: %w", err)
	}

	at := yamlsrc.Locate(d.text)
	for _, root := range d.roots {
		if err := d.findInNode(at, root, InValue, "", true); err != nil {
			return nil, err
		}
	}

	d.findElsewhere()
	slices.SortStableFunc(d.found, func(a, b *found) int { return cmp.Compare(a.start, b.start) })
	line := 1
	counted := 0
	for _, f := range d.found {
		between := d.text[counted:f.start]
		line += strings.Count(between, "\n") + strings.Count(between, "\r") - strings.Count(between, "\r\n")
		f.Line = line
		counted = f.start
		if spelled := d.text[f.start:f.end]; spelled == f.Value {
			f.Value = spelled // the same string, without its own memory
		}
	}

	return d, nil
}

// values is the readable tokens that Puppet decrypts.
func (d *hieradata) values() []*found {
	return slices.DeleteFunc(slices.Clone(d.found), func(f *found) bool { return f.Err != nil || f.Place != InValue })
}

// tokenStarts yields the offset of each ENC[ and each DEC::SCHEME[ in s.
func tokenStarts(s string) iter.Seq[int] {
	return func(yield func(int) bool) {
		for from := 0; ; {
			i := strings.IndexByte(s[from:], '[')
			if i < 0 {
				return
			}

			upToBracket := s[from : from+i+1]

			if start := openingIn(upToBracket); start >= 0 && !yield(from+start) {
				return
			}

			from += len(upToBracket)
		}
	}
}

// openingIn returns where the token opening that s ends with starts, or -1.
func openingIn(s string) int {
	if strings.HasSuffix(s, tokenOpen) {
		return len(s) - len(tokenOpen)
	}

	start := strings.LastIndex(s, "DEC")
	if start < 0 || !decryptedOpen.MatchString(s[start:]) {
		return -1
	}

	return start
}

func hasToken(s string) bool {
	for range tokenStarts(s) {
		return true
	}
	return false
}

func (d *hieradata) add(m match, place Place, in yamlsrc.Style) *found {
	f := &found{Token: Token{Place: place, Scheme: m.scheme}, start: m.start, end: m.end, head: m.head, style: in}
	f.envelope, f.Err = m.envelope()
	if f.Err == nil {
		f.Value = m.token()
		f.Cipher = f.envelope.Cipher()
		for _, id := range f.envelope.Recipients() {
			f.Identities = append(f.Identities, identityOf(id))
		}
	}

	d.found = append(d.found, f)
	return f
}

// findInNode looks at decoded values, as Puppet does, so that no way of spelling
// a token hides it.
func (d *hieradata) findInNode(at *yamlsrc.Locator, n *yaml.Node, place Place, name string, root bool) error {
	for i, child := range n.Content {
		place := place
		if n.Kind == yaml.MappingNode && i%2 == 0 {
			// An alias can make a value of a key.
			if child.Anchor == "" {
				place = InKey
			}
			if root {
				name = child.Value
				if hasToken(name) {
					name = ""
				}
			}
		}

		if err := d.findInNode(at, child, place, name, false); err != nil {
			return err
		}
	}

	if n.Kind != yaml.ScalarNode {
		return nil
	}

	if n.Tag == "!!binary" || n.Tag == "!binary" {
		decoded, _ := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(n.Value), ""))
		if strings.Contains(string(decoded), tokenHead) {
			start := at.Start(n)
			err := fmt.Errorf("%w: it is inside a !!binary scalar; write it as a string", ErrUnsupported)
			d.add(match{start: start, end: start, scheme: pkcs7Scheme, err: err}, place, yamlsrc.Bare).Name = name
		}
	}

	if !hasToken(n.Value) {
		return nil
	}

	s, ok := at.Scalar(n)
	if !ok {
		return fmt.Errorf("eyamlkeys: %w", yamlsrc.CannotEdit(n))
	}

	a := s.Align(d.text)
	for start := range tokenStarts(n.Value) {
		m := scanToken(n.Value, start, yamlsrc.Bare)
		if m.err != nil {
			m.end = start + len(tokenOpen) // or it could overlap the next
		}

		f := d.add(m, place, s.Style)
		f.Name = name
		f.scalar = s
		f.from = m.start
		f.to = m.end
		f.start, f.end = a.Span(m.start, m.end)
	}

	return nil
}

// findElsewhere adds the tokens outside scalars: in YAML, those in comments.
func (d *hieradata) findElsewhere() {
	inScalar := make(map[int]bool, len(d.found))
	for _, f := range d.found {
		inScalar[f.start] = true
	}

	commented := false
	previous := 0
	for start := range tokenStarts(d.text) {
		if i := strings.LastIndexAny(d.text[previous:start], "\r\n"); i >= 0 || previous == 0 {
			commented = strings.HasPrefix(strings.TrimLeft(d.text[previous+i+1:], " \t"), "#")
		}

		previous = start + len(tokenOpen)
		switch {
		case inScalar[start]:
		case d.notYAML == nil || commented:
			d.add(scanToken(d.text, start, yamlsrc.Comment), InComment, yamlsrc.Comment)
		default:
			d.add(scanToken(d.text, start, yamlsrc.Bare), InValue, yamlsrc.Bare)
		}
	}
}
