package secgroups

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/secgroups/internal/neutron"
)

// maxRounds ends a run that keeps making progress which others keep undoing.
const maxRounds = 100

// Plan returns what [Client.Ensure] would do, and sends only GETs. It expects a
// new group to start with Neutron's usual two rules, which let everything out.
// It fails where Ensure would, but for the quota, the cloud's policy, and rules that
// cannot be pruned, which get a note.
//
// To see drift, plan the rules that you hold with Prune and PruneEgress set. An
// [AddRule] is then a rule that has gone missing, and a [RemoveRule] one that has
// appeared. A plan takes a remote group's name and its ID for the same.
func (c *Client) Plan(ctx context.Context, groups ...Group) (Changes, error) {
	r, err := c.newRun(groups)
	if err != nil {
		return Changes{}, named(err)
	}

	known, err := r.read(ctx)
	if err != nil {
		return Changes{}, named(err)
	}

	p, err := makePlan(r.want, known)
	if err != nil {
		return Changes{}, named(err)
	}
	if err := r.checkNew(p); err != nil {
		return Changes{}, named(err)
	}
	if err := r.checkPlan(ctx, p, known); err != nil {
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
// A first run makes three reads, one write for all new groups, and one for each
// group's rules. Each removal, and each group's tags, take one more. A rerun makes
// one read for each page or batch of names, and one more if it mixes names and IDs.
//
// After its writes it reads the groups back, so a nil error means that they are as
// described. A change that does not show is [ErrNotApplied], and the error names it.
//
// Errors to branch on are [ErrInvalid], [ErrNotFound], [ErrExists], [*DuplicateError],
// [*QuotaError] and [*APIError].
func (c *Client) Ensure(ctx context.Context, groups ...Group) (Changes, error) {
	r, err := c.newRun(groups)
	if err != nil {
		return Changes{}, named(err)
	}
	err = r.converge(ctx)
	return r.done, named(err)
}

// A run is one call of Ensure: rounds of reading, planning and writing. It ends
// when a read leaves nothing to do.
type run struct {
	*session
	want []Group
	done Changes

	ours       map[string]string        // the IDs of the groups that this run made, by name
	created    map[string]neutron.Group // those of them not yet seen to be alone with their name
	raced      bool                     // another caller was creating the same groups
	answered   map[stepID]int           // how often Neutron has answered each step
	refusals   map[string]error         // of removals, by rule ID
	unanswered []step                   // sent without a sure answer
	atQuota    error                    // the last round's refusal

	lastPlanSize int
	retry        neutron.Backoff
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

	return &run{
		session:  s,
		want:     want,
		ours:     map[string]string{},
		created:  map[string]neutron.Group{},
		answered: map[stepID]int{},
		refusals: map[string]error{},
		retry:    s.Backoff(),
	}, nil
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

	known := r.newIndex()
	if err := r.lookUp(ctx, known, "id", ids); err != nil {
		return nil, err
	}

	// A group that was found by its ID needs no lookup by name, nor does a rule without a remote group.
	noLookup := map[string]bool{"": true}
	for _, g := range r.want {
		name := known.byID[g.ID].Name
		keepsName := g.Name == "" || g.Name == name
		if g.ID != "" && keepsName {
			noLookup[name] = true
		}
	}

	for _, g := range r.want {
		if g.ID == "" || !noLookup[g.Name] {
			names = append(names, g.Name)
		}
		for _, rule := range slices.Concat(g.Rules, g.Remove) {
			if !noLookup[rule.Group] {
				names = append(names, rule.Group)
			}
		}
	}

	return known, r.lookUp(ctx, known, "name", names)
}

// A retryable error is a failed write that reading again may get past.
type retryable struct{ error }

func (e retryable) Unwrap() error { return e.error }

func (r *run) converge(ctx context.Context) error {
	for range maxRounds {
		finished, err := r.round(ctx)
		if again, ok := errors.AsType[retryable](err); ok {
			err = r.retry.Wait(ctx, again.error)
		}
		if finished || err != nil {
			return err
		}
	}
	return errors.New("the groups keep changing; is something else managing them?")
}

func (r *run) round(ctx context.Context) (finished bool, err error) {
	known, err := r.read(ctx)
	if err != nil {
		return false, err
	}
	if err := r.withdrawDuplicates(ctx, known); err != nil {
		return false, err
	}

	p, err := makePlan(r.want, known)
	_, duplicates := errors.AsType[*DuplicateError](err)
	if duplicates && (r.raced || len(r.answered) > 0) {
		return false, retryable{err} // their creators are about to withdraw them
	}
	if err != nil {
		return false, err
	}

	r.done.GroupIDs = p.groupIDs
	r.done.Notes = p.notes
	r.recordUnanswered(p, known)

	if err := r.checkNew(p); err != nil {
		return false, err
	}
	if err := r.verify(ctx, p); err != nil {
		return false, err
	}
	if p.size() == 0 {
		return true, errors.Join(p.unprunable...)
	}

	progressed := p.size() < r.lastPlanSize
	r.lastPlanSize = p.size()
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
		// The next round's read shows their starting rules, and any duplicates.
		return false, r.classify(r.createGroups(ctx, p.creates), p.creates)
	}

	return false, r.apply(ctx, p)
}

// checkNew refuses a group that had to be new, and that this run did not make.
func (r *run) checkNew(p *plan) error {
	for _, g := range r.want {
		id := p.groupIDs[g.Name]
		if g.MustBeNew && id != "" && id != r.ours[g.Name] {
			return errs.Newf(ErrExists, "project %s already has a group named %q, with the ID %s", r.Project, g.Name, word(id))
		}
	}

	return nil
}

// classify marks the failure of a write as retryable if another round may get past it.
func (r *run) classify(err error, steps []step) error {
	if err == nil {
		return nil
	}

	what := string(steps[0].Action)
	if steps[0].Action == AddRule {
		// Neutron refuses a batch as a whole.
		for _, s := range steps[:min(len(steps), 5)] {
			what += fmt.Sprintf(" (%v)", s.Rule)
		}
	}
	err = fmt.Errorf("group %s: %s: %w", label(steps[0].Group, steps[0].GroupID), what, err)
	namesRemoteID := slices.ContainsFunc(steps, func(s step) bool { return s.Rule.GroupID != "" })
	switch afterFailedWrite(neutron.Refused(err).Type, neutron.Unsure(err), namesRemoteID) {
	case giveUp:
		return err
	case seeIfItHappened:
		r.unanswered = steps
	case seeIfStillNeeded:
		r.atQuota = err
	}

	return retryable{err}
}

// withdrawDuplicates deletes each group that this run has just created if another has
// its name. Of two creators at least one sees the other, so at most one group
// survives; if both yield, one gets there first after the pause. Electing a
// winner would not do, since the other may have seen no rival and gone on.
func (r *run) withdrawDuplicates(ctx context.Context, known *index) error {
	var duplicates error
	for name, g := range r.created {
		known.add(g) // a lagging replica may not list it yet
		if _, _, err := known.find(name, ""); err != nil {
			r.raced = true
			duplicates = err
			_, err := r.DeleteGroup(ctx, g.ID)
			if neutron.Unsure(err) {
				return retryable{fmt.Errorf("%w; withdrawing ours: %w", duplicates, err)}
			} else if err != nil {
				return fmt.Errorf("%w; withdrawing ours: %w", duplicates, err)
			}

			r.done.List = slices.DeleteFunc(r.done.List, func(c Change) bool { return c.GroupID == g.ID })
			delete(r.done.GroupIDs, name)
			delete(r.ours, name)
		}

		delete(r.created, name)
	}

	if duplicates != nil {
		return retryable{duplicates}
	}

	return nil
}
