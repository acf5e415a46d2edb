// Package gitea runs a real Gitea on loopback, over HTTP and with its built-in SSH
// server. It needs root, to run Gitea as the user nobody.
package gitea

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/latchkey/latchkey/integration/internal/ports"
	"github.com/latchkey/latchkey/integration/internal/sshd"
)

// The one account, which owns every repository. Over SSH its name is git.
const (
	User     = "al"
	Password = "test-password"
	nobody   = 65534
)

// A Server runs until its test ends.
type Server struct {
	URL        string // http://127.0.0.1:PORT
	SSHAddr    string // 127.0.0.1:PORT
	KnownHosts string // a line for its one host key, which is RSA

	dir string
}

// Programs returns the folder of conda-forge's gitea and git.
func Programs(tb testing.TB) string {
	tb.Helper()
	if os.Getenv("LATCHKEY_TOOLS") == "" {
		tb.Fatal("LATCHKEY_TOOLS is not set; use integration/run, or source integration/env")
	}
	return filepath.Join(os.Getenv("LATCHKEY_TOOLS"), "git/bin")
}

// Update checks, avatars and mirrors would each call other hosts.
const settings = `RUN_USER = nobody
WORK_PATH = %[1]s
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %[2]s
ROOT_URL = http://127.0.0.1:%[2]s/
LOCAL_ROOT_URL = http://127.0.0.1:%[2]s/
OFFLINE_MODE = true
LFS_START_SERVER = true
START_SSH_SERVER = true
SSH_LISTEN_HOST = 127.0.0.1
SSH_PORT = %[3]s
SSH_SERVER_HOST_KEYS = %[1]s/host_key
BUILTIN_SSH_SERVER_USER = git
SSH_CREATE_AUTHORIZED_KEYS_FILE = false
[ssh.minimum_key_sizes]
RSA = 2047
[repository]
ROOT = %[1]s/repositories
[database]
DB_TYPE = sqlite3
SQLITE_TIMEOUT = 60000
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1000$32
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[actions]
ENABLED = false
[mirror]
ENABLED = false
[log]
LEVEL = warn
`

// Start starts a server and waits until it answers, which takes some seconds.
func Start(tb testing.TB) *Server {
	tb.Helper()
	dir, err := os.MkdirTemp("", "gitea") // TempDir's parent would shut out the user nobody
	check(tb, err)
	tb.Cleanup(func() { check(tb, os.RemoveAll(dir)) })
	httpPort, err := ports.Reserve()
	check(tb, err)
	sshPort, err := ports.Reserve()
	check(tb, err)
	s := &Server{URL: "http://127.0.0.1:" + httpPort, SSHAddr: "127.0.0.1:" + sshPort, dir: dir}

	check(tb, os.WriteFile(filepath.Join(dir, "app.ini"), fmt.Appendf(nil, settings, dir, httpPort, sshPort), 0o600))
	sshd.Run(tb, "ssh-keygen", "-q", "-t", "rsa", "-b", "2048", "-N", "", "-C", "", "-f", filepath.Join(dir, "host_key"))
	public, err := os.ReadFile(filepath.Join(dir, "host_key.pub"))
	check(tb, err)
	s.KnownHosts = fmt.Sprintf("[127.0.0.1]:%s %s", sshPort, public)
	check(tb, giveAway(dir))

	for _, args := range [][]string{
		{"migrate"},
		{"admin", "user", "create", "--username", User, "--password", Password, "--email", "al@example.org", "--must-change-password=false"},
	} {
		if out, err := s.command(tb, args...).CombinedOutput(); err != nil {
			tb.Fatalf("gitea %v: %v\n%s", args, err, out)
		}
	}
	s.serve(tb)
	return s
}

// command runs gitea in a process namespace, so that no git or hook outlives it.
func (s *Server) command(tb testing.TB, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(Programs(tb), "gitea"), append([]string{"-c", filepath.Join(s.dir, "app.ini")}, args...)...)
	cmd.Dir = s.dir
	cmd.Env = []string{"USER=nobody", "HOME=" + s.dir, "PATH=" + Programs(tb) + ":/usr/bin:/bin"}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Credential: &syscall.Credential{Uid: nobody, Gid: nobody}, Cloneflags: syscall.CLONE_NEWPID, Pdeathsig: syscall.SIGKILL,
	}
	return cmd
}

func (s *Server) serve(tb testing.TB) {
	tb.Helper()
	log, err := os.Create(filepath.Join(s.dir, "output"))
	check(tb, err)
	defer log.Close()
	web := s.command(tb, "web")
	web.Stdout, web.Stderr = log, log
	check(tb, web.Start())
	tb.Cleanup(func() {
		_ = web.Process.Kill()
		_ = web.Wait() // killed
	})
	for start := time.Now(); time.Since(start) < 2*time.Minute; time.Sleep(100 * time.Millisecond) {
		if s.call(http.MethodGet, "/version", nil, nil) == nil {
			return
		}
	}
	tb.Fatalf("Gitea never answered:\n%s", s.Log())
}

// Log returns the server's warnings and errors.
func (s *Server) Log() string {
	log, _ := os.ReadFile(filepath.Join(s.dir, "output"))
	return string(log)
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
