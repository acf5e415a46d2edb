package gitclone_test

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-git/go-git/v5/plumbing/object"
	"go.uber.org/goleak"
	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/internal/testing/gittest"
	"github.com/latchkey/latchkey/sshx"
)

func TestMain(m *testing.M) {
	// Fuzzing leaves a signal handler running.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/signal.NotifyContext.func1"))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func newKey() ssh.Signer {
	signer, _, err := sshx.GenerateKey(sshx.Ed25519)
	return must(signer, err)
}

var (
	userKey, hostKey = newKey(), newKey()
	// rsaKey is unpinned, so it would sign with SHA-1 if asked.
	rsaKey = sync.OnceValue(func() ssh.Signer { return must(ssh.NewSignerFromKey(must(rsa.GenerateKey(rand.Reader, 2048)))) })
)

// A server has the repository "r", with one commit on main.
type server struct {
	*gittest.Server
	repo   *gittest.Repo
	url    string
	config gitclone.Config
}

func newServer(o gittest.Options) server {
	if o.HostKeys == nil {
		o.HostKeys = []ssh.Signer{hostKey}
	}
	o.Authorized = append(o.Authorized, userKey.PublicKey())
	s := server{Server: must(gittest.Start(o))}
	s.repo, s.url = s.Create("r"), s.URL("r")
	s.repo.Write("main", "README", "hello\n")
	s.config.SSH = sshx.Config{Signers: []ssh.Signer{userKey}, KnownHosts: must(sshx.ParseKnownHosts(s.KnownHosts()))}
	return s
}

func start(tb testing.TB, o gittest.Options) server {
	s := newServer(o)
	tb.Cleanup(s.Close)
	return s
}

func (s server) open(tb testing.TB) *gitclone.Remote { return open(tb, s.url, s.config) }

func open(tb testing.TB, url string, c gitclone.Config) *gitclone.Remote {
	tb.Helper()
	remote, err := gitclone.Open(url, c)
	check(tb, err)
	tb.Cleanup(func() { remote.Close() })
	return remote
}

// serveTLS returns a server's URL, and the Config that trusts it.
func serveTLS(tb testing.TB, handler http.Handler, prepare ...func(*httptest.Server)) (string, gitclone.Config) {
	s := httptest.NewUnstartedServer(handler)
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	for _, f := range prepare {
		f(s)
	}
	s.StartTLS()
	tb.Cleanup(s.Close)
	return s.URL, gitclone.Config{HTTP: gitclone.HTTPConfig{CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw})}}
}

func bounded(tb testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(tb.Context(), time.Minute)
	tb.Cleanup(cancel)
	return ctx
}

func write(path, content string) gitclone.Change {
	return gitclone.Change{
		Branch: "main", Message: "Write " + path, Write: map[string][]byte{path: []byte(content)},
		Author: object.Signature{Name: "Test", Email: "test@example.com"},
	}
}

func secret(s string) func() (string, error) { return func() (string, error) { return s, nil } }

// wantError takes a nil want for any error.
func wantError(tb testing.TB, err, want error, words ...string) {
	tb.Helper()
	if err == nil || want != nil && !errors.Is(err, want) {
		tb.Fatalf("error = %v, want %v %q", err, want, words)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			tb.Errorf("error = %v, want it to mention %q", err, word)
		}
	}
}

func eventually(tb testing.TB, what string, ok func() bool) {
	tb.Helper()
	for start := time.Now(); !ok(); time.Sleep(2 * time.Millisecond) {
		if time.Since(start) > 30*time.Second {
			tb.Fatalf("never happened: %s", what)
		}
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }
