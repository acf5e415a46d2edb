package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/latchkey/latchkey/secgroups"
)

// Terraform sees no order between two latchkey_security_group resources that name
// each other, so one of them may fail. This file lets the run, or the next, get past that.

const mutualAdvice = "If these groups refer to each other, run again, or move them into one latchkey_security_groups, which needs only one run."

// unfinishedTag marks a group that never got its rules, since one named a group
// that was yet to come. A tainted resource has no other way to tell its Delete.
const unfinishedTag = "latchkey-unfinished"

// A destroy waits this long for the groups that refer to its own to be destroyed or updated too.
const (
	referrerPolls    = 6
	referrerInterval = 500 * time.Millisecond
)

type mutualGroups struct {
	// deleting holds the IDs of the groups that this run was asked to destroy, by name.
	deleting sync.Map

	mu sync.Mutex
	// displaced holds, by a group's name, the rules that referred to it before it was replaced.
	displaced map[string][]secgroups.Group
}

func (s *settings) markUnfinished(ctx context.Context, id string) error {
	_, err := s.groups.Ensure(ctx, secgroups.Group{ID: id, Tags: []string{unfinishedTag}})

	return err
}

// deleteOne deletes a group, together with those that refer to it if this run destroys
// them too. If it is refused, nothing has changed.
func (s *settings) deleteOne(ctx context.Context, id string) error {
	g, err := s.groups.Read(ctx, id)
	if errors.Is(err, secgroups.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}

	s.mutualGroups.deleting.Store(g.Name, id)

	for poll := 1; ; poll++ {
		err = s.deleteWithReferrers(ctx, g)
		inUse, ok := errors.AsType[*secgroups.InUseError](err)

		switch {
		case !ok || len(inUse.Ports) > 0 || len(inUse.Groups) == 0:
			return err
		case slices.Contains(g.Tags, unfinishedTag):
			return s.deleteUnfinished(ctx, g, referrers(err))
		case poll == referrerPolls:
			return fmt.Errorf("%w\n\n%s", err, mutualAdvice)
		}

		select {
		case <-time.After(referrerInterval):
		case <-ctx.Done():
			return err
		}
	}
}

func (s *settings) deleteWithReferrers(ctx context.Context, g secgroups.Group) error {
	defer s.claims.lock("deleting groups")()

	together := map[string]string{g.Name: g.ID}
	for {
		err := s.deleteAll(ctx, together)
		size := len(together)
		for _, name := range referrers(err) {
			if id, ok := s.mutualGroups.deleting.Load(name); ok {
				together[name], _ = id.(string)
			}
		}

		if len(together) == size {
			return err
		}
	}
}

// referrers returns the names of the groups whose rules have stopped a Delete.
func referrers(err error) []string {
	var names []string
	switch err := err.(type) { //nolint:errorlint // this walks the whole tree, where errors.As stops at the first
	case *secgroups.InUseError:
		for _, label := range err.Groups {
			name, _ := strconv.Unquote(label)
			names = append(names, cmp.Or(name, label))
		}
	case interface{ Unwrap() error }:
		names = referrers(err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, cause := range err.Unwrap() {
			names = append(names, referrers(cause)...)
		}
	}

	return names
}

// deleteUnfinished lets a tainted group be replaced. It is on no port, so the rules
// that refer to it admit nothing, and its replacement gives them back.
func (s *settings) deleteUnfinished(ctx context.Context, g secgroups.Group, referrers []string) error {
	for _, name := range referrers {
		other, err := s.groups.Read(ctx, name)
		if err != nil {
			return err
		}

		rules := slices.DeleteFunc(other.Rules, func(r secgroups.Rule) bool { return r.Group != g.Name })
		if _, err := s.groups.Ensure(ctx, secgroups.Group{ID: other.ID, Remove: rules}); err != nil {
			return err
		}

		s.mutualGroups.displace(g.Name, secgroups.Group{ID: other.ID, Rules: rules})
	}

	_, err := s.groups.Delete(ctx, secgroups.Group{ID: g.ID})

	return err
}

func (m *mutualGroups) displace(name string, referrer secgroups.Group) {
	m.mu.Lock()
	defer m.mu.Unlock()

	if m.displaced == nil {
		m.displaced = map[string][]secgroups.Group{}
	}
	m.displaced[name] = append(m.displaced[name], referrer)
}

// restoreReferrers gives other groups back the rules that named the group before it was replaced.
func (s *settings) restoreReferrers(ctx context.Context, name string) error {
	s.mutualGroups.mu.Lock()
	displaced := s.mutualGroups.displaced[name]
	delete(s.mutualGroups.displaced, name)
	s.mutualGroups.mu.Unlock()

	for _, g := range displaced {
		if _, err := s.groups.Ensure(ctx, g); err != nil && !errors.Is(err, secgroups.ErrNotFound) {
			return err
		}
	}

	return nil
}
