package neutron

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/netip"
	"strings"
)

// Neutron's JSON is read into these structs because gophercloud's take ICMP
// type 0 for "any", and lack port security.

// Owned is what groups and ports have in common.
type Owned struct {
	ID        string `json:"id"`
	Name      string `json:"name"`
	ProjectID string `json:"project_id"`
	TenantID  string `json:"tenant_id"`
}

func (o Owned) id() string { return o.ID }

// In reports whether the object is the project's. Some back ends name no owner.
func (o Owned) In(project string) bool { return cmp.Or(o.ProjectID, o.TenantID, project) == project }

// A Group is a security group with its rules.
type Group struct {
	Owned
	Description string `json:"description"`
	Stateful    *bool  `json:"stateful"`
	// Shared is about the token's project, which need not be the client's.
	Shared bool     `json:"shared"`
	Tags   []string `json:"tags"`
	Rules  []Rule   `json:"security_group_rules"`
}

// Stateless is false on a cloud that does not know the field.
func (g Group) Stateless() bool { return g.Stateful != nil && !*g.Stateful }

// A Port is a network interface.
type Port struct {
	Owned
	DeviceID    string `json:"device_id"`
	DeviceOwner string `json:"device_owner"`
	VNICType    string `json:"binding:vnic_type"`
	// Profile is shown to administrators only.
	Profile      json.RawMessage `json:"binding:profile"`
	Groups       []string        `json:"security_groups"`
	Security     *bool           `json:"port_security_enabled"`
	Revision     *int            `json:"revision_number"`
	FixedIPs     []address       `json:"fixed_ips"`
	AddressPairs []address       `json:"allowed_address_pairs"`
}

type address struct {
	IP string `json:"ip_address"`
}

// SecurityOff reports whether port security is off.
func (p Port) SecurityOff() bool { return p.Security != nil && !*p.Security }

// A Rule is a rule in the back end's own form.
type Rule struct {
	ID             string `json:"id"`
	GroupID        string `json:"security_group_id"`
	Direction      Scalar `json:"direction"`
	EtherType      Scalar `json:"ethertype"`
	Protocol       Scalar `json:"protocol"`
	Min            Scalar `json:"port_range_min"`
	Max            Scalar `json:"port_range_max"`
	Prefix         Scalar `json:"remote_ip_prefix"`
	RemoteGroupID  string `json:"remote_group_id"`
	AddressGroupID string `json:"remote_address_group_id"`
	Description    string `json:"description"`
	Action         Scalar `json:"action"` // some vendors have rules that deny
}

func (r Rule) id() string { return r.ID }

// Allows reports whether the rule certainly admits the traffic that it names.
func (r Rule) Allows() bool { return r.Action == "" || r.Action == "allow" }

// Denies reports whether the rule certainly admits nothing.
func (r Rule) Denies() bool { return r.Action == "deny" || r.Action == "drop" || r.Action == "reject" }

// MayGo reports whether the rule may concern traffic in that direction.
func (r Rule) MayGo(egress bool) bool {
	if egress {
		return r.Direction != "ingress"
	}

	return r.Direction != "egress"
}

// A Scalar is a field that back ends send as a string, a number or null. Any
// other JSON is kept as text, and spoils its own rule and not the whole reply.
type Scalar string

// UnmarshalJSON stores the value in lower case, and null as "".
func (s *Scalar) UnmarshalJSON(data []byte) error {
	*s = Scalar(data)
	var err error
	switch {
	case *s == "null":
		*s = ""
	case data[0] == '"' && bytes.IndexByte(data, '\\') < 0: // nearly always, and far cheaper
		*s = (*s)[1 : len(*s)-1]
	case data[0] == '"':
		err = json.Unmarshal(data, (*string)(s))
	}

	*s = Scalar(strings.ToLower(strings.TrimSpace(string(*s))))
	return err
}

// A RuleRequest omits what is unset: Neutron answers 500 to an empty string.
type RuleRequest struct {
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

// A GroupRequest holds what to set on a new or an existing group.
type GroupRequest struct {
	Name        string `json:"name,omitempty"`
	ProjectID   string `json:"project_id,omitempty"`
	Description string `json:"description,omitempty"`
	Stateful    *bool  `json:"stateful,omitempty"`
}
