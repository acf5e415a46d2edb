package transport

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

	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/internal/text"
)

const maxProxyHeader = 64 << 10

// A Proxy is an HTTP CONNECT or SOCKS5 proxy.
type Proxy struct {
	addr    string
	user    *url.Userinfo
	connect func(conn net.Conn, user *url.Userinfo, target string) (net.Conn, error)
}

// ParseProxy reads scheme://[user:password@]host:port.
func ParseProxy(proxyURL string) (*Proxy, error) {
	// url.Parse's own error would repeat the password.
	u, err := url.Parse(strings.TrimSpace(proxyURL))
	if err != nil || u.Hostname() == "" || strings.Trim(u.Path, "/") != "" || u.RawQuery != "" || u.Fragment != "" {
		return nil, errors.New("the proxy's URL must be scheme://[user:password@]host:port, with special characters in the password percent-encoded")
	}

	addr := func(defaultPort string) string { return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPort)) }
	switch u.Scheme {
	case "http":
		return &Proxy{addr: addr("80"), user: u.User, connect: connectHTTP}, nil
	case "socks5", "socks5h":
		return &Proxy{addr: addr("1080"), user: u.User, connect: connectSOCKS}, nil
	}

	return nil, errors.New("the proxy's scheme must be http, socks5 or socks5h; for a proxy behind TLS use http, with a tls.Dialer's DialContext as forward")
}

// Dial reaches the proxy with forward, and asks it for a connection to target.
func (p *Proxy) Dial(ctx context.Context, forward func(ctx context.Context, network, addr string) (net.Conn, error), target string) (net.Conn, error) {
	conn, err := forward(ctx, "tcp", p.addr)
	if err != nil {
		return nil, fmt.Errorf("proxy %s: %w", p.addr, err)
	}

	if _, hasDeadline := ctx.Deadline(); !hasDeadline {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, HandshakeTimeout)
		defer cancel()
	}

	stop := context.AfterFunc(ctx, func() { conn.Close() })
	through, err := p.connect(conn, p.user, target)
	interrupted := !stop()
	if interrupted || err != nil {
		conn.Close()
		return nil, fmt.Errorf("proxy %s: %w", p.addr, cmp.Or(ctx.Err(), err))
	}

	return through, nil
}

func connectHTTP(conn net.Conn, user *url.Userinfo, target string) (net.Conn, error) {
	request := "CONNECT " + target + " HTTP/1.1\r\nHost: " + target + "\r\n"
	if user != nil {
		password, _ := user.Password()
		request += "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)) + "\r\n"
	}

	if _, err := io.WriteString(conn, request+"\r\n"); err != nil {
		return nil, err
	}

	buffered := bufio.NewReader(io.LimitReader(conn, maxProxyHeader))
	reply := textproto.NewReader(buffered)
	line, err := reply.ReadLine()
	if err != nil {
		return nil, err
	}

	version, status, _ := strings.Cut(line, " ")
	status = text.Printable(status[:min(len(status), 100)])
	switch {
	case !strings.HasPrefix(version, "HTTP/"):
		return nil, errs.Newf(ErrForbidden, "its answer is not HTTP; check the proxy's scheme and port")
	case strings.HasPrefix(status, "407"):
		return nil, errs.Newf(ErrForbidden, "it answered %s; check the user and password in its URL", status)
	case strings.HasPrefix(status, "4"):
		return nil, errs.Newf(ErrForbidden, "it answered %s; check that it allows CONNECT to %s", status, target)
	case !strings.HasPrefix(status, "2"):
		return nil, fmt.Errorf("it answered %s", status)
	}

	if _, err := reply.ReadMIMEHeader(); err != nil {
		return nil, errors.New("its answer's header is cut off, malformed or larger than 64 KiB")
	}

	// An SSH server speaks first, so its greeting may have come with the header.
	early := io.LimitReader(buffered, int64(buffered.Buffered()))
	return &resumedConn{Conn: conn, rest: io.MultiReader(early, conn)}, nil
}

// A resumedConn starts with what was read beyond the proxy's answer.
type resumedConn struct {
	net.Conn
	rest io.Reader
}

func (c *resumedConn) Read(p []byte) (int, error) { return c.rest.Read(p) }

func connectSOCKS(conn net.Conn, user *url.Userinfo, target string) (net.Conn, error) {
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

	// Package proxy has no types for its errors.
	refused := err != nil && (strings.Contains(err.Error(), "authentication") || strings.Contains(err.Error(), "not allowed"))
	if refused {
		err = errs.Newf(ErrForbidden, "%w; check the user and password in its URL, and its rules", err)
	}

	return conn, err
}

// dialed gives package proxy a connection that is open already.
type dialed struct{ conn net.Conn }

func (d dialed) Dial(_, _ string) (net.Conn, error) { return d.conn, nil }
