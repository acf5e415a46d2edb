package secgroups

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"unicode"

	"github.com/latchkey/latchkey/internal/text"
)

const maxRuleText = 8 << 10

// ParseSource reads a network as people type it: a prefix, or a bare address
// that stands for itself alone, in either case and with space around it. Host
// bits are cleared. It refuses short forms such as 10/8, leading zeros,
// netmasks, and the bare 0.0.0.0 and ::, which look like everyone and match no one.
func ParseSource(s string) (netip.Prefix, error) {
	s, err := cleanText(s)
	if err != nil {
		return netip.Prefix{}, named(err)
	}
	p, err := parseSource(s)
	return p, named(err)
}

func cleanText(s string) (string, error) {
	if len(s) > maxRuleText {
		return "", invalid("the text is longer than %d bytes", maxRuleText)
	}
	return strings.TrimSpace(string(text.Decode([]byte(s)))), nil
}

func parseSource(s string) (netip.Prefix, error) {
	address, length, hasLength := strings.Cut(s, "/")
	addr, err := netip.ParseAddr(address)
	switch {
	case s == "":
		return netip.Prefix{}, invalid("the source is empty; everyone is 0.0.0.0/0 or ::/0")
	case strings.ContainsAny(s, ", \t\n"):
		return netip.Prefix{}, invalid("a source is one address or prefix, with no comma or space inside")
	case err != nil:
		return netip.Prefix{}, invalid("the source is not an address or prefix written in full, without leading zeros, such as 192.0.2.7, 10.0.0.0/8 or 2001:db8::/32")
	case addr.Zone() != "":
		return netip.Prefix{}, invalid("a source cannot have an IPv6 zone")
	case !hasLength && addr.IsUnspecified():
		return netip.Prefix{}, invalid("the bare address %v is ambiguous, and Neutron would match no one; everyone is %[1]v/0", addr)
	}

	bits := addr.BitLen()
	if hasLength {
		var ok bool
		bits, ok = decimal(length)
		if !ok || bits > addr.BitLen() {
			return netip.Prefix{}, invalid("the prefix length must be a number from 0 to %d, not a netmask", addr.BitLen())
		}
	}

	p := netip.PrefixFrom(addr, bits)
	if err := checkPrefix(p); err != nil {
		return netip.Prefix{}, err
	}

	return p.Masked(), nil
}

// String prints the rule in the form that [ParseRule] reads. Equal rules with
// the same description print the same, in every release.
func (r Rule) String() string {
	r, _ = r.canonical() // an invalid rule prints as it stands
	direction := "ingress"
	preposition := "from"
	if r.Egress {
		direction = "egress"
		preposition = "to"
	}

	b := []byte(direction + " " + word(r.Protocol))
	if r.Port != 0 || r.LastPort != 0 {
		b = fmt.Appendf(b, " %d", r.Port)
	}
	if r.LastPort != 0 && r.LastPort != r.Port {
		b = fmt.Appendf(b, "-%d", r.LastPort)
	}
	if r.ICMPType != nil {
		b = fmt.Appendf(b, " type %d", *r.ICMPType)
	}
	if r.ICMPCode != nil {
		b = fmt.Appendf(b, " code %d", *r.ICMPCode)
	}

	switch {
	case r.Group != "":
		b = fmt.Appendf(b, " %s group %s ipv%d", preposition, word(r.Group), r.Family)
	case r.GroupID != "":
		b = fmt.Appendf(b, " %s group-id %s ipv%d", preposition, word(r.GroupID), r.Family)
	case r.AddressGroupID != "":
		b = fmt.Appendf(b, " %s address-group %s ipv%d", preposition, word(r.AddressGroupID), r.Family)
	default:
		b = fmt.Appendf(b, " %s %v", preposition, r.Prefix)
	}

	if r.Description != "" {
		b = append(b, " "+quote(r.Description)...)
	}

	return string(b)
}

// word quotes s unless it is one plain word.
func word(s string) string {
	if q := quote(s); s == "" || len(q) != len(s)+2 || strings.Contains(s, " ") {
		return q
	}
	return s
}

// quote differs from strconv.Quote in that its output does not change as
// Unicode assigns more characters.
func quote(s string) string {
	b := []byte{'"'}
	for _, c := range s {
		if c == '"' || c == '\\' || unicode.In(c, unicode.Cc, unicode.White_Space, unicode.Bidi_Control) {
			q := strconv.QuoteToASCII(string(c))
			b = append(b, q[1:len(q)-1]...)
		} else {
			b = append(b, string(c)...)
		}
	}

	return string(append(b, '"'))
}

// label names a group for people.
func label(name, id string) string {
	if name == "" {
		return word(id)
	}
	return word(name)
}

// MarshalText returns what [Rule.String] does, or an error for an invalid rule.
func (r Rule) MarshalText() ([]byte, error) {
	if err := r.Validate(); err != nil {
		return nil, err
	}
	return []byte(r.String()), nil
}

// UnmarshalText reads a rule as [ParseRule] does, from JSON, YAML or a flag.
func (r *Rule) UnmarshalText(data []byte) error {
	parsed, err := ParseRule(string(data))
	if err == nil {
		*r = parsed
	}
	return err
}

// ParseRule reads one rule, and returns it valid and canonical:
//
//	ingress tcp 22 from 192.0.2.0/24 "the office"
//	ingress udp 30000-32767 from 2001:db8::/32
//	ingress icmp type 3 code 4 from 0.0.0.0/0
//	ingress any from group "my nodes" ipv4
//	ingress vrrp from group-id ID ipv4
//	egress tcp 443 to address-group ID ipv6
//
// The first word may be left out, since "from" and "to" say as much. Keywords
// are read in either case, sources as by [ParseSource], and quoted text as in Go.
func ParseRule(s string) (Rule, error) {
	r, err := parseRule(s)
	if err != nil {
		return Rule{}, named(err)
	}
	return r, nil
}

func parseRule(s string) (r Rule, err error) {
	s, err = cleanText(s)
	if err != nil {
		return r, err
	}

	p := &ruleParser{rest: s}
	ingress := p.accept("ingress")
	egress := !ingress && p.accept("egress")
	r.Protocol = p.next()
	if p.rest != "" && '0' <= p.rest[0] && p.rest[0] <= '9' {
		r.Port, r.LastPort = p.ports()
	}
	if p.accept("type") {
		r.ICMPType = new(p.number(p.next()))
	}
	if p.accept("code") {
		r.ICMPCode = new(p.number(p.next()))
	}

	r.Egress = !ingress && p.accept("to")
	if !r.Egress && (egress || !p.accept("from")) {
		p.fail(invalid(`a rule reads like "ingress tcp 22 from 192.0.2.0/24" or "egress any to ::/0"`))
	}

	p.remote(&r)
	if strings.HasPrefix(p.rest, `"`) {
		r.Description = p.next()
	}
	if p.rest != "" {
		p.fail(invalid("only a description in double quotes may follow a rule's one remote end"))
	}
	if p.err != nil {
		return r, p.err
	}

	return r.canonical()
}

// A ruleParser reads words from the front of rest, and keeps its first error.
type ruleParser struct {
	rest string
	err  error
}

func (p *ruleParser) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}

func (p *ruleParser) next() string {
	end := strings.IndexFunc(p.rest+" ", unicode.IsSpace)
	w := p.rest[:end]
	if strings.HasPrefix(w, `"`) {
		quoted, err := strconv.QuotedPrefix(p.rest)
		if err != nil {
			p.fail(invalid("a quote is not closed, or holds a bad escape"))
		}
		w, _ = strconv.Unquote(quoted)
		end = len(quoted)
	}

	p.rest = strings.TrimSpace(p.rest[end:])
	return w
}

func (p *ruleParser) accept(keyword string) bool {
	ahead := *p
	if strings.HasPrefix(p.rest, `"`) || !strings.EqualFold(ahead.next(), keyword) {
		return false
	}
	*p = ahead
	return true
}

func (p *ruleParser) number(s string) int {
	n, ok := decimal(s)
	if !ok {
		p.fail(invalid("a port, type or code is a plain decimal number, and a range reads like 80-90; write one rule for each port of a list"))
	}
	return n
}

func (p *ruleParser) ports() (first, last int) {
	low, high, isRange := strings.Cut(p.next(), "-")
	if !isRange {
		high = low
	}

	first = p.number(low)
	last = p.number(high)
	if first == 0 || last == 0 {
		p.fail(invalid("there is no port 0; 1-65535 is every port, and ICMP takes \"type N\""))
	}

	return first, last
}

func (p *ruleParser) remote(r *Rule) {
	var err error
	switch {
	case p.accept("group"):
		r.Group = p.next()
	case p.accept("group-id"):
		r.GroupID = p.next()
	case p.accept("address-group"):
		r.AddressGroupID = p.next()
	default:
		r.Prefix, err = parseSource(p.next())
		p.fail(err)
	}

	if p.accept("ipv4") {
		r.Family = IPv4
	} else if p.accept("ipv6") {
		r.Family = IPv6
	}
}
