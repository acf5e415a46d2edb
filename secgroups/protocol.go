package secgroups

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

const (
	protoAny  = "any"
	protoICMP = "icmp"
	protoTCP  = "tcp"
	protoUDP  = "udp"
)

// protocolNames are the names that Neutron treats as equal to a number.
var protocolNames = map[int]string{
	0: "ip", 1: protoICMP, 2: "igmp", 4: "ipip", 6: protoTCP, 8: "egp", 17: protoUDP, 33: "dccp",
	41: "ipv6-encap", 43: "ipv6-route", 44: "ipv6-frag", 46: "rsvp", 47: "gre", 50: "esp", 51: "ah",
	58: "ipv6-icmp", 59: "ipv6-nonxt", 60: "ipv6-opts", 89: "ospf", 112: "vrrp", 113: "pgm",
	132: "sctp", 136: "udplite",
}

var protocolNumbers = func() map[string]int {
	numbers := make(map[string]int, len(protocolNames))
	for number, name := range protocolNames {
		numbers[name] = number
	}
	return numbers
}()

// canonicalProtocol returns the canonical form of a protocol: its name if it has
// one, and "icmp" for the ICMP of either family.
func canonicalProtocol(s string, family Family) (string, error) {
	s = strings.ToLower(s)
	if s == "icmpv6" {
		s = "ipv6-icmp"
	}

	// To Neutron, hopopt and 0 are different rules.
	if _, known := protocolNumbers[s]; !known && s != protoAny && s != "hopopt" {
		n, ok := decimal(s)
		if !ok || n > 255 {
			return "", invalid(`the protocol must be "tcp", "udp", "icmp", "any", another of Neutron's names, or a number up to 255`)
		}
		s = cmp.Or(protocolNames[n], s)
	}

	if family == IPv4 && strings.HasPrefix(s, "ipv6-") {
		return "", invalid("protocol %s does not exist in IPv4", s)
	}
	if s == "ipv6-icmp" {
		s = protoICMP
	}

	return s, nil
}

func hasPorts(protocol string) bool {
	return slices.Contains([]string{protoTCP, protoUDP, "sctp", "dccp", "udplite"}, protocol)
}

// decimal refuses signs and leading zeros, which some tools read as octal.
func decimal(s string) (int, bool) {
	n, err := strconv.Atoi(s)
	return n, err == nil && n >= 0 && strconv.Itoa(n) == s
}
