package cases

import (
	"errors"
	"net/http"
	"strings"

	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/machineconfig/cluster"
)

var (
	force   = cluster.ApplyOptions{Force: true}
	replace = cluster.ApplyOptions{Replace: true}
)

func (e *Env) buildWith(b machineconfig.Builder) *machineconfig.MachineConfig {
	e.Helper()
	b.Role = "worker"
	m, err := b.Build()
	e.must(err)
	return m
}

func (e *Env) arguments(name string, arguments ...string) *machineconfig.MachineConfig {
	e.Helper()
	return e.buildWith(machineconfig.Builder{Name: name, KernelArguments: arguments})
}

func (e *Env) post(m *machineconfig.MachineConfig) {
	e.Helper()
	data, err := m.JSON()
	e.must(err)
	e.send(http.MethodPost, "machineconfigs", string(data))
}

func (e *Env) wantMessage(err error, parts ...string) {
	e.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			e.Fatalf("got error %v, want one that says %q", err, part)
		}
	}
}

func (e *Env) wantRefusal(changes cluster.Changes, err error, part string) {
	e.Helper()
	if _, ok := errors.AsType[*machineconfig.ValidationError](err); !ok || !changes.Empty() {
		e.Fatalf("got %+v and %v, want a ValidationError", changes, err)
	}
	e.wantMessage(err, part)
	e.want("writes", e.writes)
}

var ownershipCases = []testCase{
	{"apply never leaves what another manager set in the spec", func(e *Env) {
		e.create(workerSSH, "worker", "a")
		e.post(e.buildWith(machineconfig.Builder{
			Name: "50-extra", Keys: keysOf([]string{"theirs"}), PasswordHash: machineconfig.Text("$6$salt$hash"),
			KernelArguments: []string{"mitigations=off"}, Labels: map[string]string{"team": "theirs"},
			Units: []machineconfig.Unit{{Name: "a.timer"}},
		}))
		m := e.buildWith(machineconfig.Builder{Name: "50-extra", Units: []machineconfig.Unit{{Name: "a.timer"}}})

		_, err := e.Client.Apply(e.Context(), m, cluster.ApplyOptions{})
		e.wantError(err, cluster.ErrConflict)
		e.wantMessage(err, "spec.config.passwd.users (set by other)", "spec.kernelArguments (set by other)")
		e.want("writes", e.writes)

		e.want("updated", e.apply(m, force).Updated, "50-extra")
		e.wantGone("50-extra", "theirs")
		raw := e.raw("50-extra")
		if strings.Contains(raw, "mitigations") || strings.Contains(raw, "$6$") || !strings.Contains(raw, `"team":"theirs"`) {
			e.Fatalf("the server has %s", raw)
		}
	}},
	{"a field that another manager also applied is not ours alone", func(e *Env) {
		m := e.arguments("50-args", "a")
		e.apply(m, cluster.ApplyOptions{})
		data, err := m.JSON()
		e.must(err)
		e.sendAs(http.MethodPatch, "application/apply-patch+yaml", "machineconfigs/50-args", string(data))

		e.refuse(e.arguments("50-args", "b"), cluster.ErrConflict)
	}},
	{"taking a config over lasts", func(e *Env) {
		for name, o := range map[string]cluster.ApplyOptions{"50-force": force, "50-replace": replace} {
			m := e.buildWith(machineconfig.Builder{Name: name, KernelArguments: []string{"a"}, Extensions: []string{"usbguard"}})
			e.post(m)
			e.want("unchanged", e.apply(m, o).Unchanged, name)

			e.writes = nil
			e.apply(m, o)
			e.want("writes of a rerun", e.writes)
			e.want("updated", e.apply(e.arguments(name, "b"), cluster.ApplyOptions{}).Updated, name)
		}
	}},
	{"our own writes are no conflict", func(e *Env) {
		e.apply(e.build(workerSSH, "worker", "a"), cluster.ApplyOptions{})
		e.apply(e.export(workerSSH, "b"), cluster.ApplyOptions{})
		e.apply(e.build(workerSSH, "worker", "c"), cluster.ApplyOptions{})
		e.rotate("d", "c", "worker")
		e.apply(e.build(workerSSH, "worker", "e"), cluster.ApplyOptions{})
		e.want("keys", e.Comments(workerSSH), "e")

		e.refuse(e.build(workerSSH, "worker", "c", "e"), cluster.ErrConflict)
		e.apply(e.build(workerSSH, "worker", "c", "e"), force)
		if raw := e.raw(workerSSH); strings.Contains(raw, "SHA256") {
			e.Fatalf("a key that is back still counts as revoked: %s", raw)
		}
	}},
	{"what server-side apply stored under our name is ours", func(e *Env) {
		data, err := e.build(workerSSH, "worker", "a").JSON()
		e.must(err)
		e.manager = "latchkey"
		e.sendAs(http.MethodPatch, "application/apply-patch+yaml", "machineconfigs/"+workerSSH, string(data))

		e.want("updated", e.apply(e.build(workerSSH, "worker", "b"), cluster.ApplyOptions{}).Updated, workerSSH)
	}},
	{"a rotation does not make a teammate's key ours to drop", func(e *Env) {
		e.create(workerSSH, "worker", "theirs")
		e.rotate("ours", "", "worker")
		e.rotate("more", "", "worker")
		e.refuse(e.build(workerSSH, "worker", "ours"), cluster.ErrConflict)
	}},
	{"apply drops our old labels, and keeps others'", func(e *Env) {
		e.apply(e.buildWith(machineconfig.Builder{Name: "50-args", KernelArguments: []string{"a"}, Labels: map[string]string{"old": "x"}}), cluster.ApplyOptions{})
		e.send(http.MethodPatch, "machineconfigs/50-args", `{"metadata":{"labels":{"theirs":"x"}},"spec":{"fips":false,"osImageURL":""}}`)

		e.apply(e.arguments("50-args", "b"), cluster.ApplyOptions{})
		if labels := e.export("50-args").Labels(); labels["old"] != "" || labels["theirs"] != "x" {
			e.Fatalf("the labels are %v", labels)
		}
	}},
	{"a config that is created meanwhile is not merged into", func(e *Env) {
		e.interpose(func() { e.post(e.arguments(workerSSH, "theirs")) })
		e.refuse(e.build(workerSSH, "worker", "a"), cluster.ErrConflict)
	}},
	{"a config that a finalizer holds is not deleted", func(e *Env) {
		e.create(workerSSH, "worker", "a")
		e.create("50-args", "worker", "b")
		e.AddPool("worker", 1, "worker")
		e.send(http.MethodPatch, "machineconfigs/50-args", `{"metadata":{"finalizers":["example.com/a"]}}`)
		defer e.send(http.MethodPatch, "machineconfigs/50-args", `{"metadata":{"finalizers":null}}`)

		changes, err := e.Client.Delete(e.Context(), "50-args", cluster.DeleteOptions{})
		e.wantError(err, cluster.ErrConflict)
		e.wantMessage(err, "example.com/a")
		e.want("deleted", changes.Deleted)
		e.refuse(e.build("50-args", "worker", "b"), cluster.ErrConflict)

		_, err = e.Client.Delete(e.Context(), workerSSH, cluster.DeleteOptions{})
		e.wantError(err, machineconfig.ErrLastKey)
	}},
	{"a write puts its key back if another program took the other", func(e *Env) {
		for _, remove := range []func() (cluster.Changes, error){
			func() (cluster.Changes, error) {
				return e.Client.Delete(e.Context(), workerSSH, cluster.DeleteOptions{})
			},
			func() (cluster.Changes, error) {
				return e.Client.Apply(e.Context(), e.arguments(workerSSH, "x"), force)
			},
			func() (cluster.Changes, error) { return e.Client.RotateKeys(e.Context(), rotation("", "a")) },
		} {
			e.reset()
			e.create(workerSSH, "worker", "a")
			e.create("50-extra", "worker", "b")
			e.AddPool("worker", 1, "worker")
			e.interpose(func() { e.send(http.MethodDelete, "machineconfigs/50-extra", "") })

			changes, err := remove()
			e.wantError(err, machineconfig.ErrLastKey)
			e.want("deleted", changes.Deleted)
			e.want("keys", e.Comments(workerSSH), "a")
		}
	}},
	{"a key is put back beside a later edit", func(e *Env) {
		e.create(workerSSH, "worker", "a")
		e.create("50-extra", "worker", "b")
		e.before = func(string) {
			switch len(e.writes) {
			case 1:
				e.send(http.MethodDelete, "machineconfigs/50-extra", "")
			case 2:
				e.send(http.MethodPatch, "machineconfigs/"+workerSSH, `{"spec":{"kernelArguments":["theirs"]}}`)
			}
		}

		_, err := e.Client.Apply(e.Context(), e.arguments(workerSSH, "x"), force)
		e.wantError(err, machineconfig.ErrLastKey)
		e.want("keys", e.Comments(workerSSH), "a")
		if raw := e.raw(workerSSH); !strings.Contains(raw, `["theirs"]`) {
			e.Fatalf("the server has %s", raw)
		}
	}},
}
