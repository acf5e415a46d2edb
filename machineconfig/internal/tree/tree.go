// Package tree holds a manifest as the JSON value that kubectl would send, with
// its field order and source lines, and writes edits back into the source text.
//
// Nodes never change once made. An edit copies the path to the root, so an
// untouched part is known by its pointer. Methods that read accept a nil Node.
package tree

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Kind is a JSON type.
type Kind uint8

// The JSON types.
const (
	Null Kind = iota
	Bool
	Number
	String
	List
	Object
)

func (k Kind) String() string {
	return [...]string{"null", "true or false", "a number", "a string", "a list", "a map"}[k]
}

// A Node is one value.
type Node struct {
	kind    Kind
	octal   bool   // a number that was written in octal
	text    string // a string's value, or the JSON form of a bool or number
	items   []*Node
	members []Member

	line, column int   // in the source, from 1; 0 for a value that was not read
	block        bool  // a YAML collection with one entry a line
	literal      bool  // a YAML string that follows a |
	start, end   int   // the bytes of a JSON object within its document
	origin       *Node // the parsed node that this is an edit of
}

// A Member is one field of an object. Names may repeat.
type Member struct {
	Name  string
	Value *Node
	Line  int
}

// Str makes a string.
func Str(s string) *Node { return &Node{kind: String, text: s} }

// OptionalStr makes a string, or nil if s is empty.
func OptionalStr(s string) *Node {
	if s == "" {
		return nil
	}
	return Str(s)
}

// Int makes a number.
func Int(i int64) *Node { return &Node{kind: Number, text: strconv.FormatInt(i, 10)} }

// Flag makes a bool.
func Flag(b bool) *Node { return &Node{kind: Bool, text: strconv.FormatBool(b)} }

// OptionalFlag makes a bool, or nil if b is nil.
func OptionalFlag(b *bool) *Node {
	if b == nil {
		return nil
	}
	return Flag(*b)
}

// Field makes a member.
func Field(name string, value *Node) Member { return Member{Name: name, Value: value} }

// ListOf makes a list, or nil if there are no items.
func ListOf(items ...*Node) *Node {
	if len(items) == 0 {
		return nil
	}
	return &Node{kind: List, items: items}
}

// Strings makes a list of strings, or nil if there are none.
func Strings(values []string) *Node {
	items := make([]*Node, len(values))
	for i, v := range values {
		items[i] = Str(v)
	}
	return ListOf(items...)
}

// ObjectOf makes an object of the members that have a value, or nil if none has.
func ObjectOf(members ...Member) *Node {
	members = slices.DeleteFunc(members, func(m Member) bool { return m.Value == nil })
	if len(members) == 0 {
		return nil
	}
	return &Node{kind: Object, members: members}
}

// EmptyObject makes {}.
func EmptyObject() *Node { return &Node{kind: Object} }

// StringMap makes an object with sorted fields, or nil if there are none.
func StringMap(values map[string]string) *Node {
	var members []Member
	for _, name := range slices.Sorted(maps.Keys(values)) {
		members = append(members, Field(name, Str(values[name])))
	}
	return ObjectOf(members...)
}

var absent Node

func (n *Node) orAbsent() *Node {
	if n == nil {
		return &absent
	}
	return n
}

// Kind is Null for a nil Node too.
func (n *Node) Kind() Kind { return n.orAbsent().kind }

// Line is where the value starts in its file, or 0.
func (n *Node) Line() int { return n.orAbsent().line }

// LineOf is where line i of a string, counted from 0, stands in its file. Only a
// YAML literal has its lines apart; for any other string it is Line.
func (n *Node) LineOf(i int) int {
	if n.orAbsent().literal {
		return n.line + 1 + i
	}
	return n.Line()
}

// Text is a string's value, or a bool or number as JSON writes it.
func (n *Node) Text() string { return n.orAbsent().text }

// Items is a list's content, which the caller must not change.
func (n *Node) Items() []*Node { return n.orAbsent().items }

// Members is an object's content, which the caller must not change.
func (n *Node) Members() []Member { return n.orAbsent().members }

// Octal reports whether a number was written in octal.
func (n *Node) Octal() bool { return n.orAbsent().octal }

// True reports whether n is the bool true.
func (n *Node) True() bool { return n.Kind() == Bool && n.text == "true" }

// Int is the value of a whole number.
func (n *Node) Int() (int64, bool) {
	if n.Kind() != Number {
		return 0, false
	}
	if i, err := strconv.ParseInt(n.text, 10, 64); err == nil {
		return i, true
	}

	// The API server stores 420.0 as 420.
	f, err := strconv.ParseFloat(n.text, 64)
	if err != nil || f != math.Trunc(f) || math.Abs(f) > 1<<53 {
		return 0, false
	}

	return int64(f), true
}

// Whole is a whole number as the API server writes it.
func (n *Node) Whole() *Node {
	i, _ := n.Int()
	if text := strconv.FormatInt(i, 10); text != n.text {
		return &Node{kind: Number, text: text, line: n.line}
	}
	return n
}

// Texts is the Text of each item.
func (n *Node) Texts() []string {
	var out []string
	for _, item := range n.Items() {
		out = append(out, item.Text())
	}
	return out
}

// find picks among the fields that differ only in case, as the operator does: the API server
// sorts fields by their bytes, and the last that matches in any case wins.
func (n *Node) find(name string) int {
	found := -1
	for i, m := range n.Members() {
		if strings.EqualFold(m.Name, name) && (found < 0 || m.Name >= n.members[found].Name) {
			found = i
		}
	}
	return found
}

// Get follows field names, in any case. It is nil where there is no such field.
func (n *Node) Get(path ...string) *Node {
	for _, name := range path {
		i := n.find(name)
		if i < 0 {
			return nil
		}
		n = n.members[i].Value
	}
	return n
}

// Exactly is the field with this very name, for a map whose keys are data.
func (n *Node) Exactly(name string) *Node {
	for _, m := range slices.Backward(n.Members()) {
		if m.Name == name {
			return m.Value
		}
	}
	return nil
}

// All is the value of every field with the name, in any case.
func (n *Node) All(name string) []*Node {
	var out []*Node
	for _, m := range n.Members() {
		if strings.EqualFold(m.Name, name) {
			out = append(out, m.Value)
		}
	}
	return out
}

// FieldNames returns the sorted names of the fields that either object has.
func FieldNames(a, b *Node) []string {
	var names []string
	for _, m := range slices.Concat(a.Members(), b.Members()) {
		names = append(names, m.Name)
	}

	slices.Sort(names)
	return slices.Compact(names)
}

// Equal reports whether two nodes hold the same values in the same order.
func Equal(a, b *Node) bool {
	return a == b || a.Kind() == b.Kind() && a.Text() == b.Text() &&
		slices.EqualFunc(a.Items(), b.Items(), Equal) &&
		slices.EqualFunc(a.Members(), b.Members(), func(x, y Member) bool {
			return x.Name == y.Name && Equal(x.Value, y.Value)
		})
}
