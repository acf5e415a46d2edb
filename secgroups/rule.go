package secgroups

import (
	"net/netip"
	"reflect"
	"strings"
	"unicode/utf8"
)

// A Family is a version of IP.
type Family int

// The families that a rule can have.
const (
	IPv4 Family = 4
	IPv6 Family = 6
)

const (
	maxPort = 65535
	maxText = 255 // characters in a name, description or tag
)

// A Rule admits one kind of traffic from, or to, one remote end. Nothing that
// is left out means "every port", "every protocol" or "everyone": say so.
//
// Compare rules with [Rule.Equal]. [ParseRule] reads what [Rule.String] prints.
type Rule struct {
	_ [0]func() // == would tell equal rules apart

	// Egress makes the rule admit traffic that leaves the server.
	Egress bool

	// Protocol is "tcp", "udp", "icmp" (in either family), "any", another of
	// Neutron's names such as "vrrp", or a number.
	Protocol string
	// Port and LastPort bound the destination ports of TCP, UDP, SCTP, DCCP and
	// UDP-Lite. A zero LastPort means Port alone; 1 to 65535 is every port.
	Port, LastPort int
	// ICMPType and ICMPCode narrow an ICMP rule. Nil means any; 0 means 0.
	ICMPType, ICMPCode *int

	// Exactly one of the next four is the remote end.

	// Prefix is a network. Its host bits do not count.
	Prefix netip.Prefix
	// Group stands for the ports that have the group of this name: the rule's
	// own group, another in the same call, or one that the project has.
	Group string
	// GroupID is like Group, and can also be another project's shared group.
	GroupID string
	// AddressGroupID stands for the addresses in a Neutron address group.
	AddressGroupID string

	// Family is required unless Prefix gives it.
	Family Family

	// Description is stored when the rule is created. Neutron cannot edit a
	// rule, so a later change of it alone changes nothing.
	Description string
}

// SSH admits TCP port 22. The prefix picks the family. A zero prefix makes an
// invalid rule, here and in the other constructors, and never means everyone.
func SSH(from netip.Prefix) Rule { return TCP(from, 22, 22) }

// TCP admits the ports from first to last.
func TCP(from netip.Prefix, first, last int) Rule {
	return Rule{Protocol: protoTCP, Port: first, LastPort: last, Prefix: from}
}

// UDP admits the ports from first to last.
func UDP(from netip.Prefix, first, last int) Rule {
	return Rule{Protocol: protoUDP, Port: first, LastPort: last, Prefix: from}
}

// ICMP admits every ICMP type, or every ICMPv6 type from an IPv6 prefix.
func ICMP(from netip.Prefix) Rule { return Rule{Protocol: protoICMP, Prefix: from} }

// Ping admits echo requests: ICMP type 8, or ICMPv6 type 128.
func Ping(from netip.Prefix) Rule {
	request, _ := echoTypes(familyOf(from))
	return Rule{Protocol: protoICMP, ICMPType: &request, Prefix: from}
}

func echoTypes(f Family) (request, reply int) {
	if f == IPv6 {
		return 128, 129
	}
	return 8, 0
}

func familyOf(p netip.Prefix) Family {
	if p.Addr().Is6() {
		return IPv6
	}
	return IPv4
}

// Equal reports whether both rules admit the same traffic. Descriptions, host
// bits and the form of a protocol do not count. A group's name does not
// equal its ID, and an invalid rule equals only an exact copy of itself.
func (r Rule) Equal(other Rule) bool {
	a, errA := r.canonical()
	b, errB := other.canonical()
	if errA != nil || errB != nil {
		return reflect.DeepEqual(r, other)
	}
	return a.key() == b.key()
}

// Validate returns an [ErrInvalid] error if a [Client] would refuse the rule.
func (r Rule) Validate() error {
	_, err := r.canonical()
	return named(err)
}

// canonical validates r and returns its canonical form. With an error, what it
// returns is good for printing only.
func (r Rule) canonical() (Rule, error) {
	if err := r.canonicalizeRemote(); err != nil {
		return r, err
	}

	protocol, err := canonicalProtocol(r.Protocol, r.Family)
	if err != nil {
		return r, err
	}

	r.Protocol = protocol
	if r.LastPort == 0 {
		r.LastPort = r.Port
	}

	isByte := func(n *int) bool { return n == nil || 0 <= *n && *n <= 255 }
	switch {
	case hasPorts(protocol) && (r.Port < 1 || r.Port > r.LastPort || r.LastPort > maxPort):
		return r, invalid("%s needs a port, or a rising range, within 1-65535; 1-65535 is every port", protocol)
	case !hasPorts(protocol) && (r.Port != 0 || r.LastPort != 0):
		return r, invalid("protocol %s has no ports", protocol)
	case protocol != protoICMP && (r.ICMPType != nil || r.ICMPCode != nil):
		return r, invalid("only ICMP has a type and a code")
	case r.ICMPType == nil && r.ICMPCode != nil:
		return r, invalid("an ICMP code needs a type")
	case !isByte(r.ICMPType) || !isByte(r.ICMPCode):
		return r, invalid("an ICMP type or code lies within 0-255; leave it out to mean any")
	}

	return r, checkText("the description", r.Description)
}

func (r *Rule) canonicalizeRemote() error {
	remotes := 0
	if r.Prefix != (netip.Prefix{}) {
		remotes++
	}

	for _, s := range [...]string{r.Group, r.GroupID, r.AddressGroupID} {
		if s != "" {
			remotes++
		}
		if err := checkText("the remote group", s); err != nil {
			return err
		}
	}

	switch {
	case remotes > 1:
		return invalid("a rule has one remote end: a prefix, a group or an address group")
	case remotes == 0:
		return invalid("the rule has no prefix or group; everyone is 0.0.0.0/0 or ::/0")
	case r.Prefix == netip.Prefix{}:
		if r.Family != IPv4 && r.Family != IPv6 {
			return invalid("a rule with a remote group needs a family, IPv4 or IPv6")
		}
		return nil
	}

	if err := checkPrefix(r.Prefix); err != nil {
		return err
	}
	if r.Family != 0 && r.Family != familyOf(r.Prefix) {
		return invalid("the prefix is not of the rule's family")
	}

	r.Prefix = r.Prefix.Masked()
	r.Family = familyOf(r.Prefix)
	return nil
}

func checkPrefix(p netip.Prefix) error {
	switch {
	case !p.IsValid():
		return invalid("the prefix is not valid")
	case p.Addr().Is4In6():
		return invalid("an IPv4-mapped IPv6 address matches no packet; write it as IPv4")
	}
	return nil
}

func checkText(what, s string) error {
	switch {
	case len(s) > utf8.UTFMax*maxText || utf8.RuneCountInString(s) > maxText:
		return invalid("%s is longer than %d characters", what, maxText)
	case !utf8.ValidString(s) || strings.ContainsRune(s, 0):
		return invalid("%s is not UTF-8 text", what)
	}
	return nil
}

// A ruleKey is the identity of a canonical rule.
type ruleKey struct {
	egress   bool
	family   Family
	protocol string
	span
	prefix                         netip.Prefix
	group, groupID, addressGroupID string
}

// A span is a range of ports, or of ICMP messages numbered type×256+code.
type span struct{ first, last int }

func (r Rule) key() ruleKey {
	s := span{0, maxPort}
	switch {
	case r.Port != 0:
		s = span{r.Port, r.LastPort}
	case r.ICMPCode != nil:
		s.first = *r.ICMPType<<8 | *r.ICMPCode
		s.last = s.first
	case r.ICMPType != nil:
		s = span{*r.ICMPType << 8, *r.ICMPType<<8 | 255}
	}

	return ruleKey{r.Egress, r.Family, r.Protocol, s, r.Prefix, r.Group, r.GroupID, r.AddressGroupID}
}

func everyone(f Family) netip.Prefix {
	if f == IPv6 {
		return netip.PrefixFrom(netip.IPv6Unspecified(), 0)
	}
	return netip.PrefixFrom(netip.IPv4Unspecified(), 0)
}
