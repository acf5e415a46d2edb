package machineconfig_test

import (
	"strings"
	"testing"

	mc "github.com/latchkey/latchkey/machineconfig"
)

func withPaths(paths ...string) mc.Builder {
	b := mc.Builder{Name: "x", Role: mc.Worker}
	for _, p := range paths {
		b.Files = append(b.Files, mc.NodeFile{Path: p})
	}
	return b
}

// inPool checks the problems of a pool, which Preview must give as refusals too.
func inPool(t *testing.T, specs []string, want ...string) []mc.Problem {
	t.Helper()
	pool := must(mc.Merge(workers(specs...), mc.Worker, mc.Options{}))
	wantProblems(t, pool.Problems, want...)
	report := must(mc.Preview(nil, workers(specs...), mc.Worker, mc.Options{AtInstall: true}))
	wantProblems(t, report.Refusals, want...)
	equal(t, report.OK(), want == nil)
	return pool.Problems
}

func TestReadOnlyPaths(t *testing.T) {
	for path, why := range map[string]string{
		"/usr/bin/x.sh": "is read-only", "/bin/x": "is read-only", "/lib/systemd/system/x.service": "is read-only", "/usr/locale/x": "is read-only",
		"/boot/x": "is read-only", "/data/x": "is read-only", "/x": "is read-only", "/opt": "is a directory",
		"/usr/local/bin/x.sh": "", "/opt/x": "", "/home/core/x": "", "/root/x": "", "/srv/x": "", "/mnt/x": "", "/var/usr/x": "", "/etc/usr/bin/x": "",
	} {
		t.Run(path, func(t *testing.T) {
			var want []string
			if why != "" {
				want = []string{"path: " + why}
			}
			_, err := withPaths(path).Build()
			wantProblems(t, problems(t, err), want...)
			wantProblems(t, problems(t, config("x", "worker", v3(file(path))).Validate(mc.Options{})), want...)
			inPool(t, []string{v3(file(path))}, want...)
		})
	}
	inPool(t, []string{v3(file("/data/x")), v3(units("{name: data.mount}"))})
	inPool(t, []string{v3(file("/boot/x")), v3("storage: {filesystems: [{device: /dev/sda, format: ext4, path: /boot}]}")})
	inPool(t, []string{v3("storage: {directories: [{path: /usr/x}, {path: /opt}], links: [{path: /usr/y, target: /etc}]}")}, "directories[/usr/x].path", "links[/usr/y].path")
}

// A unit may have made /data on the nodes, and then they do run such a config.
func TestAReadOnlyPathThatTheNodesHaveIsNotRefused(t *testing.T) {
	data, edited := v3(file("/data/x")), v3(files("{path: /data/x, contents: {source: 'data:,y'}}"))
	nested := []string{v3(file("/etc/a")), v3(file("/etc/a/b"))}
	for name, c := range map[string]struct {
		before, after []string
		atInstall     bool
		want          []string
	}{
		"a key in another config": {before: []string{data, v3(core("$A"))}, after: []string{data, v3(core("$B"))}},
		"new contents":            {before: []string{data}, after: []string{edited}},
		"another config's now":    {before: []string{data}, after: []string{"{}", data}},
		"a further path":          {before: []string{data}, after: []string{data, v3(file("/other/x"))}, want: []string{"[/other/x].path: is read-only"}},
		"its mount goes":          {before: []string{data, v3(units("{name: data.mount}"))}, after: []string{data}, want: []string{"is read-only"}},
		"no nodes yet":            {before: []string{data}, after: []string{data}, atInstall: true, want: []string{"is read-only"}},
		"no node can have this":   {before: nested, after: nested, want: []string{"is below the file"}},
	} {
		t.Run(name, func(t *testing.T) {
			report := must(mc.Preview(workers(c.before...), workers(c.after...), mc.Worker, mc.Options{AtInstall: c.atInstall}))
			wantProblems(t, report.Refusals, c.want...)
			equal(t, report.OK(), c.want == nil)
		})
	}
	b := withPaths("/data/x", "/other/x")
	b.Existing = config("x", "worker", data)
	_, err := b.Build()
	wantProblems(t, problems(t, err), "files[1].path: is read-only")
}

func TestAPathBelowAFileOrALink(t *testing.T) {
	_, err := withPaths("/etc/agent/extra.conf", "/etc/agent").Build()
	wantProblems(t, problems(t, err), "refused storage.files[0].path: is below the file /etc/agent")
	must(withPaths("/etc/agent", "/etc/agent.d/extra.conf", "/etc/agent2/x").Build())

	link := func(path string) string { return v3("storage: {links: [{path: " + path + ", target: /var}]}") }
	for _, c := range []struct{ first, second, blamed, want string }{
		{v3(file("/etc/agent")), v3(file("/etc/agent/a/b")), "c1", "refused storage.files[/etc/agent/a/b].path: is below the file /etc/agent of c0"},
		{v3(file("/etc/agent/a")), v3(file("/etc/agent")), "c0", "is below the file /etc/agent of c1"},
		{link("/etc/agent"), v3(file("/etc/agent/a")), "c1", "is below the link /etc/agent of c0"},
		{v3(file("/etc/agent")), link("/etc/agent/a"), "c1", "is below the file"},
		{v3(file("/opt/agent")), v3(file("/var/opt/agent/a")), "c1", "is below the file /opt/agent"},
		{v3(file("/etc/systemd/system/a.service.d")), v3(units("{name: a.service, dropins: [{name: a.conf, contents: '[Unit]'}]}")), "c1", "units[a.service]: is below the file"},
		{v3(units("{name: a.service, contents: '[Unit]'}")), v3(file("/etc/systemd/system/a.service/x")), "c1", "is below the file"},
		{v3(files("{path: /etc/a, contents: {source: 'data:,'}}, {path: /etc/a/b, contents: {source: 'data:,'}}")), "{}", "c0", "files[1].path: is below the file /etc/a"},
	} {
		if got := inPool(t, []string{c.first, c.second}, c.want); len(got) == 1 {
			equal(t, got[0].Config, c.blamed)
		}
	}
	inPool(t, []string{link("/etc/agent"), v3(file("/etc/agent2/a"))})
	inPool(t, []string{v3("storage: {directories: [{path: /etc/agent}]}"), v3(file("/etc/agent/a"))})
}

func TestIgnitionsRulesReachEveryVerdict(t *testing.T) {
	for spec, want := range map[string]string{
		`{config: {ignition: {version: 3.2.0, proxy: {httpProxy: "proxy.example:3128"}}}}`:                  "refused ignition.proxy.httpProxy",
		v3("storage: {links: [{path: /etc/a}]}"):                                                            "refused storage.links[0].target",
		v2("storage: {directories: [{filesystem: root, path: /etc/a}, {filesystem: root, path: /etc/a/}]}"): "refused storage.directories[1]: repeats",
	} {
		err := config("x", "worker", spec).Validate(mc.Options{AtInstall: true})
		if err == nil || !strings.Contains(err.Error(), strings.TrimPrefix(want, "refused ")) {
			t.Errorf("%s: got %v", spec, err)
		}
		wantProblems(t, must(mc.Preview(nil, workers(spec), mc.Worker, mc.Options{AtInstall: true})).Refusals, want)
	}
	disk := func(partition string) string {
		return v3("storage: {disks: [{device: /dev/sda, partitions: [" + partition + "]}]}")
	}
	inPool(t, []string{disk("{number: 1, label: a}"), disk("{number: 2, label: a}")}, "is also the label of an earlier partition")
}

func TestOldVersionsRenderAsTheOperatorDoes(t *testing.T) {
	old := func(version, more string) string {
		return ignition(version, fileWith("filesystem: root, contents: {source: 'data:,x'}"+more))
	}
	for spec, rendered := range map[string]string{
		old("2.0.0", ", mode: 0644"):                "mode: 0644, user: {id: 0}, group: {id: 0}",
		old("2.0.0", ", mode: 0644, user: {id: 5}"): "mode: 0644, user: {id: 5}, group: {id: 0}",
		old("2.1.0", ""):                            "mode: 0",
	} {
		pool := must(mc.Merge(workers(spec), mc.Worker, mc.Options{}))
		equal(t, specOf(pool.Rendered), specOf(config("rendered", "''", v3(fileWith("overwrite: true, contents: {source: 'data:,x'}, "+rendered)))))
	}
	wantProblems(t, problems(t, config("x", "worker", old("2.1.0", "")).Validate(mc.Options{})), "means 0000")
}

func TestTheDefaultsOf422(t *testing.T) {
	for spec, want := range map[string]mc.Disruption{
		v3(file("/etc/iri-registry/certs/tls.crt")):                  mc.Restart,
		v3(file("/etc/iri-registry")):                                mc.Restart,
		v3(file("/usr/local/bin/load-registry-image.sh")):            mc.Restart,
		v3(file("/etc/pki/ca-trust/source/anchors/iri-root-ca.crt")): mc.Restart,
		v3(units("{name: iri-registry.service}")):                    mc.Restart,
		v3(file("/etc/iri-registry.bak")):                            mc.Reboot,
	} {
		for release, want := range map[string]mc.Disruption{"4.21": mc.Reboot, "4.22": want, "": want} {
			equal(t, must(mc.Preview(nil, workers(spec), mc.Worker, mc.Options{Release: release})).Changes[0].Disruption, want)
		}
	}
}

func TestAFailedPreviewIsNotOK(t *testing.T) {
	good, twice := workers("{}"), append(workers("{}"), workers("{}")...)
	for _, sides := range [][2][]*mc.MachineConfig{{good, twice}, {twice, good}} {
		if report, err := mc.Preview(sides[0], sides[1], mc.Worker, mc.Options{}); err == nil || report.OK() {
			t.Errorf("got %v, %v", report, err)
		}
	}
}

func TestModes(t *testing.T) {
	_, err := oneFile(mc.NodeFile{Path: "/etc/a", Mode: 0o764})
	wantProblems(t, problems(t, err), "is 0764 (rwxrw-r--), which Build refuses because a mistyped 0500 has the same value; choose another mode, such as 0744")

	inJSON := func(mode string) *mc.MachineConfig {
		data := string(must(config("x", "worker", v3(fileWith("mode: 420, contents: {source: 'data:,x'}"))).JSON()))
		return must(mc.Parse([]byte(strings.Replace(data, "420", mode, 1))))[0]
	}
	for _, mode := range []string{"420.0", "4.2e2"} {
		wantProblems(t, problems(t, inJSON(mode).Validate(mc.Options{})))
		equal(t, must(mc.Preview([]*mc.MachineConfig{inJSON("420")}, []*mc.MachineConfig{inJSON(mode)}, mc.Worker, mc.Options{})).Changes, nil)
	}
	wantProblems(t, problems(t, inJSON("420.5").Validate(mc.Options{})), "must be a whole number")
	wantProblems(t, problems(t, inJSON("644").Validate(mc.Options{})), "write 0644, or 420 in JSON")
}

func TestDamagedUTF16IsRefused(t *testing.T) {
	utf16 := func(s string) []byte {
		data := []byte("\xff\xfe")
		for _, c := range []byte(s) {
			data = append(data, c, 0)
		}
		return []byte(strings.Replace(string(data), "?\x00", "\x00\xd8", 1)) // a lone surrogate
	}
	if _, err := mc.ParseFile(utf16(manifest("x", "worker", v3(units(`{name: a.service, contents: "[Unit]\nA=?"}`))))); err == nil || !strings.Contains(err.Error(), "encoding is damaged") {
		t.Errorf("ParseFile gave %v", err)
	}
	_, err := mc.Builder{Name: "x", Role: mc.Worker, Units: []mc.Unit{{Name: "a.service", Contents: mc.Bytes(utf16("[Unit]\nA=?"))}}}.Build()
	if err == nil || !strings.Contains(err.Error(), "not UTF-8") {
		t.Errorf("Build gave %v", err)
	}
}

func TestAReportIsPrintable(t *testing.T) {
	report := must(mc.Preview(nil, workers(`{kernelArguments: ["a\e[2Jb"]}`, v3(file(`"/etc/a\e[2Jb"`))), mc.Worker, mc.Options{}))
	if got := report.String(); strings.Contains(got, "\x1b") || strings.Count(got, "a\ufffd[2Jb") != 2 {
		t.Errorf("got %q", got)
	}
}

func TestAUnitEntryThatActsOnAFilesPath(t *testing.T) {
	const unitFile, dropInFile = "/etc/systemd/system/agent.service", "/etc/systemd/system/agent.service.d/1.conf"

	for _, c := range []struct{ path, unit, want string }{
		{unitFile, "mask: false", "mask: false and no contents"},
		{unitFile, "mask: false, contents: ''", "mask: false and no contents"},
		{unitFile, "mask: true", "mask: true"},
		{dropInFile, "dropins: [{name: 1.conf}]", "a drop-in without contents"},
		{unitFile, "enabled: true", ""},
		{dropInFile, "mask: false, dropins: [{name: 2.conf}]", ""},
	} {
		var want []string
		if c.want != "" {
			want = []string{c.want + ", so the node deletes it"}
		}
		unit := units("{name: agent.service, " + c.unit + "}")

		wantProblems(t, problems(t, config("x", "worker", v3(file(c.path)+", "+unit)).Validate(mc.Options{})), want...)
		wantProblems(t, merged("", v3(file(c.path)), v3(unit)).Problems, want...)
	}
}
