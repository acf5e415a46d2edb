package authorizedkeys_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/gitclone/gitclonetest"
	"github.com/latchkey/latchkey/integration/internal/sshd"
	"github.com/latchkey/latchkey/machineconfig"
	"github.com/latchkey/latchkey/sshx"
)

// The owner replaces their own key, on a bastion and on the hosts behind it.
func TestTheReplaceKeyExample(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	program := filepath.Join(dir, "replace-key")
	sshd.Run(t, "go", "build", "-C", "../..", "-o", program, "./examples/replace-key")

	old, fresh := newKey(t, sshx.RSA), newKey(t, sshx.Ed25519)
	manifest := must(must(machineconfig.SSHKeys(machineconfig.Worker, old.AuthorizedKey())).YAML())
	git := must(gitclonetest.Start(gitclonetest.Options{Files: map[string][]byte{"keys.yaml": manifest}, Authorized: []ssh.PublicKey{fresh.PublicKey()}}))
	t.Cleanup(git.Close)

	hosts := map[string]host{}
	knownHosts := strings.TrimSpace(string(git.KnownHosts())) + "\n"
	config := "Host web db gone\n ProxyJump bastion\n"
	for name, flavor := range map[string]sshd.Flavor{"bastion": sshd.OpenSSH10, "web": sshd.OpenSSH9, "db": sshd.Dropbear, "gone": sshd.OpenSSH9} {
		hosts[name] = start(t, sshd.Options{Flavor: flavor, Authorized: old.AuthorizedKey()})
		knownHosts += hosts[name].KnownHosts + "\n"
		config += fmt.Sprintf("Host %s\n HostName 127.0.0.1\n User %s\n Port %s\n", name, sshd.User, hosts[name].Port)
	}
	config += fmt.Sprintf("Host *\n IdentityFile %s\n IdentityFile %s\n IdentityAgent none\n UserKnownHostsFile %s/known_hosts\n", old.file, fresh.file, dir)
	for name, content := range map[string]string{"config": config, "known_hosts": knownHosts, "old.pub": old.AuthorizedKey(), "new.pub": fresh.AuthorizedKey()} {
		must(0, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}

	replaceKey := func(flag string, wantStatus int, wantLines ...string) {
		t.Helper()
		cmd := exec.Command(program, flag, "-F", "config", "-remove", "old.pub", "-add", "new.pub", "-sudo",
			"-repository", git.URL, "-author", "Admin <admin@example.com>", "bastion", "web", "db", "gone")
		cmd.Dir = dir
		out, _ := cmd.CombinedOutput()
		t.Logf("%s", out)
		if status := cmd.ProcessState.ExitCode(); status != wantStatus {
			t.Errorf("the exit status is %d", status)
		}
		for _, line := range wantLines {
			if !regexp.MustCompile("(?m)^" + line).Match(out) {
				t.Errorf("no line matches %q", line)
			}
		}
	}

	replaceKey("-apply=false", 0, `  - .*authorized_keys`, `  ~ "keys.yaml"`, "Nothing was changed")
	hosts["web"].admits(sshd.User, fresh, false)

	hosts["gone"].Stop()
	replaceKey("-apply", 1, "bastion +done", "web +done", "db +done", "gone +NOT DONE", "repository +done", " +the server refuses")
	hosts["gone"].Boot()
	hosts["gone"].admits(sshd.User, old, true)

	replaceKey("-apply", 0, "gone +done")
	for _, h := range hosts {
		h.admits(sshd.User, fresh, true)
		h.admits(sshd.User, old, false)
		h.admits("root", old, false)
	}
	if content := string(git.Files("main")["keys.yaml"]); content != strings.ReplaceAll(string(manifest), old.AuthorizedKey(), fresh.AuthorizedKey()) {
		t.Errorf("the manifest is:\n%s", content)
	}
}
