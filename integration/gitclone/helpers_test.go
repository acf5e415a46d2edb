package gitclone_test

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/go-git/go-git/v5/plumbing/object"
	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/integration/internal/gitserver"
	"github.com/latchkey/latchkey/integration/internal/sshd"
	"github.com/latchkey/latchkey/sshx"
)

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
	ctx, cancel := context.WithTimeout(tb.Context(), 2*time.Minute)
	tb.Cleanup(cancel)
	return ctx
}

var keyFile = sync.OnceValue(func() []byte {
	_, file, err := sshx.GenerateKey(sshx.RSA)
	return must(file, err)
})

// key is unpinned, so it would sign with SHA-1 if asked.
func key() ssh.Signer { return must(ssh.ParsePrivateKey(keyFile())) }

func saved(tb testing.TB, content string) string {
	path := filepath.Join(tb.TempDir(), "file")
	check(tb, os.WriteFile(path, []byte(content), 0o600))
	return path
}

type server struct {
	*sshd.Server
	root   gitserver.Root
	config gitclone.Config
}

func start(tb testing.TB, o sshd.Options) server {
	o.Authorized = string(ssh.MarshalAuthorizedKey(key().PublicKey()))
	s := server{Server: gitserver.SSH(tb, o), root: gitserver.New(tb)}
	s.config.SSH = sshx.Config{Signers: []ssh.Signer{key()}, KnownHosts: must(sshx.ParseKnownHosts([]byte(s.KnownHosts)))}
	return s
}

func (s server) url(name string) string { return "ssh://root@" + s.Addr + string(s.root) + "/" + name }

// sshCommand returns the setting with which the git program logs in.
func sshCommand(tb testing.TB, knownHosts string) string {
	return "core.sshCommand=ssh -F /dev/null -o BatchMode=yes -o IdentitiesOnly=yes -o KexAlgorithms=curve25519-sha256 -i " +
		saved(tb, string(keyFile())) + " -o UserKnownHostsFile=" + saved(tb, knownHosts)
}

func open(tb testing.TB, url string, c gitclone.Config) *gitclone.Remote {
	remote := must(gitclone.Open(url, c))
	tb.Cleanup(func() { remote.Close() })
	return remote
}

func write(path, content string) gitclone.Change {
	return gitclone.Change{
		Branch: "main", Message: "Write " + path, Write: map[string][]byte{path: []byte(content)},
		Author: object.Signature{Name: "Test", Email: "test@example.com"},
	}
}

func fsck(tb testing.TB, dir string) {
	tb.Helper()
	if out := gitserver.Git(tb, dir, "fsck", "--strict", "--no-dangling", "--no-progress"); out != "" {
		tb.Errorf("git fsck: %s", out)
	}
}
