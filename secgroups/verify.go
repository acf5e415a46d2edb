package secgroups

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/latchkey/latchkey/internal/errs"
)

// maxAnswers is how often a step that Neutron answers is sent. The second time
// allows for a replica that lags, and for one write of a rival.
const maxAnswers = 2

// A stepID identifies a step across the rounds of one run.
type stepID struct {
	text    string
	groupID string
	ruleID  string
}

func (s step) id() stepID {
	id := stepID{text: s.String(), groupID: s.GroupID}
	if s.Action == RemoveRule || s.Action == RemoveCopy {
		id.ruleID = s.RuleID
	}

	return id
}

// verify compares a fresh plan with the steps that Neutron has answered. One that
// is still to do did not take effect, or was undone. verify takes such a step out of the
// report, and then either fails or waits before the round sends it again.
func (r *run) verify(ctx context.Context, p *plan) error {
	for _, s := range p.creates {
		if r.ours[s.Group] != "" {
			// Creating it again would make a duplicate if the listing only lags.
			return retryable{errs.Newf(ErrNotApplied, "group %s was created, but Neutron does not list it", word(s.Group))}
		}
	}

	var failures []error
	ineffective := map[stepID]bool{}
	exhausted := false

	for _, s := range slices.Concat(p.batches()...) {
		if r.answered[s.id()] == 0 {
			continue
		}

		ineffective[s.id()] = true
		failures = append(failures, r.notApplied(s))
		exhausted = exhausted || r.answered[s.id()] >= maxAnswers || r.refusals[s.RuleID] != nil
	}

	r.done.List = slices.DeleteFunc(r.done.List, func(c Change) bool { return ineffective[step{Change: c}.id()] })

	switch {
	case failures == nil:
		return nil
	case exhausted:
		return errors.Join(failures...)
	}

	// The round goes on, and sends them again.
	return r.retry.Wait(ctx, errors.Join(failures...))
}

func (r *run) notApplied(s step) error {
	group := label(s.Group, s.GroupID)
	if s.Action != RemoveRule && s.Action != RemoveCopy {
		return errs.Newf(ErrNotApplied, "group %s: Neutron accepted the change %q, but does not show it; is something else managing the group?", group, s.String())
	}

	answer := cmp.Or(r.refusals[s.RuleID], errors.New("the removal had no effect"))

	return errs.Newf(ErrNotApplied, "group %s still has rule %s (%v): %w; if an administrator added the rule, ask one to remove it", group, word(s.RuleID), s.Rule, answer)
}

// recordUnanswered records the writes without an answer that turn out to have happened.
func (r *run) recordUnanswered(p *plan, known *index) {
	if len(r.unanswered) == 0 {
		return
	}

	pending := map[stepID]bool{}
	for _, s := range slices.Concat(p.batches()...) {
		pending[s.id()] = true
	}

	ruleIDs := map[ruleKey]string{}
	stored, _ := storedRules(known.byID[r.unanswered[0].GroupID])
	for _, rule := range stored {
		ruleIDs[rule.key()] = rule.id
	}

	for _, s := range r.unanswered {
		if pending[s.id()] {
			continue
		}

		switch s.Action {
		case CreateGroup:
			s.GroupID = p.groupIDs[s.Group]
			r.ours[s.Group] = s.GroupID
		case AddRule:
			s.RuleID = ruleIDs[s.rule().key()]
		}

		r.record(s)
	}

	r.unanswered = nil
}
