// Package latency puts a simulated round trip in front of a loopback server.
package latency

import (
	"net"
	"sync"
	"testing"
	"time"
)

// Proxy forwards to addr, delaying each direction by half of roundTrip, with no
// loss and no cap on bandwidth. It returns the address to dial.
func Proxy(tb testing.TB, addr string, roundTrip time.Duration) string {
	tb.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}

	tb.Cleanup(func() { listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(client, addr, roundTrip)
		}
	}()

	return listener.Addr().String()
}

func relay(client net.Conn, addr string, roundTrip time.Duration) {
	defer client.Close()

	time.Sleep(roundTrip) // TCP's own handshake
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	defer server.Close()

	var both sync.WaitGroup
	both.Go(func() { delay(server.(*net.TCPConn), client, roundTrip/2) })
	both.Go(func() { delay(client.(*net.TCPConn), server, roundTrip/2) })
	both.Wait()
}

func delay(to *net.TCPConn, from net.Conn, by time.Duration) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	queue := make(chan chunk, 4096)
	go func() {
		defer close(queue)

		buf := make([]byte, 256<<10)
		for {
			n, err := from.Read(buf)
			if err != nil {
				return
			}
			queue <- chunk{append([]byte(nil), buf[:n]...), time.Now().Add(by)}
		}
	}()

	for c := range queue {
		time.Sleep(time.Until(c.due))
		if _, err := to.Write(c.data); err != nil {
			from.Close()
		}
	}

	_ = to.CloseWrite() // the other end may be gone already
}
