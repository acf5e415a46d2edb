package sshx_test

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/testing/sshtest"
	"github.com/latchkey/latchkey/sshx"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func fixture(name string) string { return string(must(os.ReadFile("testdata/keys/" + name))) }

// raw is a signer as x/crypto makes it, willing to use SHA-1.
func raw(name string) ssh.AlgorithmSigner {
	return must(ssh.ParsePrivateKey([]byte(fixture(name)))).(ssh.AlgorithmSigner)
}

func restricted(s ssh.AlgorithmSigner, algorithms ...string) ssh.Signer {
	return must(ssh.NewSignerWithAlgorithms(s, algorithms))
}

func certify(key ssh.PublicKey, ca ssh.Signer, kind uint32, principal string, edit ...func(*ssh.Certificate)) *ssh.Certificate {
	cert := &ssh.Certificate{Key: key, CertType: kind, ValidPrincipals: []string{principal}, ValidBefore: ssh.CertTimeInfinity}
	for _, e := range edit {
		e(cert)
	}
	return must(cert, cert.SignCert(rand.Reader, ca))
}

func known(text string) *sshx.KnownHosts { return must(sshx.ParseKnownHosts([]byte(text))) }

// serve starts a stand-in that admits the rsa key, and returns a Config for it.
func serve(tb testing.TB, o sshtest.Options) (*sshtest.Server, sshx.Config) {
	tb.Helper()
	if o.HostKeys == nil {
		o.HostKeys = []ssh.Signer{raw("ed25519")}
	}
	o.Authorized = append(o.Authorized, raw("rsa").PublicKey())
	if o.Exec == nil {
		o.Exec = func(s *sshtest.Session) int {
			_, _ = io.WriteString(s.Stdout, s.Command)
			return 0
		}
	}
	s := must(sshtest.Start(o))
	tb.Cleanup(s.Close)
	return s, sshx.Config{User: "core", Signers: []ssh.Signer{raw("rsa")}, KnownHosts: known(string(s.KnownHosts()))}
}

func dial(t *testing.T, addr string, c sshx.Config) *sshx.Client {
	t.Helper()
	client, err := sshx.Dial(t.Context(), addr, c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	return client
}

// try dials, and returns only how it went.
func try(ctx context.Context, addr string, c sshx.Config) error {
	client, err := sshx.Dial(ctx, addr, c)
	if err == nil {
		client.Close()
	}
	return err
}

func wantError(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) {
		t.Errorf("error = %v, want %v %q", err, kind, words)
		return
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("error = %v, want it to mention %q", err, word)
		}
	}
}

// listen handles each connection, and at the test's end waits for the handlers,
// so one that reads to the end shows that the client closed its connection.
func listen(t *testing.T, network, addr string, handle func(net.Conn)) string {
	listener := must(net.Listen(network, addr))
	var running sync.WaitGroup
	t.Cleanup(func() {
		listener.Close()
		running.Wait()
	})
	running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() {
				defer conn.Close()
				handle(conn)
			})
		}
	})
	return listener.Addr().String()
}

func listenTCP(t *testing.T, handle func(net.Conn)) string {
	return listen(t, "tcp", "127.0.0.1:0", handle)
}

func stall(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }

func soon(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}

// to routes every address to one server.
func to(addr string) sshx.DialFunc {
	return func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, addr)
	}
}

func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}
