package sshx

import (
	"bytes"
	"encoding/binary"
	"net"
	"sync"
	"sync/atomic"

	"golang.org/x/crypto/ssh"
)

// maxGreeting holds any real version line and first packet many times over.
const maxGreeting = 64 << 10

// watchedConn keeps the start of what the server sent, which is in clear text
// and which x/crypto does not show when a handshake fails.
type watchedConn struct {
	net.Conn
	reads     atomic.Int64 // for the keepalive
	broken    atomic.Bool  // a read failed before we closed it
	closed    atomic.Bool
	exchanged atomic.Bool // the key exchange is over

	mu   sync.Mutex
	head []byte
}

func (c *watchedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.reads.Add(1)
	if err != nil && !c.closed.Load() {
		c.broken.Store(true)
	}
	if !c.exchanged.Load() {
		c.mu.Lock()
		c.head = append(c.head, p[:min(n, maxGreeting-len(c.head))]...)
		c.mu.Unlock()
	}
	return n, err
}

func (c *watchedConn) Close() error {
	c.closed.Store(true)
	return c.Conn.Close()
}

// A greeting is what a server says before anything is encrypted.
type greeting struct {
	preamble string // text before the version line
	version  string
	offered  ssh.Algorithms
}

func (c *watchedConn) greeting() greeting {
	c.mu.Lock()
	defer c.mu.Unlock()
	return parseGreeting(c.head)
}

func parseGreeting(head []byte) (g greeting) {
	rest := head
	for len(rest) > 0 && !bytes.HasPrefix(rest, []byte("SSH-")) {
		_, rest, _ = bytes.Cut(rest, []byte("\n"))
	}
	g.preamble = printable(string(head[:min(len(head)-len(rest), 200)]))
	version, packet, _ := bytes.Cut(rest, []byte("\n"))
	g.version = printable(string(version[:min(len(version), 255)]))

	// RFC 4253: a length and a padding byte (section 6), then KEXINIT (7.1).
	var kexInit struct {
		Cookie                 [16]byte `sshtype:"20"`
		KeyExchanges, HostKeys []string
		CiphersIn, CiphersOut  []string
		MACsIn, MACsOut        []string
		Rest                   []byte `ssh:"rest"`
	}
	if len(packet) > 5 && binary.BigEndian.Uint32(packet) < maxGreeting && ssh.Unmarshal(packet[5:], &kexInit) == nil {
		g.offered = ssh.Algorithms{
			KeyExchanges: filter(kexInit.KeyExchanges, isAlgorithm),
			HostKeys:     filter(kexInit.HostKeys, isAlgorithm),
			Ciphers:      filter(kexInit.CiphersOut, isAlgorithm),
			MACs:         filter(kexInit.MACsOut, isAlgorithm),
		}
	}
	return g
}

// isAlgorithm leaves out the flags that travel in the lists, and control characters.
func isAlgorithm(name string) bool {
	return name == printable(name) && name != "ext-info-s" && name != "kex-strict-s-v00@openssh.com"
}
