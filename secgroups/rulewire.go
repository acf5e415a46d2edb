package secgroups

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/latchkey/latchkey/secgroups/internal/neutron"
)

// readRule returns the canonical rule, or false if w is not understood.
func readRule(w neutron.Rule) (Rule, bool) {
	r := Rule{
		Egress:         w.Direction == "egress",
		Protocol:       string(cmp.Or(w.Protocol, protoAny)),
		GroupID:        w.RemoteGroupID,
		AddressGroupID: w.AddressGroupID,
	}
	hasDirection := w.Direction == "ingress" || w.Direction == "egress"
	if w.ID == "" || !hasDirection || !w.Allows() {
		return Rule{}, false
	}
	if !readRemote(w, &r) || !readRange(w, &r) {
		return Rule{}, false
	}

	r, err := r.canonical()
	r.Description = w.Description
	return r, err == nil
}

func readRemote(w neutron.Rule, r *Rule) bool {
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

func readRange(w neutron.Rule, r *Rule) bool {
	var bounds [2]*int
	for i, s := range [...]neutron.Scalar{w.Min, w.Max} {
		if s != "" && s != "-1" {
			n, ok := decimal(string(s))
			if !ok {
				return false
			}
			bounds[i] = &n
		}
	}

	low := bounds[0]
	high := bounds[1]
	if low != nil && high != nil && *low <= 1 && *high == maxPort {
		low = nil
		high = nil
	}

	protocol, err := canonicalProtocol(r.Protocol, r.Family)
	switch {
	case err != nil:
		return false
	case protocol == protoICMP:
		r.ICMPType = low
		r.ICMPCode = high
	case low == nil && high == nil:
		if hasPorts(protocol) {
			r.Port = 1
			r.LastPort = maxPort
		}
	case low == nil || high == nil || *high == 0:
		return false
	default:
		r.Port = *low
		r.LastPort = *high
	}

	return true
}

func unknownRuleNote(g neutron.Group, ruleID string) string {
	return fmt.Sprintf("rule %s of group %s is not understood", word(ruleID), label(g.Name, g.ID))
}

// newRuleRequest takes a canonical rule whose remote group, if any, is an ID.
func newRuleRequest(r Rule, groupID, project string) neutron.RuleRequest {
	w := neutron.RuleRequest{
		GroupID: groupID, ProjectID: project, Direction: "ingress", EtherType: fmt.Sprintf("IPv%d", r.Family),
		Protocol: r.Protocol, Min: r.ICMPType, Max: r.ICMPCode,
		Prefix: r.Prefix, RemoteGroupID: r.GroupID, AddressGroupID: r.AddressGroupID, Description: r.Description,
	}
	if r.Egress {
		w.Direction = "egress"
	}

	if r.Port != 0 && (r.Port != 1 || r.LastPort != maxPort) {
		w.Min = &r.Port
		w.Max = &r.LastPort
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
