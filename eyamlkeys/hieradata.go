package eyamlkeys

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/latchkey/latchkey/eyamlkeys/internal/cms"
	"github.com/latchkey/latchkey/eyamlkeys/internal/yamlsrc"
)

// A hieradata is a document, with every token that is in it.
type hieradata struct {
	source
	roots   []*yaml.Node
	notYAML error
	tokens  []*locatedToken
}

// A locatedToken is a token and its position.
type locatedToken struct {
	Token
	envelope   *cms.Envelope // nil if Err is set, and once it is decrypted
	start, end int           // in the text
	headLength int           // the characters before the payload
	style      yamlsrc.Style

	scalar               *yamlsrc.Scalar // nil outside YAML scalars
	valueStart, valueEnd int             // in the scalar's value
}

// skippable reports whether a document's meaning survives skipping the token.
func (t *locatedToken) skippable() bool {
	notEncrypted := errors.Is(t.Err, errPlaceholder) || errors.Is(t.Err, errDecrypted)
	return t.Place != InValue || notEncrypted || errors.Is(t.Err, errScheme)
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

	locator := yamlsrc.Locate(d.text)
	for _, root := range d.roots {
		if err := d.findInNode(locator, root, nodeContext{place: InValue, isRoot: true}); err != nil {
			return nil, err
		}
	}

	d.findOutsideScalars()

	slices.SortStableFunc(d.tokens, func(a, b *locatedToken) int { return cmp.Compare(a.start, b.start) })
	d.numberLines()

	// Most values stand in the text as they are, and need no memory of their own.
	for _, t := range d.tokens {
		if inText := d.text[t.start:t.end]; inText == t.Value {
			t.Value = inText
		}
	}

	return d, nil
}

func (d *hieradata) numberLines() {
	line := 1
	counted := 0

	for _, t := range d.tokens {
		between := d.text[counted:t.start]
		line += strings.Count(between, "\n") + strings.Count(between, "\r") - strings.Count(between, "\r\n")
		t.Line = line
		counted = t.start
	}
}

// values returns the readable tokens that Puppet decrypts.
func (d *hieradata) values() []*locatedToken {
	return slices.DeleteFunc(slices.Clone(d.tokens), func(t *locatedToken) bool { return t.Err != nil || t.Place != InValue })
}

func (d *hieradata) add(m match, place Place, style yamlsrc.Style) *locatedToken {
	t := &locatedToken{
		Token:      Token{Place: place, Scheme: m.scheme},
		start:      m.start,
		end:        m.end,
		headLength: m.headLength,
		style:      style,
	}

	t.envelope, t.Err = m.envelope()
	if t.Err == nil {
		t.Value = m.token()
		t.Cipher = t.envelope.Cipher()
		for _, id := range t.envelope.Recipients() {
			t.Identities = append(t.Identities, identityOf(id))
		}
	}

	d.tokens = append(d.tokens, t)
	return t
}

// A nodeContext says where a YAML node stands in its document.
type nodeContext struct {
	place  Place
	name   string // the top-level key that it is under
	isRoot bool
}

// findInNode looks at decoded values, as Puppet does, so that no YAML style hides a token.
func (d *hieradata) findInNode(locator *yamlsrc.Locator, n *yaml.Node, at nodeContext) error {
	if n.Kind == yaml.ScalarNode {
		d.findInBinary(locator, n, at)
		return d.findInScalar(locator, n, at)
	}

	name := at.name
	for i, child := range n.Content {
		isKey := n.Kind == yaml.MappingNode && i%2 == 0
		if isKey && at.isRoot {
			name = reportedName(child)
		}

		childAt := nodeContext{place: at.place, name: name}
		if isKey && child.Anchor == "" { // an alias can make a value of a key
			childAt.place = InKey
		}
		if err := d.findInNode(locator, child, childAt); err != nil {
			return err
		}
	}

	return nil
}

// reportedName is empty for a key that is itself a token, and may be a secret.
func reportedName(key *yaml.Node) string {
	if hasToken(key.Value) {
		return ""
	}
	return key.Value
}

var errInBinary = fmt.Errorf("%w: it is inside a !!binary scalar; write it as a string", ErrUnsupported)

func (d *hieradata) findInBinary(locator *yamlsrc.Locator, n *yaml.Node, at nodeContext) {
	if n.Tag != "!!binary" && n.Tag != "!binary" {
		return
	}

	decoded, _ := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(n.Value), ""))
	if strings.Contains(string(decoded), tokenHead) {
		start := locator.Start(n)
		t := d.add(match{start: start, end: start, scheme: pkcs7Scheme, err: errInBinary}, at.place, yamlsrc.Bare)
		t.Name = at.name
	}
}

func (d *hieradata) findInScalar(locator *yamlsrc.Locator, n *yaml.Node, at nodeContext) error {
	if !hasToken(n.Value) {
		return nil
	}

	scalar, ok := locator.Scalar(n)
	if !ok {
		return fmt.Errorf("eyamlkeys: %w", yamlsrc.CannotEdit(n))
	}

	aligner := scalar.Align(d.text)
	for start := range tokenStarts(n.Value) {
		m := scanToken(n.Value, start, yamlsrc.Bare)
		if m.err != nil {
			m.end = start + len(tokenOpen) // or it could overlap the next
		}

		t := d.add(m, at.place, scalar.Style)
		t.Name = at.name
		t.scalar = scalar
		t.valueStart = m.start
		t.valueEnd = m.end
		t.start, t.end = aligner.Span(m.start, m.end)
	}

	return nil
}

// findOutsideScalars adds the tokens in comments or, if the text is not YAML, all tokens.
func (d *hieradata) findOutsideScalars() {
	inScalar := make(map[int]bool, len(d.tokens))
	for _, t := range d.tokens {
		inScalar[t.start] = true
	}

	inCommentLine := false
	scanned := 0
	for start := range tokenStarts(d.text) {
		lineBreak := strings.LastIndexAny(d.text[scanned:start], "\r\n")
		if lineBreak >= 0 || scanned == 0 {
			line := d.text[scanned+lineBreak+1:]
			inCommentLine = strings.HasPrefix(strings.TrimLeft(line, " \t"), "#")
		}

		scanned = start + len(tokenOpen)

		switch {
		case inScalar[start]:
		case d.notYAML == nil || inCommentLine:
			d.add(scanToken(d.text, start, yamlsrc.Comment), InComment, yamlsrc.Comment)
		default:
			d.add(scanToken(d.text, start, yamlsrc.Bare), InValue, yamlsrc.Bare)
		}
	}
}
