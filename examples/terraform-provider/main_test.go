package main_test

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/eyamlkeys"
	"github.com/latchkey/latchkey/internal/testing/gittest"
	"github.com/latchkey/latchkey/internal/testing/neutrontest"
	"github.com/latchkey/latchkey/internal/testing/sshtest"
	"github.com/latchkey/latchkey/internal/testing/sshtest/localexec"
	"github.com/latchkey/latchkey/internal/testing/tofutest"
	"github.com/latchkey/latchkey/internal/testing/tofutest/example"
	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/secgroups"
	"github.com/latchkey/latchkey/sshx"
)

var tofu *tofutest.Provider

func TestMain(m *testing.M) {
	var err error
	if tofu, err = tofutest.Build("."); err != nil {
		log.Fatal(err)
	}
	defer tofu.Close()
	m.Run()
}

// workspace also lets the test run beside the others.
func workspace(t *testing.T) *tofutest.Workspace {
	t.Parallel()
	return tofu.Workspace(t)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

type sshKey struct {
	*sshx.Signer
	file string
}

func newKey() sshKey {
	signer, file, err := sshx.GenerateKey(sshx.Ed25519)
	return sshKey{must(signer, err), string(file)}
}

func startSSH(t *testing.T, key sshKey, o sshtest.Options) *sshtest.Server {
	o.HostKeys, o.Authorized = []ssh.Signer{newKey()}, []ssh.PublicKey{key.PublicKey()}
	s := must(sshtest.Start(o))
	t.Cleanup(s.Close)
	return s
}

// localShell runs the example's own commands with this machine's sh.
func localShell(s *sshtest.Session) int {
	return localexec.Run(s, exec.CommandContext(s.Context, "sh", "-c", s.Command))
}

func startGit(t *testing.T, key sshKey) (*gittest.Server, *gittest.Repo) {
	s := must(gittest.Start(gittest.Options{HostKeys: []ssh.Signer{newKey()}, Authorized: []ssh.PublicKey{key.PublicKey()}}))
	t.Cleanup(s.Close)
	return s, s.Create("fleet")
}

func contents(repo *gittest.Repo, branch string) map[string]string {
	files := map[string]string{}
	for path, f := range repo.Files(branch) {
		files[path] = f.Content
	}
	return files
}

func startCloud(t *testing.T) (*neutrontest.Server, *secgroups.Client) {
	s := must(neutrontest.Start(neutrontest.Options{}))
	t.Cleanup(s.Close)
	return s, must(secgroups.Login(t.Context(), secgroups.Credentials{
		AuthURL: s.AuthURL(), User: neutrontest.Username, Project: neutrontest.ProjectName,
		Password: func() (string, error) { return neutrontest.Password, nil },
	}, secgroups.Options{}))
}

func TestExample(t *testing.T) {
	t.Parallel()
	key := newKey()
	bastion, host := startSSH(t, key, sshtest.Options{Forward: true}), startSSH(t, key, sshtest.Options{Dir: t.TempDir(), Exec: localShell})
	git, repo := startGit(t, key)
	cloud, groups := startCloud(t)
	cloud.AddServer("puppet", 1)
	nodes := startCluster(t, must(machineconfig.SSHKeys(machineconfig.Worker, newKey().AuthorizedKey())))
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	must(0, os.WriteFile(kubeconfig, fmt.Appendf(nil, `{current-context: a, contexts: [{name: a, context: {cluster: a}}], clusters: [{name: a, cluster: {server: %q}}]}`, nodes.URL), 0o600))
	example.Run(t, tofu, example.Servers{
		Vars: map[string]string{
			"bastion": bastion.Addr, "puppet_server": host.Addr, "ssh_user": "deploy", "puppet_dir": t.TempDir(), "sudo": "false",
			"puppet_server_id": "puppet", "puppet_owner": fmt.Sprint(os.Getuid()), "kubeconfig": kubeconfig,
			"git_url":   git.URL("fleet"),
			"openstack": fmt.Sprintf("{auth_url = %q, user = %q, project = %q}", cloud.AuthURL(), neutrontest.Username, neutrontest.ProjectName),
		},
		SSHKey: key.file, KnownHosts: fmt.Sprintf("%s%s", bastion.KnownHosts(), git.KnownHosts()),
		OpenStackPassword: neutrontest.Password, Groups: groups, Cluster: nodes.Client(),
		Verify: func(hash string) {
			tip := repo.Log("main")[0]
			equal(t, "the signed tip", fmt.Sprint(tip.Hash, strings.Contains(tip.PGPSignature, "SSH SIGNATURE")), hash+" true")
		},
		Branch: func() map[string]string { return contents(repo, "main") },
		Commit: func(path, content string) { repo.Write("main", path, content) },
		Lookup: func(data, privateKey, _ string) string {
			value := must(eyamlkeys.Tokens(must(os.ReadFile(data))))[0].Value
			return string(must(must(eyamlkeys.ParseKey(must(os.ReadFile(privateKey)))).Decrypt(value)))
		},
	})
}
