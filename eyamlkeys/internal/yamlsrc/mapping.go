package yamlsrc

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A Mapping is the top level of the first YAML document, the only one that
// Puppet reads.
type Mapping struct {
	text    string
	roots   []*yaml.Node // the first is the mapping
	flow    bool         // it is written in braces
	indent  string       // of its keys
	newline string

	values map[string]int // the index in the mapping's content
	again  map[string]int // the line that sets a name once more
	merged map[string]bool
}

// Top is the mapping of a parsed text. An empty text has an empty one.
func Top(text string, roots []*yaml.Node) (*Mapping, error) {
	if len(roots) == 0 {
		roots = []*yaml.Node{{Tag: "!!null"}}
	}
	root := roots[0]
	if root.Tag == "!!null" && root.Value == "" {
		root.Kind, root.Tag = yaml.MappingNode, "!!map"
	}
	if root.Kind != yaml.MappingNode {
		return nil, errors.New("the document is not hieradata: its top level must be a mapping of keys to values")
	}
	m := &Mapping{text: text, roots: roots, flow: root.Style&yaml.FlowStyle != 0, newline: "\n"}
	if strings.HasPrefix(text[LineEnd(text, 0):], "\r\n") {
		m.newline = "\r\n"
	}
	if len(root.Content) > 0 {
		m.indent = strings.Repeat(" ", root.Content[0].Column-1)
	}
	m.index(root.Content)
	return m, nil
}

// index goes from the last key to the first. Ruby lets a later << override an
// earlier key, against the YAML rule.
func (m *Mapping) index(content []*yaml.Node) {
	m.values, m.again, m.merged = map[string]int{}, map[string]int{}, map[string]bool{}
	later, seen := map[string]int{}, map[*yaml.Node]bool{}
	for i := len(content) - 2; i >= 0; i -= 2 {
		key := content[i]
		if name, ok := nameOf(key); ok {
			m.values[name], m.again[name], later[name] = i+1, later[name], key.Line
		}
		if key.Tag == "!!merge" {
			supplied(content[i+1], seen, func(name string) { m.merged[name], later[name] = true, key.Line })
		}
	}
}

// nameOf knows that Puppet turns a Ruby symbol, :name, into a string.
func nameOf(key *yaml.Node) (string, bool) {
	key = cmp.Or(key.Alias, key)
	if key.Style == 0 && strings.HasPrefix(key.Value, ":") {
		return key.Value[1:], true
	}
	return key.Value, key.Kind == yaml.ScalarNode && (key.Tag == "!!str" || key.Tag == "!!merge" || key.Style&yaml.TaggedStyle != 0)
}

// supplied yields the names that merging n with << brings in.
func supplied(n *yaml.Node, seen map[*yaml.Node]bool, yield func(name string)) {
	if n = cmp.Or(n.Alias, n); seen[n] {
		return
	}
	seen[n] = true
	if n.Kind != yaml.MappingNode {
		for _, item := range n.Content {
			supplied(item, seen, yield)
		}
		return
	}
	for pair := range slices.Chunk(n.Content, 2) {
		if name, ok := nameOf(pair[0]); ok {
			yield(name)
		}
		if pair[0].Tag == "!!merge" {
			supplied(pair[1], seen, yield)
		}
	}
}

// Value is the scalar or alias under name, or nil if there is no such key. It
// fails where setting the name would lose something, or have no effect.
func (m *Mapping) Value(name string) (*yaml.Node, error) {
	value := m.value(name)
	switch {
	case value == nil:
		return nil, nil
	case m.again[name] != 0:
		return nil, fmt.Errorf("the hiera key is set on line %d and again on line %d; remove one", value.Line, m.again[name])
	case cmp.Or(value.Alias, value).Kind != yaml.ScalarNode:
		return nil, fmt.Errorf("line %d: the hiera key holds a list or mapping, which a secret would overwrite; remove it first", value.Line)
	}
	return value, nil
}

func (m *Mapping) value(name string) *yaml.Node {
	if i, ok := m.values[name]; ok {
		return m.roots[0].Content[i]
	}
	return nil
}
