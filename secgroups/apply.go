package secgroups

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/latchkey/latchkey/secgroups/internal/neutron"
)

func (r *run) createGroups(ctx context.Context, steps []step) error {
	var bodies []neutron.GroupRequest
	for _, s := range steps {
		bodies = append(bodies, s.group)
	}

	made, err := r.CreateGroups(ctx, bodies)
	if err != nil {
		return err
	}

	for _, g := range made {
		if g.ID != "" && g.In(r.Project) {
			r.created[g.Name] = g
			r.ours[g.Name] = g.ID
			r.done.GroupIDs[g.Name] = g.ID
		}
		r.done.List = append(r.done.List, Change{Action: CreateGroup, Group: g.Name, GroupID: g.ID})
	}

	for _, s := range steps {
		if _, ok := r.created[s.Group]; !ok {
			// Going on would create it again in every round.
			return fmt.Errorf("the cloud did not create %q under that name in project %s", s.Group, r.Project)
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
		{p.tags, r.setTags},
		{p.adds, r.addRules},
		{slices.Collect(slices.Chunk(p.removes, 1)), r.removeRule},
	} {
		for _, steps := range phase.batches {
			if err := phase.write(ctx, steps); err != nil {
				return r.classify(err, steps)
			}

			for _, s := range steps {
				r.answered[s.id()]++
			}

			r.lastPlanSize -= len(steps)
			r.retry.Reset()
		}
	}
	return nil
}

func (r *run) updateGroup(ctx context.Context, steps []step) error {
	s := steps[0]
	err := r.UpdateGroup(ctx, s.GroupID, s.group)
	if err == nil {
		r.record(s)
	}
	return err
}

func (r *run) setTags(ctx context.Context, steps []step) error {
	err := r.SetTags(ctx, steps[0].GroupID, steps[0].tags)
	if err == nil {
		r.record(steps...)
	}

	return err
}

func (r *run) addRules(ctx context.Context, steps []step) error {
	bodies := make([]neutron.RuleRequest, len(steps))
	for i, s := range steps {
		bodies[i] = newRuleRequest(s.rule(), s.GroupID, r.Project)
	}

	made, err := r.CreateRules(ctx, bodies)
	if err != nil {
		return err
	}

	ids := make(map[ruleKey]string, len(made))
	for _, w := range made {
		if rule, ok := readRule(w); ok {
			ids[rule.key()] = w.ID
		}
	}

	for _, s := range steps {
		s.RuleID = ids[s.rule().key()]
		if s.RuleID != "" {
			r.record(s)
		} else if err == nil {
			err = fmt.Errorf("the cloud stored something other than %v; look at the group, where nothing was pruned", s.Rule)
		}
	}

	return err
}

func (r *run) removeRule(ctx context.Context, steps []step) error {
	id := steps[0].RuleID
	removed, err := r.DeleteRule(ctx, id)
	if removed {
		r.record(steps...)
	}

	// One rule that is not ours to remove must not keep the others open.
	status := neutron.Refused(err).StatusCode
	if status == http.StatusForbidden || status == http.StatusNotFound {
		r.refusals[id] = err
		return nil
	}

	return err
}
