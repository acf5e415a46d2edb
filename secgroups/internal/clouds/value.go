package clouds

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/latchkey/latchkey/internal/text"
)

// maxMerged bounds the entries that YAML's << copies, which can be the square of a file's size.
const maxMerged = 1 << 20

// A value is a setting as Python would read it. The zero value is null.
type value struct {
	kind  kind
	text  string // as written
	list  []value
	table table
	line  int
}

type kind int

const (
	null kind = iota
	plain
	boolean
	// reformatted is a number that Python prints otherwise, such as 007 or 4.10.
	reformatted
	list
	mapping
)

type table map[string]value

func str(s string) value { return value{kind: plain, text: s} }

var (
	booleans = regexp.MustCompile(`^(yes|Yes|YES|no|No|NO|true|True|TRUE|false|False|FALSE|on|On|ON|off|Off|OFF)$`)
	// The numbers of YAML 1.1, and those among them that print as they are written.
	numbers = regexp.MustCompile(`^([-+]?(0b[01_]+|0[0-7_]*|0x[0-9a-fA-F_]+|[1-9][0-9_]*(:[0-5]?[0-9])*|[0-9][0-9_]*\.[0-9_]*([eE][-+][0-9]+)?)|\.[0-9][0-9_]*)$`)
	stable  = regexp.MustCompile(`^-?(0|[1-9][0-9]*)(\.(0|[0-9]*[1-9]))?$`)
)

// isTrue is for a boolean.
func (v value) isTrue() bool {
	return slices.Contains([]string{"yes", "true", "on"}, strings.ToLower(v.text))
}

var lineNumber = regexp.MustCompile(`line \d+`)

// parse reads a file. Parts that nobody asks for may have any shape.
func parse(path string, data []byte) (value, error) {
	var root yaml.Node
	data = text.Decode(data)
	if strings.HasSuffix(path, "json") && len(bytes.TrimSpace(data)) > 0 {
		return parseJSON(path, data)
	}

	if err := yaml.Unmarshal(data, &root); err != nil {
		// The parser quotes the text that it stumbles on, which may be a password.
		return value{}, fmt.Errorf("%s cannot be read at %s; check its layout, and quote any password",
			path, cmp.Or(lineNumber.FindString(err.Error()), "its start or at a value that begins with *"))
	}

	r := reader{seen: map[*yaml.Node]value{}}
	v := r.read(&root)
	if r.merged > maxMerged {
		return value{}, fmt.Errorf("%s merges more than %d entries with <<", path, maxMerged)
	}

	return v, nil
}

type reader struct {
	seen   map[*yaml.Node]value // anchors, so that an alias costs nothing
	merged int
}

func (r *reader) read(n *yaml.Node) (v value) {
	switch n.Kind {
	case yaml.DocumentNode:
		return r.read(n.Content[0])
	case yaml.AliasNode:
		return r.seen[n.Alias]
	case yaml.SequenceNode:
		v.kind = list
		for _, item := range n.Content {
			v.list = append(v.list, r.read(item))
		}
	case yaml.MappingNode:
		v = value{kind: mapping, table: r.readTable(n)}
	case yaml.ScalarNode:
		v = str(n.Value)
		switch {
		case n.Tag == "!!null":
			v = value{}
		case n.Style != 0 && n.Tag != "!!bool":
		case booleans.MatchString(n.Value):
			v.kind = boolean
		case numbers.MatchString(n.Value) && !stable.MatchString(n.Value):
			v.kind = reformatted
		}
	}

	v.line = n.Line
	if n.Anchor != "" {
		r.seen[n] = v
	}

	return v
}

// readTable lets the last of two equal keys count, as Python does.
func (r *reader) readTable(n *yaml.Node) table {
	own := table{}
	all := table{}
	for pair := range slices.Chunk(n.Content, 2) {
		key := r.read(pair[0])
		v := r.read(pair[1])
		if pair[0].Tag != "!!merge" {
			own[key.text] = v
			continue
		}

		for _, from := range slices.Backward(append([]value{v}, v.list...)) {
			r.merged += len(from.table) + 1
			if r.merged > maxMerged {
				return nil
			}
			maps.Copy(all, from.table)
		}
	}

	maps.Copy(all, own)
	return all
}

func parseJSON(path string, data []byte) (value, error) {
	var root any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&root); err != nil {
		offset := int64(len(data))
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			offset = min(offset, syntax.Offset)
		}
		return value{}, fmt.Errorf("%s is not JSON at line %d", path, 1+bytes.Count(data[:offset], []byte("\n")))
	}

	return fromJSON(root), nil
}

func fromJSON(decoded any) (v value) {
	switch decoded := decoded.(type) {
	case nil:
	case bool:
		v = value{kind: boolean, text: fmt.Sprint(decoded)}
	case []any:
		v.kind = list
		for _, item := range decoded {
			v.list = append(v.list, fromJSON(item))
		}
	case map[string]any:
		v = value{kind: mapping, table: table{}}
		for key, item := range decoded {
			v.table[key] = fromJSON(item)
		}
	default:
		v = str(fmt.Sprint(decoded))
	}
	return v
}

// over returns base with the settings of t in place of its own. Their auth
// sections are merged, and hyphens in names become underscores.
func (t table) over(base table) (table, error) {
	if auth := t["auth"]; auth.kind != mapping && auth.kind != null {
		return nil, fmt.Errorf("auth at line %d is not a section of settings; check its layout", auth.line)
	}

	out, err := t.overFlat(base)
	if err == nil && t["auth"].kind == mapping {
		var auth table
		auth, err = t["auth"].table.overFlat(base["auth"].table)
		out["auth"] = value{kind: mapping, table: auth}
	}

	return out, err
}

func (t table) overFlat(base table) (table, error) {
	out := table{}
	maps.Copy(out, base)
	for _, key := range slices.Sorted(maps.Keys(t)) {
		if strings.HasSuffix(key, "endpoint-type") {
			continue // the command looks for this old name before it replaces hyphens
		}

		name := strings.ReplaceAll(key, "-", "_")
		if other, twice := t[name]; twice && other.text != t[key].text {
			return nil, fmt.Errorf("%q and %q are one setting, and differ; remove one", key, name)
		}

		out[name] = t[key]
	}

	return out, nil
}
