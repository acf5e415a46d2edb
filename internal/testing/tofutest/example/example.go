// Package example takes the provider's example configuration through its life,
// against stand-ins and against real servers alike.
package example

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/latchkey/latchkey/eyamlkeys"
	"github.com/latchkey/latchkey/internal/testing/tofutest"
	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/machineconfig/cluster"
	"github.com/latchkey/latchkey/secgroups"
	"github.com/latchkey/latchkey/sshx"
)

// Servers are what the example runs against.
type Servers struct {
	// Vars holds the variables that name servers, users and folders. The test
	// must see puppet_dir under the same path as the host does.
	Vars                                  map[string]string
	SSHKey, KnownHosts, OpenStackPassword string
	OtherSecrets                          []string // such as the kubeconfig's token
	// Groups works in the example's project.
	Groups *secgroups.Client
	// Cluster has a worker pool with a key of the installer's, and rolls changes out.
	Cluster *cluster.Client
	// Branch returns the files of main, and Commit writes one there.
	Branch func() map[string]string
	Commit func(path, content string)
	// Verify fails the test unless the commit is main's tip, signed with SSHKey.
	Verify func(hash string)
	// Lookup returns db::password from the hiera data, given the paths of all three files.
	Lookup func(data, privateKey, certificate string) string
}

const (
	group    = "latchkey_security_groups.cluster"
	attached = "latchkey_security_group_attachment.puppet"
	command  = "latchkey_host_command.reload"
	nodeKeys = "latchkey_node_keys.workers"
	value    = "latchkey_hiera_value.db_password"
	host     = "latchkey_host_files.puppet"
	branch   = "latchkey_git_files.cluster"

	keysConfig = "99-worker-latchkey-ssh"
	workers    = "clusters/east/99-worker-ssh.yaml"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Run applies the example, updates it, repairs drift in it and destroys it.
func Run(t *testing.T, p *tofutest.Provider, s Servers) {
	w := p.Workspace(t)
	must(0, os.CopyFS(w.Dir, os.DirFS(filepath.Join(p.Source, "example"))))
	eyamlKey := string(must(eyamlkeys.GenerateKey()).PrivateKeyPEM())
	for name, content := range map[string]string{"eyaml_key_file": eyamlKey, "ssh_key_file": s.SSHKey, "known_hosts_file": s.KnownHosts} {
		w.Write(name, content)
		w.Vars[name] = name
	}
	maps.Copy(w.Vars, s.Vars)
	w.Vars["cluster"], w.Vars["openstack_password"] = "east", s.OpenStackPassword
	data, certificate := filepath.Join(s.Vars["puppet_dir"], "data/common.eyaml"), filepath.Join(s.Vars["puppet_dir"], "public_key.pkcs7.pem")
	privateKey, reloads := filepath.Join(s.Vars["puppet_dir"], "private_key.pkcs7.pem"), filepath.Join(s.Vars["puppet_dir"], "reloads")
	w.Vars["reload_command"] = `echo "$DB_PASSWORD" >>` + sshx.Quote(reloads)
	log := filepath.Join(t.TempDir(), "log")
	w.Env = []string{"TF_LOG_PROVIDER=debug", "TF_LOG_PATH=" + log}
	var passwords string

	// set changes the variables, and returns a check that the servers agree.
	set := func(password, network, canonical string) func() {
		signer, _, err := sshx.GenerateKey(sshx.Ed25519)
		key := must(signer, err).AuthorizedKey()
		w.Vars["db_password"], w.Vars["admin_networks"], w.Vars["node_keys"] = password, fmt.Sprintf("[%q]", network), fmt.Sprintf("[%q]", key)
		passwords += password + "\n"
		return func() {
			t.Helper()
			rules := Rules(t, s.Groups, "east-puppet")
			if want := []string{"egress any to 0.0.0.0/0", "ingress tcp 22 from " + canonical, "ingress tcp 8140 from group east-nodes ipv4"}; !slices.Equal(rules, want) {
				t.Fatalf("the group has %q, want %q", rules, want)
			}
			if got := s.Lookup(data, privateKey, certificate); got != password {
				t.Fatalf("the secret on the host is %q, want %q", got, password)
			}
			if mode := must(os.Stat(certificate)).Mode(); mode != 0o644 {
				t.Fatalf("the certificate has mode %v", mode)
			}
			if report, err := s.Groups.Check(t.Context(), s.Vars["puppet_server_id"], must(secgroups.ParseRule("tcp 22 from "+canonical))); !report.OK() {
				t.Fatalf("the server is closed: %v, %v", report, err)
			}
			if got := string(must(os.ReadFile(reloads))); got != passwords {
				t.Fatalf("the command ran with %q, want %q", got, passwords)
			}
			if got := must(s.Cluster.Get(t.Context(), keysConfig)).Keys(); len(got) != 1 || got[0].Text != key {
				t.Fatalf("the cluster has the keys %v", got)
			}
			s.Verify(w.Output("commit"))
			if got, want := s.Branch()[workers], must(must(machineconfig.SSHKeys(machineconfig.Worker, key)).YAML()); got != string(want) {
				t.Fatalf("the branch holds\n%s\nwant\n%s", got, want)
			}
		}
	}

	agree := set("first-secret", "192.0.2.77/24", "192.0.2.0/24")
	w.Apply("create "+group, "create "+value, "create "+host, "create "+branch, "create "+attached, "create "+command, "create "+nodeKeys)
	agree()

	agree = set("second-secret", "2001:DB8::/32", "2001:db8::/32")
	w.Apply("update "+group, "update "+value, "update "+host, "update "+branch, "update "+command, "update "+nodeKeys)
	agree()

	id := w.Output("security_group_id")
	must(s.Groups.Ensure(t.Context(), secgroups.Group{ID: id, Prune: true, Rules: []secgroups.Rule{must(secgroups.ParseRule("tcp 23 from 0.0.0.0/0"))}}))
	must(0, errors.Join(os.WriteFile(data, []byte("pasted-by-hand"), 0o600), os.Chmod(certificate, 0o666)))
	s.Commit(workers, "edited-by-hand")
	s.Commit("clusters/east/theirs.yaml", "theirs")
	must(0, os.WriteFile(privateKey, []byte("pasted-by-hand"), 0o600))
	must(s.Groups.Detach(t.Context(), secgroups.Attachment{ServerID: s.Vars["puppet_server_id"], GroupIDs: []string{id}}))
	intruder, _, err := sshx.GenerateKey(sshx.Ed25519)
	edited := must(s.Cluster.Get(t.Context(), keysConfig))
	must(edited.AddKeys(must(intruder, err).AuthorizedKey()))
	must(s.Cluster.Apply(t.Context(), edited, cluster.ApplyOptions{}))
	// The command's host_key comes from the files, so it is planned, and does not run.
	w.Apply("update "+group, "update "+host, "update "+branch, "update "+attached, "update "+command, "update "+nodeKeys)
	agree()

	w.Destroy()
	if _, err := s.Groups.Read(t.Context(), id); !errors.Is(err, secgroups.ErrNotFound) {
		t.Errorf("reading the destroyed group: %v", err)
	}
	if _, err := s.Cluster.Get(t.Context(), keysConfig); !errors.Is(err, cluster.ErrNotFound) {
		t.Errorf("reading the destroyed config: %v", err)
	}
	for _, path := range []string{data, certificate, privateKey} {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s was not removed: %v", path, err)
		}
	}
	if got := s.Branch(); !maps.Equal(got, map[string]string{"clusters/east/theirs.yaml": "theirs"}) {
		t.Errorf("the branch is left with %q", got)
	}
	logged := must(os.ReadFile(log))
	for _, from := range []string{"sshx: ", "gitclone: ", "secgroups: ", "cluster: "} {
		if !bytes.Contains(logged, []byte(from)) {
			t.Errorf("TF_LOG has no line from %s", from)
		}
	}
	w.Watch("TF_LOG", logged)
	w.Hides(s.OtherSecrets...)
	w.Hides("first-secret", "second-secret", eyamlKey, s.SSHKey, "pasted-by-hand", "edited-by-hand")
	if len(s.OpenStackPassword) >= 12 { // a short word could turn up by chance
		w.Hides(s.OpenStackPassword)
	}
}

// Rules returns a group's rules as sorted text.
func Rules(t *testing.T, c *secgroups.Client, nameOrID string) (rules []string) {
	t.Helper()
	g, err := c.Read(t.Context(), nameOrID)
	if err != nil {
		t.Fatal(err)
	}
	for _, rule := range g.Rules {
		rules = append(rules, rule.String())
	}
	slices.Sort(rules)
	return rules
}
