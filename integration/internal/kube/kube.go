// Package kube runs a real etcd and kube-apiserver on loopback, with OpenShift's
// MachineConfigs, pools and operator settings, and kubectl against them. No
// operator runs, so nothing renders a pool or sets its status.
package kube

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	_ "embed"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/latchkey/latchkey/integration/internal/ports"
)

//go:embed crds.yaml
var crds []byte

// A Server is a running API server.
type Server struct {
	URL        string
	Kubeconfig string       // the path of a file for kubectl
	Client     *http.Client // trusts the server, and logs in as its administrator
	// Token is the administrator's. So is Certificate, which is also the server's and its own authority.
	Token            string
	Certificate, Key []byte // PEM

	dir       string
	processes []*process
}

type process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// Start is Launch for one test, which stops the server when it ends.
func Start(t testing.TB) *Server {
	t.Helper()
	s, err := Launch()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Stop)
	return s
}

// Launch starts a server, for TestMain. The caller stops it.
func Launch() (*Server, error) {
	dir, err := os.MkdirTemp("", "latchkey-kube-")
	if err != nil {
		return nil, err
	}
	s := &Server{dir: dir, Kubeconfig: filepath.Join(dir, "kubeconfig")}
	if err := s.launch(); err != nil {
		s.Stop()
		return nil, fmt.Errorf("starting kube-apiserver (run integration/install, and source integration/env): %w", err)
	}
	return s, nil
}

func (s *Server) launch() error {
	var port [3]string
	for i := range port {
		var err error
		if port[i], err = ports.Reserve(); err != nil {
			return err
		}
	}
	s.URL = "https://127.0.0.1:" + port[0]
	if err := s.writeCredentials(); err != nil {
		return err
	}
	etcd, peer := "http://127.0.0.1:"+port[1], "http://127.0.0.1:"+port[2]
	if err := s.start("etcd", "--data-dir", s.path("etcd"), "--unsafe-no-fsync", "--log-level", "warn",
		"--listen-client-urls", etcd, "--advertise-client-urls", etcd, "--listen-peer-urls", peer,
		"--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer); err != nil {
		return err
	}
	key := s.path("key.pem")
	if err := s.start("kube-apiserver", "--etcd-servers", etcd, "--bind-address", "127.0.0.1", "--advertise-address", "127.0.0.1",
		"--secure-port", port[0], "--endpoint-reconciler-type", "none", "--service-cluster-ip-range", "127.0.1.0/24",
		"--tls-cert-file", s.path("cert.pem"), "--tls-private-key-file", key, "--cert-dir", s.dir,
		"--client-ca-file", s.path("cert.pem"), "--token-auth-file", s.path("tokens.csv"), "--authorization-mode", "RBAC", "--anonymous-auth=false",
		"--service-account-issuer", s.URL, "--service-account-key-file", key, "--service-account-signing-key-file", key); err != nil {
		return err
	}
	if err := s.await("/readyz"); err != nil {
		return err
	}
	if _, err := s.Kubectl(crds, "create", "-f", "-"); err != nil {
		return err
	}
	const group = "machineconfiguration.openshift.io"
	for _, resource := range []string{
		group + "/v1/machineconfigs", group + "/v1/machineconfigpools", group + "/v1/machineosconfigs", "operator.openshift.io/v1/machineconfigurations",
	} {
		if err := s.await("/apis/" + resource); err != nil {
			return err
		}
	}
	// kubectl validates against this, which appears a moment later.
	return s.await("/openapi/v3/apis/" + group + "/v1")
}

func (s *Server) path(name string) string { return filepath.Join(s.dir, name) }

func (s *Server) writeCredentials() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(48 * time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName, template.Subject.Organization = "latchkey tests", []string{"system:masters"}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	keyDER, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return err
	}
	cert, token := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), rand.Text()
	s.Token, s.Certificate, s.Key = token, cert, pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER})
	for name, content := range map[string][]byte{
		"cert.pem":   cert,
		"key.pem":    s.Key,
		"tokens.csv": []byte(token + ",admin,1,system:masters\n"),
		"kubeconfig": fmt.Appendf(nil, `apiVersion: v1
kind: Config
current-context: test
clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: test, user: {token: %q}}]
contexts: [{name: test, context: {cluster: test, user: test}}]
`, s.URL, s.path("cert.pem"), token),
	} {
		if err := os.WriteFile(s.path(name), content, 0o600); err != nil {
			return err
		}
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(cert)
	s.Client = &http.Client{Transport: bearer{&http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}, token}}
	return nil
}

type bearer struct {
	*http.Transport
	token string
}

func (b bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+b.token)
	return b.Transport.RoundTrip(r)
}

func (s *Server) start(program string, args ...string) error {
	p := &process{cmd: exec.Command(program, args...), log: s.path(program + ".log"), exited: make(chan struct{})}
	log, err := os.Create(p.log)
	if err != nil {
		return err
	}
	defer log.Close()
	p.cmd.Stdout, p.cmd.Stderr = log, log
	// A test that panics or times out runs no clean-up.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := p.cmd.Start(); err != nil {
		return err
	}
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()
	s.processes = append(s.processes, p)
	return nil
}

func (p *process) tail() []byte {
	log, _ := os.ReadFile(p.log)
	return log[max(0, len(log)-2000):]
}

func (s *Server) await(path string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.URL+path, nil)
	if err != nil {
		return err
	}
	for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
		for _, p := range s.processes {
			select {
			case <-p.exited:
				return fmt.Errorf("%s exited:\n%s", p.cmd.Path, p.tail())
			default:
			}
		}
		if reply, err := s.Client.Do(request); err == nil {
			reply.Body.Close()
			if reply.StatusCode == http.StatusOK {
				return nil
			}
		}
	}
	return fmt.Errorf("%s did not come up:\n%s", path, s.processes[1].tail())
}

// Kubectl runs kubectl with stdin, which may be nil, and returns what it prints.
// On failure the error holds its complaint.
func (s *Server) Kubectl(stdin []byte, args ...string) ([]byte, error) {
	cmd := exec.Command("kubectl", slices.Concat([]string{"--kubeconfig", s.Kubeconfig, "--cache-dir", s.path("cache"), "--request-timeout", "2m"}, args)...)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = bytes.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		return out, fmt.Errorf("kubectl %v: %w: %s", args, err, &stderr)
	}
	return out, nil
}

// Stop ends both processes and removes their files.
func (s *Server) Stop() {
	if s.Client != nil {
		s.Client.CloseIdleConnections()
	}
	for _, p := range slices.Backward(s.processes) {
		_ = p.cmd.Process.Kill() // their data is thrown away
		<-p.exited
	}
	_ = os.RemoveAll(s.dir)
}
