// Package transport is the connection below sshx's commands: the bytes on the wire,
// the server's greeting, channels, keepalives, tunnels and proxies.
//
// A [Conn] watches a network connection from its first byte. A [Link] is that
// connection after the login.
package transport

import (
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// maxGreeting holds any real version line and first packet many times over.
const maxGreeting = 64 << 10

// A ProgramConn is a connection that a program carries, as with ProxyCommand.
type ProgramConn interface {
	net.Conn
	// Diagnostics describes what the program printed, for the error of a failed connection.
	Diagnostics() string
}

// A Conn sees what x/crypto does not show: the start of what the server sent,
// which is in clear text, and how the connection ended.
type Conn struct {
	net.Conn

	reads        atomic.Int64 // for the keepalive
	failed       atomic.Bool  // a read or write failed before we closed it
	closed       atomic.Bool
	encrypted    atomic.Bool
	openCommands atomic.Int64
	cut          atomic.Bool // x/crypto knows of the failure, and is ending every channel

	mu   sync.Mutex
	head []byte
}

// Watch starts to watch a connection from which nothing was read yet.
func Watch(raw net.Conn) *Conn {
	return &Conn{Conn: raw}
}

func (c *Conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.reads.Add(1)

	if err != nil && !c.closed.Load() {
		c.failed.Store(true)
		c.awaitCommands()
	}

	if err != nil {
		c.cut.Store(true)
	}

	if !c.encrypted.Load() {
		c.mu.Lock()
		room := maxGreeting - len(c.head)
		c.head = append(c.head, p[:min(n, room)]...)
		c.mu.Unlock()
	}

	return n, err
}

// awaitCommands holds a read error back for up to half a second. x/crypto ends a
// channel alike whether the server closed it or the connection broke. This lets it
// first work through what has arrived, so that whatever ends later was cut short.
func (c *Conn) awaitCommands() {
	for range 100 {
		if c.openCommands.Load() == 0 || c.closed.Load() {
			return
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func (c *Conn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if err != nil && !c.closed.Load() {
		c.failed.Store(true)
	}
	return n, err
}

// Close closes the connection. Errors after that do not count as [Conn.Failed].
func (c *Conn) Close() error {
	c.closed.Store(true)
	return c.Conn.Close()
}

// Failed reports whether a read or write failed while the connection was open.
func (c *Conn) Failed() bool {
	return c.failed.Load()
}

// EndGreeting says that the key exchange is over, so that no more is recorded.
func (c *Conn) EndGreeting() {
	c.encrypted.Store(true)
}

// Greeting returns what the server has sent in clear text so far.
func (c *Conn) Greeting() Greeting {
	c.mu.Lock()
	defer c.mu.Unlock()
	return parseGreeting(c.head)
}

// HostProof returns the host's key and its signature of the first key exchange, or nil for both.
func (c *Conn) HostProof() (key, signature []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, _, packets := splitGreeting(c.head)
	return findHostProof(packets)
}

// Via returns the address of the bastion that the connection goes through, if any.
func (c *Conn) Via() string {
	if t, ok := c.Conn.(*tunnel); ok {
		return t.bastion.addr
	}
	return ""
}

// Diagnostics is that of a [ProgramConn], and empty for any other connection.
func (c *Conn) Diagnostics() string {
	if program, ok := c.Conn.(ProgramConn); ok {
		return program.Diagnostics()
	}
	return ""
}
