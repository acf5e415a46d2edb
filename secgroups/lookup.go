package secgroups

import (
	"context"
	"net/url"
	"slices"
)

// Neutron's filters only narrow a listing: they follow the database's
// collation, and some back ends ignore them. So each is applied again here.

func (s *session) scope() url.Values { return url.Values{"project_id": {s.project}} }

func (s *session) owns(o wireOwned) bool { return o.project() == s.project || o.project() == "" }

// An index holds the groups that a call has read.
type index struct {
	project string
	byID    map[string]wireGroup
	byName  map[string][]string // IDs, of the project's own groups only
}

func (s *session) newIndex() *index {
	return &index{project: s.project, byID: map[string]wireGroup{}, byName: map[string][]string{}}
}

func (x *index) add(groups ...wireGroup) {
	for _, g := range groups {
		if _, seen := x.byID[g.ID]; !seen && (g.project() == x.project || g.project() == "") {
			x.byID[g.ID] = g
			x.byName[g.Name] = append(x.byName[g.Name], g.ID)
		}
	}
}

// find returns the group with the ID or, without an ID, the name.
func (x *index) find(name, id string) (g wireGroup, ok bool, err error) {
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
func (x *index) need(name, id string) (wireGroup, error) {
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
		r.Group, r.GroupID = g.Name, ""
	}
	return r
}

// lookUp adds the project's groups whose field, "name" or "id", has one of the values.
func (s *session) lookUp(ctx context.Context, x *index, field string, values []string) error {
	groups, err := listWhere[wireGroup](ctx, s, groupsPath, s.scope(), field, values)
	x.add(groups...)
	return err
}

// lookUpForeign adds those of the IDs that x lacks, from whichever project.
// They can be found by ID only.
func (s *session) lookUpForeign(ctx context.Context, x *index, ids []string) error {
	ids = slices.DeleteFunc(slices.Clone(ids), func(id string) bool { _, ok := x.byID[id]; return ok })
	groups, err := listWhere[wireGroup](ctx, s, groupsPath, nil, "id", ids)
	x.add(groups...)
	for _, g := range groups {
		x.byID[g.ID] = g
	}
	return err
}

func (s *session) allGroups(ctx context.Context) (*index, error) {
	groups, err := list[wireGroup](ctx, s, groupsPath, s.scope())
	x := s.newIndex()
	x.add(groups...)
	return x, err
}

// portsWhere lists the project's ports whose field has one of the values.
func (s *session) portsWhere(ctx context.Context, field string, values []string, of func(wirePort) string) ([]wirePort, error) {
	ports, err := listWhere[wirePort](ctx, s, portsPath, s.scope(), field, values)
	return slices.DeleteFunc(ports, func(p wirePort) bool {
		return !s.owns(p.wireOwned) || !slices.Contains(values, of(p))
	}), err
}

func (s *session) serverPorts(ctx context.Context, serverID string) ([]wirePort, error) {
	return s.portsWhere(ctx, "device_id", []string{serverID}, func(p wirePort) string { return p.DeviceID })
}

// members lists the ports that have any of the groups, in whichever project.
// Callers pick each group's ports by their Groups.
func (s *session) members(ctx context.Context, groupIDs []string) ([]wirePort, error) {
	return listWhere[wirePort](ctx, s, portsPath, nil, "security_groups", groupIDs)
}
