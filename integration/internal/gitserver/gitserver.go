// Package gitserver serves real git on loopback: through git-shell behind real
// OpenSSH, and through git http-backend behind TLS.
package gitserver

import (
	"encoding/pem"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/storage"
	"github.com/go-git/go-git/v5/storage/filesystem"

	"github.com/latchkey/latchkey/integration/internal/sshd"
	"github.com/latchkey/latchkey/internal/testing/gittest"
)

// A Root is a folder of bare repositories. Over SSH, log in as root and ask for
// a repository's absolute path.
type Root string

// New returns an empty Root that lasts as long as the test.
func New(tb testing.TB) Root { return Root(tb.TempDir()) }

// Path returns where a repository is. An absolute name is its own path.
func (r Root) Path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(string(r), name)
}

// Create makes an empty repository on main that checks the objects it is sent.
func (r Root) Create(tb testing.TB, name string) *gittest.Repo {
	tb.Helper()
	Git(tb, string(r), "init", "-q", "--bare", "--template=", "-b", "main", r.Path(name))
	Git(tb, r.Path(name), "config", "receive.fsckObjects", "true")
	return gittest.OpenRepo(func() storage.Storer {
		return filesystem.NewStorage(osfs.New(r.Path(name)), cache.NewObjectLRUDefault())
	})
}

// Command returns a git command that ignores the machine's settings.
func Command(dir string, args ...string) *exec.Cmd {
	cmd := exec.Command("git", args...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0",
		"GIT_AUTHOR_NAME=Test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=Test", "GIT_COMMITTER_EMAIL=test@example.com")
	return cmd
}

// Git runs git in dir and returns all that it printed. It fails the test if git fails.
func Git(tb testing.TB, dir string, args ...string) string {
	tb.Helper()
	out, err := Command(dir, args...).CombinedOutput()
	if err != nil {
		tb.Fatalf("git %v: %v\n%s", args, err, out)
	}
	return strings.TrimRight(string(out), "\n")
}

// Version0 is the sshd setting that keeps git to version 0 of its protocol, as a stock sshd does.
const Version0 = "SetEnv GIT_PROTOCOL=version=0"

// SSH starts an OpenSSH that runs nothing but git-shell.
func SSH(tb testing.TB, o sshd.Options) *sshd.Server {
	tb.Helper()
	o.Config = append(o.Config, `ForceCommand exec git-shell -c "$SSH_ORIGINAL_COMMAND"`, "MaxStartups 200", "AcceptEnv GIT_PROTOCOL")
	return sshd.Start(tb, o)
}

// HTTPS serves the repositories to one user, and returns its URL and certificate.
func (r Root) HTTPS(tb testing.TB, user, password string) (url string, caBundle []byte) {
	tb.Helper()
	backend := &cgi.Handler{
		Path: filepath.Join(Git(tb, string(r), "--exec-path"), "git-http-backend"),
		Env:  []string{"GIT_PROJECT_ROOT=" + string(r), "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=" + user},
	}
	s := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if u, p, _ := request.BasicAuth(); u != user || p != password {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			http.Error(w, "wrong password", http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, request)
	}))
	tb.Cleanup(s.Close)
	return s.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw})
}
