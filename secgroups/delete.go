package secgroups

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/secgroups/internal/neutron"
)

// Delete deletes the groups, each found by its ID or else its Name. One that
// does not exist is no error. If a port has any of them, or a rule in a group
// that stays refers to one, it deletes none and returns an [*InUseError] for each.
// Neutron alone would silently drop such a rule, so delete groups that refer to each
// other in one call. Only an administrator sees other projects' rules.
//
// Delete reads the groups back, and one that is still there is [ErrNotApplied].
func (c *Client) Delete(ctx context.Context, groups ...Group) (Changes, error) {
	var done Changes
	err := c.delete(ctx, groups, &done)
	return done, named(err)
}

func (c *Client) delete(ctx context.Context, groups []Group, done *Changes) error {
	for i, g := range groups {
		if err := checkIdentity(g); err != nil {
			return fmt.Errorf("group %d: %w", i+1, err)
		}
	}

	s, err := c.session()
	if err != nil || len(groups) == 0 {
		return err
	}

	known, err := s.allGroups(ctx)
	if err != nil {
		return err
	}

	var unwanted []string
	for _, g := range groups {
		have, ok, err := known.find(g.Name, g.ID)
		if err != nil {
			return err
		}
		if have.Name == "default" {
			return errors.New("group default cannot be deleted, as Neutron would create it again; prune it instead")
		}
		if ok && !slices.Contains(unwanted, have.ID) {
			unwanted = append(unwanted, have.ID)
		}
	}

	if err := s.refuseInUse(ctx, known, unwanted); err != nil {
		return err
	}

	for _, id := range unwanted {
		g := known.byID[id]
		deleted, err := s.deleteGroup(ctx, id)
		if neutron.Refused(err).Type == "SecurityGroupInUse" {
			return &InUseError{Name: g.Name, ID: id}
		}
		if err != nil {
			return fmt.Errorf("deleting group %s: %w", label(g.Name, id), err)
		}

		if deleted {
			done.List = append(done.List, Change{Action: DeleteGroup, Group: g.Name, GroupID: id})
		}
	}

	return s.verifyDeleted(ctx, unwanted, done)
}

// verifyDeleted reads the groups back. It reads twice, to allow for a replica that lags.
func (s *session) verifyDeleted(ctx context.Context, ids []string, done *Changes) error {
	retry := s.Backoff()
	for reads := 1; ; reads++ {
		known := s.newIndex()
		if err := s.lookUp(ctx, known, "id", ids); err != nil {
			return err
		}

		var failure error
		for _, id := range ids {
			if g, ok := known.byID[id]; ok {
				failure = errors.Join(failure, errs.Newf(ErrNotApplied, "group %s is still there after its deletion; the cloud's policy may forbid deleting it", label(g.Name, id)))
			}
		}

		if failure == nil || reads == maxAnswers {
			done.List = slices.DeleteFunc(done.List, func(c Change) bool { return known.byID[c.GroupID].ID != "" })
			return failure
		}

		if err := retry.Wait(ctx, failure); err != nil {
			return err
		}
	}
}

func (s *session) refuseInUse(ctx context.Context, known *index, unwanted []string) error {
	ports, err := s.Members(ctx, unwanted)
	if err != nil {
		return err
	}

	// This listing adds other projects' rules, where the caller may see them.
	rules, err := s.RulesFrom(ctx, unwanted)
	if err != nil {
		return err
	}

	referrers := map[string]map[string]bool{}
	for _, id := range unwanted {
		referrers[id] = map[string]bool{}
	}

	note := func(r neutron.Rule, groupID string) {
		if referrers[r.RemoteGroupID] != nil && referrers[groupID] == nil {
			referrers[r.RemoteGroupID][label(known.byID[groupID].Name, groupID)] = true
		}
	}

	for _, r := range rules {
		note(r, r.GroupID)
	}

	for _, g := range known.byID {
		for _, r := range g.Rules {
			note(r, g.ID)
		}
	}

	var refusals []error
	for _, id := range unwanted {
		e := &InUseError{Name: known.byID[id].Name, ID: id, Groups: slices.Sorted(maps.Keys(referrers[id]))}
		e.Ports = describeMembers(ports, id)
		if len(e.Ports)+len(e.Groups) > 0 {
			refusals = append(refusals, e)
		}
	}

	return errors.Join(refusals...)
}

func describeMembers(ports []neutron.Port, groupID string) (members []string) {
	for _, p := range ports {
		if slices.Contains(p.Groups, groupID) {
			members = append(members, describePort(p))
		}
	}
	return members
}

func describePort(p neutron.Port) string {
	s := word(p.ID)
	if p.Name != "" {
		s += " " + quote(p.Name)
	}
	if p.DeviceID != "" {
		s += " of server " + word(p.DeviceID)
	}

	return s
}

func (s *session) deleteGroup(ctx context.Context, id string) (deleted bool, err error) {
	for retry := s.Backoff(); ; {
		deleted, err = s.DeleteGroup(ctx, id)
		if !neutron.Unsure(err) {
			return deleted, err
		}
		if err := retry.Wait(ctx, err); err != nil {
			return false, err
		}

		known := s.newIndex()
		if err := s.lookUp(ctx, known, "id", []string{id}); err != nil {
			return false, err
		}
		if _, ok := known.byID[id]; !ok {
			return true, nil
		}
	}
}
