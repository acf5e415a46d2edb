package secgroups_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/rules"

	"github.com/latchkey/latchkey/integration/internal/neutron"
	"github.com/latchkey/latchkey/integration/internal/sidebyside"
	"github.com/latchkey/latchkey/internal/testing/neutrontest/cases"
	"github.com/latchkey/latchkey/secgroups"
)

func BenchmarkConverge(b *testing.B) {
	var want []secgroups.Group
	for i := range 3 {
		g := secgroups.Group{Name: fmt.Sprint("g", i)}
		for port := 1000; port < 1020; port++ {
			g.Rules = append(g.Rules, secgroups.TCP(office, port, port))
		}
		want = append(want, g)
	}
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	var p *neutron.Project
	sidebyside.Run(b, sidebyside.Job{
		Name: "secgroups: converge 3 groups of 20 rules, against one gophercloud call a rule", Rounds: 7, Time: 0.35,
		Before: func() {
			p = plain.get(b).NewProject(b)
			// Neutron makes a project's default group on first use, which is neither side's work.
			neutron.Send(b, p.Network, http.MethodGet, "security-groups?project_id="+p.ID, nil, nil)
		},
		Ours: func() {
			_, err := secgroups.New(p.Network, secgroups.Options{ProjectID: p.ID}).Ensure(b.Context(), want...)
			check(err)
		},
		Peer: func() {
			for _, g := range want {
				_, err := groups.List(p.Network, groups.ListOpts{Name: g.Name, ProjectID: p.ID}).AllPages(b.Context())
				check(err)
				made, err := groups.Create(b.Context(), p.Network, groups.CreateOpts{Name: g.Name, ProjectID: p.ID}).Extract()
				check(err)
				for _, r := range g.Rules {
					check(rules.Create(b.Context(), p.Network, rules.CreateOpts{
						SecGroupID: made.ID, ProjectID: p.ID, Direction: rules.DirIngress, EtherType: rules.EtherType4,
						Protocol: rules.ProtocolTCP, PortRangeMin: r.Port, PortRangeMax: r.Port, RemoteIPPrefix: office.String(),
					}).Err)
				}
			}
		},
	})
}

func BenchmarkPlanScaling(b *testing.B) {
	sidebyside.Run(b, sidebyside.Job{
		Name: "secgroups: ten plans of 10,000 rules, against ten of 1,000", Rounds: 9, Time: 12, Memory: 12,
		Ours: planner(b, 10_000), Peer: planner(b, 1_000),
	})
}

// planner plans n rules for a group that has half of them, and as many others.
// The reply is canned, so that the time is ours and not Neutron's.
func planner(b *testing.B, n int) func() {
	g := secgroups.Group{Name: "g", Prune: true}
	var stored []cases.Fields
	for i := range n {
		from := netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 0, byte(i * 7 >> 8), byte(i * 7)}), 32)
		g.Rules = append(g.Rules, secgroups.TCP(from, 1+i%100, 1+i%100))
		rule := cases.TCP(1+i%100+i%2*1000, from.String())
		rule["id"], rule["direction"], rule["ethertype"] = fmt.Sprintf("%036d", i), "ingress", "IPv4"
		stored = append(stored, rule)
	}
	body, err := json.Marshal(cases.Fields{"security_groups": []cases.Fields{{"id": "1", "name": "g", "security_group_rules": stored}}})
	if err != nil {
		b.Fatal(err)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) }))
	b.Cleanup(server.Close)
	c := secgroups.New(&gophercloud.ServiceClient{ProviderClient: &gophercloud.ProviderClient{}, ResourceBase: server.URL + "/"}, secgroups.Options{ProjectID: "p"})
	return func() {
		// One small plan ends before the first garbage collection, so a sample of
		// one would charge only the large plan for its garbage.
		for range 10 {
			if plan, err := c.Plan(b.Context(), g); err != nil || len(plan.List) != n {
				b.Fatalf("planned %d changes, %v; want %d", len(plan.List), err, n)
			}
		}
	}
}
