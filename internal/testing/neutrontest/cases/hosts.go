package cases

import (
	"fmt"
	"strings"

	"github.com/latchkey/latchkey/secgroups"
)

func fixedIP(address string) []Fields { return []Fields{{"ip_address": address}} }

func (e *Env) addFloatingIP(portID, standInAddress string) string {
	if e.FloatingIP != nil {
		return e.FloatingIP(e, portID)
	}
	e.create(e.Network, "floatingip", Fields{}, Fields{"port_id": portID, "floating_ip_address": standInAddress})
	return standInAddress
}

func checkByAddress(e *Env) {
	open := []string{e.Ensure(e.group("g", ssh)).GroupIDs["g"]}
	port := e.AddPort("vm", Fields{"security_groups": open, "fixed_ips": fixedIP("10.9.0.7")})
	e.AddPort("vm", Fields{"fixed_ips": fixedIP("10.9.0.70")})
	spare := e.AddPort("", Fields{"device_owner": "", "security_groups": open, "fixed_ips": fixedIP("10.9.0.9")})
	floating, idle := e.addFloatingIP(port, "203.0.113.5"), e.addFloatingIP("", "203.0.113.6")

	for host, want := range map[string]string{"10.9.0.7": port, " ::ffff:10.9.0.7\n": port, floating: port, port: port, spare: spare, "10.9.0.9": spare} {
		if got := e.Finds(host, ssh, secgroups.Admitted, "g").Findings[0].PortID; got != want {
			e.Errorf("%q is port %s, want %s", host, got, want)
		}
	}
	e.Finds("10.9.0.70", ssh, secgroups.NotAttached, "g")
	e.Finds(noSuchID, ssh, secgroups.NoPorts)

	twin := Fields{"fixed_ips": fixedIP("10.9.0.9")}
	if e.NetworkID != nil {
		twin["network_id"] = e.create(e.Network, "network", Fields{}, nil)
		e.create(e.Network, "subnet", Fields{}, Fields{"network_id": twin["network_id"], "ip_version": 4, "cidr": "10.9.0.0/24", "enable_dhcp": false})
	}
	other := e.AddPort("other", twin)
	for _, c := range []struct {
		host, says string
		want       error
	}{
		{"10.9.0.8", "no port", secgroups.ErrNotFound},
		{"[2001:db8::1]", "no port", secgroups.ErrNotFound},
		{idle, "belongs to no port", secgroups.ErrNotFound},
		{"10.9.0.9", spare, secgroups.ErrInvalid},
		{"10.9.0.9", other + " of server other", secgroups.ErrInvalid},
	} {
		_, err := e.Client.Check(e.Context(), c.host, Rules(e, ssh)...)
		if Is(e, err, c.want); !strings.Contains(fmt.Sprint(err), c.says) {
			e.Errorf("%s: got %v, want %q in it", c.host, err, c.says)
		}
	}
}

func checkAddressPairs(e *Env) {
	ids := e.Ensure(e.group("jump"), e.group("g", "tcp 22 from group jump ipv4")).GroupIDs
	e.AddPort("jump", Fields{
		"security_groups":       []string{ids["jump"]},
		"allowed_address_pairs": []Fields{{"ip_address": "10.9.0.200"}, {"ip_address": "10.128.0.0/14"}},
	})
	e.AddPort("vm", Fields{"security_groups": []string{ids["g"]}, "allowed_address_pairs": fixedIP("10.9.0.201")})
	for _, source := range []string{"10.9.0.200", "10.129.0.1", "10.130.0.0/16"} {
		e.says(e.Finds("vm", "tcp 22 from "+source, secgroups.Unknown, "g").String(), "allowed address pair")
	}
	for _, source := range []string{"10.9.0.201", "10.128.0.0/13"} {
		e.Finds("vm", "tcp 22 from "+source, secgroups.NoRule)
	}
}

// An administrator works for the project, and Neutron's "shared" is about the administrator's own.
func sharedWithTheProject(e *Env) {
	port := e.AddPort("vm", Fields{"security_groups": []string{}})
	admin := secgroups.New(e.Admin, secgroups.Options{ProjectID: e.ProjectID})
	for target, want := range map[string]error{e.ProjectID: nil, "a-third-project": secgroups.ErrNotFound} {
		owner := Fields{"project_id": "owner-" + e.ProjectID}
		id := e.create(e.Admin, "security_group", Fields{"name": "theirs"}, owner)
		e.create(e.Admin, "rbac_policy", Fields{"object_type": "security_group", "object_id": id, "action": "access_as_shared", "target_tenant": target}, owner)
		_, err := admin.Attach(e.Context(), secgroups.Attachment{ServerID: "vm", GroupIDs: []string{id}})
		Is(e, err, want)
	}
	if got := e.PortGroups(port); len(got) != 1 {
		e.Errorf("the port has %v, want the one shared group", got)
	}
}

func refusedBeforehand(e *Env) {
	tags := func(from, to int) (all []string) {
		for i := from; i < to; i++ {
			all = append(all, fmt.Sprint("t", i))
		}
		return all
	}
	id := e.Ensure(secgroups.Group{Name: "g", Tags: tags(0, 50)}).GroupIDs["g"]
	e.AddPort("vm", Fields{"security_groups": []string{id}})
	first, base := e.group("first", ssh), e.Group("default").ID
	e.Proxy.Intercept(nil)
	for _, g := range []secgroups.Group{
		{Name: "Default"}, {ID: base, Name: "base"}, {ID: id, Name: "DEFAULT"}, {Name: "new", Tags: tags(0, 51)}, {Name: "g", Tags: tags(49, 51)},
	} {
		_, planErr := e.Client.Plan(e.Context(), first, g)
		_, ensureErr := e.Client.Ensure(e.Context(), first, g)
		Is(e, planErr, secgroups.ErrInvalid)
		Is(e, ensureErr, secgroups.ErrInvalid)
	}
	for _, remote := range []string{"group-id", "address-group"} {
		_, err := e.Client.Plan(e.Context(), e.group("new", "any from "+remote+" "+noSuchID+" ipv4"))
		Is(e, err, secgroups.ErrNotFound)
	}
	_, err := e.Client.Plan(e.Context(), secgroups.Group{Name: "g", Stateless: true})
	if got := As[*secgroups.InUseError](e, err); got.ID != id || len(got.Ports) != 1 {
		e.Errorf("got %v", err)
	}
	e.Same("writes", e.Proxy.Writes())
	e.Prints(e.Ensure(secgroups.Group{ID: base, Name: "default", Rules: Rules(e, ssh)}), "+ default: ingress "+ssh)
}
