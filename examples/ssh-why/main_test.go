package main

import (
	"errors"
	"os"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/testing/sshtest"
	"github.com/latchkey/latchkey/sshx"
)

func TestRun(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	key, keyFile, err := sshx.GenerateKey(sshx.Ed25519)
	check(err)
	start := func(o sshtest.Options) *sshtest.Server {
		o.HostKeys = []ssh.Signer{key}
		s, err := sshtest.Start(o)
		check(err)
		t.Cleanup(s.Close)
		return s
	}
	open := start(sshtest.Options{Authorized: []ssh.PublicKey{key.PublicKey()}, Forward: true})
	closed := start(sshtest.Options{})
	old := start(sshtest.Options{Configure: func(c *ssh.ServerConfig) { c.KeyExchanges = []string{ssh.InsecureKeyExchangeDH14SHA1} }})
	t.Chdir(t.TempDir())
	t.Setenv("HOME", ".")
	t.Setenv("SSH_AUTH_SOCK", "")
	check(errors.Join(os.WriteFile("key", keyFile, 0o600), os.WriteFile("hosts", append(open.KnownHosts(), closed.KnownHosts()...), 0o600)))

	const login = "-i key -known-hosts hosts "
	for _, tc := range []struct {
		args           string
		status         int
		stdout, stderr string
	}{
		{"-h", 0, "", "usage:"},
		{"", 2, "", "usage:"},
		{closed.Addr, 0, "host key      " + key.String(), ""},
		{old.Addr, 1, "key exchange  diffie-hellman-group14-sha1\n", "SHA-1"},
		{login + "me@" + open.Addr, 0, "works with " + key.String(), ""},
		{login + "-J " + open.Addr + " me@" + closed.Addr, 1, "SSH-2.0-Go", "via " + open.Addr + " (SSH-2.0-Go): authentication"},
		{"-i key me@" + open.Addr, 1, "", "not in known_hosts"},
		{"-i hosts me@" + open.Addr, 1, "", "hosts: sshx: this is a public key"},
		{"me@" + open.Addr, 1, "", "SSH_AUTH_SOCK"},
		{open.Addr + " -i key", 2, "", "flags go before the host; move -i"},
		{"-v " + login + "me@" + open.Addr, 0, "works with", "server_offers.kex="},
		{"-known-hosts hosts me@" + open.Addr, 0, "works with " + key.String(), "skipped"},
	} {
		if tc.stderr == "skipped" {
			check(errors.Join(os.Mkdir(".ssh", 0o700), os.WriteFile(".ssh/id_rsa", []byte("junk"), 0o600), os.WriteFile(".ssh/id_ed25519", keyFile, 0o600)))
		}
		var stdout, stderr strings.Builder
		status := run(t.Context(), strings.Fields(tc.args), &stdout, &stderr)
		if status != tc.status || !strings.Contains(stdout.String(), tc.stdout) || !strings.Contains(stderr.String(), tc.stderr) {
			t.Errorf("%s: status %d\n%s%s", tc.args, status, &stdout, &stderr)
		}
	}
}
