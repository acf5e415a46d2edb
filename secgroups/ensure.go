package secgroups

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/latchkey/latchkey/secgroups/internal/neutron"
)

// maxRounds ends a run that keeps making progress which others keep undoing.
const maxRounds = 100

// Plan returns what [Client.Ensure] would do, and sends only GETs. It expects a
// new group to start with Neutron's usual two rules, which let everything out.
// It fails where Ensure would, but for the quota and the cloud's policy.
func (c *Client) Plan(ctx context.Context, groups ...Group) (Changes, error) {
	r, err := c.newRun(groups)
	if err != nil {
		return Changes{}, named(err)
	}

	x, err := r.read(ctx)
	if err != nil {
		return Changes{}, named(err)
	}

	p, err := makePlan(r.want, x)
	if err == nil {
		err = r.foresee(ctx, p, x)
	}
	if err != nil {
		return Changes{}, named(err)
	}

	r.done = Changes{List: slices.Grow(r.done.List, p.size()), GroupIDs: p.groupIDs, Notes: p.notes}
	for _, steps := range p.batches() {
		r.record(steps...)
	}

	return r.done, nil
}

// Ensure creates the groups and rules that are missing and then, where a group
// asks for it, prunes. It removes no rule until every group has all its rules,
// so access that is still wanted is never lost, wherever the call fails. A
// second run writes nothing.
//
// Errors to branch on are [ErrInvalid], [ErrNotFound], [*DuplicateError],
// [*QuotaError] and [*APIError].
func (c *Client) Ensure(ctx context.Context, groups ...Group) (Changes, error) {
	r, err := c.newRun(groups)
	if err != nil {
		return Changes{}, named(err)
	}
	err = r.converge(ctx)
	return r.done, named(err)
}

// A run is one call of Ensure: rounds of reading, planning and writing.
type run struct {
	*session
	want []Group
	done Changes

	created  map[string]neutron.Group // by name; made by this run, and not yet seen to be alone
	raced    bool                     // another caller was creating the same groups
	inDoubt  []step                   // sent without a sure answer
	atQuota  error                    // the last round's refusal
	lastTodo int
	retry    neutron.Backoff
}

func (c *Client) newRun(groups []Group) (*run, error) {
	want, err := canonicalGroups(groups)
	if err != nil {
		return nil, err
	}

	s, err := c.session()
	if err != nil {
		return nil, err
	}

	return &run{session: s, want: want, created: map[string]neutron.Group{}, retry: s.Backoff()}, nil
}

func (r *run) record(steps ...step) {
	for _, s := range steps {
		r.done.List = append(r.done.List, s.Change)
	}
}

// read fetches the wanted groups, and those that their rules name.
func (r *run) read(ctx context.Context) (*index, error) {
	var ids, names []string
	for _, g := range r.want {
		if g.ID != "" {
			ids = append(ids, g.ID)
		}
	}

	x := r.newIndex()
	if err := r.lookUp(ctx, x, "id", ids); err != nil {
		return nil, err
	}

	settled := map[string]bool{"": true}
	for _, g := range r.want {
		if name := x.byID[g.ID].Name; g.ID != "" && (g.Name == "" || g.Name == name) {
			settled[name] = true
		}
	}

	for _, g := range r.want {
		if g.ID == "" || !settled[g.Name] {
			names = append(names, g.Name)
		}
		for _, rule := range g.Rules {
			if !settled[rule.Group] {
				names = append(names, rule.Group)
			}
		}
	}

	return x, r.lookUp(ctx, x, "name", names)
}

// A stale error is a failed write that reading again may get past.
type stale struct{ error }

func (e stale) Unwrap() error { return e.error }

func (r *run) converge(ctx context.Context) error {
	for range maxRounds {
		finished, err := r.round(ctx)
		if again, ok := errors.AsType[stale](err); ok {
			err = r.retry.Wait(ctx, again.error)
		}
		if finished || err != nil {
			return err
		}
	}
	return errors.New("the groups keep changing; is something else managing them?")
}

func (r *run) round(ctx context.Context) (finished bool, err error) {
	x, err := r.read(ctx)
	if err != nil {
		return false, err
	}
	if err := r.yieldTwins(ctx, x); err != nil {
		return false, err
	}

	p, err := makePlan(r.want, x)
	if _, twins := errors.AsType[*DuplicateError](err); twins && r.raced {
		return false, stale{err} // their creators are about to withdraw them
	} else if err != nil {
		return false, err
	}

	r.done.GroupIDs = p.groupIDs
	r.done.Notes = p.notes
	r.settleDoubts(p, x)

	progressed := p.size() < r.lastTodo
	r.lastTodo = p.size()
	if progressed && !r.raced {
		r.retry.Reset()
	}
	// At its quota Neutron refuses even a rule that exists, so the refusal
	// stands only if a fresh read leaves as much to do.
	if r.atQuota != nil && !progressed {
		return false, r.quotaError(ctx, r.atQuota, p)
	}

	r.atQuota = nil

	if len(p.creates) > 0 {
		// The next round's read shows their starting rules, and any twins.
		return false, r.judge(r.createGroups(ctx, p.creates), p.creates)
	}

	err = r.apply(ctx, p)
	return err == nil, err
}

// judge marks the failure of a write as stale if another round may get past it.
func (r *run) judge(err error, steps []step) error {
	if err == nil {
		return nil
	}

	err = fmt.Errorf("group %s: %s: %w", label(steps[0].Group, steps[0].GroupID), steps[0].Action, err)
	namesRemoteID := slices.ContainsFunc(steps, func(s step) bool { return s.Rule.GroupID != "" })
	switch afterFailedWrite(neutron.Refused(err).Type, neutron.Unsure(err), namesRemoteID) {
	case giveUp:
		return err
	case seeIfItHappened:
		r.inDoubt = steps
	case seeIfStillNeeded:
		r.atQuota = err
	}

	return stale{err}
}

// settleDoubts records the unanswered writes that turn out to have happened.
func (r *run) settleDoubts(p *plan, x *index) {
	if len(r.inDoubt) == 0 {
		return
	}

	identity := func(s step) string { return s.String() + s.RuleID }
	pending := map[string]bool{}
	for _, s := range slices.Concat(p.batches()...) {
		pending[identity(s)] = true
	}

	ruleIDs := map[ruleKey]string{}
	stored, _ := understood(x.byID[r.inDoubt[0].GroupID])
	for _, rule := range stored {
		ruleIDs[rule.key()] = rule.id
	}

	for _, s := range r.inDoubt {
		if pending[identity(s)] {
			continue
		}

		switch s.Action {
		case CreateGroup:
			s.GroupID = p.groupIDs[s.Group]
		case AddRule:
			s.RuleID = ruleIDs[s.rule().key()]
		}

		r.record(s)
	}

	r.inDoubt = nil
}

// yieldTwins deletes each group that this run has just created if another has
// its name. Of two creators at least one sees the other, so at most one group
// survives; if both yield, one gets there first after the pause. Electing a
// winner would not do, since the other may have seen no rival and gone on.
func (r *run) yieldTwins(ctx context.Context, x *index) error {
	var twins error
	for name, g := range r.created {
		x.add(g) // a lagging replica may not list it yet
		if _, _, err := x.find(name, ""); err != nil {
			r.raced = true
			twins = err
			_, err := r.DeleteGroup(ctx, g.ID)
			if neutron.Unsure(err) {
				return stale{fmt.Errorf("%w; withdrawing ours: %w", twins, err)}
			} else if err != nil {
				return fmt.Errorf("%w; withdrawing ours: %w", twins, err)
			}

			r.done.List = slices.DeleteFunc(r.done.List, func(c Change) bool { return c.GroupID == g.ID })
			delete(r.done.GroupIDs, name)
		}

		delete(r.created, name)
	}

	if twins != nil {
		return stale{twins}
	}

	return nil
}
