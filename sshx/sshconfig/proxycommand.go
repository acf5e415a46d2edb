package sshconfig

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/latchkey/latchkey/internal/text"
	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/internal/transport"
)

const (
	maxStderr = 4 << 10
	// exitGrace is how long a ProxyCommand may take to end after it was hung up on.
	exitGrace = 500 * time.Millisecond
)

func (s settings) proxyCommand(command string) (sshx.DialFunc, error) {
	if s.isOn("proxyusefdpass") {
		return nil, errors.New("ProxyUseFdpass is not supported; use a ProxyCommand that carries the connection on its input and output")
	}
	if _, err := s.expandProxy(command); err != nil {
		return nil, fmt.Errorf("ProxyCommand: %w", err)
	}

	return func(ctx context.Context, _, addr string) (net.Conn, error) {
		// Only the port comes from addr, so nothing that a caller passes reaches the shell.
		to, err := parseHop(addr)
		if err != nil || to.port == "" || !sameHost(to.host, s.one("hostname")) {
			return nil, fmt.Errorf("sshconfig: this ProxyCommand serves %s alone", s.hop.host)
		}

		dialled := settings{s.hop, maps.Clone(s.values)}
		dialled.values["port"] = []string{to.port}
		line, _ := dialled.expandProxy(command) // checked above
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}

		return startProxy(line, addr)
	}, nil
}

// A proxyConn is a connection on a program's input and output.
type proxyConn struct {
	in, out *os.File
	target  string
	cmd     *exec.Cmd
	stderr  tail
	closing sync.Once
}

func startProxy(line, target string) (net.Conn, error) {
	stdin, out, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdin.Close()

	in, stdout, err := os.Pipe()
	if err != nil {
		out.Close()
		return nil, err
	}
	defer stdout.Close()

	c := &proxyConn{in: in, out: out, target: target, cmd: shellCommand(line)}
	c.cmd.Stdin = stdin
	c.cmd.Stdout = stdout
	c.cmd.Stderr = &c.stderr
	c.cmd.WaitDelay = exitGrace
	detach(c.cmd)
	if err := c.cmd.Start(); err != nil {
		in.Close()
		out.Close()
		return nil, fmt.Errorf("ProxyCommand: %w", err)
	}

	return c, nil
}

func (c *proxyConn) Read(p []byte) (int, error)  { return c.in.Read(p) }
func (c *proxyConn) Write(p []byte) (int, error) { return c.out.Write(p) }

// Close ends the program and whatever it started, and collects its stderr.
func (c *proxyConn) Close() error {
	c.closing.Do(func() {
		c.in.Close()
		c.out.Close()
		hangUp(c.cmd.Process)
		defer time.AfterFunc(exitGrace, func() { _ = kill(c.cmd.Process) }).Stop()
		_ = c.cmd.Wait()        // its status mostly tells of our own signal
		_ = kill(c.cmd.Process) // fails if nothing is left
	})
	return nil
}

var _ transport.ProgramConn = (*proxyConn)(nil)

// Diagnostics is what sshx adds to the error of a connection that failed.
func (c *proxyConn) Diagnostics() string {
	if message := text.Printable(c.stderr.String()); message != "" {
		return "the ProxyCommand said: " + message
	}
	return "the connection is a ProxyCommand's, which said nothing"
}

func (*proxyConn) LocalAddr() net.Addr    { return proxyAddr("ProxyCommand") }
func (c *proxyConn) RemoteAddr() net.Addr { return proxyAddr(c.target) }

func (c *proxyConn) SetDeadline(at time.Time) error {
	return errors.Join(c.SetReadDeadline(at), c.SetWriteDeadline(at))
}
func (c *proxyConn) SetReadDeadline(at time.Time) error  { return c.in.SetReadDeadline(at) }
func (c *proxyConn) SetWriteDeadline(at time.Time) error { return c.out.SetWriteDeadline(at) }

type proxyAddr string

func (proxyAddr) Network() string  { return "tcp" }
func (a proxyAddr) String() string { return string(a) }

// A tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	data []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = append(t.data, p...)
	t.data = t.data[max(0, len(t.data)-maxStderr):]
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.data)
}
