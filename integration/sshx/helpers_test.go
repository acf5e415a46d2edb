package sshx_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/integration/internal/sshd"
	"github.com/latchkey/latchkey/sshx"
)

var flavors = []sshd.Flavor{sshd.OpenSSH9, sshd.OpenSSH10, sshd.Dropbear}

var rsaKeyFile = sync.OnceValue(func() []byte {
	_, file, err := sshx.GenerateKey(sshx.RSA)
	if err != nil {
		panic(err)
	}
	return file
})

func rsaKey() *sshx.Signer { return must(sshx.ParseSigner(rsaKeyFile(), nil)) }

func newKey(t sshx.KeyType) *sshx.Signer {
	signer, _, err := sshx.GenerateKey(t)
	return must(signer, err)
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

func bounded(tb testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(tb.Context(), 90*time.Second)
	tb.Cleanup(cancel)
	return ctx
}

// start authorizes rsaKey beside whatever o does.
func start(tb testing.TB, o sshd.Options) *sshd.Server {
	tb.Helper()
	o.Authorized += "\n" + rsaKey().AuthorizedKey()
	return sshd.Start(tb, o)
}

func known(text string) *sshx.KnownHosts { return must(sshx.ParseKnownHosts([]byte(text))) }

func config(s *sshd.Server, user string) sshx.Config {
	return sshx.Config{User: user, Signers: []ssh.Signer{rsaKey()}, KnownHosts: known(s.KnownHosts)}
}

func dial(tb testing.TB, addr string, c sshx.Config) *sshx.Client {
	tb.Helper()
	client, err := sshx.Dial(bounded(tb), addr, c)
	check(tb, err)
	tb.Cleanup(func() { client.Close() })
	return client
}

func output(tb testing.TB, c *sshx.Client, line string) string {
	tb.Helper()
	out, err := c.Output(bounded(tb), line)
	check(tb, err)
	return strings.TrimSpace(string(out))
}

func mention(tb testing.TB, err error, words ...string) {
	tb.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			tb.Errorf("error = %v, want it to mention %q", err, word)
		}
	}
}

// keygen makes a key with ssh-keygen and returns its path.
func keygen(tb testing.TB, args ...string) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "key")
	sshd.Run(tb, "ssh-keygen", append([]string{"-q", "-N", "", "-f", path}, args...)...)
	return path
}

func read(path string) string { return string(must(os.ReadFile(path))) }

func saved(tb testing.TB, content string) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "file")
	check(tb, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func eventually(tb testing.TB, what string, ok func() bool) {
	tb.Helper()
	for start := time.Now(); !ok(); time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > 30*time.Second {
			tb.Fatalf("never happened: %s", what)
		}
	}
}

// everywhere runs a test on each server, as root and as an ordinary user.
func everywhere(t *testing.T, o sshd.Options, test func(t *testing.T, f sshd.Flavor, s *sshd.Server, user string)) {
	for _, flavor := range flavors {
		for _, user := range []string{"root", sshd.User} {
			t.Run(string(flavor)+"/"+user, func(t *testing.T) {
				t.Parallel()
				o := o
				o.Flavor = flavor
				test(t, flavor, start(t, o), user)
			})
		}
	}
}
