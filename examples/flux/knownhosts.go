package flux

import (
	"net"
	"regexp"
	"strings"

	"github.com/latchkey/latchkey/sshx"
)

// hostsField finds the list of hosts in a line of known_hosts, after any marker.
var hostsField = regexp.MustCompile(`(?m)^([ \t]*(?:@\S+[ \t]+)?)([^\s#@]\S*)`)

// parseKnownHosts also takes host:port and [host]:22, as Flux does and OpenSSH does not.
func parseKnownHosts(content []byte) (*sshx.KnownHosts, error) {
	normalized := hostsField.ReplaceAllStringFunc(string(content), func(start string) string {
		match := hostsField.FindStringSubmatch(start)

		patterns := strings.Split(match[2], ",")
		for i, pattern := range patterns {
			patterns[i] = normalizePattern(pattern)
		}

		return match[1] + strings.Join(patterns, ",")
	})

	return sshx.ParseKnownHosts([]byte(normalized))
}

func normalizePattern(pattern string) string {
	address := strings.TrimPrefix(pattern, "!")
	negation := strings.TrimSuffix(pattern, address)

	host, port, err := net.SplitHostPort(address)
	switch {
	case err != nil:
		return pattern
	case port == "22":
		return negation + host
	}

	return negation + "[" + host + "]:" + port
}
