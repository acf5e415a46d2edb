package sshx

import (
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// maxGreeting holds any real version line and first packet many times over.
const maxGreeting = 64 << 10

// watchedConn sees what x/crypto does not show: the start of what the server
// sent, which is in clear text, and how the connection ended.
type watchedConn struct {
	net.Conn
	reads     atomic.Int64 // for the keepalive
	broken    atomic.Bool  // a read failed before we closed it
	closed    atomic.Bool
	exchanged atomic.Bool  // the key exchange is over
	commands  atomic.Int64 // whose channels are open
	cut       atomic.Bool  // x/crypto knows of the failure, and is ending every channel

	mu   sync.Mutex
	head []byte
}

func (c *watchedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.reads.Add(1)
	if err != nil && !c.closed.Load() {
		c.broken.Store(true)
		// x/crypto ends a channel alike whether the server closed it or the
		// connection broke. Holding the error back lets it first work through what
		// has arrived, so that whatever ends after cut is set was cut short.
		for wait := 0; wait < 100 && c.commands.Load() > 0 && !c.closed.Load(); wait++ {
			time.Sleep(5 * time.Millisecond)
		}
	}
	if err != nil {
		c.cut.Store(true)
	}
	if !c.exchanged.Load() {
		c.mu.Lock()
		c.head = append(c.head, p[:min(n, maxGreeting-len(c.head))]...)
		c.mu.Unlock()
	}
	return n, err
}

// via returns the bastion that the connection goes through, if any.
func (c *watchedConn) via() string {
	if t, ok := c.Conn.(*tunnel); ok {
		return t.bastion.addr
	}
	return ""
}

// routeSaid returns the last words of a program that carries the connection, as
// sshconfig's ProxyCommand does.
func (c *watchedConn) routeSaid() string {
	if program, ok := c.Conn.(interface{ LastWords() string }); ok {
		return program.LastWords()
	}
	return ""
}

func (c *watchedConn) Close() error {
	c.closed.Store(true)
	return c.Conn.Close()
}
