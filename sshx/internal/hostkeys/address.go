package hostkeys

import (
	"errors"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/sshx/internal/policy"
)

const defaultPort = "22"

// The name ends up in known_hosts lines and proxy requests, so it must not hold their syntax.
var (
	hostName = regexp.MustCompile(`^[a-z0-9_][a-z0-9_.-]{0,254}$`)
	ipv6Text = regexp.MustCompile(`^[0-9a-f:.]+(%[a-z0-9_.-]+)?$`)
)

// An Address is a host, in lower case, and a port. An IPv6 host is in its
// shortest form, which is the one that ssh looks up and records.
type Address struct {
	host      string
	port      string
	givenHost string // the host as it was given, if that differs
}

// ParseAddress reads host, host:port or [IPv6]:port.
func ParseAddress(addr string) (Address, error) {
	host, port := splitHostPort(strings.ToLower(strings.TrimSpace(addr)))

	number, err := strconv.ParseUint(port, 10, 16)
	validPort := err == nil && number > 0
	ip, err := netip.ParseAddr(host)
	isIP := err == nil
	validHost := hostName.MatchString(host) || isIP && ipv6Text.MatchString(host)
	if !validPort || !validHost {
		// The input stays out of the message: it may be a URL with a password.
		return Address{}, errors.New("the address must be host, host:port or [IPv6]:port, without a user or scheme")
	}

	a := Address{host: host, port: strconv.FormatUint(number, 10)}
	if isIP && ip.String() != host {
		a.host = ip.String()
		a.givenHost = host
	}

	return a, nil
}

func splitHostPort(addr string) (host, port string) {
	host, port, err := net.SplitHostPort(addr)
	if err == nil {
		return host, port
	}

	if strings.HasPrefix(addr, "[") && strings.HasSuffix(addr, "]") {
		return addr[1 : len(addr)-1], defaultPort
	}

	return addr, defaultPort
}

func (a Address) String() string { return net.JoinHostPort(a.host, a.port) }

// Line returns the known_hosts line, without a newline, that trusts key for a.
func (a Address) Line(key ssh.PublicKey) string {
	return a.knownHostsName() + " " + policy.KeyText(key)
}

func (a Address) knownHostsName() string {
	if a.port == defaultPort {
		return a.host
	}
	return "[" + a.host + "]:" + a.port
}

func (a Address) withDefaultPort() Address {
	a.port = defaultPort
	return a
}
