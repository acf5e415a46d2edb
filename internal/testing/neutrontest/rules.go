package neutrontest

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

type rule struct {
	ID             string  `json:"id"`
	GroupID        string  `json:"security_group_id"`
	ProjectID      string  `json:"project_id"`
	Direction      string  `json:"direction"`
	EtherType      string  `json:"ethertype"`
	Protocol       *string `json:"protocol"`
	Min            *int    `json:"port_range_min"`
	Max            *int    `json:"port_range_max"`
	Prefix         *string `json:"remote_ip_prefix"`
	RemoteGroupID  *string `json:"remote_group_id"`
	AddressGroupID *string `json:"remote_address_group_id"`
	Description    *string `json:"description"`
}

func value[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}

var protocolNumbers = map[string]int{
	"ip": 0, "icmp": 1, "igmp": 2, "ipip": 4, "tcp": 6, "udp": 17, "dccp": 33, "gre": 47, "esp": 50, "ah": 51,
	"ipv6-icmp": 58, "icmpv6": 58, "ospf": 89, "vrrp": 112, "sctp": 132, "udplite": 136,
}

// number returns the rule's protocol, -1 for any.
func (r *rule) number() (n int, ok bool) {
	if r.Protocol == nil {
		return -1, true
	}
	if n, ok := protocolNumbers[*r.Protocol]; ok {
		return n, true
	}
	n, err := strconv.Atoi(*r.Protocol)
	return n, err == nil && 0 <= n && n <= 255
}

// key is what Neutron compares to find a duplicate. Host bits count.
func (r *rule) key() string {
	number, _ := r.number()
	prefix := value(r.Prefix)
	if prefix == "0.0.0.0/0" || prefix == "::/0" {
		prefix = ""
	}
	return fmt.Sprint([]any{r.Direction, r.EtherType, number, *cmp.Or(r.Min, new(-1)), *cmp.Or(r.Max, new(-1)),
		prefix, value(r.RemoteGroupID), value(r.AddressGroupID)})
}

// normalize stores r as Neutron would, and reports whether Neutron would take it.
func (r *rule) normalize() bool {
	r.EtherType, r.Description = cmp.Or(r.EtherType, "IPv4"), cmp.Or(r.Description, new(""))
	v6 := r.EtherType == "IPv6"
	if r.Protocol != nil {
		*r.Protocol = strings.ToLower(*r.Protocol)
		if alias, ok := map[string]string{"icmp": "ipv6-icmp", "icmpv6": "ipv6-icmp", "1": "58"}[*r.Protocol]; ok && v6 {
			*r.Protocol = alias
		}
	}
	if value(r.Min) == 1 && value(r.Max) == 65535 {
		r.Min, r.Max = nil, nil
	}
	if value(r.Prefix) == "" {
		r.Prefix = nil
	} else {
		p, err := netip.ParsePrefix(*r.Prefix)
		if addr, bare := netip.ParseAddr(*r.Prefix); bare == nil {
			p, err = netip.PrefixFrom(addr, addr.BitLen()), nil
		}
		if err != nil || p.Addr().Is6() != v6 {
			return false
		}
		*r.Prefix = p.String()
	}
	remotes := slices.DeleteFunc([]*string{r.Prefix, r.RemoteGroupID, r.AddressGroupID}, func(p *string) bool { return p == nil })
	number, ok := r.number()
	if !ok || len(remotes) > 1 || number == 58 && !v6 || r.Direction != "ingress" && r.Direction != "egress" {
		return false
	}
	low, high := value(r.Min), value(r.Max)
	switch {
	case r.Min == nil:
		return r.Max == nil
	case number == 1 || number == 58:
		return min(low, high) >= 0 && max(low, high) <= 255
	}
	return slices.Contains([]int{6, 17, 33, 132, 136}, number) && 1 <= low && low <= high && high <= 65535
}

func (s *Server) createRules(r *http.Request) *reply {
	rules, bulk, refusal := readItems[*rule](r, "security_group_rule")
	if refusal != nil {
		return refusal
	}
	g := s.groups[rules[0].GroupID]
	if g == nil {
		return groupNotFound(rules[0].GroupID)
	}
	if refusal := s.overQuota(g.ProjectID, ruleQuota, len(rules)); refusal != nil {
		return refusal
	}
	stored, sent := map[string]string{}, map[string]bool{}
	for _, r := range g.Rules {
		stored[r.key()] = r.ID
	}
	for _, r := range rules {
		switch {
		case r.GroupID != g.ID:
			return refuse(http.StatusBadRequest, "SecurityGroupNotSingleGroupRules", "Only allowed to update rules for one security profile at a time")
		case !r.normalize():
			return badRequest("Invalid security group rule.")
		case r.RemoteGroupID != nil && s.groups[*r.RemoteGroupID] == nil:
			return groupNotFound(*r.RemoteGroupID)
		case r.AddressGroupID != nil && s.addressGroups[*r.AddressGroupID] == nil:
			return addressGroupNotFound(*r.AddressGroupID)
		case sent[r.key()]:
			return refuse(http.StatusConflict, "DuplicateSecurityGroupRuleInPost", "Duplicate Security Group Rule in POST.")
		case stored[r.key()] != "":
			return refuse(http.StatusConflict, "SecurityGroupRuleExists", "Security group rule already exists. Rule id is %s.", stored[r.key()])
		}
		r.ID, r.ProjectID, sent[r.key()] = newID(), cmp.Or(r.ProjectID, g.ProjectID), true
	}
	g.Rules = append(g.Rules, rules...)
	// Neutron keeps no order, and sorting by a random ID loses it too.
	slices.SortFunc(g.Rules, func(a, b *rule) int { return strings.Compare(b.ID, a.ID) })
	return created("security_group_rule", rules, bulk)
}

func (s *Server) listRules(r *http.Request) *reply {
	rules := map[string]*rule{}
	for _, g := range s.groups {
		for _, r := range g.Rules {
			rules[r.ID] = r
		}
	}
	return page(s, r, "security_group_rules", rules, func(r *rule) map[string][]string {
		return map[string][]string{"security_group_id": {r.GroupID}, "remote_group_id": {value(r.RemoteGroupID)}, "project_id": {r.ProjectID}}
	})
}

func (s *Server) deleteRule(r *http.Request) *reply {
	id := r.PathValue("id")
	for _, g := range s.groups {
		if i := slices.IndexFunc(g.Rules, func(r *rule) bool { return r.ID == id }); i >= 0 {
			if g.Rules[i].ProjectID != g.ProjectID {
				break // newer Neutrons look for the rule in the project of the group's owner
			}
			g.Rules = slices.Delete(g.Rules, i, i+1)
			return &reply{status: http.StatusNoContent}
		}
	}
	return refuse(http.StatusNotFound, "SecurityGroupRuleNotFound", "Security group rule %s does not exist", id)
}
