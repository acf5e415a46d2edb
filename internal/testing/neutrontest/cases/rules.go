package cases

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/latchkey/latchkey/secgroups"
)

const ssh = "tcp 22 from 192.0.2.0/24"

func everyKindOfRule(e *Env) {
	old := e.AddGroup("old one")
	addresses := e.create(e.Network, "address_group", Fields{}, Fields{"addresses": []string{"198.51.100.0/24"}})
	kinds := map[string]string{
		`ingress tcp 22 from 192.0.2.0/24 "bureau d'été \"A\""`: "IPv4 tcp 22 22 192.0.2.0/24",
		"ingress udp 30000-32767 from 2001:db8::/32":            "IPv6 udp 30000 32767 2001:db8::/32",
		"ingress tcp 1-65535 from 10.0.0.0/8":                   "IPv4 tcp - - 10.0.0.0/8",
		"ingress sctp 9 from 10.0.0.0/8":                        "IPv4 132 9 9 10.0.0.0/8",
		"ingress icmp from 0.0.0.0/0":                           "IPv4 icmp - - 0.0.0.0/0",
		"ingress icmp type 0 from 0.0.0.0/0":                    "IPv4 icmp 0 - 0.0.0.0/0",
		"ingress icmp type 0 code 0 from 0.0.0.0/0":             "IPv4 icmp 0 0 0.0.0.0/0",
		"ingress icmp type 128 from ::/0":                       "IPv6 ipv6-icmp 128 - ::/0",
		"ingress vrrp from 10.0.0.0/8":                          "IPv4 112 - - 10.0.0.0/8",
		"ingress ip from 10.0.0.0/8":                            "IPv4 0 - - 10.0.0.0/8",
		"ingress 253 from 10.0.0.0/8":                           "IPv4 253 - - 10.0.0.0/8",
		"ingress any from 10.0.0.0/8":                           "IPv4 - - - 10.0.0.0/8",
		"ingress any from group all ipv6":                       "IPv6 - - - ALL",
		"ingress tcp 80 from group later ipv4":                  "IPv4 tcp 80 80 LATER",
		`ingress tcp 81 from group "old one" ipv4`:              "IPv4 tcp 81 81 " + old,
		"ingress any from address-group " + addresses + " ipv4": "IPv4 - - - " + addresses,
		"ingress any from 0.0.0.0/0":                            "IPv4 - - - 0.0.0.0/0",
		"egress udp 53 to 192.0.2.53/32":                        "IPv4 udp 53 53 192.0.2.53/32",
		"egress any to ::/0":                                    "IPv6 - - - -",
	}
	var texts, stored []string
	for text, line := range kinds {
		texts, stored = append(texts, text), append(stored, line)
	}
	all := e.pruned("all", texts...)
	all.PruneEgress = true
	ids := e.Ensure(all, e.group("later")).GroupIDs
	for i := range stored {
		stored[i] = strings.NewReplacer("ALL", ids["all"], "LATER", ids["later"]).Replace(stored[i])
	}
	have := e.Group("all")
	e.Same("stored rules", append(have.Lines("ingress"), have.Lines("egress")...), stored...)
	e.Settled(all, e.group("later"))

	for _, key := range []string{"all", have.ID} {
		read, err := e.Client.Read(e.Context(), key)
		if err != nil || read.ID != have.ID || read.Name != "all" {
			e.Fatalf("Read(%s) = %v, %v", key, read, err)
		}
		var printed []string
		for _, r := range read.Rules {
			printed = append(printed, r.String())
		}
		e.Same("rules read back", printed, texts...)
		read.Prune, read.PruneEgress = true, true
		e.Settled(read)
	}
}

func neutronsIdentity(e *Env) {
	id := e.AddGroup("g")
	for _, f := range []Fields{
		{"protocol": "6", "port_range_min": 1, "port_range_max": 1},
		{"protocol": "UDP", "remote_ip_prefix": "10.0.0.5/24"},
		{"protocol": "1", "remote_ip_prefix": "10.1.2.3/0"},
		{"protocol": "icmpv6", "ethertype": "IPv6", "remote_ip_prefix": "2001:DB8:0:0::1"},
		{"protocol": "1", "ethertype": "IPv6"},
		{"protocol": "vrrp"},
	} {
		e.AddRule(id, f)
	}
	e.Settled(e.pruned("g", "tcp 1 from 0.0.0.0/0", "udp 1-65535 from 10.0.0.9/24", "icmp from 0.0.0.0/0",
		"58 from 2001:db8::1", "icmp from ::/0", "112 from 0.0.0.0/0", "any to 0.0.0.0/0"))
	// Equal rules in one list are sent once, or Neutron would refuse them all.
	e.Prints(e.Ensure(e.group("g", "tcp 2 from 10.0.0.1", `6 2 from 10.0.0.1/32 "again"`, "tcp 1-2 from 10.0.0.1")),
		"+ g: ingress tcp 2 from 10.0.0.1/32", "+ g: ingress tcp 1-2 from 10.0.0.1/32")
}

func requestCounts(e *Env) {
	networks := []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24"), netip.MustParsePrefix("2001:db8::/32")}
	groups, err := secgroups.Cluster{Name: "c", Admin: networks, API: networks, NodePorts: networks, Bastion: true}.Groups()
	if err != nil {
		e.Fatal(err)
	}
	e.Ensure(groups...)
	if got := e.Proxy.Requests(); len(e.Proxy.Writes()) != 1+len(groups) || !e.Paged && len(got) != 4+len(groups) {
		e.Errorf("the first run sent %v, want 3 reads, 1 write for the groups and 1 for each group's rules", got)
	}
	e.Settled(groups...)
	if got := e.Proxy.Requests(); !e.Paged && len(got) != 1 {
		e.Errorf("the rerun sent %v, want 1 read", got)
	}
}

func planForetells(e *Env) {
	e.AddRule(e.AddGroup("old"), TCP(23, "0.0.0.0/0"))
	fresh := e.group("new", "any from group old ipv4", "any to 0.0.0.0/0")
	fresh.PruneEgress, fresh.Tags = true, []string{"ours"}
	groups := []secgroups.Group{e.pruned("old", ssh, "icmp from group new ipv6"), fresh}
	want := []string{
		"+ group new",
		"+ new: tag ours",
		"+ old: ingress tcp 22 from 192.0.2.0/24",
		"+ old: ingress icmp from group new ipv6",
		"+ new: ingress any from group old ipv4",
		"- old: ingress tcp 23 from 0.0.0.0/0",
		"- new: egress any to ::/0",
	}
	e.Prints(e.Must(e.Client.Plan(e.Context(), groups...)), want...)
	e.Same("writes of Plan", e.Proxy.Writes())
	done := e.Ensure(groups...)
	e.Prints(done, want...)
	for _, c := range done.List {
		if c.GroupID != done.GroupIDs[c.Group] || c.GroupID == "" || (c.RuleID != "") != (c.Rule.Validate() == nil) {
			e.Errorf("%v has group ID %q and rule ID %q", c, c.GroupID, c.RuleID)
		}
	}
	e.Prints(e.Must(e.Client.Plan(e.Context(), groups...)), "no changes")
}

func additiveByDefault(e *Env) {
	e.AddRule(e.AddGroup("g"), TCP(80, "0.0.0.0/0"))
	e.Ensure(e.group("g", ssh), e.group("default", ssh))
	e.Same("rules", e.Group("g").Lines("ingress"), "IPv4 tcp 80 80 0.0.0.0/0", "IPv4 tcp 22 22 192.0.2.0/24")
	if got := e.Group("default").Lines("ingress"); len(got) != 3 {
		e.Errorf("the default group has %v, want its own two rules and ours", got)
	}
}

func pruneComesLast(e *Env) {
	a := e.AddGroup("a")
	e.AddGroup("b")
	e.AddRule(a, TCP(22, "192.0.2.0/24"))
	// Host bits make copies that Neutron accepts.
	e.AddRule(a, TCP(23, "10.0.0.1/8"))
	e.AddRule(a, TCP(23, "10.0.0.2/8"))
	copies := []string{e.AddRule(a, TCP(80, "10.0.0.1/8")), e.AddRule(a, TCP(80, "10.0.0.2/8"))}
	groups := []secgroups.Group{e.pruned("a", "tcp 80 from 10.0.0.0/8"), e.pruned("b", ssh)}
	e.Prints(e.Ensure(groups...),
		"+ b: ingress tcp 22 from 192.0.2.0/24",
		"- a: ingress tcp 22 from 192.0.2.0/24",
		"- a: ingress tcp 23 from 10.0.0.0/8",
		"- a: ingress tcp 23 from 10.0.0.0/8",
		"- a: a spare copy of ingress tcp 80 from 10.0.0.0/8")
	if writes := e.Proxy.Writes(); len(writes) != 5 || writes[0] != "POST security-group-rules" {
		e.Errorf("writes = %v, want the new rule before 4 removals", writes)
	}
	have := e.Group("a")
	if len(have.Lines("ingress")) != 1 || len(have.Lines("egress")) != 2 ||
		!slices.ContainsFunc(have.Rules, func(r Fields) bool { return r["id"] == slices.Min(copies) }) {
		e.Errorf("a has %v, want its egress and the lowest of %v", have.Rules, copies)
	}
	e.Settled(groups...)
}

func egressSetting(e *Env) {
	e.AddRule(e.AddGroup("g"), TCP(80, "0.0.0.0/0"))
	g := e.group("g", "tcp 443 to 0.0.0.0/0")
	g.PruneEgress = true
	e.Ensure(g)
	e.Same("egress", e.Group("g").Lines("egress"), "IPv4 tcp 443 443 0.0.0.0/0")
	e.Same("ingress", e.Group("g").Lines("ingress"), "IPv4 tcp 80 80 0.0.0.0/0")
}

func ruleQuota(e *Env) {
	e.AddRule(e.AddGroup("g"), TCP(22, "198.51.100.0/24")) // with the default group's 4, and 2 for egress
	e.SetQuota(10, 8)
	done, err := e.Client.Ensure(e.Context(), e.pruned("g", ssh, "icmp from 192.0.2.0/24"))
	want := secgroups.QuotaError{Resource: "security_group_rule", Limit: 8, Used: 7, Needed: 2}
	if got := *As[*secgroups.QuotaError](e, err); got != want || !done.Empty() || !strings.Contains(err.Error(), "7 of 8 used, 2 more") {
		e.Errorf("got %v after %v, want %+v", err, done, want)
	}
	e.Same("writes", e.Proxy.Writes(), "POST security-group-rules")
	e.Same("rules", e.Group("g").Lines("ingress"), "IPv4 tcp 22 22 198.51.100.0/24")

	_, err = e.Client.Ensure(e.Context(), e.group("new", ssh))
	if want.Needed = 3; *As[*secgroups.QuotaError](e, err) != want {
		e.Errorf("got %v, want %+v", err, want)
	}

	// Another caller takes the last place with the very rule that we want.
	id := e.Group("g").ID
	e.Proxy.Before("POST", func() { e.AddRule(id, TCP(22, "192.0.2.0/24")) })
	e.Prints(e.Ensure(e.pruned("g", ssh)), "- g: ingress tcp 22 from 198.51.100.0/24")
}

func groupQuota(e *Env) {
	e.SetQuota(2, 100)
	_, err := e.Client.Ensure(e.Context(), e.group("a"), e.group("b"))
	if want := (secgroups.QuotaError{Resource: "security_group", Limit: 2, Used: 1, Needed: 2}); *As[*secgroups.QuotaError](e, err) != want {
		e.Errorf("got %v, want %+v", err, want)
	}
}

func conflict(e *Env) {
	id := e.AddGroup("g")
	e.Proxy.Before("POST", func() { e.AddRule(id, TCP(22, "192.0.2.0/24")) })
	e.Prints(e.Ensure(e.group("g", ssh, "icmp from ::/0")), "+ g: ingress icmp from ::/0")
	e.Same("rules", e.Group("g").Lines("ingress"), "IPv4 tcp 22 22 192.0.2.0/24", "IPv6 ipv6-icmp - - ::/0")
}

func numberedRules(n int) (rules []string) {
	for i := range n {
		rules = append(rules, fmt.Sprintf("tcp %d from 10.0.0.0/8", 1000+i))
	}
	return rules
}
