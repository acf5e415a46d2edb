package sshx

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/text"
)

// DialContext opens a TCP connection from the host, which makes c a bastion:
// put this method in the Config.DialContext of any number of targets. The host
// resolves the name. The connection supports deadlines and CloseWrite. [Jump]
// does the same and also looks after the login.
func (c *Client) DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := c.openTunnel(ctx, network, addr, func() {})
	if err != nil && ctx.Err() == nil && (errors.Is(err, ErrConnectionLost) || errors.Is(err, net.ErrClosed)) {
		err = because(errPermanent, "%w", err) // nothing logs this client in again
	}
	return conn, err
}

// Up to 7.4, OpenSSH calls a tunnel prohibited also when it merely failed.
var vagueRefusals = regexp.MustCompile(`^SSH-[\d.]+-OpenSSH_([1-6]\.|7\.[0-4](\D|$))`)

// openTunnel calls closed once the tunnel that it returns has been closed.
func (c *Client) openTunnel(ctx context.Context, network, addr string, closed func()) (net.Conn, error) {
	host, portText, err := net.SplitHostPort(addr)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil || network != "tcp" && network != "tcp4" && network != "tcp6" {
		return nil, because(errPermanent, "sshx: a tunnel needs network tcp and an address with a port")
	}
	ch, err := c.open(ctx, "direct-tcpip", ssh.Marshal(struct {
		Host       string
		Port       uint32
		OriginHost string
		OriginPort uint32
	}{host, uint32(port), "127.0.0.1", 0}))
	switch refused := refusal(err); {
	case err == nil:
		c.log.DebugContext(ctx, "sshx: opened a tunnel", "target", addr)
		return newTunnel(ch, c, addr, closed), nil
	case refused == nil:
	case refused.Reason == ssh.ConnectionFailed:
		err = errors.New(text.Printable(refused.Message))
	case vagueRefusals.MatchString(c.negotiated.ServerVersion):
		err = fmt.Errorf("the target is not up, or the tunnel is forbidden (%s); an OpenSSH this old does not say which, so check AllowTcpForwarding and PermitOpen there", refused.Reason)
	default:
		err = because(errPermanent, "it forbids the tunnel (%s); check AllowTcpForwarding and PermitOpen there, and the key's options", refused.Reason)
	}
	return nil, &tunnelError{c.addr, addr, err}
}

type tunnelError struct {
	bastion, target string
	err             error
}

func (e *tunnelError) Error() string {
	return fmt.Sprintf("bastion %s cannot reach %s: %v", e.bastion, e.target, e.err)
}

func (e *tunnelError) Unwrap() error { return e.err }

// A tunnel puts a pipe before each direction of a channel. A bare channel has no
// deadlines, and its Close does not end a Read until the bastion answers.
type tunnel struct {
	in, out net.Conn
	bastion *Client
	target  string
	cut     atomic.Bool // the bastion went away before the stream's end
	close   func()
}

func newTunnel(ch channel, bastion *Client, target string, closed func()) *tunnel {
	in, fromChannel := net.Pipe()
	out, toChannel := net.Pipe()
	t := &tunnel{in: in, out: out, bastion: bastion, target: target}
	over := make(chan struct{})
	go func() {
		ssh.DiscardRequests(ch.requests)
		close(over)
		toChannel.Close()
	}()
	go func() {
		_, err := io.Copy(fromChannel, ch)
		t.cut.Store(err != nil || bastion.wire.cut.Load())
		fromChannel.Close()
	}()
	go func() {
		_, _ = io.Copy(ch, toChannel) // a failure shows in the next Write
		toChannel.Close()
		_ = ch.CloseWrite()
	}()
	t.close = sync.OnceFunc(func() {
		in.Close()
		out.Close()
		go ch.Close() // blocks for as long as the bastion is stalled
		go func() {
			// Logging out before the bastion has closed its side could lose the last bytes.
			select {
			case <-over:
			case <-time.After(2 * time.Second):
			}
			closed()
		}()
	})
	return t
}

func (t *tunnel) Read(p []byte) (int, error) {
	n, err := t.in.Read(p)
	switch {
	case errors.Is(err, io.ErrClosedPipe):
		err = net.ErrClosed
	case errors.Is(err, io.EOF) && t.cut.Load():
		err = t.bastion.broken("in the middle of a tunnel")
	}
	return n, err
}

func (t *tunnel) Write(p []byte) (int, error) {
	n, err := t.out.Write(p)
	if err == nil {
		// The pipe takes this once p is on the channel, so Close cannot overtake p.
		_, _ = t.out.Write(nil)
	}
	return n, err
}

func (t *tunnel) CloseWrite() error { return t.out.Close() }

func (t *tunnel) Close() error {
	t.close()
	return nil
}

func (t *tunnel) LocalAddr() net.Addr  { return tunnelAddr(t.bastion.addr) }
func (t *tunnel) RemoteAddr() net.Addr { return tunnelAddr(t.target) }

// A pipe refuses a deadline only once it has ended, and then nothing blocks.
func (t *tunnel) SetDeadline(at time.Time) error {
	return errors.Join(t.SetReadDeadline(at), t.SetWriteDeadline(at))
}

func (t *tunnel) SetReadDeadline(at time.Time) error {
	_ = t.in.SetReadDeadline(at)
	return nil
}

func (t *tunnel) SetWriteDeadline(at time.Time) error {
	_ = t.out.SetWriteDeadline(at)
	return nil
}

type tunnelAddr string

func (tunnelAddr) Network() string  { return "tcp" }
func (a tunnelAddr) String() string { return string(a) }
