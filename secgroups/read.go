package secgroups

import (
	"context"
	"regexp"
	"slices"

	"github.com/latchkey/latchkey/secgroups/internal/neutron"
)

var uuidPattern = regexp.MustCompile(`^[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}$`)

// Read returns the project's group with the given ID or, failing that, name.
// A missing one is [ErrNotFound]. Passing the result to [Client.Ensure] changes nothing.
//
// Rules are canonical, in a fixed order, and listed once however many copies
// exist. A remote group is given by name where that is unambiguous, else by ID.
func (c *Client) Read(ctx context.Context, nameOrID string) (Group, error) {
	g, err := c.read(ctx, nameOrID)
	return g, named(err)
}

func (c *Client) read(ctx context.Context, nameOrID string) (Group, error) {
	if err := checkIdentity(Group{Name: nameOrID}); err != nil {
		return Group{}, err
	}

	s, err := c.session()
	if err != nil {
		return Group{}, err
	}

	have, err := s.findOne(ctx, nameOrID)
	if err != nil {
		return Group{}, err
	}

	stored, unknown := storedRules(have)
	sortRules(stored)
	stored = slices.CompactFunc(stored, func(a, b storedRule) bool { return a.key() == b.key() })
	known := s.newIndex()
	if slices.ContainsFunc(stored, func(r storedRule) bool { return r.GroupID != "" && r.GroupID != have.ID }) {
		known, err = s.allGroups(ctx)
		if err != nil {
			return Group{}, err
		}
	}

	known.add(have)
	g := Group{
		ID: have.ID, Name: have.Name, Description: have.Description, Stateless: have.Stateless(),
		Tags: slices.Sorted(slices.Values(have.Tags)),
	}
	for _, w := range unknown {
		g.UnknownRuleIDs = append(g.UnknownRuleIDs, w.ID)
	}

	for _, r := range stored {
		g.Rules = append(g.Rules, known.nameRemote(r.Rule))
	}

	return g, nil
}

func (s *session) findOne(ctx context.Context, nameOrID string) (neutron.Group, error) {
	known := s.newIndex()
	if uuidPattern.MatchString(nameOrID) {
		if err := s.lookUp(ctx, known, "id", []string{nameOrID}); err != nil {
			return neutron.Group{}, err
		}
	}

	if _, ok := known.byID[nameOrID]; !ok {
		if err := s.lookUp(ctx, known, "name", []string{nameOrID}); err != nil {
			return neutron.Group{}, err
		}
	}

	if g, ok := known.byID[nameOrID]; ok {
		return g, nil
	}

	g, ok, err := known.find(nameOrID, "")
	if !ok && err == nil {
		err = notFound("project %s has no group with the name or ID %q", s.Project, nameOrID)
	}

	return g, err
}
