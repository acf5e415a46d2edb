package secgroups

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/latchkey/latchkey/secgroups/internal/neutron"
)

// Check reports whether each of the host's ports admits each wanted rule's
// traffic, across all the port's groups, and names the admitting rule or the gap.
//
// The host is a server's ID, a port's ID, or a fixed or floating IP address. An
// address that no port has is [ErrNotFound]. One that several ports have, on
// different networks, is [ErrInvalid], and the error lists them.
//
// A wider rule counts, and so do several that add up. A rule with a remote group
// counts for that group, and for its ports' fixed addresses and allowed address
// pairs. One with an address group counts for the addresses in it.
//
// Check reads configuration and sends no packets. It knows nothing of routes,
// address translation, other firewalls, or whether anything listens. A rule that it
// does not understand, such as a vendor's deny rule, is left out with a note.
func (c *Client) Check(ctx context.Context, host string, want ...Rule) (Report, error) {
	report, err := c.check(ctx, host, want)
	if err != nil {
		return Report{}, named(err)
	}
	return report, nil
}

func (c *Client) check(ctx context.Context, host string, want []Rule) (report Report, err error) {
	if host == "" || len(want) == 0 {
		return report, invalid("a check needs a server's ID, a port's ID or an address, and at least one rule")
	}
	if err := checkText("the host", host); err != nil {
		return report, err
	}

	want, err = canonicalRules(want)
	if err != nil {
		return report, err
	}

	s, err := c.session()
	if err != nil {
		return report, err
	}

	ports, err := s.portsOf(ctx, host)
	if err != nil {
		return report, err
	}

	if len(ports) == 0 {
		for _, w := range want {
			report.Findings = append(report.Findings, Finding{Want: w, Outcome: NoPorts})
		}
		return report, nil
	}

	k, err := s.newChecker(ctx, ports)
	if err != nil {
		return report, err
	}

	for _, p := range ports {
		for i, w := range want {
			f, err := k.find(ctx, p, w)
			if err != nil {
				return report, fmt.Errorf("rule %d: %w", i+1, err)
			}
			report.Findings = append(report.Findings, f)
		}
	}

	report.Notes = k.notes
	return report, nil
}

// A checker holds the project's rules during one Check.
type checker struct {
	*session
	index   *index
	groups  []neutron.Group
	grants  map[string][]*grant // by group ID
	remotes map[[2]string][]netip.Prefix
	notes   []string
}

func (s *session) newChecker(ctx context.Context, ports []neutron.Port) (*checker, error) {
	x, err := s.allGroups(ctx)
	if err != nil {
		return nil, err
	}

	var attached []string
	for _, p := range ports {
		attached = append(attached, p.Groups...)
	}

	attached = slices.Compact(slices.Sorted(slices.Values(attached)))
	if err := s.lookUpForeign(ctx, x, attached); err != nil {
		return nil, err
	}

	k := &checker{session: s, index: x, groups: x.sorted(), grants: map[string][]*grant{}, remotes: map[[2]string][]netip.Prefix{}}
	for _, id := range attached {
		if _, ok := x.byID[id]; !ok {
			k.notes = append(k.notes, fmt.Sprintf("group %s is attached but cannot be read, and is left out", word(id)))
		}
	}

	for _, g := range k.groups {
		stored, unknown := understood(g)
		sortRules(stored)
		for _, r := range stored {
			gr := &grant{ruleKey: r.key(), match: Match{Group: g.Name, GroupID: g.ID, Rule: x.nameRemote(r.Rule), RuleID: r.id}}
			if r.Prefix.IsValid() {
				gr.networks = []netip.Prefix{r.Prefix}
			}
			k.grants[g.ID] = append(k.grants[g.ID], gr)
		}

		for _, id := range unknown {
			if slices.Contains(attached, g.ID) {
				k.notes = append(k.notes, unknownRuleNote(g, id))
			}
		}
	}

	return k, nil
}

func (k *checker) find(ctx context.Context, p neutron.Port, w Rule) (Finding, error) {
	f := Finding{PortID: p.ID, Want: w, Outcome: Unfiltered}
	w, err := resolveRemote(w, k.index, nil)
	if err != nil || p.Unfiltered() {
		return f, err
	}

	want := packets(w.key())
	var onPort []*grant
	stateless := false
	for _, id := range slices.Sorted(slices.Values(p.Groups)) {
		onPort = append(onPort, k.grants[id]...)
		stateless = stateless || k.index.byID[id].Stateless()
	}

	f.By, err = k.admit(ctx, onPort, want)
	if err != nil {
		return f, err
	}

	if f.By != nil {
		f.Outcome = Admitted
		if back, answered := replies(want); stateless && answered {
			var by []Match
			by, err = k.admit(ctx, onPort, back)
			if by == nil {
				f.Outcome = NoReplies
			}
		}

		return f, err
	}

	f.Outcome = NoRule
	for _, g := range k.groups {
		if slices.Contains(p.Groups, g.ID) {
			continue
		}

		by, err := k.admit(ctx, slices.Concat(onPort, k.grants[g.ID]), want)
		if err != nil {
			return f, err
		}

		for _, m := range by {
			if m.GroupID == g.ID {
				f.Outcome = NotAttached
				f.By = append(f.By, m)
			}
		}
	}

	return f, nil
}

// admit returns the rules that admit want. It reads who is in a remote group
// only if the answer depends on that.
func (k *checker) admit(ctx context.Context, grants []*grant, want ruleKey) ([]Match, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}

	used := cover(grants, want)
	if used == nil && want.prefix.IsValid() {
		for _, g := range grants {
			if g.applies(want) && (g.addressGroupID != "" || g.groupID != "") {
				var err error
				g.networks, err = k.networks(ctx, g.groupID, g.addressGroupID)
				if err != nil {
					return nil, err
				}
			}
		}
		used = cover(grants, want)
	}

	var matches []Match
	for _, g := range used {
		matches = append(matches, g.match)
	}

	return matches, nil
}

// networks returns the addresses in a remote group or an address group.
func (k *checker) networks(ctx context.Context, groupID, addressGroupID string) (_ []netip.Prefix, err error) {
	id := [2]string{groupID, addressGroupID}
	if known, ok := k.remotes[id]; ok {
		return known, nil
	}

	var addresses []string
	var readable bool
	if groupID != "" {
		addresses, err = k.MemberAddresses(ctx, groupID)
	} else if addresses, readable, err = k.AddressGroup(ctx, addressGroupID); !readable {
		k.notes = append(k.notes, fmt.Sprintf("address group %s cannot be read, and is left out", word(addressGroupID)))
	}

	if err != nil {
		return nil, err
	}

	var networks []netip.Prefix
	for _, a := range addresses {
		if p, err := parseSource(a); err == nil {
			networks = append(networks, p)
		}
	}

	k.remotes[id] = networks
	return networks, nil
}
