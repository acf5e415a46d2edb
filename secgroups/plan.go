package secgroups

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/secgroups/internal/neutron"
)

// startingRules is what a plan expects in a new group. Operators can change
// these, so Ensure goes by what the new group really has.
var startingRules = []neutron.Rule{
	{ID: "1", Direction: "egress", EtherType: "ipv4"},
	{ID: "2", Direction: "egress", EtherType: "ipv6"},
}

// A plan is the difference between wanted groups and an index, phase by phase.
// Every addition, in every group, comes before the first removal: a rule may
// be moving from one group to another.
type plan struct {
	creates []step
	updates []step
	tags    [][]step // by group
	adds    [][]step // by group
	removes []step

	groupIDs map[string]string
	notes    []string
}

// A step is a change, with what it takes to carry it out.
type step struct {
	Change
	remoteID string               // of the group that the rule names, if that exists
	group    neutron.GroupRequest // to create or update
	tags     []string             // those that the group has
}

// rule returns the rule as Neutron stores it.
func (s step) rule() Rule {
	if s.remoteID != "" {
		s.Rule.Group = ""
		s.Rule.GroupID = s.remoteID
	}
	return s.Rule
}

// batches returns all the steps, in order.
func (p *plan) batches() [][]step {
	return slices.Concat([][]step{p.creates, p.updates}, p.tags, p.adds, [][]step{p.removes})
}

func (p *plan) size() (steps int) {
	for _, batch := range p.batches() {
		steps += len(batch)
	}
	return steps
}

// makePlan takes canonical groups.
func makePlan(want []Group, x *index) (*plan, error) {
	p := &plan{groupIDs: map[string]string{}}
	have := make([]neutron.Group, len(want))

	// A rule's remote name means a group of this call before any other. The ID
	// of one that is yet to be created is empty.
	remotes := map[string]string{}
	taken := map[string]bool{}
	for i, g := range want {
		var err error
		have[i], err = existing(g, x)
		if err != nil {
			return nil, err
		}

		id := have[i].ID
		name := cmp.Or(g.Name, have[i].Name)
		if taken[id] {
			return nil, invalid("group %s is listed twice, by name and by ID; merge its rules", g.label())
		}

		taken[id] = id != ""
		if _, ok := remotes[name]; !ok || g.Name != "" {
			remotes[name] = id
			if id != "" {
				p.groupIDs[name] = id
			}
		}
	}

	for i, g := range want {
		base := Change{Group: cmp.Or(g.Name, have[i].Name), GroupID: have[i].ID}
		p.planAttributes(base, g, have[i], x.project)
		if err := cmp.Or(checkReserved(g, have[i]), p.planTags(base, g, have[i]), p.planRules(base, g, have[i], x, remotes)); err != nil {
			return nil, fmt.Errorf("group %s: %w", g.label(), err)
		}
	}

	return p, nil
}

// existing returns g as it is or, without an ID, as it would be once created.
func existing(g Group, x *index) (neutron.Group, error) {
	if g.ID == "" {
		have, ok, err := x.find(g.Name, "")
		if !ok {
			have.Rules = startingRules
		}
		return have, err
	}

	have, err := x.need("", g.ID)
	if others := x.byName[g.Name]; err == nil && g.Name != "" && g.Name != have.Name && len(others) > 0 {
		err = fmt.Errorf("after renaming group %s, %w", label(have.Name, have.ID),
			&DuplicateError{Name: g.Name, IDs: append([]string{have.ID}, others...)})
	}

	return have, err
}

// checkReserved refuses what Neutron would, halfway through: it keeps the name
// default, in any case, for the group that it makes itself.
func checkReserved(want Group, have neutron.Group) error {
	switch {
	case want.Name == "" || want.Name == have.Name:
	case have.Name == "default":
		return invalid("the group default cannot be renamed")
	case strings.EqualFold(want.Name, "default"):
		return invalid("Neutron reserves the name default, in any case, for the group that it makes itself; choose another")
	}
	return nil
}

func (p *plan) planAttributes(base Change, want Group, have neutron.Group, project string) {
	s := step{Change: base}
	var details []string
	if want.Name != "" && want.Name != have.Name {
		s.group.Name = want.Name
		details = append(details, "renamed from "+word(have.Name))
	}

	if want.Description != "" && want.Description != have.Description {
		s.group.Description = want.Description
		details = append(details, "description "+quote(want.Description))
	}

	if want.Stateless && !have.Stateless() {
		s.group.Stateful = new(false)
		details = append(details, "stateless")
	}

	if have.ID == "" {
		s.Action = CreateGroup
		s.group.ProjectID = project
		p.creates = append(p.creates, s)
	} else if details != nil {
		s.Action = UpdateGroup
		s.Detail = strings.Join(details, ", ")
		p.updates = append(p.updates, s)
	}
}

func (p *plan) planTags(base Change, want Group, have neutron.Group) error {
	var steps []step
	all := slices.Clone(have.Tags)
	for _, tag := range want.Tags {
		if slices.Contains(all, tag) {
			continue
		}

		// On MariaDB, Neutron retries such a pair for minutes without answering.
		for _, other := range all {
			if strings.EqualFold(strings.TrimRight(tag, " "), strings.TrimRight(other, " ")) {
				return invalid("tag %q differs from %q only in case or trailing spaces, and most clouds cannot store both; use one spelling", tag, other)
			}
		}

		s := step{Change: base, tags: have.Tags}
		s.Action = AddTag
		s.Detail = tag
		steps = append(steps, s)
		all = append(all, tag)
	}

	if steps != nil && len(all) > maxTags {
		return invalid("the group would have %d tags, and holds %d at most", len(all), maxTags)
	}
	if steps != nil {
		p.tags = append(p.tags, steps)
	}

	return nil
}

func (p *plan) planRules(base Change, want Group, have neutron.Group, x *index, remotes map[string]string) error {
	// Of equal rules the lowest ID stays, so that two callers who prune at once
	// cannot each remove the other's copy.
	stored, unknown := understood(have)
	kept := make(map[ruleKey]string, len(stored))
	for _, r := range stored {
		if id, ok := kept[r.key()]; !ok || r.id < id {
			kept[r.key()] = r.id
		}
	}

	for _, id := range unknown {
		p.notes = append(p.notes, unknownRuleNote(have, id))
	}

	wanted := make(map[ruleKey]bool, len(want.Rules))
	var missing []int
	for i, r := range want.Rules {
		r, err := resolveRemote(r, x, remotes)
		if err != nil {
			return fmt.Errorf("rule %d: %w", i+1, err)
		}
		if _, ok := kept[r.key()]; !ok && !wanted[r.key()] {
			missing = append(missing, i)
		}

		wanted[r.key()] = true
	}

	if missing != nil {
		adds := make([]step, len(missing))
		for n, i := range missing {
			adds[n].Change = base
			adds[n].Action = AddRule
			adds[n].Rule = want.Rules[i]
			if want.Rules[i].Group != "" {
				r, _ := resolveRemote(want.Rules[i], x, remotes) // it resolved above
				adds[n].remoteID = r.GroupID
			}
		}

		p.adds = append(p.adds, adds)
	}

	doomed := slices.DeleteFunc(stored, func(r storedRule) bool {
		prune := want.Prune && !r.Egress || want.PruneEgress && r.Egress
		return !prune || wanted[r.key()] && kept[r.key()] == r.id
	})
	sortRules(doomed)
	p.removes = slices.Grow(p.removes, len(doomed))
	for _, r := range doomed {
		s := step{Change: base}
		s.Action = RemoveRule
		s.Rule = x.nameRemote(r.Rule)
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

// resolveRemote replaces the name of a remote group with its ID, unless
// remotes says that it has none yet.
func resolveRemote(r Rule, x *index, remotes map[string]string) (Rule, error) {
	if r.Group == "" {
		return r, nil
	}

	id, ok := remotes[r.Group]
	if !ok {
		g, err := x.need(r.Group, "")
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
