package cases

import (
	"net/netip"

	"github.com/latchkey/latchkey/secgroups"
)

func attachAndDetach(e *Env) {
	a, b := e.AddGroup("a"), e.AddGroup("b")
	base := e.Group("default").ID
	first, second, foreign := e.AddPort("vm", nil), e.AddPort("vm", Fields{"security_groups": []string{b}}), e.AddPort("other", nil)
	e.AddPort("vm", Fields{"port_security_enabled": false})

	planned := e.Must(e.Client.Attach(e.Context(), secgroups.Attachment{ServerID: "vm", GroupNames: []string{"b"}, DryRun: true}))
	if len(planned.List) != 1 || planned.List[0].PortID != first || len(e.Proxy.Writes()) != 0 {
		e.Errorf("a dry run gave %v and sent %v", planned, e.Proxy.Writes())
	}
	if done := e.Attach("vm", "a", "a"); len(done.List) != 2 || len(done.Notes) != 1 {
		e.Errorf("got %v, want two ports changed and one skipped", done)
	}
	e.Same("first port", e.PortGroups(first), base, a)
	e.Same("second port", e.PortGroups(second), b, a)
	e.Same("another server's port", e.PortGroups(foreign), base)
	e.Proxy.Intercept(nil)
	if done := e.Attach("vm", "a"); !done.Empty() || len(e.Proxy.Writes()) != 0 {
		e.Errorf("attaching again sent %v", e.Proxy.Writes())
	}

	chosen := secgroups.Attachment{PortIDs: []string{first}, GroupIDs: []string{b}}
	e.Prints(e.Must(e.Client.Attach(e.Context(), chosen)), "+ port "+first+": group b")
	chosen = secgroups.Attachment{ServerID: "vm", PortIDs: []string{second}, GroupNames: []string{"a", "b"}}
	e.Prints(e.Must(e.Client.Detach(e.Context(), chosen)),
		"- port "+second+": group a", "- port "+second+": group b", "note: port "+second+" now has no group, and admits nothing")
	e.Same("first port", e.PortGroups(first), base, a, b)
	e.Same("second port", e.PortGroups(second))

	e.Proxy.Intercept(nil)
	for _, gone := range []secgroups.Attachment{
		chosen,
		{ServerID: "vm", GroupNames: []string{"gone"}, GroupIDs: []string{noSuchID}},
		{ServerID: "gone", GroupNames: []string{"a"}},
		{PortIDs: []string{noSuchID}, GroupNames: []string{"a"}},
	} {
		e.Must(e.Client.Detach(e.Context(), gone))
	}
	e.Same("writes", e.Proxy.Writes())
}

func attachRefusals(e *Env) {
	e.Ensure(e.group("g"), secgroups.Group{Name: "stateless", Stateless: true})
	port, open := e.AddPort("vm", nil), e.AddPort("open", Fields{"port_security_enabled": false})
	e.Proxy.Intercept(nil)
	g := []string{"g"}
	for _, c := range []struct {
		secgroups.Attachment
		want error
	}{
		{secgroups.Attachment{ServerID: "none", GroupNames: g}, secgroups.ErrNotFound},
		{secgroups.Attachment{ServerID: "vm", GroupNames: []string{"g", "G"}}, secgroups.ErrNotFound},
		{secgroups.Attachment{ServerID: "vm", PortIDs: []string{port, open}, GroupNames: g}, secgroups.ErrNotFound},
		{secgroups.Attachment{ServerID: "open", GroupNames: g}, secgroups.ErrPortSecurityOff},
		{secgroups.Attachment{PortIDs: []string{port, open}, GroupNames: g}, secgroups.ErrPortSecurityOff},
	} {
		_, err := e.Client.Attach(e.Context(), c.Attachment)
		Is(e, err, c.want)
	}
	e.Same("writes", e.Proxy.Writes())
	_, err := e.Client.Attach(e.Context(), secgroups.Attachment{ServerID: "vm", GroupNames: []string{"stateless"}})
	if As[*secgroups.APIError](e, err).Type != "SecurityGroupConflict" || len(e.Proxy.Writes()) != 1 {
		e.Errorf("got %v after %v, want one SecurityGroupConflict", err, e.Proxy.Writes())
	}
}

func check(e *Env) {
	ids := e.Ensure(
		e.group("a", "tcp 1-100 from 192.0.0.0/16", "icmp type 8 code 0 from 0.0.0.0/0", "udp 53 from 10.0.0.0/9"),
		e.group("b", "tcp 101-200 from 0.0.0.0/0", "any from 2001:db8::/32", "udp 53 from 10.128.0.0/9"),
		e.group("idle", "tcp 443 from 0.0.0.0/0"),
	).GroupIDs
	port := e.AddPort("vm", Fields{"security_groups": []string{ids["a"], ids["b"]}})
	e.AddPort("open", Fields{"port_security_enabled": false})
	e.Proxy.Intercept(nil)

	e.Prints(e.Finds("vm", ssh, secgroups.Admitted, "a"),
		"port "+port+": ingress "+ssh+": admitted by group a (ingress tcp 1-100 from 192.0.0.0/16)")
	e.Finds("vm", "tcp 22 from 2001:db8:1::/48", secgroups.Admitted, "b")
	e.Finds("vm", "tcp 90-110 from 192.0.2.1", secgroups.Admitted, "a", "b")
	e.Finds("vm", "udp 53 from 10.0.0.0/8", secgroups.Admitted, "a", "b")
	e.Finds("vm", "icmp type 8 from 192.0.2.0/24", secgroups.Admitted, "a")
	e.Finds("vm", "icmp from 192.0.2.0/24", secgroups.NoRule)
	e.Prints(e.Finds("vm", "tcp 22 from 192.0.0.0/15", secgroups.NoRule),
		"port "+port+": ingress tcp 22 from 192.0.0.0/15: blocked: no group has a rule that admits it")
	e.Prints(e.Finds("vm", "tcp 443 from 192.0.2.1", secgroups.NotAttached, "idle"),
		"port "+port+": ingress tcp 443 from 192.0.2.1/32: blocked: group idle (ingress tcp 443 from 0.0.0.0/0) would admit it, but is not attached")
	e.Finds("open", ssh, secgroups.Unfiltered)
	e.Prints(e.Finds("none", ssh, secgroups.NoPorts), "ingress "+ssh+": the server has no ports in this project; give an ID or a bare IP address, not a name")
	e.Same("writes", e.Proxy.Writes())

	e.AddPort("vm", Fields{"security_groups": []string{}})
	report, err := e.Client.Check(e.Context(), "vm", Rules(e, ssh, "any to ::/0")...)
	if err != nil || report.OK() || len(report.Findings) != 4 {
		e.Fatalf("with a second, closed port: %v, %v", report, err)
	}
	for _, f := range report.Findings {
		if f.OK() != (f.PortID == port) {
			e.Errorf("got %v", f)
		}
	}
}

func checkRemoteEnds(e *Env) {
	office := e.create(e.Network, "address_group", Fields{}, Fields{"addresses": []string{"198.51.100.0/24"}})
	ids := e.Ensure(e.group("jump"), e.group("g",
		"tcp 22 from group jump ipv4", "tcp 80 from 0.0.0.0/0", "tcp 81 from 10.0.0.0/8", "tcp 443 from address-group "+office+" ipv4")).GroupIDs
	e.AddPort("jump", Fields{"security_groups": []string{ids["jump"]}, "fixed_ips": []Fields{{"ip_address": "10.9.0.7"}}})
	e.AddPort("vm", Fields{"security_groups": []string{ids["g"]}, "fixed_ips": []Fields{{"ip_address": "10.9.0.8"}}})

	e.Finds("vm", "tcp 22 from 0.0.0.0/0", secgroups.NoRule)
	e.Finds("vm", "tcp 22 from group jump ipv4", secgroups.Admitted, "g")
	e.Finds("vm", "tcp 22 from group jump ipv6", secgroups.NoRule)
	e.Finds("vm", "tcp 22 from group g ipv4", secgroups.NoRule)
	e.Finds("vm", "tcp 22 from 10.9.0.7", secgroups.Admitted, "g")
	e.Finds("vm", "tcp 22 from 10.9.0.8", secgroups.NoRule)
	e.Finds("vm", "tcp 80 from group jump ipv4", secgroups.Admitted, "g")
	e.Finds("vm", "tcp 81 from group jump ipv4", secgroups.NoRule)
	e.Finds("vm", "tcp 443 from 198.51.100.128/25", secgroups.Admitted, "g")
	e.Finds("vm", "tcp 443 from 0.0.0.0/0", secgroups.NoRule)
	_, err := e.Client.Check(e.Context(), "vm", Rules(e, "any from group none ipv4")...)
	Is(e, err, secgroups.ErrNotFound)
}

func checkStateless(e *Env) {
	g := e.group("g", ssh, "icmp from 192.0.2.0/24")
	g.Stateless, g.PruneEgress = true, true
	e.AddPort("vm", Fields{"security_groups": []string{e.Ensure(g).GroupIDs["g"]}})
	e.Finds("vm", ssh, secgroups.NoReplies, "g")
	e.Finds("vm", "icmp type 8 from 192.0.2.1", secgroups.NoReplies, "g")
	e.Finds("vm", "icmp type 3 from 192.0.2.1", secgroups.Admitted, "g")
	e.Ensure(e.group("g", "tcp 1024-65535 to 0.0.0.0/0", "icmp type 0 to 192.0.2.0/24"))
	e.Finds("vm", ssh, secgroups.Admitted, "g")
	e.Finds("vm", "icmp type 8 from 192.0.2.1", secgroups.Admitted, "g")
}

func (e *Env) ensureCluster(c secgroups.Cluster) {
	e.Helper()
	groups, err := c.Groups()
	if err != nil {
		e.Fatal(err)
	}
	e.Ensure(groups...)
}

var adminNetworks = []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24"), netip.MustParsePrefix("2001:db8::/32")}

var adminTraffic = []string{ssh, "icmp type 8 from 192.0.2.0/24", "tcp 22 from 2001:db8::/32", "icmp type 128 from 2001:db8::/32"}

func clusterWithBastion(e *Env) {
	c := secgroups.Cluster{Name: "c", Admin: adminNetworks, API: adminNetworks[:1], Bastion: true}
	e.ensureCluster(c)
	for _, role := range []secgroups.Role{secgroups.Bastion, secgroups.ControlPlane, secgroups.Worker} {
		e.AddPort(string(role), Fields{"security_groups": []string{}})
		e.Attach(string(role), c.GroupNames(role)...)
	}
	for _, traffic := range adminTraffic {
		e.Finds("bastion", traffic, secgroups.Admitted, "c-bastion")
	}
	for _, node := range []string{"control-plane", "worker"} {
		for _, traffic := range []string{"tcp 22 from group c-bastion ipv4", "icmp type 128 from group c-bastion ipv6", "any from group c-common ipv4"} {
			e.Finds(node, traffic, secgroups.Admitted, "c-common")
		}
	}
	e.Finds("worker", ssh, secgroups.NotAttached, "c-bastion")
	e.Finds("worker", "tcp 10250 from group c-bastion ipv4", secgroups.NoRule)
	e.Finds("worker", "tcp 30000 from 192.0.2.1", secgroups.NoRule)
	e.Finds("control-plane", "tcp 6443 from 192.0.2.1", secgroups.Admitted, "c-control-plane")
}
