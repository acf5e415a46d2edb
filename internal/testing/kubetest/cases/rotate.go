package cases

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/machineconfig/cluster"
)

func rotation(add, remove string, roles ...machineconfig.Role) machineconfig.RotateOptions {
	return machineconfig.RotateOptions{Add: keysOf(strings.Fields(add)), Remove: keysOf(strings.Fields(remove)), Roles: roles}
}

func (e *Env) rotate(add, remove string, roles ...machineconfig.Role) cluster.Changes {
	e.Helper()
	changes, err := e.Client.RotateKeys(e.Context(), rotation(add, remove, roles...))
	e.must(err)
	return changes
}

const keyFile = "/home/core/.ssh/authorized_keys.d/extra"

func keyFileConfig(comments ...string) *machineconfig.MachineConfig {
	m, _ := machineconfig.Builder{Name: "50-file", Role: "worker", Files: []machineconfig.NodeFile{
		{Path: keyFile, Contents: machineconfig.Text(strings.Join(keysOf(comments), "\n"))},
	}}.Build()
	return m
}

var rotateCases = []testCase{
	{"rotation adds everywhere before it removes anywhere", func(e *Env) {
		e.create("10-team", "master", "old")
		e.create("50-infra", "infra", "old", "b")
		e.create(workerSSH, "worker", "a")
		e.setEntries(workerSSH, Key("a")+"\n"+Key("old")+"-laptop\n")
		e.annotate(workerSSH)
		e.AddPool("worker", 1, "worker")
		e.AddPool("master", 1, "master")
		e.before = func(string) {
			if !slices.Contains(e.Comments("10-team"), "old") || !slices.Contains(e.Comments("50-infra"), "old") || !slices.Contains(e.Comments(workerSSH), "old-laptop") {
				e.want("master keys at a removal", e.Comments("99-master-ssh"), "new")
				e.want("worker keys at a removal", e.Comments(workerSSH)[2:], "new")
			}
		}
		changes := e.rotate("new", "old", "worker", "master")
		e.want("writes", e.writes, "PUT machineconfigs/"+workerSSH, "POST machineconfigs",
			"PUT machineconfigs/10-team", "PUT machineconfigs/50-infra", "PUT machineconfigs/"+workerSSH)
		e.want("created", changes.Created, "99-master-ssh")
		e.want("updated", changes.Updated, "10-team", "50-infra", workerSSH)
		e.want("worker keys", e.Comments(workerSSH), "a", "new")
		for _, name := range changes.Updated {
			e.wantGone(name, "old")
		}

		e.writes = nil
		if changes = e.rotate("new", "old", "worker", "master"); !changes.Empty() {
			e.Fatalf("the second rotation reports %+v", changes)
		}
		e.want("writes", e.writes)
		e.want("pools whose nodes still have the key", e.rotate("", "old").Pools, "master", "worker")
	}},
	{"rotation guards the last key before any write", func(e *Env) {
		e.create(workerSSH, "worker", "old")
		e.create("99-master-ssh", "master", "old")
		o := rotation("new", "old", "worker")
		_, err := e.Client.RotateKeys(e.Context(), o)
		e.wantError(err, machineconfig.ErrLastKey)
		e.want("writes", e.writes)
		o.AllowLockout = true
		_, err = e.Client.RotateKeys(e.Context(), o)
		e.must(err)
		e.want("keys", e.Comments("99-master-ssh"))
	}},
	{"the guard goes by a pool's own selector", func(e *Env) {
		e.create(workerSSH, "worker", "a")
		e.create("99-edge-ssh", "edge", "b")
		e.AddPool("edge", 1, "edge")
		_, err := e.Client.RotateKeys(e.Context(), rotation("", "b"))
		e.wantError(err, machineconfig.ErrLastKey)
	}},
	{"rotation removes a bad line, and refuses a mistyped key", func(e *Env) {
		e.create(workerSSH, "worker", "a")
		e.setEntries(workerSSH, Key("a"), "ssh rsa ABC")
		if _, err := e.Client.RotateKeys(e.Context(), machineconfig.RotateOptions{Remove: []string{"ssh rsa XYZ"}}); err == nil {
			e.Fatal("a mistyped key passed for an absent one")
		}
		_, err := e.Client.RotateKeys(e.Context(), machineconfig.RotateOptions{Remove: []string{"ssh rsa ABC"}})
		e.must(err)
		e.want("keys", e.Comments(workerSSH), "a")
	}},
	{"a conflict spares no key that was listed beside a bad line", func(e *Env) {
		e.create("10-typo", "worker", "a")
		e.setEntries("10-typo", Key("a"), "ssh rsa ABC")
		e.create(workerSSH, "worker", "old")
		e.interpose(func() { e.setEntries(workerSSH, Key("old"), Key("racer")) })
		_, err := e.Client.RotateKeys(e.Context(), machineconfig.RotateOptions{Remove: []string{"ssh rsa ABC\r\n" + Key("old")}})
		e.must(err)
		e.want("keys", slices.Concat(e.Comments("10-typo"), e.Comments(workerSSH)), "a", "racer")
	}},
	{"rotation starts over after a conflict", func(e *Env) {
		e.create(workerSSH, "worker", "old")
		e.interpose(func() { e.setEntries(workerSSH, Key("old"), Key("racer")) })
		e.rotate("new", "old", "worker")
		e.want("keys", e.Comments(workerSSH), "racer", "new")
	}},
	{"rotation finds a copy that is made meanwhile", func(e *Env) {
		e.create(workerSSH, "worker", "a", "b")
		e.interpose(func() { e.create("50-copy", "worker", "b") })
		e.want("updated", e.rotate("", "b").Updated, "50-copy", workerSSH)
	}},
	{"rotation tells when two editors took the last two keys", func(e *Env) {
		e.create(workerSSH, "worker", "a")
		e.create("50-extra", "worker", "b")
		e.interpose(func() { e.send(http.MethodDelete, "machineconfigs/50-extra", "") })
		changes, err := e.Client.RotateKeys(e.Context(), rotation("", "a"))
		e.wantError(err, machineconfig.ErrLastKey)
		e.want("updated", changes.Updated, workerSSH)
	}},
	{"a key in a file is revoked only with consent", func(e *Env) {
		e.create(workerSSH, "worker", "old")
		e.apply(keyFileConfig("old", "b"), cluster.ApplyOptions{})
		e.AddPool("worker", 1, "worker")
		e.writes = nil
		o := rotation("new", "old", "worker")
		_, err := e.Client.RotateKeys(e.Context(), o)
		if e.wantError(err, machineconfig.ErrKeyInFile); !strings.Contains(err.Error(), "50-file") || !strings.Contains(err.Error(), keyFile) {
			e.Fatal(err)
		}
		e.want("writes", e.writes)
		o.AllowFileEdits = true
		changes, err := e.Client.RotateKeys(e.Context(), o)
		e.must(err)
		e.want("updated", changes.Updated, "50-file", workerSSH)
		if keys := e.export("50-file").Keys(); len(keys) != 1 || keys[0].Comment != "b" {
			e.Fatalf("the file holds %v", keys)
		}
		e.want("pools whose nodes still have the key", e.rotate("", "old").Pools, "worker")
		_, _, err = e.WaitThrough(changes, 0, e.rollOut)
		e.must(err)
		_, err = e.Client.RotateKeys(e.Context(), rotation("", "new"))
		e.wantError(err, machineconfig.ErrLastKey)
	}},
	{"a key that reaches a file meanwhile is not called revoked", func(e *Env) {
		e.create(workerSSH, "worker", "a", "old")
		file, err := keyFileConfig("old").JSON()
		e.must(err)
		e.interpose(func() { e.send(http.MethodPost, "machineconfigs", string(file)) })
		_, err = e.Client.RotateKeys(e.Context(), rotation("", "old"))
		e.wantError(err, machineconfig.ErrKeyInFile)
	}},
	{"racing editors lose no key", func(e *Env) {
		var (
			editors sync.WaitGroup
			want    []string
		)
		for i := range 8 {
			first, second := fmt.Sprint("first-", i), fmt.Sprint("second-", i)
			want = append(want, second)
			// The writes of one client would take turns.
			client, err := cluster.New(&http.Client{Transport: e}, e.url, cluster.Options{})
			e.must(err)
			editors.Go(func() {
				for _, o := range []machineconfig.RotateOptions{rotation(first, "", "worker"), rotation(second, first, "worker")} {
					if _, err := client.RotateKeys(e.Context(), o); err != nil {
						e.Error(err)
					}
				}
			})
		}
		editors.Wait()
		e.want("keys", slices.Sorted(slices.Values(e.Comments(workerSSH))), want...)
		e.Logf("24 edits took %d writes", len(e.writes))
	}},
}
