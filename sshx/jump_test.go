package sshx_test

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"

	"github.com/latchkey/latchkey/internal/testing/sshtest"
	"github.com/latchkey/latchkey/sshx"
)

func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	for start := time.Now(); !ok(); time.Sleep(2 * time.Millisecond) {
		if time.Since(start) > 30*time.Second {
			t.Fatalf("never happened: %s", what)
		}
	}
}

func TestJumpSharesOneLoginAndLogsOut(t *testing.T) {
	bastion, b := serve(t, sshtest.Options{Forward: true})
	node, c := serve(t, sshtest.Options{})
	c.DialContext = sshx.Jump(bastion.Addr, b)
	if bastion.Connections() != 0 {
		t.Error("Jump connected before its first use")
	}
	clients := make([]*sshx.Client, 25)
	var all errgroup.Group
	for i := range clients {
		all.Go(func() (err error) { clients[i], err = sshx.Dial(t.Context(), node.Addr, c); return err })
	}
	must(0, all.Wait())
	for _, client := range clients {
		must(client.Output(t.Context(), "the others' Close leaves this one open"))
		client.Close()
	}
	if n := len(bastion.Logins()); n != 1 {
		t.Errorf("the bastion saw %d logins", n)
	}
	eventually(t, "the logout", func() bool { return bastion.Connections() == 0 })

	old := dial(t, node.Addr, c)
	bastion.Drop()
	must(dial(t, node.Addr, c).Output(t.Context(), "a lost login is made again"))
	_, err := old.Output(t.Context(), "true")
	wantError(t, err, sshx.ErrConnectionLost, "bastion "+bastion.Addr)
	if n := len(bastion.Logins()); n != 3 {
		t.Errorf("the bastion saw %d logins", n)
	}
}

func TestJumpOutlivesTheCallerThatStartedIt(t *testing.T) {
	bastion, b := serve(t, sshtest.Options{Forward: true})
	node, c := serve(t, sshtest.Options{})
	dialing, proceed := make(chan bool, 2), make(chan bool)
	b.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		dialing <- true
		<-proceed
		return to(addr)(ctx, network, addr)
	}
	c.DialContext = sshx.Jump(bastion.Addr, b)
	first, cancel := context.WithCancel(t.Context())
	results := make(chan error)
	go func() { results <- try(first, node.Addr, c) }()
	<-dialing
	go func() { results <- try(t.Context(), node.Addr, c) }()
	time.Sleep(50 * time.Millisecond) // lets the second join; it succeeds either way
	cancel()
	wantError(t, <-results, context.Canceled, "bastion core@"+bastion.Addr)
	close(proceed)
	if err := <-results; err != nil {
		t.Error(err)
	}
}

func TestJumpGivenUpLeavesNoConnection(t *testing.T) {
	node, c := serve(t, sshtest.Options{})
	c.DialContext = sshx.Jump(listenTCP(t, stall), c)
	wantError(t, try(soon(t), node.Addr, c), context.DeadlineExceeded, "bastion", "on the way to "+node.Addr)
}

func TestJumpsChainAndNameTheHopThatFailed(t *testing.T) {
	var servers [3]*sshtest.Server
	var configs [3]sshx.Config
	for i := range servers {
		servers[i], configs[i] = serve(t, sshtest.Options{Forward: true})
	}
	for broken := range 4 {
		var c sshx.Config
		for i := range servers {
			before := c
			if c = configs[i]; i > 0 {
				c.DialContext = sshx.Jump(servers[i-1].Addr, before)
			}
			if i == broken {
				c.KnownHosts = known("")
			}
		}
		client, err := sshx.Wait(t.Context(), servers[2].Addr, c, sshx.WaitOptions{})
		if broken == 3 {
			must(client, err).Close()
		} else if failed, ok := errors.AsType[*sshx.DialError](err); !ok || failed.Addr != servers[broken].Addr || !errors.Is(err, sshx.ErrUnknownHost) {
			t.Errorf("hop %d: %v", broken, err)
		}
		eventually(t, "every logout", func() bool { return servers[0].Connections()+servers[1].Connections() == 0 })
	}
	c := configs[2]
	c.DialContext = sshx.Jump(servers[0].Addr, sshx.Config{})
	_, err := sshx.Wait(t.Context(), servers[2].Addr, c, sshx.WaitOptions{})
	wantError(t, err, nil, "bastion", "Config.User is empty")
}

func TestWaitThroughABootingBastion(t *testing.T) {
	t.Parallel()
	bastion, b := serve(t, sshtest.Options{Forward: true})
	node, c := serve(t, sshtest.Options{})
	var failures atomic.Int32
	b.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		if failures.Load() == 0 {
			return nil, errors.New("connection refused")
		}
		return to(addr)(ctx, network, addr)
	}
	c.DialContext = sshx.Jump(bastion.Addr, b)
	must(sshx.Wait(t.Context(), node.Addr, c, sshx.WaitOptions{
		Progress: func(error) { failures.Add(1) },
		Ready:    func(context.Context, *sshx.Client) error { return map[int32]error{1: io.EOF}[failures.Load()] },
	})).Close()
	if n := len(bastion.Logins()); n != 1 || failures.Load() != 2 {
		t.Errorf("%d logins to the bastion, after %d failures", n, failures.Load())
	}
	eventually(t, "the logout", func() bool { return bastion.Connections() == 0 })
}

func TestWaitersShareARefusedLogin(t *testing.T) {
	bastion, b := serve(t, sshtest.Options{Forward: true})
	node, c := serve(t, sshtest.Options{})
	b.Signers = []ssh.Signer{raw("ecdsa")}
	c.DialContext = sshx.Jump(bastion.Addr, b)
	for range 5 {
		ctx, cancel := context.WithCancel(t.Context())
		_, err := sshx.Wait(ctx, node.Addr, c, sshx.WaitOptions{Progress: func(error) { cancel() }})
		wantError(t, err, sshx.ErrAuth, "bastion core@"+bastion.Addr)
	}
	wantError(t, try(t.Context(), node.Addr, c), sshx.ErrAuth)
	if n := bastion.Refused(); n != 2 {
		t.Errorf("the bastion refused %d logins, want one for the waiters and one for Dial", n)
	}
}

func TestJumpDeliversTheLastBytesBeforeItLogsOut(t *testing.T) {
	bastion, b := serve(t, sshtest.Options{Forward: true})
	received := make(chan int64)
	conn := must(sshx.Jump(bastion.Addr, b)(t.Context(), "tcp", listenTCP(t, func(conn net.Conn) {
		n, _ := io.Copy(io.Discard, conn)
		received <- n
	})))
	must(conn.Write(make([]byte, 3<<20)))
	conn.Close()
	if n := <-received; n != 3<<20 {
		t.Errorf("%d bytes arrived", n)
	}
}

func TestOldOpenSSHsProhibitedTunnelIsRetried(t *testing.T) {
	for version, retried := range map[string]bool{"6.6.1p1": true, "7.4": true, "7.4p1 Debian": true, "7.5": false, "10.0": false} {
		node, c := serve(t, sshtest.Options{})
		c.DialContext = connect(t, sshtest.Options{Configure: func(sc *ssh.ServerConfig) { sc.ServerVersion = "SSH-2.0-OpenSSH_" + version }}).DialContext
		ctx, cancel := context.WithCancel(t.Context())
		_, err := sshx.Wait(ctx, node.Addr, c, sshx.WaitOptions{Progress: func(error) { cancel() }})
		if wantError(t, err, nil, "AllowTcpForwarding"); errors.Is(err, context.Canceled) != retried {
			t.Errorf("%s: %v", version, err)
		}
		cancel()
	}
}
