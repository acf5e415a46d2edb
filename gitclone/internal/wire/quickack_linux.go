package wire

import (
	"context"
	"net"
	"syscall"
)

// dialTCP spares a new connection 40 ms. After a login OpenSSH holds its answer
// to the first command until its last packet is acknowledged, which Linux puts off.
func dialTCP(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if tcp, ok := conn.(*net.TCPConn); ok {
		return &quickAckConn{TCPConn: tcp}, nil
	}
	return conn, err
}

// loginBytes is more than a server sends before its first command.
const loginBytes = 32 << 10

// A quickAckConn acknowledges the first bytes as soon as they are read.
type quickAckConn struct {
	*net.TCPConn
	received int
}

func (c *quickAckConn) Read(p []byte) (int, error) {
	n, err := c.TCPConn.Read(p)
	if c.received < loginBytes {
		c.received += n
		if socket, err := c.SyscallConn(); err == nil {
			// A failure costs only the wait.
			_ = socket.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_QUICKACK, 1) })
		}
	}

	return n, err
}
