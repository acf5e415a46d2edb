package secgroups

import (
	"errors"
	"fmt"
	"slices"

	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/secgroups/internal/neutron"
)

// planRules takes the IDs of this call's groups by name, as resolveRemote does.
func (p *plan) planRules(base Change, want Group, have neutron.Group, known *index, remotes map[string]string) error {
	stored, unknown := storedRules(have)
	p.noteUnknownRules(want, have, unknown)

	// Of equal rules the lowest ID stays, so that two callers who prune at once
	// cannot each remove the other's copy.
	kept := make(map[ruleKey]string, len(stored))
	for _, r := range stored {
		if id, ok := kept[r.key()]; !ok || r.id < id {
			kept[r.key()] = r.id
		}
	}

	wanted := make(map[ruleKey]bool, len(want.Rules))
	var adds []step
	for i, rule := range want.Rules {
		resolved, err := resolveRemote(rule, known, remotes)
		if err != nil {
			return fmt.Errorf("rule %d (%v): %w", i+1, rule, err)
		}

		key := resolved.key()
		if kept[key] == "" && !wanted[key] {
			if adds == nil {
				adds = make([]step, 0, len(want.Rules)-i)
			}
			adds = append(adds, addRuleStep(base, rule, resolved))
		}

		wanted[key] = true
	}

	if adds != nil {
		p.adds = append(p.adds, adds)
	}

	listed, err := keysToRemove(want.Remove, known, remotes)
	if err != nil {
		return err
	}

	p.noteWiderRules(base, want, stored, listed, wanted)

	unwanted := slices.DeleteFunc(stored, func(r storedRule) bool {
		key := r.key()
		if wanted[key] {
			return !want.prunes(r.Egress) || kept[key] == r.id
		}
		return !want.prunes(r.Egress) && !listed[key]
	})
	sortRules(unwanted)

	p.removes = slices.Grow(p.removes, len(unwanted))
	for _, r := range unwanted {
		s := step{Change: base}
		s.Action = RemoveRule
		s.Rule = known.nameRemote(r.Rule)
		if wanted[r.key()] {
			s.Action = RemoveCopy
		}
		if have.ID != "" {
			s.RuleID = r.id
		}

		p.removes = append(p.removes, s)
	}

	return nil
}

func addRuleStep(base Change, rule, resolved Rule) step {
	s := step{Change: base}
	s.Action = AddRule
	s.Rule = rule
	if rule.Group != "" {
		s.remoteID = resolved.GroupID
	}

	return s
}

func keysToRemove(rules []Rule, known *index, remotes map[string]string) (map[ruleKey]bool, error) {
	keys := map[ruleKey]bool{}
	for i, rule := range rules {
		resolved, err := resolveRemote(rule, known, remotes)
		if errors.Is(err, ErrNotFound) {
			continue // Neutron has deleted the rule with its remote group
		}
		if err != nil {
			return nil, fmt.Errorf("rule %d to remove: %w", i+1, err)
		}

		keys[resolved.key()] = true
	}

	return keys, nil
}

func (g Group) prunes(egress bool) bool {
	if egress {
		return g.PruneEgress
	}

	return g.Prune
}

// noteWiderRules names each rule that stays, and admits all the traffic of a rule in Remove.
func (p *plan) noteWiderRules(base Change, want Group, stored []storedRule, listed, wanted map[ruleKey]bool) {
	for _, removed := range want.Remove {
		if wanted[removed.key()] {
			continue
		}

		for _, r := range stored {
			stays := !listed[r.key()] && !want.prunes(r.Egress) && !wanted[r.key()]
			if stays && cover([]*grant{newGrant(r.Rule)}, removed.key()) != nil {
				p.notes = append(p.notes, fmt.Sprintf("group %s still admits %v, through its rule %v", label(base.Group, base.GroupID), removed, r.Rule))
			}
		}
	}
}

func (p *plan) noteUnknownRules(want Group, have neutron.Group, unknown []neutron.Rule) {
	for _, w := range unknown {
		note := unknownRuleNote(have, w.ID)
		p.notes = append(p.notes, note)

		pruned := want.Prune && w.MayGo(false) || want.PruneEgress && w.MayGo(true)
		if pruned && !w.Denies() {
			p.unprunable = append(p.unprunable, errs.Newf(ErrNotApplied, "%s, so it was not pruned and may still admit traffic; remove it with the openstack command", note))
		}
	}
}

// resolveRemote replaces the name of a remote group with its ID, unless
// remotes says that it has none yet.
func resolveRemote(r Rule, known *index, remotes map[string]string) (Rule, error) {
	if r.Group == "" {
		return r, nil
	}

	id, ok := remotes[r.Group]
	if !ok {
		g, err := known.need(r.Group, "")
		if err != nil {
			return r, err
		}
		id = g.ID
	}

	if id != "" {
		r.Group = ""
		r.GroupID = id
	}

	return r, nil
}
