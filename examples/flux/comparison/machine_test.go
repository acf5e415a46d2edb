package comparison

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/git"
	"github.com/fluxcd/pkg/git/gogit"
	"github.com/fluxcd/pkg/git/repository"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/latchkey/latchkey/examples/flux"
)

// A cloneJob is run in a process of its own, since Go reads proxy variables and the
// system's certificates only once.
type cloneJob struct {
	URL        string
	Auth       *git.AuthOptions
	Fallback   bool
	Submodules bool
	env        []string
}

func runCloneJob(t *testing.T, encoded string) {
	var job cloneJob
	check(t, json.Unmarshal([]byte(encoded), &job))

	ourOptions, theirOptions := []flux.Option{}, []gogit.ClientOption{gogit.WithDiskStorage()}
	if job.Fallback {
		ourOptions = append(ourOptions, flux.WithFallbackToDefaultKnownHosts())
		theirOptions = append(theirOptions, gogit.WithFallbackToDefaultKnownHosts())
	}

	cfg := config{CheckoutStrategy: strategy{Branch: "main"}, RecurseSubmodules: job.Submodules}
	for _, c := range []repository.Client{must(flux.NewClient(t.TempDir(), job.Auth, ourOptions...)), must(gogit.NewClient(t.TempDir(), job.Auth, theirOptions...))} {
		_, err := c.Clone(t.Context(), job.URL, cfg)
		fmt.Printf("cloned: %t\n%v\n", err == nil, err)
	}
}

func listen(t *testing.T, network, addr string, serve func(net.Conn)) string {
	listener := must(net.Listen(network, addr))
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()

	return listener.Addr().String()
}

func relay(client net.Conn, target string) {
	server := must(net.Dial("tcp", target))
	defer server.Close()
	go func() { _, _ = io.Copy(server, client); server.Close() }()
	_, _ = io.Copy(client, server)
}

// socksTo is a SOCKS5 proxy that leads every host name to target.
func socksTo(t *testing.T, target string) string {
	return "socks5://" + listen(t, "tcp", "127.0.0.1:0", func(conn net.Conn) {
		read := func(n byte) []byte {
			data := make([]byte, n)
			_, _ = io.ReadFull(conn, data)
			return data
		}
		read(read(2)[1]) // the methods
		_, _ = conn.Write([]byte{5, 0})
		if addressType := read(4)[3]; addressType != 3 {
			return
		}
		read(read(1)[0] + 2) // the name and the port
		_, _ = conn.Write([]byte{5, 0, 0, 1, 0, 0, 0, 0, 0, 0})
		relay(conn, target)
	})
}

// proxyTo is an HTTP proxy that leads every host to the HTTPS server at base.
func proxyTo(t *testing.T, base *url.URL, ca []byte) string {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	plain := &httputil.ReverseProxy{
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}},
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(base)
			r.Out.SetBasicAuth("me", "secret")
		},
	}

	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			plain.ServeHTTP(w, r)
			return
		}
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
		relay(conn, base.Host)
	}))
	t.Cleanup(s.Close)

	return s.URL
}

func TestWhatFluxTakesFromTheMachine(t *testing.T) {
	if job := os.Getenv("CLONE_JOB"); job != "" {
		runCloneJob(t, job)
		return
	}
	t.Parallel()
	root := t.TempDir()
	overSSH, overHTTPS := serveSSH(t, root), serveHTTPS(t, root)
	module := overSSH.create(t, "r").commit("1", "a")
	sshAddr := must(url.Parse(overSSH.base)).Host
	_, hostKey, _ := strings.Cut(string(overSSH.auth.KnownHosts), " ")

	// The same server at another address is a second host.
	secondAddr := listen(t, "tcp", "127.0.0.1:0", func(conn net.Conn) { relay(conn, sshAddr) })
	parent := overSSH.create(t, "parent")
	parent.git("update-index", "--add", "--cacheinfo", "160000,"+module+",module")
	parent.commit("[submodule \"module\"]\n\tpath = module\n\turl = ssh://git@"+secondAddr+root+"/r\n", ".gitmodules")

	keyring := agent.NewKeyring()
	check(t, keyring.Add(agent.AddedKey{PrivateKey: must(ssh.ParseRawPrivateKey(overSSH.auth.Identity))}))
	socketDir := must(os.MkdirTemp("", "agent")) // a test's own path may be too long for a socket
	t.Cleanup(func() { os.RemoveAll(socketDir) })
	socket := listen(t, "unix", filepath.Join(socketDir, "s"), func(conn net.Conn) { _ = agent.ServeAgent(keyring, conn) })

	home := folder{tb: t, dir: t.TempDir()}
	home.write(".ssh/known_hosts", string(overSSH.auth.KnownHosts))
	home.write("ca.pem", string(overHTTPS.auth.CAFile))
	desktop := []string{"HOME=" + home.dir, "SSH_AUTH_SOCK=" + socket}

	knowing := func(knownHosts string) *git.AuthOptions {
		auth := overSSH.auth
		auth.KnownHosts = []byte(knownHosts)
		return &auth
	}
	withOtherCA := overHTTPS.auth
	withOtherCA.CAFile = newCertificate().pem
	httpProxy := proxyTo(t, must(url.Parse(overHTTPS.base)), overHTTPS.auth.CAFile)
	deadProxy := "socks5://" + listen(t, "tcp", "127.0.0.1:0", func(net.Conn) {})
	agentOnly := &git.AuthOptions{Transport: git.SSH, Username: "git"}
	sshURL := overSSH.base + "r"

	for name, tc := range map[string]struct {
		cloneJob
		works bool
	}{
		"ALL_PROXY":                   {cloneJob{URL: "ssh://git@git.invalid" + root + "/r", Auth: knowing("git.invalid " + hostKey), env: []string{"ALL_PROXY=" + socksTo(t, sshAddr)}}, true},
		"ALL_PROXY is down":           {cloneJob{URL: sshURL, Auth: &overSSH.auth, env: []string{"all_proxy=" + deadProxy}}, false},
		"NO_PROXY":                    {cloneJob{URL: sshURL, Auth: &overSSH.auth, env: []string{"ALL_PROXY=" + deadProxy, "NO_PROXY=127.0.0.0/8"}}, true},
		"HTTP_PROXY":                  {cloneJob{URL: "http://git.invalid/r", Auth: &git.AuthOptions{Transport: git.HTTP}, env: []string{"HTTP_PROXY=" + httpProxy}}, true},
		"HTTPS_PROXY":                 {cloneJob{URL: "https://git.invalid/r", Auth: &overHTTPS.auth, env: []string{"HTTPS_PROXY=" + httpProxy}}, true},
		"CAFile adds to the system's": {cloneJob{URL: overHTTPS.base + "r", Auth: &withOtherCA, env: []string{"SSL_CERT_FILE=" + home.dir + "/ca.pem"}}, true},
		"neither has the CA":          {cloneJob{URL: overHTTPS.base + "r", Auth: &withOtherCA}, false},
		"ssh-agent":                   {cloneJob{URL: sshURL, Auth: agentOnly, Fallback: true, env: desktop}, true},
		"ssh-agent, unasked":          {cloneJob{URL: sshURL, Auth: agentOnly, env: desktop}, false},
		"no AuthOptions":              {cloneJob{URL: sshURL, env: desktop}, false},
		"the default known_hosts":     {cloneJob{URL: sshURL, Auth: knowing(""), env: desktop}, true},
		"Username over the URL's":     {cloneJob{URL: strings.Replace(sshURL, "git@", "other@", 1), Auth: &overSSH.auth}, true},
		"host:port":                   {cloneJob{URL: sshURL, Auth: knowing("# a comment\nother," + sshAddr + " " + hostKey)}, true},
		"a submodule on a known host": {cloneJob{URL: overSSH.base + "parent", Submodules: true, Auth: knowing(sshAddr + "," + secondAddr + " " + hostKey)}, true},
		"a submodule on another host": {cloneJob{URL: overSSH.base + "parent", Submodules: true, Auth: &overSSH.auth}, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			child := exec.Command(os.Args[0], "-test.run=^TestWhatFluxTakesFromTheMachine$")
			child.Env = append([]string{"HOME=" + t.TempDir(), "CLONE_JOB=" + string(must(json.Marshal(tc.cloneJob)))}, tc.env...)
			out, err := child.CombinedOutput()
			if err != nil || strings.Count(string(out), fmt.Sprint("cloned: ", tc.works)) != 2 {
				t.Errorf("want ours and Flux's to work: %t; got %v:\n%s", tc.works, err, out)
			}
		})
	}
}
