package cases

import (
	"net/netip"

	"github.com/latchkey/latchkey/secgroups"
)

// Each case here replays a public bug report against another tool.

// terraform-provider-openstack/terraform-provider-openstack, issue 2023
func reportWholeRange(e *Env) {
	e.AddRule(e.AddGroup("theirs"), Fields{"protocol": "tcp", "port_range_min": 1, "port_range_max": 65535, "remote_ip_prefix": "10.0.0.0/8"})
	const rule = "tcp 1-65535 from 10.0.0.0/8"
	e.Ensure(e.pruned("ours", rule))
	e.Settled(e.pruned("ours", rule), e.pruned("theirs", rule))
}

// gophercloud/gophercloud, issue 1775
func reportTypeZero(e *Env) {
	e.Ensure(e.group("g", "icmp from 10.0.0.0/8"))
	e.Ensure(e.pruned("g", "icmp type 0 from 10.0.0.0/8"))
	e.Same("rules", e.Group("g").Lines("ingress"), "IPv4 icmp 0 - 10.0.0.0/8")
}

// kubernetes-sigs/cluster-api-provider-openstack, issue 3260
func reportDescription(e *Env) {
	e.Ensure(e.pruned("g", ssh+` "a"`, `any to 0.0.0.0/0 "a starting rule, described"`))
	e.Settled(e.pruned("g", ssh+` "b"`))
}

// ansible/ansible, issue 20251
func reportBareAddress(e *Env) {
	e.AddRule(e.AddGroup("g"), TCP(22, "5.6.7.8"))
	e.Settled(e.pruned("g", "tcp 22 from 5.6.7.8"))
}

// kubermatic/kubermatic, issue 3589
func reportRetry(e *Env) {
	bad := e.group("g", ssh, "any from group-id "+noSuchID+" ipv4")
	done, err := e.Client.Ensure(e.Context(), bad)
	if As[*secgroups.APIError](e, err).Type != "SecurityGroupNotFound" {
		e.Errorf("got %v", err)
	}
	e.Prints(done, "+ group g")
	if _, err := e.Client.Ensure(e.Context(), bad); err == nil {
		e.Error("the bad rule was accepted")
	}
	e.Prints(e.Ensure(e.group("g", ssh)), "+ g: ingress "+ssh)
	e.Same("ID", []string{e.Group("g").ID}, done.GroupIDs["g"])
}

// kubernetes/cloud-provider-openstack, issue 2630
func reportLostEdit(e *Env) {
	ours, theirs := e.AddGroup("ours"), e.AddGroup("theirs")
	port := e.AddPort("vm", Fields{"security_groups": []string{}})
	e.Proxy.Before("PUT", func() { e.SetPortGroups(port, theirs) })
	e.Prints(e.Attach("vm", "ours"), "+ port "+port+": group ours")
	e.Same("groups", e.PortGroups(port), ours, theirs)

	// A careless writer undoes our edit just after it, and the re-read notices.
	e.SetPortGroups(port)
	e.Proxy.Before("GET ports/", func() { e.SetPortGroups(port, theirs) })
	e.Prints(e.Attach("vm", "ours"), "+ port "+port+": group ours")
	e.Same("groups", e.PortGroups(port), ours, theirs)
}

// terraform-provider-openstack/terraform-provider-openstack, issue 1626
func reportManyRules(e *Env) {
	e.SetQuota(-1, -1)
	e.Ensure(e.group("g", numberedRules(350)...))
	e.Same("writes", e.Proxy.Writes(), "POST security-groups", "POST security-group-rules")
	if got := len(e.Group("g").Lines("ingress")); got != 350 {
		e.Errorf("%d rules exist, want 350", got)
	}
}

// opentelekomcloud/terraform-provider-opentelekomcloud, issue 2195
func reportICMPRange(e *Env) {
	from := netip.MustParsePrefix("0.0.0.0/0")
	_, err := e.Client.Ensure(e.Context(), secgroups.Group{Name: "g", Rules: []secgroups.Rule{{Protocol: "icmp", LastPort: 255, Prefix: from}}})
	Is(e, err, secgroups.ErrInvalid)
	e.Same("requests", e.Proxy.Requests())

	id := e.AddGroup("g")
	e.AddRule(id, Fields{"protocol": "icmp", "port_range_min": 0, "port_range_max": 255})
	e.AddPort("vm", Fields{"security_groups": []string{id}})
	e.Finds("vm", secgroups.Ping(from).String(), secgroups.NoRule)
	e.Prints(e.Ensure(secgroups.Group{Name: "g", Rules: []secgroups.Rule{secgroups.ICMP(from)}, Prune: true}),
		"+ g: ingress icmp from 0.0.0.0/0", "- g: ingress icmp type 0 code 255 from 0.0.0.0/0")
	e.Finds("vm", secgroups.Ping(from).String(), secgroups.Admitted, "g")
}

// kubernetes-sigs/kubespray, issue 4487
func reportNoBastion(e *Env) {
	common, master, bastion := e.AddGroup("k8s"), e.AddGroup("k8s-master"), e.AddGroup("k8s-bastion")
	e.AddRule(common, Fields{"remote_group_id": common})
	e.AddRule(master, TCP(6443, "0.0.0.0/0"))
	e.AddRule(bastion, TCP(22, "0.0.0.0/0"))
	e.AddPort("master", Fields{"security_groups": []string{common, master}})
	e.Finds("master", ssh, secgroups.NotAttached, "k8s-bastion")
	e.Finds("master", "icmp type 8 from 192.0.2.0/24", secgroups.NoRule)

	c := secgroups.Cluster{Name: "c", Admin: adminNetworks}
	e.ensureCluster(c)
	e.Finds("master", ssh, secgroups.NotAttached, "k8s-bastion", "c-common")
	e.Attach("master", c.GroupNames(secgroups.ControlPlane)...)
	for _, traffic := range adminTraffic {
		e.Finds("master", traffic, secgroups.Admitted, "c-common")
	}
	e.Finds("master", "tcp 6443 from 192.0.2.1", secgroups.Admitted, "k8s-master")
}
