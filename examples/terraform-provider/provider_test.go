package main_test

import (
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"net"
	"path/filepath"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/eyamlkeys"
	"github.com/latchkey/latchkey/internal/testing/neutrontest"
	"github.com/latchkey/latchkey/internal/testing/sshtest"
	"github.com/latchkey/latchkey/internal/testing/tofutest/example"
)

const anyValue = `resource "latchkey_hiera_value" "v" { plaintext_wo = "x" }`

func TestAliasesKeepTheirOwnKeys(t *testing.T) {
	w := workspace(t)
	var config, planned []string
	var checks []func()
	for _, alias := range []string{"east", "west"} {
		key, eyaml, path := newKey(), must(eyamlkeys.GenerateKey()), filepath.Join(t.TempDir(), "file")
		host := startSSH(t, key, sshtest.Options{Dir: t.TempDir()})
		git, repo := startGit(t, key)
		cloud, groups := startCloud(t)
		w.Write(alias+".ssh", key.file)
		w.Write(alias+".eyaml", string(eyaml.PrivateKeyPEM()))
		config = append(config, fmt.Sprintf(`
provider "latchkey" {
  alias             = "%[1]s"
  eyaml_private_key = file("%[1]s.eyaml")
  ssh_user          = "%[1]s"
  ssh_private_key   = file("%[1]s.ssh")
  ssh_known_hosts   = %[2]q
  git_private_key   = file("%[1]s.ssh")
  git_known_hosts   = %[3]q
  %[4]s
}
resource "latchkey_hiera_value" "%[1]s" {
  provider     = latchkey.%[1]s
  plaintext_wo = "%[1]s"
}
resource "latchkey_host_files" "%[1]s" {
  provider = latchkey.%[1]s
  address  = %[5]q
  files    = { %[6]q = { content = latchkey_hiera_value.%[1]s.value } }
}
resource "latchkey_git_files" "%[1]s" {
  provider = latchkey.%[1]s
  url      = %[7]q
  branch   = "main"
  files    = { name = "%[1]s" }
}
resource "latchkey_security_group" "%[1]s" {
  provider = latchkey.%[1]s
  name     = "%[1]s"
  rules    = ["any from group %[1]s ipv4"]
}`, alias, host.KnownHosts(), git.KnownHosts(), openstack(cloud.AuthURL(), neutrontest.Password), host.Addr, path, git.URL("fleet")))
		for _, kind := range []string{"hiera_value", "host_files", "git_files", "security_group"} {
			planned = append(planned, "create latchkey_"+kind+"."+alias)
		}
		checks = append(checks, func() {
			equal(t, "the secret", string(must(eyaml.Decrypt(read(path)))), alias)
			equal(t, "the Git file", contents(repo, "main")["name"], alias)
			equal(t, "the rule", example.Rules(t, groups, alias)[0], "ingress any from group "+alias+" ipv4")
			equal(t, "the user", host.Logins()[0].User, alias)
			equal(t, "keys offered to the wrong server", host.Refused()+git.Refused(), 0)
			w.Hides(key.file, string(eyaml.PrivateKeyPEM()))
		})
	}
	w.Configure(config...)
	w.Apply(planned...)
	for _, check := range checks {
		check()
	}
	w.Destroy()
}

func TestProviderErrors(t *testing.T) {
	w := workspace(t)
	_, private, err := ed25519.GenerateKey(nil)
	locked := string(pem.EncodeToMemory(must(ssh.MarshalPrivateKeyWithPassphrase(must(private, err), "", []byte("right")))))
	w.Write("locked", locked)
	w.Configure(anyValue, `
provider "latchkey" {
  timeout             = "soon"
  eyaml_private_key   = "no key"
  ssh_private_key     = file("locked")
  ssh_passphrase      = "wrong"
  ssh_known_hosts     = "no hosts"
  bastion_private_key = file("locked")
  git_private_key     = file("locked")
  git_passphrase      = "right"
}`)
	w.Refuses(map[string]string{
		"timeout": "duration", "eyaml_private_key": "eyamlkeys:", "ssh_passphrase": "passphrase",
		"ssh_known_hosts": "sshx:", "bastion_private_key": "passphrase",
	})
	w.Hides(locked)

	cloud, _ := startCloud(t)
	w.Configure(anyValue, `provider "latchkey" {`, openstack(cloud.AuthURL(), "wrong"), "}")
	w.Refuses(map[string]string{"openstack_password": "refused"})
	for attribute, want := range map[string]map[string]string{
		"openstack_region":                    {"openstack_region": `region "wrong"`},
		"openstack_domain":                    {"openstack_password": "domains"},
		"openstack_ca_bundle":                 {`provider "latchkey"`: "CA bundle"},
		"openstack_application_credential_id": {`provider "latchkey"`: "application credential alone"},
	} {
		w.Configure(anyValue, `provider "latchkey" {`, openstack(cloud.AuthURL(), neutrontest.Password), attribute+` = "wrong"`, "}")
		w.Refuses(want)
	}
	w.Configure(anyValue, `provider "latchkey" {`, openstack("http://"+stalled(t), "x"), `timeout = "1s"`, "}")
	w.Refuses(map[string]string{"openstack_auth_url": "deadline"})
}

// stalled returns an address that takes connections and never answers.
func stalled(t *testing.T) string {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { l.Close() })
	return l.Addr().String()
}

func TestMissingCredentials(t *testing.T) {
	w := workspace(t)
	w.Configure(anyValue)
	w.Refuses(map[string]string{"latchkey_hiera_value": "needs eyaml_private_key"})
	w.Configure(group("g", "g", `[]`), hostFiles(stalled(t), "", `{}`), gitFiles("g", "ssh://"+stalled(t)+"/fleet", "main", "", `{}`))
	w.Refuses(map[string]string{"latchkey_security_group": "needs openstack_auth_url", "latchkey_host_files": "needs ssh_user", "url": "sshx:"})
}

func TestBastionKnownOnlyAtApply(t *testing.T) {
	w := workspace(t)
	key, path := newKey(), filepath.Join(t.TempDir(), "file")
	host := startSSH(t, key, sshtest.Options{Dir: t.TempDir()})
	w.Write("key", key.file)
	w.Write("eyaml", string(must(eyamlkeys.GenerateKey()).PrivateKeyPEM()))
	configure := func(content string) {
		bastion := startSSH(t, key, sshtest.Options{Forward: true})
		w.Configure(anyValue, hostFiles(host.Addr, "", fmt.Sprintf(`{ %q = { content = %q } }`, path, content)), fmt.Sprintf(`
resource "terraform_data" "bastion" { input = %q }
provider "latchkey" {
  eyaml_private_key = file("eyaml")
  ssh_user          = "deploy"
  ssh_private_key   = file("key")
  ssh_known_hosts   = "${%q}${%q}"
  bastion_address   = terraform_data.bastion.output
}
output "value" { value = latchkey_hiera_value.v.value }`, bastion.Addr, bastion.KnownHosts(), host.KnownHosts()))
	}
	configure("one")
	w.Apply("create terraform_data.bastion", "create "+hostResource, "create latchkey_hiera_value.v")
	value := w.Output("value")
	configure("two")
	w.Apply("update terraform_data.bastion", "update "+hostResource, "update latchkey_hiera_value.v")
	equal(t, "the file", read(path), "two")
	equal(t, "the value, which needed no change", w.Output("value"), value)
}
