package schema

import (
	"slices"

	"github.com/latchkey/latchkey/machineconfig/internal/tree"
)

// Merge gives what Ignition's merge gives when folded over decoded values, from
// first to last. Taking all at once keeps it linear in the number of configs.
func Merge(s *Shape, values []*tree.Node) *tree.Node {
	switch {
	case len(values) == 0:
		return nil
	case s.kind == tree.List:
		return mergeLists(s, values)
	case s.kind != tree.Object:
		return values[len(values)-1].Unplaced()
	}

	if s.sharedKeys != nil {
		values = dropMovedItems(s, values)
	}

	var members []tree.Member
	for _, f := range s.fields {
		if !f.in(Latest) {
			continue
		}

		var given []*tree.Node
		for _, v := range values {
			// A 2.2 leftover, or a config that is reported anyway, may have another type.
			if n := v.Exactly(f.name); n.Kind() == f.shape.kind {
				given = append(given, n)
			}
		}

		if merged := Merge(f.shape, given); merged != nil {
			members = append(members, tree.Field(f.name, merged))
		}
	}

	return tree.ObjectOf(members...)
}

// mergeLists joins items of the same key, in the place of the first.
func mergeLists(s *Shape, lists []*tree.Node) *tree.Node {
	var groups [][]*tree.Node
	place := map[string]int{}
	for _, list := range lists {
		for _, item := range list.Items() {
			if item == nil {
				continue
			}

			key := s.keyOf(item)
			switch i, ok := place[key]; {
			case !ok || s.repeats:
				place[key] = len(groups)
				groups = append(groups, []*tree.Node{item})
			case s.needs != "" && item.Get(s.needs) == nil:
				groups[i] = nil
				delete(place, key)
			default:
				groups[i] = append(groups[i], item)
			}
		}
	}

	var items []*tree.Node
	for _, group := range groups {
		if item := Merge(s.item, group); item != nil {
			items = append(items, item)
		}
	}

	return tree.ListOf(items...)
}

// dropMovedItems drops what a later value moved to another list, as when a link
// takes the path of a file.
func dropMovedItems(s *Shape, values []*tree.Node) []*tree.Node {
	type claim struct {
		list  string
		since int
	}
	lists := slices.DeleteFunc(slices.Clone(s.fields), func(f field) bool { return !slices.Contains(s.sharedKeys, f.name) })
	claims := map[string]claim{}
	contested := false
	for i, v := range values {
		for _, f := range lists {
			for _, item := range v.Get(f.name).Items() {
				key := f.shape.keyOf(item)
				if c, ok := claims[key]; c.list != f.name {
					claims[key] = claim{f.name, i}
					contested = contested || ok
				}
			}
		}
	}

	if !contested {
		return values
	}

	settled := make([]*tree.Node, len(values))
	for i, v := range values {
		for _, f := range lists {
			v = v.Map(func(item *tree.Node) *tree.Node {
				if c := claims[f.shape.keyOf(item)]; c.list != f.name || i < c.since {
					return nil
				}
				return item
			}, f.name, tree.Each)
		}
		settled[i] = v
	}

	return settled
}
