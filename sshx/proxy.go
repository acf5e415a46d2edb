package sshx

import (
	"bufio"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/textproto"
	"net/url"
	"strings"

	"golang.org/x/net/proxy"

	"github.com/latchkey/latchkey/internal/text"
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
	// url.Parse's own error would repeat the password.
	u, err := url.Parse(strings.TrimSpace(proxyURL))
	if err != nil || u.Hostname() == "" || strings.Trim(u.Path, "/") != "" || u.RawQuery != "" || u.Fragment != "" {
		return nil, errors.New("sshx: the proxy's URL must be scheme://[user:password@]host:port, with special characters in the password percent-encoded")
	}
	var ask func(conn net.Conn, user *url.Userinfo, target string) (net.Conn, error)
	var port string
	switch u.Scheme {
	case "http":
		ask, port = askHTTP, "80"
	case "socks5", "socks5h":
		ask, port = askSOCKS, "1080"
	default:
		return nil, errors.New("sshx: the proxy's scheme must be http, socks5 or socks5h; for a proxy behind TLS use http, with a tls.Dialer's DialContext as forward")
	}
	if forward == nil {
		forward = new(net.Dialer).DialContext
	}
	proxyAddr := net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))

	return func(ctx context.Context, _, addr string) (net.Conn, error) {
		target, err := parseAddress(addr)
		if err != nil {
			return nil, err
		}
		conn, err := forward(ctx, "tcp", proxyAddr)
		if err != nil {
			return nil, fmt.Errorf("proxy %s: %w", proxyAddr, err)
		}
		stop := context.AfterFunc(ctx, func() { conn.Close() })
		through, err := ask(conn, u.User, target.String())
		if !stop() || err != nil {
			conn.Close()
			return nil, fmt.Errorf("proxy %s: %w", proxyAddr, orContext(ctx, err))
		}
		return through, nil
	}, nil
}

func askHTTP(conn net.Conn, user *url.Userinfo, target string) (net.Conn, error) {
	request := "CONNECT " + target + " HTTP/1.1\r\nHost: " + target + "\r\n"
	if user != nil {
		password, _ := user.Password()
		request += "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)) + "\r\n"
	}
	if _, err := io.WriteString(conn, request+"\r\n"); err != nil {
		return nil, err
	}
	buffered := bufio.NewReader(io.LimitReader(conn, 64<<10))
	reply := textproto.NewReader(buffered)
	line, err := reply.ReadLine()
	if err != nil {
		return nil, err
	}
	version, status, _ := strings.Cut(line, " ")
	status = text.Printable(status[:min(len(status), 100)])
	switch {
	case !strings.HasPrefix(version, "HTTP/"):
		return nil, because(errPermanent, "its answer is not HTTP; check the proxy's scheme and port")
	case strings.HasPrefix(status, "407"):
		return nil, because(errPermanent, "it answered %s; check the user and password in its URL", status)
	case strings.HasPrefix(status, "4"):
		return nil, because(errPermanent, "it answered %s; check that it allows CONNECT to %s", status, target)
	case !strings.HasPrefix(status, "2"):
		return nil, fmt.Errorf("it answered %s", status)
	}
	if _, err := reply.ReadMIMEHeader(); err != nil {
		return nil, errors.New("its answer's header is cut off, malformed or larger than 64 KiB")
	}
	// An SSH server speaks first, so its greeting may have come with the header.
	return &resumedConn{conn, io.MultiReader(io.LimitReader(buffered, int64(buffered.Buffered())), conn)}, nil
}

type resumedConn struct {
	net.Conn
	rest io.Reader
}

func (c *resumedConn) Read(p []byte) (int, error) { return c.rest.Read(p) }

func askSOCKS(conn net.Conn, user *url.Userinfo, target string) (net.Conn, error) {
	var auth *proxy.Auth
	if user != nil {
		auth = &proxy.Auth{User: user.Username()}
		auth.Password, _ = user.Password()
	}
	dialer, err := proxy.SOCKS5("tcp", conn.RemoteAddr().String(), auth, dialed{conn})
	if err == nil {
		_, err = dialer.Dial("tcp", target)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	}
	if err != nil && (strings.Contains(err.Error(), "authentication") || strings.Contains(err.Error(), "not allowed")) {
		err = because(errPermanent, "%w; check the user and password in its URL, and its rules", err)
	}
	return conn, err
}

type dialed struct{ conn net.Conn }

func (d dialed) Dial(_, _ string) (net.Conn, error) { return d.conn, nil }
