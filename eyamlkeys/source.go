package eyamlkeys

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/latchkey/latchkey/internal/text"
)

// A source is a document's text. Changes are spliced into it, as writing YAML
// back out would lose its layout.
type source struct {
	text     string
	encoding encoding.Encoding // nil without a byte order mark
}

var byteOrderMarks = map[string]encoding.Encoding{
	"\xef\xbb\xbf": unicode.UTF8BOM,
	"\xff\xfe":     unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
	"\xfe\xff":     unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
}

func readSource(document []byte) (source, error) {
	if len(document) > maxText {
		return source{}, fmt.Errorf("%w: a document has at most %d MiB", ErrTooLarge, maxText>>20)
	}
	var s source
	decoded := document
	for mark, e := range byteOrderMarks {
		if bytes.HasPrefix(document, []byte(mark)) {
			s.encoding, decoded = e, text.Decode(document)
		}
	}
	indicators := 0
	for _, c := range []byte(",:-?[{") {
		indicators += bytes.Count(decoded, []byte{c})
	}
	// Parsing takes some hundred bytes a node.
	if indicators > maxIndicators {
		return source{}, fmt.Errorf("%w: a document has at most %d of the characters , : - ? [ {", ErrTooLarge, maxIndicators)
	}
	s.text = string(decoded)
	// Tokens could hide in such a file, and rewriting it could lose bytes.
	if strings.Contains(s.text, "\x00") || s.encoding != nil && !bytes.Equal(s.encode(decoded), document) {
		return source{}, errors.New("eyamlkeys: the document is binary, or its encoding is damaged or unmarked; save it as UTF-8")
	}
	return s, nil
}

// encode returns text in the encoding that the source came in.
func (s source) encode(text []byte) []byte {
	if s.encoding == nil {
		return text
	}
	out, _ := s.encoding.NewEncoder().Bytes(text) // Unicode encoders never fail
	return out
}

// An edit replaces text[start:end].
type edit struct {
	start, end int
	text       string
}

// splice applies edits that do not overlap. An insertion goes before a
// replacement that starts at the same place.
func splice(text string, edits ...edit) []byte {
	slices.SortStableFunc(edits, func(a, b edit) int { return cmp.Or(a.start-b.start, a.end-b.end) })
	size := len(text)
	for _, e := range edits {
		size += len(e.text) - (e.end - e.start)
	}
	out, done := make([]byte, 0, size), 0
	for _, e := range edits {
		out, done = append(append(out, text[done:e.start]...), e.text...), e.end
	}
	return append(out, text[done:]...)
}

// parseYAML returns the root of each YAML document in text.
func parseYAML(text string) ([]*yaml.Node, error) {
	roots, err := decodeYAML(text)
	if err == nil || !strings.Contains(text, `\/`) {
		return roots, err
	}
	// JSON and Ruby have the escape \/, which this parser lacks. Two stand-ins of
	// its length keep every position, and give values that differ only at the slash.
	roots, err = decodeYAML(strings.ReplaceAll(text, `\/`, `\a`))
	if err != nil {
		return nil, err
	}
	others, err := decodeYAML(strings.ReplaceAll(text, `\/`, `\b`))
	restoreSlashes(roots, others)
	return roots, err
}

func restoreSlashes(nodes, others []*yaml.Node) {
	for i := range min(len(nodes), len(others)) {
		value, other := []byte(nodes[i].Value), others[i].Value
		for j := range min(len(value), len(other)) {
			if value[j] != other[j] {
				value[j] = '/'
			}
		}
		nodes[i].Value = string(value)
		restoreSlashes(nodes[i].Content, others[i].Content)
	}
}

func decodeYAML(text string) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return roots, nil
		}
		if err != nil {
			cause := strings.TrimPrefix(err.Error(), "yaml: ")
			// The message would quote the name, which may be an unquoted password.
			if before, _, found := strings.Cut(cause, "unknown anchor"); found {
				cause = before + "a value that starts with * names no anchor; quote it"
			}
			return nil, errors.New("eyamlkeys: the document is not valid YAML: " + cause)
		}
		roots = append(roots, document.Content...)
	}
}

// means reports whether text parses to the given trees. It is the last check on
// an edit, as YAML lets one line change the meaning of its neighbours.
func means(text string, want []*yaml.Node) bool {
	got, err := parseYAML(text)
	return err == nil && slices.EqualFunc(got, want, sameTree)
}

func sameTree(a, b *yaml.Node) bool {
	return a.Kind == b.Kind && a.Tag == b.Tag && a.Value == b.Value && a.Anchor == b.Anchor &&
		slices.EqualFunc(a.Content, b.Content, sameTree)
}
