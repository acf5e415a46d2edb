// Package sshd runs real SSH servers on loopback. It needs root: each server
// gets its own mount and process namespaces, with private accounts, so that the
// machine's users stay untouched and nothing outlives the test.
package sshd

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/latchkey/latchkey/integration/internal/ports"
)

// A Flavor is a server program.
type Flavor string

// The servers. OpenSSH9 is Debian's and the default; OpenSSH10 is conda-forge's.
const (
	OpenSSH9  Flavor = "openssh9"
	OpenSSH10 Flavor = "openssh10"
	Dropbear  Flavor = "dropbear"
	ProFTPD   Flavor = "proftpd" // SFTP only
)

// The accounts beside root. Both have the same UID as GID.
const (
	User     = "deploy" // may use sudo without a password
	UserID   = 61000
	Guest    = "guest" // may not
	GuestID  = 61001
	accounts = "root " + User + " " + Guest
)

// Options describe a server.
type Options struct {
	Flavor Flavor
	// Authorized is the authorized_keys of every account.
	Authorized string
	// HostKeys are ssh-keygen types. The default is rsa, ecdsa and ed25519.
	HostKeys []string
	// Config lines come first in sshd_config, where they win, and Match lines
	// last. For dropbear, Config holds arguments.
	Config, Match []string
	NoSFTP        bool
	// Shell is the login shell of every account. Under OpenSSH, bash is also sh, as
	// on RHEL, and busybox is sh and every utility, as on Alpine.
	Shell string
	// Sudoers replaces the line that lets User use sudo without a password.
	Sudoers string
	// Doas, if set, is doas.conf, and hides sudo.
	Doas string
	// Prepare, if set, runs once the host keys exist. It returns more Config lines.
	Prepare func(*Server) []string
}

// A Server runs until its test ends.
type Server struct {
	Addr, Port string
	Dir        string
	Password   string // of every account
	KnownHosts string // a line for each host key

	tb      testing.TB
	args    []string
	process *exec.Cmd
}

// Program returns the path of one of conda-forge's OpenSSH 10 programs.
func Program(tb testing.TB, name string) string {
	tb.Helper()
	if os.Getenv("LATCHKEY_TOOLS") == "" {
		tb.Fatal("LATCHKEY_TOOLS is not set; use integration/run, or source integration/env")
	}
	return filepath.Join(os.Getenv("LATCHKEY_TOOLS"), "openssh/bin", name)
}

// Run runs a program and returns its output. It fails the test if the program fails.
func Run(tb testing.TB, program string, args ...string) string {
	tb.Helper()
	out, err := exec.Command(program, args...).CombinedOutput()
	if err != nil {
		tb.Fatalf("%s %v: %v\n%s", program, args, err, out)
	}
	return string(out)
}

// Start starts a server and waits until it listens.
func Start(tb testing.TB, o Options) *Server {
	tb.Helper()
	dir, err := os.MkdirTemp("", "sshd") // TempDir's parent would shut out the ordinary users
	check(tb, err)
	s := &Server{Dir: dir, Password: rand.Text(), tb: tb}
	tb.Cleanup(func() {
		s.Stop()
		check(tb, os.RemoveAll(dir))
	})
	check(tb, os.Chmod(dir, 0o755))
	s.Port, err = ports.Reserve()
	check(tb, err)
	s.Addr = "127.0.0.1:" + s.Port

	s.writeAccounts(o)
	if o.HostKeys == nil {
		o.HostKeys = []string{"rsa", "ecdsa", "ed25519"}
	}

	for _, kind := range o.HostKeys {
		bits := map[string]string{"rsa": "2048", "ecdsa": "256", "ed25519": "256"}[kind]
		Run(tb, "ssh-keygen", "-q", "-t", kind, "-b", bits, "-N", "", "-C", "", "-f", s.HostKeyFile(kind))
		s.KnownHosts += s.KnownHost(kind)
	}

	if o.Prepare != nil {
		o.Config = append(o.Prepare(s), o.Config...)
	}

	switch o.Flavor {
	case Dropbear:
		s.configureDropbear(o)
	case ProFTPD:
		s.configureProFTPD(o)
	default:
		s.configureOpenSSH(o)
	}

	s.Boot()
	return s
}

func (s *Server) writeAccounts(o Options) {
	shell := s.installShell(o.Shell)
	hash := strings.TrimSpace(Run(s.tb, "openssl", "passwd", "-6", s.Password))
	passwd := "sshd:x:61100:61100::/run/sshd:/usr/sbin/nologin\n"
	group := "tty:x:5:\n"
	shadow := ""
	for i, name := range strings.Fields(accounts) {
		id := []int{0, UserID, GuestID}[i]
		passwd += fmt.Sprintf("%s:x:%d:%d::%s:%s\n", name, id, id, s.Home(name), shell)
		group += fmt.Sprintf("%s:x:%d:\n", name, id)
		shadow += name + ":" + hash + ":19000:0:99999:7:::\n"
		s.write(name+"/.ssh/authorized_keys", o.Authorized+"\n", 0o600)
		Run(s.tb, "chown", "-R", fmt.Sprintf("%d:%d", id, id), s.Home(name))
	}

	s.write("etc/passwd", passwd, 0o644)
	s.write("etc/group", group, 0o644)
	s.write("etc/shadow", shadow, 0o600)
	s.write("etc/sudoers", "Defaults !fqdn, lecture_status_dir=/run/lectured, secure_path="+s.path()+"\n"+cmp.Or(o.Sudoers, User+" ALL=(ALL) NOPASSWD: ALL")+"\n", 0o440)

	// Without authsucc, a success does not reset the count.
	faillock := "pam_faillock.so nodelay dir=" + filepath.Join(s.Dir, "faillock")
	s.write("etc/pam.d/sudo", "auth requisite "+faillock+" preauth\nauth sufficient pam_unix.so nodelay\nauth [default=die] "+faillock+" authfail\n"+
		"account required pam_unix.so\npassword required pam_unix.so\nsession required pam_permit.so\n", 0o644)
	if o.Doas != "" {
		s.write("doas/doas.conf", o.Doas+"\n", 0o400)
	}

	s.write("etc/pam.d/other", "auth required pam_unix.so nodelay\naccount required pam_unix.so\nsession required pam_permit.so\n", 0o644)
}

func (s *Server) configureOpenSSH(o Options) {
	program := "/usr/sbin/sshd"
	lines := append([]string{}, o.Config...)
	lines = append(lines, "ListenAddress "+s.Addr, "PidFile none", "LogLevel DEBUG2", "StrictModes no",
		"PermitRootLogin yes", "PasswordAuthentication no", "KbdInteractiveAuthentication no", "PermitOpen 127.0.0.1:* localhost:*")
	if o.Flavor == OpenSSH10 {
		program = Program(s.tb, "sshd")
		if !strings.Contains(strings.Join(o.Config, "\n"), "PerSourcePenalties") {
			lines = append(lines, "PerSourcePenalties no")
		}
	}

	if o.Shell != "" {
		lines = append(lines, "SetEnv PATH="+s.path())
	}
	if !o.NoSFTP {
		lines = append(lines, "Subsystem sftp internal-sftp")
	}

	for _, kind := range o.HostKeys {
		lines = append(lines, "HostKey "+s.HostKeyFile(kind))
	}

	s.write("sshd_config", strings.Join(append(lines, o.Match...), "\n")+"\n", 0o644)
	s.args = []string{program, "-D", "-f", filepath.Join(s.Dir, "sshd_config"), "-E", filepath.Join(s.Dir, "log")}
}

func (s *Server) configureDropbear(o Options) {
	s.args = append([]string{"/usr/sbin/dropbear", "-F", "-E", "-p", s.Addr, "-P", "/run/dropbear.pid"}, o.Config...)
	for _, kind := range o.HostKeys {
		Run(s.tb, "dropbearconvert", "openssh", "dropbear", s.HostKeyFile(kind), s.HostKeyFile(kind)+".db")
		s.args = append(s.args, "-r", s.HostKeyFile(kind)+".db")
	}

	if o.NoSFTP {
		s.write("no-sftp", "", 0o644)
	}
}

const enter = `set -e; dir=$1; shift
if [ -e "$dir/doas" ]; then
	mount -t overlay -o "lowerdir=$dir/doas:/etc" none /etc
	mount --bind /dev/null /usr/bin/sudo
fi
for f in passwd group shadow sudoers pam.d; do mount --bind "$dir/etc/$f" /etc/$f; done
mount -t tmpfs -o mode=755 none /run; mkdir /run/sshd
[ ! -e "$dir/no-sftp" ] || mount --bind "$dir/no-sftp" /usr/lib/openssh/sftp-server
exec "$@"`

// Boot starts a stopped server again, on the same port and with the same keys.
func (s *Server) Boot() {
	s.tb.Helper()
	log, err := os.OpenFile(filepath.Join(s.Dir, "log"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	check(s.tb, err)
	defer log.Close()

	before := len(s.Log())
	s.process = exec.Command("unshare", append([]string{"--mount", "--pid", "--mount-proc", "--kill-child", "sh", "-c", enter, "sh", s.Dir}, s.args...)...)
	s.process.Stderr = log
	s.process.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(s.tb, s.process.Start())

	// A probe would count against PerSourcePenalties, so read the log instead.
	s.await(before, "Server listening on", "Not backgrounding", "standalone mode STARTUP")
}

// Stop ends the server with all its connections and commands, as a reboot does.
func (s *Server) Stop() {
	if s.process == nil {
		return
	}

	// Once the namespace's first process is reaped, all the others are gone too.
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", s.process.Process.Pid))
	pid := s.process.Process.Pid
	_, _ = fmt.Sscan(string(children), &pid)
	_ = syscall.Kill(pid, syscall.SIGKILL)
	_ = s.process.Wait() // killed
	s.process = nil
}

// Log returns what the server has logged, at DEBUG2 for OpenSSH.
func (s *Server) Log() string {
	log, _ := os.ReadFile(filepath.Join(s.Dir, "log"))
	return string(log)
}

// AwaitLog fails the test unless the log comes to hold text.
func (s *Server) AwaitLog(text string) {
	s.tb.Helper()
	s.await(0, text)
}

func (s *Server) await(from int, anyOf ...string) {
	s.tb.Helper()
	for start := time.Now(); time.Since(start) < 30*time.Second; time.Sleep(10 * time.Millisecond) {
		for _, text := range anyOf {
			if strings.Contains(s.Log()[from:], text) {
				return
			}
		}
	}

	s.tb.Fatalf("the server never logged %q:\n%s", anyOf, s.Log())
}

// Home returns an account's home folder, which has the same path for the test.
func (s *Server) Home(user string) string { return filepath.Join(s.Dir, user) }

// HostKeyFile returns the path of a private host key; add .pub for the public one.
func (s *Server) HostKeyFile(kind string) string { return filepath.Join(s.Dir, "host_"+kind) }

// KnownHost returns the known_hosts line, with its newline, of one host key.
func (s *Server) KnownHost(kind string) string {
	public, err := os.ReadFile(s.HostKeyFile(kind) + ".pub")
	check(s.tb, err)
	return "[127.0.0.1]:" + s.Port + " " + strings.TrimSpace(string(public)) + "\n"
}

func (s *Server) write(name, content string, mode os.FileMode) {
	path := filepath.Join(s.Dir, name)
	check(s.tb, os.MkdirAll(filepath.Dir(path), 0o755))
	check(s.tb, os.WriteFile(path, []byte(content), mode))
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
