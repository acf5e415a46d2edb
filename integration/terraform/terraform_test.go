// Package terraform_test runs the provider's example configuration under
// OpenTofu against real sshd, git, Neutron and Keystone.
package terraform_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/integration/internal/neutron"
	"github.com/latchkey/latchkey/integration/internal/sshd"
	"github.com/latchkey/latchkey/internal/testing/tofutest"
	"github.com/latchkey/latchkey/internal/testing/tofutest/example"
	"github.com/latchkey/latchkey/secgroups"
	"github.com/latchkey/latchkey/sshx"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestExample(t *testing.T) {
	provider, err := tofutest.Build("../../examples/terraform-provider")
	check(t, err)
	defer provider.Close()
	signer, key, err := sshx.GenerateKey(sshx.RSA)
	check(t, err)

	// Every server would take SHA-1, so only the provider keeps it out.
	willing := sshd.Options{
		Authorized: signer.AuthorizedKey(), HostKeys: []string{"rsa"},
		Config: []string{"PubkeyAcceptedAlgorithms +ssh-rsa", "HostKeyAlgorithms +ssh-rsa"},
	}
	bastion, host, gitHost := sshd.Start(t, willing), sshd.Start(t, willing), sshd.Start(t, willing)
	cloud := neutron.Start(t, neutron.Options{Keystone: true})

	repo, clone := filepath.Join(gitHost.Dir, "fleet.git"), t.TempDir()
	git := func(args ...string) string {
		return sshd.Run(t, "git", append([]string{"-C", clone, "-c", "user.name=Other", "-c", "user.email=other@example.org"}, args...)...)
	}
	git("init", "--bare", "--initial-branch=main", repo)
	git("init", "--initial-branch=main")

	example.Run(t, provider, example.Servers{
		Vars: map[string]string{
			"bastion": bastion.Addr, "puppet_server": host.Addr, "ssh_user": sshd.User,
			"puppet_dir": filepath.Join(host.Dir, "puppet"), // which only root may create
			"git_url":    "ssh://root@" + gitHost.Addr + repo,
			"openstack":  fmt.Sprintf(`{auth_url = %q, user = "alice", project = "alice"}`, cloud.AuthURL),
		},
		SSHKey: string(key), KnownHosts: bastion.KnownHosts + host.KnownHosts + gitHost.KnownHosts,
		OpenStackPassword: neutron.Password,
		Groups:            secgroups.New(cloud.Login(t, "alice").Network, secgroups.Options{}),
		Branch: func() map[string]string {
			git("--git-dir", repo, "fsck", "--strict")
			files := map[string]string{}
			for path := range strings.FieldsSeq(git("--git-dir", repo, "ls-tree", "-r", "--name-only", "main")) {
				files[path] = git("--git-dir", repo, "show", "main:"+path)
			}
			return files
		},
		Commit: func(path, content string) {
			git("pull", "--ff-only", repo, "main")
			check(t, os.WriteFile(filepath.Join(clone, path), []byte(content), 0o600))
			git("add", path)
			git("commit", "-m", "Edit by hand")
			git("push", repo, "main")
		},
		Lookup: func(data, privateKey, certificate string) string {
			out := sshd.Run(t, "eyaml", "decrypt", "--quiet", "-f", data, "--pkcs7-private-key", privateKey, "--pkcs7-public-key", certificate)
			return strings.TrimSpace(strings.TrimPrefix(out, "db::password:"))
		},
	})

	bastion.AwaitLog("target 127.0.0.1 port " + host.Port)
	for _, s := range []*sshd.Server{bastion, host, gitHost} {
		s.RequireNoSHA1()
	}
}
