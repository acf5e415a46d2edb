package sshx_test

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

	"golang.org/x/sync/errgroup"

	"github.com/latchkey/latchkey/integration/internal/sshd"
	"github.com/latchkey/latchkey/internal/testing/transfercases"
	"github.com/latchkey/latchkey/sshx"
	"github.com/latchkey/latchkey/sshx/transfer"
)

const withPassword = sshd.User + " ALL=(ALL) ALL"

var oneKey = []string{"ed25519"}

func password(text string) func() (string, error) {
	return func() (string, error) { return text, nil }
}

func sudoer(tb testing.TB, s *sshd.Server, sudoPassword string) *sshx.Client {
	c := config(s, sshd.User)
	c.SudoPassword = password(sudoPassword)
	return dial(tb, s.Addr, c)
}

func run(tb testing.TB, c *sshx.Client, cmd sshx.Command) string {
	tb.Helper()
	var out strings.Builder
	cmd.Stdout = &out
	check(tb, c.Run(bounded(tb), cmd))
	return out.String()
}

func everyByte() string {
	var all []byte
	for c := range 255 {
		all = append(all, byte(c+1))
	}
	return string(all)
}

func TestLoginShells(t *testing.T) {
	for _, shell := range sshd.Shells {
		t.Run(shell, func(t *testing.T) {
			t.Parallel()
			s := start(t, sshd.Options{Shell: shell, NoSFTP: true, HostKeys: oneKey, Sudoers: withPassword + "\n" + sshd.Guest + " ALL=(ALL) NOPASSWD: ALL"})
			guest, asked := dial(t, s.Addr, config(s, sshd.Guest)), sudoer(t, s, s.Password)
			t.Run("files", func(t *testing.T) { transfercases.Run(t, guest, s.Home(sshd.Guest), transfer.Options{}) })
			t.Run("sudo", func(t *testing.T) { transfercases.Run(t, asked, s.Home(sshd.User), transfer.Options{Sudo: true}) })

			words := []string{"a\ntouch MARK\nb", "!!", `\`, `\'`, "$HOME `id` $(id)", "100%", everyByte(), "end\n\n"}
			for _, word := range append(words, "\n$ )", "x'; touch MARK; '", "`touch MARK`\n`touch MARK`\n\\\ntouch MARK\n", "\n(touch MARK)\n'(\ntouch MARK #") {
				out, err := guest.Output(bounded(t), sshx.Quote("printf", "%s", word, word))
				mayFail := shell == "tcsh" && strings.Contains(word, "\n")
				if string(out) != word+word && (!mayFail || err == nil) {
					t.Errorf("for %q the login shell printed %q, %v", word, out, err)
				}
			}
			for name, client := range map[string]*sshx.Client{"no password": guest, "password": asked, "root": dial(t, s.Addr, config(s, "root"))} {
				for _, word := range words {
					line := "id -un; cat; " + sshx.Quote("printf", "%s", word)
					if got := run(t, client, sshx.Command{Line: line, Sudo: true, Stdin: strings.NewReader("input\n")}); got != "root\ninput\n"+word {
						t.Errorf("%s: the word %q came as %q", name, word, got)
					}
				}
				env := map[string]string{"A": strings.Join(words, ""), "EMPTY": "", "latchkey": "x"}
				for _, sudo := range []bool{false, true} {
					cmd := sshx.Command{Line: `printenv A EMPTY latchkey; cat; echo $#`, Sudo: sudo, Stdin: strings.NewReader("input\n")}.WithEnv(env)
					if got := run(t, client, cmd); got != env["A"]+"\n\nx\ninput\n0\n" {
						t.Errorf("%s, sudo %t: got %q", name, sudo, got)
					}
				}
				if got := run(t, client, sshx.Command{Line: "id -un\necho hi!", Sudo: true, Terminal: true}); strings.Join(strings.Fields(got), " ") != "root hi!" {
					t.Errorf("%s, on a terminal: %q", name, got)
				}
			}
			if found, _ := filepath.Glob(s.Dir + "/*/MARK"); len(found) > 0 {
				t.Errorf("a word ran as a command: %s", found)
			}
		})
	}
}

func TestStartUpFiles(t *testing.T) {
	t.Parallel()
	s := start(t, sshd.Options{Shell: "bash", NoSFTP: true, HostKeys: oneKey, Sudoers: withPassword})
	home := s.Home(sshd.User)
	check(t, os.Mkdir(home+"/work", 0o777))
	check(t, os.WriteFile(home+"/.bashrc", []byte("echo hello; echo Permission denied >&2; trap 'echo bye' EXIT; cd work; set -x\n"), 0o644))
	client := sudoer(t, s, s.Password)
	for _, o := range []transfer.Options{{Sudo: true}, {}} {
		name := fmt.Sprint(o.Sudo)
		must(transfer.Upload(bounded(t), client, one("~/"+name, "content"), o))
		var got strings.Builder
		if _, err := transfer.Read(bounded(t), client, name, &got, o); err != nil || got.String() != "content" || read(home+"/"+name) != "content" {
			t.Errorf("Read = %q, %v", &got, err)
		}
		transfercases.RoundTrip(t, client, "tree-"+name, o)
	}
}

func TestNoHomeFolder(t *testing.T) {
	t.Parallel()
	s := start(t, sshd.Options{HostKeys: oneKey})
	user, root := dial(t, s.Addr, config(s, sshd.User)), dial(t, s.Addr, config(s, "root"))
	check(t, errors.Join(os.RemoveAll(s.Home(sshd.User)), os.RemoveAll(s.Home("root"))))
	// Were the home taken to be /, this relative path would still lead into the test's folder.
	path := filepath.Join(s.Dir, "f")
	for client, o := range map[*sshx.Client]transfer.Options{user: {Sudo: true}, root: {}} {
		_, err := transfer.Upload(bounded(t), client, one("~"+path, "x"), o)
		mention(t, err, "home folder")
		if _, err := os.Stat(path); err == nil {
			t.Fatalf("%+v: the file landed under /", o)
		}
		must(transfer.Upload(bounded(t), client, one(path, "x"), o))
		check(t, os.Remove(path))
	}
}

func TestSudoPassword(t *testing.T) {
	for _, flavor := range flavors {
		t.Run(string(flavor), func(t *testing.T) {
			t.Parallel()
			s := start(t, sshd.Options{Flavor: flavor, HostKeys: oneKey, Sudoers: withPassword + "\n" + sshd.Guest + " ALL=(ALL) NOPASSWD: ALL"})
			overlapping := func(client *sshx.Client, want error) {
				var all errgroup.Group
				for range 12 {
					all.Go(func() error {
						var out strings.Builder
						err := client.Run(bounded(t), sshx.Command{Line: "cat; id -un", Sudo: true, Stdout: &out, Stderr: &out})
						if !errors.Is(err, want) || err == nil && out.String() != "root\n" || strings.Contains(fmt.Sprint(err), "hunter2") {
							t.Errorf("printed %q; error = %v, want %v", &out, err, want)
						}
						return nil
					})
				}
				check(t, all.Wait())
			}
			overlapping(sudoer(t, s, s.Password+"\n"), nil)
			overlapping(dial(t, s.Addr, config(s, sshd.User)), sshx.ErrSudoPassword)

			unasked := config(s, sshd.Guest)
			unasked.SudoPassword = func() (string, error) { t.Error("the password was fetched"); return "hunter2", nil }
			overlapping(dial(t, s.Addr, unasked), nil)

			wrong := sudoer(t, s, "hunter2")
			overlapping(wrong, sshx.ErrSudoPassword)
			if _, err := transfer.Upload(bounded(t), wrong, one("f", "x"), transfer.Options{Sudo: true}); !errors.Is(err, sshx.ErrSudoPassword) {
				t.Errorf("Upload: %v", err)
			}
			eventually(t, "sudo exits", func() bool { return !strings.Contains(output(t, wrong, "cat /proc/[0-9]*/comm || :"), "sudo") })
			if n := s.SudoFailures(); n != 1 {
				t.Errorf("PAM counted %d failures", n)
			}

			cmd := sshx.Command{Line: "cat /proc/[0-9]*/cmdline; :", Sudo: true}.WithEnv(map[string]string{"TOKEN": "hunter2"})
			if got := run(t, sudoer(t, s, s.Password), cmd); !strings.Contains(got, "sudo") || strings.Contains(got, "hunter2") || strings.Contains(got, s.Password) {
				t.Errorf("the host's processes: %q", got)
			}
		})
	}
}

func TestSudoersThatForbidSh(t *testing.T) {
	t.Parallel()
	s := start(t, sshd.Options{HostKeys: oneKey, Sudoers: sshd.User + " ALL=(ALL) NOPASSWD: /usr/bin/id\nDefaults:" + sshd.Guest + " !authenticate\n" + sshd.Guest + " ALL=(ALL) /usr/bin/id"})
	for _, client := range []*sshx.Client{dial(t, s.Addr, config(s, sshd.User)), sudoer(t, s, s.Password), dial(t, s.Addr, config(s, sshd.Guest))} {
		for _, line := range []string{"id hunter2", "id\nid 'hunter2'", strings.Repeat("id hunter2;", 2000)} {
			err := client.Run(bounded(t), sshx.Command{Line: line, Sudo: true})
			if mention(t, err, s.Addr, "sudoers must allow sh"); strings.Contains(fmt.Sprint(err), "hunter2") {
				t.Errorf("the error repeats the line: %.300v", err)
			}
		}
		_, err := transfer.Read(bounded(t), client, "f", io.Discard, transfer.Options{Sudo: true})
		mention(t, err, "sudoers must allow sh")
		if got := output(t, client, "sudo -n id -un"); got != "root" {
			t.Errorf("the remedy printed %q", got)
		}
	}
}

func TestLongLinesKeepTheConnection(t *testing.T) {
	for _, flavor := range flavors {
		s := start(t, sshd.Options{Flavor: flavor, HostKeys: oneKey})
		client := dial(t, s.Addr, config(s, sshd.User))
		for _, size := range []int{8992, 8993, 100 << 10, 249 << 10, 300 << 10} {
			line := "echo ok#" + strings.Repeat("x", size)
			line = strings.Replace(line, "#x", " #", 1)
			if _, err := client.Output(bounded(t), line); errors.Is(err, sshx.ErrConnectionLost) {
				t.Fatalf("%s, %d bytes: %v", flavor, len(line), err)
			}
			if got := run(t, client, sshx.Command{Line: line, Sudo: true}); got != "ok\n" {
				t.Errorf("%s, %d bytes with Sudo: %q", flavor, len(line), got)
			}
		}
	}
}

func TestBackgroundProcessIsNamed(t *testing.T) {
	s := start(t, sshd.Options{HostKeys: oneKey})
	client := dial(t, s.Addr, config(s, sshd.User))
	ctx, cancel := context.WithCancel(bounded(t))
	go func() {
		defer cancel()
		s.AwaitLog("request exit-status")
		_, _ = client.Output(ctx, "true") // by its end the status has arrived
	}()
	_, err := client.Output(ctx, "echo started >&2; sleep 60 &")
	mention(t, err, s.Addr, "in the background", "started")
}

func TestProFTPD(t *testing.T) {
	t.Parallel()
	s := start(t, sshd.Options{Flavor: sshd.ProFTPD, HostKeys: oneKey})
	client := dial(t, s.Addr, config(s, sshd.User))
	transfercases.Run(t, client, s.Home(sshd.User), transfer.Options{})
	_, err := transfer.Upload(bounded(t), client, one("f", "x"), transfer.Options{Sudo: true})
	if !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("with Sudo: %v", err)
	}
}

// ProFTPD joins the parts of a request in one buffer for all sessions of a connection.
func TestProFTPDKeepsCallsApart(t *testing.T) {
	t.Parallel()
	s := start(t, sshd.Options{Flavor: sshd.ProFTPD, HostKeys: oneKey})
	client := dial(t, s.Addr, config(s, sshd.User))
	var calls errgroup.Group
	for _, name := range []string{"a", "b", "c", "d"} {
		calls.Go(func() error {
			content := strings.Repeat(name, 4<<20)
			_, err := transfer.Upload(bounded(t), client, one(name, content), transfer.Options{})
			if err == nil && read(s.Home(sshd.User)+"/"+name) != content {
				err = fmt.Errorf("%s holds the bytes of another call", name)
			}
			return err
		})
	}
	if err := calls.Wait(); err != nil {
		t.Error(err)
	}
}

func TestSFTPThatSetsNoModes(t *testing.T) {
	s := start(t, sshd.Options{HostKeys: oneKey, Config: []string{"ForceCommand internal-sftp -P setstat,fsetstat"}})
	client := dial(t, s.Addr, config(s, sshd.User))
	for range 2 {
		must(transfer.Upload(bounded(t), client, one("dir/f", "x"), transfer.Options{}))
	}
	_, err := transfer.Upload(bounded(t), client, []transfer.File{{Path: "dir/f", Mode: 0o755, Content: strings.NewReader("new")}}, transfer.Options{})
	if mention(t, err, "mode 0755", "0600"); errors.Is(err, fs.ErrPermission) || read(s.Home(sshd.User)+"/dir/f") != "x" {
		t.Errorf("error = %v", err)
	}
}

func TestFullAndReadOnlyDisks(t *testing.T) {
	s := start(t, sshd.Options{HostKeys: oneKey})
	client := dial(t, s.Addr, config(s, "root"))
	// The mounts are in the server's own namespace.
	output(t, client, "mkdir full ro && mount -t tmpfs -o size=64k none full && mount -t tmpfs -o ro none ro")
	for dir, words := range map[string]string{"full": "No space left", "ro": "Read-only"} {
		_, err := transfer.Upload(bounded(t), client, one(dir+"/f", strings.Repeat("x", 4<<20)), transfer.Options{})
		mention(t, err, "full, read-only")
		_, err = transfer.Upload(bounded(t), client, one(dir+"/f", strings.Repeat("x", 4<<20)), transfer.Options{Sudo: true})
		if mention(t, err, dir+"/f", words); strings.Contains(fmt.Sprint(err), "records") {
			t.Errorf("error = %v", err)
		}
		if left := output(t, client, "ls -A "+dir); left != "" {
			t.Errorf("left in %s: %s", dir, left)
		}
	}
}

func TestKeyWithAForcedMessage(t *testing.T) {
	s := sshd.Start(t, sshd.Options{
		HostKeys: oneKey, Config: []string{"Banner " + saved(t, "Authorized use only\n")},
		Authorized: `command="echo 'Use the account debian.';exit 142" ` + rsaKey().AuthorizedKey(),
	})
	client := dial(t, s.Addr, config(s, "root"))
	_, err := transfer.Upload(bounded(t), client, one("f", "x"), transfer.Options{})
	mention(t, err, "Use the account debian.", "Authorized use only", "142", s.Addr)
	if _, err := client.Output(bounded(t), "true"); err == nil || strings.Contains(err.Error(), "debian") {
		t.Errorf("Output: %v", err)
	}
}

func TestOwnerOfEachFile(t *testing.T) {
	for _, shell := range []string{"dash", "busybox"} {
		s := start(t, sshd.Options{HostKeys: oneKey, Shell: shell})
		client, o := dial(t, s.Addr, config(s, sshd.User)), transfer.Options{Sudo: true, Owner: "guest:guest"}
		files := append(one("a", "x"), transfer.File{Path: "b", Owner: "4242:deploy", Content: strings.NewReader("x")})
		must(transfer.Upload(bounded(t), client, files, o))
		for path, want := range map[string]transfer.Owner{
			"a": {User: "guest", Group: "guest", UID: sshd.GuestID, GID: sshd.GuestID}, "b": {User: "4242", Group: "deploy", UID: 4242, GID: sshd.UserID},
		} {
			if got, err := transfer.ReadOwner(bounded(t), client, path, o); got != want {
				t.Errorf("%s: %s belongs to %#v, %v", shell, path, got, err)
			}
		}
	}
}

func TestKeyThenAStepThatAsksNothing(t *testing.T) {
	s := start(t, sshd.Options{HostKeys: oneKey, Config: []string{"UsePAM yes", "KbdInteractiveAuthentication yes", "AuthenticationMethods publickey,keyboard-interactive"}})
	check(t, os.WriteFile(s.Dir+"/etc/pam.d/sshd", []byte("auth required pam_permit.so\naccount required pam_permit.so\nsession required pam_permit.so\n"), 0o644))
	if got := output(t, dial(t, s.Addr, config(s, sshd.User)), "id -un"); got != sshd.User {
		t.Errorf("logged in as %q", got)
	}
}
