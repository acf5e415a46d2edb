package ports_test

import (
	"errors"
	"net"
	"syscall"
	"testing"

	"github.com/latchkey/latchkey/integration/internal/ports"
)

func reserve(t *testing.T) string {
	t.Helper()
	port, err := ports.Reserve()
	if err != nil {
		t.Fatal(err)
	}
	return "127.0.0.1:" + port
}

// listen listens for a moment, and returns where.
func listen(t *testing.T, addr string) string {
	t.Helper()
	l, err := net.Listen("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	return l.Addr().String()
}

func TestAServerCanStartStopAndStartAgain(t *testing.T) {
	addr := reserve(t)
	for range 2 {
		if _, err := net.Dial("tcp", addr); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("with the server down: %v; want a refusal", err)
		}
		listen(t, addr)
	}
}

// Without the reservation, some of these listeners would get such a port.
func TestNoOtherSocketGetsThePort(t *testing.T) {
	reserved := map[string]bool{}
	for range 100 {
		reserved[listen(t, reserve(t))] = true
	}
	if len(reserved) != 100 {
		t.Errorf("100 reservations gave %d ports", len(reserved))
	}
	for range 2000 {
		if addr := listen(t, "127.0.0.1:0"); reserved[addr] {
			t.Fatalf("a listener was given %s", addr)
		}
	}
}
