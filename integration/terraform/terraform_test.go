// Package terraform_test runs the provider under OpenTofu against real sshd, Gitea,
// Keystone, Neutron and kube-apiserver.
package terraform_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/latchkey/latchkey/integration/internal/gitea"
	"github.com/latchkey/latchkey/integration/internal/kube"
	"github.com/latchkey/latchkey/integration/internal/neutron"
	"github.com/latchkey/latchkey/integration/internal/sshd"
	"github.com/latchkey/latchkey/internal/backoff"
	"github.com/latchkey/latchkey/internal/testing/kubetest/cases"
	"github.com/latchkey/latchkey/internal/testing/tofutest"
	"github.com/latchkey/latchkey/internal/testing/tofutest/example"
	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/machineconfig/cluster"
	"github.com/latchkey/latchkey/secgroups"
	"github.com/latchkey/latchkey/sshx"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestProvider(t *testing.T) {
	provider := must(tofutest.Build("../../examples/terraform-provider"))
	defer provider.Close()
	cloud := neutron.Start(t, neutron.Options{Keystone: true})
	api := kube.Start(t)
	nodes := cases.NewEnv(t, api.Client, api.URL)
	must(nodes.Client.Apply(t.Context(), must(machineconfig.SSHKeys(machineconfig.Worker, cases.Key("installer"))), cluster.ApplyOptions{}))
	nodes.AddPool("worker", 3, "worker")

	// No operator runs, so the test plays its part.
	ctx, stop := context.WithCancel(t.Context())
	var operator sync.WaitGroup
	defer operator.Wait()
	defer stop()
	operator.Go(func() {
		for backoff.Sleep(ctx, time.Second) == nil {
			nodes.Render("worker")
			nodes.Finish("worker", 3)
		}
	})

	t.Run("the example", func(t *testing.T) { wholeJob(t, provider, api, cloud) })
	t.Run("a module", func(t *testing.T) { moduleThroughItsLife(t, provider.Workspace(t), cloud) })
	t.Run("moved", func(t *testing.T) { movedFromTheOpenStackProvider(t, provider.Workspace(t), cloud) })
	t.Run("an empty plan", func(t *testing.T) { anEmptyPlanIsCheap(t, provider.Workspace(t)) })
	t.Run("a MachineConfig", func(t *testing.T) { machineConfig(t, provider.Workspace(t), api) })
}

func wholeJob(t *testing.T, provider *tofutest.Provider, api *kube.Server, cloud *neutron.Server) {
	signer, key, err := sshx.GenerateKey(sshx.RSA)
	// Both servers would take SHA-1, so only the provider keeps it out.
	willing := sshd.Options{
		Authorized: must(signer, err).AuthorizedKey(), HostKeys: []string{"rsa"},
		Config: []string{"PubkeyAcceptedAlgorithms +ssh-rsa", "HostKeyAlgorithms +ssh-rsa"},
	}
	bastion, host := sshd.Start(t, willing), sshd.Start(t, willing)
	alice := cloud.Login(t, "alice")
	alice.AddServer(t, "puppet", 2)
	forge := gitea.Start(t)
	forge.AddKey(t, signer.PublicKey())
	repo, signers := forge.Create(t, "fleet"), filepath.Join(t.TempDir(), "allowed_signers")
	must(0, os.WriteFile(signers, []byte("terraform@localhost "+signer.AuthorizedKey()+"\n"), 0o600))

	example.Run(t, provider, example.Servers{
		Vars: map[string]string{
			"bastion": bastion.Addr, "puppet_server": host.Addr, "puppet_server_id": "puppet", "ssh_user": sshd.User,
			"puppet_dir":   filepath.Join(host.Dir, "puppet"), // which only root may create
			"puppet_owner": sshd.Guest + ":" + sshd.Guest,
			"git_url":      repo.SSH, "kubeconfig": api.Kubeconfig,
			"openstack": fmt.Sprintf(`{auth_url = %q, user = "alice", project = "alice"}`, cloud.AuthURL),
		},
		SSHKey: string(key), KnownHosts: bastion.KnownHosts + forge.KnownHosts,
		OpenStackPassword: neutron.Password, OtherSecrets: []string{api.Token},
		Groups:  secgroups.New(alice.Network, secgroups.Options{}),
		Cluster: must(cluster.New(api.Client, api.URL, cluster.Options{FieldManager: "other"})),
		Branch: func() map[string]string {
			repo.Git(t, "fsck", "--strict")
			files := map[string]string{}
			for path := range strings.FieldsSeq(repo.Git(t, "ls-tree", "-r", "--name-only", "main")) {
				files[path] = repo.Files("main")[path].Content
			}
			return files
		},
		Commit: func(path, content string) { repo.Write("main", path, content) },
		Verify: func(hash string) {
			repo.Git(t, "-c", "gpg.ssh.allowedSignersFile="+signers, "verify-commit", "main")
			if tip := repo.Tip("main").String(); tip != hash {
				t.Fatalf("the commit is %s, and main is at %s", hash, tip)
			}
		},
		Lookup: func(data, privateKey, certificate string) string {
			if owner := sshd.Run(t, "stat", "-c", "%u:%g %a", privateKey); owner != fmt.Sprintf("%d:%[1]d 600\n", sshd.GuestID) {
				t.Fatalf("the private key is %s", owner)
			}
			out := sshd.Run(t, "eyaml", "decrypt", "--quiet", "-f", data, "--pkcs7-private-key", privateKey, "--pkcs7-public-key", certificate)
			return strings.TrimSpace(strings.TrimPrefix(out, "db::password:"))
		},
	})

	bastion.AwaitLog("target 127.0.0.1 port " + host.Port)
	bastion.AwaitLog("target " + strings.Replace(forge.SSHAddr, ":", " port ", 1))
	bastion.RequireNoSHA1()
	host.RequireNoSHA1()
}

func machineConfig(t *testing.T, w *tofutest.Workspace, api *kube.Server) {
	const resource = "latchkey_machine_config.m"
	manifest := must(must(machineconfig.Builder{Name: "50-site", Role: machineconfig.Worker, KernelArguments: []string{"quiet"}}.Build()).YAML())
	for name, content := range map[string]string{"manifest": string(manifest), "certificate": string(api.Certificate), "key": string(api.Key), "token": api.Token + "\n"} {
		w.Write(name, content)
	}
	configure := func(login string) {
		w.Configure(fmt.Sprintf("provider \"latchkey\" {\nkubernetes_host = %q\nkubernetes_cluster_ca_certificate = file(\"certificate\")\n%s\n}", api.URL, login),
			`resource "latchkey_machine_config" "m" { manifest = file("manifest") }`, "import {\nto = "+resource+"\nid = \"50-site\"\n}")
	}
	spec := func() string {
		return string(must(api.Kubectl(nil, "get", "machineconfig", "50-site", "--ignore-not-found", "-o", "jsonpath={.spec.kernelArguments}{.spec.kernelType}")))
	}
	must(api.Kubectl(manifest, "apply", "-f", "-"))

	configure(`kubernetes_token = "wrong"`)
	w.Refuses(map[string]string{"": "401"})
	configure(`kubernetes_token = file("token")`)
	w.Run("apply", "-auto-approve")
	w.Plan()

	configure("kubernetes_client_certificate = file(\"certificate\")\nkubernetes_client_key = file(\"key\")")
	must(api.Kubectl(nil, "patch", "machineconfig", "50-site", "--type=merge", "-p", `{"spec": {"kernelType": "realtime"}}`))
	if warnings := fmt.Sprint(w.Plan("update " + resource).Warnings); !strings.Contains(warnings, "Pool worker will reboot") {
		t.Errorf("the plan warns %s", warnings)
	}
	if w.Apply("update " + resource); spec() != `["quiet"]` {
		t.Errorf("after the repair, the spec has %s", spec())
	}
	if w.Destroy(); spec() != "" {
		t.Errorf("after the destroy, the spec has %s", spec())
	}
	w.Hides(api.Token, string(api.Key))
}
