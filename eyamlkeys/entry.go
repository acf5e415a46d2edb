package eyamlkeys

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// An entry is a top-level key of the first YAML document, the only one that
// Puppet reads.
type entry struct {
	*hieradata
	name    string
	root    *yaml.Node // a mapping
	value   *yaml.Node // nil if the key is missing
	flow    bool       // the root is written in braces
	indent  string     // of the root's keys
	newline string
}

// isName knows that Puppet turns a Ruby symbol, :name, into a string.
func isName(key *yaml.Node, name string) bool {
	if key.Kind == yaml.AliasNode {
		key = key.Alias
	}
	if key.Style == 0 && strings.HasPrefix(key.Value, ":") {
		return key.Value[1:] == name
	}
	return key.Kind == yaml.ScalarNode && key.Value == name && (key.Tag == "!!str" || key.Tag == "!!merge" || key.Style&yaml.TaggedStyle != 0)
}

// supplies reports whether merging n with << brings in name.
func supplies(n *yaml.Node, name string, seen map[*yaml.Node]bool) bool {
	if seen[n] {
		return false
	}
	seen[n] = true
	switch n.Kind {
	case yaml.AliasNode:
		return supplies(n.Alias, name, seen)
	case yaml.MappingNode:
		for pair := range slices.Chunk(n.Content, 2) {
			if isName(pair[0], name) || pair[0].Tag == "!!merge" && supplies(pair[1], name, seen) {
				return true
			}
		}
		return false
	}
	return slices.ContainsFunc(n.Content, func(item *yaml.Node) bool { return supplies(item, name, seen) })
}

func (d *hieradata) entry(name string) (*entry, error) {
	e := &entry{hieradata: d, name: name, newline: "\n"}
	if strings.HasPrefix(d.text[lineEnd(d.text, 0):], "\r\n") {
		e.newline = "\r\n"
	}
	if len(d.roots) == 0 {
		d.roots = []*yaml.Node{{Tag: "!!null"}}
	}
	if e.root = d.roots[0]; e.root.Tag == "!!null" && e.root.Value == "" {
		e.root.Kind, e.root.Tag = yaml.MappingNode, "!!map"
	}
	if e.root.Kind != yaml.MappingNode {
		return nil, errors.New("eyamlkeys: the document is not hieradata: its top level must be a mapping of keys to values")
	}
	e.flow = e.root.Style&yaml.FlowStyle != 0
	if len(e.root.Content) > 0 {
		e.indent = strings.Repeat(" ", e.root.Content[0].Column-1)
	}
	merged := map[*yaml.Node]bool{}
	for pair := range slices.Chunk(e.root.Content, 2) {
		key, value := pair[0], pair[1]
		// Ruby lets a later << override an earlier key, against the YAML rule.
		if e.value != nil && (isName(key, name) || key.Tag == "!!merge" && supplies(value, name, merged)) {
			return nil, fmt.Errorf("eyamlkeys: the hiera key is set on line %d and again on line %d; remove one", e.value.Line, key.Line)
		}
		if isName(key, name) {
			e.value = value
		}
	}
	if e.value != nil && cmp.Or(e.value.Alias, e.value).Kind != yaml.ScalarNode {
		return nil, fmt.Errorf("eyamlkeys: line %d: the hiera key holds a list or mapping, which a secret would overwrite; remove it first", e.value.Line)
	}
	return e, nil
}

// write returns the text with token as the entry's value, if that can be done
// without changing the meaning of anything else.
func (e *entry) write(token string, block bool) (string, bool) {
	want := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: token}
	head, lines := token, ""
	if block {
		head, lines = ">", fold(token, e.newline+e.indent+"  ")
		want.Value = fold(token, " ")[1:] + "\n"
	} else if e.flow || e.value != nil && e.value.Style&yaml.DoubleQuotedStyle != 0 {
		head = `"` + token + `"`
	} else if e.value != nil && e.value.Style&yaml.SingleQuotedStyle != 0 {
		head = "'" + token + "'"
	}
	if e.value == nil {
		return e.insert(head+lines, want)
	}

	s, ok := (&locator{text: e.text}).scalar(e.value)
	if !ok {
		return "", false
	}
	if s.start == s.end {
		head = " " + head
	}
	edits := s.replace(head)
	if block {
		// After the comment that the line may end in.
		end := lineEnd(e.text, s.end)
		if end == len(e.text) {
			lines += e.newline
		}
		edits = append(edits, edit{end, end, lines})
	}
	want.Anchor = e.value.Anchor
	content := slices.Clone(e.root.Content)
	content[slices.Index(content, e.value)] = want
	return e.try(content, edits...)
}

// try applies edits, and checks that they give the root this content.
func (e *entry) try(content []*yaml.Node, edits ...edit) (string, bool) {
	root := *e.root
	root.Content = content
	text := string(splice(e.text, edits...))
	return text, means(text, append([]*yaml.Node{&root}, e.roots[1:]...))
}

var (
	plainName = regexp.MustCompile(`^[A-Za-z]([\w:./-]*\w)?$`)
	// Ruby reads YAML 1.1, where these are not strings.
	reservedName   = regexp.MustCompile(`(?i)^(y|n|yes|no|on|off|true|false|null)$`)
	documentMarker = regexp.MustCompile(`(?m)^(---|\.\.\.)(\s|$)`)
)

func (e *entry) insert(spelled string, value *yaml.Node) (string, bool) {
	name := e.name
	if e.flow || !plainName.MatchString(name) || reservedName.MatchString(name) {
		name = strconv.Quote(name)
	}
	pair := []*yaml.Node{{Kind: yaml.ScalarNode, Tag: "!!str", Value: e.name}, value}
	line := name + ": " + spelled
	at := &locator{text: e.text}
	start := at.start(e.root)

	if e.flow {
		start += strings.IndexByte(e.text[start:], '{') + 1
		if len(e.root.Content) > 0 {
			line += ", "
		}
	} else {
		// The end of the first document is at the first marker after its own.
		end := len(e.text)
		for _, marker := range documentMarker.FindAllStringIndex(e.text, 2) {
			if own := e.text[marker[0]] == '-' && onlyComments(e.text[:marker[0]]); !own {
				end = min(end, marker[0])
			}
		}
		last := e.indent + line + e.newline
		if end > 0 && e.text[end-1] != '\n' {
			last = e.newline + last
		}
		if text, ok := e.try(slices.Concat(e.root.Content, pair), edit{end, end, last}); ok || len(e.root.Content) == 0 {
			return text, ok
		}
		// A final block without a newline would gain one, so go in front.
		start, line = at.start(e.root.Content[0]), line+e.newline+e.indent
	}
	if supplies(e.root, e.name, map[*yaml.Node]bool{}) {
		return "", false // a merge would override a key in front of it
	}
	return e.try(slices.Concat(pair, e.root.Content), edit{start, start, line})
}

// onlyComments reports whether text has nothing but comments and directives.
func onlyComments(text string) bool {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' && line[0] != '%' {
			return false
		}
	}
	return true
}
