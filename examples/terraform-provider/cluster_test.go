package main_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/internal/testing/kubetest/cases"
	"github.com/latchkey/latchkey/internal/testing/tofutest"
	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/machineconfig/cluster"
	"github.com/latchkey/latchkey/machineconfig/cluster/clustertest"
)

const keysResource, configResource = "latchkey_node_keys.k", "latchkey_machine_config.m"

func startCluster(t *testing.T, configs ...*machineconfig.MachineConfig) *clustertest.Server {
	s := must(clustertest.Start(clustertest.Options{Configs: configs}))
	t.Cleanup(s.Close)
	return s
}

type nodes struct {
	*tofutest.Workspace
	*clustertest.Server
	t *testing.T
}

func newNodes(t *testing.T, configs ...*machineconfig.MachineConfig) nodes {
	n := nodes{workspace(t), startCluster(t, configs...), t}
	n.Write("provider.tf", fmt.Sprintf(`provider "latchkey" { kubernetes_host = %q }`, n.URL))
	return n
}

func nodeKeys(more string, comments ...string) string {
	var keys []string
	for _, comment := range comments {
		keys = append(keys, fmt.Sprintf("%q", cases.Key(comment)+"\n"))
	}
	return fmt.Sprintf("resource \"latchkey_node_keys\" \"k\" {\nrole = \"worker\"\nkeys = [%s]\n%s\n}", strings.Join(keys, ", "), more)
}

// opens checks the comments of the keys that a pool's nodes run.
func (n nodes) opens(pool string, want ...string) {
	n.t.Helper()
	var got []string
	for _, key := range n.Running(pool).Keys() {
		got = append(got, key.Comment)
	}
	equal(n.t, "the keys of "+pool, fmt.Sprint(slices.Compact(slices.Sorted(slices.Values(got)))), fmt.Sprint(want))
}

func (n nodes) manifest(b machineconfig.Builder, more ...string) {
	n.Write("manifest.yaml", string(must(must(b.Build()).YAML())))
	n.Configure("resource \"latchkey_machine_config\" \"m\" {\nmanifest = file(\"manifest.yaml\")\nwait_for_rollout = true\nrollout_timeout = \"20s\"\n}", strings.Join(more, "\n"))
}

func TestNodeKeys(t *testing.T) {
	n := newNodes(t, must(machineconfig.SSHKeys(machineconfig.Master, cases.Key("a"))))
	n.Configure(strings.Replace(nodeKeys("", "a"), "ssh-ed25519", "ssh ed25519", 1))
	n.Refuses(map[string]string{"keys = «": "machineconfig:"})
	n.Configure(nodeKeys("wait_for_rollout = true", "a", "b"))
	n.Apply("create " + keysResource)
	n.opens("worker", "a", "b")

	n.Configure(nodeKeys("", "b"))
	wantWarning(t, n.Plan("update "+keysResource), "is also in 99-master-ssh")
	n.Apply("update " + keysResource)
	n.opens("worker", "b")
	n.opens("master", "a")

	n.Configure(nodeKeys(`name = "50-keys"`, "c"))
	n.Apply("update " + keysResource)
	n.opens("worker", "c")

	if got := n.Try("destroy", "-auto-approve").Errors; len(got) != 1 || !strings.Contains(got[0].Detail, "no usable SSH key would be left") {
		t.Fatalf("destroying the pool's last keys gave %v", got)
	}
	n.opens("worker", "c")
	must(n.Client().Apply(t.Context(), must(machineconfig.SSHKeys(machineconfig.Worker, cases.Key("d"))), cluster.ApplyOptions{}))
	n.Destroy()
	n.opens("worker", "d")
}

func TestImportedNodeKeysLeaveTheRestOfTheirConfig(t *testing.T) {
	b := machineconfig.Builder{Name: "50-site", Role: machineconfig.Worker, Keys: []string{cases.Key("a")}, KernelArguments: []string{"quiet"}}
	n := newNodes(t, must(b.Build()), must(machineconfig.SSHKeys(machineconfig.Worker, cases.Key("installer"))))
	config := nodeKeys(`name = "50-site"`, "b")
	n.Configure(config)
	n.Refuses(map[string]string{"keys = «": "import it"})
	n.Configure(config, "import {\nto = "+keysResource+"\nid = \"50-site\"\n}")
	n.Apply("update " + keysResource)
	n.opens("worker", "b", "installer")
	n.Destroy()
	n.opens("worker", "installer")
	equal(t, "the kernel argument stays", strings.Contains(string(must(n.Running("worker").YAML())), "quiet"), true)
}

func TestMachineConfig(t *testing.T) {
	file := func(path, text string) []machineconfig.NodeFile {
		return []machineconfig.NodeFile{{Path: path, Contents: machineconfig.Text(text)}}
	}
	n := newNodes(t, must(machineconfig.Builder{Name: "10-agent", Role: machineconfig.Worker, Files: file("/etc/agent", "")}.Build()))
	b := machineconfig.Builder{Name: "50-site", Role: machineconfig.Worker, Files: file("/etc/agent/extra.conf", "")}
	n.manifest(b)
	if got := n.Try("plan").Errors; len(got) != 1 || !strings.Contains(got[0].Detail, "would not take the change") {
		t.Fatalf("a file below a file gave %v", got)
	}
	b.Files = file("/etc/site", "one")
	n.manifest(b)
	wantWarning(t, n.Plan("create "+configResource), "Pool worker will reboot")
	n.Apply("create " + configResource)

	drift := b
	drift.KernelArguments = []string{"pasted-by-hand"}
	must(must(cluster.New(http.DefaultClient, n.URL, cluster.Options{FieldManager: "other"})).Apply(t.Context(), must(drift.Build()), cluster.ApplyOptions{Force: true}))
	n.Apply("update " + configResource)
	equal(t, "the other's argument stays", strings.Contains(string(must(n.Running("worker").YAML())), "pasted"), false)

	// A rollout that fails is waited for again.
	must(0, n.Degrade("worker", "the disk is full"))
	b.Files = file("/etc/site", "two")
	n.manifest(b)
	n.Refuses(map[string]string{"": "the disk is full"})
	must(0, n.Degrade("worker", ""))
	n.Apply("update " + configResource)

	n.Raw("state", "rm", configResource)
	n.Refuses(map[string]string{"manifest = «": "import it"})
	n.manifest(b, "import {\nto = "+configResource+"\nid = \"50-site\"\n}")
	equal(t, "warnings on import", len(n.Plan("update "+configResource).Warnings), 0)
	n.Apply("update " + configResource)
	n.Destroy()
	equal(t, "the file stays", strings.Contains(string(must(n.Running("worker").YAML())), "/etc/site"), false)
}

func TestOnlyKeysAreNotTaintedByASlowRollout(t *testing.T) {
	n := newNodes(t)
	must(0, n.Degrade("worker", "the disk is full"))
	n.Configure(nodeKeys("wait_for_rollout = true\nrollout_timeout = \"2s\"", "a"))
	wantWarning(t, n.Apply("create "+keysResource), "The rollout did not finish")
}
