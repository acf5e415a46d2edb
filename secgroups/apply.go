package secgroups

import (
	"context"
	"fmt"
	"net/http"
	"slices"
)

func (r *run) createGroups(ctx context.Context, steps []step) error {
	var bodies []groupRequest
	for _, s := range steps {
		bodies = append(bodies, s.group)
	}
	made, err := fetch[[]wireGroup](ctx, r.session, request{
		method: http.MethodPost, path: groupsPath, body: map[string][]groupRequest{"security_groups": bodies},
	}, "security_groups")
	if err != nil {
		return err
	}
	for _, g := range made {
		if g.ID != "" && r.owns(g.wireOwned) {
			r.created[g.Name], r.done.GroupIDs[g.Name] = g, g.ID
		}
		r.done.List = append(r.done.List, Change{Action: CreateGroup, Group: g.Name, GroupID: g.ID})
	}
	for _, s := range steps {
		if _, ok := r.created[s.Group]; !ok {
			// Going on would create it again in every round.
			return fmt.Errorf("the cloud did not create %q under that name in project %s", s.Group, r.project)
		}
	}
	return nil
}

// apply carries out a plan whose groups all exist.
func (r *run) apply(ctx context.Context, p *plan) error {
	for _, phase := range []struct {
		batches [][]step
		write   func(context.Context, []step) error
	}{
		{slices.Collect(slices.Chunk(p.updates, 1)), r.updateGroup},
		{p.tags, r.addTags},
		{p.adds, r.addRules},
		{slices.Collect(slices.Chunk(p.removes, 1)), r.removeRule},
	} {
		for _, steps := range phase.batches {
			if err := phase.write(ctx, steps); err != nil {
				return r.judge(err, steps)
			}
			r.lastTodo -= len(steps)
			r.retry.failures = 0
		}
	}
	return nil
}

func (r *run) updateGroup(ctx context.Context, steps []step) error {
	s := steps[0]
	_, err := r.do(ctx, request{
		method: http.MethodPut, path: itemPath(groupsPath, s.GroupID), body: map[string]groupRequest{"security_group": s.group},
	})
	if err == nil {
		r.record(s)
	}
	return err
}

// addTags sends the whole list, as a tag in the URL cannot hold every character.
func (r *run) addTags(ctx context.Context, steps []step) error {
	tags := slices.Clone(steps[0].tags)
	for _, s := range steps {
		tags = append(tags, s.Detail)
	}
	_, err := r.do(ctx, request{
		method: http.MethodPut, path: itemPath(groupsPath, steps[0].GroupID) + "/tags", body: map[string][]string{"tags": tags},
	})
	if err == nil {
		r.record(steps...)
	}
	return err
}

func (r *run) addRules(ctx context.Context, steps []step) error {
	bodies := make([]ruleRequest, len(steps))
	for i, s := range steps {
		bodies[i] = newRuleRequest(s.rule(), s.GroupID, r.project)
	}
	made, err := fetch[[]wireRule](ctx, r.session, request{
		method: http.MethodPost, path: rulesPath, body: map[string][]ruleRequest{"security_group_rules": bodies},
	}, "security_group_rules")
	if err != nil {
		return err
	}
	ids := make(map[ruleKey]string, len(made))
	for _, w := range made {
		if rule, ok := w.rule(); ok {
			ids[rule.key()] = w.ID
		}
	}
	for _, s := range steps {
		if s.RuleID = ids[s.rule().key()]; s.RuleID != "" {
			r.record(s)
		} else if err == nil {
			err = fmt.Errorf("the cloud stored something other than %v; look at the group, where nothing was pruned", s.Rule)
		}
	}
	return err
}

func (r *run) removeRule(ctx context.Context, steps []step) error {
	removed, err := r.remove(ctx, rulesPath, steps[0].RuleID)
	if removed {
		r.record(steps...)
	}
	return err
}
