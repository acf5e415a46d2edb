package machineconfig_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/internal/testing/savedforms"
	mc "github.com/latchkey/latchkey/machineconfig"
)

func summary(configs []*mc.MachineConfig) string {
	var out []string
	for _, m := range configs {
		out = append(out, fmt.Sprintf("%s %s %s [%s]", m.Name(), m.Role(), m.IgnitionVersion(), comments(m.Keys())))
	}
	return strings.Join(out, "; ")
}

var fixtures = map[string]string{
	"installer.yaml":   "99-worker-ssh worker 3.2.0 [a b]",
	"handwritten.yaml": "99-worker-ssh worker 2.2.0 [a Zoë b]; 99-master-ssh master 3.4.0 [c]",
	"export-list.yaml": "99-master-ssh master 3.2.0 [c]; 99-worker-ssh worker 3.2.0 [a on a laptop with a long name b]",
	"export-list.json": "99-master-ssh master 3.2.0 [c]; 99-worker-ssh worker 3.2.0 [a on a laptop with a long name b]",
	"export-api.json":  "99-master-ssh master 3.2.0 [c]; 99-worker-ssh worker 3.2.0 [a on a laptop with a long name b]",
}

func TestFixturesInEverySavedForm(t *testing.T) {
	for name, want := range fixtures {
		for form, data := range savedforms.Of(strings.ReplaceAll(fixture(name), "\r\n", "\n")) {
			t.Run(name+"/"+form, func(t *testing.T) {
				f := must(mc.ParseFile(data))
				equal(t, summary(f.Configs()), want)
				for _, m := range f.Configs() {
					wantProblems(t, problems(t, m.Validate(mc.Options{})))
					equal(t, must(m.RemoveKeys(keyD)), false)
				}
				equal(t, must(f.Bytes()), data)

				must(mc.RotateKeys(f.Configs(), mc.RotateOptions{Add: []string{keyD}, Roles: []mc.Role{mc.Worker}, Remove: []string{keyA}}))
				edited := must(f.Bytes())
				equal(t, summary(must(mc.Parse(edited))), want[:strings.Index(want, "[a")]+"[b d]"+want[strings.Index(want, "b]")+2:])
				equal(t, edited[:3], data[:3])
				if strings.Contains(string(edited), blob(keyA)) {
					t.Errorf("a stale copy stays in\n%s", edited)
				}
			})
		}
	}
}

// edited is the file after key A has given way to key D in its first config.
func edited(data string) string {
	f := must(mc.ParseFile([]byte(data)))
	must(f.Configs()[0].AddKeys(keyD))
	must(f.Configs()[0].RemoveKeys(keyA))
	return string(must(f.Bytes()))
}

func TestEditTouchesOnlyItsLines(t *testing.T) {
	clean := strings.ReplaceAll(fixture("handwritten.yaml"), "\r\n", "\n")
	want := strings.Replace(clean, expand("            - \"$A Zoë\"  # leaves in May\n"), "", 1)
	want = strings.Replace(want, expand("$B\n"), expand("$B\n            - $D\n"), 1)
	for _, form := range []string{"clean", "CRLF", "UTF-8 BOM", "UTF-16LE", "UTF-16BE"} {
		equal(t, edited(string(savedforms.Of(clean)[form])), string(savedforms.Of(want)[form]))
	}

	const head = "kind: MachineConfig\nspec:\n  config:\n    passwd:\n      users:\n"
	const object = `{"kind":"MachineConfig","spec":{"config":{"passwd":{"users":[{"name":"core","sshAuthorizedKeys":[%s]}]}}},"x":[1.50,"\u003c\ud83d\ude00\/"]}`
	for before, after := range map[string]string{
		head + "      - sshAuthorizedKeys:\n        - $A\n        name: core":                    head + "      - sshAuthorizedKeys:\n        - $D\n        name: core",
		head + "      - name: core # c\n        sshAuthorizedKeys: [$A,\n          $B]\n# end\n": head + "      - name: core # c\n        sshAuthorizedKeys:\n        - $B\n        - $D\n# end\n",
		head + "      -\n        name: core\n...\n# end\n":                                       head + "      -\n        name: core\n        sshAuthorizedKeys:\n        - $D\n...\n# end\n",
		head + "      - name: core\n        sshAuthorizedKeys:\n        - |\n          $A\n          $B\n          # x\n\n    z: 0644 # m\n": head +
			"      - name: core\n        sshAuthorizedKeys:\n        - |\n          $B\n          # x\n        - $D\n\n    z: 0644 # m\n",
		"# top\n--- {kind: MachineConfig, spec: {config: {passwd: {}}}}\n---\nkind:   Other\n": "# top\n---\n" + head +
			"      - name: core\n        sshAuthorizedKeys:\n        - $D\n---\nkind:   Other\n",
		fmt.Sprintf(object+"\n"+object, `"$A"`, `"$A"`):     fmt.Sprintf(object+"\n"+object, `"$D"`, `"$A"`),
		fmt.Sprintf("---\n"+object+"\n---\na: b\n", `"$A"`): fmt.Sprintf("---\n"+object+"\n---\na: b\n", `"$D"`),
	} {
		equal(t, edited(expand(before)), expand(after))
	}

	indented := func(keys ...string) string {
		return strings.ReplaceAll(string(must(must(mc.SSHKeys(mc.Worker, keys...)).JSON())), "  ", "\t")
	}
	equal(t, edited(indented(keyA, keyB)), indented(keyB, keyD))
}

func TestEditLeavesAnAliasAlone(t *testing.T) {
	got := edited(expand(`# both
kind: List
items:
- kind: MachineConfig
  metadata: {name: one}
  spec: &spec
    config:
      passwd:
        users:
        - <<: {name: core}
          sshAuthorizedKeys: [$A]
- {kind: MachineConfig, metadata: {name: two}, spec: *spec}
`))
	equal(t, summary(must(mc.Parse([]byte(got)))), "one   [d]; two   [a]")
	equal(t, got[:7], "# both\n")
}

func TestEditKeepsTheRestOfTheConfig(t *testing.T) {
	spec := func(keys string) string {
		return v2(core(keys) + ", networkd: {}, x-new: [null, '', {}, 1.5, 12345678901234567890], " +
			files("{path: /a, mode: 0644, contents: {source: 'data:,a%20b', verification: {}}}"))
	}
	m := config("x", "worker", spec("$A"))
	must(m.ReplaceKeys(keyB))
	equal(t, must(m.JSON()), must(config("x", "worker", spec("$B")).JSON()))
	equal(t, strings.Contains(string(must(m.JSON())), "12345678901234567890"), true)
}

func TestDropServerMetadata(t *testing.T) {
	for _, name := range []string{"export-list.yaml", "export-api.json"} {
		f := must(mc.ParseFile([]byte(fixture(name))))
		m := f.Configs()[0]
		equal(t, []bool{m.DropServerMetadata(), m.DropServerMetadata()}, []bool{true, false})
		want := string(must(must(mc.SSHKeys(mc.Master, keyC)).YAML()))
		equal(t, string(must(m.YAML())), want)
		equal(t, string(must(must(mc.Parse(must(f.Bytes())))[0].YAML())), want)
	}
}

func TestWhatCountsAsAConfig(t *testing.T) {
	for data, want := range map[string]string{
		"":                      "[]",
		"# nothing\n---\n---\n": "[]",
		"resources: [a.yaml]":   "[]",
		strings.Replace(manifest("a", "worker", v3("")), "MachineConfig", "MachineConfg", 1): "[a]",
		"kind: MachineConfigPool":                                                                                       "[]",
		"{apiVersion: example.com/v1, kind: MachineConfig}":                                                             "[]",
		"a: b\n...\n%YAML 1.1\n---\nKind: MachineConfig\nmetadata: {name: a}":                                           "[a]",
		`{"kind":"MachineConfigList","items":[{"metadata":{"name":"a"}}]}`:                                              "[a]",
		`[{"kind":"MachineConfig","metadata":{"name":"a"}}, 1]`:                                                         "[a]",
		"kind: List\nitems: [{metadata: {name: x}}, {kind: List, items: [{kind: MachineConfig, metadata: {name: a}}]}]": "[a]",
	} {
		equal(t, data+fmt.Sprint(must(mc.Parse([]byte(data)))), data+want)
	}
}

func TestParseErrors(t *testing.T) {
	for data, want := range map[string]string{
		"a: b\n---\na: b\n  c: d\n":             "line 4: bad YAML",
		"a:\n\tb: c\n":                          "line 2: bad YAML: found character that cannot start any token; indent with spaces",
		"{\n\"a\": [1,\n":                       "cut short",
		"a: b\nc: caf\xe9\n":                    "line 2: not UTF-8",
		"a\x00:\x00":                            "line 1: not UTF-8",
		"a: b\nname: {{ .Name }}\n":             "line 2: a field name is not text; if this is a template",
		"a: *hunter2\n":                         "an alias has no anchor",
		"```yaml\na: b\n```\n":                  "remove the ``` lines",
		"a:\u00a0b\nc: d\n":                     "non-breaking spaces",
		"a: .inf\n":                             "no JSON form",
		"<<: 1\n":                               "not a map",
		keyA:                                    "plain text",
		"variant: openshift\nversion: 4.16.0\n": "Butane config",
		`{"ignition":{"version":"3.2.0"}}`:      "bare Ignition config",
		"apiVersion: machineconfiguration.openshift.io/v1\n":          "no kind",
		manifest("a", "worker", "{}") + manifest("b", "worker", "{}"): `put a "---" line between them`,
	} {
		_, err := mc.Parse([]byte(data))
		if _, ok := errors.AsType[*mc.ParseError](err); !ok || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") || errors.Is(err, mc.ErrTooLarge) {
			t.Errorf("%q: got %v, want %s", data, err, want)
		}
	}
}

// What follows such a block would become part of it, or take its last lines.
func TestEditAfterAnOpenBlockKeepsTheRest(t *testing.T) {
	const head = "apiVersion: machineconfiguration.openshift.io/v1\nkind: MachineConfig # why\nspec:\n  config:\n    ignition: {version: 3.2.0}\n"
	const keys = "    passwd:\n      users:\n      - name: core\n        sshAuthorizedKeys:\n"
	const unit = "    systemd:\n      units:\n      - name: a.service # mine\n        contents: "
	for before, after := range map[string]string{
		keys + "        - |+\n          $A\n\n# end\n": keys + "        - |+\n          $A\n\n        - $B\n# end\n",
		keys + "        - |\n          $A":             keys + "        - $A\n        - $B\n",
		unit + "|\n          [Unit]\n          A=b":    unit + "|-\n          [Unit]\n          A=b\n" + keys + "        - $B\n",
		unit + "|+\n          [Unit]\n\n  fips: false": unit + "|+\n          [Unit]\n\n" + keys + "        - $B\n  fips: false",
	} {
		f := must(mc.ParseFile([]byte(head + expand(before))))
		must(f.Configs()[0].AddKeys(keyB))
		equal(t, string(must(f.Bytes())), head+expand(after))
	}
}
