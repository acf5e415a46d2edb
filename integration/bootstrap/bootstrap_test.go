// Package bootstrap_test runs examples/bootstrap against real servers, and has
// their own tools confirm the result.
package bootstrap_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/integration/internal/kube"
	"github.com/latchkey/latchkey/integration/internal/neutron"
	"github.com/latchkey/latchkey/integration/internal/sshd"
)

const (
	serverID = "5f0c1a52-8c0e-4b53-9d0b-3f6a1e2b7c44"
	secret   = "correct horse: 'pâté' #1"
	config   = `
ssh: {key_file: id_rsa, known_hosts_file: known_hosts}
security_group: {cloud: alice, clouds_file: %q, name: admin-access, admin_networks: [192.0.2.0/24, "2001:DB8::/32"], server_id: %s}
host: {address: %q, user: deploy, bastion: {address: %q, user: guest}, key_dir: %q, sudo: true}
eyaml: {key_file: eyaml.pem, secret_name: "db::password", secret_file: secret, git_path: hieradata/common.eyaml}
machineconfig: {authorized_keys_file: id_rsa.pub, git_path: manifests/99-worker-ssh.yaml}
git: {url: "ssh://root@%s%s", branch: main, author_name: bootstrap, author_email: bootstrap@example.org}
`
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// prepare builds the program, and moves to a folder that has a user's key.
func prepare(t *testing.T) (program, publicKey string) {
	program = filepath.Join(t.TempDir(), "bootstrap")
	sshd.Run(t, "go", "build", "-C", "../..", "-o", program, "./examples/bootstrap")
	t.Chdir(t.TempDir())
	sshd.Run(t, "ssh-keygen", "-q", "-t", "rsa", "-N", "", "-C", "admin", "-f", "id_rsa")
	return program, strings.TrimSpace(string(must(os.ReadFile("id_rsa.pub"))))
}

func write(name, content string) { must(0, os.WriteFile(name, []byte(content), 0o600)) }

func TestBootstrap(t *testing.T) {
	program, publicKey := prepare(t)
	// Every server would take SHA-1, so only the client keeps it out.
	willing := sshd.Options{Authorized: publicKey, HostKeys: []string{"rsa"}, Config: []string{"PubkeyAcceptedAlgorithms +ssh-rsa", "HostKeyAlgorithms +ssh-rsa"}}
	bastion, gitHost := sshd.Start(t, willing), sshd.Start(t, willing)
	willing.Flavor = sshd.OpenSSH10
	host := sshd.Start(t, willing)
	cloud := neutron.Start(t, neutron.Options{Keystone: true})
	alice := cloud.Login(t, "alice")
	port := alice.AddServer(t, serverID, 1)[0]
	repo, keyDir := filepath.Join(gitHost.Dir, "cluster.git"), filepath.Join(host.Dir, "puppet/eyaml")
	git := func(args ...string) string {
		return sshd.Run(t, "git", append([]string{"--git-dir", repo}, args...)...)
	}
	git("init", "--bare", "--initial-branch", "main")

	sshd.Run(t, "openssl", "genrsa", "-out", "eyaml.pem", "2048")
	write("known_hosts", bastion.KnownHosts+host.KnownHosts+gitHost.KnownHosts)
	write("secret", secret+"\n")
	write("bootstrap.yaml", fmt.Sprintf(config, cloud.CloudsFile, serverID, host.Addr, bastion.Addr, keyDir, gitHost.Addr, repo))
	before := len(cloud.Writes(t))
	t.Log(sshd.Run(t, program, "bootstrap.yaml"))

	var ports struct {
		Port struct {
			Groups []string `json:"security_groups"`
		}
	}
	var groups struct {
		Groups []struct {
			ID    string
			Rules []struct {
				Direction, Protocol string
				Port                int    `json:"port_range_min"`
				From                string `json:"remote_ip_prefix"`
			} `json:"security_group_rules"`
		} `json:"security_groups"`
	}
	neutron.Send(t, alice.Network, "GET", "ports/"+port, nil, &ports)
	neutron.Send(t, alice.Network, "GET", "security-groups?name=admin-access", nil, &groups)
	if len(groups.Groups) != 1 || len(ports.Port.Groups) != 2 || !slices.Contains(ports.Port.Groups, groups.Groups[0].ID) {
		t.Fatalf("the port has %v, and the project %+v", ports.Port.Groups, groups)
	}
	for _, rule := range []string{"{ingress tcp 22 192.0.2.0/24}", "{ingress icmp 0 192.0.2.0/24}", "{ingress tcp 22 2001:db8::/32}", "{ingress ipv6-icmp 0 2001:db8::/32}"} {
		if got := fmt.Sprint(groups.Groups[0].Rules); !strings.Contains(got, rule) {
			t.Errorf("Neutron holds %s, without %s", got, rule)
		}
	}

	bastion.AwaitLog("target 127.0.0.1 port " + host.Port)
	for _, s := range []*sshd.Server{bastion, host, gitHost} {
		s.AwaitLog("attempting public key rsa-sha2-512")
		s.AwaitLog("host key algorithm: rsa-sha2-512")
		s.RequireNoSHA1()
	}

	private := filepath.Join(keyDir, "private_key.pkcs7.pem")
	uploaded := must(os.Stat(private))
	if uploaded.Mode() != 0o600 {
		t.Errorf("the key has mode %s", uploaded.Mode())
	}
	write("common.eyaml", git("show", "main:hieradata/common.eyaml"))
	decrypt := exec.Command("eyaml", "decrypt", "-f", "common.eyaml", "--pkcs7-private-key", private, "--pkcs7-public-key", filepath.Join(keyDir, "public_key.pkcs7.pem"))
	decrypt.Env = append(os.Environ(), "LC_ALL=C.UTF-8")
	if got := string(must(decrypt.Output())); got != "db::password: "+secret+"\n" {
		t.Errorf("eyaml decrypts %q", got)
	}

	if got := git("fsck", "--strict"); got != "" {
		t.Errorf("git fsck: %s", got)
	}
	api := kube.Start(t)
	must(api.Kubectl([]byte(git("show", "main:manifests/99-worker-ssh.yaml")), "apply", "--server-side", "-f", "-"))
	if got := must(api.Kubectl(nil, "get", "machineconfig", "99-worker-ssh", "-o", "jsonpath={.spec.config.passwd.users[0].sshAuthorizedKeys[0]}")); string(got) != publicKey {
		t.Errorf("the API server holds key %q", got)
	}

	writes := len(cloud.Writes(t))
	t.Log(sshd.Run(t, program, "bootstrap.yaml"))
	if all := cloud.Writes(t); writes == before || len(all) != writes {
		t.Errorf("the first run wrote %v to Neutron, and the second %v", all[before:writes], all[writes:])
	}
	if commits := git("rev-list", "--count", "--all"); commits != "1\n" || !os.SameFile(uploaded, must(os.Stat(private))) {
		t.Errorf("the second run committed or uploaded; there are %s commits", commits)
	}
}

func TestCtrlCWhileWaiting(t *testing.T) {
	program, _ := prepare(t)
	host := sshd.Start(t, sshd.Options{HostKeys: []string{"ed25519"}})
	write("known_hosts", host.KnownHosts)
	write("bootstrap.yaml", fmt.Sprintf("ssh: {key_file: id_rsa, known_hosts_file: known_hosts}\nhost: {address: %q, user: root, wait: true}", host.Addr))
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), program, "bootstrap.yaml")
	cmd.Stderr = &stderr
	stdout := bufio.NewReader(must(cmd.StdoutPipe()))
	must(0, cmd.Start())
	if line := must(stdout.ReadString('\n')); !strings.Contains(line, "authorized_keys") {
		t.Errorf("while waiting it says %q", line)
	}
	must(0, cmd.Process.Signal(os.Interrupt))
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 130 || !strings.Contains(stderr.String(), "interrupted") {
		t.Errorf("it ended with %v: %s", err, &stderr)
	}
}

func TestSSHConfig(t *testing.T) {
	program, publicKey := prepare(t)
	host := sshd.Start(t, sshd.Options{Authorized: publicKey, HostKeys: []string{"ed25519"}})
	repo, keyDir, here := filepath.Join(host.Dir, "cluster.git"), filepath.Join(host.Dir, "eyaml"), must(os.Getwd())
	sshd.Run(t, "git", "init", "--bare", "--initial-branch", "main", repo)
	sshd.Run(t, "openssl", "genrsa", "-out", "eyaml.pem", "2048")
	write("known_hosts", host.KnownHosts)
	write("secret", secret)
	write("ssh_config", fmt.Sprintf("Host node\n HostName 127.0.0.1\n Port %s\n User root\n IdentityFile %s/id_rsa\n UserKnownHostsFile %[2]s/known_hosts\n", host.Port, here))
	write("bootstrap.yaml", fmt.Sprintf(`
ssh: {ssh_config_file: ssh_config}
hosts: [{address: node, key_dir: %q}]
eyaml: {key_file: eyaml.pem, secret_name: "db::password", secret_file: secret, git_path: common.eyaml}
git: {url: "node:%s", branch: main, author_name: bootstrap, author_email: bootstrap@example.org}
`, keyDir, repo))

	sshd.Run(t, program, "bootstrap.yaml")
	must(os.Stat(filepath.Join(keyDir, "private_key.pkcs7.pem")))
	if got := sshd.Run(t, "git", "--git-dir", repo, "show", "main:common.eyaml"); !strings.HasPrefix(got, "db::password: ENC[") {
		t.Errorf("the repository holds %q", got)
	}
}
