package machineconfig_test

import (
	"encoding/base64"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/internal/testing/savedforms"
	mc "github.com/latchkey/latchkey/machineconfig"
)

const (
	butaneSource = `variant: openshift
version: 4.18.0
metadata:
  name: 99-worker-ssh
passwd:
  users:
    - name: core # the only one
      ssh_authorized_keys:
        - $B
        - $A
storage: {}
`
	installConfig = `apiVersion: v1
baseDomain: example.com
sshKey: |
  $B
  $A
pullSecret: '{}' # kept
`
)

var aForC = mc.RotateOptions{Add: []string{keyC}, Remove: []string{keyA}}

func repository(pairs ...string) map[string][]byte {
	files := map[string][]byte{}
	for pair := range slices.Chunk(pairs, 2) {
		files[pair[0]] = []byte(expand(pair[1]))
	}
	return files
}

// aLast moves the key A behind B, where its replacement is written.
var aLast = strings.NewReplacer("$A", "$B", "$B", "$A").Replace

func TestRotateKeysInFiles(t *testing.T) {
	edited := []string{
		"base/keys.yaml", aLast(hyperShiftConfigMap),
		"overlays/prod/keys.yaml", aLast(acmPolicy),
		"butane/keys.bu", butaneSource,
		"install-config.yaml", installConfig,
		"lab/install-config.yaml.bak", "sshKey: $A\n",
	}
	files := repository(slices.Concat(edited, []string{
		"other.yaml", manifest("99-worker-ssh", "worker", v3(core("$D"))),
		"chart/keys.yaml", "kind: MachineConfig\n{{- range .Values.keys }}\n- {{ . }}\n",
		"README.md", "# sshKey: a variant\n",
		"logo.png", "\x89PNG\x00\xff",
	})...)
	before := maps.Clone(files)

	want := map[string][]byte{}
	for pair := range slices.Chunk(edited, 2) {
		want[pair[0]] = []byte(expand(strings.Replace(pair[1], "$A", "$C", 1)))
	}
	changed := must(mc.RotateKeysInFiles(files, aForC))
	equal(t, changed, want)
	equal(t, files, before)

	maps.Copy(files, changed)
	equal(t, len(must(mc.RotateKeysInFiles(files, aForC))), 0)
}

func TestRotateKeysInFilesAsTheyAreSaved(t *testing.T) {
	for _, text := range []string{butaneSource, installConfig, aLast(hyperShiftConfigMap)} {
		want := savedforms.Of(expand(strings.Replace(text, "$A", "$C", 1)))

		for form, data := range savedforms.Of(expand(text)) {
			changed := must(mc.RotateKeysInFiles(map[string][]byte{"a.yaml": data}, aForC))
			if form == "trailing spaces" { // the rewritten lines lose theirs
				equal(t, strings.Contains(string(changed["a.yaml"]), blob(keyC)), true)
				continue
			}
			equal(t, string(changed["a.yaml"]), string(want[form]))
		}
	}
}

func TestANewKeyInheritsTheRestrictionsOfTheOld(t *testing.T) {
	const backup = `from="10.0.0.0/8",command="/bin/backup" `
	restricted := func(key string) map[string][]byte {
		return repository(
			"a.bu", strings.Replace(butaneSource, "$A", backup+key, 1),
			"install-config.yaml", "sshKey: |\n  "+backup+key+"\n",
		)
	}
	equal(t, must(mc.RotateKeysInFiles(restricted("$A"), aForC)), restricted("$C"))

	ownOptions := mc.RotateOptions{Add: []string{"no-pty " + keyC}, Remove: []string{keyA}}
	changed := must(mc.RotateKeysInFiles(restricted("$A"), ownOptions))
	equal(t, string(changed["install-config.yaml"]), expand("sshKey: |\n  no-pty $C\n"))
}

func TestEachPlaceKeepsAUsableKey(t *testing.T) {
	for _, text := range []string{butaneSource, installConfig, hyperShiftConfigMap} {
		files := repository("a.yaml", text, "b.yaml", manifest("x", "worker", v3(core("$D"))))

		for _, add := range [][]string{nil, {`expiry-time="20200101" ` + keyC}} {
			o := mc.RotateOptions{Add: add, Remove: []string{keyA, keyB}}
			changed, err := mc.RotateKeysInFiles(files, o)
			if !errors.Is(err, mc.ErrLastKey) || !strings.Contains(err.Error(), `"a.yaml"`) || changed != nil {
				t.Errorf("got %q, %v", changed, err)
			}

			o.AllowLockout = true
			equal(t, len(must(mc.RotateKeysInFiles(files, o))), 1)
		}
	}
}

func TestAKeyThatRemainsNamesEveryFile(t *testing.T) {
	encoded := base64.StdEncoding.EncodeToString([]byte("# team\n" + keyA))
	holders := repository(
		"keys/a.pub", "$A\n",
		"comment.yaml", butaneSource+"# was $A\n",
		"template.yaml", "{{ if .x }}\n- $A\n",
		"secret.yaml", "kind: Secret\ndata: {keys: "+encoded+"}\n",
		"percent.ign", `{"source": "data:,`+strings.ReplaceAll(url.QueryEscape("x\n"+keyA), "+", "%20")+`"}`,
		"gzip.yaml", manifest("a", "worker", v3(fileWith("contents: {compression: gzip, "+base64Source(gzipped(keyA))+"}"))),
		"nested.yaml", manifest("b", "worker", v3(fileWith("contents: {"+base64Source(gzipped(`{"source": "data:;base64,`+encoded+`"}`))+"}"))),
		"keyfile.yaml", manifest("c", "worker", v3(files(entry(extra, "$A\n$B\n")))),
		"remote.yaml", manifest("d", "worker", v3(files("{path: "+extra+", contents: {source: 'https://example.com/keys'}}"))),
	)
	holders["utf16.txt"] = savedforms.Of(keyA)["UTF-16LE"]
	all := maps.Clone(holders)
	all["clean.bu"] = []byte(expand(butaneSource))

	changed, err := mc.RotateKeysInFiles(all, aForC)
	if !errors.Is(err, mc.ErrKeyInFile) || changed != nil {
		t.Fatalf("got %q, %v", changed, err)
	}
	for name := range all {
		if strings.Contains(err.Error(), `"`+name+`"`) != (holders[name] != nil) {
			t.Errorf("%s: the error is wrong about it:\n%v", name, err)
		}
	}
}

func TestAKeyFileIsRotatedWithConsent(t *testing.T) {
	o := aForC
	o.AllowFileEdits = true

	changed := must(mc.RotateKeysInFiles(repository("a.yaml", manifest("c", "worker", v3(files(entry(extra, "$A\n$B\n"))))), o))
	equal(t, comments(must(mc.Parse(changed["a.yaml"]))[0].Keys()), "b c")
}

func TestRotateKeysInFilesRefuses(t *testing.T) {
	good := repository("a.bu", butaneSource)

	for want, err := range map[string]error{
		"indent with spaces":    second(mc.RotateKeysInFiles(repository("a.bu", strings.Replace(butaneSource, "  users", "\tusers", 1)), aForC)),
		"check their paths":     second(mc.RotateKeysInFiles(repository("README.md", "text"), aForC)),
		"needs a key in Remove": second(mc.RotateKeysInFiles(good, mc.RotateOptions{Add: []string{keyC}})),
		"leave Roles empty":     second(mc.RotateKeysInFiles(good, mc.RotateOptions{Remove: []string{keyA}, Roles: []mc.Role{mc.Worker}})),
		"Add[0]":                second(mc.RotateKeysInFiles(good, mc.RotateOptions{Add: []string{"ssh rsa"}, Remove: []string{keyA}})),
		"Remove[0]":             second(mc.RotateKeysInFiles(good, mc.RotateOptions{Remove: []string{keyA[:40]}})),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzRotateKeysInFiles(f *testing.F) {
	for _, seed := range []string{butaneSource, installConfig, hyperShiftConfigMap, acmPolicy} {
		f.Add(seed)
	}

	f.Fuzz(func(t *testing.T, text string) {
		files := repository("a.yaml", text, "b.bu", butaneSource)
		changed, err := mc.RotateKeysInFiles(files, aForC)
		if err != nil {
			return
		}

		maps.Copy(files, changed)
		again, err := mc.RotateKeysInFiles(files, aForC)
		if err != nil || len(again) > 0 || strings.Contains(string(files["a.yaml"]), " "+blob(keyA)+" ") {
			t.Errorf("a second run on %q: %q, %v", files["a.yaml"], again, err)
		}
	})
}
