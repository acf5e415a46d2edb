package main_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/latchkey/latchkey/eyamlkeys"
	"github.com/latchkey/latchkey/internal/testing/neutrontest"
	"github.com/latchkey/latchkey/internal/testing/released"
	"github.com/latchkey/latchkey/internal/testing/sshtest"
	"github.com/latchkey/latchkey/internal/testing/tofutest"
)

// The first release's provider applies its own example, and today's takes over.
func TestStateOfTheFirstRelease(t *testing.T) {
	w, key, dir := workspace(t), newKey(), t.TempDir()
	source, _ := released.Source(t, released.First)
	w.Provider = must(tofutest.Build(filepath.Join(source, "examples/terraform-provider")))
	defer w.Provider.Close()
	must(0, os.CopyFS(w.Dir, os.DirFS(filepath.Join(w.Provider.Source, "example"))))

	bastion, host := startSSH(t, key, sshtest.Options{Forward: true}), startSSH(t, key, sshtest.Options{Dir: t.TempDir()})
	git, repo := startGit(t, key)
	cloud, groups := startCloud(t)
	w.Write("key", key.file)
	w.Write("eyaml", string(must(eyamlkeys.GenerateKey()).PrivateKeyPEM()))
	w.Write("known_hosts", fmt.Sprintf("%s%s%s", bastion.KnownHosts(), git.KnownHosts(), host.KnownHosts()))
	w.Vars = map[string]string{
		"cluster": "east", "admin_networks": `["192.0.2.0/24"]`, "node_keys": fmt.Sprintf("[%q]", key.AuthorizedKey()), "db_password": "secret",
		"bastion": bastion.Addr, "puppet_server": host.Addr, "ssh_user": "deploy", "puppet_dir": dir, "sudo": "false", "git_url": git.URL("fleet"),
		"ssh_key_file": "key", "known_hosts_file": "known_hosts", "eyaml_key_file": "eyaml", "openstack_password": neutrontest.Password,
		"openstack": fmt.Sprintf("{auth_url = %q, user = %q, project = %q}", cloud.AuthURL(), neutrontest.Username, neutrontest.ProjectName),
	}
	w.Run("apply", "-auto-approve")

	w.Provider = tofu
	w.Raw("plan", "-detailed-exitcode", "-refresh=false")
	w.Raw("plan", "-detailed-exitcode")
	w.Apply() // stores the host's key, so that the destroy does without its line
	w.Write("known_hosts", fmt.Sprintf("%s%s", bastion.KnownHosts(), git.KnownHosts()))
	w.Destroy()
	wantGone(t, groups, "east-admin")
	equal(t, "what is left", fmt.Sprint(contents(repo, "main"), must(filepath.Glob(filepath.Join(dir, "*.pem")))), "map[] []")
}

// States hold this form, so it must go on matching.
func TestStoredContentHash(t *testing.T) {
	w, key, path := workspace(t), newKey(), filepath.Join(t.TempDir(), "file")
	host := startSSH(t, key, sshtest.Options{Dir: t.TempDir()})
	w.Write("key", key.file)
	w.Configure("provider \"latchkey\" {\nssh_user = \"a\"\nssh_private_key = file(\"key\")\n}",
		hostFiles(host.Addr, "accept_new_host_key = true", fmt.Sprintf(`{ %q = { content_wo = "secret" } }`, path)))
	w.Run("apply", "-auto-approve")
	const stored = "pbkdf2-sha256$100000$SALT$2eedbddf77180917e92cb9126e6df42e8cf7767d76ac1fee412dc84259acdf08"
	hash := regexp.MustCompile(`pbkdf2[^"]*`)
	state := read(filepath.Join(w.Dir, "terraform.tfstate"))
	equal(t, "hashes in the state", len(hash.FindAllString(state, -1)), 1)
	w.Write("terraform.tfstate", hash.ReplaceAllLiteralString(state, stored))
	w.Plan()
}
