package sshx_test

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/latchkey/latchkey/internal/testing/sshtest"
	"github.com/latchkey/latchkey/sshx"
)

func TestChainOfBastions(t *testing.T) {
	var route sshx.DialFunc
	var last *sshtest.Server
	for range 3 {
		s, c := serve(t, sshtest.Options{Forward: true})
		c.DialContext = route
		client := dial(t, s.Addr, c)
		must(client.Output(t.Context(), "true"))
		route, last = client.DialContext, s
	}
	s, c := serve(t, sshtest.Options{})
	c.DialContext, c.KnownHosts = route, known(string(last.KnownHosts()))
	wantError(t, try(t.Context(), s.Addr, c), sshx.ErrUnknownHost, s.Addr+" via "+last.Addr)
	wantError(t, try(soon(t), listenTCP(t, stall), c), context.DeadlineExceeded)
	s.Close()
	wantError(t, try(t.Context(), s.Addr, c), nil, "via "+last.Addr, "Connection refused")

	c.DialContext = connect(t, sshtest.Options{}).DialContext
	_, err := sshx.Wait(t.Context(), s.Addr, c, sshx.WaitOptions{})
	wantError(t, err, nil, "AllowTcpForwarding")
}

func TestTunnelIsAWholeConn(t *testing.T) {
	s, c := serve(t, sshtest.Options{Forward: true})
	muted := mutable(&c)
	bastion := dial(t, s.Addr, c)
	received := make(chan int64, 2)
	addr := listenTCP(t, func(conn net.Conn) {
		n, _ := io.Copy(io.Discard, conn)
		received <- n
		fmt.Fprint(conn, "done")
	})

	conn := must(bastion.DialContext(t.Context(), "tcp", addr))
	must(0, conn.SetDeadline(time.Now()))
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) || conn.RemoteAddr().String() != addr {
		t.Errorf("Read from %v past its deadline: %v", conn.RemoteAddr(), err)
	}
	must(0, conn.SetDeadline(time.Time{}))
	must(0, conn.(interface{ CloseWrite() error }).CloseWrite())
	if got := must(io.ReadAll(conn)); string(got) != "done" || <-received != 0 {
		t.Errorf("after CloseWrite read %q", got)
	}
	conn.Close()

	conn = must(bastion.DialContext(t.Context(), "tcp", addr))
	must(conn.Write(make([]byte, 3<<20)))
	conn.Close()
	if n := <-received; n != 3<<20 {
		t.Errorf("%d bytes arrived before the close", n)
	}

	_, err := conn.Read(make([]byte, 1))
	wantError(t, err, net.ErrClosed)
	_, err = bastion.DialContext(t.Context(), "udp", addr)
	wantError(t, err, nil, "tcp")
	muted.Store(true)
	_, err = bastion.DialContext(soon(t), "tcp", addr)
	wantError(t, err, context.DeadlineExceeded)
}

// relay sends reply together with the server's first bytes, as a proxy may.
func relay(conn net.Conn, addr, reply string) {
	server := must(net.Dial("tcp", addr))
	first := make([]byte, 5)
	must(io.ReadFull(server, first))
	_, _ = conn.Write(append([]byte(reply), first...))
	go func() {
		_, _ = io.Copy(server, conn)
		server.Close()
	}()
	_, _ = io.Copy(conn, server)
}

func httpProxy(addr string) func(net.Conn) {
	return func(conn net.Conn) {
		r := must(http.ReadRequest(bufio.NewReader(conn)))
		r.Header.Set("Authorization", r.Header.Get("Proxy-Authorization"))
		if user, password, _ := r.BasicAuth(); r.Method != http.MethodConnect || r.Host != "node:22" || user+password != "mep@ss" {
			fmt.Fprint(conn, "HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")
			return
		}
		relay(conn, addr, "HTTP/1.1 200 OK\r\nVia: test\r\n\r\n")
	}
}

func socksProxy(addr string) func(net.Conn) {
	return func(conn net.Conn) {
		take := func(n int) []byte { b := make([]byte, n); must(io.ReadFull(conn, b)); return b }
		counted := func(skip int) string { return string(take(int(take(skip + 1)[skip]))) }
		counted(1)
		fmt.Fprint(conn, "\x05\x02")
		if counted(1)+counted(0) != "mep@ss" {
			fmt.Fprint(conn, "\x01\x01")
			return
		}
		fmt.Fprint(conn, "\x01\x00")
		if counted(4) == "node" && binary.BigEndian.Uint16(take(2)) == 22 {
			relay(conn, addr, "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00")
		}
	}
}

func TestProxies(t *testing.T) {
	s, c := serve(t, sshtest.Options{})
	c.KnownHosts = known("node " + fixture("ed25519.pub"))
	bastion := connect(t, sshtest.Options{Forward: true})
	for scheme, handle := range map[string]func(net.Conn){"http": httpProxy(s.Addr), "socks5": socksProxy(s.Addr)} {
		proxy := listenTCP(t, handle)
		for _, forward := range []sshx.DialFunc{nil, bastion.DialContext} {
			c.DialContext = must(sshx.Proxy(scheme+"://me:p%40ss@"+proxy, forward))
			must(dial(t, "node", c).Output(t.Context(), "true"))
		}
		c.DialContext = must(sshx.Proxy(scheme+"://me:hunter2@"+proxy, nil))
		_, err := sshx.Wait(t.Context(), "node", c, sshx.WaitOptions{})
		if wantError(t, err, nil, "proxy "+proxy, "password"); strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%v shows the password", err)
		}
		c.DialContext = must(sshx.Proxy(scheme+"://"+listenTCP(t, stall), nil))
		wantError(t, try(soon(t), "node", c), context.DeadlineExceeded)
		c.DialContext = must(sshx.Proxy(scheme+"://"+listenTCP(t, func(net.Conn) {}), nil))
		wantError(t, try(t.Context(), "node", c), nil, "proxy")
	}
	for reply, words := range map[string]string{
		"HTTP/1.1 403 No\r\n": "allows CONNECT", "HTTP/1.1 502 Bad Gateway\r\n": "502", "SSH-2.0-x\r\n": "not HTTP",
		"HTTP/1.1 200 OK\r\n" + strings.Repeat("A: b\r\n", 20_000): "64 KiB",
	} {
		c.DialContext = must(sshx.Proxy("http://"+listenTCP(t, func(conn net.Conn) { fmt.Fprint(conn, reply); stall(conn) }), nil))
		wantError(t, try(t.Context(), "node", c), nil, words)
	}
	for _, url := range []string{"", "proxy:3128", "ftp://me:hunter2@proxy", "http://me:hunter2%@proxy", "http://me:1/hunter2@proxy"} {
		if _, err := sshx.Proxy(url, nil); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", url, err)
		}
	}
}

func TestLostBastionIsNoEndOfStream(t *testing.T) {
	gateway, c := serve(t, sshtest.Options{Forward: true})
	bastion := dial(t, gateway.Addr, c)
	conn := must(bastion.DialContext(t.Context(), "tcp", listenTCP(t, stall)))
	defer conn.Close()
	node, c := serve(t, sshtest.Options{})
	c.DialContext = bastion.DialContext
	client := dial(t, node.Addr, c)
	gateway.Drop()
	_, err := io.ReadAll(conn)
	wantError(t, err, sshx.ErrConnectionLost, gateway.Addr)
	_, err = client.Output(t.Context(), "true")
	wantError(t, err, sshx.ErrConnectionLost, "bastion "+gateway.Addr)
}
