package secgroups

import (
	"net/netip"
	"slices"
)

// A grant is a stored rule as Check evaluates it.
type grant struct {
	ruleKey
	match Match
	// networks are the addresses that the remote end is known to hold.
	networks []netip.Prefix
	// uncertainty says why the grant may not hold. It is empty if it does.
	uncertainty string
}

// applies reports whether g admits any of want's traffic, whoever sends it.
func (g *grant) applies(want ruleKey) bool {
	return g.egress == want.egress && g.family == want.family &&
		(g.protocol == protoAny || g.protocol == want.protocol) &&
		g.first <= want.last && want.first <= g.last
}

// cover returns grants that together admit all of want, or nil. One is enough
// as a rule, but two port ranges or two halves of a network count too.
func cover(grants []*grant, want ruleKey) []*grant {
	grants = slices.DeleteFunc(slices.Clone(grants), func(g *grant) bool { return !g.applies(want) })
	// Of two grants that would do, the one that reaches further ends the search sooner.
	slices.SortStableFunc(grants, func(a, b *grant) int { return min(b.last, want.last) - min(a.last, want.last) })
	var used []*grant
	seen := map[*grant]bool{}
	for at := want.first; at <= want.last; {
		here := slices.DeleteFunc(slices.Clone(grants), func(g *grant) bool { return at < g.first || at > g.last })
		found := coverRemote(here, want)
		if found == nil {
			return nil
		}

		at = want.last + 1
		for _, g := range found {
			at = min(at, g.last+1)
			if !seen[g] {
				used = append(used, g)
				seen[g] = true
			}
		}
	}

	return used
}

// coverRemote returns grants whose remote ends together hold want's.
func coverRemote(grants []*grant, want ruleKey) []*grant {
	type piece struct {
		netip.Prefix
		*grant
	}
	// A group's members may have any address, so only everyone holds them all.
	target := want.prefix
	if !target.IsValid() {
		target = everyone(want.family)
	}

	var pieces []piece
	for _, g := range grants {
		if !want.prefix.IsValid() && g.groupID == want.groupID && g.addressGroupID == want.addressGroupID {
			return []*grant{g}
		}
		for _, p := range g.networks {
			if p.Overlaps(target) && p.Bits() <= target.Bits() {
				return []*grant{g}
			} else if p.Overlaps(target) {
				pieces = append(pieces, piece{p, g})
			}
		}
	}

	slices.SortStableFunc(pieces, func(a, b piece) int {
		if c := a.Addr().Compare(b.Addr()); c != 0 {
			return c
		}
		return a.Bits() - b.Bits()
	})
	var used []*grant
	next := target.Addr()
	for _, p := range pieces {
		if p.Contains(next) {
			used = append(used, p.grant)
			next = lastAddr(p.Prefix).Next()
			if !target.Contains(next) {
				return used
			}
		}
	}

	return nil
}

func lastAddr(p netip.Prefix) netip.Addr {
	b := p.Addr().AsSlice()
	for bit := p.Bits(); bit < len(b)*8; bit++ {
		b[bit/8] |= 0x80 >> (bit % 8)
	}
	addr, _ := netip.AddrFromSlice(b)
	return addr
}

// packets narrows a wanted rule to what is really sent: echoes have code 0.
func packets(want ruleKey) ruleKey {
	request, reply := echoTypes(want.family)
	for _, t := range []int{request, reply} {
		if want.protocol == protoICMP && want.span == (span{t << 8, t<<8 | 255}) {
			want.last = want.first
		}
	}
	return want
}

// firstClientPort is the lowest source port that Linux, macOS and Windows pick.
const firstClientPort = 32768

// replies returns the traffic that answers want, or false if none does.
func replies(want ruleKey) (ruleKey, bool) {
	want.egress = !want.egress
	request, reply := echoTypes(want.family)
	switch {
	case hasPorts(want.protocol):
		want.span = span{firstClientPort, maxPort}
	case want.protocol == protoICMP:
		asks := want.first <= request<<8 && request<<8 <= want.last
		want.span = span{reply << 8, reply << 8}
		return want, asks
	}

	return want, true
}
