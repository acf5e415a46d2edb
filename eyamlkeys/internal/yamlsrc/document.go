package yamlsrc

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A Document is the first YAML document of a file, the only one that Puppet
// reads. It is not safe for concurrent use.
type Document struct {
	text    string
	roots   []*yaml.Node // the first is the top-level mapping
	newline string
	indexes map[*yaml.Node]*keyIndex
}

// NewDocument takes a text and what [Parse] made of it. An empty text is an
// empty mapping.
func NewDocument(text string, roots []*yaml.Node) (*Document, error) {
	if len(roots) == 0 {
		roots = []*yaml.Node{{Tag: "!!null"}}
	}

	root := roots[0]
	if root.Tag == "!!null" && root.Value == "" {
		root.Kind = yaml.MappingNode
		root.Tag = "!!map"
	}

	if root.Kind != yaml.MappingNode {
		return nil, errors.New("the document is not hieradata: its top level must be a mapping of keys to values")
	}

	d := &Document{text: text, roots: roots, newline: "\n", indexes: map[*yaml.Node]*keyIndex{}}
	if strings.HasPrefix(text[LineEnd(text, 0):], "\r\n") {
		d.newline = "\r\n"
	}

	return d, nil
}

func (d *Document) index(mapping *yaml.Node) *keyIndex {
	if d.indexes[mapping] == nil {
		d.indexes[mapping] = indexKeys(mapping)
	}
	return d.indexes[mapping]
}

// A target is where a path ends in the document.
type target struct {
	parent  *yaml.Node // the last mapping or list on the path that exists
	value   *yaml.Node // the scalar or alias to replace; nil if parent needs a new key
	missing Path       // the keys to create, in parent or in place of a null value
	flow    bool       // parent is inside brackets or braces
}

// Value returns the scalar or alias at path, or nil if there is none yet. It
// fails where setting the path would lose something, or have no effect.
func (d *Document) Value(path Path) (*yaml.Node, error) {
	t, err := d.resolve(path)
	if err != nil || len(t.missing) > 0 {
		return nil, err
	}
	return t.value, nil
}

func (d *Document) resolve(path Path) (target, error) {
	t := target{parent: d.roots[0]}

	// Puppet would serve the nested value, and leave the other one in the file.
	if line := d.dottedKeyLine(t.parent, path, len(path)); line > 0 {
		return target{}, dottedKeyError(line)
	}

	for {
		t.flow = t.flow || isFlow(t.parent)
		value, err := d.child(t.parent, path)
		if err != nil {
			return target{}, err
		}

		if value == nil {
			t.missing = path
			return t, checkCreatable(path[1:])
		}

		t.value = value
		path = path[1:]
		isScalar := resolveAlias(value).Kind == yaml.ScalarNode

		switch {
		case len(path) == 0 && isScalar:
			return t, nil
		case len(path) == 0:
			return target{}, collectionError(value)
		case value.Kind == yaml.AliasNode:
			return target{}, fmt.Errorf("line %d: the hiera key leads through an alias, so other keys would get the secret too; "+
				"set it where the anchor is, or write the alias out", value.Line)
		case isNull(value):
			t.missing = path
			return t, checkCreatable(path)
		case isScalar:
			return target{}, fmt.Errorf("line %d: the hiera key leads through a value that is not a mapping or a list; remove that value first", value.Line)
		}

		t.parent = value
		t.value = nil
	}
}

// child returns the value of path's first segment, or nil if it can be added.
func (d *Document) child(parent *yaml.Node, path Path) (*yaml.Node, error) {
	key := path[0].Key
	if parent.Kind == yaml.SequenceNode {
		return listItem(parent, key)
	}

	index := d.index(parent)
	if value := index.values[key]; value != nil {
		if line := index.redefined[key]; line != 0 {
			return nil, fmt.Errorf("the hiera key is set on line %d and again on line %d; remove one", value.Line, line)
		}
		return value, nil
	}

	if merged := index.merged[key]; merged != nil {
		if len(path) > 1 || resolveAlias(merged).Kind != yaml.ScalarNode {
			return nil, fmt.Errorf("line %d: << brings in a value that the hiera key would hide; set the secret there, or write the value out", merged.Line)
		}
		return nil, nil
	}

	if other := index.values[Key{Name: key.Name}]; other != nil {
		return nil, fmt.Errorf("line %d: the key there is a string, and Puppet reads digits as a number; quote that segment of the hiera key", other.Line)
	}

	for length := 2; length <= len(path); length++ {
		if line := d.dottedKeyLine(parent, path, length); line > 0 {
			return nil, dottedKeyError(line)
		}
	}

	return nil, nil
}

func listItem(list *yaml.Node, key Key) (*yaml.Node, error) {
	if !key.Integer {
		return nil, fmt.Errorf("line %d: the hiera key leads into a list; name an item by its index, from 0", list.Line)
	}

	i, err := strconv.Atoi(key.Name)
	if err != nil || i < 0 || i >= len(list.Content) {
		return nil, fmt.Errorf("line %d: the list has no item %s; it has %d, counted from 0", list.Line, key.Name, len(list.Content))
	}

	return list.Content[i], nil
}

// dottedKeyLine finds a key that is the first segments of path with their dots.
// It returns 0 if there is none, or if quotes in the path say what is meant.
func (d *Document) dottedKeyLine(mapping *yaml.Node, path Path, length int) int {
	if length < 2 {
		return 0
	}

	names := make([]string, length)
	for i, segment := range path[:length] {
		if segment.Quoted {
			return 0
		}
		names[i] = segment.Name
	}

	index := d.index(mapping)
	key := Key{Name: strings.Join(names, ".")}
	if value := index.values[key]; value != nil {
		return value.Line
	}
	if value := index.merged[key]; value != nil {
		return value.Line
	}

	return 0
}

func dottedKeyError(line int) error {
	return fmt.Errorf("line %d: the key there has dots in its name, and Puppet reads the hiera key's dots as steps into mappings; "+
		`to set that key, quote it, as in "a.b", and to set the nested one, write "a".b`, line)
}

func collectionError(value *yaml.Node) error {
	return fmt.Errorf("line %d: the hiera key holds a list or mapping, which a secret would overwrite; remove it first", value.Line)
}

// checkCreatable takes the segments whose parents do not exist yet.
func checkCreatable(path Path) error {
	for _, segment := range path {
		if segment.Integer {
			return fmt.Errorf("segment %s of the hiera key could be a list index or a mapping key, and its parent is missing; "+
				"write the list or mapping first, or quote the segment", segment.Name)
		}
	}
	return nil
}
