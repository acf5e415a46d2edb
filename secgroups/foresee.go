package secgroups

import (
	"context"
	"fmt"
	"slices"
)

// foresee makes the reads that show whether Neutron would refuse a plan's
// writes. Ensure does without them, since Neutron tells it.
func (s *session) foresee(ctx context.Context, p *plan, x *index) error {
	var remotes, addressGroups, turning []string
	for _, add := range slices.Concat(p.adds...) {
		remotes = append(remotes, add.Rule.GroupID)
		addressGroups = append(addressGroups, add.Rule.AddressGroupID)
	}

	for _, update := range p.updates {
		if update.group.Stateful != nil {
			turning = append(turning, update.GroupID)
		}
	}

	distinct := func(ids []string) []string {
		return slices.Compact(slices.Sorted(slices.Values(slices.DeleteFunc(ids, func(id string) bool { return id == "" }))))
	}

	remotes = distinct(remotes)
	if err := s.lookUpForeign(ctx, x, remotes); err != nil {
		return err
	}

	for _, id := range remotes {
		if _, err := x.need("", id); err != nil {
			return fmt.Errorf("a rule's remote group: %w", err)
		}
	}

	for _, id := range distinct(addressGroups) {
		if _, ok, err := s.AddressGroup(ctx, id); err != nil {
			return err
		} else if !ok {
			return notFound("project %s has no address group with the ID %q", s.Project, id)
		}
	}

	ports, err := s.Members(ctx, turning)
	for _, id := range turning {
		if using := describeMembers(ports, id); using != nil {
			return fmt.Errorf("a group cannot turn stateless on a port: %w", &InUseError{Name: x.byID[id].Name, ID: id, Ports: using})
		}
	}

	return err
}
