package sshx

import (
	"context"
	"errors"

	"golang.org/x/crypto/ssh"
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

var errScanned = errors.New("scanned")

// Scan collects the keys of the host at addr, one connection for each, over the
// route in c. It uses neither c's KnownHosts nor its credentials.
// Nothing vouches for the keys: compare their fingerprints before you trust them.
//
// On failure, such as [ErrSHA1Only], it returns what it learned with the error.
func Scan(ctx context.Context, addr string, c Config) (Host, error) {
	var host Host
	a, err := c.resolve(addr)
	if err != nil {
		return host, err
	}
	ctx, release := holdBastions(ctx)
	defer release()
	route := Config{DialContext: c.DialContext, ConnectTimeout: c.ConnectTimeout, Logger: c.Logger}
	for algorithms := (trust{}).algorithms(); len(algorithms) > 0; {
		h := &handshake{addr: a.address, config: route, login: newLogin(ctx, credentials{})}
		_, err := h.run(ctx, algorithms, func(ssh.PublicKey) error { return errScanned })
		if h.conn != nil && host.ServerVersion == "" {
			g := h.conn.Greeting()
			host.ServerVersion, host.Offered = g.Version, g.Offered
		}
		if !errors.Is(err, errScanned) {
			return host, err
		}
		key := h.hostKey.Load().key
		host.Keys = append(host.Keys, key)
		host.KnownHosts = append(host.KnownHosts, a.known.line(key)+"\n"...)
		algorithms = h.otherAlgorithms(algorithms)
	}
	return host, nil
}
