package machineconfig_test

import (
	"regexp"
	"strings"
	"testing"

	mc "github.com/latchkey/latchkey/machineconfig"
)

var fingerprint = regexp.MustCompile(` SHA256:\S+`)

func TestAdoption(t *testing.T) {
	type B = mc.Builder
	const unit = `[Unit]\nA=b\n`
	x, unitText := mc.Text("x"), mc.Text("[Unit]\nA=b\n")
	large := strings.Repeat("x", 1_900_000)
	one := func(f mc.NodeFile) B {
		f.Path = "/etc/a"
		return B{Files: []mc.NodeFile{f}}
	}
	inVersion := func(version string, b B) B {
		b.IgnitionVersion = version
		return b
	}
	plain, old := "contents: {source: 'data:,x'}", "filesystem: root, mode: 0644, contents: {source: 'data:,x'}"
	twoUnits := B{Units: []mc.Unit{{Name: "b.timer"}, {Name: "a.timer", Enabled: new(true)}}}
	for name, c := range map[string]struct {
		spec    string
		b       B
		changes string
	}{
		"a bare file":         {v3(fileWith(plain)), one(mc.NodeFile{Contents: x}), ""},
		"a spelt-out file":    {ignition("3.4.0", fileWith("mode: 384, overwrite: false, user: {name: root}, group: {name: core}, "+plain)), one(mc.NodeFile{Contents: x, Mode: 0o600, Group: "core"}), ""},
		"gzip":                {v3(fileWith("contents: {compression: gzip, " + base64Source(gzipped("x")) + "}")), one(mc.NodeFile{Contents: x}), ""},
		"gzip in the build":   {v3(fileWith(plain)), one(mc.NodeFile{Contents: mc.Bytes(gzipped("x")), Gzipped: true}), ""},
		"mode 0":              {v3(fileWith("mode: 0, " + plain)), one(mc.NodeFile{Contents: x}), ""},
		"mode 0, stated":      {v3(fileWith("mode: 0, " + plain)), one(mc.NodeFile{Contents: x, Mode: mc.NoPermissions}), ""},
		"mode 0 of 2.1.0":     {ignition("2.1.0", fileWith("filesystem: root, "+plain)), one(mc.NodeFile{Contents: x}), ""},
		"a private file":      {v3(fileWith("mode: 0600, " + plain)), one(mc.NodeFile{Contents: x}), ""},
		"large when unpacked": {v3(fileWith("contents: {compression: gzip, " + base64Source(gzipped(large)) + "}")), one(mc.NodeFile{Contents: mc.Text(large)}), ""},
		"an ignored field":    {v3(fileWith("note: a, " + plain)), one(mc.NodeFile{Contents: x}), ""},
		"2.2.0":               {v2(fileWith(old)), one(mc.NodeFile{Contents: x}), ""},
		"2.0.0":               {ignition("2.0.0", fileWith(old)), one(mc.NodeFile{Contents: x}), ""},
		"on to version 3":     {v2(fileWith(old)), inVersion("3.2.0", one(mc.NodeFile{Contents: x})), ""},
		"units, on to 3":      {v2(units("{name: a.timer, enable: true}, {name: b.timer}")), inVersion("3.2.0", twoUnits), ""},
		"units of 2.2.0":      {v2(units("{name: a.timer, enable: true, mask: false}, {name: b.timer}")), twoUnits, ""},
		"unit order":          {v3(units("{name: a.timer, enabled: true, contents: ''}, {name: b.timer}")), twoUnits, ""},
		"drop-ins and CRLF": {
			v3(units(`{name: a.service, mask: false, contents: "[Unit]\r\nA=b\r\n", dropins: [{name: 2.conf, contents: "` + unit + `"}, {name: 1.conf, contents: ''}]}`)),
			B{Units: []mc.Unit{{Name: "a.service", Contents: unitText, DropIns: []mc.DropIn{{Name: "1.conf"}, {Name: "2.conf", Contents: unitText}}}}}, "",
		},
		"keys":            {v3(core(`"$B\n$A\n", $C`)), B{Keys: []string{keyA, keyB, keyC}}, ""},
		"a version alone": {"{config: {ignition: {version: 3.1.0}}, kernelType: realtime}", B{KernelType: mc.RealtimeKernel}, ""},
		"arguments":       {"{kernelArguments: [a b, c], extensions: [usbguard, ipsec]}", B{KernelArguments: []string{"a", "b c"}, Extensions: []string{"ipsec", "usbguard"}}, ""},

		"new contents": {v3(fileWith(plain)), one(mc.NodeFile{Contents: mc.Text("y")}), "change file /etc/a (contents.compression, contents.source, contents.verification.hash): reboot"},
		"a wrong hash": {
			v3(fileWith("contents: {compression: '', source: 'data:;base64,eA==', verification: {hash: sha256-" + strings.Repeat("0", 64) + "}}")),
			one(mc.NodeFile{Contents: x}), "change file /etc/a (contents.verification.hash): reboot",
		},
		"a new mode":     {v3(fileWith(plain)), one(mc.NodeFile{Contents: x, Mode: 0o600}), "change file /etc/a (mode): reboot"},
		"no permissions": {v3(fileWith(plain)), one(mc.NodeFile{Contents: x, Mode: mc.NoPermissions}), "change file /etc/a (mode): reboot"},
		"a wider mode":   {v3(fileWith("mode: 0, " + plain)), one(mc.NodeFile{Contents: x, Mode: 0o644}), "change file /etc/a (mode): reboot"},
		"a new owner":    {v3(fileWith("user: {name: core}, " + plain)), one(mc.NodeFile{Contents: x}), "change file /etc/a (user.id, user.name): reboot"},
		"another file":   {v3(file("/etc/b")), one(mc.NodeFile{Contents: x}), "add file /etc/a: reboot; remove file /etc/b: reboot"},
		"no longer on":   {v3(units("{name: a.timer, enabled: true}")), B{Units: []mc.Unit{{Name: "a.timer"}}}, "change unit a.timer (enabled): reboot"},
		"unmasked":       {v3(units(`{name: a.timer, mask: true, contents: "` + unit + `"}`)), B{Units: []mc.Unit{{Name: "a.timer", Contents: unitText}}}, "change unit a.timer (mask): reboot"},
		"argument order": {"{kernelArguments: [a, b]}", B{KernelArguments: []string{"b", "a"}}, "change kernel arguments (order or repeats): reboot"},
		"a revoked key":  {v3(core(`"$B\n$A\n", $C`)), B{Keys: []string{keyB, keyC}}, "remove key (a)"},
	} {
		t.Run(name, func(t *testing.T) {
			existing := config("x", "worker", c.spec)
			c.b.Name, c.b.Role, c.b.Existing = "x", mc.Worker, existing
			built := must(c.b.Build())
			if c.b.IgnitionVersion == "" {
				equal(t, built.IgnitionVersion(), existing.IgnitionVersion())
			}
			// 4.16 reboots for the most differences, such as the order of units.
			var changes []string
			for _, change := range must(mc.Preview([]*mc.MachineConfig{existing}, []*mc.MachineConfig{built}, mc.Worker, mc.Options{Release: "4.16"})).Changes {
				changes = append(changes, fingerprint.ReplaceAllString(change.String(), ""))
			}
			equal(t, strings.Join(changes, "; "), c.changes)

			// A provider builds against the live config at every plan.
			c.b.Existing = must(mc.Parse(must(built.YAML())))[0]
			equal(t, string(must(must(c.b.Build()).YAML())), string(must(built.YAML())))
		})
	}
}
