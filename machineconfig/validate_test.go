package machineconfig_test

import (
	"strings"
	"testing"

	mc "github.com/latchkey/latchkey/machineconfig"
)

func TestValidate(t *testing.T) {
	const source = "contents: {source: 'data:,x'}"
	for _, c := range []struct{ spec, release, want string }{
		{"null", "", ""},
		{"{config: null, extensions: null, kernelArguments: null, fips: false, kernelType: ''}", "", ""},
		{v3("networkd: {}, storage: {}, Passwd: {Users: [{Name: core, SSHAuthorizedKeys: [$A]}]}"), "", ""},
		{v2(core("$A, $B, $A")), "", ""},
		{ignition("2.1.0", core("$A")), "", ""},
		{"[]", "", "refused spec: is a list"},
		{"{config: {}}", "", "refused ignition.version: is missing"},
		{ignition("3.2", core("$A")), "", "all three numbers"},
		{ignition("2.3.0", core("$A")), "", "refused ignition.version"},
		{ignition("3.5.0-experimental", core("$A")), "", "refused ignition.version"},
		{"{kernel_type: realtime}", "", "must be written kernelType"},
		{"{FIPS: false}", "", "must be written fips"},
		{"{files: []}", "", "suspect spec.files: is not a known field"},
		{"{fips: 'true'}", "", "refused spec.fips: is a string"},
		{"{kernelArguments: [1]}", "", "put it in quotes"},
		{`{kernelArguments: ['a="b']}`, "", "unclosed quote"},
		{"{kernelType: rt}", "", "refused spec.kernelType"},
		{"{kernelType: 64k-pages}", "4.15", ""},
		{"{kernelType: 64k-pages}", "4.14", "needs OpenShift 4.15"},
		{"{extensions: [vim]}", "", "must be one of"},
		{"{extensions: [wasm]}", "4.21", ""},
		{"{extensions: [wasm]}", "4.22", "only up to OpenShift 4.21"},
		{"{extensions: [sysstat]}", "4.17", "needs OpenShift 4.18"},
		{"{extensions: [kernel-devel], kernelType: realtime}", "", "needs the default kernel"},

		{v3(core("$A, $A")), "", "refused passwd.users[0].sshAuthorizedKeys[1]: repeats entry 0"},
		{v3(core("$A, ''")), "", "sshAuthorizedKeys[1]: is empty"},
		{v3(core("$A, ssh rsa ABC")), "", "suspect passwd.users[0].sshAuthorizedKeys[1]: is not a public key"},
		{v3(core(`"typo\n$A"`)), "", "its line 1 is not"},
		{v3(core(`"\ufeff$A"`)), "", "suspect passwd.users[0].sshAuthorizedKeys[0]"},
		{v3(core("{$A note: x}")), "", "YAML read it as a map"},
		{v3(users("{name: core, passwordHash: '*', ssh_authorized_keys: [$A]}")), "", "Butane's spelling, which is ignored here; write sshAuthorizedKeys"},
		{v3(users("{name: core, sshAuthorizedKeys: [$A], SSHAuthorizedKeys: [$B]}")), "", "given twice"},
		{v3(users("{name: core, passwordHash: '!'}, {name: core, passwordHash: '!'}")), "", "refused passwd.users[1]: repeats"},
		{v3(users("{sshAuthorizedKeys: [$A]}")), "", "name: is missing"},
		{v2(users("{name: bob}")), "", "refused passwd.users[0].name"},
		{v3(users("{name: bob}")), "", "install only passwd.users[0].name"},
		{v3(users("{name: core}")), "", "install only passwd.users[0]: has no keys"},
		{v3(users("{name: core, sshAuthorizedKeys: [$A], shell: /bin/sh}")), "", "install only passwd.users[0].shell"},
		{v2(users("{name: core, sshAuthorizedKeys: [$A], shell: ''}")), "", ""},
		{v3(users("{name: core, passwordHash: $y$j9T$a$b}")), "4.12", "install only passwd.users[0].passwordHash"},
		{v3("passwd: {groups: [{name: g}]}"), "", "install only passwd.groups"},

		{v3(fileWith("mode: 0644, " + source)), "", ""},
		{v3(fileWith("mode: 0o620, " + source)), "", ""},
		{v3(fileWith("mode: 420, " + source)), "", ""},
		{v3(fileWith("mode: 444, " + source)), "", "suspect storage.files[0].mode: 444 is decimal, and means 0674; write 0444"},
		{v3(fileWith("mode: 644, " + source)), "4.9", "suspect storage.files[0].mode"},
		{v3(fileWith("mode: 04755, " + source)), "", "refuses setuid"},
		{v3(fileWith("mode: '0644', " + source)), "", "without quotes"},
		{v3(file("etc/a")), "", "absolute"},
		{v3(file("/etc//a")), "", "refused storage.files[0].path: must be clean"},
		{v3(file(`"/etc/a "`)), "", "suspect storage.files[0].path"},
		{v2(file("/etc/a")), "", `filesystem: must be "root"`},
		{v2(fileWith("filesystem: root")), "", "source: is missing"},
		{v3(fileWith("filesystem: root, " + source)), "", ""},
		{v3(fileWith("mode: 0644")), "", "suspect storage.files[0].contents.source"},
		{v3(fileWith("overwrite: true")), "", "refused storage.files[0].contents.source"},
		{v3(fileWith("contents: {source: 'data:,x', inline: x}")), "", "contents.inline: is Butane's"},
		{v3(fileWith("contents: {source: 'https://example.com/a'}")), "", "is remote"},
		{v3(fileWith("contents: {source: hello}")), "", "must be a data: URL"},
		{v3(fileWith("contents: {source: 'data:,a b'}")), "", "percent-encoded"},
		{v3(fileWith("contents: {source: 'data:,a+b'}")), "", ""},
		{v3(fileWith("contents: {source: 'data:;base64,YQ'}")), "", "padding"},
		{v3(fileWith("contents: {source: 'data:,x', compression: xz}")), "", "gzip or empty"},
		{v3(fileWith("contents: {source: 'data:;base64," + gzipHello + "', compression: gzip}")), "4.9", "needs OpenShift 4.10"},
		{v3(fileWith("contents: {source: 'data:;base64," + gzipHello[:24] + "', compression: gzip}")), "", "not whole gzip data"},
		{v3(fileWith("contents: {source: 'data:,x', verification: {hash: sha256-" + strings.Repeat("0", 64) + "}}")), "", "does not match"},
		{v3(fileWith("user: {id: 1, name: bin}, " + source)), "", "both an id and a name"},
		{v3(fileWith("overwrite: false, append: [{source: 'data:,x'}]")), "", "install only storage.files[0].append"},
		{v2(fileWith("filesystem: root, append: true, " + source)), "", "install only storage.files[0].append"},
		{v3(file("/run/machine-config-daemon-force")), "", "install only storage.files[0].path"},
		{v3("storage: {directories: [{path: /etc/a, mode: 01777}]}"), "", "install only storage.directories"},
		{v3("storage: {luks: [{name: root, device: /dev/sda}]}"), "", "install only storage.luks"},
		{v3("kernelArguments: {shouldExist: [a]}"), "", "ignored before Ignition 3.3.0"},
		{v2("networkd: {units: [{name: a.network}]}"), "", "cannot be converted"},

		{v3(units("{name: hello}")), "", "must end in a unit type"},
		{v3(units("{name: a b.service}")), "", "not a name that systemd loads"},
		{v3(units("{name: a.service, enable: true}")), "", "belongs to Ignition 2"},
		{v3(units("{name: a.service, dropins: [{name: x}]}")), "", "must end in .conf"},
		{v3(units(`{name: a.service, contents: "[Unit]\nAfter\n"}`)), "", "its line 2 is not Name=value"},
		{v3(units(`{name: a.service, contents: "[Unit] A=b"}`)), "", "[Section] and nothing else"},
		{v3(units(`{name: a.service, contents: "[Unit]"}`) + ", " + file("/etc/systemd/system/a.service")), "", "also written by a systemd unit"},
	} {
		t.Run("", func(t *testing.T) {
			t.Log(c.spec)
			var want []string
			if c.want != "" {
				want = []string{c.want}
			}
			m := config("x", "worker", c.spec)
			wantProblems(t, problems(t, m.Validate(mc.Options{Release: c.release})), want...)
			if strings.HasPrefix(c.want, "install only") {
				want = nil
			}
			wantProblems(t, problems(t, m.Validate(mc.Options{Release: c.release, AtInstall: true})), want...)
		})
	}
}

func TestValidateReportsAllWithLines(t *testing.T) {
	data := expand(`kind: ConfigMap
---
apiVersion: machineconfiguration.openshift.io/v2
kind: MachineConfig
metadata:
  name: 99-worker-ssh
  labels:
    role: worker
spec:
  config:
    ignition: {version: 3.2.0}
    passwd:
      users:
      - name: core
        sshAuthorizedKeys:
        - |
          $A
          ssh rsa ABC
    storage:
      files:
      - path: /etc/motd
        mode: 644
        contents:
          inline: hi
`)
	type place struct {
		Line  int
		Field string
	}
	var got []place
	m := must(mc.Parse([]byte(data)))[0]
	for _, p := range problems(t, m.Validate(mc.Options{})) {
		got = append(got, place{p.Line, p.Field})
	}
	equal(t, got, []place{
		{3, "apiVersion"},
		{6, "metadata.labels[machineconfiguration.openshift.io/role]"},
		{18, "spec.config.passwd.users[0].sshAuthorizedKeys[0]"},
		{21, "spec.config.storage.files[0].contents.source"},
		{22, "spec.config.storage.files[0].mode"},
		{24, "spec.config.storage.files[0].contents.inline"},
	})

	asJSON := must(m.JSON())
	for _, p := range problems(t, must(mc.Parse(asJSON))[0].Validate(mc.Options{})) {
		if line := strings.Split(string(asJSON), "\n")[p.Line-1]; strings.HasSuffix(p.Field, ".mode") != strings.Contains(line, `"mode"`) {
			t.Errorf("%v points at %s", p, line)
		}
	}
}
