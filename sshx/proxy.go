package sshx

import (
	"context"
	"net"

	"github.com/latchkey/latchkey/sshx/internal/hostkeys"
	"github.com/latchkey/latchkey/sshx/internal/transport"
)

// DialFunc is the type of Config.DialContext.
type DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// Proxy returns a Config.DialContext that goes through an HTTP CONNECT proxy
// (http://host:port) or a SOCKS5 one (socks5:// or socks5h://), with the user
// and password of the URL if it has them. The proxy resolves the target's name.
//
// The proxy itself is reached with forward, where nil means TCP. A bastion's
// DialContext fits, and so does a tls.Dialer's, for a proxy that speaks TLS.
func Proxy(proxyURL string, forward DialFunc) (DialFunc, error) {
	proxy, err := transport.ParseProxy(proxyURL)
	if err != nil {
		return nil, packageError(err)
	}
	if forward == nil {
		forward = new(net.Dialer).DialContext
	}

	return func(ctx context.Context, _, addr string) (net.Conn, error) {
		target, err := hostkeys.ParseAddress(addr)
		if err != nil {
			return nil, packageError(err)
		}

		conn, err := proxy.Dial(ctx, forward, target.String())
		return conn, exported(err)
	}, nil
}
