package manifest

import (
	"slices"

	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// Content is the part of a manifest that its author decides, as the API server
// stores it. Two manifests mean the same if their contents are [tree.Equal].
func Content(m *tree.Node) *tree.Node {
	m = WithoutServerMetadata(m).Without("status").Without("metadata", "namespace")

	// The installer writes "extensions: null", which the API server drops.
	m = withoutNulls(m).Map(withoutNulls, "spec").Map(withoutNulls, "metadata")
	m = m.Map(tree.NilIfEmpty, "metadata", "labels").Map(tree.NilIfEmpty, "metadata", "annotations")
	return canonical(m)
}

// SameSpec reports whether two manifests have the same spec, apart from fields
// that are empty on one side and absent on the other.
func SameSpec(a, b *tree.Node) bool {
	return len(changedFields(Content(a).Get("spec"), Content(b).Get("spec"), FieldPath{"spec"})) == 0
}

func withoutNulls(object *tree.Node) *tree.Node {
	if object.Kind() != tree.Object {
		return object
	}

	isNull := func(m tree.Member) bool { return m.Value.Kind() == tree.Null }
	return object.WithMembers(slices.DeleteFunc(slices.Clone(object.Members()), isNull))
}

// canonical sorts the fields of every object, and writes whole numbers as integers.
func canonical(n *tree.Node) *tree.Node {
	switch n.Kind() {
	case tree.List:
		return n.Map(canonical, tree.Each)

	case tree.Object:
		members := slices.Clone(n.Members())
		for i := range members {
			members[i].Value = canonical(members[i].Value)
		}
		return n.WithMembers(members).Sorted()

	case tree.Number:
		if _, whole := n.Int(); whole {
			return n.Whole()
		}
	}
	return n
}

// changedFields lists the fields in which two canonical values differ. A list
// is one field, as it is for the API server's record of who set what.
func changedFields(a, b *tree.Node, path FieldPath) []FieldPath {
	bothEmpty := isEmpty(a) && isEmpty(b)
	if tree.Equal(a, b) || bothEmpty {
		return nil
	}

	bothObjects := (a == nil || a.Kind() == tree.Object) && (b == nil || b.Kind() == tree.Object)
	if !bothObjects {
		return []FieldPath{path}
	}

	var changed []FieldPath
	for _, name := range tree.FieldNames(a, b) {
		changed = append(changed, changedFields(a.Exactly(name), b.Exactly(name), path.child(name))...)
	}

	return changed
}

// isEmpty reports whether a field of the spec means the same as its absence.
func isEmpty(n *tree.Node) bool {
	switch n.Kind() {
	case tree.Bool:
		return !n.True()
	case tree.Object:
		return len(n.Members()) == 0
	}
	return n.Text() == "" && len(n.Items()) == 0
}
