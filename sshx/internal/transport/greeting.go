package transport

import (
	"bytes"
	"encoding/binary"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/text"
)

const (
	maxPreamble = 200
	maxVersion  = 255
	// packetHeader is a length and a padding byte (RFC 4253, section 6).
	packetHeader = 5
)

// A Greeting is what a server says before anything is encrypted. Its text is printable.
type Greeting struct {
	Preamble string // text before the version line
	Version  string
	Offered  ssh.Algorithms
}

// splitGreeting returns the text before the version line, that line, and the packets after it.
func splitGreeting(head []byte) (preamble, version, packets []byte) {
	rest := head
	for len(rest) > 0 && !bytes.HasPrefix(rest, []byte("SSH-")) {
		_, rest, _ = bytes.Cut(rest, []byte("\n"))
	}

	version, packets, _ = bytes.Cut(rest, []byte("\n"))
	return head[:len(head)-len(rest)], version, packets
}

func parseGreeting(head []byte) Greeting {
	preamble, version, packet := splitGreeting(head)
	return Greeting{
		Preamble: text.Printable(string(preamble[:min(len(preamble), maxPreamble)])),
		Version:  text.Printable(string(version[:min(len(version), maxVersion)])),
		Offered:  parseKexInit(packet),
	}
}

// parseKexInit reads the lists of RFC 4253, section 7.1.
func parseKexInit(packet []byte) ssh.Algorithms {
	if len(packet) <= packetHeader || binary.BigEndian.Uint32(packet) >= maxGreeting {
		return ssh.Algorithms{}
	}

	var kexInit struct {
		Cookie                 [16]byte `sshtype:"20"`
		KeyExchanges, HostKeys []string
		CiphersIn, CiphersOut  []string
		MACsIn, MACsOut        []string
		Rest                   []byte `ssh:"rest"`
	}
	if err := ssh.Unmarshal(packet[packetHeader:], &kexInit); err != nil {
		return ssh.Algorithms{}
	}

	return ssh.Algorithms{
		KeyExchanges: AlgorithmNames(kexInit.KeyExchanges),
		HostKeys:     AlgorithmNames(kexInit.HostKeys),
		Ciphers:      AlgorithmNames(kexInit.CiphersOut),
		MACs:         AlgorithmNames(kexInit.MACsOut),
	}
}

// AlgorithmNames returns a server's list without the flags that travel in it, and
// without names that hold control characters.
func AlgorithmNames(list []string) []string {
	names := []string{}
	for _, name := range list {
		isFlag := name == "ext-info-s" || name == "kex-strict-s-v00@openssh.com"
		if !isFlag && name == text.Printable(name) {
			names = append(names, name)
		}
	}

	return names
}

// findHostProof looks for the reply that ends a key exchange. In every exchange it holds
// the host's key, the server's share and the signature.
func findHostProof(packets []byte) (key, signature []byte) {
	const lengthSize = 4
	for len(packets) > packetHeader {
		length := uint64(binary.BigEndian.Uint32(packets))
		padding := uint64(packets[lengthSize])
		if length > uint64(len(packets)-lengthSize) || padding+1 >= length {
			break
		}

		payload := packets[packetHeader : lengthSize+length-padding]
		packets = packets[lengthSize+length:]

		var reply struct {
			Key              []byte `sshtype:"31|33"`
			Share, Signature []byte
		}
		if ssh.Unmarshal(payload, &reply) == nil {
			return reply.Key, reply.Signature
		}
	}

	return nil, nil
}
