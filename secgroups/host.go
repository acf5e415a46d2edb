package secgroups

import (
	"context"
	"net/netip"
	"strings"

	"github.com/latchkey/latchkey/secgroups/internal/neutron"
)

// portsOf returns the ports for which a server's ID, a port's ID or an address stands.
func (s *session) portsOf(ctx context.Context, host string) ([]neutron.Port, error) {
	ip, err := netip.ParseAddr(strings.Trim(strings.TrimSpace(host), "[]"))
	if err != nil {
		ports, err := s.ServerPorts(ctx, host)
		if err == nil && len(ports) == 0 {
			return s.Ports(ctx, []string{host})
		}
		return ports, err
	}

	ip = ip.Unmap().WithZone("")
	ports, idle, err := s.PortsAt(ctx, ip)
	switch {
	case err != nil || len(ports) == 1:
		return ports, err
	case len(ports) == 0 && idle:
		return nil, notFound("the floating IP %v belongs to no port; associate it with the server", ip)
	case len(ports) == 0:
		return nil, notFound("no port of project %s has the fixed or floating address %v", s.Project, ip)
	}

	var all []string
	for _, p := range ports {
		all = append(all, describePort(p))
	}

	return nil, invalid("%d ports have the address %v; give the ID of one: %s", len(ports), ip, strings.Join(all, ", "))
}
