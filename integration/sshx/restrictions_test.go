package sshx_test

import (
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/latchkey/latchkey/integration/internal/sshd"
	"github.com/latchkey/latchkey/sshx/sshconfig"
)

// Each case is lines for ssh_config, and what ssh makes of them: the source address of the login, or nothing.
func TestRestrictionsHoldAsInSSH(t *testing.T) {
	t.Setenv("SSH_AUTH_SOCK", "")
	ca := keygen(t, "-t", "ed25519")
	s := start(t, sshd.Options{
		HostKeys: []string{"rsa", "ed25519"},
		Config:   []string{"KexAlgorithms curve25519-sha256", "Ciphers aes128-ctr,aes256-gcm@openssh.com", "MACs hmac-sha2-256", "MaxStartups 100"},
		Prepare: func(s *sshd.Server) []string {
			sshd.Run(t, "ssh-keygen", "-q", "-s", ca, "-h", "-I", "id", "-n", "127.0.0.1", s.HostKeyFile("ed25519")+".pub")
			return []string{"HostCertificate " + s.HostKeyFile("ed25519") + "-cert.pub"}
		},
	})
	hostKey, other := read(s.HostKeyFile("ed25519")+".pub"), read(keygen(t, "-t", "ed25519")+".pub")
	byCA := "UserKnownHostsFile " + saved(t, "@cert-authority * "+read(ca+".pub"))
	byName := "[localhost]:" + s.Port + " " + hostKey
	otherIP := "HostName localhost\nAddressFamily inet\nUserKnownHostsFile " + saved(t, byName+"[127.0.0.1]:"+s.Port+" "+other)
	rest := fmt.Sprintf("\nHost *\nHostName 127.0.0.1\nPort %s\nUser root\nIdentityFile %s\nUserKnownHostsFile %s\nBatchMode yes\nUpdateHostKeys no\n",
		s.Port, saved(t, string(rsaKeyFile())), saved(t, s.KnownHosts))

	const in, refused = "127.0.0.1", ""
	for _, tc := range [][2]string{
		{"", in},
		{"KexAlgorithms ecdh-sha2-nistp256", refused},
		{"KexAlgorithms sntrup761x25519-sha512@openssh.com", refused},
		{"Ciphers aes256-ctr", refused},
		{"Ciphers aes128-ctr\nMACs hmac-sha2-512", refused},
		{"Ciphers aes256-gcm@openssh.com\nMACs umac-128@openssh.com", in},
		{"HostKeyAlgorithms ecdsa-sha2-nistp256", refused},
		{"HostKeyAlgorithms rsa-sha2-256", in},
		{"HostKeyAlgorithms rsa-sha2-256\nRequiredRSASize 3072", refused},
		{"RequiredRSASize 3072", in},
		{"RequiredRSASize 4096", refused},
		{"PubkeyAcceptedAlgorithms ssh-ed25519", refused},
		{"PubkeyAcceptedAlgorithms rsa-sha2-256", in},
		{"PreferredAuthentications password", refused},
		{byCA, in},
		{byCA + "\nCASignatureAlgorithms rsa-sha2-512", refused},
		{"AddressFamily inet6", refused},
		{"BindAddress 127.0.0.7", "127.0.0.7"},
		{otherIP + "\nCheckHostIP yes", in}, // a loopback address is exempt
		{"HostKeyAlgorithms ssh-ed25519\nKnownHostsCommand /bin/echo @revoked * " + strings.TrimSpace(hostKey), refused},
		{"RevokedHostKeys " + saved(t, other) + " " + saved(t, other), in},
		{"RevokedHostKeys " + saved(t, other) + " " + saved(t, hostKey), refused},
		{"Match sessiontype exec\nBindAddress 127.0.0.8", "127.0.0.8"},
		{"Match sessiontype shell\nBindAddress 127.0.0.9", in},
	} {
		const line = `echo ${SSH_CONNECTION%% *}`
		o := sshconfig.Options{File: saved(t, tc[0]+rest), Program: sshd.Program(t, "ssh")}
		theirs, _ := exec.CommandContext(bounded(t), o.Program, "-F", o.File, "node", line).Output()
		ours, err := runByConfig(t, "node", o, line)
		if string(ours) != string(theirs) || strings.TrimSpace(string(ours)) != tc[1] {
			t.Errorf("%s: ssh gives %q, we give %q (%v), want %q", tc[0], theirs, ours, err, tc[1])
		}
	}

	for _, program := range []string{"/usr/bin/ssh", sshd.Program(t, "ssh")} {
		_, err := runByConfig(t, "node", sshconfig.Options{File: saved(t, "RemoteCommand tmux"+rest), Program: program}, "true")
		check(t, err)
	}
}

func TestAgentKeyThatIsBoundToAHost(t *testing.T) {
	key, socket := keygen(t, "-t", "ed25519"), t.TempDir()+"/agent"
	t.Setenv("SSH_AUTH_SOCK", socket)
	agent := exec.Command("ssh-agent", "-D", "-a", socket)
	check(t, agent.Start())
	t.Cleanup(func() { _ = agent.Process.Signal(syscall.SIGTERM); _ = agent.Wait() })

	allowed := sshd.Start(t, sshd.Options{HostKeys: oneKey, Authorized: read(key + ".pub")})
	other := sshd.Start(t, sshd.Options{HostKeys: oneKey, Authorized: read(key + ".pub")})
	eventually(t, "the agent takes the key", func() bool {
		return exec.Command("ssh-add", "-H", saved(t, "allowed "+read(allowed.HostKeyFile("ed25519")+".pub")), "-h", "allowed", key).Run() == nil
	})

	for s, want := range map[*sshd.Server]bool{allowed: true, other: false} {
		for _, exchange := range []string{"curve25519-sha256", "diffie-hellman-group-exchange-sha256"} {
			file := saved(t, fmt.Sprintf("HostName 127.0.0.1\nPort %s\nUser root\nIdentityFile none\nUserKnownHostsFile %s\nBatchMode yes\nKexAlgorithms %s\n", s.Port, saved(t, s.KnownHosts), exchange))
			theirErr := exec.Command("ssh", "-F", file, "node", "true").Run()
			_, err := runByConfig(t, "node", sshconfig.Options{File: file}, "true")
			if (err == nil) != want || (theirErr == nil) != want {
				t.Errorf("allowed %t, %s: ssh gives %v, we give %v", want, exchange, theirErr, err)
			}
		}
	}
}
