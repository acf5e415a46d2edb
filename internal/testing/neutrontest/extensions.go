package neutrontest

import "net/http"

type floating struct {
	ID        string `json:"id"`
	ProjectID string `json:"project_id"`
	Address   string `json:"floating_ip_address"`
	PortID    string `json:"port_id,omitempty"`
}

func (s *Server) createFloatingIP(r *http.Request) *reply {
	ips, _, refusal := readItems[*floating](r, "floatingip")
	if refusal != nil {
		return refusal
	}
	ips[0].ID = newID()
	s.floatingIPs[ips[0].ID] = ips[0]
	return created("floatingip", ips, false)
}

func (s *Server) listFloatingIPs(r *http.Request) *reply {
	return page(s, r, "floatingips", s.floatingIPs, func(f *floating) map[string][]string {
		return map[string][]string{"floating_ip_address": {f.Address}}
	})
}

type sharing struct {
	ID       string `json:"id"`
	ObjectID string `json:"object_id"`
	Action   string `json:"action"`
	Target   string `json:"target_tenant"`
}

func (s *Server) createSharing(r *http.Request) *reply {
	all, _, refusal := readItems[*sharing](r, "rbac_policy")
	if refusal != nil {
		return refusal
	}
	all[0].ID = newID()
	s.sharings[all[0].ID] = all[0]
	return created("rbac_policy", all, false)
}

func (s *Server) listSharings(r *http.Request) *reply {
	return page(s, r, "rbac_policies", s.sharings, func(p *sharing) map[string][]string {
		return map[string][]string{"object_id": {p.ObjectID}}
	})
}
