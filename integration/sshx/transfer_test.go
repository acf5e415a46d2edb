package sshx_test

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/latchkey/latchkey/integration/internal/sshd"
	"github.com/latchkey/latchkey/internal/testing/transfercases"
	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/transfer"
)

func TestTransfer(t *testing.T) {
	for name, tc := range map[string]struct{ noSFTP, sudo bool }{"sftp": {}, "no sftp": {noSFTP: true}, "sudo": {sudo: true}} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, sshd.Options{NoSFTP: tc.noSFTP}, func(t *testing.T, _ sshd.Flavor, s *sshd.Server, user string) {
				transfercases.Run(t, dial(t, s.Addr, config(s, user)), s.Home(user), transfer.Options{Sudo: tc.sudo})
			})
		})
	}
}

func one(path, content string) []transfer.File {
	return []transfer.File{{Path: path, Content: strings.NewReader(content)}}
}

func TestHostWithOnlySFTP(t *testing.T) {
	for _, flavor := range flavors[:2] {
		s := start(t, sshd.Options{Flavor: flavor, Config: []string{"ForceCommand internal-sftp"}})
		client := dial(t, s.Addr, config(s, sshd.User))
		transfercases.Run(t, client, s.Home(sshd.User), transfer.Options{})
		if _, err := transfer.Upload(bounded(t), client, one("f", "x"), transfer.Options{Sudo: true}); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("with sudo: %v", err)
		}
	}
}

func TestSecretIsPrivateFromItsCreation(t *testing.T) {
	log := saved(t, "")
	s := start(t, sshd.Options{NoSFTP: true, Config: []string{"Subsystem sftp /usr/lib/openssh/sftp-server -u 0 -e -l INFO 2>" + log}})
	must(transfer.Upload(bounded(t), dial(t, s.Addr, config(s, "root")), one("key", "x"), transfer.Options{}))
	if !strings.Contains(read(log), "flags WRITE,CREATE,EXCL mode 0600") {
		t.Errorf("the SFTP server logged:\n%s", read(log))
	}
}

func TestOwnersAndPermissions(t *testing.T) {
	for _, noSFTP := range []bool{false, true} {
		s := start(t, sshd.Options{NoSFTP: noSFTP})
		ctx, root, user := bounded(t), dial(t, s.Addr, config(s, "root")), dial(t, s.Addr, config(s, sshd.User))
		keys := filepath.Join(s.Home(sshd.Guest), ".ssh/authorized_keys")
		owned := func(path string, want uint32) {
			t.Helper()
			if stat := must(os.Stat(path)).Sys().(*syscall.Stat_t); stat.Uid != want || stat.Gid != want {
				t.Errorf("%s belongs to %d:%d, want %d", path, stat.Uid, stat.Gid, want)
			}
		}
		if _, err := transfer.Upload(ctx, user, one(keys, "x"), transfer.Options{}); !errors.Is(err, fs.ErrPermission) {
			t.Errorf("without sudo: %v", err)
		}
		// A private file that passed to root would lock its user out.
		for client, sudo := range map[*sshx.Client]bool{root: false, user: true} {
			must(transfer.Upload(ctx, client, one(keys, rsaKey().AuthorizedKey()), transfer.Options{Sudo: sudo}))
			owned(keys, sshd.GuestID)
			dial(t, s.Addr, config(s, sshd.Guest))
		}

		dir := filepath.Join(s.Dir, "keys")
		for run, step := range []struct {
			owner   string
			changed int
		}{{"deploy", 2}, {"guest:guest", 2}, {"guest:guest", 0}} {
			files := append(one(dir+"/key", "x"), transfer.File{Path: dir, Mode: fs.ModeDir})
			if report := must(transfer.Upload(ctx, user, files, transfer.Options{Sudo: true, Owner: step.owner, SkipUnchanged: true})); len(report.Changed) != step.changed {
				t.Errorf("run %d: %q", run, report)
			}
		}
		owned(dir, sshd.GuestID)
		owned(dir+"/key", sshd.GuestID)
		// A file that we may not see is not an absent one.
		if _, err := transfer.Read(ctx, user, dir+"/key", io.Discard, transfer.Options{}); !errors.Is(err, fs.ErrPermission) {
			t.Errorf("Read: %v", err)
		}
		if _, err := transfer.Remove(ctx, user, []string{dir + "/key"}, transfer.Options{}); !errors.Is(err, fs.ErrPermission) {
			t.Errorf("Remove: %v", err)
		}
	}
}

func TestHostDiesDuringUpload(t *testing.T) {
	for _, noSFTP := range []bool{false, true} {
		s := start(t, sshd.Options{NoSFTP: noSFTP})
		client := dial(t, s.Addr, config(s, sshd.User))
		must(transfer.Upload(bounded(t), client, one("f", "old"), transfer.Options{}))
		_, err := transfer.Upload(bounded(t), client, one("f", strings.Repeat("new", 10<<20)), transfer.Options{Progress: func(p transfer.Progress) {
			if p.Bytes > 5<<20 {
				s.Stop()
			}
		}})
		if got := read(filepath.Join(s.Home(sshd.User), "f")); !errors.Is(err, sshx.ErrConnectionLost) || got != "old" {
			t.Errorf("the file has %d bytes; error = %v", len(got), err)
		}
	}
}

func TestChattyStartUpFiles(t *testing.T) {
	s := start(t, sshd.Options{NoSFTP: true, Config: []string{`ForceCommand printf 'Welcome\nto the host'; eval "$SSH_ORIGINAL_COMMAND"`, "Subsystem sftp /usr/lib/openssh/sftp-server"}})
	transfercases.Run(t, dial(t, s.Addr, config(s, sshd.User)), s.Home(sshd.User), transfer.Options{})
}

func TestNamesThatAreNotUTF8(t *testing.T) {
	s, dest := start(t, sshd.Options{}), t.TempDir()
	client := dial(t, s.Addr, config(s, "root"))
	must(transfer.Upload(bounded(t), client, one("tree/caf\xe9", "x"), transfer.Options{}))
	must(transfer.Download(bounded(t), client, "tree", dest, transfer.Options{}))
	if got := read(dest + "/caf\xe9"); got != "x" {
		t.Errorf("got %q", got)
	}
}
