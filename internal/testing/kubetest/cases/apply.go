package cases

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/machineconfig/cluster"
)

const workerSSH = "99-worker-ssh"

func (e *Env) apply(m *machineconfig.MachineConfig, o cluster.ApplyOptions) cluster.Changes {
	e.Helper()
	changes, err := e.Client.Apply(e.Context(), m, o)
	e.must(err)
	return changes
}

func (e *Env) refuse(m *machineconfig.MachineConfig, want error) {
	e.Helper()
	changes, err := e.Client.Apply(e.Context(), m, cluster.ApplyOptions{})
	e.wantError(err, want)
	if !changes.Empty() {
		e.Fatalf("a refused Apply reports %+v", changes)
	}
}

func (e *Env) export(name string, add ...string) *machineconfig.MachineConfig {
	e.Helper()
	m, err := e.Client.Get(e.Context(), name)
	e.must(err)
	_, err = m.AddKeys(keysOf(add)...)
	e.must(err)
	return m
}

func (e *Env) raw(name string) string {
	e.Helper()
	return e.send(http.MethodGet, "machineconfigs/"+name, "")
}

// annotate leaves what a client-side kubectl apply leaves.
func (e *Env) annotate(name string) {
	e.send(http.MethodPatch, "machineconfigs/"+name,
		`{"metadata":{"annotations":{"kubectl.kubernetes.io/last-applied-configuration":`+e.json(e.raw(name))+`}}}`)
}

func (e *Env) wantGone(name, comment string) {
	e.Helper()
	if raw := e.raw(name); strings.Contains(raw, strings.Fields(Key(comment))[1]) {
		e.Fatalf("the key of %s is still in %s", comment, raw)
	}
}

var applyCases = []testCase{
	{"apply creates, leaves alone and updates", func(e *Env) {
		e.AddPool("worker", 1, "worker")
		e.AddPool("infra", 1, "worker", "infra")
		e.AddPool("master", 1, "master")
		changes := e.apply(e.build(workerSSH, "worker", "a"), cluster.ApplyOptions{})
		e.want("created", changes.Created, workerSSH)
		e.want("pools", changes.Pools, "infra", "worker")
		first := e.raw(workerSSH)
		if changes = e.apply(e.build(workerSSH, "worker", "a"), cluster.ApplyOptions{}); !changes.Empty() || e.raw(workerSSH) != first {
			e.Fatalf("the second Apply changed something: %+v", changes)
		}
		e.want("pools", changes.Pools, "infra", "worker")
		e.want("updated", e.apply(e.build(workerSSH, "worker", "b"), cluster.ApplyOptions{}).Updated, workerSSH)
		e.want("keys", e.Comments(workerSSH), "b")
	}},
	{"a dry run stores nothing", func(e *Env) {
		dry := cluster.ApplyOptions{DryRun: true}
		e.want("created", e.apply(e.build(workerSSH, "worker", "a"), dry).Created, workerSSH)
		_, err := e.Client.Get(e.Context(), workerSSH)
		e.wantError(err, cluster.ErrNotFound)
		e.apply(e.build(workerSSH, "worker", "a"), cluster.ApplyOptions{})
		e.want("updated", e.apply(e.build(workerSSH, "worker", "b"), dry).Updated, workerSSH)
		e.want("updated", e.apply(e.export(workerSSH, "c"), dry).Updated, workerSSH)
		changes, err := e.Client.Delete(e.Context(), workerSSH, cluster.DeleteOptions{DryRun: true, AllowLockout: true})
		e.must(err)
		e.want("deleted", changes.Deleted, workerSSH)
		e.want("keys", e.Comments(workerSSH), "a")
		if _, err := e.Client.Wait(e.Context(), changes, cluster.WaitOptions{}); err == nil {
			e.Fatal("Wait took a dry run")
		}
	}},
	{"apply keeps another manager's keys unless forced", func(e *Env) {
		e.create(workerSSH, "worker", "theirs")
		e.annotate(workerSSH)
		e.refuse(e.build(workerSSH, "worker", "ours"), cluster.ErrConflict)
		e.want("keys", e.Comments(workerSSH), "theirs")
		e.apply(e.build(workerSSH, "worker", "ours"), cluster.ApplyOptions{Force: true})
		e.want("keys", e.Comments(workerSSH), "ours")
		e.wantGone(workerSSH, "theirs")
	}},
	{"replace drops what another manager added, and guards the last key", func(e *Env) {
		m := e.build(workerSSH, "worker", "ours")
		e.want("created", e.apply(m, replace).Created, workerSSH)
		e.setEntries(workerSSH, Key("theirs"))
		e.annotate(workerSSH)
		e.send(http.MethodPatch, "machineconfigs/"+workerSSH, `{"spec":{"kernelArguments":["nosmt"]},"metadata":{"finalizers":["example.com/a"]}}`)
		defer e.send(http.MethodPatch, "machineconfigs/"+workerSSH, `{"metadata":{"finalizers":null}}`)
		keyless, err := machineconfig.Builder{Name: workerSSH, Role: "worker", KernelArguments: []string{"a"}}.Build()
		e.must(err)
		_, err = e.Client.Apply(e.Context(), keyless, replace)
		e.wantError(err, machineconfig.ErrLastKey)
		e.want("updated", e.apply(m, replace).Updated, workerSSH)
		e.wantGone(workerSSH, "theirs")
		if raw := e.raw(workerSSH); strings.Contains(raw, "nosmt") || !strings.Contains(raw, `"finalizers":["example.com/a"]`) {
			e.Fatalf("the server has %s", raw)
		}
		e.writes = nil
		e.want("unchanged", e.apply(m, replace).Unchanged, workerSSH)
		e.want("writes", e.writes)
	}},
	{"an old manifest does not undo a rotation", func(e *Env) {
		old := e.build(workerSSH, "worker", "old")
		e.apply(old, cluster.ApplyOptions{})
		e.rotate("new", "old", "worker")
		e.refuse(old, cluster.ErrConflict)
		e.refuse(e.export(workerSSH, "old"), cluster.ErrConflict)
	}},
	{"an export replaces only the version that it came from", func(e *Env) {
		e.create(workerSSH, "worker", "a")
		mine, yours := e.export(workerSSH, "mine"), e.export(workerSSH, "yours")
		e.want("updated", e.apply(mine, cluster.ApplyOptions{}).Updated, workerSSH)
		e.want("unchanged", e.apply(mine, cluster.ApplyOptions{}).Unchanged, workerSSH)
		e.refuse(yours, cluster.ErrConflict)
		e.want("keys", e.Comments(workerSSH), "a", "mine")
		e.apply(yours, cluster.ApplyOptions{Force: true})
		e.want("keys", e.Comments(workerSSH), "a", "yours")
	}},
	{"an edit between apply's check and its write is kept", func(e *Env) {
		e.create(workerSSH, "worker", "a")
		e.interpose(func() { e.setEntries(workerSSH, Key("a"), Key("racer")) })
		e.refuse(e.export(workerSSH, "mine"), cluster.ErrConflict)
		e.want("keys", e.Comments(workerSSH), "a", "racer")
	}},
	{"the installer's nulls are applied", func(e *Env) {
		configs, err := machineconfig.Parse([]byte(`{"apiVersion":"machineconfiguration.openshift.io/v1","kind":"MachineConfig",
			"metadata":{"name":"50-args","creationTimestamp":null,"labels":{"machineconfiguration.openshift.io/role":"worker"}},
			"spec":{"config":null,"extensions":null,"fips":false,"kernelArguments":["nosmt"],"osImageURL":""}}`))
		e.must(err)
		e.want("created", e.apply(configs[0], cluster.ApplyOptions{}).Created, "50-args")
	}},
	{"text arrives as it was", func(e *Env) {
		m, err := machineconfig.Builder{Name: "50-text", Role: "worker", Units: []machineconfig.Unit{
			{Name: "a.service", Contents: machineconfig.Text("[Unit]\nDescription=a\u0085\u2028\u007f\ufeff <é😀> \\/\n")},
		}}.Build()
		e.must(err)
		e.apply(m, cluster.ApplyOptions{})
		stored := e.export("50-text")
		stored.DropServerMetadata()
		got, _ := stored.YAML()
		want, _ := m.YAML()
		e.want("manifest", []string{string(got)}, string(want))
	}},
	{"an invalid config is not sent", func(e *Env) {
		e.create(workerSSH, "worker", "a")
		e.setEntries(workerSSH, strings.Replace(Key("a"), "-", " ", 1))
		_, err := e.Client.Apply(e.Context(), e.export(workerSSH, "b"), cluster.ApplyOptions{})
		if _, ok := errors.AsType[*machineconfig.ValidationError](err); !ok {
			e.Fatalf("got %v, want a ValidationError", err)
		}
		e.want("writes", e.writes)
	}},
	{"apply and delete guard the last key", func(e *Env) {
		e.AddPool("worker", 1, "worker")
		e.apply(e.build(workerSSH, "worker", "a"), cluster.ApplyOptions{})
		keyless, err := machineconfig.Builder{Name: workerSSH, Role: "worker", KernelArguments: []string{"nosmt"}}.Build()
		e.must(err)
		e.refuse(keyless, machineconfig.ErrLastKey)
		e.refuse(e.build(workerSSH, "infra", "a"), machineconfig.ErrLastKey)
		_, err = e.Client.Delete(e.Context(), workerSSH, cluster.DeleteOptions{})
		e.wantError(err, machineconfig.ErrLastKey)
		e.want("keys", e.Comments(workerSSH), "a")
		e.apply(keyless, cluster.ApplyOptions{AllowLockout: true})
		e.want("keys", e.Comments(workerSSH))
	}},
	{"delete checks again after a racing edit", func(e *Env) {
		e.create(workerSSH, "worker", "a")
		e.create("50-extra", "worker", "b")
		e.interpose(func() {
			e.send(http.MethodDelete, "machineconfigs/"+workerSSH, "")
			e.setEntries("50-extra", Key("a"))
		})
		_, err := e.Client.Delete(e.Context(), "50-extra", cluster.DeleteOptions{})
		e.wantError(err, machineconfig.ErrLastKey)
	}},
	{"deleting twice changes nothing, and no name deletes nothing", func(e *Env) {
		e.create(workerSSH, "worker", "a")
		e.create("50-extra", "worker", "b")
		e.AddPool("worker", 1, "worker")
		for _, want := range [][]string{{"50-extra"}, nil} {
			changes, err := e.Client.Delete(e.Context(), "50-extra", cluster.DeleteOptions{})
			e.must(err)
			e.want("deleted", changes.Deleted, want...)
			e.want("pools", changes.Pools, "worker")
		}
		for _, name := range []string{"", "..", "a/b"} {
			if _, err := e.Client.Delete(e.Context(), name, cluster.DeleteOptions{AllowLockout: true}); err == nil {
				e.Errorf("Delete took the name %q", name)
			}
		}
		_, err := e.Client.Get(e.Context(), workerSSH+"?x")
		e.wantError(err, cluster.ErrNotFound)
		e.want("keys", e.Comments(workerSSH), "a")
	}},
	{"a dry run previews each pool", func(e *Env) {
		e.create("10-agent", "infra", "a")
		e.AddPool("worker", 1, "worker")
		e.AddPool("infra", 1, "worker", "infra")
		e.AddPool("master", 1, "master")
		file := func(name string, role machineconfig.Role, path string) *machineconfig.MachineConfig {
			m, err := machineconfig.Builder{Name: name, Role: role, Files: []machineconfig.NodeFile{{Path: path}}}.Build()
			e.must(err)
			return m
		}
		verdicts := func(c cluster.Changes) (lines []string) {
			for _, report := range c.Previews {
				lines = append(lines, strings.SplitN(report.String(), "\n", 2)[0])
			}
			return lines
		}
		e.apply(file("20-agent", "infra", "/etc/agent"), cluster.ApplyOptions{})
		e.want("apply", verdicts(e.apply(file("50-conf", "worker", "/etc/agent/conf"), cluster.ApplyOptions{DryRun: true})),
			"pool infra: the operator will refuse this", "pool worker: nodes reboot under the default policy")
		e.want("apply again", verdicts(e.apply(e.export("20-agent"), cluster.ApplyOptions{DryRun: true})), "pool infra: no change")
		changes, err := e.Client.Delete(e.Context(), "10-agent", cluster.DeleteOptions{DryRun: true})
		if e.wantError(err, machineconfig.ErrLastKey); len(changes.Previews) != 1 || !changes.Previews[0].Lockout {
			e.Fatalf("got %+v", changes)
		}
	}},
	{"deletions at the same time leave a key", func(e *Env) {
		var deletions sync.WaitGroup
		names, errs := []string{"10-a", "20-b", "30-c"}, make([]error, 3)
		for _, name := range names {
			e.create(name, "worker", name)
		}
		e.before = func(string) { time.Sleep(20 * time.Millisecond) } // lets the others read meanwhile
		for i, name := range names {
			deletions.Go(func() { _, errs[i] = e.Client.Delete(e.Context(), name, cluster.DeleteOptions{}) })
		}
		deletions.Wait()
		e.wantError(errors.Join(errs...), machineconfig.ErrLastKey)
		if left, err := e.Client.List(e.Context()); err != nil || len(left) != 1 {
			e.Fatal(left, err)
		}
	}},
	{"list follows pages", func(e *Env) {
		var want, got []string
		for i := range 45 {
			want = append(want, fmt.Sprintf("%02d-config", i))
			e.create(want[i], "worker", "a")
		}
		configs, err := e.Client.List(e.Context())
		e.must(err)
		for _, m := range configs {
			got = append(got, m.Name())
		}
		e.want("names", got, want...)
	}},
}
