package neutron

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
)

// portsWhere lists the project's ports under a filter, which match applies again.
func (c *Client) portsWhere(ctx context.Context, field string, values []string, match func(Port) bool) ([]Port, error) {
	ports, err := listWhere[Port](ctx, c, portsPath, c.scope(), field, values)
	return slices.DeleteFunc(ports, func(p Port) bool { return !p.In(c.Project) || !match(p) }), err
}

// Ports lists exactly the project's ports that have these IDs.
func (c *Client) Ports(ctx context.Context, ids []string) ([]Port, error) {
	return c.portsWhere(ctx, "id", ids, func(p Port) bool { return slices.Contains(ids, p.ID) })
}

// ServerPorts lists exactly the project's ports of a server.
func (c *Client) ServerPorts(ctx context.Context, serverID string) ([]Port, error) {
	return c.portsWhere(ctx, "device_id", []string{serverID}, func(p Port) bool { return p.DeviceID == serverID })
}

type floatingIP struct {
	Owned
	IP     string `json:"floating_ip_address"`
	PortID string `json:"port_id"`
}

// PortsAt lists exactly the project's ports that have ip as a fixed or a
// floating address. Idle is true if ip is a floating address of no port.
func (c *Client) PortsAt(ctx context.Context, ip netip.Addr) (ports []Port, idle bool, err error) {
	same := func(s string) bool { other, _ := netip.ParseAddr(s); return other == ip }
	// A floating IP also has a port of its own, on the external network, which filters nothing.
	ports, err = c.portsWhere(ctx, "fixed_ips", []string{"ip_address=" + ip.String()}, func(p Port) bool {
		return p.DeviceOwner != "network:floatingip" && slices.ContainsFunc(p.FixedIPs, func(a address) bool { return same(a.IP) })
	})
	if err != nil {
		return nil, false, err
	}

	floating, err := list[floatingIP](ctx, c, "floatingips", url.Values{"floating_ip_address": {ip.String()}})
	if err != nil && !hidden(err) { // a cloud without routers has none
		return nil, false, err
	}

	var ids []string
	for _, f := range floating {
		if same(f.IP) && !slices.ContainsFunc(ports, func(p Port) bool { return p.ID == f.PortID }) {
			idle = f.PortID == ""
			if !idle {
				ids = append(ids, f.PortID)
			}
		}
	}

	behind, err := c.Ports(ctx, ids)
	return append(ports, behind...), idle, err
}

// Members lists the ports that have any of the groups, in whichever project.
// Callers pick each group's ports by their Groups.
func (c *Client) Members(ctx context.Context, groupIDs []string) ([]Port, error) {
	return listWhere[Port](ctx, c, portsPath, nil, "security_groups", groupIDs)
}

// MemberAddresses returns the fixed addresses and the allowed address pairs of a
// group's ports, as far as the caller may see them.
func (c *Client) MemberAddresses(ctx context.Context, groupID string) (fixed, pairs []string, err error) {
	ports, err := c.Members(ctx, []string{groupID})
	for _, p := range ports {
		if !slices.Contains(p.Groups, groupID) {
			continue
		}

		for _, a := range p.FixedIPs {
			fixed = append(fixed, a.IP)
		}

		for _, a := range p.AddressPairs {
			pairs = append(pairs, a.IP)
		}
	}

	return fixed, pairs, err
}

// ForeignPorts lists exactly the ports that have these IDs, in whichever project.
func (c *Client) ForeignPorts(ctx context.Context, ids []string) ([]Port, error) {
	ports, err := listWhere[Port](ctx, c, portsPath, nil, "id", ids)

	return slices.DeleteFunc(ports, func(p Port) bool { return !slices.Contains(ids, p.ID) }), err
}

// Port reads one port.
func (c *Client) Port(ctx context.Context, id string) (Port, error) {
	return fetch[Port](ctx, c, request{method: http.MethodGet, path: itemPath(portsPath, id)}, "port")
}

// SetGroups replaces a port's groups, if the port is unchanged since p was read.
func (c *Client) SetGroups(ctx context.Context, p Port, groupIDs []string) error {
	groupIDs = append([]string{}, groupIDs...) // never nil, which would be sent as null
	put := request{method: http.MethodPut, path: itemPath(portsPath, p.ID), body: map[string]map[string][]string{"port": {"security_groups": groupIDs}}}
	if p.Revision != nil {
		put.ifMatch = fmt.Sprintf("revision_number=%d", *p.Revision)
	}
	_, err := c.do(ctx, put)
	return err
}
