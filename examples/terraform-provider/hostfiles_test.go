package main_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/latchkey/latchkey/internal/testing/sshtest"
	"github.com/latchkey/latchkey/internal/testing/tofutest"
)

const hostResource = "latchkey_host_files.h"

func hostFiles(address, more, files string) string {
	return fmt.Sprintf("resource \"latchkey_host_files\" \"h\" {\naddress = %q\n%s\nfiles = %s\n}", address, more, files)
}

func read(path string) string { return string(must(os.ReadFile(path))) }

// A site is a host behind a bastion, each with a user and a key of its own.
type site struct {
	*tofutest.Workspace
	t             *testing.T
	bastion, host *sshtest.Server
	dir           string
}

func newSite(t *testing.T, configure func(*ssh.ServerConfig)) *site {
	s := &site{Workspace: workspace(t), t: t, dir: t.TempDir()}
	outer, inner := newKey(), newKey()
	s.bastion, s.host = startSSH(t, outer, sshtest.Options{Forward: true}), startSSH(t, inner, sshtest.Options{Dir: s.dir, Configure: configure})
	s.Write("outer", outer.file)
	s.Write("inner", inner.file)
	s.Write("known_hosts", string(s.bastion.KnownHosts())+string(s.host.KnownHosts()))
	s.Write("provider.tf", fmt.Sprintf(`
variable "timeout" { default = null }
provider "latchkey" {
  timeout             = var.timeout
  ssh_user            = "deploy"
  ssh_private_key     = file("inner")
  ssh_known_hosts     = file("known_hosts")
  bastion_address     = %q
  bastion_user        = "jump"
  bastion_private_key = file("outer")
}`, s.bastion.Addr))
	return s
}

// manage configures files, each like `a = { content = "1" }`, under the site's folder.
func (s *site) manage(more string, files ...string) {
	var lines string
	for _, f := range files {
		name, value, _ := strings.Cut(f, " = ")
		lines += fmt.Sprintf("%q = %s\n", s.path(name), value)
	}
	s.Configure(hostFiles(s.host.Addr, more, "{\n"+lines+"}"))
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

func (s *site) put(name, content string) { must(0, os.WriteFile(s.path(name), []byte(content), 0o600)) }

// holds checks every file in the folder, each like "a 600 content".
func (s *site) holds(want ...string) {
	s.t.Helper()
	var got []string
	must(0, fs.WalkDir(os.DirFS(s.dir), ".", func(name string, d fs.DirEntry, err error) error {
		if err == nil && d.Type().IsRegular() {
			got = append(got, fmt.Sprintf("%s %o %s", name, must(d.Info()).Mode(), read(s.path(name))))
		}
		return err
	}))
	equal(s.t, "the host's files", strings.Join(got, "; "), strings.Join(want, "; "))
}

func wantLeft(t *testing.T, r tofutest.Result, path string) {
	t.Helper()
	if len(r.Warnings) != 1 || !strings.Contains(r.Warnings[0].Detail, path+`" was changed outside`) {
		t.Errorf("got the warnings %v, want one that %s was left", r.Warnings, path)
	}
}

func TestHostFiles(t *testing.T) {
	s := newSite(t, nil)
	s.put("theirs", "theirs")
	s.manage("", `a = { content = "é $(x)" }`, `sub/b = { content = "", mode = "755" }`)
	s.Apply("create " + hostResource)
	s.holds("a 600 é $(x)", "sub/b 755 ", "theirs 600 theirs")
	equal(t, "the logins", s.bastion.Logins()[0].User+" "+s.host.Logins()[0].User, "jump deploy")

	s.manage("", `a = { content = "2", mode = "0640" }`, `c = { content = "3" }`)
	s.Apply("update " + hostResource)
	s.holds("a 640 2", "c 600 3", "theirs 600 theirs")

	// This host has only SFTP, so the group's access may come from an ACL.
	s.put("a", "pasted-by-hand")
	s.Refuses(map[string]string{`/a" = «`: "in_place = true"})
	s.manage("in_place = true", `a = { content = "2", mode = "0640" }`, `c = { content = "3" }`)

	for _, drift := range []func(){
		func() { s.put("a", "pasted-by-hand") },
		func() { must(0, os.Chmod(s.path("a"), 0o666)) },
		func() { must(0, os.Remove(s.path("a"))) },
	} {
		untouched := must(os.Stat(s.path("c")))
		drift()
		s.Apply("update " + hostResource)
		s.holds("a 640 2", "c 600 3", "theirs 600 theirs")
		equal(t, "c was not rewritten", os.SameFile(untouched, must(os.Stat(s.path("c")))), true)
	}
	s.Destroy()
	s.holds("theirs 600 theirs")
	s.Hides("pasted-by-hand", read(filepath.Join(s.Dir, "inner")), read(filepath.Join(s.Dir, "outer")))
}

func TestHostFilesOfOthersSurvive(t *testing.T) {
	s := newSite(t, nil)
	const a, b, c = `a = { content = "1" }`, `b = { content = "2" }`, `c = { content = "3" }`
	s.put("b", "x")
	s.manage("", a, b)
	s.Refuses(map[string]string{`/b" = «`: "overwrite = true"})
	s.Destroy()
	s.holds("b 600 x")

	s.manage("", a)
	s.Apply("create " + hostResource)
	s.manage("", b)
	s.Refuses(map[string]string{`/b" = «`: "overwrite = true"})
	s.holds("a 600 1", "b 600 x")

	s.put("a", "theirs")
	s.put("b", "theirs")
	s.manage("overwrite = true", b, c)
	wantLeft(t, s.Apply("update "+hostResource), "/a")
	s.holds("a 600 theirs", "b 600 2", "c 600 3")

	must(0, os.Symlink(".", s.path("link")))
	s.manage("overwrite = true", "link/"+b, c)
	s.Apply("update " + hostResource)
	s.holds("a 600 theirs", "b 600 2", "c 600 3")

	s.put("c", "theirs")
	wantLeft(t, s.Destroy("-refresh=false"), "/c")
	s.holds("a 600 theirs", "c 600 theirs")
}

func TestHostFilesFailingHalfway(t *testing.T) {
	s := newSite(t, nil)
	must(0, os.Symlink("nowhere", s.path("z")))
	s.manage("", `a = { content = "1" }`, `z/b = { content = "2" }`)
	s.Refuses(map[string]string{`/z/b" = «`: "transfer:"})
	s.holds("a 600 1")
	s.Destroy()
	s.holds()
}

func TestHostFilesWaitForBoot(t *testing.T) {
	var attempts atomic.Int32
	s := newSite(t, func(c *ssh.ServerConfig) {
		authorize := c.PublicKeyCallback
		c.PublicKeyCallback = func(m ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
			if attempts.Add(1) <= 2 {
				return nil, fs.ErrNotExist // the key is yet to be installed
			}
			return authorize(m, key)
		}
	})
	s.manage("", `a = { content = "1" }`)
	s.Refuses(map[string]string{"address = «": "refused"})
	s.manage("wait_for_boot = true", `a = { content = "1" }`)
	s.Apply("create " + hostResource)
	s.holds("a 600 1")
}

func TestHostFilesErrors(t *testing.T) {
	s := newSite(t, nil)
	s.Configure(hostFiles(s.host.Addr, "", `{ relative = { content = "" } }`))
	s.Refuses(map[string]string{"relative = «": "absolute"})
	s.manage("", `a = { content = "", mode = "rw" }`)
	s.Refuses(map[string]string{`/a" = «`: "octal"})

	s.Vars["timeout"] = "1s"
	s.Configure(hostFiles(stalled(t), "", "{}"))
	s.Refuses(map[string]string{"address = «": "deadline"})
	delete(s.Vars, "timeout")

	s.manage("", `a = { content = "1" }`)
	s.Write("known_hosts", string(s.bastion.KnownHosts()))
	s.Refuses(map[string]string{"address = «": "via " + s.bastion.Addr + " (SSH-2.0-Go): host key"})
	s.Write("outer", newKey().file)
	s.Refuses(map[string]string{"address = «": "bastion_address"})
	equal(t, "logins at the host", len(s.host.Logins()), 0)
}
