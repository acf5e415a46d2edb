package machineconfig_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"

	mc "github.com/latchkey/latchkey/machineconfig"
)

const extra = "/home/core/.ssh/authorized_keys.d/extra"

func plainSource(text string) string { return "source: 'data:," + url.PathEscape(expand(text)) + "'" }

func base64Source(data []byte) string {
	return "source: 'data:;base64," + base64.StdEncoding.EncodeToString(data) + "'"
}

func gzipped(text string) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	must(w.Write([]byte(expand(text))))
	w.Close()
	return packed.Bytes()
}

func entry(path, text string) string {
	return "{path: '" + path + "', contents: {" + plainSource(text) + "}}"
}

func inFiles(configs []*mc.MachineConfig) (found []string) {
	for _, k := range must(mc.Merge(configs, mc.Worker, mc.Options{})).Keys {
		if k.Path != "" {
			found = append(found, strings.Join([]string{k.Comment, k.User, k.Config, k.Path}, " "))
		}
	}
	return found
}

func TestKeysInFilesAreListedAndRevokedWithConsent(t *testing.T) {
	const text = "# ours\r\n$B\r\nno-pty @A laptop\r\n"
	sshd := func(setting string) string { return entry("/etc/ssh/sshd_config.d/50-keys.conf", setting) + ", " }
	for name, c := range map[string]struct{ spec, user, path string }{
		"percent":        {v3(files(entry(extra, text))), "core", extra},
		"base64":         {v3(files("{path: " + extra + ", contents: {" + base64Source([]byte(expand(text))) + "}}")), "core", extra},
		"gzip":           {v3(files("{path: " + extra + ", contents: {compression: gzip, " + base64Source(gzipped(text)) + "}}")), "core", extra},
		"inherited gzip": {v3(files("{path: " + extra + ", contents: {" + base64Source(gzipped(text)) + "}}")), "core", extra},
		"appended":       {v3(files("{path: " + extra + ", overwrite: false, append: [{" + plainSource(text) + "}]}")), "core", extra},
		"version 2":      {v2(files("{filesystem: root, path: " + extra + ", contents: {" + plainSource(text) + "}}")), "core", extra},
		"capitals":       {v3("Storage: {Files: [{Path: " + extra + ", Contents: {S" + plainSource(text)[1:] + "}}]}"), "core", extra},
		"the real home":  {v3(files(entry("/var/home/core/.ssh/authorized_keys", text))), "core", "/var/home/core/.ssh/authorized_keys"},
		"root":           {v3(files(entry("/root/.ssh/authorized_keys", text))), "root", "/root/.ssh/authorized_keys"},
		"sshd's setting": {v3(files(sshd("AuthorizedKeysFile /etc/ssh/keys/%u") + entry("/etc/ssh/keys/core", text))), "core", "/etc/ssh/keys/core"},
		"included": {v3(files(entry("/etc/mine/b.cfg", "AuthorizedKeysFile %h/k") + ", " + entry("/etc/ssh/a", "include /etc/mine/*.cfg a") + ", " +
			sshd("Include a") + entry("/home/core/k", text))), "core", "/home/core/k"},
		"one for all":     {v3(files(sshd("authorizedkeysfile=/etc/keys") + entry("/etc/keys", text))), "*", "/etc/keys"},
		"behind a link":   {v3("storage: {links: [{path: " + extra + ", target: /etc/keys}], files: [" + entry("/etc/keys", text) + "]}"), "core", "/etc/keys"},
		"a linked folder": {v3("storage: {links: [{path: /home/core/.ssh, target: ../x}], files: [" + entry("/home/x/authorized_keys", text) + "]}"), "core", "/home/x/authorized_keys"},
		"another home":    {v3(users("{name: bob, homeDir: /var/bob}") + ", " + files(entry("/var/bob/.ssh/authorized_keys", text))), "bob", "/var/bob/.ssh/authorized_keys"},
	} {
		t.Run(name, func(t *testing.T) {
			configs := workers(v3(core("$A, $C")), c.spec)
			place := " " + c.user + " c1 " + c.path
			equal(t, inFiles(configs), []string{"b" + place, "laptop" + place})
			equal(t, comments(configs[1].Keys()), "b laptop")

			o := mc.RotateOptions{Remove: []string{keyA}, AllowLockout: true}
			if _, err := mc.RotateKeys(configs, o); !errors.Is(err, mc.ErrKeyInFile) || !strings.Contains(err.Error(), "c1: file \""+c.path) {
				t.Errorf("got %v", err)
			}
			equal(t, comments(configs[0].Keys()), "a c")

			o.AllowFileEdits = true
			equal(t, len(must(mc.RotateKeys(configs, o))), 2)
			equal(t, inFiles(configs), []string{"b" + place})
			equal(t, len(must(mc.RotateKeys(configs, o))), 0)
			wantProblems(t, must(mc.Merge(configs, mc.Worker, mc.Options{})).Problems)
		})
	}
}

func TestEditingAKeyFileKeepsItsOtherBytes(t *testing.T) {
	build := func(text string) *mc.MachineConfig {
		return must(mc.Builder{Name: "x", Role: mc.Worker, Keys: []string{keyC}, Files: []mc.NodeFile{{Path: extra, Contents: mc.Text(expand(text))}}}.Build())
	}
	before := build("# ours\r\n$A\r\n$B")
	f := must(mc.ParseFile(append([]byte("# why\n"), must(before.YAML())...)))
	must(mc.RotateKeys(f.Configs(), mc.RotateOptions{Remove: []string{keyA}, AllowFileEdits: true}))
	equal(t, string(must(f.Bytes())), "# why\n"+string(must(build("# ours\r\n$B").YAML())))
	equal(t, must(mc.Preview([]*mc.MachineConfig{before}, f.Configs(), mc.Worker, mc.Options{})).Reboot, true)
}

func TestAnEditedKeyFileStaysPacked(t *testing.T) {
	configs := workers(v3(core("$C")), v3(files("{path: "+extra+", contents: {compression: gzip, "+base64Source(gzipped("$A\n$B"))+"}}")),
		v3(files("{path: "+extra+", mode: 0600, contents: {compression: gzip}}")))
	must(mc.RotateKeys(configs, mc.RotateOptions{Remove: []string{keyA}, AllowFileEdits: true}))
	pool := must(mc.Merge(configs, mc.Worker, mc.Options{}))
	wantProblems(t, pool.Problems)
	equal(t, comments(pool.Rendered.Keys()), "c b")
}

func TestOnlyFilesThatSSHDReadsHoldKeys(t *testing.T) {
	for _, path := range []string{"/etc/keys", "/home/core/.ssh/id_ed25519.pub", "/home/core/.ssh/authorized_keys.d/.hidden", "/etc/core/.ssh/authorized_keys"} {
		configs := workers(v3(core("$A, $B")), v3(files(entry(path, "$A"))))
		equal(t, inFiles(configs), nil)
		equal(t, len(must(mc.RotateKeys(configs, mc.RotateOptions{Remove: []string{keyA}}))), 1)
	}
	equal(t, inFiles(workers(v3(files(entry(extra, "$A"))), v3(files(entry(extra, "hunter2\n$B"))))), []string{"b core c1 " + extra})
	loop := "storage: {links: [{path: /etc/a, target: /etc/b}, {path: /etc/b, target: /etc/a}], files: [" + entry("/etc/a/x", "$A") + "]}"
	equal(t, inFiles(workers(v3(loop))), nil)
}

func TestAKeyInAFileNeverCountsAsRemaining(t *testing.T) {
	inFile := v3(files(entry(extra, "$B")))
	for _, c := range []struct {
		specs  []string
		remove string
		want   error
	}{
		{[]string{v3(core("$A")), inFile}, keyA, mc.ErrLastKey},
		{[]string{inFile}, keyB, mc.ErrLastKey},
		{[]string{inFile}, keyA, nil},
		{[]string{v3(core("$A")), inFile}, keyB, nil},
	} {
		if _, err := mc.RotateKeys(workers(c.specs...), mc.RotateOptions{Remove: []string{c.remove}, AllowFileEdits: true}); !errors.Is(err, c.want) {
			t.Errorf("%v: got %v, want %v", c.specs, err, c.want)
		}
	}
	// Nor does it stand in for a key that is to be added.
	configs := workers(inFile)
	equal(t, fmt.Sprint(must(mc.RotateKeys(configs, mc.RotateOptions{Add: []string{keyB}, Roles: []mc.Role{mc.Worker}}))), "[99-worker-ssh]")
	equal(t, must(configs[0].AddKeys(keyB)), true)
}

func TestNoOtherCallHidesAKeyInAFile(t *testing.T) {
	both := v3(core("$A, $B") + ", " + files(entry(extra, "$A")))
	m := config("x", "worker", both)
	for name, edit := range map[string]func() (bool, error){
		"RemoveKeys":  func() (bool, error) { return m.RemoveKeys(keyA) },
		"ReplaceKeys": func() (bool, error) { return m.ReplaceKeys(keyB) },
	} {
		if changed, err := edit(); changed || !errors.Is(err, mc.ErrKeyInFile) || comments(m.Keys()) != "a b a" {
			t.Errorf("%s: got %v, %v", name, changed, err)
		}
	}
	equal(t, must(m.ReplaceKeys(keyA)), true)

	report := must(mc.Preview(workers(both), workers(v3(core("$B")+", "+files(entry(extra, "$A")))), mc.Worker, mc.Options{}))
	wantProblems(t, report.Warnings, "storage.files["+extra+"]: still holds the key SHA256:")

	for name, source := range map[string]string{"remote": "source: 'https://example.com/keys'", "huge": base64Source(gzipped(strings.Repeat("a\n", 1<<20)))} {
		unseen := workers(v3(core("$A, $B")), v3(files("{path: "+extra+", contents: {"+source+"}}")))
		if _, err := mc.RotateKeys(unseen, mc.RotateOptions{Remove: []string{keyA}, AllowFileEdits: true}); !errors.Is(err, mc.ErrKeyInFile) {
			t.Errorf("a %s file gave %v", name, err)
		}
		equal(t, inFiles(unseen), []string{" core c1 " + extra})
	}
}
