package transport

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

	"github.com/latchkey/latchkey/internal/errs"
	"github.com/latchkey/latchkey/internal/text"
)

// ErrForbidden marks a tunnel, through a bastion or a proxy, that asking again will not open.
var ErrForbidden = errors.New("the tunnel is forbidden")

// Up to 7.4, OpenSSH calls a tunnel prohibited also when it merely failed.
var vagueRefusals = regexp.MustCompile(`^SSH-[\d.]+-OpenSSH_([1-6]\.|7\.[0-4](\D|$))`)

// closeTimeout bounds the wait for the bastion to close its side of a tunnel.
const closeTimeout = 2 * time.Second

// A TunnelError is a tunnel that could not be opened.
type TunnelError struct {
	Bastion string
	Target  string
	Err     error
}

func (e *TunnelError) Error() string {
	return fmt.Sprintf("bastion %s cannot reach %s: %v", e.Bastion, e.Target, e.Err)
}

func (e *TunnelError) Unwrap() error { return e.Err }

// Tunnel opens a TCP connection from the host to addr. It calls onClose once that
// connection has been closed.
func (l *Link) Tunnel(ctx context.Context, network, addr string, onClose func()) (net.Conn, error) {
	host, portText, splitErr := net.SplitHostPort(addr)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	isTCP := network == "tcp" || network == "tcp4" || network == "tcp6"
	if splitErr != nil || portErr != nil || !isTCP {
		return nil, errs.Newf(ErrForbidden, "sshx: a tunnel needs network tcp and an address with a port")
	}

	payload := ssh.Marshal(struct {
		Host       string
		Port       uint32
		OriginHost string
		OriginPort uint32
	}{host, uint32(port), "127.0.0.1", 0})
	ch, err := l.Open(ctx, "direct-tcpip", payload)
	if err != nil {
		return nil, &TunnelError{Bastion: l.addr, Target: addr, Err: l.explainRefusal(err)}
	}

	l.log.DebugContext(ctx, "sshx: opened a tunnel", "target", addr)
	return newTunnel(ch, l, addr, onClose), nil
}

func (l *Link) explainRefusal(err error) error {
	refusal, refused := errors.AsType[*ssh.OpenChannelError](err)
	switch {
	case !refused:
		return err
	case refusal.Reason == ssh.ConnectionFailed:
		return errors.New(text.Printable(refusal.Message))
	case vagueRefusals.MatchString(l.version):
		return fmt.Errorf("the target is not up, or the tunnel is forbidden (%s); an OpenSSH this old does not say which, so check AllowTcpForwarding and PermitOpen there", refusal.Reason)
	}

	return errs.Newf(ErrForbidden, "it forbids the tunnel (%s); check AllowTcpForwarding and PermitOpen there, and the key's options", refusal.Reason)
}

// A tunnel puts a pipe before each direction of a channel. A bare channel has no
// deadlines, and its Close does not end a Read until the bastion answers.
type tunnel struct {
	in, out net.Conn
	bastion *Link
	target  string
	cut     atomic.Bool // the bastion went away before the stream's end
	close   func()
}

func newTunnel(ch Channel, bastion *Link, target string, onClose func()) *tunnel {
	in, fromChannel := net.Pipe()
	out, toChannel := net.Pipe()
	t := &tunnel{in: in, out: out, bastion: bastion, target: target}

	channelClosed := make(chan struct{})
	go func() {
		ssh.DiscardRequests(ch.Requests)
		close(channelClosed)
		toChannel.Close()
	}()

	go func() {
		_, err := io.Copy(fromChannel, ch)
		t.cut.Store(err != nil || bastion.Cut())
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
			case <-channelClosed:
			case <-time.After(closeTimeout):
			}
			onClose()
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
		err = t.bastion.Broken("in the middle of a tunnel")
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
