package neutrontest

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
)

type port struct {
	ID        string              `json:"id"`
	Name      string              `json:"name"`
	ProjectID string              `json:"project_id"`
	DeviceID  string              `json:"device_id"`
	Owner     string              `json:"device_owner"`
	VNICType  string              `json:"binding:vnic_type,omitempty"`
	Groups    []string            `json:"security_groups"`
	Security  *bool               `json:"port_security_enabled"`
	FixedIPs  []map[string]string `json:"fixed_ips"`
	Pairs     []map[string]string `json:"allowed_address_pairs"`
	Revision  int                 `json:"revision_number"`
}

// AddServer gives the server that many new ports in ProjectID, each with the
// default group, and returns their IDs.
func (s *Server) AddServer(serverID string, ports int) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var ids []string
	for range ports {
		p := &port{DeviceID: serverID}
		s.addPort(p)
		ids = append(ids, p.ID)
	}
	return ids
}

// AddPort gives the server a port in ProjectID with the default group, a fixed
// address and, unless that is empty, a floating one. It returns the port's ID.
func (s *Server) AddPort(serverID, fixedIP, floatingIP string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := &port{DeviceID: serverID}
	if fixedIP != "" {
		p.FixedIPs = []map[string]string{{"ip_address": fixedIP}}
	}
	s.addPort(p)
	if floatingIP != "" {
		id := newID()
		s.floatingIPs[id] = &floating{ID: id, ProjectID: ProjectID, Address: floatingIP, PortID: p.ID}
	}
	return p.ID
}

// PortGroups returns the sorted names of a port's groups.
func (s *Server) PortGroups(portID string) (names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p := s.ports[portID]; p != nil {
		for _, id := range p.Groups {
			names = append(names, s.groups[id].Name)
		}
	}
	return slices.Sorted(slices.Values(names))
}

func (s *Server) addPort(p *port) {
	p.ID, p.ProjectID, p.Security, p.Revision = newID(), cmp.Or(p.ProjectID, ProjectID), cmp.Or(p.Security, new(true)), 1
	if p.Groups == nil {
		p.Groups = []string{}
		if *p.Security {
			p.Groups = append(p.Groups, s.defaultGroup(p.ProjectID).ID)
		}
	}
	s.ports[p.ID] = p
}

func (s *Server) createPort(r *http.Request) *reply {
	ports, _, refusal := readItems[*port](r, "port")
	if refusal != nil {
		return refusal
	}
	if refusal := s.checkGroups(ports[0], ports[0].Groups); refusal != nil {
		return refusal
	}
	s.addPort(ports[0])
	return created("port", ports, false)
}

func (s *Server) listPorts(r *http.Request) *reply {
	return page(s, r, "ports", s.ports, func(p *port) map[string][]string {
		var addresses []string
		for _, ip := range p.FixedIPs {
			addresses = append(addresses, "ip_address="+ip["ip_address"])
		}
		return map[string][]string{"project_id": {p.ProjectID}, "device_id": {p.DeviceID}, "security_groups": p.Groups, "fixed_ips": addresses}
	})
}

func (s *Server) showPort(r *http.Request) *reply {
	if p := s.ports[r.PathValue("id")]; p != nil {
		return wrapped(http.StatusOK, "port", p)
	}
	return refuse(http.StatusNotFound, "PortNotFound", "Port %s could not be found.", r.PathValue("id"))
}

func (s *Server) deletePort(r *http.Request) *reply {
	if s.ports[r.PathValue("id")] == nil {
		return s.showPort(r)
	}
	delete(s.ports, r.PathValue("id"))
	return &reply{status: http.StatusNoContent}
}

func (s *Server) updatePort(r *http.Request) *reply {
	p := s.ports[r.PathValue("id")]
	if p == nil {
		return s.showPort(r)
	}
	updates, _, refusal := readItems[port](r, "port")
	if refusal != nil {
		return refusal
	}
	var revision int
	if _, err := fmt.Sscanf(r.Header.Get("If-Match"), "revision_number=%d", &revision); err == nil && revision != p.Revision {
		return refuse(http.StatusPreconditionFailed, "RevisionNumberConstraintFailed", "Constrained to %d, but current revision is %d", revision, p.Revision)
	}
	if groups := updates[0].Groups; groups != nil {
		if refusal := s.checkGroups(p, groups); refusal != nil {
			return refusal
		}
		p.Groups = groups
	}
	p.Revision++
	return s.showPort(r)
}

func (s *Server) checkGroups(p *port, ids []string) *reply {
	for i, id := range ids {
		switch {
		case p.Security != nil && !*p.Security:
			return refuse(http.StatusBadRequest, "PortSecurityAndIPRequiredForSecurityGroups", "Port security must be enabled to use security groups.")
		case slices.Contains(ids[:i], id):
			return badRequest("Duplicate items in the list: '%s'.", id)
		case s.groups[id] == nil:
			return groupNotFound(id)
		case *s.groups[id].Stateful != *s.groups[ids[0]].Stateful:
			return refuse(http.StatusConflict, "SecurityGroupConflict", "Cannot apply both stateful and stateless security groups on the same port at the same time.")
		}
	}
	return nil
}
