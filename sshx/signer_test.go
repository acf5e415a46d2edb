package sshx_test

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/latchkey/latchkey/internal/testing/savedforms"
	"github.com/latchkey/latchkey/internal/testing/sshtest"
	"github.com/latchkey/latchkey/sshx"
)

// hidden exposes Sign alone, which for RSA is SHA-1.
type hidden struct{ ssh.Signer }

// deaf signs with SHA-1 whatever it is asked for, and may lie about it.
type deaf struct {
	ssh.Signer
	lies bool
}

func (d deaf) SignWithAlgorithm(rand io.Reader, data []byte, algorithm string) (*ssh.Signature, error) {
	signature, err := d.Sign(rand, data)
	if d.lies {
		signature.Format = algorithm
	}
	return signature, err
}

func TestPinnedSignersGiveSHA2FromPlainSign(t *testing.T) {
	cert := certify(raw("rsa").PublicKey(), raw("ed25519"), ssh.UserCert, "core")
	for _, tc := range []struct {
		signer ssh.Signer
		want   string
	}{
		{raw("rsa"), "rsa-sha2-512"},
		{restricted(raw("rsa"), "ssh-rsa", "rsa-sha2-256"), "rsa-sha2-256"},
		{must(ssh.NewCertSigner(cert, raw("rsa"))), "rsa-sha2-512"},
		{hidden{raw("ed25519")}, "ssh-ed25519"},
	} {
		pinned := must(sshx.Pin(tc.signer))
		signature := must(pinned.Sign(rand.Reader, []byte("data")))
		if signature.Format != tc.want || pinned.Algorithms()[0] != tc.want || pinned.PublicKey().Verify([]byte("data"), signature) != nil {
			t.Errorf("%v signed with %s, want a valid %s", pinned, signature.Format, tc.want)
		}
		_, err := pinned.SignWithAlgorithm(rand.Reader, nil, "ssh-rsa")
		wantError(t, err, sshx.ErrSHA1Only)
		_, err = pinned.SignWithAlgorithm(rand.Reader, nil, "ecdsa-sha2-nistp256")
		wantError(t, err, nil, "cannot sign")
	}
}

func TestSHA1SignersAreRefusedByName(t *testing.T) {
	name := ssh.FingerprintSHA256(raw("rsa").PublicKey())
	oldCert := certify(raw("rsa").PublicKey(), restricted(raw("rsa"), "ssh-rsa"), ssh.UserCert, "core")
	s, c := serve(t, sshtest.Options{})
	for _, signer := range []ssh.Signer{hidden{raw("rsa")}, restricted(raw("rsa"), "ssh-rsa"), must(ssh.NewCertSigner(oldCert, raw("rsa")))} {
		_, err := sshx.Pin(signer)
		wantError(t, err, sshx.ErrSHA1Only, name)
		c.Signers = []ssh.Signer{signer}
		_, err = c.ClientConfig(s.Addr)
		wantError(t, err, sshx.ErrSHA1Only, name)
		c.Signers = append(c.Signers, raw("ecdsa"))
		wantError(t, try(t.Context(), s.Addr, c), sshx.ErrAuth, name, ssh.FingerprintSHA256(raw("ecdsa").PublicKey()))
	}
	c.Signers = []ssh.Signer{deaf{Signer: raw("rsa")}}
	wantError(t, try(t.Context(), s.Addr, c), sshx.ErrSHA1Only, name)
	_, err := must(sshx.Pin(deaf{raw("rsa"), true})).Sign(rand.Reader, nil)
	wantError(t, err, nil, "valid rsa-sha2-512")
	if logins := s.Logins(); len(logins) > 0 {
		t.Errorf("the server saw %v", logins)
	}
	for _, nothing := range []ssh.Signer{nil, (*sshx.Signer)(nil), &sshx.Signer{}} {
		_, err := sshx.Pin(nothing)
		wantError(t, err, nil, "nil")
	}
}

func TestWithCertificate(t *testing.T) {
	signer := must(sshx.Pin(raw("rsa")))
	line := func(key string, kind uint32) string {
		return string(ssh.MarshalAuthorizedKey(certify(raw(key).PublicKey(), raw("ed25519"), kind, "core")))
	}
	good := line("rsa", ssh.UserCert)
	for form, data := range savedforms.Of(good) {
		if got, err := signer.WithCertificate(data); err != nil || string(ssh.MarshalAuthorizedKey(got.PublicKey())) != good {
			t.Errorf("%s: %v", form, err)
		}
	}
	for input, want := range map[string]string{
		line("ecdsa", ssh.UserCert): "is for key", line("rsa", ssh.HostCert): "host certificate",
		fixture("rsa.pub"): "plain public key", fixture("rsa"): "private key", "": "expected",
	} {
		_, err := signer.WithCertificate([]byte(input))
		wantError(t, err, nil, want)
	}
}

func agentSocket(t *testing.T, handle func(net.Conn)) string {
	dir := must(os.MkdirTemp("", "")) // TempDir can pass the limit on a socket's path
	t.Cleanup(func() { os.RemoveAll(dir) })
	return listen(t, "unix", filepath.Join(dir, "a"), handle)
}

func serveAgent(t *testing.T, a agent.Agent) string {
	return agentSocket(t, func(conn net.Conn) { _ = agent.ServeAgent(a, conn) })
}

func keyring(names ...string) agent.ExtendedAgent {
	ring := agent.NewKeyring()
	for _, name := range names {
		must(0, ring.Add(agent.AddedKey{PrivateKey: must(ssh.ParseRawPrivateKey([]byte(fixture(name))))}))
	}
	return ring.(agent.ExtendedAgent)
}

func TestAgentSigners(t *testing.T) {
	socket := serveAgent(t, keyring("ecdsa", "rsa"))
	for only, refused := range map[string]int{"": 1, fixture("rsa.pub"): 0, ssh.FingerprintSHA256(raw("rsa").PublicKey()): 0} {
		s, c := serve(t, sshtest.Options{})
		// The agent's copy of a file key must not spend a second try.
		c.Signers = must(sshx.AgentSigners(t.Context(), socket, only))
		c.Signers = append([]ssh.Signer{raw("ecdsa")}[:refused], c.Signers...)
		must(dial(t, s.Addr, c).Output(t.Context(), "true"))
		if s.Refused() != refused || s.Logins()[0].UserAlgorithm != "rsa-sha2-512" {
			t.Errorf("the server refused %d and saw %v", s.Refused(), s.Logins())
		}
	}
	for _, tc := range [][3]string{
		{"", "", "SSH_AUTH_SOCK"}, {socket + "x", "", "agent"}, {socket, fixture("ed25519.pub"), "none of the agent's 2"},
		{socket, fixture("rsa"), "private key"}, {serveAgent(t, keyring()), "", "no identities"},
		{agentSocket(t, func(net.Conn) {}), "", "agent"},
	} {
		_, err := sshx.AgentSigners(t.Context(), tc[0], tc[1])
		wantError(t, err, nil, tc[2])
	}
	_, err := sshx.AgentSigners(soon(t), agentSocket(t, stall), "")
	wantError(t, err, context.DeadlineExceeded)
}

type flaglessAgent struct{ agent.Agent }

func TestAgentThatIgnoresFlagsGivesWayToTheNextKey(t *testing.T) {
	s, c := serve(t, sshtest.Options{Authorized: []ssh.PublicKey{raw("ecdsa").PublicKey()}})
	c.Signers = must(sshx.AgentSigners(t.Context(), serveAgent(t, flaglessAgent{keyring("rsa")}), ""))
	wantError(t, try(t.Context(), s.Addr, c), sshx.ErrSHA1Only, "agent")
	c.Signers = append(c.Signers, raw("ecdsa"))
	if got := dial(t, s.Addr, c).Negotiated().Login.Algorithm; got != "ecdsa-sha2-nistp384" {
		t.Errorf("logged in with %s", got)
	}
}

func TestCancellationEndsALoginThatWaitsOnTheCaller(t *testing.T) {
	s, c := serve(t, sshtest.Options{Configure: func(sc *ssh.ServerConfig) {
		sc.PasswordCallback = func(ssh.ConnMetadata, []byte) (*ssh.Permissions, error) { return nil, errors.New("no") }
	}})
	ctx, cancel := context.WithCancel(t.Context())
	c.Signers, c.Password = nil, func() (string, error) {
		cancel()
		<-t.Context().Done()
		return "", nil
	}
	wantError(t, try(ctx, s.Addr, c), context.Canceled, "authentication")
}
