package sshconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/internal/auth"
)

// checkSupported refuses the settings that restrict or redirect and that cannot be followed.
func (s settings) checkSupported() error {
	switch {
	case s.one("knownhostscommand") != "":
		return errors.New("KnownHostsCommand is not supported, and ignoring it could trust a key that ssh refuses; put its output into a known_hosts file, and set KnownHostsCommand none for this host")
	case s.one("bindinterface") != "" && s.isDirect():
		return errors.New("BindInterface is not supported; set BindAddress to the interface's address")
	}
	return nil
}

func (s settings) isDirect() bool {
	return s.one("proxyjump") == "" && s.one("proxycommand") == ""
}

func (s settings) restrictions() sshx.Restrictions {
	// Some settings have another name in older releases, or in Red Hat's.
	userKeys := s.list("pubkeyacceptedalgorithms")
	if userKeys == nil {
		userKeys = s.list("pubkeyacceptedkeytypes")
	}

	return sshx.Restrictions{
		Algorithms: ssh.Algorithms{
			KeyExchanges:   s.list("kexalgorithms"),
			Ciphers:        s.list("ciphers"),
			MACs:           s.list("macs"),
			HostKeys:       s.list("hostkeyalgorithms"),
			PublicKeyAuths: userKeys,
		},
		CASignatures: s.list("casignaturealgorithms"),
		Methods:      s.methods(),
		MinRSABits:   cmp.Or(s.number("requiredrsasize"), s.number("rsaminsize")),
		CheckHostIP:  s.isOn("checkhostip") && s.isDirect() && !s.isOff("stricthostkeychecking"),
	}
}

// list returns nil for a setting that ssh did not print.
func (s settings) list(name string) []string {
	if len(s.values[name]) == 0 {
		return nil
	}
	return strings.Split(s.values[name][0], ",")
}

// methods returns nil if all are allowed.
func (s settings) methods() []string {
	noPrompts := s.one("numberofpasswordprompts") == "0"
	disabled := map[string]bool{
		auth.MethodKey:         s.isOff("pubkeyauthentication"),
		auth.MethodPassword:    s.isOff("passwordauthentication") || noPrompts,
		auth.MethodInteractive: s.isOff("kbdinteractiveauthentication") || noPrompts,
	}

	preferred := s.list("preferredauthentications")
	methods := []string{}
	for _, method := range []string{auth.MethodKey, auth.MethodPassword, auth.MethodInteractive} {
		if !disabled[method] && (preferred == nil || slices.Contains(preferred, method)) {
			methods = append(methods, method)
		}
	}

	if len(methods) == len(disabled) {
		return nil
	}

	return methods
}

// directDialer follows AddressFamily and BindAddress. It returns nil if neither is set.
func (s settings) directDialer() sshx.DialFunc {
	family := map[string]string{"inet": "tcp4", "inet6": "tcp6"}[s.one("addressfamily")]
	source := s.one("bindaddress")
	if family == "" && source == "" {
		return nil
	}

	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		network = cmp.Or(family, network)
		var dialer net.Dialer
		if source != "" {
			local, err := net.ResolveTCPAddr(network, net.JoinHostPort(source, "0"))
			if err != nil {
				return nil, fmt.Errorf("BindAddress: %w", err)
			}
			dialer.LocalAddr = local
		}

		return dialer.DialContext(ctx, network, addr)
	}
}
