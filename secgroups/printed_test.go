package secgroups_test

import (
	"net/netip"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/latchkey/latchkey/secgroups"
)

// Giving a further protocol a name would change how users' stored rules print.
func TestEveryProtocolPrintsAsReleased(t *testing.T) {
	names := map[int]string{
		0: "ip", 1: "icmp", 2: "igmp", 4: "ipip", 6: "tcp 9", 8: "egp", 17: "udp 9", 33: "dccp 9", 41: "ipv6-encap", 43: "ipv6-route",
		44: "ipv6-frag", 46: "rsvp", 47: "gre", 50: "esp", 51: "ah", 58: "icmp", 59: "ipv6-nonxt", 60: "ipv6-opts", 89: "ospf",
		112: "vrrp", 113: "pgm", 132: "sctp 9", 136: "udplite 9",
	}
	for n := range 256 {
		r := secgroups.Rule{Protocol: strconv.Itoa(n), Prefix: netip.MustParsePrefix("::/0")}
		if r.Validate() != nil {
			r.Port = 9
		}
		want, named := names[n]
		if !named {
			want = r.Protocol
		}
		wantPrinted(t, r, "ingress "+want+" from ::/0")
	}
}

func TestConstructorsPrintAsReleased(t *testing.T) {
	v6 := netip.MustParsePrefix("2001:DB8::1/32")
	for want, r := range map[string]secgroups.Rule{
		"ingress tcp 22 from 192.0.2.0/24":         secgroups.SSH(office),
		"ingress tcp 80-90 from 2001:db8::/32":     secgroups.TCP(v6, 80, 90),
		"ingress udp 53 from 192.0.2.0/24":         secgroups.UDP(office, 53, 53),
		"ingress icmp from 2001:db8::/32":          secgroups.ICMP(v6),
		"ingress icmp type 8 from 192.0.2.0/24":    secgroups.Ping(office),
		"ingress icmp type 128 from 2001:db8::/32": secgroups.Ping(v6),
		"egress hopopt to 2001:db8::/32":           {Egress: true, Protocol: "HOPOPT", Prefix: v6},
	} {
		wantPrinted(t, r, want)
	}
}

func wantPrinted(t *testing.T, r secgroups.Rule, want string) {
	t.Helper()
	back, err := secgroups.ParseRule(want)
	if r.String() != want || err != nil || !back.Equal(r) || back.Description != r.Description {
		t.Errorf("printed %s, want %s, which parses as %v, %v", r, want, back, err)
	}
}

// Unlike FuzzParseRule, this starts from rules that no parser has seen.
func FuzzPrintedRule(f *testing.F) {
	for _, s := range []string{
		"a", "a b", " a ", `"`, `"a"`, `\`, "`a`", "'", "ipv4", "group", "from", "22", "::/0", "#", "été", "\U0001f511",
		"a\r\nb", "\t", "\x7f", "\u0085", "\u00a0", "\u2028", "\u3000", "\u200b", "\ufeff", "\ufffd",
	} {
		f.Add(s, s)
	}
	f.Fuzz(func(t *testing.T, remote, description string) {
		for _, r := range []secgroups.Rule{{Group: remote}, {GroupID: remote}, {AddressGroupID: remote}} {
			r.Protocol, r.Family, r.Description = "any", secgroups.IPv6, description
			if r.Validate() == nil {
				wantPrinted(t, r, r.String())
			}
		}
	})
}

// go-cmp compares with Rule.Equal, and most changes hold the zero Rule.
func TestChangesWithoutARuleCompareEqual(t *testing.T) {
	change := secgroups.Change{Action: secgroups.CreateGroup, Group: "g"}
	if diff := cmp.Diff(change, change); diff != "" {
		t.Error(diff)
	}
	if (secgroups.Rule{}).Equal(secgroups.SSH(netip.Prefix{})) {
		t.Error("different invalid rules are equal")
	}
}
