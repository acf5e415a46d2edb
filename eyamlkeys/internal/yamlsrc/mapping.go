package yamlsrc

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A keyIndex holds the keys of one mapping, as Ruby reads them.
type keyIndex struct {
	values    map[Key]*yaml.Node
	redefined map[Key]int        // the line that sets a key a second time
	merged    map[Key]*yaml.Node // the values that << brings in
}

// indexKeys goes from the last key to the first. Ruby lets a later << override
// an earlier key, against the YAML rule.
func indexKeys(mapping *yaml.Node) *keyIndex {
	index := &keyIndex{
		values:    map[Key]*yaml.Node{},
		redefined: map[Key]int{},
		merged:    map[Key]*yaml.Node{},
	}
	laterLine := map[Key]int{}
	visited := map[*yaml.Node]bool{}

	for i := len(mapping.Content) - 2; i >= 0; i -= 2 {
		keyNode := mapping.Content[i]
		value := mapping.Content[i+1]

		if keyNode.Tag == "!!merge" {
			eachMergedKey(value, visited, func(key Key, merged *yaml.Node) {
				index.merged[key] = cmp.Or(index.merged[key], merged)
				laterLine[key] = keyNode.Line
			})
			continue
		}

		if key, ok := keyOf(keyNode); ok {
			index.values[key] = value
			index.redefined[key] = laterLine[key]
			laterLine[key] = keyNode.Line
		}
	}

	return index
}

// Ruby reads YAML 1.1, where these are booleans.
var rubyBoolean = regexp.MustCompile(`(?i)^(yes|no|on|off)$`)

// keyOf reports false for a key that no lookup can name, such as a boolean.
func keyOf(n *yaml.Node) (Key, bool) {
	n = resolveAlias(n)
	plain := n.Style == 0

	switch {
	case n.Kind != yaml.ScalarNode:
		return Key{}, false
	case plain && strings.HasPrefix(n.Value, ":"):
		// Puppet turns a Ruby symbol, :name, into a string.
		return Key{Name: n.Value[1:]}, true
	case plain && rubyBoolean.MatchString(n.Value):
		return Key{}, false
	case n.Tag == "!!int":
		number, err := strconv.ParseInt(n.Value, 0, 64)
		return Key{Name: strconv.FormatInt(number, 10), Integer: true}, err == nil
	}

	return Key{Name: n.Value}, n.Tag == "!!str" || n.Style&yaml.TaggedStyle != 0
}

// eachMergedKey yields what merging n with << brings in, the winning values first.
func eachMergedKey(n *yaml.Node, visited map[*yaml.Node]bool, yield func(Key, *yaml.Node)) {
	n = resolveAlias(n)
	if visited[n] {
		return
	}

	visited[n] = true

	if n.Kind != yaml.MappingNode {
		for _, item := range n.Content {
			eachMergedKey(item, visited, yield)
		}
		return
	}

	for _, pair := range slices.Backward(slices.Collect(slices.Chunk(n.Content, 2))) {
		if pair[0].Tag == "!!merge" {
			eachMergedKey(pair[1], visited, yield)
		} else if key, ok := keyOf(pair[0]); ok {
			yield(key, pair[1])
		}
	}
}

func resolveAlias(n *yaml.Node) *yaml.Node { return cmp.Or(n.Alias, n) }

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

func isFlow(n *yaml.Node) bool { return n.Style&yaml.FlowStyle != 0 }
