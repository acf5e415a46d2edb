// Package schema reads and merges JSON values by a description of their shape,
// as Ignition and the operator do with their Go types.
//
// [Decode] gives a value in one canonical form and reports what does not fit.
// [Merge] combines decoded values.
package schema

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// A Version is an Ignition specification: 32 is 3.2.0.
type Version int

// Latest is the newest Version.
const Latest Version = 35

func (v Version) String() string { return fmt.Sprintf("%d.%d.0", v/10, v%10) }

// A Shape describes one value.
type Shape struct {
	kind   tree.Kind
	fields []field // of an object, sorted
	item   *Shape  // of a list
	// key names what identifies an item. Items with the same key merge; "" is the
	// item itself. A list that repeats is concatenated and may hold duplicates.
	key        string
	repeats    bool
	sharedKeys []string
	needs      string
	advice     string
	present    bool
}

type field struct {
	name         string
	shape        *Shape
	since, until Version
}

// Fields names an object's fields, each with an optional range of versions:
// "luks 32" is there from 3.2, and "create 20 22" from 2.0 to 2.2.
type Fields map[string]*Shape

// The simple shapes. A Set holds each string once, and a Series may repeat them.
var (
	String = &Shape{kind: tree.String}
	Number = &Shape{kind: tree.Number}
	Bool   = &Shape{kind: tree.Bool}
	Set    = ListOf(String, "")
	Series = SeriesOf(String)
)

// ListOf is a list whose items are told apart by the field key.
func ListOf(item *Shape, key string) *Shape { return &Shape{kind: tree.List, item: item, key: key} }

// SeriesOf is a list that may repeat its items.
func SeriesOf(item *Shape) *Shape { return &Shape{kind: tree.List, item: item, repeats: true} }

// Object has the fields of all the groups.
func Object(groups ...Fields) *Shape {
	s := &Shape{kind: tree.Object}
	for _, group := range groups {
		for spec, shape := range group {
			s.fields = append(s.fields, parseField(spec, shape))
		}
	}

	slices.SortFunc(s.fields, func(a, b field) int { return cmp.Or(strings.Compare(a.name, b.name), int(a.since-b.since)) })
	return s
}

// parseField reads a key of [Fields].
func parseField(spec string, shape *Shape) field {
	version := func(digits string) Version { return Version(digits[0]-'0')*10 + Version(digits[1]-'0') }

	words := strings.Fields(spec)
	f := field{name: words[0], shape: shape, until: Latest}
	if len(words) > 1 {
		f.since = version(words[1])
	}
	if len(words) > 2 {
		f.until = version(words[2])
	}

	return f
}

// WithSharedKeys is an object whose named lists share one set of keys.
func (s Shape) WithSharedKeys(names ...string) *Shape {
	s.sharedKeys = names
	return &s
}

// WithdrawnWithout is a list in which an item that lacks the field takes an earlier one back.
func (s Shape) WithdrawnWithout(name string) *Shape {
	s.needs = name
	return &s
}

// WithAdvice is a number with advice for a value of another type, or a string
// with advice for a map in its place.
func (s Shape) WithAdvice(advice string) *Shape {
	s.advice = advice
	return &s
}

// KeptEmpty is an object that means something by being there, even with no fields.
func (s Shape) KeptEmpty() *Shape {
	s.present = true
	return &s
}

// keyOf identifies an item of the list s.
func (s *Shape) keyOf(item *tree.Node) string {
	switch s.key {
	case "":
		return item.Text()
	case "number": // a partition
		if n, _ := item.Get("number").Int(); n == 0 {
			return "label:" + item.Get("label").Text()
		}
	}
	return item.Get(s.key).Text()
}
