package sshx_test

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/testing/sshtest"
	"github.com/latchkey/latchkey/sshx"
)

// inMemory is a route to serve, over a connection that a fake clock can wait on.
func inMemory(serve func(net.Conn)) sshx.DialFunc {
	return func(context.Context, string, string) (net.Conn, error) {
		client, near := net.Pipe()
		far, server := net.Pipe()
		// Both sides of SSH write first, so each direction needs a buffer.
		for from, to := range map[net.Conn]net.Conn{near: far, far: near} {
			go func() {
				defer to.Close()
				_, _ = io.Copy(to, from)
			}()
		}
		go serve(server)
		return client, nil
	}
}

// passwordServer takes any password, after the delay.
func passwordServer(delay time.Duration) func(net.Conn) {
	config := &ssh.ServerConfig{PasswordCallback: func(ssh.ConnMetadata, []byte) (*ssh.Permissions, error) {
		time.Sleep(delay)
		return nil, nil
	}}
	config.AddHostKey(raw("ed25519"))
	return func(conn net.Conn) {
		if server, _, _, err := ssh.NewServerConn(conn, config); err == nil {
			_ = server.Wait()
		}
	}
}

func TestSilentPeerIsGivenUpWithoutADeadline(t *testing.T) {
	for name, route := range map[string]sshx.DialFunc{
		"no greeting":     inMemory(stall),
		"no key exchange": inMemory(func(conn net.Conn) { _, _ = io.WriteString(conn, "SSH-2.0-x\r\n"); stall(conn) }),
		"no verdict":      inMemory(passwordServer(time.Hour)),
		"silent proxy":    must(sshx.Proxy("http://proxy", inMemory(stall))),
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			c := sshx.Config{User: "core", Password: password("x"), KnownHosts: must(sshx.PinFingerprints(ssh.FingerprintSHA256(raw("ed25519").PublicKey()))), DialContext: route}
			err := try(t.Context(), "node", c)
			if !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != 30*time.Second {
				t.Errorf("%s, after %v: %v", name, time.Since(began), err)
			}
			time.Sleep(time.Hour) // for the server to end
		})
	}
}

func TestCallbacksAndDeadlinesOutlastTheDefaultTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := sshx.Config{
			User:        "core",
			Password:    func() (string, error) { time.Sleep(time.Minute); return "x", nil },
			KnownHosts:  new(sshx.KnownHosts).AcceptNew(func(string) error { time.Sleep(time.Minute); return nil }),
			DialContext: inMemory(passwordServer(20 * time.Second)),
		}
		if err := try(t.Context(), "node", c); err != nil {
			t.Errorf("with slow callbacks: %v", err)
		}

		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		c.DialContext = inMemory(passwordServer(time.Minute))
		if err := try(ctx, "node", c); err != nil {
			t.Errorf("with a deadline: %v", err)
		}
	})
}

// remoteConn seems to lead to an address that is not loopback.
type remoteConn struct{ net.Conn }

func (remoteConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 22} }

func TestCheckHostIP(t *testing.T) {
	s, c := serve(t, sshtest.Options{})
	c.KnownHosts = known("node " + fixture("ed25519.pub") + "192.0.2.1 " + fixture("other.pub"))
	c.DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
		conn, err := to(s.Addr)(ctx, network, "")
		return remoteConn{conn}, err
	}
	dial(t, "node", c)

	c.Restrictions.CheckHostIP = true
	wantError(t, try(t.Context(), "node", c), sshx.ErrHostKeyMismatch, "CheckHostIP")
}

// brokenForWrites fails to write once broken is set, while its reads go on waiting.
type brokenForWrites struct {
	net.Conn
	broken *atomic.Bool
}

func (c brokenForWrites) Write(p []byte) (int, error) {
	if c.broken.Load() {
		return 0, errors.New("broken pipe")
	}
	return c.Conn.Write(p)
}

func TestBreakThatAWriteNoticesIsNoRefusal(t *testing.T) {
	s, c := serve(t, sshtest.Options{Configure: func(config *ssh.ServerConfig) {
		config.PasswordCallback = func(ssh.ConnMetadata, []byte) (*ssh.Permissions, error) { return nil, nil }
	}})
	var broken atomic.Bool
	c.Signers = nil
	c.Password = func() (string, error) { broken.Store(true); return "x", nil }
	c.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := to(addr)(ctx, network, addr)
		return brokenForWrites{conn, &broken}, err
	}

	err := try(t.Context(), s.Addr, c)
	if !errors.Is(err, sshx.ErrConnectionLost) || errors.Is(err, sshx.ErrAuth) {
		t.Errorf("error = %v", err)
	}
}
