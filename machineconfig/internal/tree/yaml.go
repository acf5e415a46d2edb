package tree

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// yamlBools are the plain words that kubectl, which reads YAML 1.1, takes for bools.
var yamlBools = map[string]bool{
	"y": true, "Y": true, "yes": true, "Yes": true, "YES": true, "on": true, "On": true, "ON": true,
	"true": true, "True": true, "TRUE": true,
	"n": false, "N": false, "no": false, "No": false, "NO": false, "off": false, "Off": false, "OFF": false,
	"false": false, "False": false, "FALSE": false,
}

type yamlReader struct {
	*Reader
	offset  int
	aliases map[alias]expansion
}

type alias struct {
	anchor *yaml.Node
	depth  int
}

type expansion struct {
	node *Node
	cost Reader
}

// expand makes an anchor's value once and charges for it each time, so a file
// whose aliases multiply is refused before it takes any memory.
func (r yamlReader) expand(anchor *yaml.Node, line, depth int) (*Node, *Error) {
	e, ok := r.aliases[alias{anchor, depth}]
	if ok {
		r.values += e.cost.values
	} else {
		before := *r.Reader
		node, err := r.value(anchor, depth)
		if err != nil {
			return nil, err
		}
		r.aliases[alias{anchor, depth}] = expansion{node, Reader{r.values - before.values, r.bytes - before.bytes}}
		e.node = node
	}

	n := *e.node
	n.block = false
	n.literal = false // its lines stand elsewhere
	return &n, r.spend(line, depth, e.cost.bytes)
}

func (r *Reader) yaml(chunk []byte, line int) (*Node, *Error) {
	decoder := yaml.NewDecoder(bytes.NewReader(chunk))
	var doc, extra yaml.Node
	if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
		return nil, nil
	} else if err != nil {
		return nil, yamlError(err, chunk, line)
	}

	if err := decoder.Decode(&extra); err == nil {
		return nil, &Error{Line: line + extra.Line, Message: "a document starts after a line end that is neither LF nor CRLF"}
	} else if !errors.Is(err, io.EOF) {
		return nil, yamlError(err, chunk, line)
	}

	return yamlReader{r, line, map[alias]expansion{}}.value(doc.Content[0], 0)
}

var yamlLine = regexp.MustCompile(`^line (\d+): `)

func yamlError(err error, chunk []byte, offset int) *Error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	line := 1
	if m := yamlLine.FindStringSubmatch(message); m != nil {
		line, _ = strconv.Atoi(m[1])
		message = message[len(m[0]):]
	}

	switch {
	case strings.Contains(message, "unknown anchor"):
		// The library quotes the name, which may be a password that starts with a star.
		message = "an alias has no anchor; quote a value that starts with *"
	case bytes.HasPrefix(chunk, []byte("```")) || bytes.Contains(chunk, []byte("\n```")):
		message += "; remove the ``` lines"
	case bytes.ContainsRune(chunk, 0xa0):
		message += "; the text has non-breaking spaces, as if copied from a web page"
	case strings.Contains(message, "cannot start any token"):
		message += "; indent with spaces and not tabs, and quote a value that starts with a symbol"
	}

	return &Error{offset + line, "bad YAML: " + message, strings.Contains(message, "exceeded max depth")}
}

func (r yamlReader) value(y *yaml.Node, depth int) (*Node, *Error) {
	line := r.offset + y.Line
	if err := r.spend(line, depth, len(y.Value)); err != nil {
		return nil, err
	}

	var (
		n   = &Node{}
		err *Error
	)
	switch y.Kind {
	case yaml.AliasNode:
		n, err = r.expand(y.Alias, line, depth+1)
	case yaml.MappingNode:
		n, err = r.mapping(y, depth)
	case yaml.SequenceNode:
		n.kind = List
		n.block = isBlock(y)
		n.items = make([]*Node, len(y.Content))
		for i := 0; i < len(y.Content) && err == nil; i++ {
			n.items[i], err = r.value(y.Content[i], depth+1)
		}
	default:
		var ok bool
		n, ok = scalar(y)
		if !ok {
			err = &Error{Line: line, Message: "a value has no JSON form; quote it"}
		}
	}

	if err != nil {
		return nil, err
	}

	n.line = line
	if n.column == 0 {
		n.column = y.Column
	}

	return n, nil
}

func isBlock(y *yaml.Node) bool { return y.Style&yaml.FlowStyle == 0 && len(y.Content) > 0 }

func (r yamlReader) mapping(y *yaml.Node, depth int) (*Node, *Error) {
	n := &Node{kind: Object, block: isBlock(y), members: make([]Member, 0, len(y.Content)/2)}
	var merged []*Node
	for i := 0; i < len(y.Content); i += 2 {
		key := y.Content[i]
		line := r.offset + key.Line
		if i == 0 {
			n.column = key.Column // the mapping's own column is that of its anchor, if it has one
		}
		if key.Kind == yaml.AliasNode {
			key = key.Alias
		}
		if key.Kind != yaml.ScalarNode {
			return nil, &Error{Line: line, Message: "a field name is not text; if this is a template, render it first"}
		}

		r.bytes += len(key.Value)
		value, err := r.value(y.Content[i+1], depth+1)
		switch {
		case err != nil:
			return nil, err
		case key.ShortTag() != "!!merge":
			n.members = append(n.members, Member{key.Value, value, line})
		case value.kind == List:
			merged = append(merged, value.items...)
		default:
			merged = append(merged, value)
		}
	}

	if len(merged) == 0 {
		return n, nil
	}

	n.block = false
	has := map[string]bool{}
	for _, m := range n.members {
		has[m.Name] = true
	}

	for _, from := range merged {
		if from.kind != Object {
			return nil, &Error{Line: from.line, Message: "<< merges something that is not a map"}
		}
		for _, m := range from.members {
			if !has[m.Name] {
				has[m.Name] = true
				n.members = append(n.members, m)
			}
		}
	}

	return n, nil
}

func scalar(y *yaml.Node) (*Node, bool) {
	tag := y.ShortTag()
	if b, ok := yamlBools[y.Value]; ok && (y.Style == 0 || tag == "!!bool") {
		return Flag(b), true
	}

	switch tag {
	case "!!null":
		return &Node{}, true
	case "!!int", "!!float":
		var i int64
		if tag == "!!int" && y.Decode(&i) == nil {
			n := Int(i)
			n.octal = i > 0 && y.Value[0] == '0' && !strings.ContainsAny(y.Value, "xXbB")
			return n, true
		}

		var u uint64
		if tag == "!!int" && y.Decode(&u) == nil {
			return &Node{kind: Number, text: strconv.FormatUint(u, 10)}, true
		}

		var f float64
		if y.Decode(&f) != nil {
			return nil, false
		}

		text, err := json.Marshal(f)
		return &Node{kind: Number, text: string(text)}, err == nil
	case "!!binary":
		var s string
		err := y.Decode(&s)
		return Str(s), err == nil && utf8.ValidString(s)
	}

	return &Node{kind: String, text: y.Value, literal: y.Style&yaml.LiteralStyle != 0}, true
}
