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

func (x *index) add(groups ...neutron.Group) {
	for _, g := range groups {
		if _, seen := x.byID[g.ID]; !seen && g.In(x.project) {
			x.byID[g.ID] = g
			x.byName[g.Name] = append(x.byName[g.Name], g.ID)
		}
	}
}

func (x *index) sorted() []neutron.Group {
	return slices.SortedFunc(maps.Values(x.byID), func(a, b neutron.Group) int { return strings.Compare(a.ID, b.ID) })
}

// find returns the group with the ID or, without an ID, the name.
func (x *index) find(name, id string) (g neutron.Group, ok bool, err error) {
	if id == "" {
		ids := x.byName[name]
		if len(ids) > 1 {
			return g, false, &DuplicateError{Name: name, IDs: slices.Sorted(slices.Values(ids))}
		}
		if len(ids) == 1 {
			id = ids[0]
		}
	}

	g, ok = x.byID[id]
	return g, ok, nil
}

// need is like find, for a group that has to exist.
func (x *index) need(name, id string) (neutron.Group, error) {
	g, ok, err := x.find(name, id)
	switch {
	case ok || err != nil:
		return g, err
	case id != "":
		return g, notFound("project %s has no group with the ID %q", x.project, id)
	}

	return g, notFound("project %s has no group named %q", x.project, name)
}

// nameRemote gives a rule's remote group by name, if that is unambiguous.
func (x *index) nameRemote(r Rule) Rule {
	if g, ok := x.byID[r.GroupID]; ok && g.Name != "" && slices.Equal(x.byName[g.Name], []string{g.ID}) {
		r.Group = g.Name
		r.GroupID = ""
	}
	return r
}

// lookUp adds the project's groups whose field, "name" or "id", has one of the values.
func (s *session) lookUp(ctx context.Context, x *index, field string, values []string) error {
	groups, err := s.GroupsWhere(ctx, field, values)
	x.add(groups...)
	return err
}

// lookUpForeign adds those of the IDs that x lacks, from whichever project.
// They can be found by ID only.
func (s *session) lookUpForeign(ctx context.Context, x *index, ids []string) error {
	ids = slices.DeleteFunc(slices.Clone(ids), func(id string) bool { _, ok := x.byID[id]; return ok })
	groups, err := s.ForeignGroups(ctx, ids)
	x.add(groups...)
	for _, g := range groups {
		x.byID[g.ID] = g
	}
	return err
}

func (s *session) allGroups(ctx context.Context) (*index, error) {
	groups, err := s.Groups(ctx)
	x := s.newIndex()
	x.add(groups...)
	return x, err
}
