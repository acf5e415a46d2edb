package comparison

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"math/big"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fluxcd/pkg/git"

	"github.com/latchkey/latchkey/sshx/sshxtest"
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

// The dates are fixed so that two repositories that are built alike have the same hashes.
var gitEnv = []string{
	"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1",
	"GIT_AUTHOR_NAME=Zoë", "GIT_AUTHOR_EMAIL=zoe@example.com", "GIT_AUTHOR_DATE=1700000000 +0530",
	"GIT_COMMITTER_NAME=Al", "GIT_COMMITTER_EMAIL=al@example.com", "GIT_COMMITTER_DATE=1700000100 -0800",
}

// A folder is a repository or a clone.
type folder struct {
	tb  testing.TB
	dir string
	env []string
}

func (f folder) command(args ...string) *exec.Cmd {
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Env = f.dir, slices.Concat(gitEnv, f.env)
	return cmd
}

func (f folder) git(args ...string) string {
	f.tb.Helper()
	out, err := f.command(args...).CombinedOutput()
	if err != nil {
		f.tb.Fatalf("git %v: %v\n%s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (f folder) write(path, content string) {
	path = filepath.Join(f.dir, path)
	check(f.tb, os.MkdirAll(filepath.Dir(path), 0o755))
	check(f.tb, os.WriteFile(path, []byte(content), 0o644))
}

// commit writes content to each path.
func (f folder) commit(content string, paths ...string) string {
	for _, path := range paths {
		f.write(path, content)
	}
	f.git(append([]string{"add", "--"}, paths...)...)
	f.git("commit", "-qm", "Write "+content+"\n\nWith a body.")
	return f.git("rev-parse", "HEAD")
}

// A server is git over one transport.
type server struct {
	root, base string
	auth       git.AuthOptions
}

// create makes a repository with a worktree, which pushes leave as it is.
func (s server) create(tb testing.TB, name string) folder {
	folder{tb: tb, dir: s.root}.git("init", "-q", "--template=", "-b", "main", name)
	f := folder{tb: tb, dir: filepath.Join(s.root, name)}
	f.write(".git/config", "[receive]\ndenyCurrentBranch = ignore\nadvertisePushOptions\nfsckObjects\n[core]\nbare = false\n")
	return f
}

func serveSSH(tb testing.TB, root string) server {
	s := must(sshxtest.Start(sshxtest.Options{User: "git", Run: func(ctx context.Context, c *sshxtest.Command) int {
		cmd := exec.CommandContext(ctx, "git-shell", "-c", c.Line)
		cmd.Env, cmd.Stdout, cmd.Stderr = gitEnv, c.Stdout, c.Stderr
		// Run would wait for the client to close its input, also after git has failed.
		stdin := must(cmd.StdinPipe())
		go func() {
			_, _ = io.Copy(stdin, c.Stdin)
			stdin.Close()
		}()
		_ = cmd.Run()
		return cmd.ProcessState.ExitCode()
	}}))
	tb.Cleanup(s.Close)
	return server{root, "ssh://git@" + s.Addr + root + "/", git.AuthOptions{Transport: git.SSH, Username: "git", Identity: s.PrivateKey(), KnownHosts: s.KnownHosts()}}
}

func serveHTTPS(tb testing.TB, root string) server {
	backend := &cgi.Handler{
		Path: filepath.Join(folder{tb: tb, dir: root}.git("--exec-path"), "git-http-backend"),
		Env:  append([]string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=me"}, gitEnv...), Stderr: io.Discard,
	}
	s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch user, password, _ := r.BasicAuth(); {
		case user == "stranger":
			http.Error(w, "not yours", http.StatusForbidden)
		case user == "me" && password == "secret", user == "token" && password == "", r.Header.Get("Authorization") == "Bearer token":
			// CGI takes no body in chunks.
			body := string(must(io.ReadAll(r.Body)))
			r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(strings.NewReader(body)), int64(len(body)), nil
			backend.ServeHTTP(w, r)
		default:
			http.Error(w, "wrong password", http.StatusUnauthorized)
		}
	}))
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	certificate := newCertificate()
	s.TLS = &tls.Config{Certificates: []tls.Certificate{certificate.Certificate}}
	s.StartTLS()
	tb.Cleanup(s.Close)
	return server{root, s.URL + "/", git.AuthOptions{Transport: git.HTTPS, Username: "me", Password: "secret", CAFile: certificate.pem}}
}

type certificate struct {
	tls.Certificate
	pem []byte
}

// newCertificate signs itself. Its host name can be reached only through a test's proxy.
func newCertificate() certificate {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
		DNSNames: []string{"git.invalid"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))

	return certificate{tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})}
}
