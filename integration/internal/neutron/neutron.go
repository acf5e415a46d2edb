// Package neutron runs Debian's Neutron API on loopback, with Keystone and
// MariaDB if asked. It has no data plane, so no packet ever meets a rule.
package neutron

import (
	"bufio"
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/latchkey/latchkey/integration/internal/ports"
)

//go:embed neutron-up.sh
var script string

// Options picks the mode. The zero value is the quickest to start: SQLite, and
// no logins, with every caller an administrator.
type Options struct {
	// Keystone adds real logins: the clouds "admin", and the members "alice"
	// and "bob", each in a project of that name.
	Keystone bool
	// Workers above 0 runs that many API processes on MariaDB. SQLite serves one
	// request at a time, which hides every race.
	Workers int
	// PageLimit caps the pages of a list.
	PageLimit int
}

// Password is every user's password.
const Password = "test"

// A Server is a running Neutron.
type Server struct {
	URL        string // Neutron's root, without /v2.0/
	AuthURL    string // Keystone's /v3, or empty
	CloudsFile string // the path of its clouds.yaml

	dir    string
	script *exec.Cmd
}

// Start runs a server until the test ends.
func Start(tb testing.TB, o Options) *Server {
	tb.Helper()
	s, err := Launch(o)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		s.logErrors(tb)
		s.Close()
	})
	return s
}

// Launch is Start for TestMain. The caller has to call Close.
func Launch(o Options) (*Server, error) {
	port, err := ports.Reserve()
	keystonePort, keystoneErr := ports.Reserve()
	if err := errors.Join(err, keystoneErr); err != nil {
		return nil, err
	}
	// A test's own folder can be too long a path for MariaDB's socket.
	dir, err := os.MkdirTemp("", "neutron")
	if err != nil {
		return nil, err
	}
	s := &Server{URL: "http://127.0.0.1:" + port, CloudsFile: filepath.Join(dir, "clouds.yaml"), dir: dir}
	s.script = exec.Command("bash", "-c", script, "neutron-up", dir, port)
	s.script.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "LANG=C.UTF-8"}
	if o.Keystone {
		s.AuthURL = "http://127.0.0.1:" + keystonePort + "/v3"
		s.script.Env = append(s.script.Env, "KEYSTONE="+keystonePort)
	}
	if o.Workers > 0 {
		s.script.Env = append(s.script.Env, "DB=mariadb", "WORKERS="+strconv.Itoa(o.Workers))
	}
	if o.PageLimit > 0 {
		s.script.Env = append(s.script.Env, "PAGE_LIMIT="+strconv.Itoa(o.PageLimit))
	}
	// The servers stop even if the test binary is killed or times out.
	s.script.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	var stderr bytes.Buffer
	s.script.Stderr = &stderr
	stdout, err := s.script.StdoutPipe()
	if err == nil {
		err = s.script.Start()
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "neutron-up: ready") {
			return s, nil
		}
	}
	s.Close()
	return nil, fmt.Errorf("neutron did not start (integration/install installs it):\n%s", &stderr)
}

// Close stops the servers and removes their files.
func (s *Server) Close() {
	_ = s.script.Process.Signal(syscall.SIGTERM) // it may have ended by itself
	_ = s.script.Wait()                          // its status says only how it ended
	os.RemoveAll(s.dir)
}

var loggedError = regexp.MustCompile(`(?m)^.*\w(Error|Exception): .*$`)

// logErrors shows a failed test the servers' last exceptions, before their logs are removed.
func (s *Server) logErrors(tb testing.TB) {
	if !tb.Failed() {
		return
	}
	for _, name := range []string{"keystone.log", "neutron.log"} {
		log, _ := os.ReadFile(filepath.Join(s.dir, name)) // not every mode has both
		found := loggedError.FindAll(log, -1)
		for _, line := range found[max(0, len(found)-5):] {
			tb.Logf("%s: %.300s", name, line)
		}
	}
}

var loggedWrite = regexp.MustCompile(`"((?:POST|PUT|DELETE) /v2\.0/\S*) HTTP/`)

// Writes returns every write in Neutron's log so far, refused ones too, each
// like "POST /v2.0/security-groups". Compare its length before and after.
func (s *Server) Writes(tb testing.TB) []string {
	tb.Helper()
	// Neutron logs a request after answering it, so wait for a later one to show.
	mark := fmt.Sprintf("mark%d", rand.Uint64())
	reply, err := http.Get(s.URL + "/?mark=" + mark)
	if err != nil {
		tb.Fatal(err)
	}
	reply.Body.Close()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		time.Sleep(50 * time.Millisecond)
		log, err := os.ReadFile(filepath.Join(s.dir, "neutron.log"))
		if err != nil {
			tb.Fatal(err)
		}
		if bytes.Contains(log, []byte(mark)) {
			var writes []string
			for _, m := range loggedWrite.FindAllSubmatch(log, -1) {
				writes = append(writes, string(m[1]))
			}
			return writes
		}
	}
	tb.Fatal("Neutron does not log its requests")
	return nil
}
