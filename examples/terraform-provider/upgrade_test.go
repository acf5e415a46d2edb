package main_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/internal/testing/neutrontest"
	"github.com/latchkey/latchkey/internal/testing/sshtest"
	"github.com/latchkey/latchkey/internal/testing/tofutest"
	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/sshx/sshxtest"
)

var record = flag.String("record", "", "write testdata/state/VERSION/terraform.tfstate with the provider whose source is in this folder")

// Each folder has a configuration, and the state that a release's provider wrote for it.
// In the state, {{name}} stands for what differs between runs of the servers.
func TestStatesOfEarlierReleases(t *testing.T) {
	for _, dir := range must(filepath.Glob("testdata/state/v*")) {
		t.Run(filepath.Base(dir), func(t *testing.T) { takeOverState(t, dir) })
	}
}

func takeOverState(t *testing.T, dir string) {
	w, key := workspace(t), newKey()
	host := startHost(t, key, sshxtest.Options{Run: func(context.Context, *sshxtest.Command) int { return 0 }})
	git, repo := startGit(t, key)
	cloud, groups := startCloud(t)
	port := cloud.AddPort("vm", "", "")
	nodes := startCluster(t, must(machineconfig.SSHKeys(machineconfig.Worker, newKey().AuthorizedKey())))

	settings := openstack(cloud.AuthURL(), neutrontest.Password)
	if filepath.Base(dir) != "v1" {
		settings += fmt.Sprintf("\nkubernetes_host = %q", nodes.URL)
	}
	w.Write("key", key.file)
	w.Write("eyaml", read("../../eyamlkeys/testdata/new.key"))
	w.Vars = map[string]string{"address": host.Addr, "url": git.URL("fleet"), "node_key": key.AuthorizedKey()}
	w.Configure(read(filepath.Join(dir, "main.tf")), `variable "address" {}`, `variable "url" {}`, `variable "node_key" {}`, fmt.Sprintf(`
provider "latchkey" {
  eyaml_private_key = file("eyaml")
  ssh_user          = "test"
  ssh_private_key   = file("key")
  ssh_known_hosts   = %q
  git_private_key   = file("key")
  git_known_hosts   = %q
  %s
}`, host.KnownHosts(), git.KnownHosts(), settings))

	if *record != "" {
		w.Provider = must(tofutest.Build(*record))
		defer w.Provider.Close()
	}
	w.Run("apply", "-auto-approve")

	values := maps.Clone(w.Vars)
	values["host_key"] = hostKey(host)
	for _, name := range []string{"admin", "a", "b"} {
		if g, err := groups.Read(t.Context(), name); err == nil {
			values["group "+name] = g.ID
		}
	}

	fixture := filepath.Join(dir, "terraform.tfstate")
	if *record != "" {
		state := read(filepath.Join(w.Dir, "terraform.tfstate"))
		for name, value := range values {
			state = strings.ReplaceAll(state, value, "{{"+name+"}}")
		}
		must(0, os.WriteFile(fixture, []byte(state), 0o600))
	}

	state := read(fixture)
	for name, value := range values {
		state = strings.ReplaceAll(state, "{{"+name+"}}", value)
	}
	w.Write("terraform.tfstate", state)
	w.Provider = tofu

	w.Raw("plan", "-detailed-exitcode", "-refresh=false")
	equal(t, "warnings", fmt.Sprint(w.Plan().Warnings), "[]")
	w.Destroy()
	wantGone(t, groups, "admin", "a", "b")
	equal(t, "what is left", fmt.Sprint(contents(repo, "main"), host.Files(), cloud.PortGroups(port)), "map[] map[] [default]")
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
