package transport

import (
	"net"
	"slices"
	"strings"
	"testing"
)

var sampleGreeting = "hello\r\nSSH-2.0-x\r\n\x00\x00\x00\x40\x04\x14" + strings.Repeat("c", 16) + strings.Repeat("\x00\x00\x00\x0ca,ext-info-s", 6)

func TestGreeting(t *testing.T) {
	g := parseGreeting([]byte(sampleGreeting))
	if g.Preamble != "hello" || g.Version != "SSH-2.0-x" || !slices.Equal(g.Offered.KeyExchanges, []string{"a"}) {
		t.Errorf("got %+v", g)
	}
}

func FuzzGreeting(f *testing.F) {
	f.Add([]byte(sampleGreeting))
	f.Fuzz(func(t *testing.T, head []byte) {
		g := parseGreeting(head)
		if key, signature := findHostProof(head); len(key)+len(signature) > len(head) {
			t.Errorf("a proof of %d and %d bytes", len(key), len(signature))
		}

		shown := g.Preamble + g.Version + strings.Join(g.Offered.HostKeys, "")
		if strings.ContainsAny(shown, "\x1b\r\x00") {
			t.Errorf("control characters in %q", shown)
		}
	})
}

func TestOnlyThePeerMakesAConnectionFail(t *testing.T) {
	for _, closedByUs := range []bool{false, true} {
		near, far := net.Pipe()
		conn := Watch(near)
		if closedByUs {
			conn.Close()
		}
		far.Close()

		_, err := conn.Write([]byte("x"))
		if err == nil || conn.Failed() == closedByUs {
			t.Errorf("closed by us %t: Failed = %t after %v", closedByUs, conn.Failed(), err)
		}
	}
}
