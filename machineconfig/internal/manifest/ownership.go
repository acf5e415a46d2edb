package manifest

import (
	"cmp"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/machineconfig/internal/schema"
	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// The API server records in metadata.managedFields which field manager set each
// field. An entry's fieldsV1 mirrors the object, with "f:" before each name.

// A FieldPath names a field, from the top of the manifest.
type FieldPath []string

func (p FieldPath) child(name string) FieldPath { return append(slices.Clip(p), name) }

func (p FieldPath) String() string {
	shown := make([]string, len(p))
	for i, name := range p {
		shown[i] = schema.SafeName(name)
	}
	return strings.Join(shown, ".")
}

// A Conflict is a field that someone else set, and that a write would change or remove.
type Conflict struct {
	Field    FieldPath
	Managers []string // empty if the cluster has no record
}

var metadataMaps = []string{"annotations", "labels"}

// Overlay is what manager stores to apply want to live: want's spec, and live's
// metadata with want's on top. The labels and annotations that manager alone set
// earlier, and that want lacks, are dropped.
func Overlay(live, want *tree.Node, manager string) *tree.Node {
	old := Content(live)
	result := Content(want)

	for _, field := range metadataMaps {
		entries := result.Get("metadata", field)
		members := slices.Clone(entries.Members())

		for _, entry := range old.Get("metadata", field).Members() {
			onlyOurs := slices.Equal(managersOf(live, FieldPath{"metadata", field, entry.Name}), []string{manager})
			if entries.Exactly(entry.Name) == nil && !onlyOurs {
				members = append(members, entry)
			}
		}

		result = result.Set(tree.ObjectOf(members...), "metadata", field)
	}

	return WithLifecycleOf(live, result)
}

// WithLifecycleOf keeps what other controllers rely on to clean up after live.
func WithLifecycleOf(live, want *tree.Node) *tree.Node {
	for _, field := range []string{"finalizers", "ownerReferences"} {
		value := cmp.Or(live.Get("metadata", field), want.Get("metadata", field))
		want = want.Set(value, "metadata", field)
	}
	return Content(want)
}

// Conflicts lists the fields of live that result changes or removes, and that
// manager does not hold alone.
func Conflicts(live, result *tree.Node, manager string) []Conflict {
	old := Content(live)

	var conflicts []Conflict
	for _, field := range changedFields(old, Content(result), nil) {
		if isEmpty(lookup(old, field, "")) {
			continue
		}

		managers := managersOf(live, field)
		if slices.Equal(managers, []string{manager}) {
			continue
		}

		others := slices.DeleteFunc(managers, func(name string) bool { return name == manager })
		conflicts = append(conflicts, Conflict{Field: field, Managers: others})
	}

	return conflicts
}

func lookup(n *tree.Node, path FieldPath, prefix string) *tree.Node {
	for _, name := range path {
		n = n.Exactly(prefix + name)
	}
	return n
}

// managersOf returns the sorted names of those who set a field, or else an
// object around it as a whole.
func managersOf(m *tree.Node, field FieldPath) []string {
	for length := len(field); length > 0; length-- {
		var managers []string
		for _, entry := range m.Get("metadata", "managedFields").Items() {
			record := lookup(entry.Get("fieldsV1"), field[:length], "f:")
			if record != nil && (length == len(field) || len(record.Members()) == 0) {
				managers = append(managers, entry.Get("manager").Text())
			}
		}

		if len(managers) > 0 {
			slices.Sort(managers)
			return slices.Compact(managers)
		}
	}
	return nil
}

// OwnsAll reports whether manager alone holds every field that want sets.
func OwnsAll(live, want *tree.Node, manager string) bool {
	for _, field := range changedFields(nil, ownable(want), nil) {
		if !slices.Equal(managersOf(live, field), []string{manager}) {
			return false
		}
	}
	return true
}

// TakeOwnership returns managedFields in which manager alone holds want's spec,
// labels and annotations. Other managers keep the rest of their fields.
func TakeOwnership(live, want *tree.Node, manager string) *tree.Node {
	ours := fieldSet(ownable(want))

	var entries []*tree.Node
	for _, entry := range live.Get("metadata", "managedFields").Items() {
		if entry.Get("manager").Text() == manager {
			continue
		}

		theirs := subtract(entry.Get("fieldsV1").Without("f:spec"), ours)
		if theirs != nil {
			entries = append(entries, entry.Set(theirs, "fieldsV1"))
		}
	}

	return tree.ListOf(append(entries, tree.ObjectOf(
		tree.Field("apiVersion", tree.Str(APIVersion)),
		tree.Field("fieldsType", tree.Str("FieldsV1")),
		tree.Field("fieldsV1", ours),
		tree.Field("manager", tree.Str(manager)),
		tree.Field("operation", tree.Str("Update"))))...)
}

func ownable(m *tree.Node) *tree.Node {
	m = Content(m)
	metadata := tree.ObjectOf(
		tree.Field("annotations", m.Get("metadata", "annotations")),
		tree.Field("labels", m.Get("metadata", "labels")))

	return tree.ObjectOf(tree.Field("metadata", metadata), tree.Field("spec", m.Get("spec")))
}

// fieldSet is the fieldsV1 of a value.
func fieldSet(n *tree.Node) *tree.Node {
	var members []tree.Member
	for _, m := range n.Members() {
		members = append(members, tree.Field("f:"+m.Name, fieldSet(m.Value)))
	}
	return tree.EmptyObject().WithMembers(members)
}

// subtract returns the fields of set that taken lacks, or nil if none is left.
func subtract(set, taken *tree.Node) *tree.Node {
	var members []tree.Member
	for _, m := range set.Members() {
		if other := taken.Exactly(m.Name); other != nil {
			m.Value = subtract(m.Value, other)
		}
		members = append(members, m)
	}

	return tree.ObjectOf(members...)
}
