package sshx

import (
	"errors"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// An address is a host, in lower case, and a port. An IPv6 host is in its
// shortest form, which is the one that ssh looks up and records.
type address struct {
	host, port string
	spelled    string // the host as it was given, if that differs
}

// The name ends up in known_hosts lines and proxy requests, so it must not hold
// their syntax.
var (
	hostName = regexp.MustCompile(`^[a-z0-9_][a-z0-9_.-]{0,254}$`)
	ipv6Text = regexp.MustCompile(`^[0-9a-f:.]+(%[a-z0-9_.-]+)?$`)
)

func parseAddress(addr string) (address, error) {
	addr = strings.ToLower(strings.TrimSpace(addr))
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		host, port = addr, "22"
		if strings.HasPrefix(addr, "[") && strings.HasSuffix(addr, "]") {
			host = addr[1 : len(addr)-1]
		}
	}
	number, err := strconv.ParseUint(port, 10, 16)
	ip, notIP := netip.ParseAddr(host)
	validHost := hostName.MatchString(host) || notIP == nil && ipv6Text.MatchString(host)
	if err != nil || number == 0 || !validHost {
		// The input stays out of the message: it may be a URL with a password.
		return address{}, errors.New("sshx: the address must be host, host:port or [IPv6]:port, without a user or scheme")
	}
	a := address{host: host, port: strconv.FormatUint(number, 10)}
	if notIP == nil && ip.String() != host {
		a.host, a.spelled = ip.String(), host
	}
	return a, nil
}

func (a address) String() string { return net.JoinHostPort(a.host, a.port) }

// knownAs is the address as known_hosts writes it.
func (a address) knownAs() string {
	if a.port == "22" {
		return a.host
	}
	return "[" + a.host + "]:" + a.port
}
