package machineconfig_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	mc "github.com/latchkey/latchkey/machineconfig"
)

func merged(release string, specs ...string) mc.Pool {
	return must(mc.Merge(workers(specs...), mc.Worker, mc.Options{Release: release}))
}

// specOf leaves out the version and the default kernel, which every merge has.
func specOf(m *mc.MachineConfig) map[string]any {
	var object struct{ Spec map[string]any }
	if err := json.Unmarshal(must(m.JSON()), &object); err != nil {
		panic(err)
	}
	config, _ := object.Spec["config"].(map[string]any)
	if delete(config, "ignition"); len(config) == 0 {
		delete(object.Spec, "config")
	}
	if object.Spec["kernelType"] == "default" {
		delete(object.Spec, "kernelType")
	}
	return object.Spec
}

func TestMerge(t *testing.T) {
	const packed = "source: 'data:;base64," + gzipHello + "'"
	gzipped, plain := v3(fileWith("contents: {compression: gzip, "+packed+"}")), v3(file("/etc/a"))
	for name, c := range map[string]struct {
		release string
		specs   []string
		want    string
		problem string
	}{
		"keys are a union":      {"", []string{v3(core("$A, $B, $C")), v3(core("$D, $B, $A")), v3(core(""))}, v3(core("$A, $B, $C, $D")), ""},
		"keys compare as text":  {"", []string{v2(core("$A, $B, $A")), v3(core(`$B, @A, "$A\n"`))}, v3(core(`$A, $B, @A, "$A\n"`)), ""},
		"2.2 folds core":        {"", []string{v2(users("{name: core, sshAuthorizedKeys: [$A]}, {name: core, sshAuthorizedKeys: [$B]}"))}, v3(core("$B, $A")), ""},
		"Butane's keys are not": {"", []string{v3(core("$A")), v3(users("{name: core, ssh_authorized_keys: [$B]}"))}, v3(core("$A")), "Butane"},
		"the later hash wins":   {"", []string{v3(users("{name: core, passwordHash: $6$a}")), v3(users("{name: core, passwordHash: $6$b}"))}, v3(users("{name: core, passwordHash: $6$b}")), ""},
		"two spellings join":    {"", []string{v3("Passwd: {users: [{name: core, sshAuthorizedKeys: [$A]}]}, passwd: {}")}, v3(core("$A")), "twice"},
		"files inherit": {
			"", []string{v3(fileWith("mode: 0600, user: {name: core}, contents: {source: 'data:,old'}")), plain},
			v3(fileWith("mode: 0600, user: {name: core}, overwrite: true, contents: {source: 'data:,x'}")), "",
		},
		"no overwrite default before 4.12": {"4.11", []string{plain}, plain, ""},
		"gzip is reset":                    {"4.20", []string{gzipped, plain}, v3(fileWith("overwrite: true, contents: {source: 'data:,x'}")), ""},
		"gzip is inherited":                {"4.19", []string{gzipped, plain}, v3(fileWith("overwrite: true, contents: {compression: gzip, source: 'data:,x'}")), "refused storage.files[/etc/a].contents.compression"},
		"gzip is lost":                     {"", []string{gzipped, v3(fileWith("mode: 0600"))}, v3(fileWith("mode: 0600, overwrite: true, contents: {" + packed + "}")), "keeps its bytes"},
		"no source":                        {"", []string{v3(fileWith("mode: 0600"))}, v3(fileWith("mode: 0600, overwrite: true")), "refused storage.files[/etc/a].contents.source"},
		"a link takes a file's path":       {"", []string{plain, v3("storage: {links: [{path: /etc/a, target: /etc/b}]}")}, v3("storage: {links: [{path: /etc/a, target: /etc/b}]}"), ""},
		"2.2 files reverse": {
			"", []string{v2(files("{filesystem: root, path: /etc/a, contents: {source: 'data:,a', compression: ''}}, {filesystem: root, path: /etc/b, append: true, contents: {source: 'data:,b'}}"))},
			v3(files("{path: /etc/b, overwrite: false, append: [{source: 'data:,b'}]}, {path: /etc/a, overwrite: true, contents: {source: 'data:,a'}}")), "",
		},
		"2.2 units fold": {
			"", []string{v2(units("{name: a.service, mask: true, dropins: [{name: 1.conf}]}, {name: b.service, mask: false}, {name: a.service, enable: true, dropins: [{name: 2.conf}]}"))},
			v3(units("{name: a.service, enabled: true, dropins: [{name: 2.conf}, {name: 1.conf}]}, {name: b.service}")), "",
		},
		"drop-ins merge": {
			"", []string{v3(units("{name: a.service, enabled: true, dropins: [{name: 1.conf}]}")), v3(units("{name: a.service, dropins: [{name: 2.conf}]}"))},
			v3(units("{name: a.service, enabled: true, dropins: [{name: 1.conf}, {name: 2.conf}]}")), "",
		},
		"the spec": {
			"", []string{"{kernelArguments: [a, b], extensions: [ipsec], fips: true, kernelType: realtime, osImageURL: one}", "{kernelArguments: [a], extensions: [ipsec], fips: false, kernelType: default, osImageURL: ''}"},
			"{kernelArguments: [a, b, a], extensions: [ipsec, ipsec], fips: true, kernelType: realtime, osImageURL: one}", "",
		},
		"4.13 drops repeats":      {"4.13", []string{"{kernelArguments: [a, a]}", ignition("3.3.0", "kernelArguments: {shouldExist: [b, a]}")}, "{kernelArguments: [a, b]}", ""},
		"a clash between configs": {"", []string{"{kernelType: realtime}", "{extensions: [kernel-devel]}"}, "{kernelType: realtime, extensions: [kernel-devel]}", "needs the default kernel"},
	} {
		t.Run(name, func(t *testing.T) {
			pool := merged(c.release, c.specs...)
			equal(t, specOf(pool.Rendered), specOf(config("x", "worker", c.want)))
			if c.problem == "" {
				wantProblems(t, pool.Problems)
			} else {
				wantProblems(t, pool.Problems, c.problem)
			}
		})
	}
}

func cluster() []*mc.MachineConfig {
	return []*mc.MachineConfig{
		config("99-worker-ssh", "worker", v3(core(`"$A\n$B\n"`))),
		config("00-infra", "infra", v2(core("@A again, $C"))),
		config("100-worker", "worker", "{}"),
		config("99-master-ssh", "master", v3(core("$A"))),
		config("rendered-worker-1", "null", v3(core("$A"))),
	}
}

func TestPoolsTakeTheirConfigs(t *testing.T) {
	for _, c := range []struct{ role, release, want string }{
		{"worker", "", "100-worker 99-worker-ssh"},
		{"infra", "4.15", "100-worker 99-worker-ssh 00-infra"},
		{"infra", "4.14", "00-infra 100-worker 99-worker-ssh"},
		{"master", "", "99-master-ssh"},
		{"arbiter", "", ""},
	} {
		equal(t, strings.Join(must(mc.Merge(cluster(), mc.Role(c.role), mc.Options{Release: c.release})).Configs, " "), c.want)
	}
	var keys []string
	for _, k := range must(mc.Merge(cluster(), "infra", mc.Options{})).Keys {
		keys = append(keys, k.Comment+" from "+k.Config)
	}
	equal(t, keys, []string{"a from 99-worker-ssh", "b from 99-worker-ssh", "again from 00-infra", "c from 00-infra"})

	for _, err := range []error{
		second(mc.Merge(cluster(), "", mc.Options{})),
		second(mc.Merge(cluster(), "worker", mc.Options{Release: "x"})),
		second(mc.Preview(nil, append(cluster(), cluster()[0]), "worker", mc.Options{})),
	} {
		if err == nil {
			t.Error("a bad argument passed")
		}
	}
}

func TestPreview(t *testing.T) {
	a, bob := v3(core("$A")), v3(users("{name: bob}"))
	fingerprints := strings.NewReplacer(merged("", a).Keys[0].Fingerprint, "A", merged("", v3(core("$B"))).Keys[0].Fingerprint, "B")
	for name, c := range map[string]struct {
		release       string
		before, after []string
		changes       string
		refusal       string
		lockout       bool
	}{
		"nothing":             {"", []string{a}, []string{v2(core("$A")), a}, "", "", false},
		"rotation":            {"4.7", []string{a}, []string{v3(core("$B"))}, "remove key A (a); add key B (b)", "", false},
		"rotation on 4.6":     {"4.6", nil, []string{v2(core("$A"))}, "add key A (a): reboot", "", false},
		"new comment":         {"", []string{a}, []string{v3(core("@A z"))}, "change key A (z)", "", false},
		"key order":           {"", []string{v3(core("$A, $B"))}, []string{v3(core("$B, $A"))}, "change key (order)", "", false},
		"hash":                {"4.13", []string{a}, []string{a, v3(users("{name: core, passwordHash: $6$x}"))}, "add password hash", "", false},
		"hash on 4.12":        {"4.12", []string{a}, []string{a, v3(users("{name: core, passwordHash: $6$x}"))}, "add password hash", "only from OpenShift 4.13", false},
		"hash alone":          {"", []string{a}, []string{v3(users("{name: core, passwordHash: $6$x}"))}, "remove key A (a); add password hash", "", true},
		"bare core":           {"", []string{a}, []string{v3(core(""))}, "remove key A (a)", "has no keys", true},
		"other user":          {"", []string{a}, []string{a, bob}, "add user bob", "is not core", false},
		"unchanged user":      {"", []string{a, bob}, []string{v3(core("$A, $B")), bob}, "add key B (b)", "even an unchanged one", false},
		"file beside a user":  {"", []string{a, bob}, []string{a, bob, v3(file("/etc/a"))}, "add file /etc/a: reboot", "", false},
		"other field":         {"", []string{a}, []string{a, v3(users("{name: core, uid: 5}"))}, "change user core (uid)", "only keys and a password hash", false},
		"one bad config":      {"", []string{a}, []string{a, "{config: {}}"}, "", "version: is missing", false},
		"directory":           {"", nil, []string{v3("storage: {directories: [{path: /etc/a}]}")}, "add section storage.directories", "cannot change", false},
		"new link":            {"", nil, []string{v3("storage: {links: [{path: /etc/a, target: /etc/b}]}")}, "add section storage.links", "cannot change", false},
		"no more links":       {"", []string{v3("storage: {links: [{path: /etc/a, target: /etc/b}]}")}, nil, "remove section storage.links", "", false},
		"FIPS":                {"", []string{"{fips: true}"}, nil, "change FIPS (true to unset): reboot", "cannot change", false},
		"FIPS again":          {"", []string{"{fips: true}"}, []string{"{fips: true}", "{fips: true}"}, "", "", false},
		"append":              {"", nil, []string{v3(fileWith("overwrite: false, append: [{source: 'data:,x'}]"))}, "add file /etc/a: reboot", "write the whole file", false},
		"force file":          {"", nil, []string{v3(file("/run/machine-config-daemon-force"))}, "add file /run/machine-config-daemon-force: reboot", "own switch", false},
		"remote source":       {"", nil, []string{v3(fileWith("contents: {source: 'https://example.com'}"))}, "add file /etc/a: reboot", "is remote", false},
		"new encoding":        {"", []string{v3(file("/etc/a"))}, []string{v3(fileWith("contents: {source: 'data:;base64,eA=='}"))}, "change file /etc/a (same bytes, encoded anew): reboot", "", false},
		"new fields":          {"4.19", []string{v3(file("/etc/a"))}, []string{v3(fileWith("mode: 0644, contents: {source: 'data:,x', compression: ''}"))}, "change file /etc/a (contents.compression, mode): reboot", "", false},
		"stated default":      {"", []string{v3(file("/etc/a"))}, []string{v3(fileWith("overwrite: true, contents: {source: 'data:,x', compression: ''}"))}, "", "", false},
		"pull secret":         {"", nil, []string{v3(file("/var/lib/kubelet/config.json"))}, "add file /var/lib/kubelet/config.json", "", false},
		"registries":          {"", nil, []string{v3(file("/etc/containers/registries.conf"))}, "add file /etc/containers/registries.conf: drain", "", false},
		"crio policy":         {"4.18", nil, []string{v3(file("/etc/crio/policies/a"))}, "add file /etc/crio/policies/a: reload", "", false},
		"crio policy, 4.17":   {"4.17", nil, []string{v3(file("/etc/crio/policies/a"))}, "add file /etc/crio/policies/a: reboot", "", false},
		"a folder on 4.16":    {"4.16", nil, []string{v3(file("/etc/containers/registries.d/a"))}, "add file /etc/containers/registries.d/a: reload", "", false},
		"a subfolder on 4.16": {"4.16", nil, []string{v3(file("/etc/containers/registries.d/a/b"))}, "add file /etc/containers/registries.d/a/b: reboot", "", false},
		"a subfolder on 4.17": {"4.17", nil, []string{v3(file("/etc/containers/registries.d/a/b"))}, "add file /etc/containers/registries.d/a/b: reload", "", false},
		"a near miss":         {"", nil, []string{v3(file("/etc/crio/policies.bak"))}, "add file /etc/crio/policies.bak: reboot", "", false},
		"unit":                {"", []string{v3(units("{name: a.timer}"))}, []string{v3(units("{name: a.timer, mask: true}"))}, "change unit a.timer (mask): reboot", "", false},
		"unit order":          {"4.16", []string{v3(units("{name: a.timer}, {name: b.timer}"))}, []string{v3(units("{name: b.timer}, {name: a.timer}"))}, "change unit (order): reboot", "", false},
		"arguments":           {"", []string{"{kernelArguments: [a, b]}"}, []string{"{kernelArguments: [b, c]}"}, "change kernel arguments (-a +c): reboot", "", false},
		"extension order":     {"", []string{"{extensions: [ipsec, kerberos]}"}, []string{"{extensions: [kerberos, ipsec]}"}, "change extensions (order or repeats): reboot", "", false},
		"kernel and image":    {"", nil, []string{"{kernelType: realtime, osImageURL: x}"}, "change kernel type (default to realtime): reboot; change OS image (unset to x): reboot", "", false},
	} {
		t.Run(name, func(t *testing.T) {
			report := must(mc.Preview(workers(c.before...), workers(c.after...), mc.Worker, mc.Options{Release: c.release}))
			var changes []string
			for _, change := range report.Changes {
				changes = append(changes, fingerprints.Replace(change.String()))
			}
			equal(t, strings.Join(changes, "; "), c.changes)
			equal(t, []bool{report.Reboot, report.Lockout, report.OK()}, []bool{strings.Contains(c.changes, ": reboot"), c.lockout, c.refusal == "" && !c.lockout})
			if c.refusal != "" {
				wantProblems(t, report.Refusals, c.refusal)
				equal(t, strings.HasPrefix(report.String(), "pool worker: the operator will refuse this\n"), true)
			}
		})
	}

	report := must(mc.Preview(nil, workers("{fips: true}", bob), mc.Worker, mc.Options{AtInstall: true}))
	equal(t, []bool{report.OK(), report.Reboot}, []bool{true, false})

	report = must(mc.Preview(workers(a), workers(v3(core("ssh ed25519 "+blob(keyA))), v3("storage: {luks: [{name: a, device: /dev/sda}]}")), mc.Worker, mc.Options{}))
	wantProblems(t, report.Warnings, `must have "ssh-ed25519"`, "first boot")
	equal(t, []bool{report.Lockout, report.Refusals == nil}, []bool{true, true})
}

func TestRotateKeys(t *testing.T) {
	configs := cluster()
	o := mc.RotateOptions{Add: []string{keyD}, Roles: []mc.Role{mc.Master, "edge"}, Remove: []string{keyA}}
	equal(t, summary(must(mc.RotateKeys(configs, o))),
		"99-worker-ssh worker 3.2.0 [b]; 00-infra infra 2.2.0 [c]; 99-master-ssh master 3.2.0 [d]; 99-edge-ssh edge 3.2.0 [d]")
	equal(t, comments(configs[4].Keys()), "a")
	o.Roles = o.Roles[:1]
	equal(t, summary(must(mc.RotateKeys(configs, o))), "")

	// The infra pool still has the workers' key.
	equal(t, summary(must(mc.RotateKeys(configs, mc.RotateOptions{Remove: []string{keyC}}))), "00-infra infra 2.2.0 []")

	old := must(mc.Builder{
		Name: "00-worker", Role: mc.Worker, IgnitionVersion: "2.2.0", Keys: []string{keyA},
		Annotations: map[string]string{"machineconfiguration.openshift.io/generated-by-controller-version": "1"},
	}.Build())
	equal(t, summary(must(mc.RotateKeys([]*mc.MachineConfig{old}, mc.RotateOptions{Add: []string{keyA, keyB}, Roles: []mc.Role{mc.Worker}}))), "99-worker-ssh worker 2.2.0 [b]")
}

func TestLastKeyNeedsConsent(t *testing.T) {
	for name, configs := range map[string][]*mc.MachineConfig{
		"masters":                    cluster(),
		"only a typo left":           workers(v3(core("$A, ssh ed25519 " + blob(keyB)))),
		"only bob's left":            workers(v3(core("$A")), v3(users("{name: bob, sshAuthorizedKeys: [$B]}"))),
		"only Butane's left":         workers(v3(users("{name: core, sshAuthorizedKeys: [$A], ssh_authorized_keys: [$B]}"))),
		"only a shadow left":         workers(v3(users("{name: core, sshAuthorizedKeys: [$A], SSHAuthorizedKeys: [$B]}"))),
		"only an expired key left":   workers(v3(core(`$A, 'expiry-time="20200101Z" $B'`))),
		"only a forced command left": workers(v3(core(`$A, 'no-pty,COMMAND="backup" $B'`))),
		"a forced command goes":      workers(v3(core(`'command="backup" $A'`))),
		"an odd line goes":           workers(v3(core("new-option $A"))),
	} {
		before, o := summary(configs), mc.RotateOptions{Remove: []string{keyA}}
		if _, err := mc.RotateKeys(configs, o); !errors.Is(err, mc.ErrLastKey) || summary(configs) != before {
			t.Errorf("%s: got %v, leaving %s", name, err, summary(configs))
		}
		o.AllowLockout = true
		if changed := must(mc.RotateKeys(configs, o)); len(changed) == 0 {
			t.Errorf("%s: consent changed nothing", name)
		}
	}
}

func TestKeysThatAreNoLockout(t *testing.T) {
	for _, keys := range []string{
		`$A, 'expiry-time="29990101" $B'`, `$A, 'from="10.0.0.0/8",environment="A=command=x" $B'`, `$A, '@B command="x"'`, `'expiry-time="202001011200" $A'`,
	} {
		if _, err := mc.RotateKeys(workers(v3(core(keys))), mc.RotateOptions{Remove: []string{keyA}}); err != nil {
			t.Errorf("%s: %v", keys, err)
		}
	}

	restricted := `command="backup" ` + keyB
	m := must(mc.SSHKeys(mc.Worker, keyA, restricted))
	equal(t, must(m.AddKeys(restricted)), false)
}

func TestAKeyThatAScriptInstallsIsNotCalledRevoked(t *testing.T) {
	install := "echo " + keyA + " >> /home/core/.ssh/authorized_keys"
	for want, b := range map[string]mc.Builder{
		"/usr/local/bin/keys":           {Files: []mc.NodeFile{{Path: "/usr/local/bin/keys", Contents: mc.Text(install)}}},
		"/etc/systemd/system/a.service": {Units: []mc.Unit{{Name: "a.service", Contents: mc.Text("[Service]\nExecStart=sh -c '" + install + "'")}}},
	} {
		b.Name, b.Role, b.Keys = "x", mc.Worker, []string{keyA, keyB}
		_, err := mc.RotateKeys([]*mc.MachineConfig{must(b.Build())}, mc.RotateOptions{Remove: []string{keyA}, AllowFileEdits: true})
		if !errors.Is(err, mc.ErrKeyInFile) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", want, err)
		}
	}
}

func TestRotateKeysRefuses(t *testing.T) {
	worker := []mc.Role{mc.Worker}
	for want, o := range map[string]mc.RotateOptions{
		"go together":          {Add: []string{keyD}},
		"Remove applies to":    {Remove: []string{keyB}, Roles: worker},
		"also in Remove":       {Add: []string{keyB + " renamed"}, Roles: worker, Remove: []string{keyB}},
		"Add[0]":               {Add: []string{"x"}, Roles: worker},
		"Remove[1]":            {Remove: []string{keyB, "x"}},
		"names no pool":        {Add: []string{keyD}, Roles: []mc.Role{mc.Worker, "Infra"}},
		"lacks the role label": {Add: []string{keyD}, Roles: []mc.Role{mc.Worker, "edge"}},
	} {
		configs := append(cluster(), config("99-edge-ssh", "master", "{}"))
		before := summary(configs)
		if _, err := mc.RotateKeys(configs, o); err == nil || !strings.Contains(err.Error(), want) || summary(configs) != before {
			t.Errorf("%s: got %v, leaving %s", want, err, summary(configs))
		}
	}
}
