package secgroups

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// startingRules is what a plan expects in a new group. Operators can change
// these, so Ensure goes by what the new group really has.
var startingRules = []wireRule{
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
	rule  Rule         // with its remote group as an ID, if that group exists
	group groupRequest // to create or update
	tags  []string     // those that the group has
}

func (p *plan) steps() []step {
	return slices.Concat(p.creates, p.updates, slices.Concat(p.tags...), slices.Concat(p.adds...), p.removes)
}

// makePlan takes canonical groups.
func makePlan(want []Group, x *index) (*plan, error) {
	p := &plan{groupIDs: map[string]string{}}
	have := make([]wireGroup, len(want))
	// A rule's remote name means a group of this call before any other. The ID
	// of one that is yet to be created is empty.
	remotes, taken := map[string]string{}, map[string]bool{}
	for i, g := range want {
		var err error
		if have[i], err = existing(g, x); err != nil {
			return nil, err
		}
		id, name := have[i].ID, cmp.Or(g.Name, have[i].Name)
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
		if err := p.planRules(base, g, have[i], x, remotes); err != nil {
			return nil, fmt.Errorf("group %s: %w", g.label(), err)
		}
	}
	return p, nil
}

// existing returns g as it is or, without an ID, as it would be once created.
func existing(g Group, x *index) (wireGroup, error) {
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

func (p *plan) planAttributes(base Change, want Group, have wireGroup, project string) {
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
	if want.Stateless && !have.stateless() {
		s.group.Stateful = new(false)
		details = append(details, "stateless")
	}
	if have.ID == "" {
		s.Action, s.group.ProjectID = CreateGroup, project
		p.creates = append(p.creates, s)
	} else if details != nil {
		s.Action, s.Detail = UpdateGroup, strings.Join(details, ", ")
		p.updates = append(p.updates, s)
	}

	var tags []step
	for i, tag := range want.Tags {
		if !slices.Contains(have.Tags, tag) && !slices.Contains(want.Tags[:i], tag) {
			s := step{Change: base, tags: have.Tags}
			s.Action, s.Detail = AddTag, tag
			tags = append(tags, s)
		}
	}
	if tags != nil {
		p.tags = append(p.tags, tags)
	}
}

func (p *plan) planRules(base Change, want Group, have wireGroup, x *index, remotes map[string]string) error {
	// Of equal rules the lowest ID stays, so that two callers who prune at once
	// cannot each remove the other's copy.
	stored, unknown := have.understood()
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
	resolved := make([]Rule, len(want.Rules))
	for i, r := range want.Rules {
		r, err := resolveRemote(r, x, remotes)
		if err != nil {
			return fmt.Errorf("rule %d: %w", i+1, err)
		}
		if _, ok := kept[r.key()]; !ok && !wanted[r.key()] {
			missing = append(missing, i)
		}
		resolved[i], wanted[r.key()] = r, true
	}
	if missing != nil {
		adds := make([]step, len(missing))
		for n, i := range missing {
			adds[n] = step{Change: base, rule: resolved[i]}
			adds[n].Action, adds[n].Rule = AddRule, want.Rules[i]
		}
		p.adds = append(p.adds, adds)
	}

	for _, r := range stored {
		prune := want.Prune && !r.Egress || want.PruneEgress && r.Egress
		if !prune || wanted[r.key()] && kept[r.key()] == r.id {
			continue
		}
		s := step{Change: base}
		s.Action, s.Rule = RemoveRule, x.nameRemote(r.Rule)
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
		r.Group, r.GroupID = "", id
	}
	return r, nil
}

type storedRule struct {
	Rule
	id string
}

// understood returns the group's rules in a fixed order, since Neutron's is
// arbitrary, and the IDs of those that are not understood.
func (g wireGroup) understood() (rules []storedRule, unknown []string) {
	rules = make([]storedRule, 0, len(g.Rules))
	for _, w := range g.Rules {
		if r, ok := w.rule(); ok {
			rules = append(rules, storedRule{r, w.ID})
		} else {
			unknown = append(unknown, w.ID)
		}
	}
	// Sorting positions saves moving the rules, which are large.
	order := make([]int, len(rules))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int { return compareStored(&rules[i], &rules[j]) })
	sorted := make([]storedRule, len(rules))
	for n, i := range order {
		sorted[n] = rules[i]
	}
	slices.Sort(unknown)
	return sorted, unknown
}

func compareStored(a, b *storedRule) int {
	if a.Egress != b.Egress {
		if a.Egress {
			return 1
		}
		return -1
	}
	if c := cmp.Or(strings.Compare(a.Protocol, b.Protocol), a.Port-b.Port); c != 0 {
		return c
	}
	k, l := a.key(), b.key()
	return cmp.Or(k.first-l.first, k.last-l.last, int(k.family-l.family), k.prefix.Compare(l.prefix),
		strings.Compare(k.groupID, l.groupID), strings.Compare(k.addressGroupID, l.addressGroupID), strings.Compare(a.id, b.id))
}
