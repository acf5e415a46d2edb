package secgroups

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// Neutron's JSON is read into these structs because gophercloud's take ICMP
// type 0 for "any", and lack port security.

type wireOwned struct {
	ID        string `json:"id"`
	Name      string `json:"name"`
	ProjectID string `json:"project_id"`
	TenantID  string `json:"tenant_id"`
}

func (o wireOwned) id() string      { return o.ID }
func (o wireOwned) project() string { return cmp.Or(o.ProjectID, o.TenantID) }

type wireGroup struct {
	wireOwned
	Description string     `json:"description"`
	Stateful    *bool      `json:"stateful"`
	Shared      bool       `json:"shared"`
	Tags        []string   `json:"tags"`
	Rules       []wireRule `json:"security_group_rules"`
}

func (g wireGroup) stateless() bool { return g.Stateful != nil && !*g.Stateful }

type wirePort struct {
	wireOwned
	DeviceID string   `json:"device_id"`
	Groups   []string `json:"security_groups"`
	Security *bool    `json:"port_security_enabled"`
	Revision *int     `json:"revision_number"`
	FixedIPs []struct {
		Address string `json:"ip_address"`
	} `json:"fixed_ips"`
}

func (p wirePort) unfiltered() bool { return p.Security != nil && !*p.Security }

type wireRule struct {
	ID             string `json:"id"`
	GroupID        string `json:"security_group_id"`
	Direction      scalar `json:"direction"`
	EtherType      scalar `json:"ethertype"`
	Protocol       scalar `json:"protocol"`
	Min            scalar `json:"port_range_min"`
	Max            scalar `json:"port_range_max"`
	Prefix         scalar `json:"remote_ip_prefix"`
	RemoteGroupID  string `json:"remote_group_id"`
	AddressGroupID string `json:"remote_address_group_id"`
	Description    string `json:"description"`
	Action         scalar `json:"action"` // some vendors have rules that deny
}

func (w wireRule) id() string { return w.ID }

// A scalar is a field that back ends send as a string, a number or null. Any
// other JSON is kept as text, and spoils its own rule and not the whole reply.
type scalar string

func (s *scalar) UnmarshalJSON(data []byte) error {
	*s = scalar(data)
	var err error
	switch {
	case *s == "null":
		*s = ""
	case data[0] == '"' && bytes.IndexByte(data, '\\') < 0: // nearly always, and far cheaper
		*s = (*s)[1 : len(*s)-1]
	case data[0] == '"':
		err = json.Unmarshal(data, (*string)(s))
	}
	*s = scalar(strings.ToLower(strings.TrimSpace(string(*s))))
	return err
}

// rule returns the canonical rule, or false if w is not understood.
func (w wireRule) rule() (Rule, bool) {
	r := Rule{
		Egress:         w.Direction == "egress",
		Protocol:       string(cmp.Or(w.Protocol, protoAny)),
		GroupID:        w.RemoteGroupID,
		AddressGroupID: w.AddressGroupID,
	}
	if w.ID == "" || !r.Egress && w.Direction != "ingress" || w.Action != "" && w.Action != "allow" {
		return Rule{}, false
	}
	if !w.readRemote(&r) || !w.readRange(&r) {
		return Rule{}, false
	}
	r, err := r.canonical()
	r.Description = w.Description
	return r, err == nil
}

func (w wireRule) readRemote(r *Rule) bool {
	switch w.EtherType {
	case "ipv4":
		r.Family = IPv4
	case "ipv6":
		r.Family = IPv6
	case "":
		if w.Prefix == "" {
			return false
		}
	default:
		return false
	}
	hasGroup := r.GroupID != "" || r.AddressGroupID != ""
	if w.Prefix == "" {
		if !hasGroup {
			r.Prefix = everyone(r.Family)
		}
		return true
	}
	p, err := parseSource(string(w.Prefix))
	if !hasGroup || p != everyone(r.Family) { // beside a group, /0 narrows nothing
		r.Prefix = p
	}
	return err == nil
}

func (w wireRule) readRange(r *Rule) bool {
	var bounds [2]*int
	for i, s := range [...]scalar{w.Min, w.Max} {
		if s != "" && s != "-1" {
			n, ok := decimal(string(s))
			if !ok {
				return false
			}
			bounds[i] = &n
		}
	}
	low, high := bounds[0], bounds[1]
	if low != nil && high != nil && *low <= 1 && *high == maxPort {
		low, high = nil, nil
	}
	protocol, err := canonicalProtocol(r.Protocol, r.Family)
	switch {
	case err != nil:
		return false
	case protocol == protoICMP:
		r.ICMPType, r.ICMPCode = low, high
	case low == nil && high == nil:
		if hasPorts(protocol) {
			r.Port, r.LastPort = 1, maxPort
		}
	case low == nil || high == nil || *high == 0:
		return false
	default:
		r.Port, r.LastPort = *low, *high
	}
	return true
}

func unknownRuleNote(g wireGroup, ruleID string) string {
	return fmt.Sprintf("rule %s of group %s is not understood, and is left out", word(ruleID), label(g.Name, g.ID))
}

// A ruleRequest omits what is unset: Neutron answers 500 to an empty string.
type ruleRequest struct {
	GroupID string `json:"security_group_id"`
	// Without it, a rule that an admin adds is one that the project cannot delete.
	ProjectID      string       `json:"project_id"`
	Direction      string       `json:"direction"`
	EtherType      string       `json:"ethertype"`
	Protocol       string       `json:"protocol,omitempty"`
	Min            *int         `json:"port_range_min,omitempty"`
	Max            *int         `json:"port_range_max,omitempty"`
	Prefix         netip.Prefix `json:"remote_ip_prefix,omitzero"`
	RemoteGroupID  string       `json:"remote_group_id,omitempty"`
	AddressGroupID string       `json:"remote_address_group_id,omitempty"`
	Description    string       `json:"description,omitempty"`
}

// newRuleRequest takes a canonical rule whose remote group, if any, is an ID.
func newRuleRequest(r Rule, groupID, project string) ruleRequest {
	w := ruleRequest{
		GroupID: groupID, ProjectID: project, Direction: "ingress", EtherType: fmt.Sprintf("IPv%d", r.Family),
		Protocol: r.Protocol, Min: r.ICMPType, Max: r.ICMPCode,
		Prefix: r.Prefix, RemoteGroupID: r.GroupID, AddressGroupID: r.AddressGroupID, Description: r.Description,
	}
	if r.Egress {
		w.Direction = "egress"
	}
	if r.Port != 0 && (r.Port != 1 || r.LastPort != maxPort) {
		w.Min, w.Max = &r.Port, &r.LastPort
	}
	switch number, hasNumber := protocolNumbers[r.Protocol]; {
	case r.Protocol == protoAny:
		w.Protocol = ""
	case r.Protocol == protoICMP && r.Family == IPv6:
		w.Protocol = "ipv6-icmp"
	case hasNumber && r.Protocol != protoICMP && r.Protocol != protoTCP && r.Protocol != protoUDP:
		w.Protocol = strconv.Itoa(number) // older releases know fewer names
	}
	return w
}

type groupRequest struct {
	Name        string `json:"name,omitempty"`
	ProjectID   string `json:"project_id,omitempty"`
	Description string `json:"description,omitempty"`
	Stateful    *bool  `json:"stateful,omitempty"`
}
