package main_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/latchkey/latchkey/internal/testing/tofutest"
	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/sshxtest"
	"github.com/latchkey/latchkey/sshx/transfer"
)

// A rebuildable is an address behind which one host can take the place of another.
type rebuildable struct {
	*tofutest.Workspace
	t    *testing.T
	key  sshKey
	addr string
	now  atomic.Pointer[sshxtest.Server]
	// dropNext is how many connections to hang up on, as a host that boots does.
	dropNext atomic.Int32
}

func startHost(t *testing.T, key sshKey, o sshxtest.Options) *sshxtest.Server {
	o.Authorized = []ssh.PublicKey{key.PublicKey()}
	s := must(sshxtest.Start(o))
	t.Cleanup(s.Close)
	return s
}

// serve hands each of l's connections to handle, until the test ends.
func serve(t *testing.T, l net.Listener, handle func(net.Conn)) {
	t.Cleanup(func() { l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
}

func newRebuildable(t *testing.T, o sshxtest.Options, settings string) *rebuildable {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	h := &rebuildable{Workspace: workspace(t), t: t, key: newKey(), addr: l.Addr().String()}
	h.rebuild(o)
	serve(t, l, func(conn net.Conn) {
		if h.dropNext.Add(-1) >= 0 {
			return
		}
		if host, err := net.Dial("tcp", h.now.Load().Addr); err == nil {
			go func() {
				_, _ = io.Copy(host, conn) // it ends with the connection
				host.Close()
			}()
			_, _ = io.Copy(conn, host)
		}
	})
	h.Write("key", h.key.file)
	h.Write("known_hosts", "")
	h.Write("provider.tf", "provider \"latchkey\" {\nssh_user = \"test\"\nssh_private_key = file(\"key\")\nssh_known_hosts = file(\"known_hosts\")\n"+settings+"\n}")
	return h
}

func (h *rebuildable) rebuild(o sshxtest.Options) { h.now.Store(startHost(h.t, h.key, o)) }

func hostKey(s *sshxtest.Server) string {
	return strings.Join(strings.Fields(string(s.KnownHosts()))[1:3], " ")
}

func (h *rebuildable) hostKey() string { return hostKey(h.now.Load()) }

func (h *rebuildable) line() string {
	return strings.Replace(h.addr, "127.0.0.1", "[127.0.0.1]", 1) + " " + h.hostKey() + "\n"
}

func (h *rebuildable) manage(more, files string) {
	h.Configure(hostFiles(h.addr, more, files), `output "key" { value = `+hostResource+`.host_key }`)
}

func (h *rebuildable) holds(path, want string) {
	h.t.Helper()
	f, _ := h.now.Load().File(path)
	equal(h.t, path, strings.TrimSpace(fmt.Sprintf("%s %s", f.Owner, f.Content)), want)
}

func dial(t *testing.T, s *sshxtest.Server) *sshx.Client {
	client := must(sshx.Dial(t.Context(), s.Addr, s.Config()))
	t.Cleanup(func() { client.Close() })
	return client
}

func removeFile(t *testing.T, client *sshx.Client, path string) {
	must(transfer.Remove(t.Context(), client, []string{path}, transfer.Options{}))
}

const oneFile = `{ "/tmp/a" = { content = "1" } }`

func TestALearnedHostKey(t *testing.T) {
	h := newRebuildable(t, sshxtest.Options{}, "")
	h.manage("", oneFile)
	h.Refuses(map[string]string{"address = «": "accept_new_host_key"})
	h.manage("accept_new_host_key = true", oneFile)
	h.Apply("create " + hostResource)
	equal(t, "the learned key", h.Output("key"), h.hostKey())

	h.rebuild(sshxtest.Options{})
	wantWarning(t, h.Plan(), "If the host was rebuilt, put its new line")
	h.manage("accept_new_host_key = true", `{ "/tmp/a" = { content = "2" } }`)
	h.Refuses(map[string]string{"address = «": "If the host was rebuilt, put its new line"})
	h.manage("accept_new_host_key = true", oneFile)
	equal(t, "logins at the other host", h.now.Load().Logins(), 0)

	h.Write("known_hosts", h.line())
	h.Apply("update " + hostResource)
	equal(t, "the key from the line", h.Output("key"), h.hostKey())
	h.holds("/tmp/a", "test:test 1")

	h.Write("known_hosts", "@revoked * "+h.hostKey()+"\n")
	wantWarning(t, h.Plan(), "revoked")

	// The host has left ssh_known_hosts, and its resource the configuration.
	h.Write("known_hosts", "")
	h.Configure()
	h.Apply("delete " + hostResource)
	h.holds("/tmp/a", "")
}

func TestAGivenHostKey(t *testing.T) {
	h := newRebuildable(t, sshxtest.Options{}, "")
	h.manage(`host_key = "SHA256:abc"`, oneFile)
	h.Refuses(map[string]string{"host_key = «": "sshx:"})
	h.manage(fmt.Sprintf("host_key = %q", h.hostKey()+"\n"), oneFile)
	h.Apply("create " + hostResource)

	h.rebuild(sshxtest.Options{})
	h.Write("known_hosts", h.line()) // a given key comes first
	wantWarning(t, h.Plan(), "set host_key to its new key")
	equal(t, "logins at the other host", h.now.Load().Logins(), 0)
	h.manage(fmt.Sprintf("host_key = %q", h.hostKey()), oneFile)
	h.Apply("update " + hostResource)
	h.holds("/tmp/a", "test:test 1")
	h.Destroy()
}

func TestBinaryOwnedAndSecretFiles(t *testing.T) {
	h := newRebuildable(t, sshxtest.Options{SudoPassword: "the-sudo-password", RootOnly: []string{"/etc"}}, `sudo_password = file("password")`)
	h.Write("password", "the-sudo-password")
	h.Write("variables.tf", "variable \"secret\" {\ntype = string\nephemeral = true\n}")
	h.Vars["secret"] = "first-secret"
	h.manage("", "{\n\"/a\" = {}\n\"/b\" = { content = \"\", content_wo = \"\" }\n}")
	h.Refuses(map[string]string{`"/a" = «`: "exactly one", `"/b" = «`: "exactly one"})
	h.manage("", `{ "/a" = { content_base64 = "%" } }`)
	h.Refuses(map[string]string{`"/a" = «`: "base64"})

	const settings, files = "sudo = true\naccept_new_host_key = true", `{
		"/etc/binary" = { content_base64 = "/wD+" }
		"/etc/key"    = { content_wo = var.secret, owner = "puppet:puppet" }
		"/etc/keytab" = { content_base64_wo = base64encode(var.secret) }
	}`
	h.manage(settings, files)
	h.Apply("create " + hostResource)
	h.holds("/etc/binary", "root:root \xff\x00\xfe")
	h.holds("/etc/key", "puppet:puppet first-secret")

	h.Vars["secret"] = "second-secret"
	h.Apply("update " + hostResource)
	h.holds("/etc/keytab", "root:root second-secret")

	o := sshxtest.Options{SudoPassword: "the-sudo-password", Files: h.now.Load().Files()}
	o.Files["/etc/key"] = sshxtest.File{Content: []byte("second-secret"), Mode: 0o600, Owner: "guest:guest"}
	h.rebuild(o)
	h.Write("known_hosts", h.line())
	h.Apply("update " + hostResource)
	h.holds("/etc/key", "puppet:puppet second-secret")
	h.Destroy()
	equal(t, "files left", len(h.now.Load().Files()), 0)
	h.Hides("first-secret", "second-secret", "the-sudo-password")
}

func TestHostCommand(t *testing.T) {
	var status atomic.Int32
	o := sshxtest.Options{Run: func(_ context.Context, c *sshxtest.Command) int {
		fmt.Fprintf(c.Stderr, "the disk is full; the token was %s\n", c.Env["TOKEN"])
		return int(status.Load())
	}}
	h := newRebuildable(t, o, "")
	h.Write("token", "the-secret-token")
	const resource = "latchkey_host_command.c"
	manage := func(more string) {
		h.Configure(fmt.Sprintf(`resource "latchkey_host_command" "c" {
			address = %q
			accept_new_host_key = true
			command = "join"
			environment = { ROLE = "worker" }
			environment_wo = { TOKEN = file("token") }
			%s
		}`, h.addr, more))
	}
	runs := func(want int) {
		t.Helper()
		equal(t, "runs", len(h.now.Load().Commands()), want)
	}
	for i, step := range []struct{ more, action string }{{"", "create "}, {"sudo = true\ntriggers = { a = 1 }", "update "}} {
		manage(step.more)
		status.Store(3)
		h.Refuses(map[string]string{"latchkey_host_command": "the disk is full; the token was [secret]"})
		status.Store(0)
		h.Apply(step.action + resource)
		runs(2*i + 2)
	}
	last := h.now.Load().Commands()[3]
	equal(t, "the command", fmt.Sprint(last.Line, last.Sudo, last.Env), "jointrue map[ROLE:worker TOKEN:the-secret-token]")
	manage("sudo = true\ntriggers = { a = 1 }\nwait_for_boot = true")
	h.Apply("update " + resource)
	runs(4)

	// A second run holds the host to the key of the first.
	h.rebuild(o)
	manage("triggers = { a = 2 }")
	h.Refuses(map[string]string{"address = «": "If the host was rebuilt"})
	h.Destroy()
	runs(0)
	h.Hides("the-secret-token")
}

func TestManyHostsShareOneLoginToTheBastion(t *testing.T) {
	w, key := workspace(t), newKey()
	bastion := startHost(t, key, sshxtest.Options{})
	var addresses []string
	for range 20 {
		addresses = append(addresses, fmt.Sprintf("%q", startHost(t, key, sshxtest.Options{}).Addr))
	}
	w.Write("key", key.file)
	w.Configure(fmt.Sprintf(`
provider "latchkey" {
  ssh_user         = "test"
  ssh_private_key  = file("key")
  bastion_address  = %q
  bastion_host_key = %q
}
resource "latchkey_host_files" "h" {
  for_each            = toset([%s])
  address             = each.key
  accept_new_host_key = true
  files               = %s
}`, bastion.Addr, hostKey(bastion), strings.Join(addresses, ", "), oneFile))
	w.Run("apply", "-auto-approve", "-parallelism=20")
	equal(t, "logins", bastion.Logins(), 1)
	w.Run("plan", "-parallelism=1")
	equal(t, "logins after a plan", bastion.Logins(), 2)
}

func TestAgentAndSSHConfig(t *testing.T) {
	w, key := workspace(t), newKey()
	bastion, host := startHost(t, key, sshxtest.Options{}), startHost(t, key, sshxtest.Options{})
	keyring := agent.NewKeyring()
	must(0, keyring.Add(agent.AddedKey{PrivateKey: must(ssh.ParseRawPrivateKey([]byte(key.file)))}))
	dir := must(os.MkdirTemp("", "agent")) // short enough for a socket
	defer os.RemoveAll(dir)
	serve(t, must(net.Listen("unix", filepath.Join(dir, "s"))), func(conn net.Conn) { _ = agent.ServeAgent(keyring, conn) })
	w.Env = []string{"SSH_AUTH_SOCK=" + filepath.Join(dir, "s")}

	w.Configure(`provider "latchkey" { ssh_user = "test" }`, hostFiles(host.Addr, "accept_new_host_key = true", oneFile))
	w.Refuses(map[string]string{"latchkey_host_files": "ssh_agent"})
	w.Configure("provider \"latchkey\" {\nssh_user = \"test\"\nssh_agent = true\n}", hostFiles(host.Addr, "accept_new_host_key = true", oneFile))
	w.Apply("create " + hostResource)
	w.Destroy()

	w.Env = nil
	w.Write("key", key.file)
	w.Write("known_hosts", string(bastion.KnownHosts())+string(host.KnownHosts()))
	w.Write("ssh_config", fmt.Sprintf("Host node\nHostName 127.0.0.1\nPort %s\nProxyJump %s\nHost *\nUser test\nIdentityFile %[3]s/key\nUserKnownHostsFile %[3]s/known_hosts\n",
		strings.TrimPrefix(host.Addr, "127.0.0.1:"), bastion.Addr, w.Dir))
	w.Configure(`provider "latchkey" { ssh_config_file = "ssh_config" }`, hostFiles("node", "", oneFile))
	w.Apply("create " + hostResource)
	equal(t, "the file, and the route", fmt.Sprint(len(host.Files()), bastion.Logins() > 0), "1 true")
}
