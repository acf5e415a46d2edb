package sshx_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/latchkey/latchkey/integration/internal/sshd"
	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/transfer"
)

func replaceWith(content string) func([]byte) ([]byte, error) {
	return func([]byte) ([]byte, error) { return []byte(content), nil }
}

// attributes returns the owner, mode, ACL and extended attributes, as the real tools show them.
func attributes(tb testing.TB, path string) string {
	return sshd.Run(tb, "getfacl", "-pn", path) + sshd.Run(tb, "getfattr", "--absolute-names", "-d", "-m", "-", path)
}

func TestReplacedFileKeepsItsAttributes(t *testing.T) {
	t.Parallel()
	s := start(t, sshd.Options{HostKeys: oneKey})
	user, root := dial(t, s.Addr, config(s, sshd.User)), dial(t, s.Addr, config(s, "root"))
	path := s.Home(sshd.User) + "/f"
	// The default ACL must not reach a file that has none of it.
	sshd.Run(t, "setfacl", "-d", "-m", "user:4343:rw", s.Home(sshd.User))

	for name, tc := range map[string]struct {
		client *sshx.Client
		sudo   bool
	}{"owner": {user, false}, "sudo": {user, true}, "root": {root, false}} {
		for _, acl := range []string{"user::rw,group::-,other::-,user:4242:r", "user::rw,group::r,other::-"} {
			must(transfer.Upload(bounded(t), user, one(path, "old"), transfer.Options{}))
			sshd.Run(t, "setfacl", "--set", acl, path)
			sshd.Run(t, "setfattr", "-n", "user.note", "-v", "kept", path)
			if name != "owner" {
				sshd.Run(t, "setcap", "cap_net_bind_service=ep", path)
			}
			want := attributes(t, path)

			o := transfer.Options{Sudo: tc.sudo}
			must(transfer.Upload(bounded(t), tc.client, []transfer.File{{Path: path, Mode: 0o640, Content: strings.NewReader("uploaded")}}, o))
			if got := attributes(t, path); got != want || read(path) != "uploaded" {
				t.Errorf("%s, after Upload:\n%s\nwant:\n%s", name, got, want)
			}
			must(transfer.Edit(bounded(t), tc.client, path, o, replaceWith("edited")))
			if got := attributes(t, path); got != want || read(path) != "edited" {
				t.Errorf("%s, after Edit:\n%s\nwant:\n%s", name, got, want)
			}
			check(t, os.Remove(path))
		}
	}
}

func TestWhatCannotBeKeptIsRefused(t *testing.T) {
	t.Parallel()
	for name, o := range map[string]sshd.Options{
		"busybox":    {Shell: "busybox"},
		"no getfacl": {Shell: "busybox"},
		"only SFTP":  {Config: []string{"ForceCommand internal-sftp"}},
	} {
		o.HostKeys = oneKey
		s := start(t, o)
		if name == "no getfacl" {
			check(t, os.Symlink("/bin/false", s.Dir+"/bin/getfacl"))
		}
		client, path := dial(t, s.Addr, config(s, sshd.User)), s.Home(sshd.User)+"/f"
		must(transfer.Upload(bounded(t), client, one(path, "old"), transfer.Options{}))
		sshd.Run(t, "setfacl", "-m", "user:4242:r", path)
		want := attributes(t, path)

		_, err := transfer.Edit(bounded(t), client, path, transfer.Options{}, replaceWith("new"))
		mention(t, err, "ACL", "InPlace")
		_, err = transfer.Upload(bounded(t), client, []transfer.File{{Path: path, Mode: 0o640, Content: strings.NewReader("new")}}, transfer.Options{})
		mention(t, err, "ACL", "InPlace")
		must(transfer.Edit(bounded(t), client, path, transfer.Options{InPlace: true}, replaceWith("new")))
		if got := attributes(t, path); got != want || read(path) != "new" {
			t.Errorf("%s:\n%s\nwant:\n%s", name, got, want)
		}
	}

	s := start(t, sshd.Options{HostKeys: oneKey})
	client := dial(t, s.Addr, config(s, sshd.User))
	output(t, client, "echo old >linked; ln linked other; sudo sh -c 'echo old >foreign; chmod 664 foreign'")
	for path, words := range map[string]string{"linked": "hard links", "foreign": "owner"} {
		_, err := transfer.Edit(bounded(t), client, path, transfer.Options{}, replaceWith("new"))
		mention(t, err, words, "InPlace")
	}
	_, err := transfer.Upload(bounded(t), client, []transfer.File{{Path: "foreign", Mode: 0o664, Content: strings.NewReader("new")}}, transfer.Options{})
	mention(t, err, "group")
	if got := output(t, client, "cat linked foreign; ls -A"); got != "old\nold\n.ssh\nforeign\nlinked\nother" {
		t.Errorf("the host has %q", got)
	}
}

func TestSudoFollowsNoLinkOfAnotherUser(t *testing.T) {
	for _, shell := range []string{"dash", "busybox"} {
		t.Run(shell, func(t *testing.T) {
			t.Parallel()
			s := start(t, sshd.Options{HostKeys: oneKey, Shell: shell})
			ctx, client, o := bounded(t), dial(t, s.Addr, config(s, sshd.User)), transfer.Options{Sudo: true}
			secret, home := s.Dir+"/private/secret", s.Home(sshd.Guest)
			must(transfer.Upload(ctx, client, one(secret, "root's"), o))
			output(t, dial(t, s.Addr, config(s, sshd.Guest)), "mkdir own; ln -s own fine; ln -s ../private dir; ln -s "+secret+" file; ln -s ../private/new dangling")
			check(t, os.Symlink(home+"/dir", s.Dir+"/via"))

			for name, call := range map[string]func(path string) error{
				"Read":      func(p string) error { _, err := transfer.Read(ctx, client, p, io.Discard, o); return err },
				"Edit":      func(p string) error { _, err := transfer.Edit(ctx, client, p, o, replaceWith("x")); return err },
				"Download":  func(p string) error { _, err := transfer.Download(ctx, client, p, t.TempDir(), o); return err },
				"ReadOwner": func(p string) error { _, err := transfer.ReadOwner(ctx, client, p, o); return err },
				"folder": func(p string) error {
					_, err := transfer.Upload(ctx, client, []transfer.File{{Path: p, Mode: fs.ModeDir | 0o777}}, o)
					return err
				},
			} {
				for _, path := range []string{home + "/dir/secret", s.Dir + "/via/secret", home + "/file", home + "/dangling"} {
					if err := call(path); !strings.Contains(fmt.Sprint(err), "ordinary user") {
						t.Errorf("%s of %s: %v", name, path, err)
					}
				}
			}
			_, uploadErr := transfer.Upload(ctx, client, one(home+"/dir/secret", "x"), o)
			_, removeErr := transfer.Remove(ctx, client, []string{home + "/dir/secret"}, o)
			_, statErr := transfer.Stat(ctx, client, []string{home + "/dir/secret"}, o)
			for _, err := range []error{uploadErr, removeErr, statErr} {
				mention(t, err, home+"/dir ", "ordinary user")
			}

			must(transfer.Upload(ctx, client, one(home+"/fine/f", "x"), o))
			if read(secret) != "root's" || read(home+"/own/f") != "x" {
				t.Errorf("the secret is %q", read(secret))
			}
		})
	}
}

func TestParentsInsideTheOwnersFolder(t *testing.T) {
	t.Parallel()
	s := start(t, sshd.Options{HostKeys: oneKey})
	client := dial(t, s.Addr, config(s, sshd.User))
	files := append(one("~/.kube/cache/config", "x"), one(s.Dir+"/opt/app/config", "x")...)
	must(transfer.Upload(bounded(t), client, files, transfer.Options{Sudo: true, Owner: sshd.User}))

	got := output(t, client, "stat -c '%U:%G %a' .kube .kube/cache "+s.Dir+"/opt/app")
	if got != "deploy:deploy 755\ndeploy:deploy 755\nroot:root 755" {
		t.Errorf("the parents are:\n%s", got)
	}
}

func TestWhereNothingCanBeRenamed(t *testing.T) {
	for name, o := range map[string]sshd.Options{
		"bind mount":         {},
		"OpenSSH":            {Config: []string{"ForceCommand internal-sftp -P rename,posix-rename"}},
		"ProFTPD":            {Flavor: sshd.ProFTPD, Config: []string{"<Limit RNFR RNTO>", "DenyAll", "</Limit>"}},
		"no temporary names": {Flavor: sshd.ProFTPD, Config: []string{`PathDenyFilter "\\.latchkey-"`}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o.HostKeys = oneKey
			s := start(t, o)
			client, home := dial(t, s.Addr, config(s, sshd.User)), s.Home(sshd.User)
			must(transfer.Upload(bounded(t), client, one("f", "old"), transfer.Options{InPlace: true}))
			if name == "bind mount" {
				output(t, client, "sudo mount --bind f f") // in the server's own namespace
			}

			_, err := transfer.Upload(bounded(t), client, one("f", "new"), transfer.Options{})
			if mention(t, err, "InPlace"); strings.Contains(fmt.Sprint(err), "disk is full") || read(home+"/f") != "old" {
				t.Errorf("error = %v", err)
			}
			_, err = transfer.Edit(bounded(t), client, "f", transfer.Options{}, replaceWith("new"))
			mention(t, err, "InPlace")
			must(transfer.Upload(bounded(t), client, one("f", "new"), transfer.Options{InPlace: true}))
			if read(home+"/f") != "new" {
				t.Errorf("the file holds %q", read(home+"/f"))
			}

			if name != "bind mount" {
				check(t, os.Symlink("f", home+"/link"))
				_, err = transfer.Upload(bounded(t), client, one("link", "x"), transfer.Options{ReplaceLinks: true})
				if target, _ := os.Readlink(home + "/link"); err == nil || target != "f" || read(home+"/f") != "new" {
					t.Errorf("the link leads to %q; error = %v", target, err)
				}
			}
		})
	}
}

// countedConn counts the bytes in both directions.
type countedConn struct {
	net.Conn
	bytes *atomic.Int64
}

func (c countedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.bytes.Add(int64(n))
	return n, err
}

func (c countedConn) Write(p []byte) (int, error) {
	c.bytes.Add(int64(len(p)))
	return c.Conn.Write(p)
}

func dialCounted(tb testing.TB, s *sshd.Server) (*sshx.Client, *atomic.Int64) {
	bytes := new(atomic.Int64)
	c := config(s, sshd.User)
	c.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		return countedConn{conn, bytes}, err
	}
	return dial(tb, s.Addr, c), bytes
}

func TestUnchangedContentStaysOffTheWire(t *testing.T) {
	t.Parallel()
	s, dest := start(t, sshd.Options{HostKeys: oneKey}), t.TempDir()
	client, bytes := dialCounted(t, s)
	files := one("big", strings.Repeat("x", 4<<20))
	must(transfer.Upload(bounded(t), client, files, transfer.Options{}))
	must(transfer.Download(bounded(t), client, "big", dest, transfer.Options{}))

	for _, sudo := range []bool{false, true} {
		o := transfer.Options{Sudo: sudo, SkipUnchanged: true}
		bytes.Store(0)
		uploaded := must(transfer.Upload(bounded(t), client, files, o))
		downloaded := must(transfer.Download(bounded(t), client, "big", dest, o))
		must(transfer.Stat(bounded(t), client, []string{"big"}, o))
		if len(uploaded.Changed)+len(downloaded.Changed) > 0 || bytes.Load() > 40<<10 {
			t.Errorf("Sudo %t: %d bytes; %q, %q", sudo, bytes.Load(), uploaded, downloaded)
		}
	}
}

func TestStatOfManyPaths(t *testing.T) {
	t.Parallel()
	s := start(t, sshd.Options{HostKeys: oneKey})
	client := dial(t, s.Addr, config(s, sshd.User))
	var paths []string
	for i := range 3000 {
		paths = append(paths, fmt.Sprintf("%s/%0100d", s.Home(sshd.Guest), i))
		check(t, os.WriteFile(paths[i], nil, 0o600))
	}

	infos := must(transfer.Stat(bounded(t), client, paths, transfer.Options{Sudo: true}))
	if sessions := strings.Count(s.Log(), "Starting session"); len(infos) != len(paths) || sessions != 1 || infos[paths[0]].Owner.String() != "root:root" {
		t.Errorf("%d entries in %d sessions, such as %+v", len(infos), sessions, infos[paths[0]])
	}
	if _, err := transfer.Stat(bounded(t), client, paths[:1], transfer.Options{}); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("a file that may not be read: %v", err)
	}
}
