package sshx

import (
	"context"
	"errors"
	"net"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/sshx/internal/hostkeys"
)

// A Host is what a server shows to anyone who connects.
type Host struct {
	ServerVersion string
	// Offered is all that the server lists, SHA-1 included, without PublicKeyAuths.
	Offered ssh.Algorithms
	// Keys are the host keys that it proved without SHA-1.
	Keys []ssh.PublicKey
	// KnownHosts has one line for each of Keys, ready for [ParseKnownHosts].
	KnownHosts []byte
}

// errScanned ends a handshake once the host has presented its key.
var errScanned = errors.New("scanned")

// Scan collects the keys of the host at addr, one connection for each, over the
// route in c. It uses neither c's KnownHosts nor its credentials.
// Nothing vouches for the keys: compare their fingerprints before you trust them.
//
// On failure, such as [ErrSHA1Only], it returns what it learned with the error.
func Scan(ctx context.Context, addr string, c Config) (Host, error) {
	c.User = "" // no error should name one
	route, err := c.newRoute(addr)
	if err != nil {
		return Host{}, err
	}
	if err := route.setTrust(hostkeys.Trust{}); err != nil {
		return Host{}, err
	}

	ctx, release := keepBastionLogins(ctx)
	defer release()

	var host Host
	stopAtKey := func(net.Addr, ssh.PublicKey) error { return errScanned }
	for algorithms := route.hostKeyAlgorithms; len(algorithms) > 0; {
		h := &handshake{hop: route, offeredHostKeys: algorithms, verify: stopAtKey}
		_, err := h.run(ctx)
		if h.conn != nil && host.ServerVersion == "" {
			greeting := h.conn.Greeting()
			host.ServerVersion = greeting.Version
			host.Offered = greeting.Offered
		}

		if !errors.Is(err, errScanned) {
			return host, err
		}

		key := h.hostKey.Load().key
		host.Keys = append(host.Keys, key)
		host.KnownHosts = append(host.KnownHosts, route.knownAs.Line(key)+"\n"...)
		algorithms = h.otherHostKeys()
	}

	return host, nil
}
