package secgroups

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/secgroups/internal/neutron"
)

// A filter is what some groups do to traffic, as far as that can be known.
type filter struct {
	certain  []*grant // admit on every back end
	possible []*grant // may admit; each says why that is uncertain
	denials  []*grant // may block, whatever admits
	notes    []string
}

func (f filter) with(other filter) filter {
	return filter{
		certain:  slices.Concat(f.certain, other.certain),
		possible: slices.Concat(f.possible, other.possible),
		denials:  slices.Concat(f.denials, other.denials),
	}
}

// decide returns Admitted, NoRule or Unknown.
func (f filter) decide(want ruleKey) Finding {
	if used := cover(f.certain, want); used != nil {
		denials := slices.DeleteFunc(slices.Clone(f.denials), func(g *grant) bool { return !g.mayTouch(want) })
		if len(denials) > 0 {
			return Finding{Outcome: Unknown, By: matches(used), Reason: reasons(denials)}
		}
		return Finding{Outcome: Admitted, By: matches(used)}
	}

	if used := cover(slices.Concat(f.certain, f.possible), want); used != nil {
		return Finding{Outcome: Unknown, By: matches(used), Reason: reasons(used)}
	}

	return Finding{Outcome: NoRule}
}

// mayTouch reports whether g may apply to any of want's traffic.
func (g *grant) mayTouch(want ruleKey) bool {
	bothAreNetworks := g.prefix.IsValid() && want.prefix.IsValid()
	if bothAreNetworks && !g.prefix.Overlaps(want.prefix) {
		return false
	}

	if want.protocol == protoAny {
		want.protocol = g.protocol
	}

	return g.applies(want)
}

func matches(grants []*grant) []Match {
	var all []Match
	for _, g := range grants {
		listed := slices.ContainsFunc(all, func(m Match) bool { return m.RuleID == g.match.RuleID })
		if g.match.RuleID != "" && !listed {
			all = append(all, g.match)
		}
	}

	return all
}

func reasons(grants []*grant) string {
	var all []string
	for _, g := range grants {
		all = append(all, g.uncertainty)
	}

	return strings.Join(distinct(all), "; ")
}

func newGrant(r Rule) *grant {
	g := &grant{ruleKey: r.key()}
	if r.Prefix.IsValid() {
		g.networks = []netip.Prefix{r.Prefix}
	}

	return g
}

func newFilter(g neutron.Group, known *index) filter {
	var f filter
	stored, unknown := storedRules(g)
	sortRules(stored)

	for _, r := range stored {
		certain := newGrant(r.Rule)
		certain.match = Match{Group: g.Name, GroupID: g.ID, Rule: known.nameRemote(r.Rule), RuleID: r.id}
		f.certain = append(f.certain, certain)

		if r.Protocol == "ip" || r.Protocol == "hopopt" {
			wider := *certain
			wider.protocol = protoAny
			wider.uncertainty = "protocol 0 means every protocol to some back ends only"
			if !r.Prefix.IsValid() {
				wider.networks = []netip.Prefix{everyone(r.Family)}
			}
			f.possible = append(f.possible, &wider)
		}
	}

	for _, w := range unknown {
		note := unknownRuleNote(g, w.ID)
		f.notes = append(f.notes, note)

		if !w.Denies() {
			f.possible = append(f.possible, widestGrants(w, note)...)
		}
		if !w.Allows() {
			f.denials = append(f.denials, widestGrants(w, note)...)
		}
	}

	return f
}

func unreadableFilter(groupID string) filter {
	note := fmt.Sprintf("group %s is attached but cannot be read", word(groupID))

	return filter{possible: widestGrants(neutron.Rule{}, note), notes: []string{note}}
}

// widestGrants returns all the traffic that a rule which is not understood may concern.
func widestGrants(w neutron.Rule, uncertainty string) []*grant {
	w.Action = ""
	if r, ok := readRule(w); ok && r.Prefix.IsValid() && r.Protocol != "ip" && r.Protocol != "hopopt" {
		g := newGrant(r)
		g.uncertainty = uncertainty
		return []*grant{g}
	}

	var grants []*grant
	for _, egress := range []bool{false, true} {
		for _, family := range []Family{IPv4, IPv6} {
			if w.MayGo(egress) {
				g := newGrant(Rule{Egress: egress, Protocol: protoAny, Family: family, Prefix: everyone(family)})
				g.uncertainty = uncertainty
				grants = append(grants, g)
			}
		}
	}

	return grants
}

// backEndRules admit what a port needs to get its addresses. Back ends add such
// rules by themselves, and each has its own.
var backEndRules = func() []*grant {
	var grants []*grant
	add := func(r Rule, family Family) {
		r.Family = family
		r.Prefix = everyone(family)
		r.LastPort = cmp.Or(r.LastPort, r.Port)

		g := newGrant(r)
		g.uncertainty = "back ends admit DHCP and neighbour discovery by rules of their own"
		grants = append(grants, g)
	}

	for _, egress := range []bool{false, true} {
		add(Rule{Egress: egress, Protocol: protoUDP, Port: 67, LastPort: 68}, IPv4)
		add(Rule{Egress: egress, Protocol: protoUDP, Port: 546, LastPort: 547}, IPv6)
		for icmpType := 130; icmpType <= 136; icmpType++ {
			add(Rule{Egress: egress, Protocol: protoICMP, ICMPType: &icmpType}, IPv6)
		}
	}

	return grants
}()
