package main_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/latchkey/latchkey/internal/testing/sshtest"
	"github.com/latchkey/latchkey/sshx/sshxtest"
)

const (
	learn       = "accept_new_host_key = true\n"
	createFirst = "lifecycle { create_before_destroy = true }\n"
)

func TestAReplacementKeepsTheFiles(t *testing.T) {
	h := newRebuildable(t, sshxtest.Options{}, "")
	h.manage(learn+createFirst+"overwrite = true", oneFile)
	h.Apply("create " + hostResource)
	h.Run("apply", "-auto-approve", "-replace="+hostResource)
	h.holds("/tmp/a", "test:test 1")
	h.Plan()

	// A failure after the create leaves the old instance for the next run to destroy.
	h.Write("after.tf", `resource "terraform_data" "after" {
		triggers_replace = `+hostResource+`.host_key
		provisioner "local-exec" { command = "false" }
	}`)
	equal(t, "errors", len(h.Try("apply", "-auto-approve", "-replace="+hostResource).Errors), 1)
	equal(t, "an old instance is left", strings.Contains(read(filepath.Join(h.Dir, "terraform.tfstate")), `"deposed"`), true)
	h.Write("after.tf", "")
	h.Run("apply", "-auto-approve")
	h.holds("/tmp/a", "test:test 1")

	h.Destroy()
	h.holds("/tmp/a", "")
}

func TestANewAddress(t *testing.T) {
	h := newRebuildable(t, sshxtest.Options{}, "")
	h.manage(learn, oneFile)
	h.Apply("create " + hostResource)

	h.Configure(hostFiles("127.0.0.1:1", learn, oneFile))
	h.Refuses(map[string]string{"address = «": "refused"})
	h.holds("/tmp/a", "test:test 1")

	// The same host under another address.
	h.Configure(hostFiles(h.now.Load().Addr, learn, oneFile))
	wantWarning(t, h.Apply("update "+hostResource), "may be the same host")
	h.holds("/tmp/a", "test:test 1")

	other := startHost(t, h.key, sshxtest.Options{})
	h.Configure(hostFiles(other.Addr, learn, oneFile))
	h.Apply("update " + hostResource)
	h.holds("/tmp/a", "")
	equal(t, "files on the new host", len(other.Files()), 1)
}

func TestADeadHostStopsNothing(t *testing.T) {
	h := newRebuildable(t, sshxtest.Options{}, "")
	h.manage(learn, oneFile)
	h.Apply("create " + hostResource)

	h.now.Load().Close()
	wantWarning(t, h.Plan(), "not refreshed")
	wantWarning(t, h.Destroy(), `["/tmp/a"] were not removed`)
}

func TestTriggersMeanANewHost(t *testing.T) {
	h := newRebuildable(t, sshxtest.Options{}, "")
	h.manage(learn+`triggers = { server = 1 }`, oneFile)
	h.Apply("create " + hostResource)

	// The server and the login key are replaced together.
	h.key = newKey()
	h.Write("key", h.key.file)
	h.rebuild(sshxtest.Options{})
	h.manage(learn+`triggers = { server = 2 }`, oneFile)
	h.Apply("update " + hostResource)
	h.holds("/tmp/a", "test:test 1")

	h.key = newKey()
	h.Write("key", h.key.file)
	h.rebuild(sshxtest.Options{})
	h.Run("apply", "-auto-approve", "-replace="+hostResource)
	h.holds("/tmp/a", "test:test 1")
	h.Plan()
}

func TestImportedAndIdenticalFiles(t *testing.T) {
	files := map[string]sshxtest.File{"/tmp/a": {Content: []byte("an old secret")}, "/tmp/b": {Content: []byte("2")}}
	h := newRebuildable(t, sshxtest.Options{Files: files}, "")
	h.Write("import.tf", fmt.Sprintf("import {\nto = %s\nid = \"%s,/tmp/a\"\n}", hostResource, h.addr))
	h.manage(learn, `{ "/tmp/a" = { content = "1" }, "/tmp/b" = { content = "2" } }`)
	h.Apply("update " + hostResource)
	h.holds("/tmp/a", "test:test 1")

	h.Write("import.tf", "")
	h.Destroy()
	equal(t, "files left", len(h.now.Load().Files()), 0)
	h.Hides("an old secret")
}

func TestSources(t *testing.T) {
	h := newRebuildable(t, sshxtest.Options{}, "")
	h.Write("build.tf", `resource "terraform_data" "build" {
		provisioner "local-exec" { command = "mkdir -p site/bin; printf %s-secret built >one; printf a >site/a; printf b >site/bin/b; chmod +x site/bin/b" }
	}`)
	h.manage(learn+"depends_on = [terraform_data.build]", `{ "/tmp/one" = { source = "one" }, "/tmp/site" = { source = "site" } }`)
	h.Apply("create terraform_data.build", "create "+hostResource)
	h.holds("/tmp/one", "test:test built-secret")
	h.holds("/tmp/site/bin/b", "test:test b")
	equal(t, "an executable's mode", h.now.Load().Files()["/tmp/site/bin/b"].Mode, 0o700)

	h.Write("site/c", "c")
	must(0, os.Remove(filepath.Join(h.Dir, "site/a")))
	h.Apply("update " + hostResource)
	h.holds("/tmp/site/a", "")
	h.holds("/tmp/site/c", "test:test c")

	o := sshxtest.Options{Files: h.now.Load().Files()}
	delete(o.Files, "/tmp/site/c")
	h.rebuild(o)
	h.Write("known_hosts", h.line())
	h.Apply("update " + hostResource)
	h.holds("/tmp/site/c", "test:test c")

	must(0, os.RemoveAll(filepath.Join(h.Dir, "site")))
	h.Plan()
	h.Destroy()
	equal(t, "files left", len(h.now.Load().Files()), 0)
	h.Hides("built-secret")
}

func TestAConnectionOnEachResource(t *testing.T) {
	w, key := workspace(t), newKey()
	bastion := startHost(t, key, sshxtest.Options{})
	hosts := []*sshxtest.Server{startHost(t, key, sshxtest.Options{}), startHost(t, key, sshxtest.Options{})}
	w.Write("key", key.file)
	configure := func(keyAttribute string) {
		w.Configure(fmt.Sprintf(`
provider "latchkey" {}
resource "terraform_data" "bastion" { input = %q }
resource "latchkey_host_files" "h" {
  for_each = { a = %q, b = %q }
  address  = each.value
  ssh      = { user = "test", %s = file("key"), bastion_address = terraform_data.bastion.output }
  files    = %s
  %s
}`, bastion.Addr, hosts[0].Addr, hosts[1].Addr, keyAttribute, oneFile, learn))
	}
	const a, b = hostResource + `["a"]`, hostResource + `["b"]`

	configure("private_key_wo")
	w.Plan("create terraform_data.bastion", "create "+a, "create "+b)
	w.Run("apply", "saved.plan")
	equal(t, "logins to the bastion", bastion.Logins(), 1)
	equal(t, "warnings", len(w.Plan().Warnings), 0)

	// A plan has the write-only key, and so still sees drift.
	client := dial(t, hosts[0])
	removeFile(t, client, "/tmp/a")
	w.Apply("update " + a)
	equal(t, "repaired files", len(hosts[0].Files()), 1)

	bastion.Close()
	bastion = startHost(t, key, sshxtest.Options{})
	configure("private_key_wo")
	w.Apply("update terraform_data.bastion", "update "+a, "update "+b)
	wantWarning(t, w.Destroy(), "ssh.private_key")
	w.Hides(key.file)

	configure("private_key")
	w.Run("apply", "-auto-approve")
	equal(t, "warnings", len(w.Destroy().Warnings), 0)
	equal(t, "files left", len(hosts[0].Files())+len(hosts[1].Files()), 0)
}

func TestALearnedBastionKeyIsHeld(t *testing.T) {
	bastion := newRebuildable(t, sshxtest.Options{}, "")
	host := startHost(t, bastion.key, sshxtest.Options{})
	configure := func(content string) {
		bastion.Configure(hostFiles(host.Addr, learn+fmt.Sprintf("ssh = { bastion_address = %q }", bastion.addr), `{ "/tmp/a" = { content = "`+content+`" } }`))
	}
	configure("1")
	bastion.Apply("create " + hostResource)

	bastion.rebuild(sshxtest.Options{})
	configure("2")
	bastion.Refuses(map[string]string{"address = «": "ssh.bastion_host_key"})
	equal(t, "logins at the other bastion", bastion.now.Load().Logins(), 0)
}

func TestAnUpdateWaitsForBoot(t *testing.T) {
	h := newRebuildable(t, sshxtest.Options{}, "")
	h.manage(learn+"wait_for_boot = true", oneFile)
	h.Apply("create " + hostResource)
	h.manage(learn+"wait_for_boot = true", `{ "/tmp/a" = { content = "2" } }`)
	h.Plan("update " + hostResource)

	h.dropNext.Store(2)
	h.Run("apply", "saved.plan")
	h.holds("/tmp/a", "test:test 2")
}

func TestAdviceNamesAttributes(t *testing.T) {
	h := newRebuildable(t, sshxtest.Options{SudoPassword: "x", RootOnly: []string{"/etc"}}, "")
	for settings, advice := range map[string]string{"sudo = true": "the provider's sudo_password", "": "sudo = true"} {
		h.manage(learn+settings, `{ "/etc/a" = { content = "1" } }`)
		if got := fmt.Sprint(h.Try("apply", "-auto-approve").Errors[0].Detail); !strings.Contains(got, advice) || strings.Contains(got, "Config.") {
			t.Errorf("got %q, want %q in it", got, advice)
		}
	}
}

func TestACommandWithFilesAndInput(t *testing.T) {
	w, key, dir := workspace(t), newKey(), t.TempDir()
	host := startSSH(t, key, sshtest.Options{Dir: dir, Exec: localShell})
	w.Write("key", key.file)
	w.Write("token", "the-file-secret")
	w.Write("word", "a-word-of-the-command")
	const resource = "latchkey_host_command.c"
	manage := func(command, more string) {
		w.Configure(fmt.Sprintf(`resource "latchkey_host_command" "c" {
			address  = %q
			ssh      = { user = "test", private_key_wo = file("key") }
			command  = "cd %s; %s"
			input_wo = "the-input-secret"
			files    = { "%[2]s/up/token" = { content_wo = file("token") }, "%[2]s/run" = { content = "echo printed; echo complained >&2; exit $1" } }
			%[4]s
		}
		output "out" { value = %[5]s.output }`, host.Addr, dir, command, learn+more, resource))
	}
	cleanedUp := func() {
		t.Helper()
		equal(t, "what is left", fmt.Sprint(must(os.ReadDir(dir))), "[]")
	}

	manage("echo hello; cat up/token; echo; cat", "")
	w.Apply("create " + resource)
	equal(t, "the output", w.Output("out"), "hello\n[secret]\n[secret]")
	cleanedUp()

	logins := len(host.Logins())
	manage("echo hello; cat up/token; echo; cat", `timeout = "1m"`)
	w.Apply("update " + resource)
	equal(t, "logins without a reason to run", len(host.Logins()), logins)
	w.Write("token", "the-second-secret")
	w.Apply("update " + resource)
	equal(t, "logins for a changed file", len(host.Logins()), logins+1)

	manage(`set -x; sh run 3 ${sensitive(file("word"))}`, "")
	failure := w.Try("apply", "-auto-approve").Errors[0].String()
	for words, want := range map[string]bool{"status 3": true, "printed": true, "complained": true, "a-word-of": false, "sh run": false} {
		equal(t, words+" in "+failure, strings.Contains(failure, words), want)
	}
	cleanedUp()

	manage("exec sleep 60", `timeout = "200ms"`)
	w.Refuses(map[string]string{"": "raise timeout"})
	cleanedUp()

	must(0, os.WriteFile(filepath.Join(dir, "run"), []byte("theirs"), 0o600))
	w.Refuses(map[string]string{`/run" = «`: "overwrite = true"})
	equal(t, "their file", read(filepath.Join(dir, "run")), "theirs")
	_, err := os.Stat(filepath.Join(dir, "up"))
	equal(t, "nothing was uploaded", errors.Is(err, fs.ErrNotExist), true)

	logins = len(host.Logins())
	w.Destroy()
	equal(t, "logins of a destroy", len(host.Logins()), logins)
	w.Hides("the-file-secret", "the-second-secret", key.file)
}

func TestOutputIsTheEndOfStdout(t *testing.T) {
	h := newRebuildable(t, sshxtest.Options{Run: func(_ context.Context, c *sshxtest.Command) int {
		_, _ = io.WriteString(c.Stdout, strings.Repeat("line\n", 200_000)+"+ join hunter2\n\xffend")
		return 0
	}}, "")
	h.Configure(fmt.Sprintf("resource \"latchkey_host_command\" \"c\" {\naddress = %q\ncommand = \"join hunter2\"\n%s}", h.addr, learn),
		`output "out" { value = latchkey_host_command.c.output }`)
	h.Apply("create latchkey_host_command.c")

	out := h.Output("out")
	equal(t, "the end", out[len(out)-31:], "line\n+ [secret] [secret]\n\uFFFDend")
	equal(t, "it is bounded", len(out) < 17<<10, true)
}
