package secgroups

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/secgroups/internal/neutron"
)

// An index holds the groups that a call has read.
type index struct {
	project string
	byID    map[string]neutron.Group
	byName  map[string][]string // IDs, of the project's own groups only
}

func (s *session) newIndex() *index {
	return &index{project: s.Project, byID: map[string]neutron.Group{}, byName: map[string][]string{}}
}

func (known *index) add(groups ...neutron.Group) {
	for _, g := range groups {
		if _, seen := known.byID[g.ID]; !seen && g.In(known.project) {
			known.byID[g.ID] = g
			known.byName[g.Name] = append(known.byName[g.Name], g.ID)
		}
	}
}

func (known *index) sorted() []neutron.Group {
	return slices.SortedFunc(maps.Values(known.byID), func(a, b neutron.Group) int { return strings.Compare(a.ID, b.ID) })
}

// find returns the group with the ID or, without an ID, the name.
func (known *index) find(name, id string) (g neutron.Group, ok bool, err error) {
	if id == "" {
		ids := known.byName[name]
		if len(ids) > 1 {
			return g, false, &DuplicateError{Name: name, IDs: slices.Sorted(slices.Values(ids))}
		}
		if len(ids) == 1 {
			id = ids[0]
		}
	}

	g, ok = known.byID[id]
	return g, ok, nil
}

// need is like find, for a group that has to exist.
func (known *index) need(name, id string) (neutron.Group, error) {
	g, ok, err := known.find(name, id)
	switch {
	case ok || err != nil:
		return g, err
	case id != "":
		return g, notFound("project %s has no group with the ID %q", known.project, id)
	}

	return g, notFound("project %s has no group named %q", known.project, name)
}

// nameRemote gives a rule's remote group by name, if that is unambiguous.
func (known *index) nameRemote(r Rule) Rule {
	if g, ok := known.byID[r.GroupID]; ok && g.Name != "" && slices.Equal(known.byName[g.Name], []string{g.ID}) {
		r.Group = g.Name
		r.GroupID = ""
	}
	return r
}

// lookUp adds the project's groups whose field, "name" or "id", has one of the values.
func (s *session) lookUp(ctx context.Context, known *index, field string, values []string) error {
	groups, err := s.GroupsWhere(ctx, field, values)
	known.add(groups...)
	return err
}

// lookUpForeign adds those of the IDs that known lacks, from whichever project.
// They can be found by ID only.
func (s *session) lookUpForeign(ctx context.Context, known *index, ids []string) error {
	ids = slices.DeleteFunc(slices.Clone(ids), func(id string) bool { _, ok := known.byID[id]; return ok })
	groups, err := s.ForeignGroups(ctx, ids)
	known.add(groups...)
	for _, g := range groups {
		known.byID[g.ID] = g
	}
	return err
}

func (s *session) allGroups(ctx context.Context) (*index, error) {
	groups, err := s.Groups(ctx)
	known := s.newIndex()
	known.add(groups...)
	return known, err
}

// checkStatefulness refuses groups that no port can have together.
func (known *index) checkStatefulness(groupIDs []string) error {
	var stateful, stateless string
	for _, id := range groupIDs {
		g, ok := known.byID[id]
		if ok && g.Stateless() {
			stateless = label(g.Name, id)
		} else if ok {
			stateful = label(g.Name, id)
		}
	}

	if stateful != "" && stateless != "" {
		return invalid("group %s is stateless and group %s is stateful, and Neutron allows only one kind on a port", stateless, stateful)
	}

	return nil
}

// distinct returns the values in order, each once, and without the empty one.
func distinct(values []string) []string {
	sorted := slices.Sorted(slices.Values(values))

	return slices.DeleteFunc(slices.Compact(sorted), func(s string) bool { return s == "" })
}
