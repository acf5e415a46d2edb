package cases

import (
	"net/http"
	"strings"

	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/machineconfig/cluster"
)

func (e *Env) file(name, path string) *machineconfig.MachineConfig {
	e.Helper()
	return e.buildWith(machineconfig.Builder{Name: name, Files: []machineconfig.NodeFile{{Path: path}}})
}

// wantVerdict checks the first line of the first pool's preview.
func (e *Env) wantVerdict(m *machineconfig.MachineConfig, want string) {
	e.Helper()
	report := e.apply(m, cluster.ApplyOptions{DryRun: true}).Previews[0]
	if !strings.HasPrefix(report.String(), "pool worker: "+want) || report.Reboot == strings.HasPrefix(want, "no ") {
		e.Fatalf("got %v with Reboot %v, want %q", report, report.Reboot, want)
	}
}

func (e *Env) onRelease(release string) {
	e.Helper()
	e.reset()
	e.release = release
	e.AddPool("worker", 1, "worker")
}

var previewCases = []testCase{
	{"what a pool would refuse is not stored", func(e *Env) {
		atInstall := machineconfig.Options{AtInstall: true}
		e.post(e.buildWith(machineconfig.Builder{Name: "10-fips", FIPS: true, Options: atInstall}))
		e.post(e.file("20-agent", "/etc/agent"))
		e.AddPool("worker", 1, "worker")

		changes, err := e.Client.Apply(e.Context(), e.file("50-conf", "/etc/agent/conf"), cluster.ApplyOptions{})
		e.wantRefusal(changes, err, "is below the file /etc/agent")
		if len(changes.Previews) != 1 || changes.Previews[0].OK() {
			e.Fatalf("the previews are %v", changes.Previews)
		}

		changes, err = e.Client.Delete(e.Context(), "10-fips", cluster.DeleteOptions{})
		e.wantRefusal(changes, err, "spec.fips")
	}},
	{"a rotation that the pool would refuse is not stored", func(e *Env) {
		e.create(workerSSH, "worker", "old")
		e.create("10-bob", "worker", "bob")
		e.send(http.MethodPatch, "machineconfigs/10-bob", `{"spec":{"config":{"passwd":{"users":[{"name":"bob"}]}}}}`)
		e.AddPool("worker", 1, "worker")

		changes, err := e.Client.RotateKeys(e.Context(), rotation("new", "old", "worker"))
		e.wantRefusal(changes, err, "no user or key can change")
	}},
	{"an old refusal blocks neither a change nor its repair", func(e *Env) {
		e.AddPool("worker", 1, "worker")
		e.post(e.file("20-agent", "/etc/agent"))
		e.post(e.file("30-conf", "/etc/agent/conf"))
		e.post(e.buildWith(machineconfig.Builder{Name: "40-fips", FIPS: true, Options: machineconfig.Options{AtInstall: true}}))

		e.want("created", e.apply(e.arguments("50-args", "a"), cluster.ApplyOptions{}).Created, "50-args")
		_, err := e.Client.Delete(e.Context(), "40-fips", cluster.DeleteOptions{})
		e.must(err)
	}},
	{"the release is the cluster's", func(e *Env) {
		e.onRelease("4.18.7")
		newer := e.buildWith(machineconfig.Builder{Name: workerSSH, Keys: []string{Key("a")}, IgnitionVersion: "3.5.0"})
		changes, err := e.Client.Apply(e.Context(), newer, cluster.ApplyOptions{})
		e.wantRefusal(changes, err, "needs OpenShift 4.19")

		for release, wantErr := range map[string]bool{"4.18": false, "4.18.1": false, "4.19": true} {
			client, err := cluster.New(e.direct, e.url, cluster.Options{Release: release})
			e.must(err)
			_, err = client.Apply(e.Context(), e.arguments("50-args", "a"), cluster.ApplyOptions{DryRun: true})
			if wantErr {
				e.wantMessage(err, "the cluster runs 4.18")
			} else {
				e.must(err)
			}
		}

		provider := e.file("50-provider", "/etc/kubernetes/credential-providers/a.yaml")
		e.onRelease("4.21.0-rc.1")
		e.wantVerdict(provider, "nodes reboot")
		e.onRelease("4.22.0")
		e.wantVerdict(provider, "no reboot")
		e.onRelease("")
		e.wantVerdict(provider, "nodes may reboot")
	}},
	{"the disruption policy is the cluster's", func(e *Env) {
		e.AddPool("worker", 1, "worker")
		keys := e.build(workerSSH, "worker", "a")
		e.wantVerdict(keys, "no reboot under the default policy")

		e.SetPolicy(`{"sshkey": {"actions": [{"type": "Reboot"}]}, "units": [{"name": "a.timer", "actions": [{"type": "DaemonReload"}]}],
			"files": [{"path": "/etc/a", "actions": [{"type": "None"}]}, {"path": "/etc/a/b", "actions": [{"type": "Drain"}, {"type": "Reboot"}]}]}`)
		e.wantVerdict(keys, "nodes reboot under the cluster's policy")
		e.wantVerdict(e.file("50-file", "/etc/a/c/d"), "no reboot under the cluster's policy")
		e.wantVerdict(e.file("50-file", "/etc/a/b/d"), "nodes reboot")
		unit := e.buildWith(machineconfig.Builder{Name: "50-unit", Units: []machineconfig.Unit{{Name: "a.timer"}}})
		e.wantVerdict(unit, "no reboot")

		e.send(http.MethodPatch, settingsPath+"/cluster", `{"spec":{"nodeDisruptionPolicy":{"units":[]}}}`)
		e.wantVerdict(unit, "nodes may reboot")
	}},
	{"a layered pool reboots up to 4.19", func(e *Env) {
		for release, want := range map[string]string{"4.18.0": "nodes reboot", "4.19.0": "nodes reboot", "4.20.0": "no reboot"} {
			e.onRelease(release)
			e.layer("infra")
			e.wantVerdict(e.build(workerSSH, "worker", "a"), "no reboot")
			e.layer("worker")
			e.wantVerdict(e.build(workerSSH, "worker", "a"), want)
		}
	}},
	{"an account that may not read the settings gets no promise", func(e *Env) {
		for _, resource := range []string{"machineconfigurations", "machineosconfigs"} {
			e.onRelease("4.19.0")
			e.forbidden = resource
			keys := e.build(workerSSH, "worker", "a")

			e.wantVerdict(keys, "nodes may reboot: the account may not")
			e.wantVerdict(e.arguments("50-args", "a"), "nodes reboot")
			e.want("created", e.apply(keys, cluster.ApplyOptions{}).Created, workerSSH)
			e.wantVerdict(keys, "no change")
		}
	}},
}
