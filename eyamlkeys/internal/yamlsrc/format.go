package yamlsrc

import (
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const indentStep = "  "

// An entry is a value to write: an assignment's string, or a mapping of entries.
type entry struct {
	assignment *Assignment
	keys       []Key // in the order to write them
	children   map[Key]*entry
}

func (e *entry) add(path Path, a *Assignment) {
	for _, segment := range path {
		if e.children == nil {
			e.children = map[Key]*entry{}
		}

		if e.children[segment.Key] == nil {
			e.children[segment.Key] = &entry{}
			e.keys = append(e.keys, segment.Key)
		}

		e = e.children[segment.Key]
	}
	e.assignment = a
}

// A formatter writes entries as YAML.
type formatter struct {
	newline string
	flow    bool       // inside brackets or braces
	blocks  bool       // a folded block fits here
	quotes  yaml.Style // of the scalar that is replaced
}

// A formatted value has two parts, since a comment may stand between them.
type formatted struct {
	head string     // goes on the key's line
	body string     // the lines below, each after a line break
	node *yaml.Node // what the text must parse to
}

// value formats e. The lines of its body start with indent.
func (f formatter) value(e *entry, indent string) (formatted, error) {
	if e.assignment != nil {
		return f.scalar(e.assignment, indent)
	}

	f.quotes = 0
	pairs, content, err := f.pairs(e, indent)
	node := &yaml.Node{Kind: yaml.MappingNode, Tag: "!!map", Content: content}
	if f.flow {
		return formatted{head: "{" + strings.Join(pairs, ", ") + "}", node: node}, err
	}

	lineBreak := f.newline + indent
	return formatted{body: lineBreak + strings.Join(pairs, lineBreak), node: node}, err
}

func (f formatter) scalar(a *Assignment, indent string) (formatted, error) {
	block := a.Block && f.blocks && !f.flow
	lines, err := a.Lines(block)
	if err != nil {
		return formatted{}, err
	}

	text := strings.Join(lines, " ")
	out := formatted{head: text, node: &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}}

	switch {
	case block:
		lineBreak := f.newline + indent
		out.head = ">"
		out.body = lineBreak + strings.Join(lines, lineBreak)
		out.node.Value += "\n"
	case f.flow || f.quotes&yaml.DoubleQuotedStyle != 0:
		out.head = `"` + text + `"`
	case f.quotes&yaml.SingleQuotedStyle != 0:
		out.head = "'" + text + "'"
	}

	return out, nil
}

// pairs formats each "key: value" of e, for keys that stand at indent.
func (f formatter) pairs(e *entry, indent string) (pairs []string, content []*yaml.Node, err error) {
	for _, key := range e.keys {
		value, err := f.value(e.children[key], indent+indentStep)
		if err != nil {
			return nil, nil, err
		}

		keyText, keyNode := f.key(key)
		separator := ": "
		if value.head == "" {
			separator = ":"
		}

		pairs = append(pairs, keyText+separator+value.head+value.body)
		content = append(content, keyNode, value.node)
	}
	return pairs, content, nil
}

var (
	plainKey = regexp.MustCompile(`^[A-Za-z]([\w:./-]*\w)?$`)
	// Ruby reads YAML 1.1, where these are not strings.
	reservedKey = regexp.MustCompile(`(?i)^(y|n|yes|no|on|off|true|false|null)$`)
)

func (f formatter) key(key Key) (string, *yaml.Node) {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: key.Name}
	if key.Integer {
		node.Tag = "!!int"
		return key.Name, node
	}

	if f.flow || !plainKey.MatchString(key.Name) || reservedKey.MatchString(key.Name) {
		return strconv.Quote(key.Name), node
	}

	return key.Name, node
}

// keyIndent is the indentation of a block mapping's keys.
func keyIndent(mapping *yaml.Node) string {
	if len(mapping.Content) == 0 {
		return ""
	}
	return strings.Repeat(" ", mapping.Content[0].Column-1)
}

// blockEndsBefore reports whether a block whose lines start with indent would
// leave rest alone, and not swallow an indented comment.
func blockEndsBefore(rest, indent string) bool {
	size := 0
	for line := range strings.Lines(rest) {
		if !isBlankOrComment(line) {
			break
		}
		size += len(line)
	}

	between := rest[:size]
	if strings.Trim(between, "\r\n") == "" {
		return true
	}

	roots, err := Parse("k: >\n" + indent + "v" + between)
	return err == nil && roots[0].Content[1].Value == "v\n"
}

func isBlankOrComment(line string) bool {
	line = strings.TrimSpace(line)
	return line == "" || line[0] == '#'
}
