// Package yamlsrc finds where YAML values lie in a file's text, and changes them
// there. Writing a parsed tree back out would lose the file's layout.
//
// [Parse] reads the text as Ruby does. A [Locator] gives each [Scalar] its place,
// [Splice] applies edits, and [ParsesTo] checks the result. A [Document] does all of
// that for values that are named by a [Path].
package yamlsrc

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// An Edit replaces text[Start:End] with Text.
type Edit struct {
	Start, End int
	Text       string
}

// Splice applies edits that do not overlap. An insertion goes before a
// replacement that starts at the same place.
func Splice(text string, edits ...Edit) []byte {
	slices.SortStableFunc(edits, func(a, b Edit) int { return cmp.Or(a.Start-b.Start, a.End-b.End) })
	size := len(text)
	for _, e := range edits {
		size += len(e.Text) - (e.End - e.Start)
	}

	out := make([]byte, 0, size)
	done := 0
	for _, e := range edits {
		out = append(append(out, text[done:e.Start]...), e.Text...)
		done = e.End
	}

	return append(out, text[done:]...)
}

// Parse returns the root of each YAML document in text.
func Parse(text string) ([]*yaml.Node, error) {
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
		value := []byte(nodes[i].Value)
		other := others[i].Value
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
			return nil, errors.New("the document is not valid YAML: " + cause)
		}

		roots = append(roots, document.Content...)
	}
}

// ParsesTo reports whether text parses to the given trees. It is the last check on
// an edit, as YAML lets one line change the meaning of its neighbours.
func ParsesTo(text string, want []*yaml.Node) bool {
	got, err := Parse(text)
	return err == nil && slices.EqualFunc(got, want, sameTree)
}

func sameTree(a, b *yaml.Node) bool {
	return sameNode(a, b) && slices.EqualFunc(a.Content, b.Content, sameTree)
}

func sameNode(a, b *yaml.Node) bool {
	return a.Kind == b.Kind && a.Tag == b.Tag && a.Value == b.Value && a.Anchor == b.Anchor
}
