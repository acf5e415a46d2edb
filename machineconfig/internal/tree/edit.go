package tree

import (
	"slices"
	"strings"
)

func (n *Node) edit(kind Kind) *Node {
	out := &Node{kind: kind, line: n.Line()}
	if n.Kind() == kind {
		out.origin = n.source()
	}
	return out
}

func (n *Node) source() *Node {
	if n.origin != nil {
		return n.origin
	}
	return n
}

// WithItems is a list that takes the place of n.
func (n *Node) WithItems(items []*Node) *Node {
	out := n.edit(List)
	out.items = items
	return out
}

// WithMembers is an object that takes the place of n.
func (n *Node) WithMembers(members []Member) *Node {
	out := n.edit(Object)
	out.members = members
	return out
}

// WithText is a string that takes the place of n.
func (n *Node) WithText(s string) *Node {
	out := n.edit(String)
	out.text = s
	return out
}

// Unplaced is a scalar without its place in a file.
func (n *Node) Unplaced() *Node { return &Node{kind: n.kind, text: n.text, octal: n.octal} }

// Set is n with value at path, making objects on the way. A nil value removes the field.
func (n *Node) Set(value *Node, path ...string) *Node {
	if len(path) == 0 {
		return value
	}

	old := n.Get(path[0])
	value = old.Set(value, path[1:]...)
	if value == old {
		return n
	}

	members := slices.Clone(n.Members())
	switch i := n.find(path[0]); {
	case i < 0:
		members = append(members, Field(path[0], value))
	case value == nil:
		members = slices.Delete(members, i, i+1)
	default:
		members[i].Value = value
	}

	return n.WithMembers(members)
}

// Each stands for every item of a list, in the path of Map.
const Each = "[]"

// Map is n with f applied at path, matching names in any case. Where f
// returns nil the value is removed. If f changes nothing, Map returns n itself.
func (n *Node) Map(f func(*Node) *Node, path ...string) *Node {
	if len(path) == 0 {
		return f(n)
	}

	changed := false
	if path[0] == Each {
		var items []*Node
		for _, old := range n.Items() {
			item := old.Map(f, path[1:]...)
			changed = changed || item != old
			if item != nil {
				items = append(items, item)
			}
		}

		if changed {
			return n.WithItems(items)
		}

		return n
	}

	var members []Member
	for _, m := range n.Members() {
		if old := m.Value; strings.EqualFold(m.Name, path[0]) {
			m.Value = old.Map(f, path[1:]...)
			changed = changed || m.Value != old
		}
		if m.Value != nil {
			members = append(members, m)
		}
	}

	if changed {
		return n.WithMembers(members)
	}

	return n
}

// Without is n less the field at path, in whichever case its names are written.
func (n *Node) Without(path ...string) *Node {
	return n.Map(func(*Node) *Node { return nil }, path...)
}

// Sorted is an object with its fields in the API server's order.
func (n *Node) Sorted() *Node {
	members := slices.Clone(n.Members())
	slices.SortStableFunc(members, func(a, b Member) int { return strings.Compare(a.Name, b.Name) })
	return n.WithMembers(members)
}

// NilIfEmpty is nil for an object without fields. With [Node.Map], it removes one.
func NilIfEmpty(object *Node) *Node {
	if len(object.Members()) == 0 {
		return nil
	}
	return object
}
