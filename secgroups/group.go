package secgroups

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// maxTags is the limit of newer Neutrons.
const maxTags = 50

// A Group is a security group as it should be or, from [Client.Read], as it is.
// A field that is left empty leaves that part of an existing group alone.
type Group struct {
	// Name finds the group in the project, exactly, or names a new one. Neutron
	// reserves the name default, in any case, and that group cannot be renamed.
	Name string
	// ID picks an existing group, which is then renamed if Name differs.
	ID          string
	Description string
	Rules       []Rule
	// Prune removes the ingress rules that Rules does not list, and the spare
	// copies of those that it does. A rule that this package does not understand is
	// not removed: unless it is a vendor's deny rule, that is [ErrNotApplied].
	Prune bool
	// PruneEgress does the same for egress rules, including the two with which
	// a new group lets everything out.
	PruneEgress bool
	// Remove lists rules to remove, with all their copies. Unlike Prune, it keeps
	// the rules that others have added. A rule that Rules lists too is kept. If a wider
	// rule still admits the same traffic, [Changes.Notes] names it. A Group that only
	// removes is never created: if it does not exist, the error matches [ErrNotFound].
	Remove []Rule
	// MustBeNew makes it [ErrExists] if the project has a group of this name, so
	// that a call never takes over someone else's group.
	MustBeNew bool
	// Stateless turns connection tracking off, so replies need rules of their
	// own. Neutron refuses to change this while a port has the group. A new group
	// is stateful unless this is set, whatever the project's default.
	Stateless bool
	// Tags are added to those that the group has. One that differs from another
	// only in case is refused, and so is a 51st.
	Tags []string
	// RemoveTags lists tags to remove. A tag that Tags lists too is kept.
	RemoveTags []string

	// UnknownRuleIDs is set by Read, and ignored elsewhere. It lists the rules
	// that this package does not understand, and so never removes.
	UnknownRuleIDs []string
}

// Validate returns an [ErrInvalid] error if a [Client] would refuse the group.
// It sends nothing, and so cannot tell whether a rule's remote group exists.
func (g Group) Validate() error {
	_, err := g.canonical()
	return named(err)
}

func (g Group) canonical() (Group, error) {
	if err := cmp.Or(checkIdentity(g), checkAttributes(g)); err != nil {
		return g, err
	}
	if g.MustBeNew && g.ID != "" {
		return g, invalid("a group that must be new has no ID")
	}

	var err error
	g.Rules, err = canonicalRules(g.Rules)
	if err != nil {
		return g, err
	}

	g.Remove, err = canonicalRules(g.Remove)
	if err != nil {
		return g, fmt.Errorf("to remove: %w", err)
	}

	return g, nil
}

func (g Group) label() string { return label(g.Name, g.ID) }

// canonicalGroups validates groups, and returns copies with canonical rules.
func canonicalGroups(groups []Group) ([]Group, error) {
	out := make([]Group, len(groups))
	names := map[string]bool{}
	ids := map[string]bool{}
	for i, g := range groups {
		if err := checkIdentity(g); err != nil {
			return nil, fmt.Errorf("group %d: %w", i+1, err)
		}
		if names[g.Name] || ids[g.ID] {
			return nil, invalid("group %s is listed twice; merge its rules", g.label())
		}

		names[g.Name] = g.Name != ""
		ids[g.ID] = g.ID != ""
		var err error
		out[i], err = g.canonical()
		if err != nil {
			return nil, fmt.Errorf("group %s: %w", g.label(), err)
		}
	}

	return out, nil
}

func canonicalRules(rules []Rule) ([]Rule, error) {
	out := make([]Rule, len(rules))
	for i, r := range rules {
		var err error
		out[i], err = r.canonical()
		if err != nil {
			return nil, fmt.Errorf("rule %d: %w", i+1, err)
		}
	}

	return out, nil
}

func checkIdentity(g Group) error {
	if g.Name == "" && g.ID == "" {
		return invalid("a name or an ID is required")
	}
	if err := checkText("the name", g.Name); err != nil {
		return err
	}
	return checkText("the ID", g.ID)
}

func checkAttributes(g Group) error {
	if g.ID == "" && g.Name != strings.TrimSpace(g.Name) {
		return invalid("the name starts or ends with a space")
	}
	if len(slices.Compact(slices.Sorted(slices.Values(g.Tags)))) > maxTags {
		return invalid("a group holds %d tags at most", maxTags)
	}

	for _, tag := range g.Tags {
		if err := checkText("a tag", tag); err != nil {
			return err
		}
		if tag == "" {
			return invalid("a tag is empty")
		}
	}

	return checkText("the description", g.Description)
}
