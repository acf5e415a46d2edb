package sshx

import (
	"bytes"
	"encoding/binary"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/text"
)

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
	g.preamble = text.Printable(string(head[:min(len(head)-len(rest), 200)]))
	version, packet, _ := bytes.Cut(rest, []byte("\n"))
	g.version = text.Printable(string(version[:min(len(version), 255)]))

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
	return name == text.Printable(name) && name != "ext-info-s" && name != "kex-strict-s-v00@openssh.com"
}
