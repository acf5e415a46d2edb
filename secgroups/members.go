package secgroups

import (
	"context"
	"fmt"
	"net/netip"
)

// A remoteID is the remote group or the address group of a rule.
type remoteID struct {
	group        string
	addressGroup string
}

// A remoteEnd is the addresses for which a remoteID stands.
type remoteEnd struct {
	certain []netip.Prefix
	// pairs are allowed address pairs. The ML2 agents count them, and OVN does not.
	pairs []netip.Prefix
	// hidden says why there may be addresses that the caller cannot see.
	hidden string
}

// members turns the grants that name a remote group into grants for its addresses.
func (c *checker) members(ctx context.Context, grants []*grant, want ruleKey) (filter, error) {
	var f filter
	if !want.prefix.IsValid() {
		return f, nil
	}

	for _, g := range grants {
		if g.prefix.IsValid() || !g.applies(want) {
			continue
		}

		remote, err := c.remoteEnd(ctx, remoteID{group: g.groupID, addressGroup: g.addressGroupID})
		if err != nil {
			return f, err
		}

		f.certain = append(f.certain, g.forNetworks(remote.certain, ""))
		f.possible = append(f.possible, g.forNetworks(remote.pairs, "the address is an allowed address pair of a member, which the ML2 agents admit and OVN does not"))
		if remote.hidden != "" {
			f.possible = append(f.possible, g.forNetworks([]netip.Prefix{everyone(g.family)}, remote.hidden))
		}
	}

	return f, nil
}

func (g grant) forNetworks(networks []netip.Prefix, uncertainty string) *grant {
	g.networks = networks
	g.uncertainty = uncertainty

	return &g
}

func (c *checker) remoteEnd(ctx context.Context, id remoteID) (remoteEnd, error) {
	if remote, ok := c.remotes[id]; ok {
		return remote, nil
	}

	var remote remoteEnd
	var err error
	if id.group != "" {
		remote, err = c.readMembers(ctx, id.group)
	} else {
		remote, err = c.readAddressGroup(ctx, id.addressGroup)
	}

	c.remotes[id] = remote

	return remote, err
}

func (c *checker) readMembers(ctx context.Context, groupID string) (remoteEnd, error) {
	fixed, pairs, err := c.MemberAddresses(ctx, groupID)
	if err != nil {
		return remoteEnd{}, err
	}

	remote := remoteEnd{certain: parseNetworks(fixed), pairs: parseNetworks(pairs)}

	group, found := c.index.byID[groupID]
	shared := !found || !group.In(c.Project)
	if !shared {
		shared, err = c.MayHaveHiddenMembers(ctx, group)
	}
	if shared {
		remote.hidden = fmt.Sprintf("group %s is shared between projects, and may have members that this one cannot see", label(group.Name, groupID))
	}

	return remote, err
}

func (c *checker) readAddressGroup(ctx context.Context, id string) (remoteEnd, error) {
	addresses, readable, err := c.AddressGroup(ctx, id)
	if err != nil || readable {
		return remoteEnd{certain: parseNetworks(addresses)}, err
	}

	note := fmt.Sprintf("address group %s cannot be read", word(id))
	c.notes = append(c.notes, note)

	return remoteEnd{hidden: note}, nil
}

func parseNetworks(addresses []string) []netip.Prefix {
	var networks []netip.Prefix
	for _, address := range addresses {
		if network, err := parseSource(address); err == nil {
			networks = append(networks, network)
		}
	}

	return networks
}
