package terraform_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/integration/internal/neutron"
	"github.com/latchkey/latchkey/integration/internal/sshd"
	"github.com/latchkey/latchkey/internal/testing/tofutest"
	"github.com/latchkey/latchkey/secgroups"
	"github.com/latchkey/latchkey/sshx"
)

// The script waits while the home has a file named hold.
const script = `#!/bin/sh
cd "$1"
while [ -e hold ]; do touch waiting; sleep 0.1; done
cp archive provisioned
`

type node struct {
	ID      string `json:"id"`
	Address string `json:"address"`
	Port    string `json:"port"`
	Home    string `json:"home"`

	server *sshd.Server
	dead   bool
}

// A site is the servers under testdata/cluster.
type site struct {
	*tofutest.Workspace
	t       *testing.T
	project *neutron.Project
	groups  *secgroups.Client

	authorized string
	bastion    *sshd.Server
	nodes      map[string]*node
	release    string
}

func cloudProvider(cloud *neutron.Server, p *neutron.Project) string {
	return fmt.Sprintf("provider \"latchkey\" {\nopenstack_auth_url = %q\nopenstack_user = %q\nopenstack_project = %[2]q\nopenstack_password = %q\n}", cloud.AuthURL, p.Name, neutron.Password)
}

func (s *site) newKey() {
	signer, key, err := sshx.GenerateKey(sshx.Ed25519)
	s.authorized = must(signer, err).AuthorizedKey()
	s.Write("key", string(key))
}

func (s *site) startServer() *sshd.Server {
	sudoers := sshd.User + " ALL=(root) NOPASSWD: " + s.Vars["script"]

	return sshd.Start(s.t, sshd.Options{Authorized: s.authorized, HostKeys: []string{"ed25519"}, Sudoers: sudoers})
}

func (s *site) addNode(name string) {
	server := s.startServer()
	s.nodes[name] = &node{ID: server.Port, Address: server.Addr, Port: s.project.AddServer(s.t, name, 1)[0], Home: server.Home(sshd.User), server: server}
}

func (s *site) configure() {
	s.Vars["bastion"] = s.bastion.Addr
	s.Vars["release"] = s.release
	s.Vars["nodes"] = string(must(json.Marshal(s.nodes)))
}

func (s *site) isOpen(port string) bool {
	return must(s.groups.Check(s.t.Context(), port, must(secgroups.ParseRule("tcp 22 from 192.0.2.1")))).OK()
}

func content(home, name string) string {
	data, _ := os.ReadFile(filepath.Join(home, name))

	return string(data)
}

// apply checks that the hosts and groups are as configured, and the next plan empty.
func (s *site) apply(step string) {
	s.t.Helper()
	s.t.Log(step)
	s.configure()
	s.Run("apply", "-auto-approve")
	s.Plan()

	for name, n := range s.nodes {
		got := fmt.Sprint([]string{content(n.Home, "name"), content(n.Home, "provisioned"), content(n.Home, "archive")})
		if want := fmt.Sprint([]string{name, "the secrets of " + s.release, ""}); !n.dead && got != want {
			s.t.Fatalf("%s: %s has %s, want %s", step, name, got, want)
		}
		if !s.isOpen(n.Port) {
			s.t.Fatalf("%s: %s lacks the group", step, name)
		}
	}
}

func moduleThroughItsLife(t *testing.T, w *tofutest.Workspace, cloud *neutron.Server) {
	s := &site{Workspace: w, t: t, project: cloud.NewProject(t), nodes: map[string]*node{}, release: "one"}
	s.groups = secgroups.New(s.project.Network, secgroups.Options{})
	dir := must(os.MkdirTemp("", "script")) // TempDir's parent would shut out the hosts' user
	defer os.RemoveAll(dir)
	must(0, os.Chmod(dir, 0o755))
	s.Vars["script"] = filepath.Join(dir, "provision")
	must(0, os.WriteFile(s.Vars["script"], []byte(script), 0o755))
	must(0, os.CopyFS(filepath.Join(w.Dir, "cluster"), os.DirFS("testdata/cluster")))
	s.Configure(cloudProvider(cloud, s.project), `
variable "bastion" {}
variable "script" {}
variable "release" {}
variable "nodes" { type = any }
module "cluster" {
  source   = "./cluster"
  key_file = "key"
  bastion  = var.bastion
  script   = var.script
  release  = var.release
  nodes    = var.nodes
}`)
	s.Raw("get")

	s.newKey()
	s.bastion = s.startServer()
	s.addNode("a")
	s.apply("the first apply")

	writes := len(cloud.Writes(t))
	s.addNode("b")
	s.addNode("c")
	s.apply("two more nodes")
	if slices.Contains(cloud.Writes(t)[writes:], "PUT /v2.0/ports/"+s.nodes["a"].Port) {
		t.Error("a running node's port was written")
	}

	gone := s.nodes["c"]
	delete(s.nodes, "c")
	s.apply("a node less")
	if s.isOpen(gone.Port) || content(gone.Home, "name") != "" {
		t.Error("the removed node still has its group or its file")
	}

	rebuilt := s.nodes["a"]
	rebuilt.server.Stop()
	sshd.Run(t, "rm", filepath.Join(rebuilt.Home, "name"), filepath.Join(rebuilt.Home, "provisioned"))
	rebuilt.server.Boot()
	rebuilt.ID = "rebuilt"
	s.apply("a server that keeps its address and host key")

	s.bastion.Stop()
	s.bastion = s.startServer()
	s.release = "two"
	s.apply("a new bastion")

	s.newKey()
	s.bastion.Stop()
	s.bastion = s.startServer()
	for name, n := range s.nodes {
		n.server.Stop()
		s.addNode(name)
	}
	s.apply("a new key, and new servers with it")

	held := s.nodes["a"].Home
	must(0, os.WriteFile(filepath.Join(held, "hold"), nil, 0o600))
	s.release = "three"
	s.configure()
	s.KillApply(func() bool { return len(must(filepath.Glob(filepath.Join(held, "waiting")))) > 0 })
	must(0, os.Remove(filepath.Join(held, "hold")))
	s.apply("after a killed apply")

	s.nodes["b"].server.Stop()
	s.nodes["b"].dead = true
	s.apply("a lost host")

	if warnings := fmt.Sprint(s.Destroy().Warnings); !strings.Contains(warnings, s.nodes["b"].Home+"/name") {
		t.Errorf("the destroy warns %s", warnings)
	}
	if s.isOpen(s.nodes["a"].Port) || content(held, "name") != "" {
		t.Error("the destroy left a group or a file")
	}
	s.Hides("the secrets of one", "the secrets of three")
}

func movedFromTheOpenStackProvider(t *testing.T, w *tofutest.Workspace, cloud *neutron.Server) {
	project := cloud.NewProject(t)
	plugin := must(filepath.Glob(filepath.Join(os.Getenv("LATCHKEY_TOOLS"), "openstack-provider/plugins/*/*/openstack/*/*")))[0]
	w.AddProvider("hashicorp/openstack", plugin)
	w.Write("provider.tf", cloudProvider(cloud, project)+fmt.Sprintf(`
provider "openstack" {
  auth_url    = %q
  user_name   = %q
  tenant_name = %[2]q
  password    = %q
  domain_name = "Default"
}`, cloud.AuthURL, project.Name, neutron.Password))

	w.Configure(`
resource "openstack_networking_secgroup_v2" "k8s" {
  name        = "k8s"
  description = "the nodes"
  tags        = ["cluster"]
}
output "id" { value = openstack_networking_secgroup_v2.k8s.id }`)
	w.Run("apply", "-auto-approve")
	id := w.Output("id")

	writes := len(cloud.Writes(t))
	w.Configure(`
moved {
  from = openstack_networking_secgroup_v2.k8s
  to   = latchkey_security_group.k8s
}
resource "latchkey_security_group" "k8s" {
  name        = "k8s"
  description = "the nodes"
  tags        = ["cluster"]
  rules       = ["any to 0.0.0.0/0", "egress any to ::/0"]
}
output "id" { value = latchkey_security_group.k8s.id }`)
	w.Apply("move latchkey_security_group.k8s")
	if got := cloud.Writes(t)[writes:]; w.Output("id") != id || len(got) > 0 {
		t.Errorf("the group is %s, was %s; Neutron got %v", w.Output("id"), id, got)
	}
}

func anEmptyPlanIsCheap(t *testing.T, w *tofutest.Workspace) {
	signer, key, err := sshx.GenerateKey(sshx.Ed25519)
	host := sshd.Start(t, sshd.Options{Authorized: must(signer, err).AuthorizedKey(), HostKeys: []string{"ed25519"}})
	w.Write("key", string(key))
	w.Configure(fmt.Sprintf(`
resource "latchkey_host_files" "h" {
  address             = %q
  accept_new_host_key = true
  sudo                = true
  ssh                 = { user = "deploy", private_key = file("key") }
  files               = { for i in range(50) : "%s/many/${i}" => { content = i, owner = "guest:guest" } }
}`, host.Addr, host.Dir))
	w.Apply("create latchkey_host_files.h")

	before := strings.Count(host.Log(), "Starting session")
	w.Plan()
	if sessions := strings.Count(host.Log(), "Starting session") - before; sessions < 1 || sessions > 3 {
		t.Errorf("an empty plan took %d sessions, want 1 to 3", sessions)
	}
}
