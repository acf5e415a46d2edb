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
	{"racing editors lose no key", func(e *Env) {
		var (
			editors sync.WaitGroup
			want    []string
		)
		for i := range 8 {
			first, second := fmt.Sprint("first-", i), fmt.Sprint("second-", i)
			want = append(want, second)
			editors.Go(func() {
				for _, o := range []machineconfig.RotateOptions{rotation(first, "", "worker"), rotation(second, first, "worker")} {
					if _, err := e.Client.RotateKeys(e.Context(), o); err != nil {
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
