package sshx_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/latchkey/latchkey/gitclone"
	"github.com/latchkey/latchkey/integration/internal/sshd"
	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/sshconfig"
)

// whereAmI prints the user, the server's port and the kind of key that logged in.
const whereAmI = `echo $(id -un) ${SSH_CONNECTION##* } $(cut -d' ' -f2 "$SSH_USER_AUTH")`

// Each ssh gets the same files as Load, which asks that same ssh. A loop of jumps
// is left to the quick tests, because ssh follows one until it cannot fork.
func TestSSHConfigLandsWhereSSHDoes(t *testing.T) {
	t.Setenv("SSH_AUTH_SOCK", "")
	dir, ca := t.TempDir(), keygen(t, "-t", "ed25519")
	t.Setenv("KEYS", dir)
	put := func(name, content string) {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	inAgent, certified := keygen(t, "-t", "ecdsa"), keygen(t, "-t", "ed25519")
	sshd.Run(t, "ssh-keygen", "-q", "-s", ca, "-I", "id", "-n", sshd.User, certified+".pub")
	agent := exec.Command("ssh-agent", "-D", "-a", dir+"/agent")
	check(t, agent.Start())
	t.Cleanup(func() { _ = agent.Process.Signal(syscall.SIGTERM); _ = agent.Wait() })
	eventually(t, "the agent takes the key", func() bool {
		return exec.Command("env", "SSH_AUTH_SOCK="+dir+"/agent", "ssh-add", inAgent).Run() == nil
	})

	o := sshd.Options{HostKeys: oneKey, Authorized: read(inAgent + ".pub"), Config: []string{"ExposeAuthInfo yes", "TrustedUserCAKeys " + ca + ".pub", "MaxStartups 100"}}
	node, first, second := start(t, o), start(t, o), start(t, o)
	nodeKey := strings.SplitN(node.KnownHosts, " ", 2)[1]
	for _, name := range []string{"key", "key-deploy-127.0.0.1-" + node.Port + "-tokens", "a key"} {
		put(name, string(rsaKeyFile()))
	}
	put("known", node.KnownHosts+first.KnownHosts+second.KnownHosts)
	put("known hosts", "the-alias "+nodeKey)
	put("changed", "[127.0.0.1]:"+node.Port+" "+read(ca+".pub"))
	put("revoked", nodeKey)
	put("cert", read(certified+"-cert.pub"))
	put("included", "Host included\nUser guest\n")
	me := must(exec.Command("sh", "-c", `unset HOME; eval echo ~$(id -un)`).Output())
	fromHome := must(filepath.Rel(strings.TrimSpace(string(me)), dir))
	put("config", strings.NewReplacer("DIR", dir, "FROMHOME", fromHome, "NODE", node.Port, "FIRST", first.Port, "SECOND", second.Port, "CERTIFIED", certified, "INAGENT", inAgent).Replace(`
Include DIR/included
Match originalhost matched exec "test -e DIR/key"
  User root
Host tokens
  IdentityFile DIR/missing
  IdentityFile ${KEYS}/key-%r-%h-%p-%n
Host tilde
  IdentityFile "~/FROMHOME/a key"
Host cert
  IdentityFile CERTIFIED
Host certfile
  IdentityFile CERTIFIED
  CertificateFile DIR/cert
Host agent only picked
  IdentityAgent DIR/agent
Host only picked
  IdentitiesOnly yes
Host picked
  IdentityFile INAGENT.pub
Host alias
  HostKeyAlias the-alias
  UserKnownHostsFile DIR/missing "DIR/known hosts"
Host global
  UserKnownHostsFile none
  GlobalKnownHostsFile DIR/known
Host unknown
  UserKnownHostsFile DIR/missing
Host nowhere
  UserKnownHostsFile none
  StrictHostKeyChecking no
Host changed
  UserKnownHostsFile DIR/changed
  StrictHostKeyChecking accept-new
Host revoked
  RevokedHostKeys DIR/revoked
Host nokeys
  PubkeyAuthentication no
Host first
  Port FIRST
  User guest
Host second
  Port SECOND
  ProxyJump first
Host jumped
  ProxyJump second
Host listed
  ProxyJump root@first,ssh://guest@second
Host ported
  ProxyJump root@127.0.0.1:SECOND
Host commanded
  ProxyCommand nc %h %p
Host * !tokens !tilde !cert !certfile !picked
  IdentityFile DIR/key
Host *
  HostName 127.0.0.1
  Port NODE
  User deploy
  UserKnownHostsFile DIR/known
  GlobalKnownHostsFile none
  BatchMode yes
  KexAlgorithms curve25519-sha256
`))
	hops := func() string {
		var counts []string
		for _, s := range []*sshd.Server{first, second} {
			for _, user := range []string{"root", sshd.User, sshd.Guest} {
				counts = append(counts, fmt.Sprint(strings.Count(s.Log(), "Accepted publickey for "+user)))
			}
			check(t, os.Truncate(s.Dir+"/log", 0))
		}
		return " via " + strings.Join(counts, "")
	}
	const fails = "fails"
	at := " " + node.Port + " "
	direct := "deploy" + at + "ssh-rsa via 000000"
	for _, program := range []string{"/usr/bin/ssh", sshd.Program(t, "ssh")} {
		options := sshconfig.Options{File: dir + "/config", Program: program}
		for host, want := range map[string]string{
			"plain": direct, "tokens": direct, "tilde": direct, "alias": direct, "global": direct, "commanded": direct, "only": direct,
			"included": "guest" + at + "ssh-rsa via 000000", "matched": "root" + at + "ssh-rsa via 000000", "guest@plain": "guest" + at + "ssh-rsa via 000000",
			"cert": "deploy" + at + "ssh-ed25519-cert-v01@openssh.com via 000000", "certfile": "deploy" + at + "ssh-ed25519-cert-v01@openssh.com via 000000",
			"agent": "deploy" + at + "ecdsa-sha2-nistp256 via 000000", "picked": "deploy" + at + "ecdsa-sha2-nistp256 via 000000",
			"jumped": "deploy" + at + "ssh-rsa via 001010", "listed": "deploy" + at + "ssh-rsa via 100001", "ported": "deploy" + at + "ssh-rsa via 000100",
			"unknown": fails, "nowhere": fails, "changed": fails, "revoked": fails, "nokeys": fails,
		} {
			landing := func(out []byte, err error) string {
				if via := hops(); err == nil {
					return strings.TrimSpace(string(out)) + via
				}
				return fails
			}
			theirs := landing(exec.CommandContext(bounded(t), program, "-F", options.File, host, whereAmI).Output())
			out, err := runByConfig(t, host, options, whereAmI)
			if ours := landing(out, err); ours != theirs || ours != want {
				t.Errorf("%s %s: ssh gives %q, we give %q (%v), want %q", program, host, theirs, ours, err, want)
			}
		}
	}

	t.Run("one login for a Loader's hosts", func(t *testing.T) {
		loader, clients := sshconfig.NewLoader(sshconfig.Options{File: dir + "/config"}), make([]*sshx.Client, 25)
		var all errgroup.Group
		for i := range clients {
			all.Go(func() (err error) {
				clients[i], err = sshx.Dial(bounded(t), "jumped", must(loader.Load(bounded(t), "jumped")))
				return err
			})
		}
		check(t, all.Wait())
		for _, client := range clients {
			client.Close()
		}
		if got := hops(); got != " via 001010" {
			t.Errorf("logins:%s", got)
		}
	})

	t.Run("gitclone", func(t *testing.T) {
		repo := filepath.Join(node.Home("root"), "r.git")
		sshd.Run(t, "git", "init", "-q", "--bare", repo)
		c := must(sshconfig.Load(bounded(t), "jumped", sshconfig.Options{File: dir + "/config"}))
		for _, url := range []string{"root@jumped:r.git", "ssh://root@jumped" + repo} {
			remote := must(gitclone.Open(url, gitclone.Config{SSH: c}))
			_, err := remote.List(bounded(t))
			remote.Close()
			check(t, err)
		}
		_, err := gitclone.Open("root@other:r.git", gitclone.Config{SSH: c})
		mention(t, err, "serves jumped alone")
	})
}

func runByConfig(t *testing.T, host string, o sshconfig.Options, line string) ([]byte, error) {
	c, err := sshconfig.Load(bounded(t), host, o)
	if err != nil {
		return nil, err
	}
	client, err := sshx.Dial(bounded(t), host, c)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	return client.Output(bounded(t), line)
}

func TestSSHReadsTheHostThatWeRecorded(t *testing.T) {
	s := start(t, sshd.Options{})
	for _, program := range []string{"/usr/bin/ssh", sshd.Program(t, "ssh")} {
		for _, setting := range []string{"StrictHostKeyChecking no", "StrictHostKeyChecking accept-new\nHashKnownHosts yes"} {
			known := saved(t, "# no newline at the end")
			file := saved(t, fmt.Sprintf("%s\nHostName 127.0.0.1\nPort %s\nUser root\nIdentityAgent none\nIdentityFile %s\nUserKnownHostsFile %s\n", setting, s.Port, saved(t, string(rsaKeyFile())), known))
			o := sshconfig.Options{File: file, Program: program}
			must(runByConfig(t, "new", o, "true"))
			sshd.Run(t, program, "-F", file, "-o", "StrictHostKeyChecking=yes", "-o", "UpdateHostKeys=no", "new", "true")
			if got := read(known); strings.Count(got, "\n") != 2 || strings.Contains(got, "|1|") != strings.Contains(setting, "Hash") {
				t.Errorf("known_hosts: %s", got)
			}
			check(t, os.WriteFile(known, []byte("[127.0.0.1]:"+s.Port+" "+newKey(sshx.Ed25519).AuthorizedKey()), 0o600))
			if _, err := runByConfig(t, "new", o, "true"); !errors.Is(err, sshx.ErrHostKeyMismatch) {
				t.Errorf("%s, with a changed key: %v", setting, err)
			}
		}
	}
}
