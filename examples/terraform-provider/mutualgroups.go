package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/latchkey/latchkey/secgroups"
)

// Terraform sees no order between two latchkey_security_group resources that name
// each other, so one of them may fail. This file lets the next run get past that.

const mutualAdvice = "If these groups refer to each other, run again, or move them into one latchkey_security_groups, which needs only one run."

// unfinishedTag marks a group that never got its rules, since one named a group
// that was yet to come. A tainted resource has no other way to tell its Delete.
const unfinishedTag = "latchkey-unfinished"

func (s *settings) markUnfinished(ctx context.Context, id string) error {
	_, err := s.groups.Ensure(ctx, secgroups.Group{ID: id, Tags: []string{unfinishedTag}})
	return err
}

// deleteOne deletes a group. If only other groups' rules are in the way, it
// loosens the knot. No port has the group then, so that changes no traffic.
func (s *settings) deleteOne(ctx context.Context, id string) error {
	_, err := s.groups.Delete(ctx, secgroups.Group{ID: id})
	inUse, ok := errors.AsType[*secgroups.InUseError](err)
	if !ok || len(inUse.Ports) > 0 || len(inUse.Groups) == 0 {
		return err
	}
	g, readErr := s.groups.Read(ctx, id)
	if readErr != nil {
		return errors.Join(err, readErr)
	}
	if !slices.Contains(g.Tags, unfinishedTag) {
		// Without its own references, the groups that refer to it can go, and then so can it.
		_, dropErr := s.dropRules(ctx, g, func(r secgroups.Rule) bool { return r.Group+r.GroupID != "" && r.Group != g.Name })
		return errors.Join(fmt.Errorf("%w\n\n%s", err, mutualAdvice), dropErr)
	}
	for _, referrer := range inUse.Groups {
		if name, err := strconv.Unquote(referrer); err == nil {
			referrer = name
		}
		other, err := s.groups.Read(ctx, referrer)
		if err != nil {
			return err
		}
		dropped, err := s.dropRules(ctx, other, func(r secgroups.Rule) bool { return r.Group == g.Name })
		if err != nil {
			return err
		}
		s.mu.Lock()
		s.displaced[g.Name] = append(s.displaced[g.Name], secgroups.Group{ID: other.ID, Rules: dropped})
		s.mu.Unlock()
	}
	_, err = s.groups.Delete(ctx, secgroups.Group{ID: id})
	return err
}

func (s *settings) dropRules(ctx context.Context, g secgroups.Group, drop func(secgroups.Rule) bool) (dropped []secgroups.Rule, err error) {
	rest := secgroups.Group{ID: g.ID, Prune: true, PruneEgress: true}
	for _, rule := range g.Rules {
		if drop(rule) {
			dropped = append(dropped, rule)
		} else {
			rest.Rules = append(rest.Rules, rule)
		}
	}
	if dropped != nil {
		_, err = s.groups.Ensure(ctx, rest)
	}
	return dropped, err
}

// restoreReferrers gives other groups back the rules that named the group before it was replaced.
func (s *settings) restoreReferrers(ctx context.Context, name string) error {
	s.mu.Lock()
	referrers := s.displaced[name]
	delete(s.displaced, name)
	s.mu.Unlock()
	for _, g := range referrers {
		if _, err := s.groups.Ensure(ctx, g); err != nil && !errors.Is(err, secgroups.ErrNotFound) {
			return err
		}
	}
	return nil
}
