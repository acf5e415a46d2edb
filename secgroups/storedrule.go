package secgroups

import (
	"cmp"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/secgroups/internal/neutron"
)

// A storedRule is a canonical rule that Neutron has.
type storedRule struct {
	Rule
	id string
}

// storedRules returns the group's rules, and apart from them those that are not understood.
func storedRules(g neutron.Group) (rules []storedRule, unknown []neutron.Rule) {
	rules = make([]storedRule, 0, len(g.Rules))
	for _, w := range g.Rules {
		if r, ok := readRule(w); ok {
			rules = append(rules, storedRule{r, w.ID})
		} else {
			unknown = append(unknown, w)
		}
	}

	slices.SortFunc(unknown, func(a, b neutron.Rule) int { return strings.Compare(a.ID, b.ID) })

	return rules, unknown
}

// sortRules gives rules a fixed order, since Neutron's is arbitrary. Equal
// rules end up side by side.
func sortRules(rules []storedRule) {
	slices.SortFunc(rules, func(a, b storedRule) int {
		if a.Egress != b.Egress {
			if a.Egress {
				return 1
			}
			return -1
		}

		if c := cmp.Or(strings.Compare(a.Protocol, b.Protocol), a.Port-b.Port); c != 0 {
			return c
		}

		k := a.key()
		l := b.key()
		return cmp.Or(k.first-l.first, k.last-l.last, int(k.family-l.family), k.prefix.Compare(l.prefix),
			strings.Compare(k.groupID, l.groupID), strings.Compare(k.addressGroupID, l.addressGroupID), strings.Compare(a.id, b.id))
	})
}
