package machineconfig_test

import (
	"encoding/base64"
	"io/fs"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/internal/testing/savedforms"
	mc "github.com/latchkey/latchkey/machineconfig"
)

// What `echo hello | gzip -n` prints.
const gzipHello = "H4sIAAAAAAAAA8tIzcnJ5wIAIDA6NgYAAAA="

func everything(version string) mc.Builder {
	return mc.Builder{
		Name: "50-infra-everything", Role: "infra", IgnitionVersion: version,
		Labels:       map[string]string{"tier": "1", "example.com/team": "ops"},
		Annotations:  map[string]string{"note": "yes", "about": "<a> & b: café"},
		Keys:         []string{keyB, `from="10.0.0.0/8",no-pty ` + keyA + " note: #1"},
		PasswordHash: mc.Text("$6$salt$hash\n"),
		Files: []mc.NodeFile{
			{Path: "/etc/motd", Contents: mc.Text("hello\n")},
			{Path: "/etc/empty", Mode: 0o600, User: "core", Group: "1000"},
			{Path: "/etc/packed", Contents: mc.Bytes(must(base64.StdEncoding.DecodeString(gzipHello))), Gzipped: true},
		},
		Units: []mc.Unit{
			{Name: "hello.service", Enabled: new(true), Contents: mc.Text("[Service]\nExecStart=/bin/echo \"hi\"\n\n[Install]\nWantedBy=multi-user.target\n")},
			{Name: "chronyd.service", Enabled: new(false), Mask: new(true)},
			{Name: "crio.service", DropIns: []mc.DropIn{{Name: "10-env.conf", Contents: mc.Text("[Service]\nEnvironment=A=b")}}},
		},
		KernelArguments: []string{"nosmt", "hugepages=4", "hugepages=4"},
		Extensions:      []string{"usbguard"},
		KernelType:      mc.RealtimeKernel,
		FIPS:            true,
		Options:         mc.Options{AtInstall: true},
	}
}

// The golden files are a promise: different bytes are a diff in every user's
// plan, and may reboot a pool. Add to them, and never rewrite one.
func TestGolden(t *testing.T) {
	configs := map[string]*mc.MachineConfig{
		"ssh":         must(mc.SSHKeys(mc.Worker, keyA, keyB)),
		"ssh-2.2.0":   must(mc.Builder{Name: "99-worker-ssh", Role: mc.Worker, IgnitionVersion: "2.2.0", Keys: []string{keyA}}.Build()),
		"no-ignition": must(mc.Builder{Name: "50-master-args", Role: mc.Master, KernelArguments: []string{"nosmt"}}.Build()),
		"everything":  must(everything("").Build()),
	}
	for _, version := range []string{"2.2.0", "3.0.0", "3.5.0"} {
		configs["everything-"+version] = must(everything(version).Build())
	}
	configs["disks"] = must(everyDiskField().Build())
	adopted := everything("")
	adopted.Existing = config("x", "infra", ignition("3.1.0", core(`"$B\n"`)+", "+
		files("{path: /etc/packed, contents: {source: 'data:,hello%0A'}}, {path: /etc/empty, user: {name: core}, contents: {source: 'data:,x'}}")+", "+
		units("{name: crio.service}, {name: gone.service}")))
	configs["adopted"] = must(adopted.Build())
	configs["key-file-edited"] = config("50-keys", "worker", v3(core("$C")+", "+files(entry(extra, "$A\n$B\n"))))
	must(mc.RotateKeys([]*mc.MachineConfig{configs["key-file-edited"]}, mc.RotateOptions{Remove: []string{keyA}, AllowFileEdits: true}))
	for name, m := range configs {
		for suffix, data := range map[string][]byte{".yaml": must(m.YAML()), ".json": must(m.JSON())} {
			equal(t, string(data), strings.ReplaceAll(fixture("golden/"+name+suffix), "\r\n", "\n"))
			again := must(mc.Parse(data))[0]
			equal(t, must(again.YAML()), must(m.YAML()))
			equal(t, must(again.JSON()), must(m.JSON()))
		}
	}
}

func TestBuildRefuses(t *testing.T) {
	type B = mc.Builder
	withFile := func(f mc.NodeFile) func(*B) { return func(b *B) { b.Files = []mc.NodeFile{f} } }
	for want, edit := range map[string]func(*B){
		"refused metadata.name":              func(b *B) { b.Name = "My_Keys" },
		"no pool takes this config":          func(b *B) { b.Role = "" },
		"names no pool":                      func(b *B) { b.Role = "Worker" },
		"another role":                       func(b *B) { b.Labels = map[string]string{"machineconfiguration.openshift.io/role": "master"} },
		"would do nothing":                   func(b *B) { b.Keys = nil },
		"no key is given":                    func(b *B) { b.Keys = []string{"", "# none\n"} },
		"with all three numbers":             func(b *B) { b.IgnitionVersion = "3.2" },
		"version: must be 2.2.0 or":          func(b *B) { b.IgnitionVersion = "2.1.0" },
		"must be 2.2.0":                      func(b *B) { b.IgnitionVersion, b.Keys, b.Extensions = "9", nil, []string{"ipsec"} },
		"3.2.0 needs OpenShift 4.7":          func(b *B) { b.Options.Release = "4.6" },
		"install only spec.fips":             func(b *B) { b.FIPS = true },
		"is not a password hash":             func(b *B) { b.PasswordHash = mc.Text("hunter2") },
		"kernelArguments[0]: is not UTF-8":   func(b *B) { b.KernelArguments = []string{"caf\xe9"} },
		"write 0755":                         withFile(mc.NodeFile{Path: "/etc/a", Mode: 755}),
		"a mistyped 0400 has the same value": withFile(mc.NodeFile{Path: "/etc/a", Mode: 400}),
		"refuses setuid":                     withFile(mc.NodeFile{Path: "/etc/a", Mode: fs.ModeSetuid | 0o755}),
		"not the name or number of one user": withFile(mc.NodeFile{Path: "/etc/a", User: "core:core"}),
		"repeats entry 0":                    func(b *B) { b.Files = []mc.NodeFile{{Path: "/etc/a"}, {Path: "/etc/a"}} },
		"repeats the path":                   func(b *B) { b.IgnitionVersion, b.Files = "2.2.0", []mc.NodeFile{{Path: "/etc/a"}, {Path: "/etc/a"}} },
	} {
		b := B{Name: "x", Role: mc.Worker, Keys: []string{keyA}}
		edit(&b)
		m, err := b.Build()
		if wantProblems(t, problems(t, err), want); m != nil {
			t.Errorf("%s: Build gave a config", want)
		}
	}
	_, err := B{Name: "X", Role: mc.Worker, Keys: []string{keyA, "ssh rsa x"}, Files: []mc.NodeFile{{Path: "a"}}}.Build()
	wantProblems(t, problems(t, err), "metadata.name", "keys[1]", "storage.files[0].path")
	_, err = mc.SSHKeys(mc.Worker)
	wantProblems(t, problems(t, err), "no key is given")
}

func TestReleases(t *testing.T) {
	for release, want := range map[string]string{
		"4.1": "2.2", "4.4": "2.2", "4.6": "2.2 3.0 3.1", "4.7.0-rc.1": "2.2 3.0 3.1 3.2", "v4.12": "2.2 3.0 3.1 3.2",
		"4.13": "2.2 3.0 3.1 3.2 3.3 3.4", "4.18.9": "2.2 3.0 3.1 3.2 3.3 3.4", "4.19": "2.2 3.0 3.1 3.2 3.3 3.4 3.5",
		"5.0": "2.2 3.0 3.1 3.2 3.3 3.4 3.5", "3.11": "", "4": "", "4.0": "", "latest": "",
	} {
		var got []string
		for _, v := range strings.Fields("2.2 2.3 3.0 3.1 3.2 3.3 3.4 3.5 3.6") {
			b := mc.Builder{Name: "x", Role: mc.Worker, Keys: []string{keyA}, IgnitionVersion: v + ".0", Options: mc.Options{Release: release}}
			if m, err := b.Build(); err == nil {
				got = append(got, strings.TrimSuffix(m.IgnitionVersion(), ".0"))
			}
		}
		equal(t, release+": "+strings.Join(got, " "), release+": "+want)
	}
}

func TestBuildTakesSavedForms(t *testing.T) {
	build := func(keys, unit, hash []byte) string {
		return string(must(must(mc.Builder{
			Name: "x", Role: mc.Worker, Keys: []string{string(keys)}, PasswordHash: mc.Bytes(hash),
			Units: []mc.Unit{{Name: "a.service", Contents: mc.Bytes(unit)}},
		}.Build()).YAML()))
	}
	keys := savedforms.Of(expand("# team\n\n$B Zoë\n  no-pty $A\n$B Zoë\n"))
	unit, hash := savedforms.Of("[Unit]\nDescription=é\n"), savedforms.Of("$6$a$b\n")
	// These two are other bytes on the node, and so stay as they are.
	unit["no final newline"], unit["trailing spaces"] = unit["clean"], unit["clean"]
	want := build([]byte(expand("$B Zoë\nno-pty $A")), unit["clean"], hash["clean"])
	for name := range keys {
		t.Run(name, func(t *testing.T) { equal(t, build(keys[name], unit[name], hash[name]), want) })
	}
}

func TestBuiltFilesInheritNothing(t *testing.T) {
	built := must(mc.Builder{Name: "z", Role: mc.Worker, Files: []mc.NodeFile{{Path: "/etc/a", Contents: mc.Text("plain")}}}.Build())
	earlier := workers(v3(fileWith("mode: 0700, overwrite: false, user: {name: core}, group: {id: 7}, " +
		"contents: {compression: gzip, source: 'data:;base64," + gzipHello + "', verification: {hash: sha256-" + strings.Repeat("0", 64) + "}}")))
	for _, o := range []mc.Options{{}, {Release: "4.16"}} {
		report := must(mc.Preview([]*mc.MachineConfig{built}, append(earlier, built), mc.Worker, o))
		equal(t, report.String(), "pool worker: no change")
	}
}
