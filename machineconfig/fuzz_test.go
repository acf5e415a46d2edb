package machineconfig_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	mc "github.com/latchkey/latchkey/machineconfig"
)

// Whatever parses can be checked, merged, written, edited and read back.
func FuzzParseFile(f *testing.F) {
	for _, name := range []string{"installer.yaml", "handwritten.yaml", "golden/ssh.json", "golden/everything.yaml", "golden/everything-2.2.0.yaml"} {
		f.Add([]byte(fixture(name)))
	}
	f.Add([]byte(expand("kind: List\nitems:\n- &a\n  kind: MachineConfig\n  spec: {config: {passwd: {users: [{name: core, sshAuthorizedKeys: [$A]}]}}}\n- <<: *a\n")))
	f.Add([]byte(manifest("a", "b", v2("passwd: {users: [1, {}, null]}, storage: {files: [1, {}], links: [2]}, systemd: {units: [1, {dropins: [1]}]}"))))
	f.Add([]byte(manifest("a", "b", v3("passwd: {users: [1, {}, null]}, storage: {files: [1, {}], links: [2]}, systemd: {units: [1, {dropins: [1]}]}"))))
	f.Add([]byte(manifest("a", "b", v3("storage: {files: ["+entry(extra, "$A\n$B")+", "+entry("/etc/ssh/sshd_config", "AuthorizedKeysFile /etc/%u")+
		"], links: [{path: /etc/core, target: a, hard: true}], disks: [{device: /a, partitions: [{number: 1, startMiB: 1, sizeMiB: 1}]}], luks: [{clevis: {tang: [{}]}}]}"))))
	revoked := must(mc.SSHKeys(mc.Worker, keyA)).Keys()[0].Fingerprint
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := mc.ParseFile(data)
		if err != nil {
			return
		}
		equal(t, must(file.Bytes()), data)
		for _, m := range file.Configs() {
			_ = m.Validate(mc.Options{})
			for _, written := range [][]byte{must(m.YAML()), must(m.JSON())} {
				if again, err := mc.Parse(written); err == nil {
					equal(t, string(must(again[0].JSON())), string(must(m.JSON())))
				} else if !strings.Contains(err.Error(), "run together") {
					t.Fatalf("%v in\n%s", err, written)
				}
			}
			before := []*mc.MachineConfig{m.Clone()}
			if report := must(mc.Preview(before, before, mc.Worker, mc.Options{})); len(report.Changes) > 0 {
				t.Fatal(report)
			}
			adopting := everything("")
			adopting.Existing = m
			_, _ = adopting.Build()
			_, err := mc.RotateKeys([]*mc.MachineConfig{m}, mc.RotateOptions{Remove: []string{keyA}, AllowLockout: true, AllowFileEdits: true})
			if err == nil {
				_, err = m.RemoveKeys(keyA) // RotateKeys leaves a rendered config alone
			}
			if errors.Is(err, mc.ErrKeyInFile) {
				return
			}
			must(0, err)
			_, _ = m.AddKeys(keyD)
			must(mc.Preview(before, []*mc.MachineConfig{m}, mc.Worker, mc.Options{Release: "4.13"}))
			if slices.ContainsFunc(m.Keys(), func(k mc.Key) bool { return k.Fingerprint == revoked && k.Problem == "" }) {
				t.Fatal("the key is still there")
			}
		}
		again := must(mc.Parse(must(file.Bytes())))
		for i, m := range file.Configs() {
			equal(t, string(must(again[i].JSON())), string(must(m.JSON())))
		}
	})
}

// A line that we take is one that x/crypto reads as the same key.
func FuzzKeys(f *testing.F) {
	for _, seed := range []string{"$A\r\n# x\n$B", `command="a \"b\"",no-pty $A`, "$A$B", keyA[:40] + "\n" + keyA[40:], privateKey()} {
		f.Add(expand(seed))
	}
	f.Fuzz(func(t *testing.T, text string) {
		m, err := mc.SSHKeys(mc.Worker, text)
		if err != nil {
			return
		}
		for _, k := range must(mc.Parse(must(m.YAML())))[0].Keys() {
			public, _, _, _, err := ssh.ParseAuthorizedKey([]byte(k.Text))
			if err != nil || k.Problem != "" || ssh.FingerprintSHA256(public) != k.Fingerprint {
				t.Fatalf("%+v: %v", k, err)
			}
		}
		if !must(m.RemoveKeys(text)) || m.Keys() != nil {
			t.Fatalf("removal leaves %v", m.Keys())
		}
	})
}

// Any text stays that text, as a value, a unit or a file's source.
func FuzzText(f *testing.F) {
	for _, seed := range []string{"yes", "0644", "a: b #c", "[A]\n\tB=\\\n\n", "\u2028\n---\n", "data:;base64,YQ==", "data:text/plain;a=b,%41"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		value := quoted(text)
		configs, err := mc.Parse([]byte(`{"kind":"MachineConfig",` + value + `:[` + value + `],"spec":{"config":{"ignition":{"version":"3.2.0"},` +
			`"storage":{"files":[{"path":"/a","contents":{"source":` + value + `}}]},"systemd":{"units":[{"contents":` + value + `}]}}}}`))
		if err != nil || len(configs) == 0 {
			return
		}
		_ = configs[0].Validate(mc.Options{})
		if again := must(mc.Parse(must(configs[0].YAML()))); !bytes.Equal(must(again[0].JSON()), must(configs[0].JSON())) {
			t.Fatalf("%q changes in\n%s", text, must(configs[0].YAML()))
		}
	})
}
