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
	// unprunable holds an error for each rule that pruning has to leave, and that may admit traffic.
	unprunable []error
}

// A step is a change, with what it takes to carry it out.
type step struct {
	Change
	remoteID string               // of the group that the rule names, if that exists
	group    neutron.GroupRequest // to create or update
	tags     []string             // all that the group is to have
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
func makePlan(want []Group, known *index) (*plan, error) {
	p := &plan{groupIDs: map[string]string{}}
	have := make([]neutron.Group, len(want))

	// A rule's remote name means a group of this call before any other. The ID
	// of one that is yet to be created is empty.
	remotes := map[string]string{}
	taken := map[string]bool{}
	for i, g := range want {
		var err error
		have[i], err = existing(g, known)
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
		p.planAttributes(base, g, have[i], known.project)
		if err := cmp.Or(checkReserved(g, have[i]), p.planTags(base, g, have[i]), p.planRules(base, g, have[i], known, remotes)); err != nil {
			return nil, fmt.Errorf("group %s: %w", g.label(), err)
		}
	}

	return p, nil
}

// existing returns g as it is or, without an ID, as it would be once created.
func existing(g Group, known *index) (neutron.Group, error) {
	if g.ID == "" {
		have, ok, err := known.find(g.Name, "")
		if !ok && err == nil && g.onlyRemoves() {
			return known.need(g.Name, "") // creating it would hide a mistyped name
		}
		if !ok {
			have.Rules = startingRules
		}
		return have, err
	}

	have, err := known.need("", g.ID)
	if others := known.byName[g.Name]; err == nil && g.Name != "" && g.Name != have.Name && len(others) > 0 {
		err = fmt.Errorf("after renaming group %s, %w", label(have.Name, have.ID),
			&DuplicateError{Name: g.Name, IDs: append([]string{have.ID}, others...)})
	}

	return have, err
}

func (g Group) onlyRemoves() bool {
	removes := len(g.Remove)+len(g.RemoveTags) > 0
	adds := len(g.Rules)+len(g.Tags) > 0

	return removes && !adds && !g.MustBeNew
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
	change := func(action Action, tag string) {
		s := step{Change: base}
		s.Action = action
		s.Detail = tag
		steps = append(steps, s)
	}

	final := []string{}
	for _, tag := range have.Tags {
		if slices.Contains(want.RemoveTags, tag) && !slices.Contains(want.Tags, tag) {
			change(RemoveTag, tag)
		} else {
			final = append(final, tag)
		}
	}

	for _, tag := range want.Tags {
		if slices.Contains(final, tag) {
			continue
		}

		// On MariaDB, Neutron retries such a pair for minutes without answering.
		for _, other := range slices.Concat(have.Tags, final) {
			if strings.EqualFold(strings.TrimRight(tag, " "), strings.TrimRight(other, " ")) {
				return invalid("tag %q differs from %q only in case or trailing spaces, and most clouds cannot store both; use one of the two", tag, other)
			}
		}

		change(AddTag, tag)
		final = append(final, tag)
	}

	if steps == nil {
		return nil
	}
	if len(final) > maxTags {
		return invalid("the group would have %d tags, and holds %d at most", len(final), maxTags)
	}

	steps[0].tags = final
	p.tags = append(p.tags, steps)

	return nil
}
