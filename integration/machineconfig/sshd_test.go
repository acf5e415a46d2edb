package machineconfig_test

import (
	"crypto/ed25519"
	"crypto/sha256"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/integration/internal/sshd"
	"github.com/latchkey/latchkey/machineconfig"
)

// A line that we call usable counts as a pool's last key, so sshd must take it.
func TestKeyOptionsAgreeWithSSHD(t *testing.T) {
	t.Parallel()
	signers, lines, authorized := map[string]ssh.Signer{}, map[string]string{}, ""
	for _, options := range []string{
		"", "restrict,PTY", "pty,", "no-ptty", "from=127.0.0.1", `principals="a"`,
		`from="10.0.0.1,127.0.0.1"`, `from="127.0.0.1",from="127.0.0.1"`, `command="echo \"a\""`, `command="a",command="b"`,
		`environment="A=1",environment="B="`, `environment="A"`, `environment="=1"`, `environment="A-B=1"`,
		`permitopen="db:5432",permitopen="[::1]:*"`, `permitopen="db/80"`, `permitopen="db"`, `permitopen="*"`, `permitlisten="8080"`,
		`tunnel="0"`, `tunnel="any"`, `tunnel="tun0"`,
		`expiry-time="29990101"`, `expiry-time="29991231235959Z"`, `expiry-time="29993101"`, `expiry-time="299901012500"`,
	} {
		seed := sha256.Sum256([]byte(options))
		signers[options] = must(ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(seed[:])))
		lines[options] = strings.TrimSpace(options + " " + string(ssh.MarshalAuthorizedKey(signers[options].PublicKey())))
		authorized += lines[options] + "\n"
	}
	server := sshd.Start(t, sshd.Options{Authorized: authorized, HostKeys: []string{"ed25519"}})
	_, _, hostKey, _, _, err := ssh.ParseKnownHosts([]byte(server.KnownHosts))
	if err != nil {
		t.Fatal(err)
	}
	for options, line := range lines {
		client, loginErr := ssh.Dial("tcp", server.Addr, &ssh.ClientConfig{
			User: sshd.User, Auth: []ssh.AuthMethod{ssh.PublicKeys(signers[options])},
			HostKeyCallback: ssh.FixedHostKey(hostKey), Timeout: time.Minute,
		})
		if loginErr == nil {
			client.Close()
		}
		if _, err := machineconfig.SSHKeys(machineconfig.Worker, line); (err == nil) != (loginErr == nil) {
			t.Errorf("%s: we say %v, and sshd says %v", options, err, loginErr)
		}
	}
}
