package secgroups

import (
	"context"
	"fmt"
	"slices"
)

// checkPlan makes the reads that show whether Neutron would refuse a plan's
// writes. Ensure does without them, since Neutron tells it.
func (s *session) checkPlan(ctx context.Context, p *plan, known *index) error {
	var remotes, addressGroups, turningStateless []string
	for _, add := range slices.Concat(p.adds...) {
		remotes = append(remotes, add.Rule.GroupID)
		addressGroups = append(addressGroups, add.Rule.AddressGroupID)
	}

	for _, update := range p.updates {
		if update.group.Stateful != nil {
			turningStateless = append(turningStateless, update.GroupID)
		}
	}

	remotes = distinct(remotes)
	if err := s.lookUpForeign(ctx, known, remotes); err != nil {
		return err
	}

	for _, id := range remotes {
		if _, err := known.need("", id); err != nil {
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

	ports, err := s.Members(ctx, turningStateless)
	for _, id := range turningStateless {
		if using := describeMembers(ports, id); using != nil {
			return fmt.Errorf("a group cannot turn stateless on a port: %w", &InUseError{Name: known.byID[id].Name, ID: id, Ports: using})
		}
	}

	return err
}
