package secgroups

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
)

// In a world of 8 addresses and 6 ports, cover has to agree with trying every packet.
func TestCoverAgreesWithEveryPacket(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	address := func(n int) netip.Addr { return netip.AddrFrom4([4]byte{255, 255, 255, byte(248 + n)}) }
	draw := func() ruleKey {
		a, b := 1+random.IntN(6), 1+random.IntN(6)
		return TCP(netip.PrefixFrom(address(random.IntN(8)), 29+random.IntN(4)).Masked(), min(a, b), max(a, b)).key()
	}
	holds := func(k ruleKey, a netip.Addr, port int) bool {
		return k.prefix.Contains(a) && k.first <= port && port <= k.last
	}
	admitsAll := func(grants []*grant, want ruleKey) bool {
		for n := range 8 * 7 {
			a, port := address(n%8), n/8
			if holds(want, a, port) && !slices.ContainsFunc(grants, func(g *grant) bool { return holds(g.ruleKey, a, port) }) {
				return false
			}
		}
		return true
	}
	combined := 0
	for range 5000 {
		var grants []*grant
		for range random.IntN(12) {
			k := draw()
			grants = append(grants, &grant{ruleKey: k, networks: []netip.Prefix{k.prefix}})
		}
		want := draw()
		used := cover(grants, want)
		if all := admitsAll(grants, want); all != (used != nil) || all != admitsAll(used, want) {
			t.Fatalf("for %v, cover picked %d of %d rules, which admit all: %v", want, len(used), len(grants), all)
		}
		if len(used) > 1 {
			combined++
		}
	}
	if combined < 100 {
		t.Errorf("only %d cases needed several rules", combined)
	}
}
